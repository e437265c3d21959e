"""From what the sources list to samples: choosing, renaming and merging them, and the findings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from automed.errors import AutomedError
from automed.ingest.cases import check_views, with_cases_of_table, with_one_patient_each
from automed.ingest.entries import Entry, Reading, check_variables, each_once
from automed.ingest.infer.lesions import with_a_sample_for_each_lesion, with_distinct_paths
from automed.ingest.infer.masks import suspicions
from automed.ingest.label_lists import NO_LABELS
from automed.ingest.labels import check_labels_named, check_none_blank, how_to_drop, relabelled
from automed.ingest.manifest import Finding, Manifest, Reason, Sample
from automed.ingest.patients import apart_by_site
from automed.ingest.plan import Purpose
from automed.ingest.selection import on_headers, selected, what_is_kept
from automed.ingest.series import with_series
from automed.ingest.spelling import usual_spellings
from automed.ingest.wording import SEGMENTATION, counted, quoted, some
from automed.numerals import with_unit
from automed.progress import note
from automed.recipe.data import Data
from automed.targets.base import Target
from automed.targets.tasks import task_of

_ARRAYS = {"val_images": 1, "test_images": 2}
_OF_CLASSES = ("single_class", "untrained_class", "untested_class", "empty_class")


def validated(reading: Reading, purpose: Purpose) -> Manifest:
    """The samples that the settings keep, each once, under its new label and in its case."""
    data, crops, entries = reading.data, purpose.crops, _chosen(reading, purpose)
    if fault := next((entry.fault for entry in entries if entry.fault), None):
        raise AutomedError(fault)
    if not entries:
        raise AutomedError(
            f"No image is left in {reading.root}. Check data.exclude, data.where and data.labels."
        )
    if purpose.labelled:
        check_none_blank(entries)
        entries = with_label_units(entries, data)
    elif data.case_column and all(entry.cell(data.case) is None for entry in entries):
        data = data.model_copy(update={"case": "auto"})
    check_views(entries, data)
    check_variables(entries, data)
    if not purpose.rows:
        entries = [
            e.with_sample(case=None) if e.sample.case and e.sample.case.kind == "row" else e
            for e in entries
        ]
    samples, repeated = each_once(with_cases_of_table(entries, data), data, crops)
    if repeated:
        message = f"Counted once: {counted(len(repeated), 'repeated row')} of the table."
        reading.findings.append(Finding("repeated_rows", message, tuple(sorted(set(repeated)))))
    samples = apart_by_site(samples, reading.site_column)
    if purpose.labelled:
        samples = _with_sound_labels_and_parts(samples, reading)
    suspected = [] if reading.is_final else suspicions(samples)
    samples, series = with_series(with_one_patient_each(samples), data, crops)
    samples = with_distinct_paths(with_a_sample_for_each_lesion(samples) if crops else samples)
    reading.findings += [*class_findings(samples), *suspected] if purpose.labelled else []
    reading.notes += series
    return replace(reading.as_manifest(samples), chosen_series=on_headers(reading.entries, data))


def _chosen(reading: Reading, purpose: Purpose) -> list[Entry]:
    """The entries that data.where and data.labels keep, under their new labels."""
    data = reading.data.model_copy(update={key: {} for key in reading.applied})
    every = reading.entries
    allow_missing = bool(purpose.remembered) or reading.is_final or not purpose.labelled
    if not allow_missing:
        check_labels_named(every, data)
    chosen = selected(every, data, allow_missing)
    if data.where:
        reading.notes.append(what_is_kept(every, chosen))
        if len(chosen) < len(every) and not purpose.labelled:
            note(reading.notes[-1])
    kept, changes = relabelled(chosen, data) if purpose.labelled else (chosen, [])
    reading.notes += changes
    for before, after, reason in (
        (every, chosen, Reason.NOT_CHOSEN),
        (chosen, kept, Reason.DROPPED_LABEL),
    ):
        paths = {entry.sample.path for entry in after}
        reading.leave_out((e.sample for e in before if e.sample.path not in paths), reason)
    return kept


def _with_sound_labels_and_parts(samples: Sequence[Sample], reading: Reading) -> list[Sample]:
    samples = [replace(s, label="") if s.label == NO_LABELS else s for s in samples]
    if not reading.numbered:
        samples.sort(key=_in_order)
    samples, spelling = with_one_spelling(samples)
    samples, parts = with_usable_parts(samples)
    reading.findings += [*spelling, *parts]
    return samples


def _in_order(sample: Sample) -> tuple[int, int, str, str]:
    """By path, whatever a table's order. The items of arrays keep theirs."""
    array, place = sample.item or ("", 0)
    return _ARRAYS.get(array, 0), place, sample.path, sample.occurrence


