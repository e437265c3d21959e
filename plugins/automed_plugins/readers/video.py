"""Clips, as of ultrasound and endoscopy."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pydantic

import automed

MAX_FRAMES = 60_000
_SIGNATURES = {
    "MP4": re.compile(
        rb".{4}(ftyp(?!hei|hev|mif|msf|avi[fs]|crx|M4[AB])|moov|mdat|wide)", re.DOTALL
    ),
    "AVI": re.compile(rb"RIFF.{4}AVI ", re.DOTALL),
}
_CUT_SHORT = "is a clip that is cut short or damaged. Copy or export it again."


class Video(automed.Reader):
    """MP4, MOV and AVI. A clip is one case, and its frames are as the slices of a volume."""

    name = "video"
    suffixes = (".mp4", ".m4v", ".mov", ".avi")
    most_frames: pydantic.PositiveInt = 128
    """How many evenly spaced frames stand for a longer clip."""
    longest_side: pydantic.PositiveInt = 1024
    """Larger frames are scaled down to this."""

    def format_of(self, file: Path, head: bytes) -> str | None:
        return next((name for name, first in _SIGNATURES.items() if first.match(head)), None)

    def read(self, file: Path) -> automed.Volume:
        """The frames, upright. Only those that are kept are held in memory."""
        with self._opened(file) as container:
            if not container.streams.video:
                raise automed.Refusal("holds no pictures. Leave it out with data.exclude.")
            stream = container.streams.video[0]
            height, width = stream.codec_context.height, stream.codec_context.width
            automed.check_size(1, height, width)
            count = _counted(container, stream)
            kept = min(count, self.most_frames)
            wide = width * float(stream.sample_aspect_ratio or 1)
            zoom = min(1, self.longest_side / max(wide, height))
            size = [max(round(zoom * each), 1) for each in (height, wide)]
        wanted = [(2 * slab + 1) * count // (2 * kept) for slab in range(kept)]
        values = automed.stacked(self._frames(file, wanted, size), (kept, *size))
        return automed.Volume(values, None, "picture", freedom="none")

    def _frames(self, file: Path, wanted: list[int], size: list[int]) -> Iterator[automed.Array]:
        left = set(wanted)
        with self._opened(file) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            for number, frame in enumerate(container.decode(stream)):
                if number in left:
                    left.remove(number)
                    scaled = {"height": size[0], "width": size[1], "interpolation": "AREA"}
                    yield np.rot90(frame.to_ndarray(format="rgb24", **scaled), frame.rotation // 90)
                if not left:
                    return
        raise automed.Refusal(_CUT_SHORT)

    def _opened(self, file: Path) -> Any:
        """FFmpeg is told the format, so it takes no file for a playlist of others."""
        import av

        with file.open("rb") as stream:
            is_avi = self.format_of(file, stream.read(16)) == "AVI"
        try:
            return av.open(str(file.absolute()), format="avi" if is_avi else "mp4")
        except av.InvalidDataError:
            raise automed.Refusal(_CUT_SHORT) from None


def _counted(container: Any, stream: Any) -> int:
    """The frames that it shows, counted with none decoded."""
    shown, stored = 0, 0
    for packet in container.demux(stream) if stream.frames <= MAX_FRAMES else ():
        shown += bool(packet.size) and not packet.is_discard
        stored += bool(packet.size)
        if container.format.name == "avi":
            stored = max(stored, (packet.dts or 0) + 1)
        if shown > MAX_FRAMES:
            break
    if max(shown, stream.frames) > MAX_FRAMES:
        raise automed.Refusal(
            f"is a clip past the limit of {MAX_FRAMES:,} frames. Cut out the part that matters."
        )
    if not shown or stored < 0.9 * stream.frames:
        raise automed.Refusal(_CUT_SHORT)
    return shown


@automed.hookimpl
def automed_readers() -> list[type[automed.Reader]]:
    return [Video]
