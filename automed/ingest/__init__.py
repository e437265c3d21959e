"""From a study's folders and tables to its manifest. No pixel is decoded."""

from automed.ingest.reading import draft_manifest, find_unlabelled, make_manifest

__all__ = ["draft_manifest", "find_unlabelled", "make_manifest"]
