"""The metrics of a time to an event, for many draws at once. An undefined one is NaN.

A case that is censored at some time was free of the event at that time, so it outlives any event
on the same day.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from automed.arrays import Array
from automed.plugin.hazards import martingale_residuals
from automed.recipe.schema import Evaluation
from automed.targets.calibration_line import CalibrationLine, logistic_line
from automed.targets.detection import Detection, auc_with_unseen
from automed.targets.predictions import BinaryPredictions, Predictions
from automed.targets.resampling import Resample, ratio
from automed.targets.scorer import Scorer

if TYPE_CHECKING:
    from automed.targets.survival import Survival

RISK_GROUPS = ("low risk", "middle risk", "high risk")
AT_A_HORIZON = ("auc", "brier", "observed", "expected", "observed_to_expected")


class SurvivalScorer(Scorer):
    headline = ("c_index", "uno_c")
    search_metrics = ("c_index", "uno_c")
    compared = ("c_index", "uno_c")
    curve_metric = "c_index"
    audit_metric = "c_index"
    target: Survival

    def measure(
        self, predictions: Predictions, resample: Resample, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        until = {"c_index": None, "uno_c": max(self.target.horizons, default=np.inf)}
        metrics = Metrics(predictions, resample)
        return {name: metrics.concordance(until[name]) for name in names or until}

    def measure_all(
        self, predictions: Predictions, resample: Resample, options: Evaluation
    ) -> dict[str, Any]:
        metrics, horizons = Metrics(predictions, resample), []
        for time, free in zip(self.target.horizons, predictions.outputs.T[1:], strict=True):
            status = status_at(predictions.labels, time)
            counts = {"events": int(np.sum(status == 1)), "event_free": int(np.sum(status == 0))}
            horizons.append({"time": time, **counts, **metrics.at(time, free)})
        return {**self.measure(predictions, resample), "horizons": horizons}

    def statistics(self, predictions: Predictions) -> dict[str, Any]:
        labels, horizons = predictions.labels, self.target.horizons
        groups = {name: labels[predictions.predicted == at] for at, name in enumerate(RISK_GROUPS)}
        low, *_, high = groups.values()
        is_testable = len(low) and len(high) and len(set(predictions.groups)) == len(labels)
        return {
            "events": int(labels[:, 1].sum()),
            "risk_groups": {k: _group(own, horizons) for k, own in groups.items() if len(own)},
            "log_rank_p": log_rank(low, high) if is_testable else None,
        }

    def calibration_lines(self, predictions: Predictions) -> dict[str, CalibrationLine]:
        metrics, lines = Metrics(predictions, Resample.once(predictions.groups)), {}
        for time, free in zip(self.target.horizons, predictions.outputs.T[1:], strict=True):
            binary = BinaryPredictions(status_at(predictions.labels, time), 1 - free, free < 0.5)
            if binary.has_both_sides:
                [weights] = metrics.censoring_weights(time)
                lines[self.target.time_in_words(time)] = logistic_line(binary, weights)
        return lines

    def random_predictions(self, cases: int, rng: np.random.Generator) -> Predictions:
        times = rng.exponential(max(self.target.horizons, default=1), cases)
        outputs, rows = rng.random((cases, 1 + len(self.target.horizons))), np.arange(cases)
        return Predictions(np.c_[times, rows % 2], outputs, rows % len(RISK_GROUPS), rows)

    def chance(self, labels: Array) -> float:
        return 0.5

    def smooth_loss(self, predictions: Predictions, metric: str) -> float:
        """The mean Brier score of the horizons."""
        metrics = Metrics(predictions, Resample.once(predictions.groups))
        scores = map(metrics.brier, self.target.horizons, predictions.outputs.T[1:])
        return float(np.mean(list(scores)))

    def disagreement(self, predictions: Predictions) -> Array:
        return np.abs(deviance_residuals(predictions))


def _group(follow_up: Array, horizons: Sequence[float]) -> dict[str, Any]:
    shares = kaplan_meier(follow_up, np.array(horizons)).T.tolist()
    return {
        "n": len(follow_up),
        "events": int(follow_up[:, 1].sum()),
        "event_free": [dict(zip(("value", "low", "high"), own, strict=True)) for own in shares],
    }


def status_at(follow_up: Array, horizon: float) -> Array:
    """1 for a case with the event by then, 0 for one known to be free of it, and else −1."""
    times, events = follow_up.T
    return np.where((events > 0) & (times <= horizon), 1, np.where(times >= horizon, 0, -1))


def deviance_residuals(predictions: Predictions) -> Array:
    """Above 0 for an event that came sooner than its risk said, and below 0 for a later one."""
    events = predictions.labels[:, 1]
    residuals = martingale_residuals(predictions.labels, predictions.outputs[:, 0])
    deviances = -2 * (residuals + events * np.log((events - residuals).clip(1e-12)))
    return np.asarray(np.sign(residuals) * np.sqrt(deviances.clip(0)))


@dataclass(frozen=True)
class Metrics:
    """The survival metrics of some predictions, under some draws."""

    predictions: Predictions
    resample: Resample

    def concordance(self, until: float | None = None) -> Array:
        """Harrell's C or, of the events `until` some time, Uno's. Pairs lie within a fold."""
        labels, folds, resample = self.predictions.labels, self.predictions.folds, self.resample
        counted, weights = labels[:, 1] > 0, np.ascontiguousarray(resample.weights.T)
        firsts = weights
        if until is not None:
            counted = status_at(labels, until) == 1
            firsts = weights * self.censoring_weights(until).T ** 2
        right, every = np.zeros((2, len(resample)))
        folds = np.zeros(len(labels)) if folds is None else folds
        for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
            rows = rows[np.lexsort((labels[rows, 1], -labels[rows, 0]))]
            risks = self.predictions.outputs[rows, 0]
            lower, later = _outliving(labels[rows], risks, weights[rows], counted[rows])
            own = firsts[rows[counted[rows]]] / len(rows)
            right += np.einsum("ed,ed->d", own, lower)
            every += np.einsum("ed,ed->d", own, later)
        return auc_with_unseen(
            ratio(right, every),
            positives=counted @ weights,
            negatives=resample.totals,
            positive=resample.unseen(counted),
            negative=resample.unseen(),
        )

    def at(self, horizon: float, free: Array) -> dict[str, Array]:
        """`AT_A_HORIZON`, for the cases' stated chances of being free of the event."""
        predictions, resample = self.predictions, self.resample
        status = status_at(predictions.labels, horizon)
        if not (status == 0).any():
            return dict.fromkeys(AT_A_HORIZON, np.full(len(resample), np.nan))
        weighed = replace(resample, weights=resample.weights * self.censoring_weights(horizon))
        by_risk = BinaryPredictions(status, predictions.outputs[:, 0], free < 0.5)
        detection = Detection(by_risk, weighed, folds=predictions.folds)
        unseen, expected = resample.unseen(status >= 0), resample.mean(1 - free)
        observed = weighed.mean_loss(status == 1, unseen, 1)
        return {
            "auc": detection.measure("auc"),
            "brier": self.brier(horizon, free),
            "observed": observed,
            "expected": expected,
            "observed_to_expected": ratio(observed, expected),
        }

    def brier(self, horizon: float, free: Array) -> Array:
        """The mean squared error of those chances."""
        status, resample = status_at(self.predictions.labels, horizon), self.resample
        weighed = replace(resample, weights=resample.weights * self.censoring_weights(horizon))
        losses = weighed.mean_loss(((status == 0) - free) ** 2, resample.unseen(status >= 0), 1)
        return np.nan_to_num(losses)

    def censoring_weights(self, horizon: float) -> Array:
        """Draws × cases: how many cases each stands for, as some were censored before then."""
        labels, (times, followed) = self.predictions.labels, self._followed
        places = np.searchsorted(times, labels[:, 0].clip(max=horizon))
        return np.asarray((status_at(labels, horizon) >= 0) / followed[:, places].clip(1e-9))

    @cached_property
    def _followed(self) -> tuple[Array, Array]:
        """The distinct times, and draws × the Kaplan–Meier chance of no censoring before each."""
        labels = self.predictions.labels
        times, places = np.unique(labels[:, 0], return_inverse=True)
        leaving = self.resample.sums(places, len(times))
        censored = self.resample.sums(places, len(times), 1 - labels[:, 1])
        later = leaving[:, ::-1].cumsum(axis=1)[:, ::-1] - leaving
        stays = np.nan_to_num(ratio(later, later + censored), nan=1)
        return times, np.c_[np.ones(len(stays)), stays[:, :-1].cumprod(axis=1)]


