"""An image with several masks beside it, as a sample for each lesion."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.imaging.formats import IMAGE_SUFFIX
from automed.ingest.manifest import Sample


def with_a_sample_for_each_lesion(samples: Sequence[Sample]) -> list[Sample]:
    """Masks whose names differ only in a number mark separate lesions of an image.

    Others, such as those of an organ and a tumour, mark one region together. So do the masks in
    one cell of a table, and those of a case of several images.
    """
    sizes = Counter(sample.case for sample in samples)
    lesions = []
    for sample in samples:
        names = sorted(mask.name for mask in sample.masks)
        kinds = {re.sub(r"[\W\d_]+", "", IMAGE_SUFFIX.sub("", name)).casefold() for name in names}
        several = len(set(names)) == len(names) > 1 and len(kinds) == 1
        if several and not sample.masks_listed and (sample.case is None or sizes[sample.case] == 1):
            masks = sorted(sample.masks, key=lambda mask: mask.name)
            lesions += [replace(sample, masks=(m,), occurrence=m.name, case=None) for m in masks]
        else:
            lesions.append(sample)
    return lesions


def with_distinct_paths(samples: Sequence[Sample]) -> list[Sample]:
    """Where one image is several samples, each is called as in "7.png#7_mask_2.png"."""
    return [
        replace(s, path=f"{s.path}#{s.occurrence}", paths=s.listed, occurrence="")
        if s.occurrence
        else s
        for s in samples
    ]
