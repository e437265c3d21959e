"""Segmentation masks, told by their names and by the image that each is the twin of."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import median_low

from automed.imaging.formats import IMAGE_SUFFIX, VOLUME_SUFFIX
from automed.ingest.part_names import part_named, part_of_folder
from automed.ingest.paths import folder_of, stem_of
from automed.ingest.spelling import words

Words = tuple[str, ...]

_SURE = "(?:lung|lesion|tumou?r)?masks?|segs?|segmentations?|segmaps?|gt|ground ?truths?"
_ANY = f"{_SURE}|labels?|labelmaps?|annotations?|contours?"
_MASK_WORD = re.compile(rf"\b(?:{_ANY})\b")
_SURE_WORD = re.compile(rf"\b(?:{_SURE})\b")
_HINT = re.compile("mask|seg|gt|truth|label|annot|contour", re.IGNORECASE)
_IMAGE_WORD = re.compile(r"\b(?:images?|imgs?|imaging|volumes?|scans?|originals?)\b")
_DICOM_SUFFIX = re.compile(r"\.(dcm|dicom|ima)$", re.IGNORECASE)
_MOST_NAMESAKES = 64


def named_as_mask(name: str, surely: bool = False) -> bool:
    """Whether a name has a word that masks are named with. "Labels" is one, but not `surely`."""
    word = _SURE_WORD if surely else _MASK_WORD
    return bool(_HINT.search(name) and word.search(_spaced(name)))


def headed_as_masks(heading: str) -> bool:
    """Whether a column of images would hold masks, going by its name."""
    return named_as_mask(heading) or "roi" in words(heading).split()


def plainly_masks_of(folder: str, images: str) -> bool:
    """Whether two folders' names pair them as masks and images.

    "ct_labels" goes with "ct" or with "images", but "multi_label" beside "ct" is another study.
    """
    has_no_other_word = set(_without_kind(folder)) <= set(_without_kind(images))
    is_paired = has_no_other_word or bool(_IMAGE_WORD.search(_spaced(images)))
    return named_as_mask(folder, surely=not is_paired)


def suspected_masks(paths: Sequence[str]) -> list[str]:
    """The paths that are named as masks where others are not. A wrapper's name is in them all."""
    counts = [_mask_names(path, surely=True) for path in paths]
    usual = median_low(counts or [0])
    return [path for path, count in zip(paths, counts, strict=True) if count > usual]


def find_masks(paths: Sequence[str]) -> dict[str, list[str]]:
    """Each mask among the images, with the images that it marks."""
    counts = {path: _mask_names(path) for path in paths}
    masks: dict[str, list[str]] = {}
    for level in sorted(set(counts.values()))[1:]:  # a wrapper may be named like a mask, too
        twins = _Twins([path for path in paths if counts[path] < level and path not in masks])
        named = {path: twins.of(path) for path in paths if counts[path] == level}
        # Where most have a twin, the rest are masks too, of images that are missing.
        votes: Counter[str] = Counter()
        for path, found in named.items():
            votes[folder_of(path)] += 1 if found else -1
        masks |= {p: found for p, found in named.items() if votes[folder_of(p)] >= 0}
    return masks


class _Twins:
    """Images by what is left of their paths without the words for "image" and "mask"."""

    def __init__(self, images: Sequence[str]) -> None:
        self._named: dict[tuple[Words | None, Words], list[str]] = defaultdict(list)
        self._beginning: dict[tuple[Words | None, Words], list[str]] = defaultdict(list)
        self._slices: dict[str, list[str]] = defaultdict(list)
        for path in images:
            name = _without_kind(stem_of(path))
            if _DICOM_SUFFIX.search(path) or not IMAGE_SUFFIX.search(path):
                folders = _place(folder_of(path))
                for depth in range(len(folders) + 1):
                    self._slices[" ".join(folders[:depth])].append(path)
            for place in (_place(folder_of(path)), None):
                self._named[place, name].append(path)
                for length in range(len(name)):
                    self._beginning[place, name[:length]].append(path)

    def of(self, mask: str) -> list[str]:
        """The mask's images: in the matching folder, or else in the one that is most like it."""
        place, part = _place(folder_of(mask)), part_of_folder(folder_of(mask))
        name = _without_kind(stem_of(mask))
        if beside := next(filter(None, self._candidates(place, name)), None):
            return beside
        if VOLUME_SUFFIX.search(mask) and (series := self._series(place, name)):
            return series
        for found in self._candidates(None, name):
            if len(found) > _MOST_NAMESAKES:
                break
            shared = {
                path: len(set(place) & set(_place(folder_of(path))))
                for path in found
                if part is None or part_of_folder(folder_of(path)) in (part, None)
            }
            nearest = [path for path in shared if shared[path] == max(shared.values())]
            if nearest:  # namesakes in several folders are just files that are numbered alike
                return nearest if len(set(map(folder_of, nearest))) == 1 else []
        return []

    def _series(self, place: Words, name: Words) -> list[str]:
        """The DICOM files in the folder that a volume's mask is named after, or lies in."""
        numbered = any(map(str.isdigit, name)) and not re.search(r"\d", "".join(place))
        lengths = range(len(name), 0 if numbered else -1, -1)
        folders = (" ".join((*place, *name[:length])) for length in lengths)
        return next(filter(None, map(self._slices.get, folders)), [])

    def _candidates(self, place: Words | None, name: Words) -> Iterator[list[str]]:
        """Images so named; then longer, as "7_t1" for "7_seg"; shorter, as "7" for "7_mask_2"."""
        if name or place is not None:
            yield self._named.get((place, name), [])
            yield self._beginning.get((place, name), [])
        for length in range(len(name) - 1, 0, -1):
            yield self._named.get((place, name[:length]), [])
        if place is not None and not any(map(str.isdigit, name)):  # "liver_mask" in a case's folder
            yield self._beginning.get((place, ()), []) + self._named.get((place, ()), [])


def _spaced(name: str) -> str:
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return " ".join(re.findall(r"\d+|[^\W\d_]+", parted))


def _without_kind(name: str) -> Words:
    return tuple(_IMAGE_WORD.sub("", _MASK_WORD.sub("", _spaced(name))).split())


@lru_cache(maxsize=4096)
def _place(folder: str) -> Words:
    return tuple(filter(None, (" ".join(_without_kind(name)) for name in folder.split("/"))))


def _mask_names(path: str, surely: bool = False) -> int:
    """The number of masks' names in the path. A part's name, such as "seg_train", is none."""
    if not _HINT.search(path):
        return 0
    return sum(
        named_as_mask(name, surely) and not (part_named(name) and name.lower().startswith("seg"))
        for name in path.split("/")
    )
