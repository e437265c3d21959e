"""Images that are no samples: masks, localizers and dose pages."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from automed.imaging.readers.formats import IMAGE_SUFFIX
from automed.ingest.dataset import Exclusion, Finding, Sample
from automed.ingest.headers import Header, read_header
from automed.ingest.infer.mask_names import find_masks, named_as_mask, suspected_masks
from automed.ingest.names import counted, folder_of


@dataclass(frozen=True)
class Screening:
    """Which of some images to set aside, by their paths from a root."""

    root: Path
    masks: dict[str, list[str]]
    """Each mask, with the images that it marks. That of a DICOM series is its folder."""
    mask_files: tuple[str, ...]
    scanner_pages: dict[str, list[str]]
    """The localizers and the dose pages."""

    @classmethod
    def of(cls, root: Path, paths: Sequence[str]) -> "Screening":
        """Screen the images. A study of nothing but localizers keeps them."""
        by_content: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            by_content[read_header(f"{root}/{path}").content].append(path)
        kinds = ("localizer", "dose page") if "image" in by_content else ()
        pages = {kind: by_content[kind] for kind in kinds if kind in by_content}
        masks = _masks_among(root, paths)
        files = tuple(path for path in paths if path in masks or folder_of(path) in masks)
        return cls(root, masks, files, pages)

    @property
    def set_aside(self) -> set[str]:
        """The paths that are no samples."""
        return set(self.mask_files).union(*self.scanner_pages.values())

    def findings(self) -> list[Finding]:
        """The count of each kind."""
        findings = [
            Finding(
                "skipped",
                f"Skipped {counted(len(paths), f'DICOM {kind}')}.",
                tuple(paths),
                left_out=Exclusion(f"as {kind}s", paths),
            )
            for kind, paths in self.scanner_pages.items()
        ]
        if self.masks:
            message = (
                f"Skipped {counted(len(self.masks), 'segmentation mask')}, named as such after "
                "other images. A mask is no sample."
            )
            left_out = Exclusion("as masks", list(self.mask_files))
            findings.append(Finding("masks", message, self.mask_files, left_out=left_out))
        return findings


def with_masks(samples: Sequence[Sample], root: Path, masks: dict[str, list[str]]) -> list[Sample]:
    """The samples with the masks that mark them, unless a table gave them theirs."""
    of_image = defaultdict(list)
    for mask, images in masks.items():
        for image in images:
            of_image[image].append(Path(os.path.normpath(root / mask)))
    return [
        replace(s, masks=tuple(of_image[s.path])) if s.path in of_image and not s.masks else s
        for s in samples
    ]


def masks_near(root: Path, paths: Sequence[str]) -> dict[str, list[str]]:
    """The masks of a table's images that lie in or above their folders, or in one beside."""
    folders = {Path(os.path.normpath(root / folder)) for folder in set(map(folder_of, paths))}
    beside = (entry for above in {f.parent for f in folders} for entry in _entries(above))
    above = {folder.parent for folder in folders if root in folder.parents}
    folders |= {Path(entry.path) for entry in beside if named_as_mask(entry.name)} | above
    near = [
        Path(os.path.relpath(entry.path, root)).as_posix()
        for folder in sorted(folders)
        if folder.drive == root.drive
        for entry in _entries(folder)
        if named_as_mask(f"{folder.name}/{entry.name}") and IMAGE_SUFFIX.search(entry.name)
    ]
    return _masks_among(root, sorted({*paths, *near})) if near else {}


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


def suspicions(samples: Sequence[Sample]) -> list[Finding]:
    """Samples that are named as masks, though no image was found that they would mark."""
    if not (masks := suspected_masks([sample.path for sample in samples])):
        return []
    message = (
        f"By name, {counted(len(masks), 'file')} may be segmentation masks, which would be "
        "learnt and scored as images. If so, give data.exclude a pattern that their paths share."
    )
    return [Finding("masks", message, tuple(masks))]
