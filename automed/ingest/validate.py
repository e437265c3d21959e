"""Checks on labels and parts, whatever they came from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

from automed.ingest.dataset import Dataset, Finding, Sample
from automed.ingest.entries import Entry
from automed.ingest.labels import how_to_drop
from automed.ingest.names import some, usual_spellings
from automed.numerals import with_unit
from automed.recipe.data import Data
from automed.targets.base import Target
from automed.targets.tasks import task_of

_OF_CLASSES = ("single_class", "untrained_class", "untested_class", "empty_class")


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


def with_task(dataset: Dataset, data: Data) -> tuple[Dataset, Data]:
    """The data set with its labels read and checked for their task, and settings that name it."""
    samples = dataset.samples
    labels = [sample.label for sample in samples]
    task = task_of(labels, data)
    labels = task.tidied(labels, data, [sample.path for sample in samples])
    samples = tuple(replace(s, label=label) for s, label in zip(samples, labels, strict=True))
    target, findings = task.of(labels, data), list(dataset.findings)
    if not target.needs_every_class:  # so what holds for classes does not
        findings = [each for each in findings if each.kind not in _OF_CLASSES]
        findings += class_findings(samples, target)
    if advice := target.advice(data):
        findings.append(Finding("task", advice))
    settled = data.model_copy(update={"task": target.task})
    return replace(dataset, samples=samples, findings=tuple(findings)), settled


def class_findings(samples: Sequence[Sample], target: Target | None = None) -> list[Finding]:
    """Classes, or a target's labels or grades, that cannot be learnt or cannot be scored."""
    labels = [sample.label for sample in samples]
    if len(set(labels)) == 1:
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
