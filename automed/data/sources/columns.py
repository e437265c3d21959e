"""Which column of a table holds the path, the label, the patient and the split."""

import re
from collections.abc import Sequence
from typing import Literal

from automed.errors import AutomedError, suggestion
from automed.recipe.data import Data

Role = Literal["path", "label", "patient", "split"]

_IMAGE = "(image|img|scan|dicom|dcm|png|jpg|nifti|volume|xray|slice)"
_NUMBER = "(id|ids|no|nr|num|number|code|key|uid|identifier)"
_PERSON = "(anon|anonymi[sz]ed|deid|unique)?(patient|pat|pt|subject|subj|participant|person)"

# For each role, the usual names from the surest to the least sure.
_USUAL: dict[Role, tuple[str, ...]] = {
    "path": (
        f"{_IMAGE}?(file|relative|rel|full)?paths?",
        f"{_IMAGE}?file(name)?s?|fname",
        f"{_IMAGE}(s|name)?",
        f"({_IMAGE}|file)(id|index)|sopinstanceuid",
        "id|idcode|name",
    ),
    "label": (
        "labels?",
        "class|classname|classlabel|labelname",
        "target|category|diagnosis|dx|findings?|findinglabels?|groundtruth|pathology|disease",
        "classid|labelid|condition|outcome|grade|y",
    ),
    "patient": (
        f"{_PERSON}{_NUMBER}",
        f"{_PERSON}|pid|mrn|medicalrecordnumber",
        f"{_PERSON}s?name",
        f"case{_NUMBER}",
        f"lesion{_NUMBER}",
        f"(study|exam){_NUMBER}|studyinstanceuid",
        "case",
    ),
    "split": (
        "(data|dataset)?split(name)?|train(val|valid|validation)?test(split)?",
        "set|subset|partition|part|phase|usage|dataset|fold|mode|stage|group|cohort",
    ),
}
_PERSONAL = "(first|last|sur|full|given|family)name|dob|.*birth.*|accession.*"


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def named(role: Role, data: Data) -> str | None:
    """The column that the recipe names for a role."""
    return getattr(data, f"{role}_column")


def rank(role: Role, name: str) -> int | None:
    """How sure a usual name for the role this is, from 0, or None if it is not one."""
    key = plain(name)
    return next((at for at, usual in enumerate(_USUAL[role]) if re.fullmatch(usual, key)), None)


def roles_in(cells: Sequence[str], data: Data) -> set[Role]:
    """The roles that a row would fill, were it the header."""
    keys = {plain(cell) for cell in cells}
    return {
        role
        for role in _USUAL
        if ((name := named(role, data)) is not None and plain(name) in keys)
        or any(rank(role, key) is not None for key in keys)
    }


def stands_in_for_patient(name: str) -> bool:
    """Whether a column names cases, lesions or studies, of which one person may have several."""
    return bool(re.match("case|lesion|study|exam", plain(name)))


def identifies(name: str) -> bool:
    """Whether a column may name a file or a person, so that reports must not get it."""
    personal = re.fullmatch(_PERSONAL, plain(name))
    return bool(personal) or rank("path", name) is not None or rank("patient", name) is not None


def find_column(role: Role, header: Sequence[str], data: Data, table: str) -> int | None:
    """The place of the role's column. An empty name in `header` is never chosen."""
    if (name := named(role, data)) is not None:
        best = [at for at, cell in enumerate(header) if cell == name] or [
            at for at, cell in enumerate(header) if cell and plain(cell) == plain(name)
        ]
        if not best:
            raise AutomedError(
                f'{table} has no column "{name}", which data.{role}_column names. '
                + suggestion(name, filter(None, header))
            )
    else:
        ranks = {at: r for at, cell in enumerate(header) if (r := rank(role, cell)) is not None}
        best = [at for at, r in ranks.items() if r == min(ranks.values())]
    if len(best) > 1:
        rivals = " and ".join(f'"{header[at]}"' for at in best)
        raise AutomedError(
            f"{table} has several columns that could hold the {role}: {rivals}. Give them "
            f"different names, and name one with data.{role}_column."
        )
    return best[0] if best else None
