"""Whose each image is: from the table, the path or the DICOM header."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from automed.arrays import Array
from automed.errors import AutomedError
from automed.ingest.dataset import ISSUER, Dataset, EstimatedPatient, Finding, Sample, is_known
from automed.ingest.headers import DicomIds, dicom_ids
from automed.ingest.infer.patient_rules import id_in
from automed.ingest.infer.patients_in_paths import infer_patients
from automed.ingest.names import counted, folded, is_blank, some, usual_spellings
from automed.recipe.data import Data

Ids = list[str | None]

_STANDS_IN = "the DICOM study or series stands in"
_NO_ID = "No patient id was found"
_PLACEHOLDER = re.compile(
    r"anon(ymous|ymi[sz]ed)?|de-?identified|unknown|none|removed|redacted|no ?id|[-*?]+|xxx+",
    re.IGNORECASE,
)


def with_patients(
    samples: Sequence[Sample], data: Data, table_stands_in: bool = False
) -> tuple[list[Sample], list[Finding]]:
    """The samples with their patients, without ids that tell no one apart."""
    findings = []
    sources = _sources(samples, data)
    if table_stands_in:  # then the header knows better
        sources["table"] = sources.pop("table")
    if pattern := _pattern(data):
        findings += _check_pattern(samples, sources["path"], pattern)
    for source, ids in sources.items():
        if _same_for_all(samples, ids) and (source != "path" or len(samples) > 1):
            sources[source] = [None] * len(samples)
            if source not in ("study", "series"):
                message = (
                    f"The {source} gives every image the same patient id, as anonymisation often "
                    "does, so that id is ignored."
                )
                findings.append(Finding("patients", message))
    scans = [_shared(sources.pop(source)) for source in ("study", "series")]
    known = _by_issuer(samples, _merged(list(sources.values())))
    named = set(known)
    patients = [
        id_ if id_ is None or id_ in named else EstimatedPatient(id_)
        for id_ in _merged([known, *scans])
    ]
    if stand_ins := sum(a != b for a, b in zip(known, patients, strict=True)):
        message = (
            f"For {counted(stand_ins, 'image')} without a patient id, {_STANDS_IN}. "
            "Two studies of one person may then fall in different parts."
        )
        findings.append(Finding("patients", message))
    unknown = tuple(s.path for s, patient in zip(samples, patients, strict=True) if not patient)
    if 0 < len(unknown) < len(samples) and not pattern:
        message = f"{_NO_ID} for {len(unknown):,} of {len(samples):,} images."
        findings.append(Finding("patients", message, unknown))
    return _assigned(samples, patients), findings


def with_known_patients(samples: Sequence[Sample], data: Data) -> list[Sample]:
    """The samples with their patients, who here may well be all the same."""
    sources = _sources(samples, data)
    del sources["study"], sources["series"]
    return _assigned(samples, _by_issuer(samples, _merged(list(sources.values()))))


def with_inferred_patients(dataset: Dataset, nearest: Array) -> tuple[Dataset, str | None]:
    """The data set with the patients that its paths give, and the pattern that finds them.

    `nearest` holds pairs of rows: an image, and one that is most like it.
    """
    samples = dataset.samples
    files = [
        replace(sample, path=sample.paths[0]) if sample.paths else sample for sample in samples
    ]
    nameless = dataset.numbered or any(sample.item for sample in samples)
    if nameless or not (found := infer_patients(files, nearest)):
        return dataset, None
    ids = _tidy([id_in(file.path, found.pattern) for file in files])
    if _contradicts(ids, samples):
        return dataset, None
    certain = {id_ for id_, sure in zip(ids, found.certain, strict=True) if sure}
    certain |= {id_ for id_, sample in zip(ids, samples, strict=True) if is_known(sample)}
    ids = [id_ if id_ is None or id_ in certain else EstimatedPatient(id_) for id_ in ids]
    inferred = _assigned(samples, _merged([ids, [sample.patient for sample in samples]]))
    message = (
        f"The paths give {counted(len(set(ids) - {None}), 'patient')} for "
        f"{len(ids) - ids.count(None):,} of {counted(len(ids), 'image')}, by {found.description}. "
        f"To keep this rule, set data.patient_pattern='{found.pattern}' in the recipe or with "
        '--set. If it is wrong, give another pattern, or "none".'
    )
    outdated = (_STANDS_IN, _NO_ID) if None not in ids else ()
    findings = [f for f in dataset.findings if not any(text in f.message for text in outdated)]
    findings.append(Finding("inferred_patients", message))
    return replace(dataset, samples=tuple(inferred), findings=tuple(findings)), found.pattern


def origin_of_patients(samples: Sequence[Sample], data: Data, inferred: str | None) -> str:
    """A sentence on where the patients came from."""
    pattern = inferred or _pattern(data)
    by_path = f"data.patient_pattern='{pattern}'"

    def origin(sample: Sample, patient: str) -> str:
        name = folded(patient.partition(ISSUER)[0])
        if pattern and name == folded(id_in(sample.listed[0], pattern)):
            return f"their paths, by the inferred {by_path}" if inferred else by_path
        if not sample.item and name == folded(dicom_ids(sample.file).patient):
            return "DICOM's PatientID"
        if is_known(sample):
            return "the table"
        ids = DicomIds() if sample.item else dicom_ids(sample.file)
        if name in (folded(ids.study), folded(ids.series)):
            return "the DICOM study or series"
        return "the table's rows, cases or lesions, which stand in for them"

    named = {sample.patient: sample for sample in samples if sample.patient is not None}
    if not named:
        return "Patients: none are named, so copies and look-alikes stand in for them."
    origins = Counter(origin(sample, patient) for patient, sample in named.items())
    listed = "; ".join(f"{count:,} from {name}" for name, count in origins.most_common())
    unknown = sum(sample.patient is None for sample in samples)
    return f"Patients: {listed}" + (
        f"; unknown for {counted(unknown, 'image')}." if unknown else "."
    )


def _contradicts(ids: Ids, samples: Sequence[Sample]) -> bool:
    """Whether the ids would divide a patient or a study that is given, or join known patients."""
    pairs = [(id_, sample) for id_, sample in zip(ids, samples, strict=True) if id_]
    given = {(sample.patient, id_) for id_, sample in pairs if sample.patient}
    known = {(id_, sample.patient) for id_, sample in pairs if is_known(sample)}
    return len(dict(given)) < len(given) or len(dict(known)) < len(known)


def _by_issuer(samples: Sequence[Sample], patients: Ids) -> Ids:
    """The same PatientID from two issuers is two patients."""
    issuers = defaultdict(set)
    own = []
    for sample, patient in zip(samples, patients, strict=True):
        ids = dicom_ids(sample.file) if patient and not sample.item else DicomIds()
        own.append(ids.issuer.upper() if folded(ids.patient) == folded(patient or "") else "")
        issuers[patient].add(own[-1])
    return [
        f"{patient}{ISSUER}{issuer}" if issuer and len(issuers[patient] - {""}) > 1 else patient
        for patient, issuer in zip(patients, own, strict=True)
    ]


def _pattern(data: Data) -> str | None:
    return None if data.patient_pattern in ("", "none") else data.patient_pattern


def _assigned(samples: Sequence[Sample], patients: Ids) -> list[Sample]:
    return [replace(s, patient=patient) for s, patient in zip(samples, patients, strict=True)]


def _sources(samples: Sequence[Sample], data: Data) -> dict[str, Ids]:
    """The ids from each source, the most trusted first. What the recipe asks for leads."""
    headers = [DicomIds() if sample.item else dicom_ids(sample.file) for sample in samples]
    table = {"table": [sample.patient or "" for sample in samples]}
    pattern = _pattern(data)
    path = {"path": [id_in(sample.path, pattern) if pattern else "" for sample in samples]}
    sources = table | path if data.patient_column else path | table
    for source, name in (("DICOM header", "patient"), ("study", "study"), ("series", "series")):
        sources[source] = [getattr(ids, name) for ids in headers]
    return {source: _tidy(ids) for source, ids in sources.items()}


def _tidy(ids: list[str]) -> Ids:
    usual = usual_spellings(
        id_ for id_ in ids if not (is_blank(id_) or _PLACEHOLDER.fullmatch(id_))
    )
    return [usual.get(id_) or None for id_ in ids]


def _check_pattern(samples: Sequence[Sample], ids: Ids, pattern: str) -> list[Finding]:
    missed = tuple(s.path for s, id_ in zip(samples, ids, strict=True) if id_ is None)
    if len(missed) == len(samples):
        raise AutomedError(
            f"data.patient_pattern '{pattern}' matches no path. It is a regular expression, "
            f"searched for in paths such as {some(missed[:2])}."
        )
    message = (
        f"data.patient_pattern finds no patient in {len(missed):,} of {len(samples):,} paths. "
        "Widen it, if those paths do name their patients."
    )
    return [Finding("patients", message, missed)] if missed else []


def _same_for_all(samples: Sequence[Sample], ids: Ids) -> bool:
    """One id on most images, or across classes. On a few, it may be one true patient."""
    labels = [sample.label for sample, id_ in zip(samples, ids, strict=True) if id_]
    widespread = 2 * len(labels) > len(samples) or len(set(labels)) > 1
    return len(set(ids) - {None}) == 1 and len(labels) > 1 and widespread


def _shared(ids: Ids) -> Ids:
    """A study of one image says nothing about who else is the same person."""
    counts = Counter(ids)
    return [id_ if counts[id_] > 1 else None for id_ in ids]


def _merged(sources: list[Ids]) -> Ids:
    """The first source, with its gaps filled by the next, under the names already in use."""
    patients, *rest = sources
    for ids in rest:
        pairs = list(zip(ids, patients, strict=True))
        known = {id_: patient for id_, patient in pairs if id_ and patient}
        patients = [patient or (id_ and known.get(id_, id_)) for id_, patient in pairs]
    return patients
