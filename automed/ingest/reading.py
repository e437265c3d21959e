"""The way in: tell what kind of source was given, and take it through the same checks."""

from dataclasses import replace
from pathlib import Path

from automed.errors import AutomedError
from automed.ingest.cases import (
    check_views,
    with_cases_of_table,
    with_one_patient_each,
)
from automed.ingest.dataset import Dataset, EstimatedPatient, Exclusion, Finding, Sample
from automed.ingest.downloads import SETS, fetch
from automed.ingest.entries import Entry, check_variables, each_once
from automed.ingest.infer.label_columns import no_sure_labels, sure_labels
from automed.ingest.infer.labels import read_folder, sheets_in
from automed.ingest.infer.masks import Screening, masks_near, suspicions, with_masks
from automed.ingest.infer.tables import (
    Reading,
    check_named_columns,
    group_rows,
    joined_tables,
    none_found,
    not_joined,
    read_labels,
    tables_of_likely_labels,
    with_parts_of_folders,
)
from automed.ingest.label_lists import NO_LABELS
from automed.ingest.labels import check_labels_named, check_none_blank, relabelled
from automed.ingest.lesions import with_a_sample_for_each_lesion, with_distinct_paths
from automed.ingest.matching import Locator
from automed.ingest.medmnist import from_medmnist
from automed.ingest.names import counted, folded
from automed.ingest.patients import with_patients
from automed.ingest.scan import (
    excluded_findings,
    is_excluded,
    list_folder,
)
from automed.ingest.selection import on_headers, selected, what_is_kept
from automed.ingest.series import with_series
from automed.ingest.side_tables import add_side_tables
from automed.ingest.tables.grids import STAGED, is_table
from automed.ingest.tables.sheets import read_sheets, sheets_beside
from automed.ingest.validate import (
    class_findings,
    with_label_units,
    with_one_spelling,
    with_usable_parts,
)
from automed.recipe.data import Data

_KINDS = "a folder of images, a table (CSV, TSV, Excel, ODS, Parquet) or a MedMNIST .npz file"


def find_dataset(data: Data, *, spare_labels: bool = False, crops: bool = False) -> Dataset:
    """The labelled samples of any source. Broken and missing images are among them.

    Args:
        data: Where they are, and how to read them.
        spare_labels: Whether data.labels and data.where may name labels and series that the data
            lacks, as a model's may.
        crops: Whether the model looks at what masks mark, so that each lesion is a sample.
    """
    if data.source == "demo":
        return _from_demo(data, spare=spare_labels)
    source = data.source if isinstance(data.source, Path) else fetch(data.source)
    reading = _from_source(source.absolute(), data)
    chosen_series = on_headers(reading.entries, data)
    samples, unselected = _settled(reading, data, spare=spare_labels, crops=crops)
    if not samples:
        raise AutomedError(
            f"No image is left in {source}. Check it, and data.exclude, data.where and data.labels."
        )
    if reading.entries[0].table and not reading.numbered:
        samples.sort(key=lambda sample: (sample.path, sample.occurrence))
    samples, spelling = with_one_spelling(with_parts_of_folders(samples))
    samples, parts = with_usable_parts(samples)
    stand_ins = {folded(s.patient) for s in samples if s.patient and reading.stands_in}
    samples, patients = with_patients(samples, data, reading.stands_in)
    samples = [_as_estimate(sample, stand_ins) for sample in samples] if stand_ins else samples
    suspected = suspicions(samples)
    samples, series = with_series(with_one_patient_each(samples), data, crops)
    samples = with_distinct_paths(with_a_sample_for_each_lesion(samples) if crops else samples)
    checks = (*class_findings(samples), *suspected)
    return Dataset(
        samples=tuple(samples),
        findings=(*reading.findings, *spelling, *parts, *patients, *checks),
        notes=(*reading.notes, *series),
        views=data.views,
        chosen_series=chosen_series,
        unselected=unselected,
        numbered=reading.numbered,
    )


def _from_demo(data: Data, *, spare: bool) -> Dataset:
    from automed.ingest.demo import demo_dataset

    demo = demo_dataset()
    if not (data.labels or data.where):
        return demo
    reading = Reading([Entry(sample) for sample in demo.samples])
    samples, unselected = _settled(reading, data, spare=spare, crops=False)
    if not samples:
        raise AutomedError("No image of the demo is left. Check data.where and data.labels.")
    findings = (*demo.findings, *class_findings(samples))
    demo = replace(demo, findings=findings, notes=tuple(reading.notes), unselected=unselected)
    return replace(demo, samples=tuple(samples))


def _settled(
    reading: Reading, data: Data, *, spare: bool, crops: bool
) -> tuple[list[Sample], tuple[Exclusion, ...]]:
    """The samples that the recipe keeps, each once and under its new label, and those it drops."""
    if not spare:
        check_labels_named(reading.entries, data)
    kept = selected(reading.entries, data, spare)
    if data.where:
        reading.notes.append(what_is_kept(reading.entries, kept))
    chosen = {entry.sample.path for entry in kept}
    kept, changes = relabelled(kept, data)
    every, labelled = ({entry.sample.path for entry in each} for each in (reading.entries, kept))
    unselected = (
        Exclusion(f"not chosen by {', '.join(data.where)}", sorted(every - chosen)),
        Exclusion("with a label that was dropped", sorted(chosen - labelled)),
    )
    reading.notes += changes
    if fault := next((entry.fault for entry in kept if entry.fault), None):
        raise AutomedError(fault)
    check_none_blank(kept)
    check_views(kept, data)
    check_variables(kept, data)
    kept = with_label_units(kept, data)
    samples, repeated = each_once(with_cases_of_table(kept, data), data, crops)
    if repeated:
        message = f"Counted once: {counted(len(repeated), 'repeated row')} of the table."
        reading.findings.append(Finding("repeated_rows", message, tuple(sorted(set(repeated)))))
    return [replace(s, label="") if s.label == NO_LABELS else s for s in samples], unselected


