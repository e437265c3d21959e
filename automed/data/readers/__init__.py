"""Pixels from files, as a viewer shows them: float32, from 0 for black to 1 for white."""

from automed.data.readers.files import read_image, read_sample, read_volume, sample_digest
from automed.data.readers.views import Decoded

__all__ = ["Decoded", "read_image", "read_sample", "read_volume", "sample_digest"]
