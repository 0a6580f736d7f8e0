"""A short hyperparameter search, which chooses the families of n-grams and then C.

Every candidate is trained on the same sample of the training rows, and scored on the same other
rows. A gain is the fraction by which a candidate lowers that held-out loss.

A sample is noisy, and says little of what only a large corpus can learn. So a family is expected to
bring its usual gain, which moves only as far as the evidence demands. It is accepted if that
expected gain exceeds its price, which grows with the training time that it would add.
"""

import math
from copy import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import steps
from dcq.conquer.linear.margins import STANDARD_ERRORS, gain_over, losses_of, margins_of
from dcq.conquer.linear.ngrams import (
    BIGRAM,
    CHAR_NGRAM,
    FORM,
    PLACE,
    SKIP_GRAM,
    TRIGRAM,
    WORD,
    Ngrams,
    source,
)
from dcq.conquer.linear.options import FAMILIES, GIVEN, Linear
from dcq.conquer.linear.plan import MAX_WEIGHTS, Plan, priors_of, significant, usual_costs
from dcq.conquer.prediction import Choices
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.run import FIRST
from dcq.text.links import rows_with_links

MIN_SEARCH_ROWS = 200  # With fewer rows there is no search.
_SAMPLE_BYTES, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_BYTES = 300_000, 1_200, 1_000_000
_HELD_OUT_FRACTION = 0.3
_MAX_CLASSES = 192  # Of more classes, the sample has only this many.
# The candidates are small models, so that the search is quick.
_CANDIDATE_BITS, _CANDIDATE_PASSES, _CANDIDATE_WEIGHTS = 21, 2, MAX_WEIGHTS // 4

_PLAIN = (WORD, BIGRAM)  # With few rows to a class, the way that a word is written is noise.
_BASIC = (WORD, BIGRAM, FORM)
_CONTEXT = (WORD, BIGRAM, TRIGRAM, SKIP_GRAM, FORM, PLACE)  # "Context" is what these add to _BASIC.
# Each is the shortest length, the longest, and their fraction of a text's squared norm. In order,
# they are the standard range, a shorter one with more weight, and a cheap one of a single length.
_CHAR_NGRAMS = ((2, 5, 0.5), (2, 4, 0.65), (4, 4, 0.5))
_CHAR_NGRAMS_FOR_MANY_CLASSES = ((2, 5, 0.5), (1, 3, 0.85), (4, 4, 0.5))

_USUAL_GAIN_OF_CHARACTERS = 0.04
# With each doubling of a class's rows from the sample to the corpus, words can say more by
# themselves, so character n-grams gain less. Context gains more.
_FADING_OF_CHARACTERS, _GROWTH_OF_CONTEXT = 0.008, 0.004
_DOUBLINGS_BEFORE_FADING = 3.5
_USUAL_GAIN_OF_CONTEXT = 0.005
_ROWS_THAT_CONTEXT_NEEDS = 1_000  # For each class, on average.
_WORDS_OF_A_LONG_TEXT = 50  # Such a text says the same in many ways, so context adds nothing.
_DECISIVE_GAIN = 0.2  # Nor does context add anything where character n-grams gain this much.

# Evidence must be this many times stronger if only some classes were sampled, and to tell two
# ranges of character n-grams apart.
_DOUBT_OF_SAMPLED_CLASSES, _DOUBT_BETWEEN_RANGES = 3, 2

# A family must gain _MIN_GAIN, and _PRICE more for every _PRICED_WORK n-grams that it adds to
# training at a relative cost of 1.
_PRICE = {"fast": 0.25, "default": 0.03, "accurate": 0.015}
_MIN_GAIN = {"fast": 0.08, "default": 0, "accurate": 0}
_PRICED_WORK = 1e8

_MIN_GAIN_OF_LINKS = 0.003  # Opening them takes about a microsecond each, which this pays for.
_USUAL_GAIN_OF_LINKS = 0.02  # This is the gain on the texts that have a link.
_MAX_ROWS_WITH_LINKS = 1_200

