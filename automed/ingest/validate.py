"""From what the sources list to samples: choosing, renaming and merging them, and the findings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from automed.errors import AutomedError
from automed.ingest.cases import (
    check_views,
    with_a_sample_for_each_lesion,
    with_cases_of_table,
    with_distinct_paths,
    with_one_patient_each,
)
from automed.ingest.infer.masks import suspected_mask_findings
from automed.ingest.label_lists import NO_LABELS
from automed.ingest.labels import check_labels_named, check_none_blank, how_to_drop, relabelled
from automed.ingest.manifest import Finding, Manifest, Reason, Sample
from automed.ingest.patients import apart_by_site
from automed.ingest.plan import Purpose
from automed.ingest.rows import check_variables, deduplicated
from automed.ingest.selection import on_headers, selected, selection_in_words
from automed.ingest.series import with_series
from automed.ingest.spelling import usual_spellings
from automed.ingest.wording import as_setting, quoted, some
from automed.process.progress import note
from automed.recipe.data import Data
from automed.targets.base import Target
from automed.targets.tasks import task_of
from automed.text.numerals import with_unit

_ARRAYS = {"val_images": 1, "test_images": 2}
_OF_CLASSES = ("single_class", "untrained_class", "untested_class", "empty_class")


def validated(listed: Manifest, purpose: Purpose) -> Manifest:
    """The samples that the settings keep, each once, under its new label and in its case."""
    manifest = _chosen(listed, purpose)
    data, crops, samples = manifest.data, purpose.crops, manifest.samples
    if fault := next((sample.row.fault for sample in samples if sample.row.fault), None):
        raise AutomedError(fault)
    if not samples:
        raise AutomedError(
            f"No image is left in {manifest.root}. Check data.exclude, data.where and data.labels."
        )
    if purpose.labelled and (data.segments or _has_only_masks(manifest)):
        data = data.model_copy(update={"task": "segmentation"})
        manifest, crops = replace(manifest, data=data), False
        samples = [replace(sample, label="") for sample in samples]
    elif purpose.labelled:
        check_none_blank(samples)
        samples = _with_label_units(samples, data)
    elif data.case_column and all(sample.row.cell(data.case) is None for sample in samples):
        data = data.model_copy(update={"case": "auto"})
    check_views(samples, data)
    check_variables(samples, data)
    if not purpose.rows:
        samples = [replace(s, case=None) if s.case and s.case.kind == "row" else s for s in samples]
    samples, findings = deduplicated(with_cases_of_table(samples, data), data, crops)
    samples = apart_by_site(samples, manifest.site_column)
    if purpose.labelled:
        samples = samples if manifest.numbered else sorted(samples, key=_in_order)
        samples, spelling = (samples, []) if data.segments else _with_one_spelling(samples)
        samples, parts = _with_usable_parts(samples)
        findings += [*spelling, *parts]
    suspected = [] if manifest.is_final else suspected_mask_findings(samples)
    samples, series = with_series(with_one_patient_each(samples), data, crops)
    samples = with_distinct_paths(with_a_sample_for_each_lesion(samples) if crops else samples)
    if purpose.labelled and not data.segments:
        findings += [*class_findings(samples), *suspected]
    guesses = (f"Guessed {as_setting(k, v)}: {why}." for k, (v, why) in manifest.guessed.items())
    manifest = manifest.noting(*findings, *series, *guesses)
    return replace(manifest, samples=samples, chosen_series=on_headers(listed.samples, data))


def _has_only_masks(manifest: Manifest) -> bool:
    """Whether there are masks and no labels. One that all share, if only guessed, is none."""
    data, labels = manifest.data, {sample.label for sample in manifest.samples}
    is_guess = not (data.label_column or manifest.is_final)
    has_none = labels == {""} or (is_guess and len(labels) == 1)
    return data.task == "auto" and has_none and any(sample.masks for sample in manifest.samples)


def _chosen(manifest: Manifest, purpose: Purpose) -> Manifest:
    """The samples that data.where and data.labels keep, under their new labels."""
    data = manifest.data.model_copy(update={key: {} for key in manifest.applied})
    every = manifest.samples
    allow_missing = bool(purpose.remembered) or manifest.is_final or not purpose.labelled
    if not allow_missing:
        check_labels_named(every, data)
    chosen = selected(every, data, allow_missing)
    if data.where:
        said = selection_in_words(every, chosen)
        manifest = manifest.keeping(chosen, Reason.NOT_CHOSEN).noting(said)
        if len(chosen) < len(every) and not purpose.labelled:
            note(said)
    kept, changes = relabelled(chosen, data) if purpose.labelled else (chosen, [])
    return manifest.keeping(kept, Reason.DROPPED_LABEL).noting(*changes)


def _in_order(sample: Sample) -> tuple[int, int, str, str]:
    """A sort key: by path, whatever a table's order. The items of arrays keep their order."""
    array, place = sample.item or ("", 0)
    return _ARRAYS.get(array, 0), place, sample.path, sample.occurrence


def _with_one_spelling(samples: Sequence[Sample]) -> tuple[list[Sample], list[Finding]]:
    """Labels that differ only in case or spaces are one class."""
    usual = usual_spellings(sample.label for sample in samples) | {NO_LABELS: ""}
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


def _with_label_units(samples: Sequence[Sample], data: Data) -> list[Sample]:
    """Labels that are measurements take the unit in their heading. Classes keep their names."""
    has_units = any(sample.row.label_unit for sample in samples)
    if not (has_units and task_of([s.label for s in samples], data).needs_regressor):
        return list(samples)
    return [replace(s, label=with_unit(s.label, s.row.label_unit)) for s in samples]


def _with_usable_parts(samples: Sequence[Sample]) -> tuple[list[Sample], list[Finding]]:
    """A split has a train part and another. One part alone is no split."""
    parts = {sample.part for sample in samples}
    if None in parts and len(parts) > 1:
        partless = [sample.path for sample in samples if not sample.part]
        raise AutomedError(
            f"The tables give a split, but leave out {some(partless)}. Give every image its part, "
            "such as train, or use only the others with "
            f"data.where = {{ split = [{quoted(sorted(filter(None, parts)))}] }}."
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
    settled = data.model_copy(update={"task": target.task_name})
    return replace(manifest, samples=samples, findings=tuple(findings)), settled


def class_findings(samples: Sequence[Sample], target: Target | None = None) -> list[Finding]:
    """Classes, or a target's labels or grades, that cannot be learnt or cannot be scored."""
    labels = [sample.label for sample in samples]
    if len(set(labels)) == 1 and not (target and target.from_masks):
        message = (
            f'There is only one class, "{samples[0].label}", and a classifier needs two or more. '
            "Give the folder that holds all the class folders, or check the column of labels."
        )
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
