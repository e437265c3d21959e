"""Uploaded files and archives, laid out in a folder."""

import re
import shutil
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from automed.errors import AutomedError, Refusal
from automed.imaging.formats import parts_of
from automed.ingest.manifest import Sample
from automed.ingest.tables.grids import is_table

MOST_FILES = 1000
"""Starlette's own limit on one form."""
MOST_MEMBERS, MOST_UNPACKED = 20_000, 4 * 2**30
"""The limits on all the archives in one request."""
_UNUSED = "holds no image that this model reads, or is only the mask or preview of another."


@dataclass
class Uploads:
    """One request's files. They hold no table and no header that leads out of their folder."""

    folder: Path
    names: list[str] = field(default_factory=list)
    places: list[Path] = field(default_factory=list)
    """Each upload's path. An archive is a folder, so that a mask can be named after it."""
    errors: dict[int, str] = field(default_factory=dict)
    """The errors of the uploads that gave no image, by their number."""
    _members: list[zipfile.ZipInfo] = field(default_factory=list)

    @classmethod
    def of(cls, files: Sequence[tuple[str, BinaryIO]], folder: Path) -> "Uploads":
        """The uploads, saved in a folder from each file's name and content."""
        uploads = cls(folder)
        for number, (name, content) in enumerate(files):
            name = re.split(r"[/\\:\0]", name)[-1].strip(". ") or "image"
            own = re.sub(r"(?i)(?<=[^. ])[. ]*\.zip$", "", name)
            is_taken = own.casefold() in {each.name.casefold() for each in uploads.places}
            place = folder / f"({number + 1})" / own if is_taken else folder / own
            uploads.names.append(name)
            uploads.places.append(place)
            try:
                uploads._keep(name, content, place)
            except AutomedError:
                raise
            except Exception as error:  # each decompressor has its own
                damaged = "is damaged, has a password, or cannot be saved under its name."
                uploads.errors[number] = str(error) if isinstance(error, Refusal) else damaged
                shutil.rmtree(place, ignore_errors=True)
        uploads._drop_pointers()
        return uploads

    def owner(self, file: Path) -> int:
        """The number of the upload that a file came in."""
        return next(at for at, place in enumerate(self.places) if file.is_relative_to(place))

    def note_unused(self, samples: Sequence[Sample]) -> None:
        """Give an error to each upload that none of the samples came from."""
        files = [file for each in samples for file in (each.file, *each.files, *each.masks)]
        for sample in samples:
            with suppress(Refusal, OSError):
                files += parts_of(sample.file)
        for number in set(range(len(self.names))) - set(map(self.owner, files)):
            self.errors.setdefault(number, _UNUSED)

    def _keep(self, name: str, content: BinaryIO, place: Path) -> None:
        if _is_a_list(name):
            raise Refusal("is a table. Send images, and fill in any variables beside them.")
        place.parent.mkdir(exist_ok=True)
        if name == place.name:
            with place.open("xb") as copy:
                shutil.copyfileobj(content, copy)
            return
        with zipfile.ZipFile(content) as archive:
            self._members += archive.infolist()
            size = sum(member.file_size for member in self._members)
            if len(self._members) > MOST_MEMBERS or size > MOST_UNPACKED:
                raise AutomedError(
                    f"With {name}, the archives pass the limit of {MOST_MEMBERS:,} files or "
                    f"{MOST_UNPACKED // 2**30} GiB unpacked. Send less at once."
                )
            archive.extractall(place, [n for n in archive.namelist() if not _is_a_list(n)])

    def _drop_pointers(self) -> None:
        """A header can name any file as its voxels."""
        for file in list(self.folder.rglob("*")):
            with suppress(Refusal, OSError):  # which predicting reports
                if not all(part.resolve().is_relative_to(self.folder) for part in parts_of(file)):
                    file.unlink()
                    self.errors[self.owner(file)] = "names a data file that was not sent with it."


def _is_a_list(name: str) -> bool:
    """Whether a file would be read as a list of images, which might be anywhere."""
    return is_table(name) or name.lower().endswith(".npz")
