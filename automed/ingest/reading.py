"""The way in: scan each source, infer a plan, build from it, and validate what they list."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from automed.errors import AutomedError
from automed.ingest.build import build
from automed.ingest.downloads import SETS, fetch
from automed.ingest.follow_up import with_follow_up
from automed.ingest.infer.follow_up import as_survival, outcomes_in
from automed.ingest.infer.headings import asked_for
from automed.ingest.infer.masks import masks_near
from automed.ingest.infer.planning import infer
from automed.ingest.infer.sheets import read_sheets, sheets_beside, sheets_in
from automed.ingest.manifest import SITE, Manifest, Reason, Sample, is_known
from automed.ingest.manifest_file import is_manifest, read_manifest
from automed.ingest.medmnist import from_medmnist
from automed.ingest.paths import id_in
from automed.ingest.patients import (
    apart_by_source,
    with_inferred_patients,
    with_patient_ids,
    with_patients,
)
from automed.ingest.plan import Purpose
from automed.ingest.scan import Listing, Scan, list_folder
from automed.ingest.tables.grids import STAGED, is_table
from automed.ingest.tables.sheets import Sheet
from automed.ingest.validate import validated
from automed.ingest.wording import as_setting, counted, some
from automed.process.progress import note
from automed.recipe.data import Data

_ONLY_IF_THERE = {"patient_column", "site_column", "mask_column", "event_column", "start_column"}
"""Columns of a model's that are no reason to search a folder for tables."""
_KINDS = "a folder of images, a table (CSV, TSV, Excel, ODS, Parquet) or a MedMNIST .npz file"


def make_manifest(data: Data, *, remembered: Collection[str] = (), crops: bool = False) -> Manifest:
    """The labelled samples of any source. Broken and missing images are among them.

    Args:
        data: The source, and the settings for reading it.
        remembered: The settings that come from a saved model, and so may name columns, labels and
            series that the data lacks.
        crops: Whether the model looks at what masks mark, so that each lesion is a sample.
    """
    purpose = Purpose(crops=crops, remembered=remembered)
    return validated(_of_all_sources(data, purpose), purpose)


def draft_manifest(data: Data) -> Manifest:
    """An unchecked manifest of all that can be read of a refused study, for a user to complete."""
    bare = Data(source=data.source, images=data.images, exclude=data.exclude)
    draft = Purpose(labelled=False, is_draft=True)
    for settings, purpose in (
        (data, Purpose()),
        (data.model_copy(update={"label_column": None}), draft),
    ):
        with suppress(AutomedError):
            manifest = _of_all_sources(settings, purpose)
            break
    else:  # by the files alone
        manifest = _of_all_sources(bare, Purpose(labelled=False, rows=False))
    samples = [sample for sample in manifest.samples if sample.path]
    manifest = replace(manifest, samples=samples, data=Data())
    if data.patient_pattern is None and not all(map(is_known, samples)):
        manifest, _ = with_inferred_patients(manifest, np.zeros((0, 2), int))
    return manifest


def find_unlabelled(
    paths: Sequence[Path],
    data: Data | None = None,
    *,
    remembered: Collection[str] = (),
    crops: bool = False,
    rows: bool = False,
) -> Manifest:
    """The images and series in files, folders and tables, each once, in the order given.

    `rows` says whether the images of a table's row are one case. The rest is as in `make_manifest`.
    """
    data = (data or Data()).model_copy(update={"label_column": None})
    purpose = Purpose(labelled=False, crops=crops, rows=rows, remembered=remembered)
    manifests = [_of_path(Path(path), data, purpose) for path in paths]
    reasons = Counter(each.excluded for manifest in manifests for each in manifest.left_out)
    for reason in (Reason.MASK, Reason.LOCALIZER, Reason.DOSE_PAGE, Reason.NO_LABEL):
        if reasons[reason]:
            why = "that no table lists as a view" if reason == Reason.NO_LABEL else reason
            note(f"Skipped {counted(reasons[reason], 'file')} {why}.")
    samples = apart_by_source([manifest.samples for manifest in manifests])
    is_final = all(manifest.is_final for manifest in manifests)
    together = replace(manifests[0], samples=samples, is_final=is_final)
    return validated(together if is_final else replace(together, data=data), purpose)


