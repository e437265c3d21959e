"""Whose each image is: from the table, the path or the DICOM header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.arrays import Array
from automed.errors import AutomedError
from automed.ingest.entries import Entry
from automed.ingest.headers import DicomIds, dicom_ids
from automed.ingest.infer.patients_in_paths import infer_patients
from automed.ingest.manifest import ISSUER, EstimatedPatient, Finding, Manifest, Sample, is_known
from automed.ingest.paths import id_in
from automed.ingest.plan import Purpose
from automed.ingest.spelling import folded, is_blank, usual_spellings, whole
from automed.ingest.wording import counted, some
from automed.numerals import is_gap
from automed.recipe.data import Data

Ids = list[str | None]

_PLACEHOLDER = re.compile(
    r"anon(ymous|ymi[sz]ed)?|de-?identified|unknown|none|removed|redacted|no ?id|[-*?]+|xxx+",
    re.IGNORECASE,
)


def with_patients(
    samples: Sequence[Sample],
    data: Data,
    purpose: Purpose = Purpose(),  # noqa: B008
) -> tuple[list[Sample], list[Finding]]:
    """The samples with their patients. In a labelled study, ids that tell no one apart are none."""
    findings, sources = [], _sources(samples, data)
    if data.pattern and purpose.labelled:
        findings += _check_pattern(samples, sources["path"], data.pattern)
    for source, ids in sources.items() if purpose.labelled else ():
        if _same_for_all(samples, ids) and (source != "path" or len(samples) > 1):
            sources[source] = [None] * len(samples)
            if source not in ("study", "series"):
                message = (
                    f"The {source} gives every image the same patient id, as anonymisation often "
                    "does, so that id is ignored."
                )
                findings.append(Finding("patients", message))
    scans = [_shared(sources.pop(source)) for source in ("study", "series")]
    stand_ins = sources.pop("table's stand-in")
    known = _by_issuer(samples, _merged(list(sources.values())))
    told, named = _merged([known, stand_ins]), set(known)
    every = _merged([told, *scans]) if purpose.labelled else told
    patients = [id_ if id_ is None or id_ in named else EstimatedPatient(id_) for id_ in every]
    if told != known:
        message = (
            "The table names no patients. Where nothing else does, its cases, lesions, studies or "
            "rows stand in, and one person with several may fall on both sides of the split."
        )
        findings.append(Finding("stand_in", message))
    if by_scan := sum(a != b for a, b in zip(told, every, strict=True)):
        message = (
            f"For {counted(by_scan, 'image')} without a patient id, the DICOM study or series "
            "stands in. Two studies of one person may then fall in different parts."
        )
        findings.append(Finding("patients", message, lacks_ids=True))
    unknown = tuple(s.path for s, patient in zip(samples, patients, strict=True) if not patient)
    if 0 < len(unknown) < len(samples) and not data.pattern:
        message = f"No patient id was found for {len(unknown):,} of {len(samples):,} images."
        findings.append(Finding("patients", message, unknown, lacks_ids=True))
    return _assigned(samples, patients), findings


def apart_by_site(samples: Sequence[Sample], column: str | None) -> list[Sample]:
    """The samples with one spelling for each site. One id at two sites is two patients."""
    if column is None:
        return list(samples)
    cells = [whole(sample.columns.get(column, "")) for sample in samples]
    usual = usual_spellings(cell for cell in cells if not is_gap(cell))
    sites = [usual.get(cell, "") for cell in cells]
    patients = _apart([sample.patient for sample in samples], sites)
    return [
        replace(sample, patient=patient, columns={**sample.columns, column: site})
        for sample, patient, site in zip(samples, patients, sites, strict=True)
    ]


def apart_by_source(sources: Sequence[Sequence[Entry]]) -> list[Entry]:
    """The entries of them all. Each table, or folder of several patients, has its own ids."""
    owners = []
    for number, entries in enumerate(sources, 1):
        is_a_study = len({e.sample.patient for e in entries}) > 1 or any(e.cells for e in entries)
        owners += [str(number) * is_a_study] * len(entries)
    every = [entry for entries in sources for entry in entries]
    firsts: dict[str, str] = {}  # a file that is given twice is one patient's
    owners = [firsts.setdefault(e.sample.path, o) for e, o in zip(every, owners, strict=True)]
    patients = _apart([entry.sample.patient for entry in every], owners)
    return [e.with_sample(patient=patient) for e, patient in zip(every, patients, strict=True)]


def with_inferred_patients(manifest: Manifest, nearest: Array) -> tuple[Manifest, str | None]:
    """The data set with the patients that its paths give, and the pattern that finds them.

    `nearest` holds pairs of rows: an image, and one that is most like it.
    """
    samples = manifest.samples
    files = [
        replace(sample, path=sample.paths[0]) if sample.paths else sample for sample in samples
    ]
    nameless = manifest.numbered or manifest.is_final or any(sample.item for sample in samples)
    if nameless or not (found := infer_patients(files, nearest)):
        return manifest, None
    ids = _tidy([id_in(file.path, found.pattern) for file in files])
    if _contradicts(ids, samples):
        return manifest, None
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
    findings = [each for each in manifest.findings if not (each.lacks_ids and None not in ids)]
    findings.append(Finding("inferred_patients", message))
    inferred = apart_by_site(inferred, manifest.site_column)
    return replace(manifest, samples=tuple(inferred), findings=tuple(findings)), found.pattern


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
    issuers = []
    for sample, patient in zip(samples, patients, strict=True):
        ids = dicom_ids(sample.file) if patient and not sample.item else DicomIds()
        issuers.append(
            ids.issuer.upper()
            if ids.issuer and folded(ids.patient) == folded(patient or "")
            else ""
        )
    return _apart(patients, issuers)


def _apart(patients: Ids, issuers: Sequence[str]) -> Ids:
    """The ids, each with its issuer after it where several use it."""
    pairs = list(zip(patients, issuers, strict=True))
    users = Counter(patient for patient, issuer in set(pairs) if issuer)
    return [
        type(patient)(f"{patient}{ISSUER}{issuer}")
        if patient and issuer and users[patient] > 1
        else patient
        for patient, issuer in pairs
    ]


def _assigned(samples: Sequence[Sample], patients: Ids) -> list[Sample]:
    pairs = zip(samples, patients, strict=True)
    return [
        s
        if (s.patient, type(s.patient)) == (patient, type(patient))
        else replace(s, patient=patient)
        for s, patient in pairs
    ]


def _sources(samples: Sequence[Sample], data: Data) -> dict[str, Ids]:
    """The ids from each source, the most trusted first. What the recipe asks for leads."""
    headers = [DicomIds() if sample.item else dicom_ids(sample.file) for sample in samples]
    table, pattern = {"table": [(s.patient or "") * is_known(s) for s in samples]}, data.pattern
    path = {"path": [id_in(sample.path, pattern) if pattern else "" for sample in samples]}
    sources = table | path if data.patient_column else path | table
    for source, name in (("DICOM header", "patient"), ("study", "study"), ("series", "series")):
        sources[source] = [getattr(ids, name) for ids in headers]
    sources["table's stand-in"] = [(s.patient or "") * (not is_known(s)) for s in samples]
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
