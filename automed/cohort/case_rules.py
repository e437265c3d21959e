"""How a model's training cases were made up, so that new images can be gathered alike."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from automed.cohort.cases import Case
from automed.errors import AutomedError
from automed.imaging.headers import dicom_ids
from automed.ingest.manifest import CaseKey, Sample
from automed.ingest.paths import id_in
from automed.ingest.wording import some
from automed.process.progress import note

_MOST_TIMES_THE_LARGEST = 3


@dataclass(frozen=True)
class CaseRule:
    """The rule that gathers new images into cases where no table does. It holds no path or id."""

    of_patients: bool = False
    """Whether each case was all of a patient."""
    usually_several: bool = False
    """Whether most cases had several samples."""
    largest: int = 1
    """The most samples that a case had."""
    folder_depth: int | None = None
    """If each case had a folder to itself, how far below that its samples lay."""
    name_pattern: str | None = None
    """If the files' names gave their patients, the regular expression that did."""

    @classmethod
    def of(cls, cases: Sequence[Case], pattern: str | None) -> "CaseRule | None":
        """The rule of some cases. None if no more than a series ever held one together."""
        several = [case for case in cases if len(case.samples) > 1 or case.samples[0].view]
        if not any(s.case and s.case.kind != "series" for case in several for s in case.samples):
            return None
        patients = {case.patient for case in cases}
        of_patients = None not in patients and len(patients) == len(cases)
        depths = {_depth(sample, case) for case in several for sample in case.samples}
        return cls(
            of_patients=of_patients,
            usually_several=2 * len(several) > len(cases),
            largest=max(len(case.samples) for case in cases),
            folder_depth=depths.pop() if len(depths) == 1 else None,
            name_pattern=pattern if pattern and of_patients and _names(cases, pattern) else None,
        )

    def gather(self, samples: Sequence[Sample], *, listed: bool) -> list[Sample]:
        """The samples in cases. `listed` says that a table gave them, so folders mean nothing."""
        keys: Sequence[CaseKey | None] = [None] * len(samples)
        if self.of_patients:
            keys = self._by_patient(samples)
        if self.usually_several and not listed and None in keys and len(samples) > 1:
            loose = [sample for sample, key in zip(samples, keys, strict=True) if not key]
            folders = iter(self._by_folder(loose))
            keys = [key or next(folders) for key in keys]
        return [replace(s, case=key or s.case) for s, key in zip(samples, keys, strict=True)]

    def _by_patient(self, samples: Sequence[Sample]) -> list[CaseKey | None]:
        names = [sample.patient or _in_name(sample, self.name_pattern) for sample in samples]
        headers = {dicom_ids(sample.file) for sample in samples if not sample.item}
        if len({ids.study for ids in headers}) > 1 and set(names) == {min(headers).patient}:
            note("Several studies have one PatientID, as anonymisation leaves it. It is ignored.")
            return [CaseKey("patient", dicom_ids(sample.file).study) for sample in samples]
        return [CaseKey("patient", name) if name else None for name in names]

    def _by_folder(self, samples: Sequence[Sample]) -> list[CaseKey]:
        depth = self.folder_depth or 0
        folders = ["/".join(sample.path.split("/")[:-depth]) for sample in samples]
        if not depth or max(Counter(folders).values()) > _MOST_TIMES_THE_LARGEST * self.largest:
            raise AutomedError(
                "The model judges cases of several images, and nothing says which of "
                f"{some([sample.path for sample in samples], 3)} belong together. Give a table "
                "with a patient column or a row for each case, or data.patient_pattern with "
                'data.case = "patient". To judge each image alone, set data.case = "image".'
            )
        note("The images of one folder are one case, as they were in training.")
        return [CaseKey("folder", folder) for folder in folders]


def _depth(sample: Sample, case: Case) -> int | None:
    inside = sample.path.startswith(f"{case.path}/")
    return sample.path.count("/") - case.path.count("/") if inside else None


def _in_name(sample: Sample, pattern: str | None) -> str:
    return id_in(sample.listed[0].rpartition("/")[2], pattern) if pattern else ""


def _names(cases: Sequence[Case], pattern: str) -> bool:
    """Whether a pattern finds each case in its files' names alone, and spells out no patient."""
    found = [{_in_name(sample, pattern) for sample in case.samples} for case in cases]
    names = set().union(*found) - {""}
    one_each = len(names) == len(cases) == sum(map(len, found))
    return one_each and not any(len(name) > 1 and name in pattern for name in names)
