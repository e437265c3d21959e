"""The HTTP API's requests and replies. The OpenAPI description is made from these."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Action = Literal["keep", "change", "exclude"]


class Message(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, extra="forbid")


class Variable(Message):
    """A clinical variable that the model takes."""

    name: str
    unit: str | None
    categories: list[str] | None
    """Null for a number."""


class About(Message):
    """The run and its model."""

    name: str
    task: str
    classes: list[str]
    rule: str
    """How `predicted` follows from the outputs, such as by a threshold."""
    synthetic: bool
    """Whether the model was trained on drawn scans."""
    variables: list[Variable]
    views: list[str]
    """The named views that a case has."""
    several_images: bool
    """Whether a case may have several files, so that `details` should name it."""
    needs_masks: bool
    """Whether each image needs its mask beside it, named as in `7_mask.png`."""
    pages: list[str]
    """The report's pages, under `run/`."""
    most_files: int
    most_bytes: int


class Details(Message):
    """The case, view and variables of one uploaded file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    case: str = ""
    """Files with the same name here are one case."""
    view: str = ""
    variables: dict[str, str] = {}


class Frame(Message):
    """One image or slice, as data URLs."""

    number: int
    """The place among the case's images and slices, from 1."""
    plain: str
    marked: str | None
    """The same under a map or an outline, if it has one."""


class Pictures(Message):
    """Evenly spaced images or slices of a case."""

    frames: list[Frame]
    key: int
    """The number of the deciding one."""
    total: int


class Case(Message):
    """The answer for one case."""

    row: dict[str, Any]
    """The case's row of `automed predict`. A case with an `error` has no answer."""
    pictures: Pictures | None


class Predictions(Message):
    """The answers for one request."""

    cases: list[Case]
    shift: str | None
    """A warning, if the cases as a whole differ from the training data."""
    table: str
    """All rows, as CSV."""
    masks: str | None
    """For a model that outlines, a ZIP archive in base64."""


class Progress(Message):
    """A request's progress. `total` is 0 while it waits, or its files are being listed."""

    done: int = 0
    total: int = 0


class Answer(Message):
    """A reviewer's decision."""

    action: Action
    label: str = ""
    """For `change`, as a manifest writes it."""


class ReviewState(Message):
    """The whole review."""

    actions: list[Action | None]
    """For each case, from the most doubted."""


class ReviewCase(Message):
    """One case of the review."""

    path: str
    label: str
    answer: Answer | None
    opinion: str | None
    """The model's, which is given only once the case has an answer."""
    revised: bool
    """Whether the answer was changed after that."""
