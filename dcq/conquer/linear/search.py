"""A short trial on training rows, which chooses the families of n-grams and then C.

Each candidate is trained on the same sample and scored on the same other rows. A sample is noisy,
and says little of what only a large corpus can learn, so each family starts from its usual gain
and moves from there as far as the evidence demands. It must then earn its time.
"""

import math
from copy import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed

from dcq.compiled.ragged import Ragged
from dcq.conquer.linear import steps
from dcq.conquer.linear.margins import STANDARD_ERRORS, gain_over, losses_of, margins_of
from dcq.conquer.linear.ngrams import FORM, PAIR, PIECE, PLACE, SKIP, TRIPLE, WORD, Ngrams, source
from dcq.conquer.linear.options import FAMILIES, GIVEN, Linear
from dcq.conquer.linear.plan import MAX_WEIGHTS, Plan, priors_of, significant, usual_costs
from dcq.corpus.shards import COUNTED_SHARDS, Corpus, Shard
from dcq.running.run import FIRST
from dcq.text.links import rows_with_links

MIN_TRIAL_ROWS = 200
_SAMPLE_BYTES, _MIN_SAMPLE_ROWS, _MAX_SAMPLE_BYTES = 300_000, 1_200, 1_000_000
_HELD_OUT_SHARE = 0.3
_MAX_CLASSES = 192
_PLAIN = (WORD, PAIR)  # With few rows to a class, the way that a word is written is noise.
_BASIC, _CONTEXT = (WORD, PAIR, FORM), (WORD, PAIR, TRIPLE, SKIP, FORM, PLACE)
# Gains are shares of the loss. Character n-grams are tried as shortest, longest and share.
_PIECES = ((2, 5, 0.5), (2, 4, 0.65), (4, 4, 0.5))
_PIECES_FOR_MANY_CLASSES = ((2, 5, 0.5), (1, 3, 0.85), (4, 4, 0.5))
_USUAL_GAIN_OF_PIECES = 0.04
# With each doubling of a class's rows, words can say more themselves, and context more still.
_FADING_OF_PIECES, _GROWTH_OF_CONTEXT = 0.008, 0.004
_DOUBLINGS_BEFORE_FADING = 3.5
_USUAL_GAIN_OF_CONTEXT, _ROWS_THAT_CONTEXT_NEEDS = 0.005, 1_000
_WORDS_OF_A_LONG_TEXT = 50  # Such a text says the same in many ways, so context adds nothing.
_DECISIVE_GAIN = 0.2  # Nor does it where character n-grams gain this much.
_PRICE = {"fast": 0.25, "default": 0.03, "accurate": 0.015}  # The gain that 100M steps must bring.
_MIN_GAIN = {"fast": 0.08, "default": 0, "accurate": 0}
_MIN_GAIN_OF_LINKS = 0.003  # Opening them takes about a microsecond each, which this pays for.
_USUAL_GAIN_OF_LINKS = 0.02  # On the texts that have one.
_MAX_ROWS_WITH_LINKS = 1_200
_FACTORS_OF_C = (1, 1 / 3, 3)
_MIN_GAINS_OF_C = (0, 0.04, 0.01)  # A low C flatters the loss, at the cost of rare classes.


class Sample(NamedTuple):
    train: Shard
    held_out: Shard
    n_outputs: int
    scale: float  # How many times as many rows its classes have in the corpus.
    links: tuple[bool, str] | None = None  # Whether to open them, and why, if the texts have any.

    @property
    def n_corpus_rows(self) -> float:
        return self.scale * (self.train.batch.n_rows + self.held_out.batch.n_rows)


class Result(NamedTuple):
    losses: np.ndarray  # Of each held-out row.
    accuracy: float
    ngrams_per_row: float
    words_per_row: float
    scale: float
    links: tuple[bool, str] | None


class Brief(NamedTuple):
    """What the trial must know of the real fit."""

    draft: Plan
    fixed: Linear
    preset: str
    n_rows: int
    effort: float  # The time that an n-gram takes in training, where 1 is one pass for two classes.

    @property
    def samples_classes(self) -> bool:
        """Telling a few classes apart is another task, which shows only gross gains."""
        return len(self.draft.priors) > _MAX_CLASSES


