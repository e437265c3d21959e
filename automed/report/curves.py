"""ROC, precision-recall, calibration and decision curves, and the learning curve."""

from collections.abc import Mapping

import numpy as np

from automed.arrays import Array
from automed.evaluation.fixed_ridge import LearningCurve
from automed.evaluation.intervals import draw
from automed.targets.detection import by_level, strata_of, stratum_weight
from automed.targets.notation import METRICS, interval
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.presenter import Plot, Results
from automed.targets.resampling import Resample, columns_of, ratio

Binaries = Mapping[str, BinaryPredictions]
MOST_CURVES = 16
_MOST_IN_A_PLOT = 4
"""The bands of more would hide each other."""
_TRIFLE = 0.015
"""The gain, as a share of the score, below which more data is said to add next to nothing."""
_FINE_RATES = np.linspace(0, 1, 1001)
_THRESHOLDS = np.linspace(0.01, 0.9, 90)
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
_BAND_DRAWS = 400


def most_common(binaries: Binaries) -> Binaries:
    """The classes, labels or cuts that get curves, in their own order. More would take long."""
    ranked = sorted(binaries, key=lambda name: -binaries[name].present.sum())
    return {name: each for name, each in binaries.items() if name in ranked[:MOST_CURVES]}


def discrimination(binaries: Binaries, predictions: Predictions, results: Results) -> list[Plot]:
    """ROC curves, and precision against sensitivity."""
    bands = roc_bands(binaries, predictions, seed=results["seed"])
    readers = {
        name: (1 - scores["specificity"]["value"], scores["sensitivity"]["value"])
        for name, found in results["readers"].items()
        if len(results["classes"]) <= 2 and len(binaries) == 1
        if "sensitivity" in (scores := found["reader"])
    }
    batches = _in_batches(binaries)
    return [
        *(_roc(each, predictions, bands, readers) for each in batches),
        *map(_precision_recall, batches),
    ]


def calibration(binaries: Binaries, results: Results) -> list[Plot]:
    """Calibration plots, and decision curves."""
    batches = _in_batches(binaries)
    prevalence = results["test"].get("at_prevalence", {}).get("prevalence")
    return [*map(_reliability, batches), *(_decision_curve(each, prevalence) for each in batches)]


def learning(curve: LearningCurve) -> Plot:
    """The score by the number of training groups."""
    groups = np.array([step["groups"] for step in curve["steps"]], float)
    value, low, high = columns_of(curve["steps"])
    return Plot(
        name="learning_curve",
        caption="Learning curve on development cases, with its 95% band.",
        x_label="training groups",
        y_label=METRICS[curve["metric"]].name,
        series={"": (groups, value)},
        style="joined points",
        bands={"": (groups, low, high)},
    )


def learning_in_words(curve: LearningCurve) -> str:
    """Whether more patients would help."""
    metric, change = curve["metric"], curve["doubling"]
    sign = -1 if METRICS[metric].lower_is_better else 1
    least, most = sorted(sign * change[end] for end in ("low", "high"))
    if most < _TRIFLE * abs(curve["steps"][-1]["value"]):
        verdict = "Little: the last doubling gained next to nothing."
    elif least > 0:
        verdict = "Probably: the score was still improving."
    else:
        verdict = "These data cannot tell."
    return (
        f"{verdict} Doubling the training groups, from {curve['half']} to "
        f"{curve['steps'][-1]['groups']}, changed {METRICS[metric].name} by "
        f"{interval({metric: change}, metric, '+')}."
    )


def _roc(
    binaries: Binaries,
    predictions: Predictions,
    bands: Mapping[str, Array],
    readers: Mapping[str, tuple[float, float]],
) -> Plot:
    def line(binary: BinaryPredictions) -> tuple[Array, Array]:
        once = Resample.once(predictions.groups)
        [heights] = sensitivities(binary, once, folds=predictions.folds, rates=_FINE_RATES)
        return np.r_[0, _FINE_RATES], np.r_[0, heights]

    return Plot(
        name="roc",
        caption="ROC curve"
        + ", as the mean of the folds' own" * (predictions.folds is not None)
        + ", with its pointwise 95% band. A dot marks the model's calls"
        + ", and a diamond a reader's" * bool(readers)
        + ". The nearer the top left, the better.",
        x_label="1 − specificity",
        y_label="sensitivity",
        series={name: line(each) for name, each in binaries.items()},
        diagonal=(0, 1),
        bands={n: (FALSE_POSITIVE_RATES, bands[n][0], bands[n][1]) for n in binaries},
        dots={name: operating_point(each) for name, each in binaries.items()}
        | {f"reader: {name}": dot for name, dot in readers.items()},
    )


def _precision_recall(binaries: Binaries) -> Plot:
    from sklearn.metrics import precision_recall_curve

    found = {
        name: precision_recall_curve(own.present[own.known], own.chances[own.known])
        for name, own in binaries.items()
    }
    return Plot(
        name="precision_recall",
        caption="Precision against sensitivity, at this test set's mix of cases.",
        x_label="sensitivity (recall)",
        y_label="precision (PPV)",
        series={name: (recall, precision) for name, (precision, recall, _) in found.items()},
        style="steps",
        y_range=(0, 1.04),
    )


