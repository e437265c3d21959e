"""The target of a time to an event."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.regression.target import Regression
from automed.targets.spelling import written
from automed.targets.survival.labels import as_label, time_and_event
from automed.targets.survival.objective import RISK_GROUPS, HazardObjective
from automed.targets.survival.presenter import SurvivalPresenter
from automed.targets.survival.scorer import SurvivalScorer
from automed.text.numerals import Notation, Unreadable, is_number, with_unit

_USUAL = {
    "days": (7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650),
    "weeks": (1, 2, 4, 12, 26, 52, 104, 156, 260),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (0.5, 1, 2, 3, 5, 10, 20),
}
_ROUND = tuple(float(f"{digit}e{power}") for power in range(-2, 6) for digit in (1, 2, 3, 5))
_LEAST_SHARE, _MOST_HORIZONS = 0.15, 3
_CASES_IN_A_STRATUM, _MOST_STRATA = 20, 3


@dataclass(frozen=True)
class Survival(Target):
    """A time and whether it ended in the event, encoded as those two numbers."""

    task = "survival"
    objective_type = HazardObjective
    scorer_type = SurvivalScorer
    presenter_type = SurvivalPresenter
    needs_regressor = True
    is_censored = True
    options = ("horizons",)
    amount_name = "follow-up"

    horizons: tuple[float, ...] = ()
    longest: float = 0.0
    """The longest follow-up of a development case, past which nothing is known."""

    @classmethod
    def tidied(cls, labels: Sequence[str], data: Data, rows: Sequence[str]) -> list[str]:
        """Each time is a plain number, with the one unit if there is any."""
        times, events = zip(*map(time_and_event, labels), strict=True)
        if all(events) and all(map(is_number, labels)):
            raise AutomedError(
                'The task "survival" needs to know which times ended in the event. Name that '
                'column with data.event_column, or put a plus after each censored time: "421+".'
            )
        notation, tidy = Notation.of(times), []
        bare = (r for t, r in zip(times, rows, strict=True) if re.fullmatch(r"[\d.,]+", t))
        unit = next(filter(None, (Notation.of([time]).unit for time in times)), None)
        if unit and (row := next(bare, None)):
            raise AutomedError(
                f"Some times are in {unit}, but that for {row} has no unit. Give its unit "
                'in the cell or the heading, as in "time (days)".'
            )
        for time, is_event, row in zip(times, events, rows, strict=True):
            try:
                if not (is_number(time) and (number := notation.read(time)) >= 0):
                    raise Unreadable("is no number from 0 up. Correct it")
            except Unreadable as cause:
                raise AutomedError(f'The time "{time}" for {row} {cause}.') from None
            tidy.append(as_label(with_unit(written(number), notation.unit), is_event))
        return tidy

    @classmethod
    def of(cls, labels: Sequence[str], data: Data) -> Self:
        return cls(unit=Notation.of([time_and_event(labels[0])[0]]).unit)

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> Self:
        horizons = tuple(description["horizons"])
        return cls(unit=description["unit"], horizons=horizons, longest=description["longest"])

    def description(self) -> dict[str, Any]:
        own = {"unit": self.unit, "horizons": list(self.horizons), "longest": self.longest}
        return super().description() | own

    def settled(self, options: Evaluation, labels: Array | None = None) -> Self:
        longest = self.longest
        if labels is not None:  # a model that is adapted knows only as far as both cohorts go
            longest = min(longest or np.inf, float(labels[:, 0].max()))
        horizons = options.horizons or tuple(each for each in self.horizons if each <= longest)
        if horizons and max(horizons) > longest:
            raise AutomedError(
                f"[evaluation] horizons has {max(horizons):g}, but no case to learn from was "
                f"followed for longer than {self.time_in_words(longest)}. Give earlier "
                "times, in the labels' unit."
            )
        if not horizons and labels is not None:
            horizons = usual_horizons(np.minimum(labels, [longest, 1]), self.unit)
        return replace(self, horizons=tuple(sorted(set(horizons))), longest=longest)

    def check(self, options: Evaluation) -> None:
        super().check(options)
        if options.reader:
            raise AutomedError(
                '[evaluation] reader does not apply to the task "survival". To see what the '
                "images add to a clinical score, put it in data.variables."
            )

    def respelt(self, labels: Sequence[str]) -> tuple[list[str], list[str]]:
        """Other data's labels, with their times in the target's own unit."""
        times, events = zip(*map(time_and_event, labels), strict=True)
        return list(map(as_label, Regression(unit=self.unit).respelt(times)[0], events)), []

    def time_in_words(self, time: float) -> str:
        """A time with its unit."""
        return with_unit(f"{time:g}", self.unit)

    def encode(self, labels: Sequence[str]) -> Array:
        pairs = [(float(t.partition(" ")[0]), event) for t, event in map(time_and_event, labels)]
        return np.reshape(pairs, (-1, 2))

    def decode(self, labels: Array) -> list[str]:
        return [as_label(with_unit(written(time), self.unit), event) for time, event in labels]

    def strata(self, labels: Array) -> Array:
        """Quantiles of time, apart for the events and for the censored."""
        strata = np.zeros(len(labels), int)
        for own in (labels[:, 1] > 0, labels[:, 1] == 0):
            times = labels[own, 0]
            count = np.clip(len(times) // _CASES_IN_A_STRATUM, 1, _MOST_STRATA)
            ranks = np.searchsorted(np.sort(times), times)
            strata[own] = 2 * (ranks * count // max(len(times), 1)) + labels[own, 1]
        return np.unique(strata, return_inverse=True)[1]

    def kinds(self, labels: Array) -> dict[str, Array]:
        return {"event": labels[:, 1] > 0, "censored": labels[:, 1] == 0}

    def amounts(self, labels: Array) -> Array:
        return labels[:, 0]

    def calls(self, predicted: Array) -> dict[str, Array]:
        return {"calls of high risk": predicted == len(RISK_GROUPS) - 1}

    def essentials(self, labels: Array) -> list[Essential]:
        remedy = "Add data, or check which values of data.event_column mean the event."
        return [Essential("The event", labels[:, 1] > 0, remedy)]

    def columns(self, outputs: Array, predicted: Array, taken: Sequence[str]) -> dict[str, Any]:
        names = ["risk", *(f"event_free_{written(each)}" for each in self.horizons)]
        numbers = zip(names, outputs.reshape(-1, len(names)).T, strict=True)
        return {"predicted": [RISK_GROUPS[each] for each in predicted], **dict(numbers)}

    def read_columns(self, columns: Sequence[Array]) -> tuple[Array, Array]:
        """The risk alone, since two runs may have different horizons."""
        return columns[1][:, None], np.array(list(map(RISK_GROUPS.index, columns[0])))


def usual_horizons(follow_up: Array, unit: str | None) -> tuple[float, ...]:
    """The last round times that have a fair share of the events before and of the cases after."""
    times, events = follow_up[:, 0], follow_up[follow_up[:, 1] > 0, 0]
    first, last = np.quantile(events, _LEAST_SHARE), np.quantile(times, 1 - _LEAST_SHARE)
    usable = [float(each) for each in _USUAL.get(unit or "", _ROUND) if first <= each <= last]
    return tuple(usable[-_MOST_HORIZONS:]) or (float(f"{np.median(events):.2g}"),)
