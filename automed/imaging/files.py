"""A sample's files: opening them, and the digests of their content."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from automed.errors import failures_named
from automed.imaging.formats import ReaderOptions, checked_format, parts_of
from automed.imaging.headers import series_in
from automed.imaging.npz import item_values, read_item
from automed.imaging.scales import Levels, levels_of
from automed.imaging.stored import StoredImage
from automed.plugin.volume import Volume, check_size
from automed.recipe.data import Preprocess


@dataclass(frozen=True)
class Opened:
    """A sample as its reader gave it, which can be rendered in several ways."""

    sample: StoredImage
    format: str
    volumes: Sequence[Volume]
    """A volume for each sequence."""
    renderings: dict[str, Any] = field(default_factory=dict, init=False)
    """The sample's renderings so far, by the options that made them."""
    _levels: dict[object, list[Levels]] = field(default_factory=dict, init=False)

    def levels(self, options: Preprocess) -> list[Levels]:
        """The range and kind of each volume's values."""
        name = options.scale == "extremes", options.modality, options.clip_ct
        if name not in self._levels:
            with failures_named(self.sample.path):
                self._levels[name] = [levels_of(each, options) for each in self.volumes]
        return self._levels[name]


def open_sample(sample: StoredImage, options: ReaderOptions) -> Opened:
    """Read a sample's files. Several threads may call this at once."""
    with failures_named(sample.path):
        if sample.item:
            return Opened(sample, "NPZ", [read_item(sample.file, sample.item)])
        name, reader = checked_format(sample.file, options)
        found = reader.read_series(sample.files) if sample.files[1:] else reader.read(sample.file)
        volumes = [found] if isinstance(found, Volume) else found
        check_size(*volumes[0].shape, sequences=len(volumes))
        return Opened(sample, name, volumes)


def sample_digest(sample: StoredImage) -> str:
    """The SHA-256 of a sample's file, with a detached header's data file.

    That of a series does not depend on its files' names or order. For an item of an array,
    it is that of its shape and pixels.
    """
    with failures_named(sample.path):
        if sample.item:
            values = item_values(sample.file, sample.item)
            layout = f"{values.dtype.str}{values.shape}".encode()
            return hashlib.sha256(layout + values.tobytes()).hexdigest()
        if len(sample.files) > 1:
            return _joint_digest(sample.files, f"{sample.path} has a file")
        return _file_digest(sample.file)


def mask_digest(sample: StoredImage) -> str:
    """The SHA-256 of a sample's masks, whatever their names and order, or "" if it has none."""
    files: list[Path] = []
    for mask in sample.masks:
        with failures_named(f"{sample.path} has a mask, {mask.name}, that"):
            files += series_in(mask, of_masks=True) if mask.is_dir() else [mask]
    return _joint_digest(files, f"{sample.path} has a mask") if files else ""


def _file_digest(file: Path) -> str:
    digest = hashlib.sha256()
    for part in parts_of(file):
        with part.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


def _joint_digest(files: Iterable[Path], owner: str) -> str:
    digests = set()
    for file in files:
        with failures_named(f"{owner}, {file.name}, that"):
            digests.add(_file_digest(file))
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
