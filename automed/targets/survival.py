"""The target of a time to an event, which may be censored.

A component that knows only numbers learns the martingale residuals: the slope of Cox's likelihood
where all risks are equal. Unlike the times, they don't depend on who was followed for longer.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.plugin.hazards import baseline_hazard, fit_cox, martingale_residuals
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.base import Essential, Target
from automed.targets.notation import METRICS, interval, number, rounded
from automed.targets.objective import Calibration, Objective
from automed.targets.predictions import Predictions
from automed.targets.presenter import HEAT, Grid, Matrix, Plot, Presenter, Results
from automed.targets.probabilities import varies
from automed.targets.regression import Regression
from automed.targets.spelling import as_label, time_and_event, written
from automed.targets.subtargets import Subtarget, standardised
from automed.targets.survival_scorer import (
    AT_A_HORIZON,
    RISK_GROUPS,
    SurvivalScorer,
    kaplan_meier,
    status_at,
)
from automed.text.numerals import Notation, Unreadable, is_number, with_unit

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_SLOPE = 0.02
"""For a standard deviation of the scores, so that even the weakest keep their order."""
_KNOTS = 40
_CASES_IN_A_BIN, _MOST_BINS = 30, 10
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
class BaselineHazard(Calibration):
    """The outputs are risk = slope × raw + offset, then exp(−hazard × e^risk) at each horizon."""

    slope: float
    offset: float
    times: list[float]
    hazards: list[float]
    """The cumulative hazard of a risk of 0 at those times, and linear between them."""
    cuts: list[float]
    """The risks that part the groups."""
    horizons: Sequence[float]

    def forward(self, raw: Tensor) -> Tensor:
        import torch

        risks = self.slope * raw + self.offset
        hazards = raw.new_tensor(np.interp(self.horizons, self.times, self.hazards))
        return torch.cat([risks, (-hazards * risks.clamp(max=50).exp()).exp()], dim=1)

    def decide(self, outputs: Array) -> Array:
        return np.searchsorted(self.cuts, outputs[:, 0])

    def description(self) -> dict[str, Any]:
        return {name: each for name, each in asdict(self).items() if name != "horizons"}


class HazardObjective(Objective):
    output_name = "risk_and_survival"
    target: Survival

    def subtargets(self, labels: Array, numeric: bool) -> list[Subtarget]:
        """Only a selector is asked for classes: whether the event came by its median time."""
        if numeric:
            return [replace(Subtarget.of_numbers(self.numbers(labels)), follow_up=labels)]
        events = labels[labels[:, 1] > 0, 0]
        status = status_at(labels, np.quantile(events, 0.5, method="lower") if len(events) else 0)
        return [Subtarget.of_presence(status == 1, status >= 0)]

    def numbers(self, labels: Array) -> Array:
        return standardised(martingale_residuals(labels))

    def calibrate(
        self, raw: Array, labels: Array, options: Evaluation, *, groups: Array | None = None
    ) -> BaselineHazard:
        """Fit Cox's model to out-of-fold scores, on any scale, and cut their risks into thirds."""
        scores, slope, horizons = raw[:, 0].astype(float), 0.0, self.target.horizons
        if varies(scores):
            [weight] = fit_cox(scores[:, None] / scores.std(), labels, penalty=1)
            slope = float(max(weight, _LEAST_SLOPE) / scores.std())
        risks = slope * (scores - scores.mean())
        times, hazards = baseline_hazard(risks, labels)
        # Rounded, so that the model holds no patient's own time.
        spread = np.quantile(labels[:, 0], np.linspace(0, 1, _KNOTS))
        knots = np.unique([0, *horizons, *(float(f"{each:.2g}") for each in spread)])
        return BaselineHazard(
            slope=slope,
            offset=float(-slope * scores.mean()),
            times=knots.tolist(),
            hazards=np.r_[0, hazards][np.searchsorted(times, knots, "right")].tolist(),
            cuts=np.quantile(risks, np.arange(1, len(RISK_GROUPS)) / len(RISK_GROUPS)).tolist(),
            horizons=horizons,
        )

    def read_calibration(self, description: Mapping[str, Any]) -> Calibration:
        return BaselineHazard(**description, horizons=self.target.horizons)