def _outliving(
    follow_up: Array, risks: Array, weights: Array, counted: Array
) -> tuple[Array, Array]:
    """For each counted event, the weight of the cases that outlive it with a lower risk, and of all
    that outlive it. An equal risk counts by half.

    The cases come from the last to leave, so those that outlive an event are the first so many.
    As in a Fenwick tree, they make up one block for each bit of that number.
    """
    order = 2 * np.unique(-follow_up[:, 0], return_inverse=True)[1] + follow_up[:, 1]
    ends, ranks = np.searchsorted(order, order[counted]), np.unique(risks, return_inverse=True)[1]
    lower, count = np.zeros((len(ends), weights.shape[1])), len(risks)
    sums = np.zeros((count + 1, weights.shape[1]))
    for bit in range(count.bit_length()):
        keys = (np.arange(count) >> bit) * count + ranks
        by_key, has = np.argsort(keys), (ends >> bit) & 1 > 0
        np.cumsum(weights[by_key], axis=0, out=sums[1:])
        blocks = (ends[has] >> bit) - 1
        own = blocks * count + ranks[counted][has]
        below, up_to = (np.searchsorted(keys[by_key], own + step) for step in (0, 1))
        lower[has] += (sums[below] + sums[up_to]) / 2 - sums[blocks << bit]
    np.cumsum(weights, axis=0, out=sums[1:])
    return lower, sums[ends]


def kaplan_meier(follow_up: Array, times: Array) -> Array:
    """3 × times: the share free of the event, and its 95% interval. NaN past the last case."""
    from scipy.stats import ecdf

    curve = ecdf(_censored(follow_up)).sf
    with warnings.catch_warnings(action="ignore"):  # that a share of 0 or 1 has no interval
        edges = curve.confidence_interval(method="log-log")
    shares = np.array([each.evaluate(times) for each in (curve, edges.low, edges.high)])
    return np.where((times <= follow_up[:, 0].max()) | (shares[0] == 0), shares, np.nan)


def log_rank(one: Array, other: Array) -> float:
    """The two-sided p-value of the difference between two follow-ups."""
    from scipy.stats import logrank

    with warnings.catch_warnings(action="ignore"):  # where neither has an event
        return float(logrank(_censored(one), _censored(other)).pvalue)


def _censored(follow_up: Array) -> Any:
    from scipy.stats import CensoredData

    return CensoredData.right_censored(follow_up[:, 0], follow_up[:, 1] == 0)
