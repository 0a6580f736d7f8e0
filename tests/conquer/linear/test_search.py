import numpy as np
import pytest
from sklearn.svm import LinearSVC

import dcq
from dcq.cli import main
from dcq.conquer.linear import search
from dcq.conquer.linear.ngrams import WORD, Ngrams
from dcq.conquer.linear.plan import Plan
from dcq.corpus import shards


def spelt(n_rows, seed):
    """Words that never recur, and whose letters tell their class."""
    random = np.random.default_rng(seed)
    labels = random.integers(4, size=n_rows)
    letters = ord("a") + 3 * labels[:, None] + random.integers(9, size=(n_rows, 12))
    return letters.astype(np.uint32).view("U12").ravel().tolist(), labels


def in_order(n_rows, seed):
    """The class is in two words with a rare one between, and in neither alone."""
    random = np.random.default_rng(seed)
    first, last, between = random.integers([[2], [2], [10**6]], size=(3, n_rows))
    return [
        f"{'ab'[a]} {n}x {'cd'[b]}" for a, b, n in zip(first, last, between, strict=True)
    ], first ^ last


@pytest.mark.parametrize("preset", ["fast", "default", "accurate"])
def test_every_preset_finds_the_family_that_a_corpus_needs(preset):
    by_letters, by_order = (
        dcq.DCQClassifier(preset=preset).fit(*rows(2_000, 0)) for rows in (spelt, in_order)
    )
    assert by_letters.score(*spelt(500, 1)) > 0.85
    assert by_order.score(*in_order(500, 1)) > 0.95
    assert "skips" in by_order.choices_["ngrams"][0]
    assert "lowered the validation loss" in by_letters.choices_["characters"][1]


def test_a_family_that_gains_nothing_is_not_worth_the_fast_presets_time(train):
    choices = dcq.DCQClassifier(preset="fast").fit(*in_order(2_000, 0)).choices_
    assert choices["characters"][0] is False


def test_the_accurate_preset_does_more_on_few_rows(train):
    model = dcq.DCQClassifier(preset="accurate").fit(train["text"][:500], train["label"][:500])
    assert "network" in model.seconds_


def test_any_setting_can_be_fixed(train, tmp_path):
    fixed = dcq.Linear(ngrams=["pairs"], characters=False, C=0.05)
    dcq.DCQClassifier(linear=fixed).fit(*spelt(2_000, 0)).save(tmp_path / "model.dcq")
    model = dcq.load(tmp_path / "model.dcq")
    assert model.get_params()["linear__C"] == 0.05
    assert [model.choices_[name][0] for name in ("ngrams", "characters", "C")] == [
        ["words", "pairs"],
        False,
        0.05,
    ]
    printed = (report := model.evaluate(*spelt(500, 1))).to_text(verbose=True)
    assert "C: 0.05. You set this." in printed and "Character n-grams: not used." in printed
    assert report.accuracy < 0.35
    train[:300].to_csv(tmp_path / "a.csv", index=False)
    assert (
        main(["train", str(tmp_path / "a.csv"), "-o", str(tmp_path / "b.dcq"), "--characters=3,4"])
        == 0
    )
    assert dcq.load(tmp_path / "b.dcq").choices_["characters"][0] == (3, 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"linear": dcq.Linear(ngrams=["bigrams"])}, "'pairs'"),
        ({"linear": dcq.Linear(characters=(5, 2))}, "the longest length in characters"),
        ({"linear": dcq.Linear(characters=3)}, "a pair"),
        ({"linear": dcq.Linear(C=0)}, "above 0"),
        ({"linear": dcq.Linear(trees=1)}, "three classes"),
        ({"linear": {"C": 1}}, "dcq.Linear"),
        ({"linear": dcq.Linear(), "estimator": LinearSVC()}, "default classifier"),
    ],
)
def test_a_bad_setting_names_its_cause(settings, message):
    with pytest.raises(dcq.DCQError, match=message):
        dcq.DCQClassifier(**settings).fit(["a", "b"], [0, 1])


