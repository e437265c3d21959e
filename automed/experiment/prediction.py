"""Predicting for new files, with no cache."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from automed.arrays import Array
from automed.auditing.screening import require_masks, without_masks_and_blanks
from automed.cohort.cases import Case, form_cases
from automed.encoders.embedding import Bags, FeatureExtractor
from automed.errors import UnreadableImage
from automed.experiment.data_settings import NewData
from automed.imaging.files import sample_digest
from automed.imaging.formats import VOLUME_SUFFIX
from automed.imaging.headers import read_header
from automed.imaging.reading import read_sample
from automed.imaging.rendering import evenly_spaced
from automed.imaging.thumbnails import Thumbnails, summarise
from automed.ingest import find_unlabelled
from automed.ingest.cases import (
    with_a_sample_for_each_lesion,
    with_distinct_paths,
    with_patients_as_cases,
)
from automed.ingest.manifest import Manifest, Sample
from automed.ingest.tables.grids import is_table
from automed.model.magnitudes import out_of_scale, read_new_cases
from automed.model.model import OTHER_COLUMNS, Answers, Model
from automed.model.shift import ADVICE, MOST_CASES, Profile, shift_warning
from automed.process.machine import parallel_map
from automed.process.progress import note, progress
from automed.recipe.data import Preprocess

_IMAGES_AT_ONCE = 64
_NEVER_STACKS = (".png", ".jpg", ".jpeg", ".bmp")


def find_cases(preprocess: Preprocess, paths: Sequence[Path], new: NewData) -> list[Case]:
    """The cases in files, folders and tables, as a run would have formed them."""
    data, crops = new.recipe.data, preprocess.crop == "mask"
    found = find_unlabelled(paths, data, remembered=new.remembered, crops=crops, rows=new.by_row)
    samples = list(found.samples)
    lacks_masks = crops and not all(sample.masks for sample in samples)
    pools = new.by_row or data.case == "patient"
    may_hide_masks = pools and not all(read_header(s.file).described for s in samples)
    if (lacks_masks or may_hide_masks) and not found.is_final:
        samples = _screened(samples, preprocess)
    if crops and not any(sample.masks for sample in samples):
        require_masks(samples)
    samples = new.gathered(samples, listed=any(is_table(path.name) for path in paths))
    if data.case == "patient":
        samples = with_patients_as_cases(samples)
    several = {r for c in form_cases(samples, [""] * len(samples)) if c.rows[1:] for r in c.rows}
    digests = [_digest(sample) if row in several else "" for row, sample in enumerate(samples)]
    return form_cases(samples, digests, new.views)


class PredictedCase(NamedTuple):
    """One new case, with each encoder's features of it, its variables' codes and the answer."""

    case: Case
    features: Sequence[Bags]
    codes: torch.Tensor
    answers: Answers


@dataclass(frozen=True)
class Batch:
    """Some cases, with the features of those that could be read."""

    cases: Sequence[Case]
    errors: Sequence[str | None]
    features: Sequence[Bags]
    """Each encoder's features of the readable cases. Empty if there are none."""
    sides: Sequence[float] = ()
    """Each readable case's size: the square root of the pixels in its first image."""

    @property
    def readable(self) -> list[Case]:
        """The cases that have no error."""
        return [case for case, error in zip(self.cases, self.errors, strict=True) if not error]

    def table(self, columns: Mapping[str, Any]) -> pa.Table:
        """A row for each case, from columns for the readable ones."""
        return table_with_errors([case.path for case in self.cases], columns, self.errors)


def table_with_errors(
    paths: Sequence[str], columns: Mapping[str, Any], errors: Sequence[str | None]
) -> pa.Table:
    """A row for each path, from columns for those that have no error."""
    unread = np.array([error is not None for error in errors])
    table = pa.table(columns).take(pa.array(np.cumsum(~unread) - 1, mask=unread))
    table = table.add_column(0, "path", pa.array(paths))
    return table.append_column("error", pa.array(errors, pa.string()))


def embedded(
    extractor: FeatureExtractor,
    cases: Sequence[Case],
    *,
    title: str,
    of_volumes: bool,
    errors: Sequence[str | None] = (),
) -> Iterator[Batch]:
    """The cases in their order, a few at a time, under a progress bar with this `title`.

    `errors` are those that each case is already known to have, if any are.
    """
    errors = errors or [None] * len(cases)
    with progress(title, len(cases)) as advance:
        for rows in _batches(cases, of_volumes):
            yield _embedded(extractor, cases[rows], errors[rows])
            advance(rows.stop - rows.start)


