"""Equal ids of different patients, and where the ids came from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.imaging.headers import DicomIds, dicom_ids
from automed.ingest.manifest import ISSUER, Manifest, Sample, is_known
from automed.ingest.paths import id_in
from automed.ingest.spelling import folded, usual_spellings, whole
from automed.ingest.wording import counted
from automed.text.numerals import is_gap


def header_ids(sample: Sample) -> DicomIds:
    """The ids in a sample's DICOM header, which are blank if it has none."""
    return DicomIds() if sample.item else dicom_ids(sample.file)


def apart_by_site(samples: Sequence[Sample], column: str | None) -> list[Sample]:
    """The samples with one spelling for each site and id. One id at two sites is two patients."""
    if column is None:
        return assigned(samples, apart([s.patient for s in samples], [""] * len(samples)))
    cells = [whole(sample.columns.get(column, "")) for sample in samples]
    usual = usual_spellings(cell for cell in cells if not is_gap(cell))
    sites = [usual.get(cell, "") for cell in cells]
    patients = apart([sample.patient for sample in samples], sites)
    return [
        replace(sample, patient=patient, columns={**sample.columns, column: site})
        for sample, patient, site in zip(samples, patients, sites, strict=True)
    ]


def apart_by_source(sources: Sequence[Sequence[Sample]]) -> list[Sample]:
    """The samples of all sources. Each table, or folder of several patients, has its own ids."""
    owners = []
    for number, samples in enumerate(sources, 1):
        is_a_study = len({s.patient for s in samples}) > 1 or any(s.row.cells for s in samples)
        owners += [str(number) * is_a_study] * len(samples)
    every = [sample for samples in sources for sample in samples]
    firsts: dict[str, str] = {}  # a file that is given twice is one patient's
    owners = [firsts.setdefault(s.path, o) for s, o in zip(every, owners, strict=True)]
    return assigned(every, apart([sample.patient for sample in every], owners))


def origin_of_patients(manifest: Manifest, inferred: str | None) -> str:
    """A sentence on where the patients came from."""
    samples, data = manifest.samples, manifest.data
    pattern = inferred or data.pattern
    by_path = f"data.patient_pattern='{pattern}'"

    def origin(sample: Sample, patient: str) -> str:
        if manifest.is_final:
            return "the manifest"
        name = folded(patient.partition(ISSUER)[0])
        if pattern and name == folded(id_in(sample.listed[0], pattern)):
            return f"their paths, by the inferred {by_path}" if inferred else by_path
        ids = header_ids(sample)
        if name == folded(ids.patient):
            return "DICOM's PatientID"
        if is_known(sample):
            return "the table"
        if name in (folded(ids.study), folded(ids.series)):
            return "the DICOM study or series"
        return "the table's rows, cases or lesions, which stand in for them"

    named = {sample.patient: sample for sample in samples if sample.patient is not None}
    if not named:
        return "Patients: none are named, so copies and look-alikes stand in for them."
    origins = Counter(origin(sample, patient) for patient, sample in named.items())
    listed = "; ".join(f"{count:,} from {name}" for name, count in origins.most_common())
    if unknown := sum(sample.patient is None for sample in samples):
        listed += f"; unknown for {counted(unknown, 'image')}"
    return f"Patients: {listed}."


def apart(patients: Sequence[str | None], issuers: Sequence[str]) -> list[str | None]:
    """The ids in one spelling, each with its issuer after it where several use it."""
    usual = usual_spellings(filter(None, patients))
    patients = [each and type(each)(usual[each]) for each in patients]
    pairs = list(zip(patients, issuers, strict=True))
    users = Counter(patient for patient, issuer in set(pairs) if issuer)
    return [
        type(patient)(f"{patient}{ISSUER}{issuer}")
        if patient and issuer and users[patient] > 1
        else patient
        for patient, issuer in pairs
    ]


def assigned(samples: Sequence[Sample], patients: Sequence[str | None]) -> list[Sample]:
    """The samples with these patients."""
    return [
        s if s.patient == new and type(s.patient) is type(new) else replace(s, patient=new)
        for s, new in zip(samples, patients, strict=True)
    ]