def _reliability(binaries: Binaries) -> Plot:
    return Plot(
        name="calibration",
        caption="Calibration. On the dotted line, a stated 80% comes true 80% of the time.",
        x_label="stated probability",
        y_label="share that came true",
        series={name: reliability(each) for name, each in binaries.items()},
        style="joined points",
        diagonal=(0, 1),
    )


def _decision_curve(binaries: Binaries, prevalence: float | None) -> Plot:
    shares = {n: prevalence or its.present[its.known].mean() for n, its in binaries.items()}
    benefits = {n: net_benefit(its, _THRESHOLDS, shares[n]) for n, its in binaries.items()}
    top = max(shares.values())
    where = f"a prevalence of {100 * prevalence:g}%" if prevalence else "the test cases' prevalence"
    return Plot(
        name="decision_curve",
        caption=f"Decision curve, at {where}. The model is of use where its line lies above "
        "both zero, which is acting on nobody, and the dashed line of acting on everybody.",
        x_label="probability from which one would act",
        y_label="net benefit",
        series={name: (_THRESHOLDS, own) for name, (own, _) in benefits.items()},
        dashed={name: (_THRESHOLDS, on_all) for name, (_, on_all) in benefits.items()},
        levels={"": 0.0},
        y_range=(-0.15 * top, 1.08 * top),
    )


def _in_batches(binaries: Binaries) -> list[Binaries]:
    """The curves in as few plots as will do, of about equal size."""
    items, plots = list(binaries.items()), -(-len(binaries) // _MOST_IN_A_PLOT)
    size = -(-len(items) // max(plots, 1))
    return [dict(items[at * size : (at + 1) * size]) for at in range(plots)]


def roc_bands(
    binaries: Mapping[str, BinaryPredictions], predictions: Predictions, *, seed: int
) -> dict[str, Array]:
    """Each curve's 95% interval of sensitivity at each of `FALSE_POSITIVE_RATES`: 2 × rates."""

    def measure(resample: Resample) -> dict[str, Array]:
        return {
            name: sensitivities(each, resample, folds=predictions.folds)
            for name, each in binaries.items()
        }

    draws = draw(measure, predictions, seed=seed, draws=_BAND_DRAWS)
    return {name: np.quantile(each, [0.025, 0.975], axis=0) for name, each in draws.items()}


def sensitivities(
    binary: BinaryPredictions,
    resample: Resample,
    *,
    folds: Array | None = None,
    rates: Array = FALSE_POSITIVE_RATES,
) -> Array:
    """Draws × rates: the height of the ROC curve or, as for AUC, the mean of the folds' curves.

    An unseen positive group ranks first where it is right, and as negatives do where it is wrong.
    """
    total, weight = np.zeros((len(resample), len(rates))), np.zeros((len(resample), 1))
    for among in strata_of(binary.present, binary.absent, folds):
        positives, tied, reached, negatives = by_level(
            binary.chances, binary.present, among, resample
        )
        found = positives.cumsum(axis=0)
        # At each positive's score the curve climbs, on a slope where negatives share that score.
        false, true = (
            np.stack(corners, axis=1).reshape(-1, len(resample)).T
            for corners in ((reached - tied, reached), (found - positives, found))
        )
        heights = list(map(np.interp, np.outer(negatives, rates) + 1e-9, false, true))
        own = stratum_weight(found[-1], negatives)[:, None]
        total += own * np.nan_to_num(ratio(np.array(heights), found[-1][:, None]))
        weight += own
    seen, unseen = resample.weights @ (1.0 * binary.present), resample.unseen(binary.present)
    further = unseen.right[:, None] + np.outer(unseen.wrong, rates)
    return (ratio(total, weight) * seen[:, None] + further) / (seen + sum(unseen))[:, None]


def operating_point(binary: BinaryPredictions) -> tuple[float, float]:
    """The false-positive rate and the sensitivity of the calls that were made."""
    return binary.called[binary.absent].mean(), binary.called[binary.present].mean()


def reliability(binary: BinaryPredictions) -> tuple[Array, Array]:
    """The mean probability and the share that came true, in bins of equal count."""
    stated, true = binary.chances[binary.known], binary.present[binary.known]
    bins = np.array_split(np.argsort(stated), int(np.clip(len(stated) // 15, 1, 10)))
    return np.array([stated[b].mean() for b in bins]), np.array([true[b].mean() for b in bins])


def net_benefit(
    binary: BinaryPredictions, thresholds: Array, prevalence: float
) -> tuple[Array, Array]:
    """The net benefit of acting where the probability reaches each threshold, and of acting on all.

    It is true positives less false ones, weighed by the threshold's odds, for each case (Vickers
    and Elkin, 2006), in a population of which this share has the thing.
    """
    cost = (1 - prevalence) * thresholds / (1 - thresholds)
    found, raised = (
        1 - np.searchsorted(np.sort(binary.chances[side]), thresholds) / side.sum()
        for side in (binary.present, binary.absent)
    )
    return prevalence * found - cost * raised, prevalence - cost