def test_words_of_late_shards_and_of_a_rare_class_get_weights(train, monkeypatch):
    monkeypatch.setattr(shards, "_BYTES_PER_SHARD", 4_000)
    marks = [f"mar{chr(97 + n)}7q" for n in range(20)]
    texts = [*train["text"], *(f"{mark} n{n}" for mark in marks for n in range(2)), "zyxw"]
    labels = [*train["label"], *["positive"] * 40, "rare"]
    model = dcq.DCQClassifier(1, linear=dcq.Linear(characters=False)).fit(texts, labels)
    for word, label in [*((mark, "positive") for mark in marks), ("zyxw", "rare")]:
        assert dict(model.explain(word, 9, label).terms.to_numpy())[word] > 0


def test_full_width_characters_are_read_as_the_usual_ones(model, unseen):
    wide = unseen["text"].str.translate({point: point + 0xFEE0 for point in range(33, 127)})
    assert (model.predict_proba(wide) == model.predict_proba(unseen["text"])).all()


# The tests below give the search made-up losses, and so train nothing.

BASIC = ["words", "pairs", "forms"]
WITH_CONTEXT = ["words", "pairs", "triples", "skips", "forms", "places"]
LOSSES = np.random.default_rng(0).uniform(0.5, 1.5, 2_000)


def config_of(preset="default", n_rows=100_000, n_classes=4, relative_cost=1, **fixed):
    priors = np.full(n_classes, 1 / n_classes)
    draft = Plan(Ngrams((WORD,), 22, 2, 5), 1_000, 0, 2, (1.2, 0.3), priors)
    return search.SearchConfig(draft, dcq.Linear(**fixed), preset, n_rows, relative_cost)


def result_of(gain, ngrams_per_row=30, noise=0, words_per_row=10, scale=1):
    """Make a result that lowers the total loss by exactly `gain`, with `noise` on each row."""
    scatter = np.random.default_rng(ngrams_per_row).normal(0, noise, len(LOSSES))
    losses = (1 - gain) * LOSSES + scatter - scatter.mean()
    return search.Result(losses, 0.9, ngrams_per_row, words_per_row, scale, None)


def decide(config, context=-0.1, characters=(-0.1,) * 3, costs=(), noise=0, **about):
    """Make the plan that follows from these gains. A setting that is fixed has no candidates."""
    results = [result_of(0, **about)]
    if config.fixed.ngrams is None:
        results.append(result_of(context, 60, noise, **about))
    if config.fixed.characters is None:
        sizes = zip(characters, (200, 160, 70), strict=True)
        results += [result_of(gain, size, noise, **about) for gain, size in sizes]
    assert len(results) == len(search._candidates(config))
    by_cost = [result_of(gain, noise=noise) for gain in costs]
    return search._planned(search._best_ngrams(results, config), results, by_cost, config)


def families(plan):
    return plan.choices["ngrams"][0], plan.choices["characters"][0]


@pytest.mark.parametrize(
    ("context", "characters", "expected"),
    [
        (-0.1, (-0.1, -0.1, -0.1), (BASIC, False)),
        (0.1, (-0.1, -0.1, -0.1), (WITH_CONTEXT, False)),
        (-0.1, (0.1, 0.05, 0.05), (BASIC, (2, 5))),
        (-0.1, (0.1, 0.15, 0.05), (BASIC, (2, 4))),
        (0.1, (0.1, 0.05, 0.15), (WITH_CONTEXT, (4, 4))),
    ],
)
def test_a_clear_gain_is_accepted_and_a_clear_loss_rejected(context, characters, expected):
    assert families(decide(config_of(), context, characters)) == expected


@pytest.mark.parametrize(
    ("settings", "gain", "is_accepted"),
    [
        # Context adds 30 n-grams to each row, so 10M rows pay the preset's price three times.
        ({"n_rows": 10**7}, 0.08, False),
        ({"n_rows": 10**7}, 0.11, True),
        ({"n_rows": 10**6, "relative_cost": 10}, 0.08, False),
        ({"n_rows": 10**6}, 0.08, True),
        ({"n_rows": 10**7, "preset": "accurate"}, 0.04, False),
        ({"n_rows": 10**7, "preset": "accurate"}, 0.06, True),
        ({"n_rows": 1_000, "preset": "fast"}, 0.07, False),
        ({"n_rows": 1_000, "preset": "fast"}, 0.1, True),
    ],
)
def test_a_family_must_gain_more_than_its_time_costs(settings, gain, is_accepted):
    plan = decide(config_of(**settings), context=gain)
    assert families(plan)[0] == (WITH_CONTEXT if is_accepted else BASIC)


