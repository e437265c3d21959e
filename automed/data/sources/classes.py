"""Checks on labels and parts, whatever they came from."""

from collections.abc import Sequence
from dataclasses import replace

from automed.data.dataset import Finding, Sample
from automed.data.sources.labels import how_to_drop
from automed.data.sources.names import some, usual_spellings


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


def class_findings(samples: Sequence[Sample]) -> list[Finding]:
    """Classes that cannot be learnt, or cannot be scored."""
    parts: dict[str, set[str | None]] = {}
    for sample in samples:
        parts.setdefault(sample.label, set()).add(sample.part)
    if len(parts) == 1:
        message = (
            f'There is only one class, "{samples[0].label}", and a classifier needs two or more. '
            "Give the folder that holds all the class folders, or check the column of labels."
        )
        return [Finding("single_class", message, blocks=True)]
    findings = []
    tested = any("test" in found for found in parts.values())
    for label, found in sorted(parts.items()):
        if not found & {"train", None}:
            where = " and ".join(sorted(map(str, found)))
            message = (
                f'The class "{label}" is found only in the {where} part, so it cannot be learnt. '
                f"Check its spelling, add training images of it, or {how_to_drop(label)}."
            )
            findings.append(Finding("untrained_class", message, blocks=True))
        elif tested and "test" not in found:
            message = f'The test part has no image of "{label}", so no test score covers it.'
            findings.append(Finding("untested_class", message))
    return findings
