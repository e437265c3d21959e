"""The words, tables and figures of a time to an event."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from automed.arrays import Array
from automed.recipe.schema import Evaluation
from automed.targets.exhibits import Grid, Matrix, Plot
from automed.targets.notation import METRICS, interval, number, rounded
from automed.targets.predictions import Predictions
from automed.targets.presentation import HEAT, Presenter, Results
from automed.targets.survival.metrics import AT_A_HORIZON, kaplan_meier
from automed.targets.survival.objective import RISK_GROUPS

if TYPE_CHECKING:
    from automed.targets.survival.target import Survival

_CASES_IN_A_BIN, _MOST_BINS = 30, 10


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

    def __init__(self, target: "Survival") -> None:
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