class SurvivalPresenter(Presenter):
    meanings: ClassVar = {
        "c_index": "pairs of cases in which the one with the higher risk had the event first",
        "uno_c": "the same up to the last horizon, corrected for censoring",
    }
    noun = "horizon"
    model = "A model of the time to an event, from images,"
    limits = """\
- It gives a risk for any image. Heed `unlike_training`.
- It takes hazards to be proportional, and censoring to say nothing of the outlook. A competing
  event, such as a death from another cause, counts as censoring, which overstates the chance.
- Its chances hold under the treatments that its training patients had."""
    legend = HEAT.format("what swayed the risk, up or down")
    disagreement_is = "how much sooner or later than its risk said the event came"

    def __init__(self, target: Survival) -> None:
        super().__init__(target)
        self.horizons, self.unit, self._time = target.horizons, target.unit, target.time_in_words

    def subject(self) -> str:
        return "each with the time to an event or to censoring"

    def tally(self, labels: Array) -> str:
        times, events = labels[:, 0], int(labels[:, 1].sum())
        return (
            f"The labels are read as times to an event, from {times.min():g} to "
            f"{self._time(times.max())}: {events} ended in it, and {len(times) - events} are "
            'censored (data.task = "survival").'
        )

    def facts(self) -> dict[str, Any]:
        return {"predicts": "the risk of an event", "horizons": [*map(self._time, self.horizons)]}

    def calibration(self, options: Evaluation, folds: int) -> str:
        return (
            f"Scores from {folds} development folds were made into risks, and into chances of "
            "being free of the event, by Cox's model with Breslow's baseline hazard. The three "
            "risk groups were cut at the tertiles of those risks. Uno's C and the scores at each "
            "horizon were weighted by the inverse of the test cases' chance of being uncensored."
        )

    def decision_rule(self, calibration: Results) -> str:
        low, high = map(rounded, calibration["cuts"])
        unit = f" Times are in {self.unit}." * bool(self.unit)
        return (
            "The risk is the logarithm of the hazard ratio to the average training patient. It is "
            f"low up to {low}, and high above {high}.{unit}"
        )

    def remark(self, results: Results) -> str:
        test = results["test"]
        return f"A C-index of 0.5 is chance. {test['events']} of the cases had the event."

    def details(self, results: Results) -> list[Grid]:
        test, shown = results["test"], [name for name in AT_A_HORIZON if name != "expected"]
        at_horizons = [
            [self._time(own["time"]), str(own["events"]), str(own["event_free"])]
            + [interval(own, name) for name in shown]
            + [number(own["expected"]["value"], "expected")]
            for own in test["horizons"]
        ]
        groups = [
            [name, str(own["n"]), str(own["events"])]
            + [interval({"observed": share}, "observed") for share in own["event_free"]]
            for name, own in test["risk_groups"].items()
        ]
        names, p = [METRICS[name].name for name in (*shown, "expected")], test["log_rank_p"]
        tested = "" if p is None else f". High against low: log-rank p = {p:.2g}"
        return [
            Grid("At each horizon", ["", "events", "event-free", *names], at_horizons),
            Grid(
                f"Risk groups, and their shares free of the event{tested}",
                ["", "n", "events", *map(self._time, self.horizons)],
                groups,
            ),
        ]

    def figures(self, predictions: Predictions) -> list[Matrix | Plot]:
        return [self._kaplan_meier(predictions), self._reliability(predictions)]

    def verdict(self, predictions: Predictions, row: int) -> str:
        time, event = predictions.labels[row]
        return (
            f"{'event' if event else 'censored'} at {self._time(time)}, called "
            f"{RISK_GROUPS[predictions.predicted[row]]}, with {predictions.outputs[row, -1]:.0%} "
            f"to be free of it at {self._time(self.horizons[-1])}"
        )

    def _kaplan_meier(self, predictions: Predictions) -> Plot:
        series, bands, at_risk = {}, {}, {}
        for group in np.unique(predictions.predicted):
            name, own = RISK_GROUPS[group], predictions.labels[predictions.predicted == group]
            times = np.unique(np.r_[0, own[:, 0]])
            shares, low, high = kaplan_meier(own, times)
            series[name], at_risk[name] = (times, shares), own[:, 0]
            bands[name] = times.repeat(2)[1:], low.repeat(2)[:-1], high.repeat(2)[:-1]
        return Plot(
            name="kaplan_meier",
            caption="Kaplan–Meier curves of the test cases, with 95% bands. The risk groups were "
            "cut on development cases.",
            x_label=self.unit or "time",
            y_label="share free of the event",
            series=series,
            style="steps",
            bands=bands,
            y_range=(0, 1.03),
            at_risk=at_risk,
        )

    def _reliability(self, predictions: Predictions) -> Plot:
        count = int(np.clip(len(predictions) // _CASES_IN_A_BIN, 1, _MOST_BINS))
        bins = [
            predictions[own] for own in np.array_split(predictions.outputs[:, 0].argsort(), count)
        ]
        stated = np.array([own.outputs[:, 1:].mean(axis=0) for own in bins])
        seen = np.array([kaplan_meier(own.labels, np.array(self.horizons))[0] for own in bins])
        return Plot(
            name="calibration",
            caption="Calibration at each horizon, in groups of like risk.",
            x_label="stated chance of being free of the event",
            y_label="Kaplan–Meier share",
            series={self._time(h): (stated[:, k], seen[:, k]) for k, h in enumerate(self.horizons)},
            style="joined points",
            diagonal=(0, 1),
        )


@dataclass(frozen=True)
class Survival(Target):
    """A time and whether it ended in the event, encoded as those two numbers."""

    task_name = "survival"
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
