"""DICOM series: the single-frame files that make one volume become one sample."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from automed.arrays import grouped
from automed.imaging.formats import VOLUME_SUFFIX
from automed.imaging.headers import Header, read_header, series_ids
from automed.imaging.stacking import Slice, stacks
from automed.ingest.manifest import CaseKey, Sample, is_known
from automed.ingest.paths import Folders, folder_of
from automed.ingest.rows import joint_columns
from automed.ingest.wording import counted, some
from automed.recipe.data import Data

_KINDS_LISTED = 8


class _File(NamedTuple):
    sample: Sample
    header: Header
    plane: Slice


def with_series(
    samples: Sequence[Sample], data: Data, crops: bool
) -> tuple[list[Sample], list[str]]:
    """The samples with each volume's files as one, and what to say of that.

    Files of one series that make no volume, such as radiographs, stay samples of one case.
    """
    if data.case == "image":
        return list(samples), []
    every = list(_series(list(_single_frames(samples))))
    if mixed := sum(len({file.sample.label for file in files}) > 1 for files in every):
        # All alike: were the others volumes, being one would give their label away.
        said = f"The files of {mixed:,} DICOM series differ in label, so each file is a sample."
        return list(samples), [said]
    folders, volumes = Folders(sample.path for sample in samples), []
    new: dict[int, Sample | None] = {}
    for number, series in enumerate(every):
        for files in _volumes(series, crops):
            members = sorted((file.sample for file in files), key=lambda sample: sample.path)
            first = replace(members[0], case=members[0].case or CaseKey("series", str(number)))
            if len(files) > 1:
                first = _volume(first, members, folders=folders, data=data)
                volumes.append(files)
            new |= dict.fromkeys(map(id, members)) | {id(members[0]): first}
    kept = [sample for each in samples if (sample := new.get(id(each), each))]
    notes = [_in_words(volumes)] if volumes else []
    return _with_damaged_files(_with_series_of_volumes(kept)), notes


def _single_frames(samples: Sequence[Sample]) -> Iterator[_File]:
    """The DICOM files that hold one frame, with the series that `series_ids` gives each."""
    headers = ((s, read_header(s.file)) for s in samples if not s.item)
    files = [_File(sample, header, header.plane) for sample, header in headers if header.plane]
    for file, series in zip(files, series_ids([file.header for file in files]), strict=True):
        if (ids := file.header.ids).series != series:
            file = file._replace(header=file.header._replace(ids=ids._replace(series=series)))
        yield file


def _grouped(files: Iterable[_File], key: Callable[[Sample], Hashable]) -> list[list[_File]]:
    return list(grouped((key(file.sample), file) for file in files).values())


def _series(files: Sequence[_File]) -> Iterator[list[_File]]:
    """The files of each series. Anonymisation may blank its id, or give many the same one."""
    sizes = Counter(file.sample.label for file in files)

    def name(sample: Sample, header: Header) -> Hashable:
        if header.ids.series:
            return header.ids, sample.occurrence
        place = folder_of(sample.path) if header.is_tomography else sample.path
        return header.ids, sample.occurrence, header.described, place

    def is_a_class(series: list[_File]) -> bool:
        sample = series[0].sample
        has_owner = is_known(sample) or sample.case
        return bool(sample.label and not has_owner and len(series) == sizes[sample.label])

    for series in grouped((name(file.sample, file.header), file) for file in files).values():
        by_folder = _grouped(series, lambda sample: folder_of(sample.path))
        places = [{plane.position or plane.number for _, _, plane in each} for each in by_folder]
        overlap = sum(map(len, places)) > len(set().union(*places))
        if series[0].header.ids.series and not overlap:
            yield series
        else:  # only the folder holds them together, and it may be a class's
            yield from (each for each in by_folder if not is_a_class(each))


def _volumes(series: list[_File], crops: bool) -> Iterator[list[_File]]:
    """The files of each volume, and each other file alone."""
    for files in _grouped(series, lambda s: (s.case, s.view, s.patient, s.part)):
        masks = {file.sample.masks for file in files}
        are_volumes = (VOLUME_SUFFIX.search(mask.name) for each in masks for mask in each)
        crops_each_slice = crops and len(masks) > 1 and not all(are_volumes)
        for stack in stacks([file.plane for file in files]):
            own = [files[at] for at in stack.order]
            # Slices that lie at one place are a clip, unless their places were blanked.
            is_blanked = own[0].header.is_tomography and not any(own[0].plane.position)
            if (stack.depths is not None or is_blanked) and not crops_each_slice:
                yield own
            else:
                yield from ([file] for file in own)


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
    return [replace(s, case=keys[id(s)]) if id(s) in keys else s for s in samples]


def _volume(first: Sample, members: list[Sample], *, folders: Folders, data: Data) -> Sample:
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
    cases = grouped({(s.file.parent, s.case) for s in samples if s.files and s.case})

    def placed(sample: Sample) -> Sample:
        if sample.case or len(beside := cases.get(sample.file.parent, [])) != 1:
            return sample
        return replace(sample, case=beside[0]) if read_header(sample.file).damaged else sample

    return list(map(placed, samples)) if cases else samples


def _in_words(volumes: list[list[_File]]) -> str:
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
