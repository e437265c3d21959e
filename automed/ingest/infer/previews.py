"""Pictures that only show a volume or a clip which lies beside them."""

import re
from collections.abc import Sequence

from automed.arrays import grouped
from automed.imaging.formats import IMAGE_SUFFIX, VOLUME_SUFFIX

_CLIP = re.compile(r"\.(mp4|m4v|mov|avi)$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(gif|png|jpe?g)$", re.IGNORECASE)
_BREAK = re.compile(r"[-_. ]")


def previews(paths: Sequence[str]) -> list[str]:
    """A GIF named after a volume, one picture named after a clip, or a clip beside its frames."""
    wholes = {IMAGE_SUFFIX.sub("", path): path for path in filter(VOLUME_SUFFIX.search, paths)}

    def whole_of(path: str) -> str | None:
        starts = [path[: mark.start()] for mark in _BREAK.finditer(path, path.rfind("/") + 1)]
        return next(filter(None, map(wholes.get, reversed(starts))), None)

    pictures = filter(_PICTURE.search, paths if wholes else ())
    found = []
    for whole, own in grouped((whole_of(path), path) for path in pictures).items():
        if whole and _CLIP.search(whole):
            found += [whole] if own[1:] else own
        elif whole:
            found += [path for path in own if path.lower().endswith(".gif")]
    return found
