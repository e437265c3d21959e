"""The contract of a reader."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from automed.arrays import Array
from automed.errors import Refusal
from automed.plugin.component import Component
from automed.plugin.volume import Volume


class Reader(Component):
    """A format of images. Its options go under [preprocess.readers.NAME].

    Several threads call it at once. To refuse a file, raise `automed.Refusal`.
    """

    kind: ClassVar = "reader"
    suffixes: ClassVar[tuple[str, ...]] = ()
    """How its files' names end, in lower case, as in (".xyz",)."""
    holds_volumes: ClassVar[bool] = True
    """Whether one of its files usually holds several slices."""

    @abstractmethod
    def read(self, file: Path) -> Volume | Sequence[Volume]:
        """The file's image, or a volume for each of its sequences, all on one grid."""

    def format_of(self, file: Path, head: bytes) -> str | None:
        """The format's name, if the file is its own. `head` is the first 512 bytes."""
        return self.name if file.name.lower().endswith(self.suffixes) else None

    def parts(self, file: Path) -> Sequence[Path]:
        """All the files of a file's image, such as a header and its voxels. The first names it."""
        return [file]

    def attributes(self, file: Path, keywords: Collection[str]) -> Mapping[str, Any] | None:
        """The attributes in a file's header, by DICOM's keywords, if the format has such a header.

        With "Rows" it is an image. "PatientID" gives the patient, and files of one
        "SeriesInstanceUID" go to `read_series`. An outline has the "Modality" SEG or RTSTRUCT, and
        names its image in "ReferencedSeriesInstanceUID" or "FrameOfReferenceUID".
        """
        return None

    def read_series(self, files: Sequence[Path]) -> Volume:
        """The one volume that several files make, whatever their order."""
        raise Refusal("is several files that make no volume together. Give each by itself.")

    def structures(self, file: Path) -> Mapping[int, str]:
        """The names of a mask's labels, if it has any."""
        return {}

    def read_mask(self, file: Path, image: Volume, labels: Collection[int]) -> Iterable[Volume]:
        """The file as label maps, each on a grid of its own. They may overlap.

        `image` is what it marks. Of the `structures`, only those in `labels` are needed.
        """
        volumes = self.read(file)
        return [volumes] if isinstance(volumes, Volume) else volumes

    def write_mask(
        self, stem: Path, labels: Array, files: Sequence[Path], names: Sequence[str]
    ) -> Path:
        """Write a mask of the `files`' volume in this format, and give the file's path.

        The path starts with `stem`. `labels` number the `names` from 1.
        """
        raise Refusal("is in a format that automed writes no masks in.")
