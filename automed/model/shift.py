"""Whether a batch of new cases, as a whole, differs from the training data. It takes no labels.

A model keeps a few averages of its training cases: of all, and of each site's. A batch differs in
something only if it differs from each of those, by more than chance and by enough to matter.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.cohort.sites import site_names
from automed.evaluation.characteristics import scanner_of
from automed.evaluation.subgroups import UNKNOWN
from automed.imaging.rendering import evenly_spaced
from automed.model.model import Model
from automed.plugin.prose import listed

ADVICE = (
    "The model's scores and thresholds may not hold here. With a few dozen labelled cases, "
    "automed adapt tests it and adjusts it."
)
MOST_CASES = 400
"""The most cases that are checked. In a larger batch, evenly spaced ones stand for the rest."""
_LEAST_PATIENTS = 10
_LEAST_CASES_OF_A_SITE = 20
_LEAST_EFFECT = 0.4
"""The smallest shift that counts, in standard deviations."""
_FALSE_ALARM_RATE = 0.002
"""The chance of a false alarm, for the variables together and for the calls together."""
_LEAST_DRIFT, _DRIFT_BY_CHANCE = 0.07, 4.0
_SIZE_MARGIN, _MOST_OUTSIDE, _MOST_UNLIKE = 1.2, 0.5, 1 / 3


@dataclass(frozen=True)
class Profile:
    """The properties of some cases that need no labels. Each array has a row for each case."""

    cases: Sequence[Case]
    predicted: Array
    codes: Array
    sides: Array
    """The square root of the pixels in the first image, or NaN."""
    features: Array = field(default_factory=lambda: np.empty((0, 0)))
    """The features that the model's outlier detector goes by."""

    def columns(self, model: Model) -> dict[str, dict[str, Array]]:
        """The calls and the variables, by how a message names them: as flags, or as numbers."""
        variables = {}
        for variable, codes in zip(model.variables, self.codes.T, strict=True):
            name = f'the variable "{variable.name}"'
            variables[f"gaps in {name}"] = np.isnan(codes)
            if variable.categories is None:
                variables[name] = codes
            for at in variable.flagged:
                variables[f'"{(variable.categories or [])[at]}" in {name}'] = codes == at
        return {"calls": model.target.calls(self.predicted), "variables": variables}


def references(model: Model, profile: Profile, sites: Array) -> list[dict[str, Any]]:
    """The training cases' statistics for model.json. They are rounded, to be nobody's own."""
    columns, scanners = profile.columns(model), np.array(list(map(scanner_of, profile.cases)))
    members = [sites == name for name in site_names(sites)]
    members = [own for own in members if _LEAST_CASES_OF_A_SITE <= own.sum() < len(own)]
    return [
        {
            "patients": _patients(compress(profile.cases, own)),
            "sides": np.quantile(profile.sides[own], [0.02, 0.5, 0.98]).round().tolist(),
            "scanners": sorted(set(scanners[own].tolist()) - {UNKNOWN}),
        }
        | {kind: {n: _moments(c[own]) for n, c in each.items()} for kind, each in columns.items()}
        for own in (np.ones(len(sites), bool), *members)
    ]


def shift_warning(model: Model, profile: Profile) -> str | None:
    """A sentence on how a batch differs from the training data, or None if it does not."""
    if (patients := _patients(profile.cases)) < _LEAST_PATIENTS:
        return None
    found = ["how the images look"] * has_drifted(model, profile.features)
    columns, scanners = profile.columns(model), list(map(scanner_of, profile.cases))
    each = [
        dict(_differences(profile, columns, own, scanners=scanners, patients=patients))
        for own in model.about.get("references", ())
    ]
    if each:
        found += [phrase for key, phrase in each[0].items() if all(key in own for own in each)]
    if not found:
        return None
    return f"These cases as a whole differ from the training data, in {listed(found)}."


def has_drifted(model: Model, features: Array) -> bool:
    """Whether many cases are unlike the training clusters, or most lie off them in one direction.

    The direction goes by the median cosine between pairs, which one patient's images cannot move.
    """
    some = features[evenly_spaced(len(features), MOST_CASES)]
    if model.outliers.is_unlike(some).mean() > _MOST_UNLIKE:
        return True
    residuals = model.outliers.residuals(some)
    pairs = np.triu_indices(len(residuals), 1)

    def cosines(rows: Array) -> Array:
        rows = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
        return np.asarray((rows @ rows.T)[pairs])

    by_chance = cosines(residuals - residuals.mean(axis=0)).std() * np.sqrt(2) / len(residuals)
    return bool(np.median(cosines(residuals)) > _LEAST_DRIFT + _DRIFT_BY_CHANCE * by_chance)


def _differences(
    profile: Profile,
    columns: Mapping[str, Mapping[str, Array]],
    usual: Mapping[str, Any],
    *,
    scanners: Sequence[str],
    patients: int,
) -> Iterator[tuple[str, str]]:
    """Each thing in which the batch differs from one reference, and how to say so."""
    from scipy.special import ndtri

    (low, middle, high), sides = usual["sides"], profile.sides
    if np.mean((sides < low / _SIZE_MARGIN) | (sides > high * _SIZE_MARGIN)) > _MOST_OUTSIDE:
        across = f"about {np.median(sides):.0f} pixels across, against {middle:.0f}"
        yield "size", f"their size ({across})"
    unseen = [each for each in scanners if each not in (*usual["scanners"], UNKNOWN)]
    if usual["scanners"] and len(unseen) > _MOST_OUTSIDE * len(scanners):
        yield "scanner", f"their scanner ({max(sorted(unseen), key=unseen.count)})"
    error = np.sqrt(1 / patients + 1 / usual["patients"])
    for kind, own in columns.items():
        names = [name for name in own if usual[kind].get(name)]
        limit = max(_LEAST_EFFECT, -ndtri(_FALSE_ALARM_RATE / 2 / max(len(names), 1)) * error)
        for name in names:
            (mean, spread), values = usual[kind][name], own[name]
            if values.dtype == bool:  # by Cohen's h
                effect = 2 * np.diff(np.arcsin(np.sqrt([mean, values.mean()])))[0]
                phrase = f"the share of {name} ({values.mean():.0%}, against {mean:.0%})"
            elif here := _moments(values):
                effect = (here[0] - mean) / (max(spread, here[1]) or 1e-12)
                phrase = f"{name} (a mean of {here[0]:g}, against {mean:g})"
            else:
                continue
            if abs(effect) > limit:
                yield name, phrase


def _moments(values: Array) -> list[float] | None:
    known = values[np.isfinite(values)].astype(float)
    if len(known) < max(_LEAST_PATIENTS, len(values) / 2):
        return None
    return [float(f"{each:.3g}") for each in (known.mean(), known.std())]


def _patients(cases: Iterable[Case]) -> int:
    return len({case.patient or case.path for case in cases})
