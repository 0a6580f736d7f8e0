"""Bringing the calibrators, decision rule and prevalence correction in line with new weights.

They follow the class prevalence at once, and are fitted again when enough rows have been scored by
a model that had not seen them.
"""

from copy import replace

import numpy as np

from dcq.conquer.calibration.decision import Decision
from dcq.conquer.calibration.model import Calibrator
from dcq.conquer.calibration.train import refit_calibrator, typical_slope
from dcq.conquer.held_out import ENOUGH_ROWS, OutOfFoldScores
from dcq.conquer.linear.class_mix import unwanted_growth
from dcq.conquer.linear.ngrams import N_FAMILIES
from dcq.conquer.linear.summary import class_sizes
from dcq.conquer.linear.update import Learnt
from dcq.conquer.prediction import Prediction
from dcq.conquer.stacking.abstaining import NEVER, fit_threshold, reason_for
from dcq.conquer.stacking.deciding import decide
from dcq.conquer.stacking.model import StackedClassifier, calibrated
from dcq.conquer.stacking.prevalence_training import fit_prevalence_correction
from dcq.conquer.stacking.settings import StackingSettings
from dcq.corpus.labels import Labels

# Fitted intercepts follow the class prevalence below the first slope, and the SVMs' offsets above
# the second.
_WEAK_AND_STRONG_SLOPES = 3, 6
_FEW_AND_MANY_CLASSES = 2, 8  # The usual slope grows from the first number to the second.
_WIDEST_GAP_OF_OFFSETS = 2  # An offset is from -1 to 1.
_LEAST_UNEARNED = 0.5  # Even where a class should grow, about half of such a lead is bias.
_LEAST_SHRINKAGE = 0.5  # If fading takes more, the scores are mostly the new rows' work.
_MAX_REWEIGHTING = 5  # More would let a few held-out rows speak for a whole class.


def with_new_weights(
    old: StackedClassifier, start: Learnt, learnt: Learnt, will_be_refitted: bool
) -> StackedClassifier:
    """Give the classifier its new weights, and adjust what can be adjusted without held-out rows.

    What held-out rows once showed gives way to the usual values, as the new rows that tell classes
    apart come to outnumber the old ones. Small random batches leave that to the next refit.
    """
    (slopes, intercepts), n_kinds = old.shared_calibrator, start.scorer.shape[1]
    multilabel = old.decision.multilabel
    kept = min(1, _n_contrasting(start) / _n_contrasting(learnt))
    kept = 1 if will_be_refitted or learnt.summary.keeps_mix else kept
    linear = slopes[:n_kinds].copy()
    if not old.scorers:  # Beside other scorers there is no usual slope.
        linear *= kept
        linear[0] += (1 - kept) * _usual_slope(learnt, multilabel)
    before = _usual_intercepts(start, _whole_slope(slopes[:n_kinds]), multilabel)
    after = _usual_intercepts(learnt, _whole_slope(linear), multilabel)
    added, sizes = intercepts - before, class_sizes(start.summary.counts)[-len(before) :]
    # Exclusive classes' intercepts have a common level, which means nothing and must carry over.
    usual = added @ sizes / max(1, sizes.sum()) if len(added) > 1 and not multilabel else 0
    calibrator = Calibrator(
        np.r_[linear / max(learnt.shrinkage, _LEAST_SHRINKAGE), slopes[n_kinds:]],
        after + usual + kept * (sizes > 0) * (added - usual),
    )
    decision = _rescaled(old.decision, _expected_sizes(start), _expected_sizes(learnt))
    return replace(with_calibrator(old, calibrator), linear=learnt.scorer, decision=decision)


def _n_contrasting(learnt: Learnt) -> float:
    """Estimate how many rows tell classes apart, as the number outside the largest class."""
    counts = learnt.summary.counts
    return 1 + max(0, counts.n_rows - class_sizes(counts).max())


def _whole_slope(slopes: np.ndarray) -> float:
    """Return the slope of the whole linear score.

    With two classes, the part that each family of n-grams contributes has a further slope.
    """
    return slopes[0] + (slopes[1 : 1 + N_FAMILIES].mean() if len(slopes) > 1 else 0)


