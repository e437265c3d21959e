"""Telling segmentation masks by their pixels and their twins, whatever they are called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Sample

Tokens = tuple[str, ...]


def masks_by_pixels(samples: Sequence[Sample], thumbnails: Thumbnails) -> dict[int, int]:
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
    """Where a volume lies. A series lies in its own folder, and in the one above."""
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
