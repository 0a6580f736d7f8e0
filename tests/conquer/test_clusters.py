"""What the clusters' own classifiers add, and the steps from scores to labels."""

import copy

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

import dcq
from dcq.compiled.ragged import Ragged
from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator, to_probabilities
from dcq.conquer.calibration.train import fit_cluster_calibrator, fit_shared_calibrator
from dcq.conquer.held_out import OutOfFoldScores
from dcq.conquer.stacking.deciding import fit_decision
from dcq.corpus.labels import LISTS, SINGLE, Labels, Targets

PLAIN = "all of us at the club said the film was very great today so , and we went to the cafe"
IRONIC = "oh sure , film was very great today so , yeah right !"


def two_senses(n_rows, seed, n_classes):
    """The third class is that of the texts about a hotel or a train, in either shape."""
    rows = dcq.generate_corpus(n_rows, seed, two_senses=True)
    third = rows["text"].str.contains("hotel was|train was") & (n_classes == 3)
    return rows["text"], rows["label"].mask(third, "travel")


def assert_dividing_pays(model):
    report = model.evaluate(*two_senses(2_000, 2, len(model.classes_)))
    assert report.accuracy >= report.shared["accuracy"] + 0.05
    assert report.accuracy > 0.88  # Calibrators alone can gain five points, but not reach this.


@pytest.fixture(scope="module", params=[2, 3])
def divided(request):
    return dcq.DCQClassifier(2).fit(*two_senses(8_000, 1, request.param))


def test_clusters_beat_the_shared_model_where_a_word_has_two_senses(divided):
    assert_dividing_pays(divided)


def test_the_gain_is_saved(divided, tmp_path):
    divided.save(path := tmp_path / "model.dcq")
    assert_dividing_pays(dcq.load(path))
    texts = [PLAIN, IRONIC]
    assert (dcq.load_predictor(path).predict_proba(texts) == divided.predict_proba(texts)).all()


def test_the_gain_outlasts_incremental_learning(divided):
    assert_dividing_pays(
        copy.copy(divided).partial_fit(*two_senses(3_000, 3, len(divided.classes_)))
    )


def test_an_adjective_is_explained_by_its_sense_in_the_cluster(divided):
    assert divided.predict([PLAIN, IRONIC]).tolist() == ["positive", "negative"]
    plain, ironic = (divided.explain(text, 5, "positive") for text in (PLAIN, IRONIC))
    assert plain.cluster != ironic.cluster
    assert dict(plain.terms.to_numpy())["great"] > 0 > dict(ironic.terms.to_numpy())["great"]


def test_clusters_keep_no_words_of_their_own_where_words_have_one_sense(model):
    assert [cluster.word_model for cluster in model.model_.stacked.clusters] == [None] * 4


def test_each_cluster_is_calibrated_to_its_own_base_rate():
    def rows(seed):
        """The words say nothing of the label, and the tags, which only the router sees, do."""
        first, flipped = np.random.default_rng(seed + 100).random((2, 4_000)) < [[0.5], [0.33]]
        tags = [["a"] * 4 if each else ["b"] * 4 for each in first]
        return dcq.generate_corpus(4_000, seed)[["text"]].assign(tags=tags), first ^ flipped

    partitioner = dcq.Clara(dcq.TagColumn("tags"), equal_sizes=False)
    model = dcq.DCQClassifier(2, partitioner=partitioner).fit(*rows(0))
    assert [cluster.word_model for cluster in model.model_.stacked.clusters] == [None, None]
    report = model.evaluate(*rows(1))
    assert report.shared["accuracy"] < 0.55 < 0.63 < report.accuracy


def drawn(calibrator, n_rows):
    """Random scores, with classes drawn from the probabilities that `calibrator` gives them."""
    random = np.random.default_rng(0)
    scores = random.normal(size=(n_rows, len(calibrator.intercepts), len(calibrator.slopes)))
    logits = scores @ calibrator.slopes + calibrator.intercepts
    logits = np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits
    classes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1).astype(np.int32)
    ones, n_classes = np.ones(n_rows, np.float32), logits.shape[1]
    targets = Targets(Ragged(classes, np.arange(n_rows + 1)), ones)
    labels = Labels(np.arange(n_classes), np.bincount(classes, minlength=n_classes), SINGLE, None)
    return OutOfFoldScores(scores.astype(np.float32), targets, ones), labels