# The multiples of the usual C that are tried, and the gain that each must be sure to bring.
_FACTORS_OF_C = (1, 1 / 3, 3)
_MIN_GAINS_OF_C = (0, 0.04, 0.01)  # A low C flatters the loss, at the cost of rare classes.

# The shortest and longest character n-grams, perhaps with their fraction of the norm; or none.
type _Characters = tuple[int, int] | tuple[int, int, float] | bool | None
_RARE_LINKS = 0.01  # Below this fraction of the texts, the figures would only puzzle a reader.


class Sample(NamedTuple):
    """The rows on which every candidate is trained, and those on which it is scored."""

    train: Shard
    held_out: Shard
    n_outputs: int
    scale: float  # How many times as many rows its classes have in the corpus.
    links: tuple[bool, str] | None = None  # Whether to open them, and why, if the texts have any.

    @property
    def n_corpus_rows(self) -> float:
        return self.scale * (self.train.batch.n_rows + self.held_out.batch.n_rows)


class Result(NamedTuple):
    """How one candidate did on the sample. `scale` and `links` are those of the `Sample`."""

    losses: np.ndarray  # The loss of each held-out row.
    accuracy: float
    ngrams_per_row: float
    words_per_row: float
    scale: float
    links: tuple[bool, str] | None


class SearchConfig(NamedTuple):
    """What the search must know about the real fit."""

    draft: Plan
    fixed: Linear
    preset: str
    n_rows: int
    # The training time of one n-gram, where 1 is a single pass for two classes.
    relative_cost: float

    @property
    def samples_classes(self) -> bool:
        """Whether the sample has only some of the classes.

        Telling a few classes apart is a different task, which shows only large gains reliably.
        """
        return len(self.draft.priors) > _MAX_CLASSES


class HyperparameterSearch:
    """Lays out the search: the tasks that try n-grams at once, and those that try C in `plan`."""

    def __init__(self, corpus: Corpus, config: SearchConfig) -> None:
        self._run, self._config = corpus.run, config
        self._task = partial(corpus.run.task, "trial", priority=FIRST + 1)
        self._sample = _sample(corpus, config) if corpus.n_rows >= MIN_SEARCH_ROWS else None
        self._tried = [
            self._task(_evaluate, self._sample, ngrams=candidate, factor=1)
            for candidate in _candidates(config)
        ]

    def accuracy(self) -> float:
        """Give the held-out accuracy of the chosen n-grams. This waits until all are tried."""
        if self._sample is None:
            return 0
        sample, *results = self._run.compute(self._sample, *self._tried)
        self._sample, *self._tried = map(self._run.broadcast, [sample, *results])
        return results[_best_ngrams(results, self._config).nearest].accuracy

    def plan(self, chooses_cost: bool) -> Delayed:
        """Make the task that gives the `Plan`, trying other values of C if `chooses_cost`."""
        task, config = partial(self._task, config=self._config), self._config
        if self._sample is None:
            return task(_without_search)
        best = task(_best_ngrams, self._tried)
        factors = (
            _FACTORS_OF_C[1:]
            if chooses_cost and config.fixed.C is None and not config.samples_classes
            else ()
        )
        others = [task(_evaluate_best, self._sample, best, factor=factor) for factor in factors]
        return task(_planned, best, self._tried, others)


def _candidates(config: SearchConfig) -> list[Ngrams]:
    """List the n-grams to try.

    The first candidate is the cheapest. The second adds context to it, and the last three add
    character n-grams, except where the user has fixed that setting.
    """
    families, characters = config.fixed.families(), config.fixed.characters
    first = _ngrams(config, families or (_PLAIN if config.samples_classes else _BASIC), characters)
    context = [] if families else [_ngrams(config, _CONTEXT, characters)]
    sizes = _CHAR_NGRAMS_FOR_MANY_CLASSES if config.samples_classes else _CHAR_NGRAMS
    return [
        first,
        *context,
        *(_ngrams(config, first.families, option) for option in sizes if characters is None),
    ]


