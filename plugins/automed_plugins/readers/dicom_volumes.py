"""The frames of one DICOM file or of a series, as one volume."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import automed
from automed import Array, Display, Refusal, Slice, Volume
from automed_plugins.readers import dicom_frames, dicom_greys, dicom_mosaics
from automed_plugins.readers.dicom import Dicom
from automed_plugins.readers.dicom_suv import suv_factor
from automed_plugins.readers.dicom_tags import frame_attributes

_WAY_OUT = "Leave out the files that do not belong, with data.exclude."


class _File:
    """A file's header, and where each of its slices lies."""

    def __init__(self, file: Path, reader: Dicom, *, in_series: bool) -> None:
        self.name, self._in_series = file.name, in_series
        with self._named():
            self.header = header = dicom_frames.read_header(file)
            self.shape: tuple[int, ...] = dicom_frames.frame_shape(header)
            automed.check_size(*self.shape)
            frames, keywords = range(self.shape[0]), automed.SLICE_KEYWORDS
            self.slices = [Slice.of(frame_attributes(header, n, keywords)) for n in frames]
            self._is_mosaic = reader.mosaics and dicom_mosaics.is_mosaic(header)
            if self._is_mosaic:
                self.slices, size = dicom_mosaics.tile_slices(header, self.slices[0])
                self.shape = (len(self.slices), *size)
            if self.shape[0] > 1:  # its frames count on within its own number
                numbered = enumerate(self.slices)
                self.slices = [s._replace(instance=f"{s.instance} {n:05}") for n, s in numbered]
            if reader.mend_headers:
                dicom_frames.make_palettes_little_endian(header)
            stored_as = header.get("SOPClassUID")
            self.is_stored = reader.mend_headers and stored_as in dicom_greys.SHOWN_AS_STORED
            self.factor = suv_factor(header) if reader.suv else 1

    def values(self) -> Iterator[Array]:
        """Each slice, in the modality's units."""
        with self._named():
            for index, frame in enumerate(dicom_frames.decode_frames(self.header)):
                if dicom_frames.is_grey(self.header) and not self.is_stored:
                    frame = dicom_greys.modality_values(frame, self.header, index=index)
                    frame = frame if self.factor == 1 else frame * np.float32(self.factor)
                yield from dicom_mosaics.tiles(frame, self.shape) if self._is_mosaic else [frame]

    def _named(self) -> AbstractContextManager[None]:
        return Refusal.of(f"has a file, {self.name}, that") if self._in_series else nullcontext()


def read_volume(paths: Sequence[Path], reader: Dicom) -> Volume:
    """The files as one volume, whatever their names and order."""
    files, slices, stack = _stacked(paths, reader)
    first = files[0]
    header, places = first.header, np.argsort(stack.order).tolist()
    planes = (plane for file in files for plane in file.values())
    values = automed.stacked(planes, (len(slices), *first.shape[1:]), places=places)
    has_directions = bool(slices[0].cosines) and _are_parallel(slices)
    is_free = len(paths) > 1 or stack.depths is not None or (len(slices) > 1 and has_directions)
    has_positions = bool(slices[0].position) and (len(slices) == 1 or stack.depths is not None)
    volume = Volume(
        values,
        stack.affine,
        dicom_greys.modality_of(header),
        is_placed=has_directions and has_positions,
        depths=stack.depths,
        freedom="turn" if is_free else "none",
    )
    if not dicom_frames.is_grey(header):
        return replace(volume, display=Display(0, dicom_frames.white_of_colours(header, values)))
    volume = replace(volume, is_inverse=dicom_greys.is_inverse(header))
    if len(paths) > 1 or (stack.depths is not None and reader.mend_headers):
        # It looks as the same voxels do in NIfTI, which keeps no window.
        return volume if stack.depths is None else replace(volume, freedom="cut")
    return _as_its_header_asks(volume, first, reader)


