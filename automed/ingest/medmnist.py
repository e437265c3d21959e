"""MedMNIST's .npz files: train_images, train_labels, and the same for val and test."""

import math
import zipfile
from pathlib import Path

import numpy as np

from automed.errors import Refusal, failures_named
from automed.imaging.npz import MAX_ARRAY_BYTES, array_header, check_images
from automed.ingest.label_lists import as_list
from automed.ingest.manifest import Part, Sample
from automed.ingest.tables.grids import as_text, check_rows

_PARTS: dict[str, Part] = {"train": "train", "val": "validation", "test": "test"}
_MAX_LABEL_BYTES = MAX_ARRAY_BYTES >> 8


def from_medmnist(file: Path, labelled: bool) -> list[Sample]:
    """A sample for each item, in the file's own split."""
    samples = []
    with failures_named(str(file)), zipfile.ZipFile(file) as archive:
        counts = {p: _count(archive, p) for p in _PARTS if f"{p}_images.npy" in archive.namelist()}
        if not counts:
            raise Refusal(
                "is not laid out as MedMNIST: it needs the arrays train_images and train_labels, "
                "and may have the same for val and test."
            )
        check_rows(file, sum(counts.values()))
        for prefix, count in counts.items():
            name, part = f"{prefix}_images", _PARTS[prefix] if labelled else None
            labels = _labels(archive, prefix, count) if labelled else [""] * count
            for at, label in enumerate(labels):
                samples.append(Sample(f"{name}/{at}", file, label, part=part, item=(name, at)))
    return samples


def _count(archive: zipfile.ZipFile, prefix: str) -> int:
    with archive.open(f"{prefix}_images.npy") as stream:
        shape, _, dtype = array_header(stream)
    check_images(shape, dtype)
    return shape[0]


def _labels(archive: zipfile.ZipFile, prefix: str, count: int) -> list[str]:
    name = f"{prefix}_labels"
    if f"{name}.npy" not in archive.namelist():
        raise Refusal(f"has {prefix}_images but no {name}. Add that array.")
    with archive.open(f"{name}.npy") as stream:
        shape, _, dtype = array_header(stream)
        if shape[:1] != (count,) or dtype.kind not in "buifU":
            raise Refusal(f"needs {count} numbers in {name}, and has {dtype} of shape {shape}.")
        if math.prod(shape) * dtype.itemsize > _MAX_LABEL_BYTES:
            raise Refusal(f"has labels in {name} that are too long to be class names.")
        stream.seek(0)
        labels = np.lib.format.read_array(stream, allow_pickle=False)
    labels = labels.reshape(count, math.prod(shape[1:]))
    if labels.shape[1] != 1:
        if not np.isin(labels, (0, 1)).all():
            raise Refusal(f"has {labels.shape[1]} labels to an image, which must be 0 or 1.")
        return [as_list(map(str, np.flatnonzero(row))) for row in labels]
    if dtype.kind == "f" and np.isnan(labels).any():
        raise Refusal(f"has a blank label (NaN) in {name}. Fill it in, or drop it.")
    return [as_text(label) for label in labels.ravel().tolist()]
