"""Expected improvement on a Gaussian process. All use of GPyOpt, which is archived, is here."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import automed
from automed import Array


def most_promising(
    space: automed.Space, history: Sequence[automed.Trial], rng: np.random.Generator
) -> automed.Settings:
    """The settings with the highest expected improvement, given the trials inside the space.

    One NaN would spoil the model, so a failed trial counts as the worst. So does a running one,
    which steers the next proposal away from it.
    """
    inside = [trial for trial in history if space.holds(trial.settings)]
    losses = np.array([trial.loss for trial in inside])
    if len(set(losses[np.isfinite(losses)])) < 2:
        return space.sample(rng)
    losses[~np.isfinite(losses)] = losses[np.isfinite(losses)].max()
    points = np.array([space.point(trial.settings) for trial in inside])
    try:
        return space.settings(_suggest(_domain(space), points, losses, int(rng.integers(2**31))))
    except np.linalg.LinAlgError:
        warnings.warn("The Gaussian process failed to fit, so one trial is random.", stacklevel=2)
        return space.sample(rng)


def _domain(space: automed.Space) -> list[dict[str, Any]]:
    """GPyOpt doesn't scale its inputs, so it gets the unit cube."""
    domain = []
    for number, each in enumerate(space.values()):
        positions = tuple(each.position(choice) for choice in each.choices or ())
        kind = "discrete" if positions else "continuous"
        domain.append({"name": f"x{number}", "type": kind, "domain": positions or (0, 1)})
    return domain


def _suggest(domain: list[dict[str, Any]], points: Array, losses: Array, seed: int) -> Array:
    from threadpoolctl import threadpool_limits

    callers_state = np.random.get_state()
    np.random.seed(seed)  # it draws from numpy's global generator
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(), threadpool_limits(1):
            from GPyOpt.methods import BayesianOptimization

            optimisation = BayesianOptimization(
                None,
                domain,
                X=points,
                Y=losses[:, None],
                acquisition_type="EI",
                optimize_restarts=2,
            )
            return optimisation.suggest_next_locations()[0]
    finally:
        np.random.set_state(callers_state)