def _of_all_sources(data: Data, purpose: Purpose) -> Manifest:
    if data.source == "demo":
        from automed.ingest.demo import demo_manifest

        return demo_manifest(data)
    given = data.source if isinstance(data.source, tuple) else [data.source]
    sources = [Path(os.path.abspath(s if isinstance(s, Path) else fetch(s))) for s in given]  # noqa: PTH100
    if len(set(sources)) < len(sources) or not sources:
        raise AutomedError("Give each of the data's folders or tables once.")
    manifests = [_of_source(source, data, purpose) for source in sources]
    return _as_sites(sources, manifests) if sources[1:] else manifests[0]


def _as_sites(sources: Sequence[Path], manifests: Sequence[Manifest]) -> Manifest:
    """One study, whose paths start from the folder that holds them all."""
    root = Path(os.path.commonpath([each.root for each in manifests]))
    parts = [each.with_suffix("").parts if each.is_file() else each.parts for each in sources]
    are_level = len(set(map(len, parts))) == 1  # or else the folders above them say little
    levels = zip(*(each if are_level else each[::-1] for each in parts), strict=False)
    names = next((each for each in levels if len(set(each)) == len(each)), tuple(map(str, sources)))
    has_split = any(sample.part for each in manifests for sample in each.samples)
    first = manifests[0]

    def moved(sample: Sample, name: str, own: Manifest) -> Sample:
        return replace(
            sample,
            path=sample.path and (own.root.relative_to(root) / sample.path).as_posix(),
            part=sample.part or ("train" if has_split else None),
            columns={**sample.columns, SITE: sample.columns.get(own.site_column or "") or name},
            case=sample.case and sample.case._replace(name=f"{name} {sample.case.name}"),
        )

    sites = dict(zip(names, manifests, strict=True)).items()
    return Manifest(
        [moved(sample, name, own) for name, own in sites for sample in own.samples],
        [finding for own in manifests for finding in own.findings],
        notes=[f"{name}: {each}" for name, own in sites for each in own.notes],
        left_out=[moved(sample, name, own) for name, own in sites for sample in own.left_out],
        root=root,
        data=first.data,
        guessed={
            k: v
            for k, v in first.guessed.items()
            if all(own.guessed.get(k) == v for own in manifests)
        },
        site_column=SITE,
        is_final=all(own.is_final for own in manifests),
        applied=[key for key in first.applied if all(key in own.applied for own in manifests)],
    )


def _of_path(path: Path, data: Data, purpose: Purpose) -> Manifest:
    """Unlabelled images, which keep the paths that the user gave."""
    file = path.expanduser().absolute()
    is_a_table = file.is_file() and is_table(file.name)
    if not (file.is_dir() or is_a_table or _is_medmnist(file)):
        near = masks_near(file.parent, [file.name], are_needed=True) if purpose.crops else {}
        masks = tuple(Path(os.path.normpath(file.parent / m)) for m in near if file.name in near[m])
        samples = [] if file.name in near else [Sample(path.as_posix(), file, masks=masks)]
        return with_patients(Manifest(samples, root=file.parent, data=data), purpose)
    manifest = _of_source(file, data, purpose)
    if is_a_table:
        home = manifest.root if manifest.is_final else path.parent
        path = manifest.shown_root or data.images or home
    samples = [
        replace(sample, path=(path / sample.path).as_posix(), label="", part=None)
        for sample in manifest.samples
    ]
    return replace(manifest, samples=samples)


