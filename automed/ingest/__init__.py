"""Samples, with their labels, patients and parts, from folders and tables. No pixel is decoded."""

from automed.ingest.reading import find_dataset
from automed.ingest.unlabelled import find_unlabelled

__all__ = ["find_dataset", "find_unlabelled"]