def _usual_intercepts(learnt: Learnt, slope: float, multilabel: bool) -> np.ndarray:
    """Guess the intercepts that a fit would find.

    They follow the SVMs' offsets if the slope is steep, and otherwise the log of the prevalence.
    """
    by_offsets, sizes = slope * learnt.scorer.offsets.astype(float), _expected_sizes(learnt) + 0.5
    if multilabel:  # Most labels are too rare for a fit to move theirs from where it starts.
        return typical_slope(len(sizes)) * learnt.scorer.offsets.astype(float)
    by_prevalence = np.log(sizes / sizes.sum())
    if len(by_offsets) == 1:
        by_prevalence, slope = np.diff(by_prevalence), 2 * slope
    trust = np.interp(slope, _WEAK_AND_STRONG_SLOPES, (0, 1))
    return trust * by_offsets + (1 - trust) * by_prevalence


def _usual_slope(learnt: Learnt, multilabel: bool) -> float:
    """Guess the slope that a fit would find.

    It grows with the log of the number of classes, as each has more rivals to outweigh.
    """
    n_outputs = len(learnt.scorer.offsets)
    if multilabel or n_outputs == 1:
        return typical_slope(n_outputs)
    sizes = class_sizes(learnt.summary.counts)
    prevalence = sizes[sizes > 0] / sizes.sum()
    # The perplexity is a number of classes in which tiny ones hardly count.
    perplexity = np.exp(-(prevalence * np.log(prevalence)).sum())
    slopes = [typical_slope(1) / 2, typical_slope(n_outputs)]
    return float(np.interp(np.log(perplexity), np.log(_FEW_AND_MANY_CLASSES), slopes))


def without_unearned_leads(
    old: StackedClassifier,
    start: Learnt,
    learnt: Learnt,
    changes: list[OutOfFoldScores],
    fraction_learnt: float,
) -> StackedClassifier:
    """Undo the lead that a class gains on all texts when it alone gets more rows.

    Its new n-grams count for it alone, which weighting its rows down cannot prevent. `changes`
    holds how held-out rows' linear scores moved, from learning `fraction_learnt` of the batch.
    """
    rows, (slopes, intercepts) = OutOfFoldScores.pooled(changes), old.shared_calibrator
    is_old = class_sizes(start.summary.counts) > 0
    unwanted = unwanted_growth(start.summary, learnt.summary).clip(_LEAST_UNEARNED) * is_old
    logits = rows.scores @ slopes[: rows.scores.shape[2]]
    logits = np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits
    classes, n_classes = rows.targets.classes.values, logits.shape[1]
    of_true_class = logits[np.arange(len(classes)), classes]
    leads = of_true_class - (logits.sum(axis=1) - of_true_class) / (n_classes - 1)
    totals, sizes = (
        np.bincount(classes, values, n_classes)
        for values in (leads * rows.fractions, rows.fractions)
    )
    shifts = -unwanted * totals / sizes.clip(1e-9) / fraction_learnt
    shifts = np.diff(shifts) if len(intercepts) == 1 else shifts
    return with_calibrator(old, Calibrator(slopes, intercepts + shifts))


def with_small_classes_reachable(classifier: StackedClassifier) -> StackedClassifier:
    """Lower thresholds, so that no class needs more of a lead than the SVMs' offsets could ask.

    A small class that came late has had no held-out rows to show that it should be favoured.
    """
    (slopes, intercepts), decision = classifier.shared_calibrator, classifier.decision
    if decision.multilabel or len(intercepts) == 1:
        return classifier
    top = intercepts.argmax()
    excess = intercepts[top] - intercepts - _WIDEST_GAP_OF_OFFSETS * slopes[0]
    highest = np.where(excess > 0, decision.thresholds[top] * np.exp(-excess), np.inf)
    thresholds = np.minimum(decision.thresholds, highest)
    return replace(classifier, decision=decision._replace(thresholds=thresholds))


def _expected_sizes(learnt: Learnt) -> np.ndarray:
    return class_sizes(learnt.summary.counts) * learnt.summary.class_weights