class Trial:
    """Lays out its tasks: those that try the n-grams at once, and those for C with the plan."""

    def __init__(self, corpus: Corpus, brief: Brief) -> None:
        self._run, self._brief = corpus.run, brief
        self._task = partial(corpus.run.task, "trial", priority=FIRST + 1)
        self._sample = _sample(corpus, brief) if corpus.n_rows >= MIN_TRIAL_ROWS else None
        self._tried = [
            self._task(_try, self._sample, ngrams=each, factor=1) for each in _candidates(brief)
        ]

    def accuracy(self) -> float:
        """That of the n-grams that it chooses. This waits for them to be tried."""
        if self._sample is None:
            return 0
        sample, *results = self._run.compute(self._sample, *self._tried)
        self._sample, *self._tried = map(self._run.share, [sample, *results])
        return results[_best_ngrams(results, self._brief).nearest].accuracy

    def plan(self, chooses_cost: bool) -> Delayed:
        task, brief = partial(self._task, brief=self._brief), self._brief
        if self._sample is None:
            return task(_without_trial)
        best = task(_best_ngrams, self._tried)
        factors = (
            _FACTORS_OF_C[1:]
            if chooses_cost and brief.fixed.C is None and not brief.samples_classes
            else ()
        )
        others = [task(_try_best, self._sample, best, factor=factor) for factor in factors]
        return task(_planned, best, self._tried, others)


def _candidates(brief: Brief) -> list[Ngrams]:
    """The first is the cheapest, and each other adds either context or character n-grams to it."""
    families, pieces = brief.fixed.families(), brief.fixed.characters
    first = _ngrams(brief, families or (_PLAIN if brief.samples_classes else _BASIC), pieces)
    context = [] if families else [_ngrams(brief, _CONTEXT, pieces)]
    sizes = _PIECES_FOR_MANY_CLASSES if brief.samples_classes else _PIECES
    return [
        first,
        *context,
        *(_ngrams(brief, first.families, each) for each in sizes if pieces is None),
    ]


def _ngrams(brief: Brief, families: tuple[int, ...], pieces: Any) -> Ngrams:
    if not pieces:
        return brief.draft.ngrams._replace(families=families)
    return Ngrams(
        tuple(sorted({*families, PIECE})),
        brief.draft.ngrams.bits,
        int(pieces[0]),
        int(pieces[1]),
        *pieces[2:],
    )


def judges_trial(groups: np.ndarray) -> np.ndarray:
    """Flags for the rows that a trial may score its candidates on."""
    return groups % np.uint64(1000) < 1000 * _HELD_OUT_SHARE