def test_the_cheapest_character_ngrams_win_once_time_matters():
    gains = (0.2, 0.17, 0.15)
    assert families(decide(config_of(n_rows=10**4), characters=gains))[1] == (2, 5)
    assert families(decide(config_of(n_rows=3 * 10**6), characters=gains))[1] == (4, 4)


def test_noisy_evidence_leaves_the_usual_choice():
    slight_losses = {"context": -0.01, "characters": (-0.01,) * 3}
    assert families(decide(config_of(), **slight_losses)) == (BASIC, False)
    assert families(decide(config_of(), **slight_losses, noise=2)) == (WITH_CONTEXT, (2, 5))


@pytest.mark.parametrize(
    ("n_rows", "words_per_row", "spelling", "expected"),
    [
        (100_000, 10, 0.1, WITH_CONTEXT),
        (3_000, 10, 0.1, BASIC),
        (100_000, 80, 0.1, BASIC),
        (100_000, 10, 0.5, BASIC),
    ],
)
def test_context_is_presumed_to_help_only_many_short_texts_where_spelling_does_not_decide(
    n_rows, words_per_row, spelling, expected
):
    config = config_of(n_rows=n_rows)
    plan = decide(config, 0, (spelling,) * 3, noise=1, words_per_row=words_per_row)
    assert families(plan)[0] == expected


def test_a_corpus_far_larger_than_the_sample_favours_context_over_character_ngrams():
    gains = {"context": -0.01, "characters": (0.03, 0.02, 0.02)}
    assert families(decide(config_of(), **gains)) == (BASIC, (2, 5))
    assert families(decide(config_of(), **gains, scale=1_000)) == (WITH_CONTEXT, False)


def test_a_sample_of_the_classes_needs_stronger_evidence():
    few, many = (config_of(n_rows=3_000, n_classes=n_classes) for n_classes in (192, 193))
    assert families(decide(few, context=0.08, noise=1))[0] == WITH_CONTEXT
    assert families(decide(many, context=0.08, noise=1))[0] == ["words", "pairs"]
    assert families(decide(many, context=0.3, noise=1))[0] == WITH_CONTEXT


@pytest.mark.parametrize(
    ("of_a_third", "of_three_times", "noise", "factor"),
    [
        (-0.1, -0.1, 0, 1),
        (0.03, 0.005, 0, 1),  # A lower C must gain 4%, and a higher one 1%.
        (0.05, 0.005, 0, 1 / 3),
        (0.03, 0.02, 0, 3),
        (0.06, 0.05, 0, 3),
        (0.1, 0.05, 0, 1 / 3),
        (0.06, 0.05, 2, 1),
    ],
)
def test_another_c_must_be_clearly_better(of_a_third, of_three_times, noise, factor):
    config = config_of(ngrams=["pairs"], characters=False)
    plan = decide(config, costs=(of_a_third, of_three_times), noise=noise)
    assert plan.costs == pytest.approx((1.2 * factor, 0.3 * factor))


def test_another_c_is_compared_with_the_chosen_ngrams_and_not_the_cheapest():
    plan = decide(config_of(), context=0.2, costs=(0.2, 0.2))
    assert plan.costs == (1.2, 0.3)


def test_a_fixed_setting_stays_while_the_others_are_searched():
    plan = decide(config_of(characters=(3, 3), C=0.05), context=0.1)
    assert (*families(plan), plan.costs) == (WITH_CONTEXT, (3, 3), (0.05, 0.05))
    plan = decide(config_of(ngrams=["skips"]), characters=(0.1, 0.05, 0.05))
    assert families(plan) == (["words", "skips"], (2, 5))
