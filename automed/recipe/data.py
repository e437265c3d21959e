"""The tables that say where the images are and how to read them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pydantic

from automed.plugin.options import Options
from automed.plugin.reader import Reader

WindowName = Literal["lung", "mediastinum", "abdomen", "liver", "brain", "stroke", "bone"]
Window = WindowName | tuple[float, pydantic.PositiveFloat]
WINDOWS: dict[str, tuple[float, float]] = {
    "lung": (-600, 1500),
    "mediastinum": (50, 350),
    "abdomen": (40, 400),
    "liver": (30, 150),
    "brain": (40, 80),
    "stroke": (40, 40),
    "bone": (400, 1800),
}


def _listed(given: object) -> object:
    return [given] if isinstance(given, str | int | float) else given


def _as_names(given: object) -> list[str]:
    return list(map(str, given if isinstance(given, list | tuple) else [given]))


Item = TypeVar("Item")
OneOrMany = Annotated[tuple[Item, ...], pydantic.BeforeValidator(_listed)]
Names = Annotated[tuple[str, ...], pydantic.BeforeValidator(_as_names)]
"""One value or a list of them, with numbers taken as text."""


class Data(Options):
    """Where the images, labels and patients come from."""

    source: Literal["demo", "sars-cov-2-ct", "cxr-420"] | Path | tuple[Path, ...] = "demo"
    """A folder, a table of labels, a manifest, a MedMNIST file, or the name of a known set. Each
    of a list of paths is a site."""
    images: Path | None = None
    """The folder that a table's paths start from, if not the table's own."""
    path_column: str | tuple[str, ...] | None = None
    """The table's column that names the images, or a list of columns for named views."""
    join: dict[str, str] = pydantic.Field(default_factory=dict)
    """The columns that together name a row's images, and how each does, as in
    { patient = "PatientID", eye = "name" }."""
    label_column: str | tuple[str, ...] | None = None
    """The table's column of labels, a list with a yes-or-no column for each label, or "folders"
    for the names of the class folders. For survival, the time or date at which follow-up ended."""
    event_column: str | None = None
    """For survival: whether follow-up ended in the event, or its date and else a blank."""
    start_column: str | None = None
    """For survival by dates: the column of the dates from which time is counted."""
    mask_column: str | None = None
    """The table's column that names the masks, if its name or values do not show which."""
    case: str = "auto"
    """The unit of one prediction: "image", "patient", or a column whose values are cases.
    "auto" is a volume, a DICOM series or a table's row, where it has one label."""
    patient_column: str | None = None
    """The table's column of patient ids, if its name is not a usual one."""
    split_column: str | None = None
    """The table's column of train, validation and test, if its name is not a usual one."""
    site_column: str | None = None
    """The table's column of hospitals, if its name is not a usual one. "none" reads no sites."""
    patient_pattern: str | None = None
    """A regular expression that finds the patient in a path: its first group, else its match.
    By default one is inferred where the paths allow it. "none" reads no patient from them."""
    labels: dict[str, str | Literal[False]] = pydantic.Field(default_factory=dict)
    """New names for labels, or false to drop one. "" is a blank label, and "*" any other."""
    where: dict[str, Names] = pydantic.Field(default_factory=dict)
    """Keep only the rows with one of these values in each column, as in { view = ["PA"] }, or the
    DICOM series with them in their headers, as in { SeriesDescription = ["*t2*"] }."""
    variables: OneOrMany[str] = ()
    """The table's columns that the model may use beside the images, such as ["age", "sex"]."""
    task: Literal[
        "auto", "classes", "multi_label", "ordinal", "regression", "survival", "segmentation"
    ] = "auto"
    """"auto" reads lists such as A|B as several labels, numbers of more than 20 values as
    regression, a time beside an event as survival, masks with no labels as segmentation, and all
    else as classes."""
    order: tuple[str, ...] = ()
    """The order of grades that are words, from the lowest."""
    positive: str | None = pydantic.Field(None, coerce_numbers_to_str=True)
    """The class, of two, that sensitivity is about. By default, the one not named normal."""
    exclude: OneOrMany[str] = ()
    """Patterns of files and folders to leave out, such as "*_mask.png"."""
    skip_unreadable: bool = False
    """Go on without broken or missing images, and list them. In `evaluate`, also without cases
    whose variables the model cannot read."""
    check_units: bool = True
    """With a saved model, stop if a variable or a measured label is on another scale than in
    training, as centimetres are for millimetres."""

    @property
    def views(self) -> tuple[str, ...]:
        """The names of the cases' views, if they have any."""
        named = isinstance(self.path_column, tuple) and self.case != "image"
        return tuple(self.path_column or ()) if named else ()

    @property
    def segments(self) -> bool:
        """Whether the masks are the answer."""
        return self.task == "segmentation"

    @property
    def paths(self) -> tuple[Path, ...]:
        """The sources that are files or folders."""
        sources = self.source if isinstance(self.source, tuple) else [self.source]
        return tuple(each for each in sources if isinstance(each, Path))

    @property
    def pattern(self) -> str | None:
        """The regular expression for patients in paths, if one is given."""
        return None if self.patient_pattern in ("", "none") else self.patient_pattern

    def columns_for(self, role: str) -> tuple[str, ...]:
        """The columns that a setting such as `label_column` names."""
        given = getattr(self, f"{role}_column") or ()
        return (given,) if isinstance(given, str) else given

    @property
    def case_column(self) -> str | None:
        """The column whose values are cases, if there is one."""
        return None if self.case in ("auto", "image", "patient") else self.case

    @pydantic.field_validator("path_column", "label_column", mode="before")
    @classmethod
    def _distinct_columns(cls, given: object) -> object:
        if not isinstance(given, list | tuple):
            return given
        names = list(map(str, given))
        if len({name.casefold() for name in names}) < len(names):
            raise ValueError("names a column twice.")
        return names if len(names) > 1 else next(iter(names), None)

    @pydantic.field_validator("patient_pattern", "join")
    @classmethod
    def _compiles(cls, given: Any) -> Any:
        try:
            for pattern in given.values() if isinstance(given, dict) else [given or ""]:
                re.compile(pattern)
        except re.error as error:
            raise ValueError(f"is not a regular expression: {error}.") from None
        return given

    @pydantic.field_validator("labels", mode="before")
    @classmethod
    def _names_or_false(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for old, new in given.items():
            if new is True or not isinstance(new, str | int | float) or not str(new).strip():
                raise ValueError(f'needs a name in quotes for "{old}", or false to drop it.')
        return {str(old): new if new is False else str(new) for old, new in given.items()}


class Preprocess(Options):
    """The preprocessing of every image, in training and in prediction alike."""

    window: Window | dict[str, Window] | None = None
    """A CT window's name, or [centre, width], which also applies to PET and 16-bit pictures. Named
    views may each have their own, as in { chest = "lung", pet = [5, 10] }."""
    scale: Literal["study", "image", "extremes"] = "study"
    """How black and white are set without a window. With "study", CT, PET and 16-bit pictures share
    a scale. With "image", each has its own. "extremes" takes each one's lowest and highest value,
    and any volume with values like those of fat for CT."""
    scales: dict[str, tuple[float, float]] = pydantic.Field(default_factory=dict)
    """Black and white for each kind of value, as in { CT = [-1024, 2048] }. A run fits them."""
    modality: Literal["CT", "MR", "PT"] | None = None
    """The modality of files that name none, such as NIfTI. By default their values tell."""
    planes: Literal["one", "three", "axial", "coronal", "sagittal"] = "one"
    """A volume is cut in the "one" plane that was acquired, in all "three", or in a named one."""
    slices: Literal["all"] | pydantic.PositiveInt = "all"
    """Every slice of a volume, or how many evenly spaced ones stand for it."""
    crop: Literal["none", "mask"] = "none"
    """With "mask", show only a square around the region that each image's masks mark."""
    margin: float = pydantic.Field(0.25, ge=0, le=5)
    """The margin that a crop adds on each side of the marked region, as a share of its size."""
    structures: Names = ()
    """The names or numbers of the masks' structures to use, as in ["GTV*"]. By default all."""
    grey: bool = False
    """Convert colour to grey."""
    clahe: bool = False
    """Equalise contrast locally (CLAHE)."""
    flips: bool = False
    """Pool each image's features with those of its mirror image."""
    orientation: Literal["hung", "nearest_axes"] = "hung"
    """With "nearest_axes", volumes are cut axially and oblong pixels are left as they are."""
    clip_ct: Literal["always", "if_padded"] = "always"
    """When a CT's own scale is held between air and the densest bone."""
    readers: dict[str, dict[str, Any]] = pydantic.Field(default_factory=dict)
    """Options for readers by their names, as in { video = { most_frames = 32 } }."""

    @property
    def reading(self) -> "Preprocess":
        """Just the options that rendering a file depends on."""
        return self.model_copy(update={"grey": False, "clahe": False, "flips": False})

    @property
    def shares_a_scale(self) -> bool:
        """Whether a grey means the same in every image."""
        return bool(self.scales or self.window)

    @property
    def plain(self) -> "Preprocess":
        """The defaults, with just the options that say what the files hold."""
        return Preprocess(modality=self.modality).model_copy(update={"readers": self.readers})

    def for_views(self, names: Mapping[str, str]) -> "Preprocess":
        """The preprocessing for data in which the views have other `names`."""
        scales = {}
        for key, ends in self.scales.items():
            view, mark, kind = key.rpartition(": ")
            scales[names.get(view, view) + mark + kind] = ends
        window = self.window
        if isinstance(window, dict):
            window = {names.get(view, view): each for view, each in window.items()}
        return self.model_copy(update={"window": window, "scales": scales})

    @pydantic.field_validator("readers")
    @classmethod
    def _known(cls, given: dict[str, dict[str, Any]], info: pydantic.ValidationInfo) -> Any:
        for name, options in given.items():
            Reader.model_validate({"use": name} | options, context=info.context)
        return given
