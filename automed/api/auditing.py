"""`audit`: what a data set holds and what is wrong with it, with no training."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from automed.api.inputs import Source, as_source
from automed.cache.workspace import Workspace
from automed.errors import TooFewGroups
from automed.experiment.cohort import Cohort
from automed.ingest.dataset import Finding
from automed.recipe.loading import default_recipe, with_data
from automed.report import summary
from automed.report.sections import Section, Shown


@dataclass(frozen=True, repr=False)
class Audit(Shown):
    """The classes, counts and findings of a data set."""

    classes: list[str]
    images: int
    """Files, each of which is an image, a slice or a volume."""
    cases: int
    """What the predictions would be about."""
    counts: dict[str, int]
    """Images by class, label or grade."""
    parts: dict[str, int]
    """Images by part, where the data gives a split."""
    patients: int
    """How many patients are known."""
    synthetic: bool
    findings: list[Finding]
    shortcuts: list[dict[str, Any]]
    """How well each possible shortcut predicts the label."""
    notes: list[str]
    """What was read, and where the patients came from."""

    @property
    def results(self) -> dict[str, Any]:
        """All of it, as `--json` prints it."""
        return vars(self) | {"findings": [finding.entry() for finding in self.findings]}

    def sections(self) -> list[Section]:
        """The printed summary."""
        return summary.of_audit(self.results)


def audit(data: Source, *, set: Mapping[str, Any] | None = None) -> Audit:
    """Read every image, and look for copies, look-alikes, overlap and shortcuts."""
    work = Workspace()
    with as_source(data) as source, work.opened():
        recipe = default_recipe(with_data(set, source))
        cohort = Cohort.read(work, recipe.data, recipe.preprocess)
        findings, shortcuts = cohort.audit(work, recipe)
    findings += cohort.variables.findings
    try:
        if not any(finding.blocks for finding in findings):
            findings += cohort.splitter(recipe).split(affords_folds=True).findings
    except TooFewGroups as error:
        findings.append(Finding("too_few_patients", str(error), blocks=True))
    samples, target = cohort.dataset.images.values(), cohort.target
    labelled = {(path, s.label) for s in cohort.dataset.samples for path in s.listed}
    return Audit(
        target.classes,
        len(samples),
        len(cohort.cases),
        target.counts(target.encode([label for _, label in labelled])),
        dict(Counter(sample.part for sample in samples if sample.part)),
        len({sample.patient for sample in samples} - {None}),
        cohort.dataset.synthetic,
        findings,
        shortcuts,
        cohort.notes,
    )
