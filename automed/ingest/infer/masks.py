"""Finding the images that are no samples: masks, previews, localizers and dose pages."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from automed.arrays import grouped
from automed.imaging.formats import IMAGE_SUFFIX, VOLUME_SUFFIX
from automed.imaging.headers import Header, dicom_ids, read_header
from automed.ingest.infer.joins import are_files
from automed.ingest.infer.mask_names import (
    find_masks,
    headed_as_masks,
    named_as_mask,
    plainly_masks_of,
    suspected_masks,
)
from automed.ingest.manifest import Finding, Reason, Sample, skipped
from automed.ingest.matching import FILE, FOLDER, ImageIndex
from automed.ingest.paths import folder_of
from automed.ingest.plan import Plan, Table
from automed.ingest.scan import list_folder
from automed.ingest.spelling import place_of
from automed.ingest.tables.sheets import Sheet, subsample
from automed.ingest.wording import counted
from automed.recipe.data import Data

_SCANNER_PAGES = {"localizer": Reason.LOCALIZER, "dose page": Reason.DOSE_PAGE}
_CLIP = re.compile(r"\.(mp4|m4v|mov|avi)$", re.IGNORECASE)
_PICTURE = re.compile(r"\.(gif|png|jpe?g)$", re.IGNORECASE)
_BREAK = re.compile(r"[-_. ]")


def mask_columns(sheet: Sheet, index: ImageIndex, data: Data) -> list[int]:
    """Columns of files that are headed as masks, or named so where another column's are not.

    A column that is surely headed so may also name the folders of DICOM series.
    """
    if data.mask_column:
        return place_of(data.mask_column, sheet.header)
    tried = {at: subsample(sheet.values(at)) for at in range(len(sheet.header))}
    files = [at for at in tried if are_files(tried[at])]
    named = [at for at in files if all(map(named_as_mask, tried[at]))]

    def holds_masks(at: int, heading: str) -> bool:
        if at in files:
            return (at in named and named != files) or (len(tried) > 1 and headed_as_masks(heading))
        folders = (index.whole_path(cell, sheet.file, FOLDER) for cell in tried[at])
        return named_as_mask(heading, surely=True) and any(folders)

    held = sheet.staged.masks if sheet.staged else ()
    return [at for at, heading in enumerate(sheet.header) if at in held or holds_masks(at, heading)]


def set_aside(plan: Plan, own: Sequence[Table], tables: Sequence[Table]) -> None:
    """Give the plan the masks and scanner's pages in the folder, or else in its `own` tables."""
    index, root = plan.index, plan.index.root
    paths = index.listing.images if index.listing else [p for t in own for p in t.join.paths]
    by_content: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        by_content[read_header(f"{root}/{path}").content].append(path)
    masks = _masks_among(root, paths)
    files = tuple(path for path in paths if path in masks or folder_of(path) in masks)
    reasons: dict[str, str] = dict.fromkeys((*files, *by_content["outline"]), Reason.MASK)
    for kind, reason in _SCANNER_PAGES.items() if by_content["image"] else ():
        reasons |= dict.fromkeys(by_content[kind], reason)
        plan.findings += skipped(by_content[kind], f"DICOM {kind}")
    named = {p for t in tables if FILE in t.join.ways.values() for p in t.join.paths}
    shown = [p for p in _previews([p for p in paths if p not in reasons]) if p not in named]
    reasons |= dict.fromkeys(shown, Reason.PREVIEW)
    plan.findings += skipped(shown, "file", ": each only shows another beside it")
    listed = {p for t in tables if t.masks for _, row in t.sheet.rows for p in t.mask_paths(row)}
    listed = listed.union(*map(index.images_in, listed)).intersection(paths)
    if not listed.issuperset(files):
        message = (
            f"Skipped {counted(len(masks), 'segmentation mask')}, named as such after other "
            "images. A mask is no sample."
        )
        plan.findings.append(Finding("masks", message, files))
    plan.set_aside = reasons | dict.fromkeys(sorted(listed), Reason.MASK)
    outlines, near = index.listing.outlines if index.listing else [], {}
    crops = plan.purpose.crops
    if (plan.purpose.labelled or crops) and not (index.listing or any(t.masks for t in tables)):
        are_needed = crops or plan.data.segments
        if are_needed and any(dicom_ids(f"{root}/{path}").series for path in paths):
            outlines = list_folder(root, plan.data.exclude).outlines
        near = masks_near(root, paths, are_needed=are_needed)
    plan.masks = near | masks | _outlined_images(root, outlines, paths)


