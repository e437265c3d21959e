"""Each sample's patient: which ids to trust, and equal ids of different patients."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.arrays import Array, grouped
from automed.errors import AutomedError
from automed.imaging.headers import DicomIds, dicom_ids
from automed.ingest.infer.patients_in_paths import infer_patients
from automed.ingest.manifest import ISSUER, EstimatedPatient, Finding, Manifest, Sample, is_known
from automed.ingest.paths import id_in
from automed.ingest.plan import Purpose
from automed.ingest.spelling import folded, is_blank, usual_spellings, whole
from automed.ingest.wording import counted, some
from automed.recipe.data import Data
from automed.text.numerals import is_gap

Ids = list[str | None]
_PLACEHOLDER = re.compile(
    r"anon(ymous|ymi[sz]ed)?|de-?identified|unknown|none|removed|redacted|no ?id|[-*?]+|xxx+",
    re.IGNORECASE,
)


def _header_ids(sample: Sample) -> DicomIds:
    """The ids in a sample's DICOM header, which are blank if it has none."""
    return DicomIds() if sample.item else dicom_ids(sample.file)


def apart_by_site(samples: Sequence[Sample], column: str | None) -> list[Sample]:
    """The samples with one spelling for each site and id. One id at two sites is two patients."""
    if column is None:
        patients = _with_issuers([s.patient for s in samples], [""] * len(samples))
        return with_patient_ids(samples, patients)
    cells = [whole(sample.columns.get(column, "")) for sample in samples]
    usual = usual_spellings(cell for cell in cells if not is_gap(cell))
    sites = [usual.get(cell, "") for cell in cells]
    patients = _with_issuers([sample.patient for sample in samples], sites)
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
    return with_patient_ids(every, _with_issuers([sample.patient for sample in every], owners))


def origin_of_patients(manifest: Manifest, inferred: str | None) -> str:
    """A sentence on where the patients came from, with an example of an inferred one."""
    samples, data = manifest.samples, manifest.data
    pattern = inferred or data.pattern
    by_path = "their paths" if inferred else f"data.patient_pattern='{pattern}'"

    def origin(sample: Sample, patient: str) -> str:
        if manifest.is_final:
            return "the manifest"
        name = folded(patient.partition(ISSUER)[0])
        if pattern and name == folded(id_in(sample.listed[0], pattern)):
            return by_path
        ids = _header_ids(sample)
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
    origins = grouped((origin(sample, patient), sample) for patient, sample in named.items())
    phrases = []
    for name, own in sorted(origins.items(), key=lambda each: -len(each[1])):
        phrases.append(f"{len(own):,} from {name}")
        if inferred and name == by_path:
            path = own[-1].listed[0]
            phrases[-1] += f', such as "{id_in(path, inferred)}" in {path}'
    listed = "; ".join(phrases)
    if unknown := sum(sample.patient is None for sample in samples):
        listed += f"; unknown for {counted(unknown, 'image')}"
    return f"Patients: {listed}."


def _with_issuers(patients: Sequence[str | None], issuers: Sequence[str]) -> list[str | None]:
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


def with_patient_ids(samples: Sequence[Sample], patients: Sequence[str | None]) -> list[Sample]:
    """The samples with these patients."""
    return [
        s if s.patient == new and type(s.patient) is type(new) else replace(s, patient=new)
        for s, new in zip(samples, patients, strict=True)
    ]


def with_patients(manifest: Manifest, purpose: Purpose) -> Manifest:
    """The samples with their patients. In a labelled study, ids that tell no one apart are none."""
    samples, data = manifest.samples, manifest.data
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
    return replace(manifest, samples=with_patient_ids(samples, patients)).noting(*findings)


def with_inferred_patients(manifest: Manifest, nearest: Array) -> tuple[Manifest, str | None]:
    """The data set with the patients that its paths give, and the pattern that finds them.

    `nearest` holds pairs of rows: an image, and one that is most like it.
    """
    samples = manifest.samples
    if manifest.numbered or manifest.is_final or any(sample.item for sample in samples):
        return manifest, None
    files = [replace(s, path=s.paths[0]) if s.paths else s for s in samples]
    found = infer_patients(files, nearest)
    if found.source_pattern:
        message = (
            "Similar images share a part of their names, which seems to be a source, such as a "
            "paper, and not a patient. To keep the images of each together, set "
            f"data.patient_pattern='{found.source_pattern}'."
        )
        manifest = replace(manifest, source_pattern=found.source_pattern)
        manifest = manifest.noting(Finding("sources_in_names", message))
    if not found.pattern:
        return manifest, None
    ids = _tidy([id_in(file.path, found.pattern) for file in files])
    if _contradicts(ids, samples):
        return manifest, None
    certain = {id_ for id_, sure in zip(ids, found.certain, strict=True) if sure}
    certain |= {id_ for id_, sample in zip(ids, samples, strict=True) if is_known(sample)}
    ids = [id_ if id_ is None or id_ in certain else EstimatedPatient(id_) for id_ in ids]
    inferred = with_patient_ids(samples, _merged([ids, [sample.patient for sample in samples]]))
    message = (
        f"The paths give {counted(len(set(ids) - {None}), 'patient')} for "
        f"{len(ids) - ids.count(None):,} of {counted(len(ids), 'image')}, by {found.description}. "
        'If that is wrong, set data.patient_pattern to a rule of your own, or to "none". To keep '
        "this one, copy patient_pattern from automed audit --json."
    )
    findings = [each for each in manifest.findings if not (each.lacks_ids and None not in ids)]
    findings.append(Finding("inferred_patients", message))
    inferred = apart_by_site(inferred, manifest.site_column)
    return replace(manifest, samples=tuple(inferred), findings=tuple(findings)), found.pattern


def _contradicts(ids: Ids, samples: Sequence[Sample]) -> bool:
    """Whether the ids would divide a patient or a study that is given, or join known patients."""
    pairs = [(id_, sample) for id_, sample in zip(ids, samples, strict=True) if id_]
    given = {(sample.patient, id_) for id_, sample in pairs if sample.patient}
    known = {(id_, sample.patient) for id_, sample in pairs if is_known(sample)}
    return len(dict(given)) < len(given) or len(dict(known)) < len(known)


def _by_issuer(samples: Sequence[Sample], patients: Ids) -> Ids:
    """The ids kept apart by issuer: the same PatientID from two issuers is two patients."""
    issuers = []
    for sample, patient in zip(samples, patients, strict=True):
        ids = _header_ids(sample) if patient else DicomIds()
        is_its_own = ids.issuer and folded(ids.patient) == folded(patient or "")
        issuers.append(ids.issuer.upper() if is_its_own else "")
    return _with_issuers(patients, issuers)


def _sources(samples: Sequence[Sample], data: Data) -> dict[str, Ids]:
    """The ids from each source, the most trusted first. What the recipe asks for leads."""
    headers = list(map(_header_ids, samples))
    table, pattern = {"table": [(s.patient or "") * is_known(s) for s in samples]}, data.pattern
    path = {"path": [id_in(sample.path, pattern) if pattern else "" for sample in samples]}
    sources = table | path if data.patient_column else path | table
    for source, name in (("DICOM header", "patient"), ("study", "study"), ("series", "series")):
        sources[source] = [getattr(ids, name) for ids in headers]
    sources["table's stand-in"] = [(s.patient or "") * (not is_known(s)) for s in samples]
    return {source: _tidy(ids) for source, ids in sources.items()}


def _tidy(ids: list[str]) -> Ids:
    usual = usual_spellings(i for i in ids if not (is_blank(i) or _PLACEHOLDER.fullmatch(i)))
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
