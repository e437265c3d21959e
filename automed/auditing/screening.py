"""Screening out the files that decoding shows to be unreadable, masks or blank pictures."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.labels import how_to_drop
from automed.ingest.manifest import Finding, Manifest, Reason, Sample
from automed.ingest.wording import counted, some
from automed.process.progress import note
from automed.recipe.data import Data

_MOST_LISTED = 10
Tokens = tuple[str, ...]


class Cause(NamedTuple):
    """Why some images cannot be used."""

    predicate: str
    """The words that follow "These images" in a message."""
    remedy: str
    reason: Reason


UNREADABLE = Cause("cannot be read", "Mend or remove them", Reason.UNREADABLE)
NO_MASK = Cause("have no mask", "Add their masks", Reason.NO_MASK)
UNREADABLE_VARIABLE = Cause(
    "have a variable that the model cannot read", "Mend the table", Reason.UNREADABLE_VARIABLE
)


def stop_unless_skipping(errors: Mapping[str, str], data: Data, cause: Cause = UNREADABLE) -> None:
    """Name the images that cannot be used, unless the recipe goes on without them."""
    if errors and not data.skip_unreadable:
        listed = "".join(f"\n  {line}" for line in _first_few(errors))
        lister = "automed audit --json" if cause == UNREADABLE else "results.json"
        raise AutomedError(
            f"These images {cause.predicate} ({len(errors):,}):{listed}\n{cause.remedy}, or go on "
            f"without them with --set data.skip_unreadable=true. With that, {lister} lists them "
            "all."
        )


def without_unreadable(
    manifest: Manifest, errors: Mapping[str, str], data: Data, cause: Cause = UNREADABLE
) -> Manifest:
    """The data set without the samples whose paths have errors, if the recipe allows that."""
    if not errors:
        return manifest
    stop_unless_skipping(errors, data, cause)
    for line in _first_few(errors):
        note(f"Skipped: {line}")
    left = manifest.keeping([s for s in manifest.samples if s.path not in errors], cause.reason)
    if not left.samples:
        raise AutomedError(f"None of the images can be used: they {cause.predicate}.")
    message = f"Images that {cause.predicate} were left out: {len(errors):,}."
    lost = _lost_classes(manifest.samples, left.samples, "can be read")
    return left.noting(Finding("unreadable", message, tuple(errors)), *lost)


def require_masks(samples: Sequence[Sample]) -> None:
    """Ask once for all the masks that cropping needs and the samples lack."""
    if lacking := [sample.path for sample in samples if not sample.masks]:
        raise AutomedError(
            f'The model looks at what a mask marks (preprocess.crop = "mask"), and no mask was '
            f"found for {len(lacking):,} of {counted(len(samples), 'image')}: {some(lacking, 3)}. "
            'Put each beside its image with "_mask" after its name, or give a table that names '
            "the masks in data.mask_column."
        )


def without_masks_and_blanks(manifest: Manifest, thumbnails: Thumbnails) -> tuple[Manifest, Array]:
    """The data set of real samples, each with its masks, and the rows that they had."""
    samples = manifest.samples
    if manifest.is_final:
        return manifest, np.arange(len(samples))
    twins = _masks_by_pixels(samples, thumbnails)
    is_mask = np.isin(np.arange(len(samples)), list(twins))
    is_blank = thumbnails.blank & ~is_mask & ~thumbnails.blank.all()
    rows = np.flatnonzero(~is_mask & ~is_blank)
    if len(rows) == len(samples):
        return manifest, rows
    masks = defaultdict(list)
    for row, twin in twins.items():
        masks[twin].append(samples[row].file.parent if samples[row].files else samples[row].file)
    kept = [replace(samples[r], masks=(*samples[r].masks, *masks[r])) for r in rows.tolist()]
    left = manifest
    if drawn := list(compress(samples, is_mask)):
        sign = "few values, and the size and nearly the name of an image"
        message = f"Left out {counted(len(drawn), 'mask')}, with {sign}."
        found = Finding("masks", message, tuple(sample.path for sample in drawn))
        left = left.without(drawn, Reason.MASK).noting(found)
    if blank := list(compress(samples, is_blank)):
        sign = "the same value in every pixel"
        message = f"Left out {counted(len(blank), 'blank picture')}, with {sign}."
        found = Finding("blank", message, tuple(sample.path for sample in blank))
        left = left.without(blank, Reason.BLANK).noting(found)
    # A "class" of nothing but masks was a folder of them, and is no loss.
    left = left.noting(*_lost_classes([*kept, *blank], kept, "shows anything"))
    return replace(left, samples=tuple(kept)), rows


def _lost_classes(before: Sequence[Sample], kept: Sequence[Sample], verb: str) -> Iterator[Finding]:
    for lost in sorted({sample.label for sample in before} - {sample.label for sample in kept}):
        message = f'No image of the class "{lost}" {verb}. Mend them, or {how_to_drop(lost)}.'
        yield Finding("empty_class", message, blocks=True)


def _first_few(errors: Mapping[str, str]) -> list[str]:
    distinct = list(dict.fromkeys(errors.values()))
    lines, more = distinct[:_MOST_LISTED], len(distinct) - _MOST_LISTED
    return [*lines, f"and {more:,} more."] if more > 0 else lines


def _masks_by_pixels(samples: Sequence[Sample], thumbnails: Thumbnails) -> dict[int, int]:
    """For each mask's row, the row of its image.

    A mask has few values, and a twin of its size and of a related name that has many. So a set
    of nothing but binary images holds no masks.
    """
    suspects = np.flatnonzero(thumbnails.mask_like).tolist()
    if not suspects:
        return {}
    sizes = [tuple(shape) for shape in thumbnails.shapes[:, [0, 1, 3]].tolist()]
    images = defaultdict(list)
    for row in np.flatnonzero(~thumbnails.mask_like).tolist():
        if not samples[row].item:
            tokens = _tokens(samples[row].path)
            for name in {tokens, _numbers(tokens), *_folders(samples[row], sizes[row])} - {()}:
                images[samples[row].part, sizes[row], name].append(row)
    masks, strays = {}, {}
    for row in suspects:
        mask = samples[row]
        twins = [
            twin
            for name in _names_of_twins(_tokens(mask.path))
            for twin in _nearest_first(images.get((mask.part, sizes[row], name), []), mask, samples)
        ]
        for folder in _folders(mask, sizes[row]):  # as "roi.nii.gz" in a patient's folder
            beside = images.get((mask.part, sizes[row], folder), [])
            patients = {samples[twin].patient for twin in beside}
            if len(beside) == 1 or (mask.patient and patients == {mask.patient}):
                twins += beside
        if own := [twin for twin in twins if samples[twin].label == mask.label]:
            masks[row] = own[0]
        elif twins:
            strays[row] = twins[0]
    # Names repeat from class to class. But a whole class of masks is a folder of them, misread.
    classes = {s.label for row, s in enumerate(samples) if row not in masks and row not in strays}
    if len(classes) > 1:
        masks |= {row: twin for row, twin in strays.items() if samples[row].label not in classes}
    return masks


def _folders(sample: Sample, size: tuple[int, ...]) -> list[Tokens]:
    """The folders of a volume. A series lies in its own folder, and in the one above."""
    folders = PurePosixPath(sample.listed[0]).parents[: 2 if sample.files else 1]
    return [("/", str(folder)) for folder in folders] if size[-1] > 1 else []


def _tokens(path: str) -> Tokens:
    stem = PurePosixPath(path.casefold().removesuffix(".gz")).stem
    return tuple(re.findall(r"\d+|[^\W\d_]+", stem))


def _numbers(tokens: Tokens) -> Tokens:
    """The numbers alone. nnU-Net ends the name of an image, but not of its mask, with 0000."""
    numbers = tuple(token for token in tokens if token.isdecimal())
    return numbers[:-1] if len(numbers) > 1 and numbers[-1] == "0000" else numbers


def _names_of_twins(tokens: Tokens) -> list[Tokens]:
    """The name itself, then less and less of it, then just its numbers."""
    shorter = (part for cut in range(1, len(tokens)) for part in (tokens[:-cut], tokens[cut:]))
    numbers = _numbers(tokens)
    # A part must keep the first number, or "mask_7_1" would be a twin of image 1.
    return [tokens, *(part for part in shorter if _numbers(part)[:1] == numbers[:1]), numbers]


def _nearest_first(rows: list[int], mask: Sample, samples: Sequence[Sample]) -> list[int]:
    folders = set(mask.path.split("/")[:-1])
    return sorted(rows, key=lambda row: -len(folders.intersection(samples[row].path.split("/"))))