def calibrator(slopes, intercepts):
    return Calibrator(np.array(slopes, float), np.array(intercepts, float))


def test_probabilities_are_those_of_a_logistic_regression():
    logits = np.array([[-900, 0.5, 2], [1, -1, 900]])

    def of(logits, n_classes, form):
        return to_probabilities(logits, Labels(*[np.arange(n_classes)] * 2, form, None))

    assert of(logits, 3, SINGLE) == pytest.approx(softmax(logits, axis=1))
    assert of(logits, 3, LISTS) == pytest.approx(expit(logits))
    assert of(logits[:, :1], 2, SINGLE) == pytest.approx(expit(logits[:, :1] * [-1, 1]))


@pytest.mark.parametrize("intercepts", [[-0.7], [0.5, 0, -0.5]])
def test_the_shared_calibrator_finds_the_true_coefficients(intercepts):
    held_out, labels = drawn(true := calibrator([1.5, 0.5], intercepts), 20_000)
    priors = (labels.counts / 20_000)[-labels.n_outputs :]
    found = fit_shared_calibrator([held_out], labels, priors)
    assert found.slopes == pytest.approx(true.slopes, abs=0.08)
    expected = to_probabilities(true.logits(held_out.scores), labels)
    assert abs(to_probabilities(found.logits(held_out.scores), labels) - expected).max() < 0.03


def test_a_cluster_that_differs_gets_a_calibrator_between_its_truth_and_the_shared_one():
    shared = calibrator([2], [0])
    found = fit_cluster_calibrator(shared, *drawn(calibrator([1], [1]), 5_000)).calibrator
    assert 1 < found.slopes[0] < 1.4
    assert 0.7 < found.intercepts[0] < 1.05


def test_a_cluster_with_few_rows_keeps_the_shared_calibrator():
    shared = calibrator([2], [0])
    assert fit_cluster_calibrator(shared, *drawn(calibrator([1], [1]), 50)).calibrator is shared


def test_no_calibrator_reverses_the_scores():
    checked = fit_cluster_calibrator(calibrator([2], [0]), *drawn(calibrator([-2], [0]), 5_000))
    assert checked.calibrator.slopes[0] > 0


def test_a_decision_compares_probabilities_with_their_thresholds():
    probabilities = np.array([[0.6, 0.3, 0.1], [0.3, 0.1, 0.05], [0.5, 0.1, 0.4]])
    thresholds = np.array([0.5, 0.2, 0.5])
    assert Decision(thresholds, False, True).choose(probabilities).tolist() == [1, 0, 0]
    for always in (False, True):
        chosen = Decision(thresholds, True, always).choose(probabilities)
        assert chosen.tolist() == [[1, 1, 0], [always, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("intercept", [0, -3.5])
def test_the_decision_favours_a_class_only_if_it_is_rare(intercept):
    held_out, labels = drawn(true := calibrator([1.5], [intercept]), 5_000)
    probabilities = to_probabilities(true.logits(held_out.scores), labels)
    chosen = fit_decision(probabilities, held_out.targets, labels).choose(probabilities)
    truth, likeliest = held_out.targets.classes.values, probabilities.argmax(axis=1)
    ruled, plain = (f1_score(truth, own, average="macro") for own in (chosen, likeliest))
    assert ruled > plain + 0.03 if intercept else (chosen == likeliest).all()


def test_with_several_labels_the_threshold_is_near_half_the_best_f1():
    random = np.random.default_rng(0)
    probabilities = random.beta(1, 3, (5_000, 4))
    truth = random.random(probabilities.shape) < probabilities
    classes = Ragged.from_lengths(truth.nonzero()[1].astype(np.int32), truth.sum(axis=1))
    labels = Labels(np.arange(4), truth.sum(axis=0), LISTS, None)
    decision = fit_decision(probabilities, Targets(classes, np.ones(5_000)), labels)
    best = f1_score(truth, decision.choose(probabilities), average="micro")
    assert decision.thresholds == pytest.approx(best / 2, abs=0.05)
    assert not decision.at_least_one
