"""The type of results.json, and its migration."""

from typing import Any, NotRequired, TypedDict

from automed.cohort.splitting import SplitKind
from automed.evaluation.characteristics import Characteristic
from automed.evaluation.fixed_ridge import LearningCurve, StricterGroups
from automed.evaluation.significance import Difference
from automed.targets.tasks import read_target

Scores = dict[str, Any]
"""`n`, `groups`, and the target's metrics, each an `Estimate`."""
DevelopmentScores = dict[str, float]
"""`n`, `folds`, `features`, `selected`, and the target's headline metrics as plain numbers."""


class SearchSummary(TypedDict):
    """How a search ended."""

    trials: int
    best: int
    settings: str
    interrupted: bool
    members: NotRequired[list[int]]
    """The trials that the model is made of, the heaviest first."""
    images_per_second: NotRequired[float | None]
    """How fast the model predicts on the machine that made it, if the search timed the networks."""


class SeedResults(TypedDict):
    """The headline metrics of the models that one seed gave."""

    seed: int
    test: dict[str, float]
    development: dict[str, float]
    never_called: list[str]
    """The classes that some development cases have, and that a model predicts for none."""


class Spread(TypedDict):
    """A test metric over seeds."""

    mean: float
    sd: float
    min: float
    max: float


class Seeds(TypedDict):
    """A recipe that was repeated on one split."""

    runs: list[SeedResults]
    spread: dict[str, Spread]


class Repeats(TypedDict, total=False):
    """Nothing, where there was one seed."""

    seeds: Seeds


class Fitting(TypedDict, total=False):
    """How one model was made."""

    development: DevelopmentScores
    calibration: dict[str, Any]
    search: SearchSummary


class FoldResults(Fitting):
    """One outer fold: its own model, and that model's test."""

    fold: int
    site: str | None
    """The site that the fold left out, unless its name may be one patient's own."""
    test: Scores


class VariantResults(Fitting, Repeats):
    """A variant, tested on the same cases as the recipe."""

    fitting_seconds: NotRequired[float]
    test: Scores
    difference: dict[str, Difference]
    folds: list[FoldResults]


class ReaderResults(TypedDict):
    """The model and a reader, on the test cases that the reader called."""

    cut: str | None
    model: Scores
    reader: Scores
    difference: dict[str, Difference]
    """The model's scores less the reader's."""


class DataSummary(TypedDict):
    """The cohort, in numbers."""

    digest: str
    images: int
    cases: int
    patients: int
    cases_without_patient: NotRequired[int]
    groups: int
    parts: dict[str, dict[str, int]]
    """Cases by part and by class, label or grade."""
    sizes: dict[str, int]
    """Cases by part."""
    patients_by_part: dict[str, int]
    """By the parts or folds of `characteristics`, if every case's patient is known."""
    excluded: dict[str, int]
    """How many files or rows were found beside the `images`, by why they were left out."""
    characteristics: list[Characteristic]
    """The labels, and then the columns that may be shown."""
    characteristics_by_site: list[Characteristic]
    """The same by site, if there are several."""
    scanners: Characteristic | None


class ReviewResults(TypedDict):
    """The cases that a review changed or excluded, and the score without its changes."""

    changed: int
    changed_in_test: int
    excluded: int
    original_labels: Scores | None
    """None if an original label is no longer a class."""


class Results(Fitting, Repeats):
    """A run or an evaluation. The keys of `Fitting` are about the saved model."""

    format: int
    title: str
    task: str
    classes: list[str]
    positive: str | None
    synthetic: bool
    seed: int
    split: SplitKind
    test: Scores
    sites: dict[str, Scores]
    """The scores of each site's test cases."""
    sites_left_out: dict[str, Scores]
    """The scores of each site's development cases, by a model of the other sites."""
    subgroups: dict[str, dict[str, Scores]]
    """By column and then by value."""
    folds: list[FoldResults]
    compared: list[str]
    """The two metrics in which variants and runs are compared, the chief one first."""
    variants: dict[str, VariantResults]
    readers: dict[str, ReaderResults]
    findings: list[dict[str, Any]]
    shortcuts: list[dict[str, Any]]
    data: DataSummary
    versions: dict[str, str]
    review: NotRequired[ReviewResults]
    parent: NotRequired[dict[str, str]]
    """The model that was adapted: its `name`, its `folder`, and the `digest` of its model.json."""
    adaptation: NotRequired[dict[str, Any]]
    """The `way` that was chosen, on how many `cases`, and the choices `in_folds`."""
    learning_curve: NotRequired[LearningCurve | None]
    stricter_groups: NotRequired[StricterGroups | None]
    fitting_seconds: NotRequired[float]
    seconds: NotRequired[dict[str, float]]


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A stored results.json with the keys of today's format. Nothing that it holds changes."""
    if stored["format"] == 1:
        stored = _with_keys_of_format_2(stored)
    added = {"compared": list(read_target(stored).scorer.compared), "sites": {}}
    return added | {"sites_left_out": {}, "subgroups": stored["test"].get("by", {})} | stored


def _with_keys_of_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    sizes = {part: sum(counts.values()) for part, counts in stored["data"]["parts"].items()}
    data = stored["data"] | {"cases": stored["data"]["images"], "sizes": sizes}
    pooled = "development" in stored and list(data["parts"]) == ["test"]
    split = "kfold" if pooled else "drawn" if "development" in stored else "external"
    return stored | {"task": "classes", "split": split, "folds": [], "data": data}
