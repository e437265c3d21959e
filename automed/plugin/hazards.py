"""Cox's model of a time to an event.

A follow-up is rows × 2: a time, and 1 if it ended in the event or 0 if it was censored. Ties are
handled as Breslow did. A risk is the logarithm of a hazard ratio.
"""

import warnings

import numpy as np

from automed.arrays import Array

_MOST_ROUNDS = 40
_SETTLED = 1e-3
"""A round that moves the risks by less than this is the last."""


def fit_cox(
    features: Array, follow_up: Array, penalty: float, *, start: Array | None = None
) -> Array:
    """The weights that maximise the partial likelihood, less `penalty` / 2 × their squares.

    For a given baseline hazard the model is a Poisson regression (Whitehead, 1980), which
    scikit-learn fits. The two are updated in turn.

    Args:
        features: Rows × features.
        follow_up: The same rows × their time and event.
        penalty: The inverse of each weight's variance beforehand.
        start: Weights that are near, such as those of another penalty.
    """
    from sklearn import config_context
    from sklearn.linear_model import PoissonRegressor

    weights, events = np.zeros(features.shape[1]) if start is None else start, follow_up[:, 1]
    if not (events.any() and len(weights)):
        return weights
    rows = features - features.mean(axis=0, dtype=float)
    regression = PoissonRegressor(solver="newton-cholesky", warm_start=True, max_iter=1)
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        for _ in range(_MOST_ROUNDS):
            exposures = _baseline_of_each(rows @ weights, follow_up)
            regression.coef_, regression.intercept_ = weights.copy(), 0.0
            regression.alpha = penalty / exposures.sum()
            regression.fit(rows, events / exposures.clip(1e-300), sample_weight=exposures)
            moved, weights = (rows @ (regression.coef_ - weights)).std(), regression.coef_
            if moved < _SETTLED:
                break
    return weights


def partial_loss(risks: Array, follow_up: Array) -> float:
    """Minus the logarithm of the partial likelihood of some risks."""
    _, _, events, at_risk = _risk_sets(risks, follow_up)
    return float(events @ np.log(at_risk) - follow_up[:, 1] @ risks)


def baseline_hazard(risks: Array, follow_up: Array) -> tuple[Array, Array]:
    """The distinct times, and the cumulative hazard of a risk of 0 at each."""
    times, _, events, at_risk = _risk_sets(risks, follow_up)
    return times, np.cumsum(events / at_risk)


def martingale_residuals(follow_up: Array, risks: Array | None = None) -> Array:
    """Each row's event, less how many were expected in its time: by its risk, or on average."""
    risks = np.zeros(len(follow_up)) if risks is None else risks
    return np.asarray(follow_up[:, 1] - np.exp(risks) * _baseline_of_each(risks, follow_up))


def _baseline_of_each(risks: Array, follow_up: Array) -> Array:
    _, places, events, at_risk = _risk_sets(risks, follow_up)
    return np.asarray(np.cumsum(events / at_risk)[places])


def _risk_sets(risks: Array, follow_up: Array) -> tuple[Array, Array, Array, Array]:
    """The distinct times, each row's place in them, and their events and summed hazards."""
    times, places = np.unique(follow_up[:, 0], return_inverse=True)
    at_risk = np.bincount(places, np.exp(risks))[::-1].cumsum()[::-1]
    return times, places, np.bincount(places, follow_up[:, 1]), at_risk
