"""Pixels from files, as a viewer shows them: float32, from 0 for black to 1 for white."""

from automed.imaging.files import mask_digest, read_image, read_sample, read_volume, sample_digest
from automed.imaging.readers.views import Decoded

VERSION = 5
"""Part of the cache's keys. Raise it when any file comes to give other pixels."""

__all__ = [
    "VERSION",
    "Decoded",
    "mask_digest",
    "read_image",
    "read_sample",
    "read_volume",
    "sample_digest",
]