def masks_near(root: Path, paths: Sequence[str], *, are_needed: bool) -> dict[str, list[str]]:
    """The masks of a table's images that lie in or above their folders, or in one beside.

    Unless masks `are_needed`, a folder beside the study's own must be plainly named for them.
    """
    folders = {Path(os.path.normpath(root / folder)) for folder in set(map(folder_of, paths))}
    entries = (entry for above in {f.parent for f in folders} for entry in _entries(above))
    beside = {Path(entry.path) for entry in entries if named_as_mask(entry.name)}
    if not are_needed:
        outside = (folder for folder in beside if folder.parent == root.parent)
        beside -= {folder for folder in outside if not plainly_masks_of(folder.name, root.name)}
    folders |= beside | {folder.parent for folder in folders if root in folder.parents}
    near = [
        Path(os.path.relpath(entry.path, root)).as_posix()
        for folder in sorted(folders)
        if folder.drive == root.drive
        for entry in _entries(folder)
        if named_as_mask(f"{folder.name}/{entry.name}") and IMAGE_SUFFIX.search(entry.name)
    ]
    if not near:
        return {}
    if not any(path.startswith("../") for path in paths):  # outside may lie another study's
        near = [path for path in near if not path.startswith("../")] or near
    # The other images of those folders count too, or their masks would seem to mark nothing.
    others = (
        posixpath.join(folder, entry.name)
        for folder in set(map(folder_of, paths))
        for entry in _entries(root / folder)
        if IMAGE_SUFFIX.search(entry.name)
    )
    return _masks_among(root, sorted({*paths, *near, *others}))


def _masks_among(root: Path, paths: Sequence[str]) -> dict[str, list[str]]:
    """A folder of one DICOM series is matched as a volume of that name would be."""
    suspected = {folder_of(path) for path in suspected_masks(paths)}
    headers = defaultdict(list)
    for path in paths:
        if (folder := folder_of(path)) in suspected and named_as_mask(folder, surely=True):
            headers[folder].append(read_header(f"{root}/{path}"))
    series = {f"{folder}.nii": folder for folder, own in headers.items() if _is_one_volume(own)}
    others = [path for path in paths if f"{folder_of(path)}.nii" not in series]
    return {series.get(mask, mask): of for mask, of in find_masks([*others, *series]).items()}


def _is_one_volume(headers: Sequence[Header]) -> bool:
    places = {header.plane.position if header.plane else () for header in headers}
    return len(places) > 1 and all(places) and len({header.ids for header in headers}) == 1


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(".")]
    except (OSError, ValueError):
        return []


def suspected_mask_findings(samples: Sequence[Sample]) -> list[Finding]:
    """Samples that are named as masks, though no image was found that they would mark."""
    if not (masks := suspected_masks([sample.path for sample in samples])):
        return []
    message = (
        f"By name, {counted(len(masks), 'file')} may be segmentation masks, which would be "
        "learnt and scored as images. If so, give data.exclude a pattern that their paths share."
    )
    return [Finding("masks", message, tuple(masks))]


def _previews(paths: Sequence[str]) -> list[str]:
    """A GIF named after a volume, one picture named after a clip, or a clip beside its frames."""
    wholes = {IMAGE_SUFFIX.sub("", path): path for path in filter(VOLUME_SUFFIX.search, paths)}

    def whole_of(path: str) -> str | None:
        starts = [path[: mark.start()] for mark in _BREAK.finditer(path, path.rfind("/") + 1)]
        return next(filter(None, map(wholes.get, reversed(starts))), None)

    pictures = filter(_PICTURE.search, paths if wholes else ())
    found = []
    for whole, own in grouped((whole_of(path), path) for path in pictures).items():
        if whole and _CLIP.search(whole):
            found += [whole] if own[1:] else own
        elif whole:
            found += [path for path in own if path.lower().endswith(".gif")]
    return found


def _outlined_images(
    root: Path, outlines: Sequence[str], paths: Sequence[str]
) -> dict[str, list[str]]:
    """The images of the series that each outline names or, if none is there, of its space."""
    headers = {path: read_header(f"{root}/{path}") for path in paths} if outlines else {}
    images = {path: h for path, h in headers.items() if h.content == "image"}
    by_series = grouped((h.ids.series, path) for path, h in images.items())
    by_space = grouped(((h.ids.patient, h.space), path) for path, h in images.items() if h.space)
    marked = {}
    for outline in outlines:
        own = read_header(f"{root}/{outline}")
        named = [path for series in own.referenced_series for path in by_series.get(series, ())]
        named = [path for path in named if images[path].ids.patient == own.ids.patient] or named
        marked[outline] = named or by_space.get((own.ids.patient, own.space), [])
    return marked