def _ngrams(config: SearchConfig, families: tuple[int, ...], characters: _Characters) -> Ngrams:
    if not characters:
        return config.draft.ngrams._replace(families=families)
    assert characters is not True  # `Linear.check` refuses it.
    return Ngrams(
        tuple(sorted({*families, CHAR_NGRAM})),
        config.draft.ngrams.bits,
        int(characters[0]),
        int(characters[1]),
        *characters[2:],
    )


def is_held_out_in_search(groups: np.ndarray) -> np.ndarray:
    """Flag the rows on which the search may score its candidates, given their groups."""
    return groups % np.uint64(1000) < 1000 * _HELD_OUT_FRACTION


def _sample(corpus: Corpus, config: SearchConfig) -> Delayed:
    """Make the task that draws the `Sample`, and decides whether to open links.

    Of very many classes it takes only some, so that it has enough rows of each.
    """
    counts, classes, n_rows = corpus.labels.counts, None, corpus.n_rows
    if len(counts) > _MAX_CLASSES:
        classes = _sampled_classes(counts)
        n_rows = max(1, min(n_rows, int(counts[classes].sum())))
    size = _sample_size(corpus)
    n_shards = min(COUNTED_SHARDS, math.ceil(len(corpus.shards) * size / n_rows))
    # A shard has only some of the user's groups, so many shards are read to get all kinds.
    shards = corpus.shards[: n_shards if corpus.n_groups is None else COUNTED_SHARDS]
    task = partial(corpus.run.task, "trial", priority=FIRST + 1)
    draw = partial(task, n_rows=n_rows, classes=classes, n_outputs=corpus.labels.n_outputs)
    sample = draw(_draw, shards, size=max(4, int(size)))
    with_links = draw(_draw_with_links, shards, size=max(4, min(int(size), _MAX_ROWS_WITH_LINKS)))
    return task(_with_links_tried, sample, with_links, config=config)


def _sampled_classes(counts: np.ndarray) -> np.ndarray:
    """Draw _MAX_CLASSES classes without replacement, weighted by the square root of their size."""
    keys = np.random.default_rng(0).exponential(size=len(counts)) / np.sqrt(counts + 1e-9)
    return np.sort(keys.argsort()[:_MAX_CLASSES])


