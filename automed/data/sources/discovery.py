"""The way in: tell what kind of source was given, and take it through the same checks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from automed.data.dataset import Dataset, Finding, Sample
from automed.data.sources.class_folders import from_class_folders
from automed.data.sources.classes import (
    class_findings,
    mask_findings,
    with_one_spelling,
    with_usable_parts,
)
from automed.data.sources.columns import named, roles_in
from automed.data.sources.downloads import SETS, fetch
from automed.data.sources.listing import OTHER_IMAGE_SUFFIX, Listing, list_folder
from automed.data.sources.locating import Locator
from automed.data.sources.medmnist import from_medmnist
from automed.data.sources.names import counted, folded, part_mentioned, some
from automed.data.sources.patients import with_known_patients, with_patients
from automed.data.sources.rows import check_some_exist, from_tables, unlabelled_rows
from automed.data.sources.tables import TABLE_SUFFIXES, NotATable, Sheet, read_table
from automed.errors import AutomedError
from automed.recipe.data import Data

_KINDS = "a folder of class folders, a table (CSV, TSV, xlsx, Parquet) or a MedMNIST .npz file"


def find_dataset(data: Data) -> Dataset:
    """The labelled samples of any source but the demo. Broken and missing images are among them."""
    source = data.source if isinstance(data.source, Path) else fetch(data.source)
    found = _from_source(source.absolute(), data)
    if not found.samples:
        raise AutomedError(f"No image is left in {source}. Check it, and data.exclude.")
    samples, spelling = with_one_spelling(found.samples)
    samples, parts = with_usable_parts(samples)
    samples, patients = with_patients(
        samples, data, any(f.kind == "stand_in" for f in found.findings)
    )
    checks = (*class_findings(samples), *mask_findings(samples))
    return Dataset(tuple(samples), (*found.findings, *spelling, *parts, *patients, *checks))


def find_unlabelled(paths: Sequence[Path], data: Data | None = None) -> list[Sample]:
    """The images in files, folders and tables, each once, in the order given."""
    data = data or Data()
    samples = {s.path: s for path in paths for s in _unlabelled(Path(path), data)}
    return list(samples.values())


def _unlabelled(path: Path, data: Data) -> list[Sample]:
    file = path.expanduser().absolute()
    if file.is_dir():
        listing = list_folder(file, data.exclude)
        foreign = filter(OTHER_IMAGE_SUFFIX.search, listing.others)  # each will get its error
        found = [Sample(name, file / name) for name in (*listing.images, *foreign)]
    elif file.is_file() and file.suffix.lower() == ".npz":
        found = from_medmnist(file, labelled=False)
    elif file.is_file() and _is_table(file.name):
        locator = Locator(data.images or file.parent, data.exclude)
        found = unlabelled_rows(read_table(file, data), locator, data)
        path = data.images or path.parent
    else:
        return with_known_patients([Sample(path.as_posix(), file)], data)
    if not found:
        raise AutomedError(f"{file} holds no images that automed reads.")
    found = with_known_patients(found, data)  # from paths as relative as the labelled ones'
    return [replace(sample, path=(path / sample.path).as_posix()) for sample in found]


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)


def _from_source(source: Path, data: Data) -> Dataset:
    if not source.exists():
        raise AutomedError(
            f"{source} does not exist. Give {_KINDS}, or one of: demo, {', '.join(SETS)}."
        )
    if data.images and not data.images.is_dir():
        raise AutomedError(f"data.images names {data.images}, which is not a folder.")
    if source.is_dir():
        return _from_folder(list_folder(source, data.exclude), data)
    if source.suffix.lower() == ".npz":
        return Dataset(tuple(from_medmnist(source)))
    if not _is_table(source.name):
        raise AutomedError(f"{source} is not {_KINDS}. If it is an archive, unpack it first.")
    table, locator = read_table(source, data), Locator(data.images or source.parent, data.exclude)
    dataset = from_tables([table], locator, data)
    check_some_exist(dataset, table, locator)
    return dataset


def _from_folder(listing: Listing, data: Data) -> Dataset:
    tables, patient_tables, unused = [], [], {}
    for path in _tables_near_top(listing):
        try:
            table = read_table(listing.root / path, data)
        except AutomedError as error:
            # Notes may be anything, but a damaged table may well hold the labels or the patients.
            if isinstance(error, NotATable) or path.lower().endswith(".txt"):
                unused[path] = str(error)
                continue
            raise
        roles = roles_in(table.header, data)
        if {"path", "label"} <= roles and table.rows:
            tables.append(table)
        elif "path" in roles and roles & {"patient", "split"} and table.rows:
            patient_tables.append(table)
        elif not path.lower().endswith(".txt"):
            unused[path] = f"{path} has no columns of paths and labels that automed knows."
    used = [table.file.relative_to(listing.root).as_posix() for table in patient_tables]
    listing = replace(listing, others=[path for path in listing.others if path not in used])
    if tables:
        dataset = _from_folder_with_tables(listing, tables, data)
    else:
        dataset = _from_folder_alone(listing, used, unused, data)
    for table in patient_tables:
        rows = unlabelled_rows(table, Locator(listing.root, data.exclude), data, split=True)
        dataset = _joined(dataset, {row.file: row for row in rows}, table)
    return dataset


def _joined(dataset: Dataset, rows: dict[Path, Sample], table: Sheet) -> Dataset:
    """The data set with the patients, parts and columns that a table with no labels adds."""
    samples = tuple(
        replace(
            sample,
            patient=sample.patient or row.patient,
            part=sample.part or row.part,
            columns={**row.columns, **sample.columns},
        )
        if (row := rows.get(sample.file))
        else sample
        for sample in dataset.samples
    )
    if 0 < len(partless := [sample.path for sample in samples if not sample.part]) < len(samples):
        raise AutomedError(
            f"{table.file} gives a split, but leaves out {some(partless)}. Add them."
        )
    return replace(dataset, samples=samples)


def _tables_near_top(listing: Listing) -> Iterator[str]:
    """Tables that lie above all the images, or in a folder beside theirs."""
    first, last = (listing.images[at].split("/")[:-1] if listing.images else [] for at in (0, -1))
    shared = [a for a, b in zip(first, last, strict=False) if a == b]
    holders = {path.rpartition("/")[0] for path in listing.images}
    for path in filter(_is_table, listing.others):
        folders = path.split("/")[:-1]
        above = folders == shared[: len(folders)]
        beside = len(folders) == 1 and folders[0].lower() in ("labels", "metadata", "annotations")
        if above or (beside and folders[0] not in holders):
            yield path


def _from_folder_alone(
    listing: Listing, used: list[str], unused: dict[str, str], data: Data
) -> Dataset:
    reasons = "".join(f" {reason}" for reason in unused.values())
    if not listing.images:
        arrays = [path for path in listing.others if path.lower().endswith(".npz")]
        if len(arrays) == 1:
            return Dataset(tuple(from_medmnist(listing.root / arrays[0])))
        left = "".join(f" {finding.message}" for finding in listing.findings())
        raise AutomedError(f"{listing.root} holds no images. Give {_KINDS}.{left}{reasons}")
    for role in ("label", "patient", "split"):
        if named(role, data) and not (role != "label" and used):
            raise AutomedError(
                f"data.{role}_column is set, but {listing.root} holds no table of paths and "
                f"labels. Give the table itself as the data.{reasons}"
            )
    try:
        dataset = from_class_folders(listing)
    except AutomedError as error:
        reasons += "".join(f" {path} has no labels: set data.label_column." for path in used)
        raise AutomedError(f"{error}{reasons}") from None
    if not unused:
        return dataset
    message = (
        f"Labels come from the folders' names. Not used: {counted(len(unused), 'table')} without "
        "readable columns of paths and labels. To use one, give it as the data."
    )
    return replace(dataset, findings=(*dataset.findings, Finding("skipped", message, (*unused,))))


def _from_folder_with_tables(listing: Listing, tables: list[Sheet], data: Data) -> Dataset:
    names = [table.file.relative_to(listing.root).as_posix() for table in tables]
    parts = {part_mentioned(table.file.stem) for table in tables} - {None}
    if len(tables) > 1 and len(parts) < len(tables):
        raise AutomedError(
            f"{listing.root} holds several tables of labels: {some(names)}. Give one as the "
            "data, or use data.exclude to leave one each for train, validation and test."
        )
    locator = Locator(data.images or listing.root, data.exclude)
    dataset = from_tables(tables, locator, data)
    check_some_exist(dataset, tables[0], locator)
    listed = {sample.file for sample in dataset.samples}
    unlisted = [path for path in listing.images if listing.root / path not in listed]
    classes = set(map(folded, dataset.classes))
    if classed := [p for p in unlisted if classes & set(map(folded, p.split("/")[:-1]))]:
        raise AutomedError(
            f"{listing.root} has class folders, and also {some(names)}, which leaves out some of "
            f"their images ({some(classed, 3)}). To go by the table, give it as the data. To go "
            "by the folders, name it in data.exclude."
        )
    findings = [*listing.findings(used=names), *dataset.findings]
    if unlisted:
        message = f"Skipped {counted(len(unlisted), 'image')} that the table does not list."
        findings.append(Finding("skipped", message, tuple(unlisted)))
    return replace(dataset, findings=tuple(findings))
