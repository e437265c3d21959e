"""The times to report on, where the recipe names none."""

import numpy as np

from automed.arrays import Array

_USUAL = {
    "days": (7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650),
    "weeks": (1, 2, 4, 12, 26, 52, 104, 156, 260),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (0.5, 1, 2, 3, 5, 10, 20),
}
_ROUND = tuple(float(f"{digit}e{power}") for power in range(-2, 6) for digit in (1, 2, 3, 5))
_LEAST_SHARE, _MOST_HORIZONS = 0.15, 3


def usual_horizons(follow_up: Array, unit: str | None) -> tuple[float, ...]:
    """The last round times that have a fair share of the events before and of the cases after."""
    times, events = follow_up[:, 0], follow_up[follow_up[:, 1] > 0, 0]
    first, last = np.quantile(events, _LEAST_SHARE), np.quantile(times, 1 - _LEAST_SHARE)
    usable = [float(each) for each in _USUAL.get(unit or "", _ROUND) if first <= each <= last]
    return tuple(usable[-_MOST_HORIZONS:]) or (float(f"{np.median(events):.2g}"),)
