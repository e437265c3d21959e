"""An image or a volume saved with numpy.save."""

from pathlib import Path

import numpy as np

import automed

_FEWER = 4


class Npy(automed.Reader):
    """A NumPy array, as a picture or a volume by its shape."""

    name = "npy"
    suffixes = (".npy",)

    def format_of(self, file: Path, head: bytes) -> str | None:
        return "NumPy" if head.startswith(b"\x93NUMPY") else None

    def read(self, file: Path) -> automed.Volume:
        """The values, with the slices first."""
        try:
            stored = np.load(file, mmap_mode="r", allow_pickle=False)
        except ValueError:
            with file.open("rb") as stream:
                if b"'|O'" not in stream.read(128):
                    raise
            stored = np.empty(0, object)
        values = stored.squeeze()
        is_colour = values.ndim > 2 and values.shape[-1] == 3
        if values.dtype.kind not in "buif" or values.ndim - is_colour not in (2, 3):
            raise automed.Refusal(
                f"holds {stored.dtype} of shape {stored.shape}, where numbers of shape H × W, "
                "H × W × 3, D × H × W or D × H × W × 3 are needed. Save one image or volume to "
                "a file."
            )
        axes = None
        if values.ndim - is_colour == 2:
            values = values[np.newaxis]
        elif not is_colour:
            # An array has no geometry, so only its shape can tell H × W × D from D × H × W.
            first, second, third = values.shape
            are_last = first == second != third or _FEWER * third <= min(first, second)
            axes = (1, 2, 0) if are_last else (0, 1, 2)
            values = values.transpose(np.argsort(axes))
        return automed.Volume(automed.stacked(map(np.array, values), values.shape), array_axes=axes)


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Npy]