def _of_source(source: Path, data: Data, purpose: Purpose) -> Manifest:
    _check_source(source, data)
    listing = list_folder(source, data.exclude) if source.is_dir() else None
    arrays = [source / p for p in listing.others if p.lower().endswith(".npz")] if listing else []
    if listing and len(arrays) == 1 and not listing.images:
        source = arrays[0]
    if _is_medmnist(source):
        notes = [f"Labels and parts come from the arrays of {source.name}."]
        samples = from_medmnist(source, purpose.labelled)
        manifest = Manifest(samples, notes=notes, root=source, data=data)
    elif isinstance(found := _scan(source, listing, data=data, purpose=purpose), Sheet):
        return _of_manifest(found, listing, data=data, purpose=purpose)
    else:
        manifest = build(infer(found, data, purpose))
        manifest = with_follow_up(manifest, purpose.remembered) if purpose.labelled else manifest
        if staged := found.given and found.given[0].staged:
            manifest = replace(manifest, numbered=staged.numbered, shown_root=staged.shown_root)
    return with_patients(manifest, purpose)


def _is_medmnist(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".npz"


def _scan(source: Path, listing: Listing | None, *, data: Data, purpose: Purpose) -> Scan | Sheet:
    """The files and tables at a source, or else its manifest."""
    if listing is None:
        own = read_sheets(source, source.name, data)
        if manifest := next(filter(is_manifest, own), None):
            return manifest
        beside = [s for s in sheets_beside(own, data, purpose) if not is_manifest(s)]
        root = own[0].staged.root if own[0].staged else data.images or source.parent
        return Scan(root, None, [*own, *beside], given=own)
    asked = set(asked_for(data))
    asked -= {getattr(data, key) for key in _ONLY_IF_THERE & {*purpose.remembered}}
    needs_tables = purpose.labelled or purpose.crops or purpose.rows or asked
    sheets, unreadable = sheets_in(listing, data) if needs_tables else ([], {})
    manifests = list(filter(is_manifest, sheets))
    if purpose.labelled and manifests[1:]:
        raise AutomedError(
            f"{source} has several manifests: {some(manifests)}. Give one as the data."
        )
    if purpose.labelled and manifests:
        return manifests[0]
    sheets = [sheet for sheet in sheets if sheet not in manifests]
    if sheets and data.images not in (None, source):
        return Scan(data.images or source, None, sheets, given=sheets)
    return Scan(source, listing, sheets, unreadable=unreadable)


def _of_manifest(
    sheet: Sheet, listing: Listing | None, *, data: Data, purpose: Purpose
) -> Manifest:
    """A manifest in a study's folder speaks for it, as long as it knows all its images."""
    is_asked = data.label_column and "label_column" not in purpose.remembered
    if is_asked and purpose.labelled and (outcomes := outcomes_in([sheet], data)):
        data = as_survival(outcomes, data, [sheet])
        manifest = read_manifest(sheet, data, purpose.remembered)
        times = manifest.data.model_copy(update={"label_column": data.label_column})
        manifest = with_follow_up(replace(manifest, data=times), purpose.remembered)
    else:
        manifest = read_manifest(sheet, data, purpose.remembered)
    if pattern := data.pattern:  # which is asked for, and so no guess
        patients = [s.patient or id_in(s.path, pattern) or None for s in manifest.samples]
        manifest = replace(manifest, samples=with_patient_ids(manifest.samples, patients))
    known = {each.file for each in (*manifest.samples, *manifest.left_out)}
    if listing and (new := [path for path in listing.images if listing.root / path not in known]):
        raise AutomedError(
            f"{listing.root} has a manifest, {sheet.name}, which does not list {some(new, 3)}. "
            "To go by the manifest, give it as the data. To go by the folder, set "
            f"{as_setting('exclude', [sheet.name])}."
        )
    return manifest


def _check_source(source: Path, data: Data) -> None:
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
    if not (source.is_dir() or is_table(source.name) or source.suffix.lower() == ".npz"):
        raise AutomedError(f"{source} is not {_KINDS}. If it is an archive, unpack it first.")
