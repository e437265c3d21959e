"""Images in memory: arrays, tensors, PIL images and encoded bytes, and the files that hold them."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from automed.arrays import Array
from automed.process.progress import note

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_STACKS = ("TIFF", "GIF", "PNG", "WEBP")


@dataclass(frozen=True, eq=False)
class HeldImage:
    """One image or volume. Written out, it goes through the readers as any file does."""

    content: Array | Image.Image | bytes | Path
    name: str = ""
    """The name of the file that the image came from, if it says."""

    def write(self, file: Path) -> None:
        """Store the image without loss. Readers go by content, so the file may have any name."""
        file.parent.mkdir(parents=True, exist_ok=True)
        content = self.content
        if isinstance(content, np.ndarray):
            content = _as_picture(_colours_last(content))
        if isinstance(content, Image.Image):
            _write_picture(content, file)
        elif isinstance(content, bytes):
            file.write_bytes(content)
        elif isinstance(content, Path):
            shutil.copyfile(content, file)
        else:
            with file.open("wb") as stream:
                np.save(stream, content, allow_pickle=False)


def held_image(value: Any) -> HeldImage | None:
    """The image that a value is, if any. Raises ValueError for rows or slices of unequal size."""
    if isinstance(value, HeldImage):
        return value
    if isinstance(value, Image.Image):
        name = getattr(value, "filename", "")
        return HeldImage(value, name if isinstance(name, str) else "")
    if isinstance(value, Mapping):  # as Hugging Face's datasets hold an image
        content = value.get("bytes")
        return HeldImage(content, value.get("path") or "") if isinstance(content, bytes) else None
    if isinstance(value, bytes):
        return None if _is_text(value) else HeldImage(value)
    array = as_array(value)
    return HeldImage(array) if array is not None and array.ndim > 1 else None


def as_array(value: Any) -> Array | None:
    """The numbers in an array, a tensor or nested lists. None if it holds anything else."""
    if hasattr(value, "detach"):  # a tensor, which may be in bfloat16 or on a GPU
        value = value.detach().cpu()
        return (value.float() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray) and value.dtype != object:
        return np.ma.filled(value, 0) if value.dtype.kind in "buif" else None
    if isinstance(value, Image.Image):
        return np.asarray(value.convert("RGB") if value.mode == "P" else value)
    if not isinstance(value, list | tuple | np.ndarray) or not len(value):
        return None
    if np.isscalar(value[0]):
        return as_array(array) if (array := np.array(list(value))).dtype != object else None
    pieces = [piece for piece in map(as_array, value) if piece is not None]
    return from_lists(np.stack(pieces)) if len(pieces) == len(value) else None


def from_lists(array: Array) -> Array:
    """Lists do not say how deep a picture was. Whole numbers that fit in a byte were bytes."""
    fits = array.dtype == np.int64 and array.size and array.min() >= 0 and array.max() <= 255
    return array.astype(np.uint8) if fits else array


def images_in(array: Array, *, volumes: bool) -> list[Array]:
    """The array as one image or, if it has an axis too many for that, as a batch of them."""
    if array.ndim > 3 + volumes:
        return list(array)
    one = _colours_last(array)
    axes = one.ndim - _has_colours(one)
    slices_last = axes == 3 and one.shape[0] == one.shape[1] != one.shape[2]
    if len(array) == 3 != len(one) and (array != array[:1]).any():
        note("The array's first axis is read as red, green and blue. Give three images as a list.")
    return list(array) if axes > 2 + (volumes or slices_last) else [array]


def _colours_last(array: Array) -> Array:
    """Without axes of one. torch puts an image's three channels first, or after its slices."""
    array = np.squeeze(array)
    if array.ndim < 3 or _has_colours(array):
        return array
    if array.ndim == 3 and len(array) == 4 and array[3].min() == array[3].max() in (1, 255):
        array = array[:3]  # an alpha that hides nothing
    first = [axis for axis in range(array.ndim - 2) if array.shape[axis] == 3]
    return np.moveaxis(array, first[-1], -1) if first else array


def _has_colours(array: Array) -> bool:
    """A fourth channel is alpha only in what Pillow and Matplotlib give."""
    if array.ndim < 3 or array.shape[-1] != 4:
        return array.ndim > 2 and array.shape[-1] == 3
    is_shades = array.dtype.kind == "f" and array.min() >= 0 and array[..., -1].max() == 1
    return bool(array.dtype == np.uint8 or is_shades)


def _as_picture(array: Array) -> Array | Image.Image:
    """Bytes are a picture, as they would be on disk. An .npy file has no place for alpha."""
    if array.dtype == np.uint8 and array.size and array.ndim - _has_colours(array) == 2:
        return Image.fromarray(array)
    if _has_colours(array) and array.shape[-1] == 4:
        alpha = array[..., 3:] / np.float32(255 if array.dtype == np.uint8 else 1)
        return (array[..., :3] * alpha).astype(array.dtype) if alpha.any() else array[..., :3]
    return array


def _write_picture(image: Image.Image, file: Path) -> None:
    if image.format in _STACKS and getattr(image, "n_frames", 1) > 1:
        image.save(file, "TIFF", save_all=True)
    elif (upright := ImageOps.exif_transpose(image)).mode in _PNG_MODES:
        upright.save(file, "PNG", compress_level=1, icc_profile=None)
    else:
        upright.save(file, "TIFF", compression="raw")


def _is_text(content: bytes) -> bool:
    try:
        return "\0" not in content.decode()
    except UnicodeDecodeError:
        return False
