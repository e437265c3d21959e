"""data.where: choosing rows by their cells, and DICOM series by their headers."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from automed.errors import AutomedError, suggestion
from automed.imaging.formats import VOLUME_SUFFIX
from automed.imaging.headers import DESCRIBING, read_header
from automed.ingest.manifest import Sample
from automed.ingest.spelling import cell_key, place_of, plain
from automed.ingest.wording import counted, quoted
from automed.recipe.data import Data

_BUILT_IN = ("label", "split", "folder")
_KEYWORDS = {plain(keyword): keyword for keyword in DESCRIBING} | {
    "description": "SeriesDescription",
    "series": "SeriesDescription",
}


def selected(samples: Sequence[Sample], data: Data, allow_missing: bool = False) -> list[Sample]:
    """The samples that data.where keeps. Besides columns, it knows label, split and folder.

    With `allow_missing`, what it asks of DICOM headers was meant for other data: it may name values
    that are absent here, and it lets through what was converted to another format.
    """
    kept, columns = list(samples), _columns(samples, data)
    of_headers = on_headers(samples, data)
    for name, values in data.where.items() if samples else ():
        if name in of_headers:
            files = _by_header(samples, name=name, values=values, allow_missing=allow_missing)
            kept = [sample for sample in kept if sample.file in files]
            continue
        column = next((columns[at] for at in place_of(name, columns)), None)
        if column is None and name not in _BUILT_IN:
            hint = suggestion(name, [*columns, *_BUILT_IN, *DESCRIBING])
            raise AutomedError(f'data.where names "{name}", which is no column. {hint}')
        present = {cell_key(c): c for c in {c for s in samples for c in _values(s, name, column)}}
        if absent := [value for value in values if cell_key(value) not in present]:
            raise AutomedError(
                f'data.where: no row has "{absent[0]}" as its {name}. The values are '
                f"{quoted(sorted(present.values()))}."
            )
        wanted = set(map(cell_key, values))
        kept = [s for s in kept if not wanted.isdisjoint(map(cell_key, _values(s, name, column)))]
    return kept


def on_headers(samples: Sequence[Sample], data: Data) -> dict[str, tuple[str, ...]]:
    """The part of data.where that is about DICOM headers. A column of the same name leads."""
    columns = _columns(samples, data)
    return {
        name: values
        for name, values in data.where.items()
        if plain(name) in _KEYWORDS and not place_of(name, columns)
    }


def selection_in_words(samples: Sequence[Sample], kept: Sequence[Sample]) -> str:
    """A sentence on what data.where did."""
    some, every = (len({sample.path for sample in each}) for each in (kept, samples))
    left, before = ({s.patient for s in each} - {None} for each in (kept, samples))
    lost = f", and none of {counted(len(before - left), 'patient')}" * (left != before)
    return f"data.where keeps {some:,} of {counted(every, 'image')}{lost}."


def _columns(samples: Sequence[Sample], data: Data) -> list[str]:
    return list(dict.fromkeys(name for s in samples for name in s.row.cells)) if data.where else []


def _values(sample: Sample, name: str, column: str | None) -> list[str]:
    cells = [] if column is None else [sample.row.cells.get(column, "")]
    if name == "split":
        return [*cells, sample.part or ""]
    return cells or ([sample.label] if name == "label" else sample.path.split("/")[:-1])


def _by_header(
    samples: Sequence[Sample], *, name: str, values: Sequence[str], allow_missing: bool
) -> set[Path]:
    keyword = _KEYWORDS[plain(name)]
    said = {s.file: read_header(s.file).says(keyword) for s in samples}
    present = {each for each in said.values() if each is not None}
    if not present and allow_missing:
        return set(said)
    if not present:
        raise AutomedError(
            f'data.where names "{name}", which is no column, and no image is a DICOM file with a '
            "header to say it. Choose the images by a column or by folder, or with data.exclude."
        )
    matches = {
        value: {each for each in present if _matches(cell_key(each), cell_key(value))}
        for value in values
    }
    wanted = set().union(*matches.values())
    absent = [value for value in values if not matches[value]]
    if absent and not (allow_missing and wanted):
        raise AutomedError(
            f'data.where: no DICOM series has "{absent[0]}" as its {keyword}. The values are '
            f"{quoted(sorted(present), 40)}. Name those to use, with * for any text, as in "
            f'--set data.where.{name}="{min(present)}".'
        )
    folders = {file.parent for file, value in said.items() if value in wanted}

    def is_kept(file: Path) -> bool:
        if said[file] in wanted:
            return True
        if read_header(file).damaged:  # it may be one of the chosen slices, and must not go unseen
            return file.parent in folders
        return allow_missing and said[file] is None and bool(VOLUME_SUFFIX.search(file.name))

    return set(filter(is_kept, said))


def _matches(said: str, value: str) -> bool:
    return said == value or fnmatchcase(said, value.replace("[", "[[]"))
