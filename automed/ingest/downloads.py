"""The papers' public sets, fetched once into the cache."""

import http.client
import tarfile
import urllib.request
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from automed.errors import AutomedError
from automed.files.drafts import draft_folder
from automed.files.folders import DOWNLOADS, cache_folder
from automed.files.locks import file_lock
from automed.imaging.formats import IMAGE_SUFFIX, sniff
from automed.process.progress import note, progress

HOST = "https://codeload.github.com"
_SECONDS_OF_SILENCE = 60
_MAX_FILE_BYTES = 64 * 2**20


@dataclass(frozen=True)
class PublicSet:
    """A folder of a GitHub repository, at one commit."""

    repository: str
    commit: str
    folder: str
    counts: Mapping[str, int]
    """How many images each folder holds."""
    credit: str


SETS = {
    "sars-cov-2-ct": PublicSet(
        "dwaipayan05/CovCNN-WebApp",
        "1b912a4ba27b4548103a598b169e939d0b933806",
        "Dataset",
        {"COVID": 1252, "non-COVID": 1229},
        "SARS-CoV-2 CT scans, collected and labelled by Soares, Angelov and others, 2020. "
        "Licence: CC BY-NC-SA 4.0 (no commercial use).",
    ),
    "cxr-420": PublicSet(
        "titulacion2021/Image-Classification-ResNet",
        "956c156621555211e49344fb8a20488786dce9e0",
        "DataSet",
        {
            f"{part}/{label}": count
            for part, count in (("TrainingSet", 98), ("ValidationSet", 21), ("TestSet", 21))
            for label in ("Covid", "Normal", "Pneumonia")
        },
        "Chest X-rays collected by Khuzani, Heidari and Shariati, 2020; this copy by Balseca "
        "and Cruz. Licence: MIT.",
    ),
}


def fetch(name: str) -> Path:
    """The set's folder. It appears whole, with the right counts, or not at all."""
    wanted = SETS[name]
    note(f"{name}: {wanted.credit}")
    downloads = cache_folder() / DOWNLOADS
    downloads.mkdir(mode=0o700, exist_ok=True)
    folder = downloads / f"{name}-{wanted.commit[:12]}"
    with file_lock(downloads / f"{name}.lock"):
        if folder.exists():
            _check_counts(folder, wanted, f"{folder} has changed. Delete it to download it again")
            return folder
        with draft_folder(downloads, of=folder) as scratch:
            fresh = scratch / name
            fresh.mkdir(mode=0o700)
            _download(name, wanted, fresh)
            _check_counts(fresh, wanted, f"The download of {name} is not the set that we expect")
            fresh.rename(folder)
    return folder


def _download(name: str, wanted: PublicSet, folder: Path) -> None:
    url = f"{HOST}/{wanted.repository}/tar.gz/{wanted.commit}"
    note(f"Downloading {url}")
    try:
        with (
            urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response,
            tarfile.open(fileobj=response, mode="r|gz") as archive,
            progress(f"Downloading {name}", sum(wanted.counts.values())) as advance,
        ):
            for member in archive:
                if (place := _place(member, wanted)) and (source := archive.extractfile(member)):
                    (folder / place).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    (folder / place).write_bytes(source.read())
                    advance(1)
    except (OSError, EOFError, http.client.HTTPException, tarfile.TarError, zlib.error) as error:
        raise AutomedError(
            f"{name} could not be downloaded from {url} ({error}). Try again, or fetch that "
            f'archive yourself and give its folder "{wanted.folder}" as the data.'
        ) from None


def _place(member: tarfile.TarInfo, wanted: PublicSet) -> PurePosixPath | None:
    """The path of an image of the set. Nothing else is written, so nothing can escape."""
    names = PurePosixPath(member.name).parts
    place = PurePosixPath(*names[2:])
    expected = names[1:2] == (wanted.folder,) and str(place.parent) in wanted.counts
    image = IMAGE_SUFFIX.search(place.name) and not set(place.name) & set("\\:")
    plain = member.isfile() and member.size <= _MAX_FILE_BYTES
    return place if expected and image and plain else None


def _check_counts(folder: Path, wanted: PublicSet, problem: str) -> None:
    found = Counter(
        file.parent.relative_to(folder).as_posix()
        for file in folder.rglob("[!.]*")
        if file.is_file() and sniff(file)  # an archive may hold Git LFS pointers in their place
    )
    for place in sorted({*found, *wanted.counts}):
        if found[place] != (count := wanted.counts.get(place, 0)):
            raise AutomedError(f"{problem}: {place} has {found[place]} images, not {count}.")