def _sample_size(corpus: Corpus) -> float:
    """Give the number of rows in _SAMPLE_BYTES. Long texts get more bytes, to have enough rows."""
    row_bytes = max(1, corpus.n_bytes / corpus.n_rows)
    return min(max(_SAMPLE_BYTES / row_bytes, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_BYTES / row_bytes)


def _draw_with_links(
    shards: list[Shard], size: int, n_rows: int, classes: np.ndarray | None, n_outputs: int
) -> Sample:
    """Draw a sample of only the texts that have a link."""
    parts = [shard.take(rows_with_links(shard.batch.tokens)) for shard in shards]
    n_with, n_all = (sum(shard.batch.n_rows for shard in side) for side in (parts, shards))
    return _draw(parts, size, n_rows * n_with // max(1, n_all), classes, n_outputs)


def _draw(
    shards: list[Shard], size: int, n_rows: int, classes: np.ndarray | None, n_outputs: int
) -> Sample:
    """Take about `size` rows evenly from the shards, to stand for `n_rows` rows of the corpus.

    If `classes` are given, only their rows are taken, and they are numbered again from 0.
    """
    parts = []
    for shard in shards:
        if classes is not None:
            kept = shard.targets.classes
            kept = kept.where(np.isin(kept.values, classes))
            kept = Ragged(classes.searchsorted(kept.values).astype(np.int32), kept.offsets)
            shard = replace(shard, targets=shard.targets._replace(classes=kept)).take(
                np.flatnonzero(kept.lengths)
            )
        parts.append(
            shard.take(np.arange(min(shard.batch.n_rows, -(-size // len(shards))))).compacted()
        )
    whole = Shard.concatenate(parts).compacted()
    held = is_held_out_in_search(whole.groups)
    train, held_out = (whole.take(np.flatnonzero(side)) for side in (~held, held))
    return Sample(
        train,
        held_out,
        n_outputs if classes is None else len(classes),
        n_rows / max(1, whole.batch.n_rows),
    )


def _evaluate(sample: Sample, ngrams: Ngrams, factor: float) -> Result:
    """Train a small model with these n-grams and `factor` times the usual C, and score it."""
    train, held_out, n_outputs, scale, links = sample
    ngrams = ngrams._replace(links=links[0]) if links else ngrams
    n_rows = max(1, train.batch.n_rows)
    easy, hard = usual_costs(n_rows, max(2, n_outputs))
    plan = Plan(
        ngrams=ngrams._replace(bits=_CANDIDATE_BITS),
        max_columns=_CANDIDATE_WEIGHTS // n_outputs,
        max_columns_if_rare=0,
        passes=_CANDIDATE_PASSES,
        costs=(factor * easy, factor * hard),
        priors=priors_of([train], n_outputs),
    )
    scorer = steps.fit_at_once([train], plan)
    margins = margins_of(scorer.scores(held_out.batch)[:, :, 0] + plan.offsets, held_out.targets)
    n_ngrams, n_words = source(train.batch.tokens, ngrams)[1], len(train.batch.tokens.ids.values)
    accuracy = float((margins > 0).sum() / max(1, len(margins)))
    return Result(
        losses_of(margins, held_out.targets.weights),
        accuracy,
        n_ngrams / n_rows,
        n_words / n_rows,
        scale,
        links,
    )


def _with_links_tried(sample: Sample, with_links: Sample, config: SearchConfig) -> Sample:
    """Decide whether to open links, which is to read their hosts and paths as words.

    That is tried on the texts that have links, and must help the corpus as a whole.
    """
    if not with_links.train.batch.n_rows + with_links.held_out.batch.n_rows:
        return sample
    fraction = min(1, with_links.n_corpus_rows / config.n_rows)
    ngrams = config.draft.ngrams._replace(families=_BASIC)
    closed, opened = (
        _evaluate(with_links, ngrams._replace(links=flag), 1) for flag in (False, True)
    )
    measured, gain = gain_over(closed.losses, opened.losses, _USUAL_GAIN_OF_LINKS)
    is_used = fraction * gain > _MIN_GAIN_OF_LINKS
    reason = (
        f"{fraction:.1%} of the texts have a link. On {len(closed.losses):,} such texts, reading "
        f"its host and path as words {change_of_loss(measured)}."
    )
    if is_used != (measured > 0):
        reason += " That is no clear harm." if is_used else " That is too little to rely on."
    if not is_used and fraction < _RARE_LINKS:
        reason = "Too few texts have a link for this to matter."
    return sample._replace(links=(is_used, reason))


def change_of_loss(gain: float) -> str:
    return f"{'lowered' if gain > 0 else 'raised'} the validation loss by {abs(gain):.1%}"


class _Best(NamedTuple):
    """The chosen n-grams, which may combine two candidates, and the reason for each setting."""

    ngrams: Ngrams
    nearest: int  # The number of the candidate that is most like them.
    reasons: dict[str, str]


class _Offer(NamedTuple):
    """What one candidate would add to the cheapest. Offers compare by their worth."""

    worth: float  # The expected gain, less the price.
    number: int  # The number of the candidate.
    gain: float  # The gain that is expected on the whole corpus.
    reason: str


def _best_ngrams(results: list[Result], config: SearchConfig) -> _Best:
    """Accept context, and the best range of character n-grams, if each is worth its price.

    `results` are those of `_candidates(config)`, in order.
    """
    candidates, best = _candidates(config), dict[str, _Offer]()
    if config.fixed.characters is None:
        best["characters"] = max(_character_offers(results, candidates, config))
    if config.fixed.ngrams is None:
        spelling_decides = "characters" in best and best["characters"].gain > _DECISIVE_GAIN
        best["ngrams"] = _context_offer(results, config, spelling_decides)
    context, characters = (
        best[name].number if name in best and best[name].worth > 0 else 0
        for name in ("ngrams", "characters")
    )
    families = tuple(sorted({*candidates[context].families, *candidates[characters].families}))
    reasons = {setting: offer.reason for setting, offer in best.items()}
    return _Best(candidates[characters]._replace(families=families), characters or context, reasons)


def _character_offers(
    results: list[Result], candidates: list[Ngrams], config: SearchConfig
) -> list[_Offer]:
    """Make an offer for each range of character n-grams.

    The standard range is compared with having none, and each range with the standard one.
    """
    numbers = range(len(candidates))[-len(_CHAR_NGRAMS) :]
    base, standard, offers = results[0], results[numbers[0]], []
    standard_gain = gain_over(base.losses, standard.losses, _USUAL_GAIN_OF_CHARACTERS)[1]
    fading = _FADING_OF_CHARACTERS * max(0, _doublings(base) - _DOUBLINGS_BEFORE_FADING)
    n_errors = _DOUBT_BETWEEN_RANGES * _n_standard_errors(config)
    for number, usual in zip(numbers, _usual_gains_over_standard(standard_gain), strict=True):
        losses = results[number].losses
        # This gain is a fraction of the loss that the standard range has left.
        further_gain = gain_over(standard.losses, losses, usual, n_errors)[1]
        gain = standard_gain + (1 - standard_gain) * further_gain - fading
        shortest, longest = candidates[number].char_ngram_range
        name = f"those of length {shortest}" + f" to {longest}" * (shortest < longest)
        measured = gain_over(base.losses, losses)[0]
        offers.append(_offer(results, number, name, measured, gain, config))
    return offers


def _usual_gains_over_standard(standard_gain: float) -> tuple[float, float, float]:
    """Guess what each range of character n-grams gains over the standard one, before any evidence.

    The more that spelling matters, the more short n-grams and a large weight for them pay. So the
    shorter range starts slightly behind, and gets a quarter of what the standard range gained
    beyond the usual. The single length is taken to lose a third of that range's gain and of the
    usual gain, so it wins only on its lower price or on clear evidence.
    """
    shorter = (standard_gain - _USUAL_GAIN_OF_CHARACTERS) / 4 - 0.005
    single_length = -(abs(standard_gain) + _USUAL_GAIN_OF_CHARACTERS) / 3
    return 0, shorter, single_length


def _context_offer(results: list[Result], config: SearchConfig, spelling_decides: bool) -> _Offer:
    """Make the offer for trigrams, skip-grams and places, which are candidate number 1.

    They are expected to help short texts with many rows to a class, and the more so the larger the
    corpus is than the sample. Elsewhere they are expected to do slight harm.
    """
    base = results[0]
    promising = base.words_per_row < _WORDS_OF_A_LONG_TEXT and not spelling_decides
    promising &= config.n_rows * config.draft.priors.mean() >= _ROWS_THAT_CONTEXT_NEEDS
    usual = _USUAL_GAIN_OF_CONTEXT * (1 if promising else -1)
    measured, gain = gain_over(base.losses, results[1].losses, usual, _n_standard_errors(config))
    gain += _GROWTH_OF_CONTEXT * _doublings(base) * promising
    return _offer(results, 1, "trigrams, skip-grams and positions", measured, gain, config)


def _offer(
    results: list[Result],
    number: int,
    name: str,
    measured: float,
    gain: float,
    config: SearchConfig,
) -> _Offer:
    """Set a candidate's expected gain against the price of the n-grams that it adds."""
    base = results[0]
    price = _price(results[number].ngrams_per_row - base.ngrams_per_row, config)
    reason = f"On a sample, {name} {change_of_loss(measured)}."
    if gain > price and measured <= 0:
        reason += " They are used because they usually help with this many rows."
    elif gain <= price and measured > 0:
        reason += " On the whole corpus, the gain would be too small for the time that they take."
    return _Offer(gain - price, number, gain, reason)


def _price(added_per_row: float, config: SearchConfig) -> float:
    """Give the gain that the preset demands for training on so many more n-grams in each row."""
    work = added_per_row * config.n_rows * config.relative_cost
    return _MIN_GAIN[config.preset] + _PRICE[config.preset] * work / _PRICED_WORK


def _doublings(result: Result) -> float:
    """Count how often the rows of a class double from the sample to the corpus."""
    return math.log2(max(1, result.scale))


def _n_standard_errors(config: SearchConfig) -> int:
    """Give how many standard errors a measured gain may lie from the usual before it is heeded."""
    return STANDARD_ERRORS * (_DOUBT_OF_SAMPLED_CLASSES if config.samples_classes else 1)


def _evaluate_best(sample: Sample, best: _Best, config: SearchConfig, factor: float) -> Result:
    return _evaluate(sample, _candidates(config)[best.nearest], factor)


def _planned(best: _Best, tried: list[Result], by_cost: list[Result], config: SearchConfig) -> Plan:
    """Make the plan from the best n-grams, with another C only if it was clearly better.

    `by_cost` has the results of the other _FACTORS_OF_C, or is empty if they were not tried.
    """
    base = tried[best.nearest]
    gains = [(0.0, 0.0), *(gain_over(base.losses, result.losses, 0) for result in by_cost)]
    number = max(range(len(gains)), key=lambda n: gains[n][1] - _MIN_GAINS_OF_C[n])
    reason = (
        "A third of this value, and three times it, were no better on a sample."
        if by_cost
        else "This is the usual value for this many classes and rows."
    )
    if number:
        reason = (
            f"This is {_FACTORS_OF_C[number]:.2g} times the default for such a corpus. "
            f"On a sample, that {change_of_loss(gains[number][0])}."
        )
    # With no links to judge by, they are opened. That costs nothing, and an update may bring some.
    ngrams = best.ngrams._replace(links=base.links is None or base.links[0])
    plan = _plan(config, ngrams, _FACTORS_OF_C[number], best.reasons | {"C": reason})
    return replace(plan, choices=plan.choices | ({"links": base.links} if base.links else {}))


def _without_search(config: SearchConfig) -> Plan:
    """Make the plan for a corpus that has too few rows for a search."""
    fixed, rich = config.fixed, config.preset != "fast"
    characters = (2, 5) if fixed.characters is None and rich else fixed.characters
    ngrams = _ngrams(config, fixed.families() or (_CONTEXT if rich else _BASIC), characters)
    ngrams = ngrams._replace(links=True)
    reason = "This is the default, as there are too few rows to compare settings on."
    return _plan(config, ngrams, 1, dict.fromkeys(["ngrams", "characters", "C"], reason))


def _plan(config: SearchConfig, ngrams: Ngrams, factor: float, reasons: dict[str, str]) -> Plan:
    """Complete the draft with these n-grams, `factor` times the usual C, and the reasons."""
    fixed, (easy, hard) = config.fixed, config.draft.costs
    costs = (factor * easy, factor * hard) if fixed.C is None else (fixed.C, fixed.C)
    values = {
        "ngrams": [name for name, family in FAMILIES.items() if family in ngrams.families],
        "characters": ngrams.char_ngram_range if CHAR_NGRAM in ngrams.families else False,
        "C": significant(costs[0]),
    }
    choices: Choices = {
        name: (value, reasons[name] if getattr(fixed, name) is None else GIVEN)
        for name, value in values.items()
    }
    return replace(config.draft, ngrams=ngrams, costs=costs, choices=choices)