def columns_of(data: Data) -> list[str]:
    """The names of the columns in the tables at the source."""
    source = data.source
    if not isinstance(source, Path) or not source.exists():
        return []
    if source.is_dir():
        sheets = sheets_in(list_folder(source, data.exclude), data)[0]
    else:
        sheets = read_sheets(source, source.name, data) if is_table(source.name) else []
    return [name for sheet in sheets for name in sheet.header]


def _as_estimate(sample: Sample, stand_ins: set[str]) -> Sample:
    """A row or a lesion may be less than a patient, so paths and likeness may still join it."""
    if sample.patient and folded(sample.patient) in stand_ins:
        return replace(sample, patient=EstimatedPatient(sample.patient))
    return sample


def _from_source(source: Path, data: Data) -> Reading:
    if source.name == STAGED and not source.exists():
        raise AutomedError(
            "This recipe was run on a table in memory, which is not kept. Give it again, as in "
            "automed.run(recipe, table)."
        )
    if not source.exists():
        raise AutomedError(
            f"{source} does not exist. Give {_KINDS}, or one of: demo, {', '.join(SETS)}."
        )
    if data.images and not data.images.is_dir():
        raise AutomedError(f"data.images names {data.images}, which is not a folder.")
    if source.is_dir():
        return _from_folder(source, data)
    if source.suffix.lower() == ".npz":
        return _from_arrays(source)
    if not is_table(source.name):
        raise AutomedError(f"{source} is not {_KINDS}. If it is an archive, unpack it first.")
    return _from_table(source, data)


def _from_arrays(file: Path) -> Reading:
    notes = [f"Labels and parts come from the arrays of {file.name}."]
    return Reading([Entry(sample) for sample in from_medmnist(file)], notes=notes)


def _from_folder(folder: Path, data: Data) -> Reading:
    listing = list_folder(folder, data.exclude)
    arrays = [path for path in listing.others if path.lower().endswith(".npz")]
    if len(arrays) == 1 and not listing.images:
        return _from_arrays(folder / arrays[0])
    screening = Screening.of(folder, listing.images)
    reading = read_folder(listing, screening.set_aside, data)
    if data.images not in (None, folder) and reading.entries and reading.entries[0].table:
        return _screened_rows(reading, data.images or folder, data)
    reading.entries = [e for e in reading.entries if not is_excluded(e.sample.path, data.exclude)]
    return _screened(reading, screening, screening.masks)


def _from_table(file: Path, data: Data) -> Reading:
    own = read_sheets(file, file.name, data)
    staged = own[0].staged
    locator = Locator(staged.root if staged else data.images or file.parent, data)
    tables = joined_tables(own, locator, data)
    sheets = list(own)
    known = any(t.joins and t.patient is not None and not t.stands_in for t in tables)
    if others := sheets_beside(file, own, data, patients=not known):
        sheets += others
        tables = joined_tables(sheets, locator, data)
    check_named_columns(sheets, data)
    if not (given := [table for table in tables if table.sheet in own]):
        raise not_joined(max(own, key=lambda sheet: len(sheet.rows)), locator)
    if not (joining := [table for table in given if table.joins]):
        raise AutomedError(given[0].sheet.fault or str(none_found(given[0], locator)))
    labelled = [replace(t, labels=at) for t in joining if (at := sure_labels(t, data))]
    if not (labelled or data.label_column):
        labelled = tables_of_likely_labels(joining)
    if not labelled:
        advice = " If the labels lie in its folders or in another table, give the whole folder."
        refusal = no_sure_labels(joining[0], "" if staged else advice)
        raise AutomedError(joining[0].sheet.fault or str(refusal))
    reading = read_labels(labelled, locator, data)
    reading.numbered = bool(staged and staged.numbered)
    main = {table.sheet for table in labelled}
    # The user chose this table, so one beside it gives a split only if asked to.
    side = [
        table if table.sheet in own or data.split_column else replace(table, split=None)
        for table in tables
        if table.joins and table.sheet not in main
    ]
    add_side_tables(reading, side, locator=locator, data=data)
    return _screened_rows(reading, locator.root, data)


def _screened_rows(reading: Reading, root: Path, data: Data) -> Reading:
    """Screen the images of a table whose folder was not listed."""
    paths = list(dict.fromkeys(entry.sample.path for entry in reading.entries))
    if excluded := {path for path in paths if is_excluded(path, data.exclude)}:
        reading.findings += excluded_findings(sorted(excluded))
        reading.entries = [e for e in reading.entries if e.sample.path not in excluded]
        paths = [path for path in paths if path not in excluded]
    screening = Screening.of(root, paths)
    given = any(entry.sample.masks for entry in reading.entries)
    return _screened(reading, screening, {} if given else masks_near(root, paths) | screening.masks)


def _screened(reading: Reading, screening: Screening, masks: dict[str, list[str]]) -> Reading:
    listed = {entry.sample.path for entry in reading.entries}
    if listed <= (set_aside := screening.set_aside):  # a table of nothing else means them
        set_aside = set()
    else:
        reading.findings += screening.findings()
    named = {mask for entry in reading.entries for mask in entry.sample.masks}
    kept = [
        e
        for e in reading.entries
        if e.sample.path not in set_aside
        and named.isdisjoint((e.sample.file, e.sample.file.parent))
    ]
    if masks:
        samples = with_masks([entry.sample for entry in kept], screening.root, masks)
        kept = [replace(entry, sample=sample) for entry, sample in zip(kept, samples, strict=True)]
    reading.entries = kept
    group_rows(reading)
    return reading
