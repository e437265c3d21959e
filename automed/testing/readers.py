"""The contract of a reader."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from automed.imaging.files import Opened
from automed.imaging.formats import HEAD
from automed.imaging.rendering import render
from automed.imaging.stored import StoredImage
from automed.plugin.reader import Reader
from automed.plugin.volume import Volume
from automed.process.machine import parallel_map
from automed.recipe.data import Preprocess
from automed.testing.contract import require


def check_reader(reader: Reader, examples: Sequence[Path]) -> None:
    """Check that a reader knows only its own files, reads them alike each time and spots a cut."""
    require(examples, "Give a file of its format too, as in check_component(reader, file).")
    ends = reader.suffixes
    require(
        isinstance(ends, tuple) and ends and all(e[:1] == "." and e == e.lower() for e in ends),
        'Give it suffixes in lower case, as in suffixes = (".xyz",).',
    )
    with tempfile.TemporaryDirectory() as name:
        (notes := Path(name) / "notes.txt").write_text("Some words.\n")
        Image.new("L", (8, 8)).save(picture := Path(name) / "picture.png")
        for other in (notes, picture):
            is_its_own = other.suffix in ends
            require(is_its_own or not _format(reader, other), f"format_of claims {other.name}.")
    for file in examples:
        require(_format(reader, file), f"format_of does not know {file.name}. Check its suffixes.")
        first, *again = parallel_map(lambda each: _volumes(reader, each), [file] * 3)
        _check_volumes(first)
        pairs = [pair for each in again for pair in zip(first, each, strict=True)]
        require(
            all(np.array_equal(a.values, b.values, equal_nan=True) for a, b in pairs),
            "It gives other values when it reads a file again, or in several threads.",
        )
        list(render(Opened(StoredImage(file.name, file), "", first), Preprocess(slices=3)).slices)
        require(_notices_a_cut(reader, file), "It reads a file that is cut short. Refuse one.")


def _format(reader: Reader, file: Path) -> str | None:
    with file.open("rb") as stream:
        return reader.format_of(file, stream.read(HEAD))


def _volumes(reader: Reader, file: Path) -> Sequence[Volume]:
    found = reader.read(file)
    return found if isinstance(found, list | tuple) else [found]  # type: ignore[list-item]


def _check_volumes(volumes: Sequence[Volume]) -> None:
    require(
        volumes and all(isinstance(each, Volume) for each in volumes),
        "read must return an automed.Volume, or a list of them.",
    )
    require(len({each.shape for each in volumes}) == 1, "A file's sequences must share one grid.")
    for volume in volumes:
        values, affine = volume.values, volume.affine
        require(
            values.dtype.kind in "buif" and values.ndim > 2 and values.shape[3:] in ((), (3,)),
            "A volume's values are numbers, as slices × rows × columns, with any red, green and "
            "blue last.",
        )
        require(
            affine is None
            or (
                affine.shape == (4, 4)
                and np.isfinite(affine).all()
                and np.array_equal(affine[3], (0, 0, 0, 1))
                and np.linalg.matrix_rank(affine) == 4
            ),
            "An affine is 4 × 4, ends in the row 0, 0, 0, 1, and gives each axis a direction and "
            "a size of its own.",
        )


def _notices_a_cut(reader: Reader, file: Path) -> bool:
    with tempfile.TemporaryDirectory() as name:
        parts = [Path(shutil.copy(part, name)) for part in reader.parts(file)]
        content = parts[-1].read_bytes()
        parts[-1].write_bytes(content[: len(content) // 2])
        try:
            _volumes(reader, parts[0])
        except Exception:  # which automed reports as damage
            return True
    return False
