"""The report's text and table on an adapted model."""

from collections import Counter

from automed.plugin.prose import listed
from automed.report.sections import Grid
from automed.targets.notation import METRICS, interval
from automed.targets.presenter import Results, metric_rows
from automed.targets.tasks import read_target

_WAYS = {
    "unchanged": "left as it was",
    "recalibrated": "calibrated anew",
    "refitted": "given a new head, which also takes its old answer",
}


def of_report(results: Results) -> list[Grid | str]:
    """The way of adapting and its gain, if this run adapted a model."""
    return [outcome(results), before_and_after(results)] if "adaptation" in results else []


def outcome(results: Results) -> str:
    """Sentences on how the model was adapted, if this run adapted one."""
    if not (adaptation := results.get("adaptation")):
        return ""
    folds = listed(f"{way} in {n}" for way, n in Counter(adaptation["in_folds"]).most_common())
    return (
        f"On {adaptation['cases']} local cases, the model was {_WAYS[adaptation['way']]}. The "
        f"scores are of cases that took no part in their fold's choice, which was {folds}."
    )


def before_and_after(results: Results) -> Grid:
    """The parent's scores beside the adapted model's."""
    both = results["variants"]["before"]["test"], results["test"]
    rows = metric_rows(both, read_target(results).presenter.leading)
    for own in zip(*(each.get("horizons", ()) for each in both), strict=True):
        rows += [
            [f"{METRICS[m].name} at {own[0]['time']:g}", *(interval(each, m) for each in own)]
            for m in ("brier", "observed_to_expected")
        ]
    title = f"Test scores on {both[1]['n']} cases in {both[1]['groups']} groups, with 95% intervals"
    return Grid(title, ["", "before", "after"], rows, "adaptation")


def in_prose(results: Results) -> str:
    """The adaptation's description, for the methods."""
    refit = (
        " The third way was ridge regression on each case's mean image features and the model's "
        "old answer, calibrated out of fold."
    )
    return (
        "It was then adapted to these cases. In grouped folds, leaving it alone was compared with "
        f"recalibrating it.{refit * (not read_target(results).from_masks)} The last way was "
        "taken if the images as a whole looked unlike the training images, and otherwise the "
        "first, unless another lowered the loss by over a standard error. That whole choice was "
        f"repeated in {len(results['folds'])} outer folds, to score it. {outcome(results)}"
    )
