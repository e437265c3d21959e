"""NIfTI and Analyze volumes."""

import gzip
import math
import re
import zlib
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

import automed

_ONE_FILE = re.compile(rb".{344}n\+1\0|.{4}n\+2\0", re.DOTALL)
_HEADER_SIZES = [size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big")]
_OF_A_PAIR = re.compile(r"\.(hdr|img|img\.gz)$", re.IGNORECASE)
_GZIP = b"\x1f\x8b"


class Nifti(automed.Reader):
    """NIfTI, and the .hdr and .img pairs of NIfTI and Analyze. A fourth axis holds sequences."""

    name = "nifti"
    suffixes = (".nii", ".nii.gz", ".hdr", ".img", ".img.gz")

    def format_of(self, file: Path, head: bytes) -> str | None:
        """By the first bytes of its header, which may be packed, or lie in the other file."""
        header = self.parts(file)[0]
        if head.startswith(_GZIP) or header != file:
            try:
                with _opened(header, may_be_packed=header == file) as stream:
                    head = stream.read(352)
            except (EOFError, OSError, zlib.error):
                return None
        is_a_pair = _OF_A_PAIR.search(file.name) and head[:4] in _HEADER_SIZES
        return "NIfTI" if is_a_pair or _ONE_FILE.match(head) else None

    def parts(self, file: Path) -> Sequence[Path]:
        """The file itself or, for a pair, the header and then the voxels."""
        if not (end := _OF_A_PAIR.search(file.name)):
            return [file]
        ends = (".HDR", ".IMG", ".IMG.GZ") if end[1].isupper() else (".hdr", ".img", ".img.gz")
        header, plain, packed = (file.with_name(file.name[: end.start()] + each) for each in ends)
        return [header, packed if packed.exists() and not plain.exists() else plain]

    def read(self, file: Path) -> list[automed.Volume]:
        """A volume for each sequence."""
        import nibabel

        first, last = (parts := self.parts(file))[0], parts[-1]
        with _opened(first, may_be_packed=True) as stream:
            start = stream.read(348)
            stream.seek(0)
            kind: Any = nibabel.Spm2AnalyzeHeader
            if start[:4] in _HEADER_SIZES[2:]:
                kind = nibabel.Nifti2Header
            elif start[344:345] == b"n":
                kind = nibabel.Nifti1Header
            header = kind.from_fileobj(stream)
        if header.get_data_dtype().kind not in "uif":
            raise automed.Refusal(
                "holds colour or complex voxels. Save it with one real value to a voxel."
            )
        sizes = header.get_data_shape()
        shape, count = (*sizes, 1, 1)[2::-1], math.prod(sizes[3:])
        automed.check_size(*shape, sequences=count)
        affine, is_placed = _affine(header)
        with _opened(last, may_be_packed=first == last or last.suffix.lower() == ".gz") as stream:
            proxy = nibabel.arrayproxy.ArrayProxy(stream, header, mmap=False)
            planes = proxy.reshape((shape[2], shape[1], shape[0] * count))
            every = [
                automed.stacked((planes[:, :, top + at].T for at in range(shape[0])), shape)
                for top in range(0, shape[0] * count, shape[0])
            ]
            stream.read(1)  # gzip checks its sum at the end
        affine, axes = affine[:, [2, 1, 0, 3]], (2, 1, 0)
        return [automed.Volume(v, affine, is_placed=is_placed, array_axes=axes) for v in every]


def _opened(file: Path, *, may_be_packed: bool) -> BufferedIOBase:
    with file.open("rb") as raw:
        is_packed = may_be_packed and raw.read(2) == _GZIP
    return gzip.open(file) if is_packed else file.open("rb")


def _affine(header: Any) -> tuple[automed.Array, bool]:
    """The first that is set and sound of the sform, the qform, and the voxels' sizes alone."""

    def is_sound(affine: automed.Array) -> bool:
        return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)

    for form in (header.get_sform, header.get_qform) if hasattr(header, "get_sform") else ():
        affine, code = form(coded=True)
        if code and is_sound(affine):
            return affine, True
    plain = header.get_base_affine()
    return plain if is_sound(plain) else np.diag([-1.0, 1, 1, 1]), False


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Nifti]
