"""Whether a NumPy file among other images is an image too."""

import re
from pathlib import Path

from automed.errors import Refusal
from automed.imaging.npz import array_header
from automed.ingest.spelling import words

_COMPUTED = re.compile(r"\b(feat(ure)?|embedding|logit|prediction)s?\b")
_LEAST_SIDE = 8


def describes_images(file: Path) -> bool:
    """Whether an array among images of other formats holds their features or labels."""
    if _COMPUTED.search(words(file.stem)):
        return True
    try:
        with file.open("rb") as stream:
            shape = array_header(stream)[0]
    except (OSError, ValueError, Refusal):  # reading it as an image will name the fault
        return False
    return sum(length >= _LEAST_SIDE for length in shape) < 2
