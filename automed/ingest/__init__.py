"""From a study's folders and tables to its manifest. No pixel is decoded."""

from automed.ingest.reading import draft_dataset, find_dataset, find_unlabelled

__all__ = ["draft_dataset", "find_dataset", "find_unlabelled"]