def predict_cases(
    model: Model, cases: Sequence[Case], watch: Callable[[PredictedCase], None] = lambda _: None
) -> pa.Table:
    """A row for each case. One with an error has no answer, and `watch` is given the others."""
    values, volumes = read_new_cases(model, cases), bool(model.about["volumes"])
    codes = {c.rows: own for c, own in zip(cases, values.codes.astype(np.float32), strict=True)}
    read = np.array([not error for error in values.errors])
    for variable, gaps in zip(model.variables, np.isnan(values.codes[read]).T, strict=True):
        if gaps.any():
            note(f'The variable "{variable.name}" is missing in {gaps.sum():,} of the cases.')
    tables, seen = [], []
    sampled = {cases[at].rows for at in evenly_spaced(len(cases), MOST_CASES)}
    batches = embedded(model, cases, title="Predicting", of_volumes=volumes, errors=values.errors)
    for batch in batches:
        nothing = np.empty((0, model.target.objective.outputs))
        answers = Answers(nothing, np.empty(0, int), np.empty(0, bool), nothing)
        if batch.readable:
            own = torch.tensor(np.array([codes[case.rows] for case in batch.readable]))
            answers = model.predict(batch.features, batch.readable, own)
            answers = replace(answers, unlike=answers.unlike | out_of_scale(model, own.numpy()))
        for row, (case, side) in enumerate(zip(batch.readable, batch.sides, strict=True)):
            one = answers[at := np.array([row])]
            watch(PredictedCase(case, [each[at] for each in batch.features], own[at], one))
            if case.rows in sampled:
                seen.append((case, one.predicted[0], codes[case.rows], side, one.features[0]))
        columns = model.target.columns(answers.outputs, answers.predicted, OTHER_COLUMNS)
        tables.append(batch.table(columns | {"unlike_training": answers.unlike}))
    table = pa.concat_tables(tables, promote_options="default").combine_chunks()
    return with_shift_warning(table, model, seen)


def with_shift_warning(table: pa.Table, model: Model, seen: Sequence[tuple[Any, ...]]) -> pa.Table:
    """Say if the batch has shifted, and note that in the table's metadata.

    `seen` has the fields of a `Profile`, case by case.
    """
    if not seen:
        return table
    cases, *arrays = zip(*seen, strict=True)
    if not (warning := shift_warning(model, Profile(cases, *map(np.array, arrays)))):
        return table
    note(warning := f"{warning} {ADVICE}")
    return table.replace_schema_metadata({"shift": warning})


def _screened(samples: Sequence[Sample], options: Preprocess) -> list[Sample]:
    """The samples, without the masks and blank pictures that only their pixels give away."""

    def summary(sample: Sample) -> dict[str, Array] | None:
        try:
            return summarise(read_sample(sample, options.plain))
        except UnreadableImage:
            return None

    made = zip(samples, parallel_map(summary, samples), strict=True)
    readable = {sample.path: (sample, row) for sample, row in made if row}
    if not readable:
        return list(samples)
    opened, rows = zip(*readable.values(), strict=True)
    manifest, _ = without_masks_and_blanks(Manifest(opened), Thumbnails.of(readable, rows))
    for finding in manifest.findings:
        note(finding.message)
    kept = {sample.path: sample for sample in manifest.samples}
    left = [kept.get(s.path, s) for s in samples if s.path in kept or s.path not in readable]
    if options.crop == "mask":
        return with_distinct_paths(with_a_sample_for_each_lesion(left))
    return left


def _digest(sample: Sample) -> str:
    try:
        return sample_digest(sample)
    except UnreadableImage:  # which reading it reports
        return ""


def _batches(cases: Sequence[Case], of_volumes: bool) -> Iterator[slice]:
    """Runs of cases that have a few single images between them, and each other case alone."""
    start, held = 0, 0.0
    for place, case in enumerate(cases):
        are_single = all(_is_one_image(sample, of_volumes) for sample in case.samples)
        images = len(case.samples) if are_single else math.inf
        if held and held + images > _IMAGES_AT_ONCE:
            yield slice(start, place)
            start, held = place, 0
        held += images
    if cases:
        yield slice(start, len(cases))


def _is_one_image(sample: Sample, of_volumes: bool) -> bool:
    """Among volumes, a picture such as a TIFF is taken for a stack."""
    if of_volumes:
        return not sample.files and sample.file.suffix.lower() in _NEVER_STACKS
    header = read_header(sample.file)
    has_frames = header.described and not header.plane
    return not (sample.files or has_frames or VOLUME_SUFFIX.search(sample.file.name))


def _embedded(
    extractor: FeatureExtractor, cases: Sequence[Case], known: Sequence[str | None]
) -> Batch:
    options = extractor.preprocess
    is_whole = options.crop == "none" and options.planes == "one"

    def read(sample: Sample) -> tuple[list[Array], float] | str:
        try:
            rendered = read_sample(sample, options)
            side = math.sqrt(math.prod(rendered.slices[0].shape[:2])) if is_whole else math.nan
            return extractor.pixels(rendered), side
        except UnreadableImage as error:
            return str(error)

    made = iter(parallel_map(read, [sample for case in cases for sample in case.samples]))
    errors, readable, pixels, sides = [], [], [], []
    for case, earlier in zip(cases, known, strict=True):
        own = [next(made) for _ in case.samples]
        error = next((each for each in own if isinstance(each, str)), earlier)
        errors.append(error)
        if not error:
            readable.append(case)
            pixels += [each[0] for each in own if not isinstance(each, str)]
            sides.append(float(own[0][1]))
    return Batch(cases, errors, extractor.embed(pixels, readable) if readable else (), sides)