def with_headers(labels: Array, paths: Sequence[Path], reader: Dicom) -> tuple[Array, list[Any]]:
    """A volume's mask with its slices in the order of the files' frames, and the files' headers."""
    files, _, stack = _stacked(paths, reader)
    if any(dicom_mosaics.is_mosaic(file.header) for file in files):
        raise Refusal("is a mosaic, which SEG cannot refer to. Ask for its mask without SEG.")
    return labels[np.argsort(stack.order)], [file.header for file in files]


def _stacked(paths: Sequence[Path], reader: Dicom) -> tuple[list[_File], list[Slice], Any]:
    files = [_File(path, reader, in_series=len(paths) > 1) for path in paths]
    # Scanners put localizers among a series' slices.
    scans = [each for each in files if "LOCALIZER" not in (each.header.get("ImageType") or ())]
    files = _without_copies(scans or files)
    slices = [each for file in files for each in file.slices]
    return files, slices, _one_stack(files, slices, reader)


def _as_its_header_asks(volume: Volume, file: _File, reader: Dicom) -> Volume:
    """An image or a clip through its own window, unless that shows nothing."""
    header, values, literally = file.header, volume.values, not reader.mend_headers
    display = dicom_greys.own_display(header, len(values) // 2, as_declared=literally)
    if literally:
        return replace(volume, display=display or Display(float(values.min()), float(values.max())))
    if display and reader.stored_windows:
        display = dicom_greys.rescaled_window(display, header, values)
    if display and file.factor != 1:
        display = Display(display.black * file.factor, display.white * file.factor)
    if display:
        is_ct = volume.modality == "CT"
        missed = (dicom_greys.misses(display, each, is_ct=is_ct) for each in values)
        if not all(missed) or values.min() == values.max():
            return replace(volume, display=display)
    values = dicom_greys.without_padding(values, header, is_stored=file.is_stored)
    return replace(volume, values=values)


def _without_copies(files: list[_File]) -> list[_File]:
    """Files that share a number and a place are told apart, and ordered, by their content."""

    def place(file: _File) -> Any:
        return file.slices[0].number, file.slices[0].position

    counts = Counter(map(place, files))
    for file in (each for each in files if counts[place(each)] > 1):
        content = hashlib.sha256(next(file.values()).tobytes()).hexdigest()
        file.slices = [each._replace(instance=f"{content} {each.instance}") for each in file.slices]
    return list({file.slices[0]: file for file in files}.values())


def _are_parallel(slices: Sequence[Slice]) -> bool:
    return len(automed.stacks([s._replace(form="", position=()) for s in slices])) == 1


def _one_stack(files: Sequence[_File], slices: Sequence[Slice], reader: Dicom) -> Any:
    """The one volume that the slices make. A single file may also be frames in its own order."""
    found = sorted(automed.stacks(slices), key=lambda stack: -len(stack.order))
    if not found[1:]:
        return found[0]
    owners = [file for file in files for _ in file.slices]
    usual, odd = (stack.order[0] for stack in found[:2])
    if files[1:] and slices[usual].form != slices[odd].form:
        sizes = ", and ".join(_in_words(owners[at], slices[at]) for at in (odd, usual))
        raise Refusal(f"is not one volume: {sizes}. {_WAY_OUT}")
    if not _are_parallel(slices) and files[1:]:
        names = f"{owners[odd].name} and {owners[usual].name}"
        raise Refusal(f"is not one volume: {names} are not parallel. {_WAY_OUT}")
    if _are_parallel(slices) and (files[1:] or reader.mend_headers):
        raise Refusal(
            f"holds {len(found)} volumes, such as times or contrasts. Export one by itself."
        )
    order = list(range(len(slices)))
    if not reader.mend_headers and slices[0].cosines and all(each.position for each in slices):
        axis = np.abs(slices[0].affine[:3, 0]).argmax()
        order.sort(key=lambda at: slices[at].position[axis])
    return found[0]._replace(order=order, affine=slices[0].affine, depths=None)


def _in_words(file: _File, own: Slice) -> str:
    shades = file.header.get("PhotometricInterpretation")
    _, tall, wide = own.spacing
    size = f"{file.shape[2]} × {file.shape[1]}"
    return f"{file.name} has {size} {shades} pixels of {wide:.3g} × {tall:.3g} mm"
