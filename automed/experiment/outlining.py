"""Outlining new files: a table of the outlines' sizes, and their masks."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from automed.arrays import Array
from automed.cohort.cases import Case
from automed.errors import UnreadableImage
from automed.experiment.prediction import table_with_errors, with_shift_warning
from automed.experiment.run_folder import file_stems
from automed.imaging.mask_files import write_mask, write_segmentation
from automed.imaging.rendering import evenly_spaced
from automed.model.model import OTHER_COLUMNS
from automed.model.segmenter import Outline, Segmenter
from automed.model.shift import MOST_CASES
from automed.targets.segmentation_scorer import FIELDS


class MaskFolder(NamedTuple):
    """The folder that masks are written to."""

    draft: Path
    final: Path
    """The draft's name once it is finished."""
    seg: bool
    """Whether DICOM images get a SEG file too."""


class _Row(NamedTuple):
    outputs: Array
    unlike: bool
    files: dict[str, str]
    side: float
    features: Array


def outline_cases(
    model: Segmenter,
    cases: Sequence[Case],
    masks: MaskFolder | None,
    watch: Callable[[Outline], None] = lambda _: None,
) -> pa.Table:
    """A row for each image. One that cannot be read has an error and no answer."""
    samples, target = [sample for case in cases for sample in case.samples], model.target
    paths = [sample.path for sample in samples]
    stems = dict(zip(map(id, samples), file_stems(paths), strict=True))

    def row(outline: Outline) -> _Row:
        geometry, files = outline.geometry, {}
        if masks:
            given = masks.draft / stems[id(geometry.opened.sample)], outline.labels, geometry
            if masks.seg and geometry.opened.format == "DICOM":
                readers = model.preprocess.readers
                file = write_segmentation(*given, names=target.classes, readers=readers)
                files["seg"] = (masks.final / file.name).as_posix()
            files["mask"] = (masks.final / write_mask(*given, values=target.values).name).as_posix()
        watch(outline)
        side = float(np.sqrt(np.prod(geometry.shape[1:])))
        return _Row(model.measured(outline), outline.unlike, files, side, outline.features)

    rows = list(model.outline(samples, row))
    readable = [each for each in rows if isinstance(each, _Row)]
    outputs = np.reshape(
        [each.outputs for each in readable], (-1, len(target.classes), len(FIELDS))
    )
    columns = target.columns(outputs, model.calibration.decide(outputs), OTHER_COLUMNS)
    for name in ("mask", "seg")[: 1 + masks.seg] if masks else ():
        columns[name] = pa.array([each.files.get(name) for each in readable], pa.string())
    columns["unlike_training"] = np.array([each.unlike for each in readable], bool)
    errors = [str(each) if isinstance(each, UnreadableImage) else None for each in rows]
    owners = zip((case for case in cases for _ in case.samples), rows, strict=True)
    seen = [(case, 0, (), own.side, own.features) for case, own in owners if isinstance(own, _Row)]
    some = [seen[at] for at in evenly_spaced(len(seen), MOST_CASES)]
    return with_shift_warning(table_with_errors(paths, columns, errors), model, some)
