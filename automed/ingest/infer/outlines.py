"""Finding, from its header, the images that a DICOM segmentation or structure set marks."""

from collections.abc import Sequence
from pathlib import Path

from automed.arrays import grouped
from automed.imaging.headers import read_header


def outlined_images(
    root: Path, outlines: Sequence[str], paths: Sequence[str]
) -> dict[str, list[str]]:
    """The images of the series that each outline names or, if none is there, of its space."""
    headers = {path: read_header(f"{root}/{path}") for path in paths} if outlines else {}
    images = {path: h for path, h in headers.items() if h.content == "image"}
    by_series = grouped((h.ids.series, path) for path, h in images.items())
    by_space = grouped(((h.ids.patient, h.space), path) for path, h in images.items() if h.space)
    marked = {}
    for outline in outlines:
        own = read_header(f"{root}/{outline}")
        named = [path for series in own.referenced_series for path in by_series.get(series, ())]
        named = [path for path in named if images[path].ids.patient == own.ids.patient] or named
        marked[outline] = named or by_space.get((own.ids.patient, own.space), [])
    return marked
