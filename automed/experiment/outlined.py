"""Reading a study whose masks are the answer."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mode

import numpy as np

from automed.arrays import grouped
from automed.auditing.screening import without_masks_and_blanks, without_unreadable
from automed.cache.decoding import Images, Watch, read_thumbnails
from automed.cache.masks import MaskSummaries
from automed.cache.workspace import Workspace
from automed.errors import AutomedError
from automed.imaging.mask_summaries import MaskSummary, named_structures
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Finding, Manifest, Reason, Sample
from automed.ingest.wording import counted
from automed.recipe.data import Preprocess
from automed.targets.spelling import SEPARATOR


def read_outlined(
    work: Workspace, manifest: Manifest, options: Preprocess, watch: Watch | None
) -> tuple[Manifest, Images, Thumbnails, dict[str, MaskSummary]]:
    """The images that have masks, each a case, labelled with the structures that its mask marks."""
    data = manifest.data
    if data.views:
        raise AutomedError(
            "An outline is learnt from one image to a case, and data.path_column names several. "
            "Name one, or save a case's sequences as one 4D NIfTI file."
        )
    if not any(sample.masks for sample in manifest.samples):
        manifest = with_masks_found(work, manifest, options)
    manifest = _without_undrawn(manifest)
    structures = data.order or options.structures or named_structures(manifest.samples, options)
    store = MaskSummaries(work.cache, options, structures)
    images, thumbnails, errors = read_thumbnails(
        work.cache, manifest.samples, options, lambda _: [store], watch, needs_masks=True
    )
    summaries = store.summaries(images.digests)
    _check_no_mask_is_shared(images.samples, summaries)
    errors |= _of_another_kind(images.samples, summaries)
    rows = [row for row, sample in enumerate(images.samples) if sample.path not in errors]
    manifest, summaries = without_unreadable(manifest, errors, data), [summaries[r] for r in rows]
    images, thumbnails = images[rows], thumbnails[np.array(rows)]
    samples = [
        replace(sample, label=SEPARATOR.join(own.thickness), case=None)
        for sample, own in zip(manifest.samples, summaries, strict=True)
    ]
    data = data.model_copy(update={"order": structures})
    manifest = replace(manifest, samples=samples, data=data)
    return manifest, images, thumbnails, dict(zip(images.digests, summaries, strict=True))


def with_masks_found(work: Workspace, manifest: Manifest, options: Preprocess) -> Manifest:
    """The manifest, where each image also has the masks that only their pixels give away."""
    _, thumbnails, errors = read_thumbnails(work.cache, manifest.samples, options.plain)
    readable = without_unreadable(manifest, errors, manifest.data)
    return without_masks_and_blanks(readable, thumbnails)[0]


def _check_no_mask_is_shared(samples: Sequence[Sample], summaries: Sequence[MaskSummary]) -> None:
    """Refuse images with one mask: a case's sequences, which would be learnt and scored apart."""
    marked = (s for s, own in zip(samples, summaries, strict=True) if own.thickness)
    owners = grouped(((sample.masks, sample.item), sample.path) for sample in marked)
    for paths in (each for each in owners.values() if each[1:]):
        raise AutomedError(
            f"{paths[0]} and {paths[1]} have the same mask, and an outline is learnt from one "
            "image to a case. Save a case's sequences as one 4D NIfTI file, or keep one of them "
            "with data.exclude or data.where."
        )


def _of_another_kind(samples: Sequence[Sample], summaries: Sequence[MaskSummary]) -> dict[str, str]:
    """By path, the errors of the images that a model of the others could not take."""
    kinds = [
        ("a volume" if own.shape[0] > 1 else "one slice")
        + f" of {own.sequences} sequences" * (own.sequences > 1)
        for own in summaries
    ]
    usual = mode(kinds or [""])
    return {
        sample.path: f"{sample.path} is {kind}, where most images are {usual}."
        for sample, kind in zip(samples, kinds, strict=True)
        if kind != usual
    }


def _without_undrawn(manifest: Manifest) -> Manifest:
    """A missing mask says that nobody drew one, and not that nothing is there."""
    undrawn = [sample for sample in manifest.samples if not sample.masks]
    if len(undrawn) == len(manifest.samples):
        raise AutomedError(
            'The task is "segmentation", and no mask was found. Put each beside its image with '
            '"_mask" after its name, or give a table that names the masks in data.mask_column.'
        )
    message = (
        f"Left out {counted(len(undrawn), 'image')} with no mask. Where there is nothing to "
        "outline, add an empty mask, which teaches the model to draw nothing."
    )
    found = [Finding("no_mask", message, tuple(each.path for each in undrawn))] * bool(undrawn)
    others = [each for each in manifest.findings if each.kind != "masks"]
    return replace(manifest.without(undrawn, Reason.NO_MASK), findings=[*others, *found])
