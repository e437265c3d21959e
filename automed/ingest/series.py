"""DICOM series: the single-frame files that make one volume become one sample."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from automed.arrays import grouped
from automed.imaging.formats import VOLUME_SUFFIX
from automed.imaging.headers import Header, read_header, series_ids
from automed.imaging.stacking import Slice, stacks
from automed.ingest.manifest import CaseKey, Sample, is_known
from automed.ingest.paths import Folders, folder_of
from automed.ingest.rows import joint_columns
from automed.ingest.wording import counted, some
from automed.recipe.data import Data

Item = TypeVar("Item")
File = tuple[Sample, Header, Slice]

_KINDS_LISTED = 8


def with_series(
    samples: Sequence[Sample], data: Data, crops: bool
) -> tuple[list[Sample], list[str]]:
    """The samples with each volume's files as one, and what to say of that.

    Files of one series that make no volume, such as radiographs, stay samples of one case.
    """
    if data.case == "image":
        return list(samples), []
    headers = ((s, read_header(s.file)) for s in samples if not s.item)
    planes = [(s, h, h.plane) for s, h in headers if h.plane]
    named = zip(planes, series_ids([h for _, h, _ in planes]), strict=True)
    every = list(_series([
        (s, h if h.ids.series == name else h._replace(ids=h.ids._replace(series=name)), plane)
        for (s, h, plane), name in named
    ]))  # fmt: skip
    if mixed := sum(len({sample.label for sample, _, _ in files}) > 1 for files in every):
        # All alike: were the others volumes, being one would give their label away.
        said = f"The files of {mixed:,} DICOM series differ in label, so each file is a sample."
        return list(samples), [said]
    new: dict[int, Sample | None] = {}
    volumes: list[tuple[Sample, list[File]]] = []
    for number, series in enumerate(every):
        key = CaseKey("series", str(number))
        for files in (v for own in _grouped(series, _owner) for v in _volumes(own, crops)):
            members = sorted((sample for sample, _, _ in files), key=lambda sample: sample.path)
            first = replace(members[0], case=members[0].case or key)
            new |= dict.fromkeys(map(id, members)) | {id(members[0]): first}
            if len(files) > 1:
                volumes.append((members[0], files))
    folders = Folders(sample.path for sample in samples)
    for first, files in volumes:
        new[id(first)] = _volume(new[id(first)] or first, files, folders=folders, data=data)
    kept = [sample for each in samples if (sample := new.get(id(each), each))]
    kept = _with_series_of_volumes(kept)
    return _with_damaged_files(kept), [_in_words([files for _, files in volumes])] * bool(volumes)


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    return list(grouped((key(item), item) for item in items).values())


def _series(files: Sequence[File]) -> Iterator[list[File]]:
    """The files of each series. Anonymisation may blank its id, or give many the same one."""

    def name(file: File) -> Hashable:
        sample, header, _ = file
        if header.ids.series:
            return header.ids, sample.occurrence
        place = folder_of(sample.path) if header.is_tomography else sample.path
        return header.ids, sample.occurrence, header.described, place

    sizes = Counter(sample.label for sample, _, _ in files)

    def is_a_class(series: list[File]) -> bool:
        sample = series[0][0]
        told = is_known(sample) or sample.case
        return bool(sample.label and not told and len(series) == sizes[sample.label])

    for series in _grouped(files, name):
        by_folder = _grouped(series, lambda file: folder_of(file[0].path))
        places = [{plane.position or plane.number for _, _, plane in each} for each in by_folder]
        overlap = sum(map(len, places)) > len(set().union(*places))
        if series[0][1].ids.series and not overlap:
            yield series
        else:  # only the folder holds them together, and it may be a class's
            yield from (each for each in by_folder if not is_a_class(each))


def _owner(file: File) -> Hashable:
    sample = file[0]
    return sample.case, sample.view, sample.patient, sample.part


def _volumes(files: list[File], crops: bool) -> Iterator[list[File]]:
    """The files of each volume, and each other file alone."""
    masks = {sample.masks for sample, _, _ in files}
    drawn_by_slice = len(masks) > 1 and not all(
        VOLUME_SUFFIX.search(mask.name) for each in masks for mask in each
    )
    for stack in stacks([plane for _, _, plane in files]):
        own = [files[at] for at in stack.order]
        # Slices that lie at one place are a clip, unless their places were blanked.
        is_a_volume = stack.depths is not None or (
            own[0][1].is_tomography and not any(own[0][2].position)
        )
        yield from (
            [own] if is_a_volume and not (crops and drawn_by_slice) else ([each] for each in own)
        )


def _with_series_of_volumes(samples: list[Sample]) -> list[Sample]:
    """Files that each hold a volume of one series, such as its echoes, are one case."""
    headers = ((s, read_header(s.file)) for s in samples if not (s.item or s.case))
    whole = (
        (s, h)
        for s, h in headers
        if h.is_tomography and h.ids.series and not (h.plane or h.damaged)
    )
    series = grouped(((h.ids, s.patient, s.part, folder_of(s.path)), s) for s, h in whole).values()
    several = [own for own in series if own[1:]]
    if any(len({sample.label for sample in own}) > 1 for own in several):
        return samples
    keys = {id(s): CaseKey("series", own[0].path) for own in several for s in own}
    return (
        [replace(s, case=keys[id(s)]) if id(s) in keys else s for s in samples] if keys else samples
    )


def _volume(first: Sample, files: list[File], *, folders: Folders, data: Data) -> Sample:
    members = sorted((sample for sample, _, _ in files), key=lambda sample: sample.path)
    paths = tuple(sample.path for sample in members)
    by_file = tuple(sample.masks for sample in members)
    return replace(
        first,
        path=folders.own(paths) or first.path,
        columns=joint_columns(members, data),
        masks=tuple(dict.fromkeys(mask for sample in members for mask in sample.masks)),
        files=tuple(sample.file for sample in members),
        paths=paths,
        masks_by_file=by_file if len(set(by_file)) > 1 else (),
    )


def _with_damaged_files(samples: list[Sample]) -> list[Sample]:
    """A file too damaged to name its series is in the case of the one series in its folder."""
    cases = defaultdict(set)
    for sample in samples:
        if sample.files and sample.case:
            cases[sample.file.parent].add(sample.case)

    def placed(sample: Sample) -> Sample:
        if sample.case or len(beside := cases.get(sample.file.parent, set())) != 1:
            return sample
        return replace(sample, case=min(beside)) if read_header(sample.file).damaged else sample

    return list(map(placed, samples)) if cases else samples


def _in_words(volumes: list[list[File]]) -> str:
    slices = sum(map(len, volumes))
    said = f"Read {counted(slices, 'DICOM file')} as {counted(len(volumes), 'volume')}."
    kinds = Counter(
        f'{header.says("Modality")} "{header.says("SeriesDescription")}"'.strip()
        for (_, header, _), *_ in volumes
    )
    if len(kinds) == 1:
        return said
    listed = some([f"{kind} ({count})" for kind, count in kinds.most_common()], _KINDS_LISTED)
    return f"{said} They are {listed}. data.where chooses by SeriesDescription or Modality."
