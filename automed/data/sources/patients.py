"""Whose each image is: from the table, the path or the DICOM header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.data.dataset import Finding, Sample
from automed.data.sources.headers import DicomIds, dicom_ids
from automed.data.sources.names import counted, is_blank, some, usual_spellings
from automed.errors import AutomedError
from automed.recipe.data import Data

Ids = list[str | None]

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
    if data.patient_pattern is not None:
        findings += _check_pattern(samples, sources["path"], data.patient_pattern)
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
    known = _merged(list(sources.values()))
    patients = _merged([known, *scans])
    if stand_ins := sum(a != b for a, b in zip(known, patients, strict=True)):
        message = (
            f"For {counted(stand_ins, 'image')} without a patient id, the DICOM study or series "
            "stands in. Two studies of one person may then fall in different parts."
        )
        findings.append(Finding("patients", message))
    unknown = tuple(s.path for s, patient in zip(samples, patients, strict=True) if not patient)
    if 0 < len(unknown) < len(samples) and data.patient_pattern is None:
        message = f"No patient id was found for {len(unknown):,} of {len(samples):,} images."
        findings.append(Finding("patients", message, unknown))
    return _assigned(samples, patients), findings


def with_known_patients(samples: Sequence[Sample], data: Data) -> list[Sample]:
    """The samples with their patients, who here may well be all the same."""
    sources = _sources(samples, data)
    del sources["study"], sources["series"]
    return _assigned(samples, _merged(list(sources.values())))


def _assigned(samples: Sequence[Sample], patients: Ids) -> list[Sample]:
    return [replace(s, patient=patient) for s, patient in zip(samples, patients, strict=True)]


def _sources(samples: Sequence[Sample], data: Data) -> dict[str, Ids]:
    """The ids from each source, the most trusted first. What the recipe asks for leads."""
    headers = [DicomIds() if sample.item else dicom_ids(sample.file) for sample in samples]
    table = {"table": [sample.patient or "" for sample in samples]}
    path = {"path": [_in_path(sample.path, data.patient_pattern) for sample in samples]}
    sources = table | path if data.patient_column else path | table
    for source, name in (("DICOM header", "patient"), ("study", "study"), ("series", "series")):
        sources[source] = [getattr(ids, name) for ids in headers]
    return {source: _tidy(ids) for source, ids in sources.items()}


def _in_path(path: str, pattern: str | None) -> str:
    match = re.search(pattern, path) if pattern else None
    return next(filter(None, match.groups()), match[0]) if match else ""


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