def with_one_spelling(samples: Sequence[Sample]) -> tuple[list[Sample], list[Finding]]:
    """Labels that differ only in case or spaces are one class."""
    usual = usual_spellings(sample.label for sample in samples)
    findings = []
    for label in sorted(set(usual.values())):
        if len(spellings := sorted(f'"{s}"' for s in usual if usual[s] == label)) > 1:
            message = (
                f"The labels {some(spellings)} differ only in case or spaces, and are read as "
                f'one class, "{label}".'
            )
            findings.append(Finding("labels", message))
    respelt = [
        s if s.label == usual[s.label] else replace(s, label=usual[s.label]) for s in samples
    ]
    return respelt, findings


def with_label_units(entries: Sequence[Entry], data: Data) -> list[Entry]:
    """Labels that are measurements take the unit in their heading. Classes keep their names."""
    has_units = any(entry.label_unit for entry in entries)
    if not (has_units and task_of([e.sample.label for e in entries], data).needs_regressor):
        return list(entries)
    return [
        replace(e, sample=replace(e.sample, label=with_unit(e.sample.label, e.label_unit)))
        for e in entries
    ]


def with_usable_parts(samples: Sequence[Sample]) -> tuple[list[Sample], list[Finding]]:
    """A split has a train part and another. One part alone is no split."""
    parts = {sample.part for sample in samples}
    if None in parts and len(parts) > 1:
        partless = [sample.path for sample in samples if not sample.part]
        raise AutomedError(
            f"The tables give a split, but leave out {some(partless)}. Add them, or keep the rest "
            f"with data.where = {{ split = [{quoted(sorted(filter(None, parts)))}] }}."
        )
    if len(parts) > 1 and "train" not in parts:
        message = (
            "The data has validation and test parts, but no images to train on. Add a train "
            "part, or give one part alone as the data."
        )
        return list(samples), [Finding("split", message, blocks=True)]
    if len(parts) > 1 or parts == {None}:
        return list(samples), []
    message = f"Every image is in the {parts.pop()} part, so the data gives no split of its own."
    return [replace(sample, part=None) for sample in samples], [Finding("split", message)]


def with_task(manifest: Manifest, data: Data) -> tuple[Manifest, Data]:
    """The data set with its labels read and checked for their task, and settings that name it."""
    samples = manifest.samples
    labels = [sample.label for sample in samples]
    task = task_of(labels, data)
    labels = task.tidied(labels, data, [sample.path for sample in samples])
    samples = tuple(replace(s, label=label) for s, label in zip(samples, labels, strict=True))
    target, findings = task.of(labels, data), list(manifest.findings)
    if not target.needs_every_class:  # so what holds for classes does not
        findings = [each for each in findings if each.kind not in _OF_CLASSES]
        findings += class_findings(samples, target)
    if advice := target.advice(data):
        findings.append(Finding("task", advice))
    settled = data.model_copy(update={"task": target.task})
    return replace(manifest, samples=samples, findings=tuple(findings)), settled


def class_findings(samples: Sequence[Sample], target: Target | None = None) -> list[Finding]:
    """Classes, or a target's labels or grades, that cannot be learnt or cannot be scored."""
    labels = [sample.label for sample in samples]
    if len(set(labels)) == 1:
        message = (
            f'There is only one class, "{samples[0].label}", and a classifier needs two or more. '
            "Give the folder that holds all the class folders, or check the column of labels."
        )
        message += f" {SEGMENTATION}" * any(sample.masks for sample in samples)
        return [Finding("single_class", message, blocks=True)]
    parts: dict[str, set[str | None]] = {}
    if target:
        for name, has in target.members(target.encode(labels)).items():
            parts[name] = {sample.part for sample in compress(samples, has)}
    else:
        for sample in samples:
            parts.setdefault(sample.label, set()).add(sample.part)
    noun, blocks = (target.presenter.noun, target.needs_every_class) if target else ("class", True)
    findings = []
    tested = any(sample.part == "test" for sample in samples)
    for label, found in sorted(parts.items()):
        if found and not found & {"train", None}:
            where = " and ".join(sorted(map(str, found)))
            message = (
                f'The {noun} "{label}" is found only in the {where} part, so it cannot be learnt. '
                f"Check its spelling, add training images of it, or {how_to_drop(label)}."
            )
            findings.append(Finding("untrained_class", message, blocks=blocks))
        elif found and tested and "test" not in found:
            message = f'The test part has no image of "{label}", so no test score covers it.'
            findings.append(Finding("untested_class", message))
    return findings