def _rescaled(decision: Decision, before: np.ndarray, after: np.ndarray) -> Decision:
    """Adapt the thresholds to a change in the classes' sizes.

    Thresholds are a power of those sizes, and that power is kept. No class is favoured more than
    any was before.
    """
    known = before > 0
    sizes = np.log(1 + before[known])
    if decision.multilabel or np.ptp(sizes) == 0:
        return decision
    line = np.polyfit(sizes, np.log(decision.thresholds[known]), 1, w=np.sqrt(before[known]))
    power = line[0].clip(0, 1)
    least = before[known].min() / before.max() * after.max()
    return decision._replace(thresholds=(1 + after.clip(least)) ** power)


def with_calibrator(old: StackedClassifier, after: Calibrator) -> StackedClassifier:
    """Replace the shared calibrator, and change each cluster's by as much."""
    before = old.shared_calibrator

    def moved(calibrator: Calibrator) -> Calibrator:
        if all(map(np.array_equal, calibrator, before, strict=True)):
            return after
        slopes = calibrator.slopes.copy()
        slopes[: len(after.slopes)] += after.slopes - before.slopes
        return Calibrator(slopes, calibrator.intercepts + after.intercepts - before.intercepts)

    clusters = [replace(cluster, calibrator=moved(cluster.calibrator)) for cluster in old.clusters]
    return replace(old, shared_calibrator=after, clusters=clusters)


def refitted(
    old: StackedClassifier,
    learnt: Learnt,
    held_out: OutOfFoldScores,
    labels: Labels,
    settings: StackingSettings,
) -> StackedClassifier:
    """Fit the calibrator, decision rule, prevalence correction and abstention threshold again."""
    sizes, (classes, weights) = _expected_sizes(learnt), held_out.targets
    if not (labels.multilabel or learnt.summary.keeps_mix):
        # The batches need not have had the class prevalence of all the rows.
        observed = np.bincount(classes.values, held_out.fractions, len(sizes))
        ratios = sizes / sizes.sum() / (observed.clip(1e-9) / observed.sum())
        weights = weights * ratios.clip(1 / _MAX_REWEIGHTING, _MAX_REWEIGHTING)[classes.values]
    parts = [held_out._replace(targets=held_out.targets._replace(weights=weights))]
    n_earlier = max(0, round(learnt.summary.counts.n_rows) - len(weights))
    calibrator = refit_calibrator(old.shared_calibrator, parts, labels, n_earlier)
    decision = decide(calibrator, parts, [np.ones(len(weights))], labels, settings.metric)
    # One batch's best rule is noisy, so it is averaged with the old one, by their numbers of rows.
    new_weight = len(weights) / (len(weights) + min(n_earlier, ENOUGH_ROWS))
    thresholds = decision.thresholds**new_weight * old.decision.thresholds ** (1 - new_weight)
    at_least_one = decision.at_least_one and old.decision.at_least_one
    new = replace(
        with_calibrator(old, calibrator),
        decision=old.decision._replace(thresholds=thresholds, at_least_one=at_least_one),
        prevalence_correction=fit_prevalence_correction(calibrator, parts, labels),
    )
    if settings.min_precision is None:
        return new
    candidates, probabilities = calibrated(calibrator.logits(held_out.scores), None, labels)
    answers = Prediction(candidates, probabilities, new.decision.choose(probabilities), None)
    threshold = fit_threshold(answers, held_out.targets, settings.min_precision)
    return _abstaining(new, threshold, reason_for(threshold, settings.min_precision))


def with_sound_threshold(classifier: StackedClassifier, precision: float) -> StackedClassifier:
    """Replace a threshold that always answers, or never does, with the precision asked for.

    Such a threshold was found on a far smaller corpus, or on fewer classes.
    """
    if classifier.decision.min_probability not in (0, NEVER):
        return classifier
    why = (
        "It equals min_precision, because too few rows have been held out since the model changed "
        "to fit a threshold."
    )
    return _abstaining(classifier, precision, why)


def _abstaining(classifier: StackedClassifier, threshold: float, why: str) -> StackedClassifier:
    return replace(
        classifier,
        decision=classifier.decision._replace(min_probability=threshold),
        choices=classifier.choices | {"min_probability": (round(threshold, 4), why)},
    )