def _sample(corpus: Corpus, brief: Brief) -> Delayed:
    """Of very many classes it has a few, with enough rows of each."""
    counts, classes, n_rows = corpus.labels.counts, None, corpus.n_rows
    if len(counts) > _MAX_CLASSES:
        keys = np.random.default_rng(0).exponential(size=len(counts)) / np.sqrt(counts + 1e-9)
        classes = np.sort(keys.argsort()[:_MAX_CLASSES])
        n_rows = max(1, min(n_rows, int(counts[classes].sum())))
    row_bytes = max(1, corpus.n_bytes / corpus.n_rows)
    size = min(max(_SAMPLE_BYTES / row_bytes, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_BYTES / row_bytes)
    n_shards = min(COUNTED_SHARDS, math.ceil(len(corpus.shards) * size / n_rows))
    n_shards = n_shards if corpus.n_groups is None else COUNTED_SHARDS  # For all kinds of group.
    task = partial(corpus.run.task, "trial", priority=FIRST + 1)
    about: dict[str, Any] = {
        "n_rows": n_rows,
        "classes": classes,
        "n_outputs": corpus.labels.n_outputs,
    }
    sample = task(_draw, corpus.shards[:n_shards], size=max(4, int(size)), **about)
    size = max(4, min(int(size), _MAX_ROWS_WITH_LINKS))
    with_links = task(_draw_with_links, corpus.shards[:n_shards], size=size, **about)
    return task(_with_links_tried, sample, with_links, brief=brief)


def _draw_with_links(shards: list[Shard], size: int, n_rows: int, **about: Any) -> Sample:
    parts = [shard.take(rows_with_links(shard.batch.tokens)) for shard in shards]
    n_with, n_all = (sum(shard.batch.n_rows for shard in side) for side in (parts, shards))
    return _draw(parts, size, n_rows * n_with // max(1, n_all), **about)


def _draw(
    shards: list[Shard], size: int, n_rows: int, classes: np.ndarray | None, n_outputs: int
) -> Sample:
    parts = []
    for shard in shards:
        if classes is not None:
            own = shard.targets.classes
            own = own.where(np.isin(own.values, classes))
            own = Ragged(classes.searchsorted(own.values).astype(np.int32), own.offsets)
            shard = replace(shard, targets=shard.targets._replace(classes=own)).take(
                np.flatnonzero(own.lengths)
            )
        parts.append(
            shard.take(np.arange(min(shard.batch.n_rows, -(-size // len(shards))))).compacted()
        )
    whole = Shard.concatenate(parts).compacted()
    held = judges_trial(whole.groups)
    train, held_out = (whole.take(np.flatnonzero(own)) for own in (~held, held))
    return Sample(
        train,
        held_out,
        n_outputs if classes is None else len(classes),
        n_rows / max(1, whole.batch.n_rows),
    )


def _try(sample: Sample, ngrams: Ngrams, factor: float) -> Result:
    train, held_out, n_outputs, scale, links = sample
    ngrams = ngrams._replace(links=links[0]) if links else ngrams
    n_rows, max_columns = max(1, train.batch.n_rows), MAX_WEIGHTS // 4 // n_outputs
    easy, hard = usual_costs(n_rows, max(2, n_outputs))
    plan = Plan(
        ngrams._replace(bits=21),
        max_columns,
        0,
        2,
        (factor * easy, factor * hard),
        priors_of([train], n_outputs),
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


def _with_links_tried(sample: Sample, with_links: Sample, brief: Brief) -> Sample:
    """Hosts and paths are tried on texts that have links, and must help the corpus as a whole."""
    if not with_links.train.batch.n_rows + with_links.held_out.batch.n_rows:
        return sample
    share = min(1, with_links.n_corpus_rows / brief.n_rows)
    ngrams = brief.draft.ngrams._replace(families=_BASIC)
    closed, opened = (_try(with_links, ngrams._replace(links=flag), 1) for flag in (False, True))
    measured, gain = gain_over(closed.losses, opened.losses, _USUAL_GAIN_OF_LINKS)
    reason = (
        f"{share:.0%} of the texts have one. Reading hosts and paths as words "
        f"{'lowered' if measured > 0 else 'raised'} the loss on {len(closed.losses):,} such "
        f"held-out texts by {abs(measured):.1%}"
    )
    return sample._replace(links=(share * gain > _MIN_GAIN_OF_LINKS, reason))


class _Best(NamedTuple):
    ngrams: Ngrams
    nearest: int  # Among the candidates that were tried.
    reasons: dict[str, str]


class _Offer(NamedTuple):
    worth: float  # The expected gain, less the price.
    number: int
    gain: float
    reason: str


def _best_ngrams(results: list[Result], brief: Brief) -> _Best:
    candidates, base = _candidates(brief), results[0]
    doublings = math.log2(max(1, base.scale))

    def offer(number: int, name: str, measured: float, gain: float) -> _Offer:
        work = (results[number].ngrams_per_row - base.ngrams_per_row) * brief.n_rows * brief.effort
        price = _MIN_GAIN[brief.preset] + _PRICE[brief.preset] * work / 1e8
        reason = (
            f"{name} cut the loss on {len(base.losses):,} held-out rows by {measured:.1%}; "
            f"{gain:.1%} was expected on all rows, and their time asked for {price:.1%}"
        )
        return _Offer(gain - price, number, gain, reason)

    best: dict[str, _Offer] = {}
    n_errors = STANDARD_ERRORS * (3 if brief.samples_classes else 1)
    if brief.fixed.characters is None:
        numbers, offers = range(len(candidates))[-len(_PIECES) :], []
        first = results[numbers[0]]
        common = gain_over(base.losses, first.losses, _USUAL_GAIN_OF_PIECES)[1]
        # The more that spelling matters, the more short n-grams and a large share for them pay.
        usual = (
            0,
            (common - _USUAL_GAIN_OF_PIECES) / 4 - 0.005,
            -(abs(common) + _USUAL_GAIN_OF_PIECES) / 3,
        )
        for number, own in zip(numbers, usual, strict=True):
            beside_first = (1 - common) * gain_over(
                first.losses, results[number].losses, own, 2 * n_errors
            )[1]
            gain = (
                common
                + beside_first
                - _FADING_OF_PIECES * max(0, doublings - _DOUBLINGS_BEFORE_FADING)
            )
            name = str(candidates[number].piece_sizes)
            offers.append(
                offer(number, name, gain_over(base.losses, results[number].losses, 0)[0], gain)
            )
        best["characters"] = max(offers)
    if brief.fixed.ngrams is None:
        spelling_decides = "characters" in best and best["characters"].gain > _DECISIVE_GAIN
        promising = base.words_per_row < _WORDS_OF_A_LONG_TEXT and not spelling_decides
        promising &= brief.n_rows * brief.draft.priors.mean() >= _ROWS_THAT_CONTEXT_NEEDS
        measured, gain = gain_over(
            base.losses,
            results[1].losses,
            _USUAL_GAIN_OF_CONTEXT * (1 if promising else -1),
            n_errors,
        )
        best["ngrams"] = offer(
            1,
            "triples, skips and places",
            measured,
            gain + _GROWTH_OF_CONTEXT * doublings * promising,
        )
    context, pieces = (
        best[name].number if name in best and best[name].worth > 0 else 0
        for name in ("ngrams", "characters")
    )
    families = tuple(sorted({*candidates[context].families, *candidates[pieces].families}))
    reasons = {setting: own.reason for setting, own in best.items()}
    return _Best(candidates[pieces]._replace(families=families), pieces or context, reasons)


def _try_best(sample: Sample, best: _Best, brief: Brief, factor: float) -> Result:
    return _try(sample, _candidates(brief)[best.nearest], factor)


def _planned(best: _Best, tried: list[Result], by_cost: list[Result], brief: Brief) -> Plan:
    base = tried[best.nearest]
    gains = [(0.0, 0.0), *(gain_over(base.losses, result.losses, 0) for result in by_cost)]
    number = max(range(len(gains)), key=lambda n: gains[n][1] - _MIN_GAINS_OF_C[n])
    reason = (
        "a third of it and three times it were not clearly better"
        if by_cost
        else "it is usual for so many classes"
    )
    if number:
        reason = (
            f"{_FACTORS_OF_C[number]:.2g} times the usual cut the loss by {gains[number][0]:.1%}"
        )
    # With no links to judge by, they are opened. That costs nothing, and an update may bring some.
    ngrams = best.ngrams._replace(links=base.links is None or base.links[0])
    plan = _plan(brief, ngrams, _FACTORS_OF_C[number], best.reasons | {"C": reason})
    return replace(plan, choices=plan.choices | ({"links": base.links} if base.links else {}))


def _without_trial(brief: Brief) -> Plan:
    fixed, rich = brief.fixed, brief.preset != "fast"
    pieces = (2, 5) if fixed.characters is None and rich else fixed.characters
    ngrams = _ngrams(brief, fixed.families() or (_CONTEXT if rich else _BASIC), pieces)
    ngrams = ngrams._replace(links=True)
    return _plan(
        brief, ngrams, 1, dict.fromkeys(["ngrams", "characters", "C"], "too few rows for a trial")
    )


def _plan(brief: Brief, ngrams: Ngrams, factor: float, reasons: dict[str, str]) -> Plan:
    fixed, (easy, hard) = brief.fixed, brief.draft.costs
    costs = (factor * easy, factor * hard) if fixed.C is None else (fixed.C, fixed.C)
    values = {
        "ngrams": [name for name, family in FAMILIES.items() if family in ngrams.families],
        "characters": ngrams.piece_sizes if PIECE in ngrams.families else False,
        "C": significant(costs[0]),
    }
    choices = {
        name: (value, reasons[name] if getattr(fixed, name) is None else GIVEN)
        for name, value in values.items()
    }
    return replace(brief.draft, ngrams=ngrams, costs=costs, choices=choices)
