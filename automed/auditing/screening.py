"""Screening out the files that decoding shows to be unreadable, masks or blank pictures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from automed.arrays import Array
from automed.errors import AutomedError
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.infer.drawn_masks import masks_by_pixels
from automed.ingest.labels import how_to_drop
from automed.ingest.manifest import Finding, Manifest, Reason, Sample
from automed.ingest.wording import counted, some
from automed.process.progress import note
from automed.recipe.data import Data

_MOST_LISTED = 10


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
    twins = masks_by_pixels(samples, thumbnails)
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
