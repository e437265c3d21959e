"""`audit`: what a data set holds and what is wrong with it, with no training."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from automed.api.inputs import Location, Source, as_path, as_source
from automed.cache.workspace import Workspace
from automed.cohort.cases import case_numbers, form_cases
from automed.errors import AutomedError, TooFewGroups
from automed.experiment.cohort import Cohort
from automed.ingest import draft_manifest
from automed.ingest.manifest import Finding
from automed.ingest.manifest_file import write_manifest
from automed.recipe.data import Data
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
    """The number of cases, each the subject of one prediction."""
    counts: dict[str, int]
    """Images by class, label or grade."""
    parts: dict[str, int]
    """Images by part, where the data gives a split."""
    patients: int
    """The number of known patients."""
    synthetic: bool
    findings: list[Finding]
    shortcuts: list[dict[str, Any]]
    """Each possible shortcut's score at predicting the label."""
    notes: list[str]
    """Notes on what was read, and on where the patients came from."""
    task: str
    """The kind of prediction that the labels call for."""
    images_without_patient: int
    patient_pattern: str | None
    """The rule that was inferred from the paths, if one was, as a value of data.patient_pattern."""

    @property
    def results(self) -> dict[str, Any]:
        """The whole audit, as `--json` prints it."""
        return vars(self) | {"findings": [finding.entry() for finding in self.findings]}

    def sections(self) -> list[Section]:
        """The printed summary."""
        return summary.of_audit(self.results)


def audit(
    data: Source, *, set: Mapping[str, Any] | None = None, manifest: Location | None = None
) -> Audit:
    """Read every image, and look for copies, look-alikes, overlap and shortcuts.

    `manifest` is a new CSV file for what was read of each file. If the data is refused, it gets as
    much as could be read, to be completed by hand.
    """
    work, file = Workspace(), None if manifest is None else _new_csv(manifest)
    with as_source(data) as source, work.opened():
        recipe = default_recipe(with_data(set, source))
        try:
            cohort = Cohort.read(work, recipe.data, recipe.preprocess)
        except AutomedError as refusal:
            if file and _wrote_draft(file, recipe.data):
                raise AutomedError(
                    f"{refusal}\nOr complete {file}, and give it as the data."
                ) from None
            raise
        if file:
            cohort.write_manifest(file)
        findings, shortcuts = cohort.audit(work, recipe)
    findings += cohort.variables.findings
    try:
        if not any(finding.blocks for finding in findings):
            findings += cohort.splitter(recipe).split(affords_folds=True).findings
    except TooFewGroups as error:
        findings.append(Finding("too_few_patients", str(error), blocks=True))
    samples, target = cohort.manifest.images.values(), cohort.target
    labelled = {(path, s.label) for s in cohort.manifest.samples for path in s.listed}
    return Audit(
        classes=target.classes,
        images=len(samples),
        cases=len(cohort.cases),
        counts=target.counts(target.encode([label for _, label in labelled])),
        parts=dict(Counter(sample.part for sample in samples if sample.part)),
        patients=len({sample.patient for sample in samples} - {None}),
        synthetic=cohort.manifest.synthetic,
        findings=findings,
        shortcuts=shortcuts,
        notes=[*cohort.notes, *[f"Wrote the manifest to {file}. It names patients."] * bool(file)],
        task=target.task_name,
        images_without_patient=sum(sample.patient is None for sample in samples),
        patient_pattern=cohort.inferred_pattern,
    )


def _new_csv(given: Location) -> Path:
    """The manifest's path. An existing file is refused, for it may hold a day's corrections."""
    file = as_path(given, "the name of a new CSV file")
    if file.exists():
        raise AutomedError(f"{file} is there already, and may hold corrections. Name a new file.")
    if file.suffix.lower() != ".csv" or not file.absolute().parent.is_dir():
        raise AutomedError(
            f"The manifest, {file}, must be a new .csv file in a folder that exists."
        )
    return file


def _wrote_draft(file: Path, data: Data) -> bool:
    try:
        manifest = draft_manifest(data)
    except AutomedError:
        return False
    cases = form_cases(manifest.samples, [""] * len(manifest.samples))
    names = [cases[n].path * bool(cases[n].rows[1:]) for n in case_numbers(cases)]
    write_manifest(file, manifest, names, is_draft=True)
    return True
