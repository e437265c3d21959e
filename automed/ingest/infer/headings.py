"""Telling a column's role from its heading. The column's values have the last word."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, get_args

from automed.errors import AutomedError
from automed.ingest.spelling import place_of, plain, words
from automed.ingest.tables.sheets import Sheet
from automed.ingest.wording import as_setting
from automed.recipe.data import Data
from automed.text.units import split_heading

Role = Literal["path", "label", "patient", "split", "site", "mask"]
ROLES: tuple[Role, ...] = get_args(Role)
FOLDERS = "folders"
"""The value of data.label_column that takes the labels from the class folders."""

_MOST_SHOWN = 8
_IMAGE = "(image|img|scan|dicom|dcm|png|jpg|nifti|volume|xray|slice)"
_NUMBER = "(id|ids|no|nr|num|number|nummer|n[uú]mero|code|key|uid|identifier)"
_PERSON = (
    "(anon|anonymi[sz]ed|deid|unique)?"
    "(pa[tcz]i[eë]nt(e|en)?|pat|pt|subject|subj|sujet|sujeto|proband|participant|person)"
)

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
        "target|diagnosis|dx|findings?|findinglabels?|groundtruth|pathology|disease",
        "category|classid|labelid|condition|outcome|grade|y",
    ),
    "patient": (
        f"{_PERSON}{_NUMBER}|{_NUMBER}(de|del|du)?{_PERSON}",
        f"{_PERSON}|pid|mrn|medicalrecordnumber",
        f"{_PERSON}s?name",
        f"(case|record){_NUMBER}",
        f"lesion{_NUMBER}",
        f"(study|exam){_NUMBER}|studyinstanceuid",
        "case",
    ),
    "split": (
        "(data|dataset)?split(name)?|train(val|valid|validation)?test(split)?",
        "set|subset|partition|part|phase|usage|dataset|fold|mode|stage|group|cohort",
    ),
    "site": (
        f"(study|recruiting|imaging)?(hospital|cent(er|re)|institution|clinic)({_NUMBER}|name)?",
        f"(study|recruiting|imaging|clinical)?site({_NUMBER}|name)?",
    ),
    "mask": (),
}
_STUDY = (
    f"(study|exam|examination|accession|visit|session|timepoint)(instance)?({_NUMBER}|date)?"
    "|(scan|imaging|image|acquisition|mri?|ct|xray)?date"
)
_FINER = re.compile(
    rf"{_STUDY}|(series|scan|slice|frame|instance|view|side|laterality|eye|breast|knee|lesion"
    rf"|nodule|sequence|acquisition|folder)(instance)?({_NUMBER}|name|index|date|position)?"
)
_PERSONAL = "(first|last|sur|full|given|family)name|dob|.*birth.*|accession.*"
_SETTING = re.compile(
    r"\b(age|sex|gender|(fe)?male|race|ethnicity|handedness|weight|height|width|size|rows|columns|spacing"
    r"|site|hospital|cent(er|re)|institution|country|source|dataset|scanner|device|manufacturer"
    r"|vendor|model|modality|protocol|view|position|projection|side|laterality|eye|magnification"
    r"|date|time|year|visit|session|slice|frame|fold|split|batch|reader|rater|index|unnamed"
    r"|x|xmin|xmax|ymin|ymax|w|h|notes?|comments?|url|link|format|reference)\b"
)
_ACQUISITION = re.compile(
    r"\b(site|hospital|clinic|cent(er|re)|institution|department|ward|country|source|dataset"
    r"|cohort|scanner|device|machine|camera|probe|transducer|manufacturer|vendor|model|station"
    r"|modality|protocol|sequence|kernel|kvp|tesla|field strength|slice thickness|spacing|pixel"
    r"|resolution|view|projection|position|portable|magnification|stain|batch|operator"
    r"|technician|sonographer|radiographer|year|date)s?(id|name)?\b"
)
_PATIENT = re.compile(
    r"\b(age|sex|gender|race|ethnicity|bmi|\w*rads|smok\w+|menopaus\w+|symptoms?|history)\b"
    r"|\b(weight|height|size|diameter|volume|density|grade|stage|score|severity|histology|subtype)$"
)
_VERDICT = re.compile(r"\b(class|label|grade|diagnosis|disease|finding|status|stage|score)")
_KIND_OF_LABEL = re.compile(
    r"(?!.*\bpred)(.* )?(labels?|class|target|diagnosis|dx|findings?|(histo)?pathology|truth"
    r"|biopsy|histology|verdict)( (binary|final|corrected|new|old|fine|coarse|v|result))?"
    r"|(is |has )?(benign (or )?)?(malignant|malignancy|cancer|abnormal)"
)


def named_places(role: Role, sheet: Sheet, data: Data) -> dict[int, str]:
    """The columns that the settings name for a role and that a table has, by their places."""
    places: dict[int, str] = {}
    for name in data.columns_for(role):
        if len(found := place_of(name, sheet.header)) > 1:
            raise several_columns(role, found, sheet)
        places |= dict.fromkeys(found, name)
    return places


def asked_for(data: Data) -> list[str]:
    """The columns that the recipe needs from any table that has them."""
    single = [data.patient_column, data.split_column, data.site_column, data.mask_column]
    single += [data.event_column, data.start_column]
    return [*filter(None, (*single, data.case_column)), *data.where, *data.variables]


@lru_cache(maxsize=4096)
def rank(role: Role, name: str) -> int | None:
    """A heading's rank among the role's usual names, from 0 for the surest, or None."""
    key = plain(name)
    return next((at for at, usual in enumerate(_USUAL[role]) if re.fullmatch(usual, key)), None)


def roles_in(cells: Sequence[str], data: Data) -> set[Role]:
    """The roles that a row would fill, were it the header."""
    keys = {plain(cell) for cell in cells}
    return {
        role
        for role in _USUAL
        if any(plain(name) in keys for name in data.columns_for(role))
        or any(rank(role, key) is not None for key in keys)
    }


def names_patients(name: str) -> bool:
    """Whether a column is headed as one of patients, and not of their cases or studies."""
    return rank("patient", name) in (0, 1, 2)


def names_ids(name: str) -> bool:
    """Whether a column is headed as one of ids, of whatever."""
    return identifies(name) or bool(re.search(r"\bu?id$", words(name)) or name.endswith("ID"))


def names_a_study(name: str) -> bool:
    """Whether a column says which of a patient's examinations a row is about."""
    return bool(re.fullmatch(_STUDY, plain(name)))


def names_a_slice(name: str) -> bool:
    """Whether a column says which single file of a folder a row is about."""
    is_slice = re.fullmatch(f"(slice|frame|instance)({_NUMBER}|index)?", plain(name))
    return bool(is_slice) or rank("path", name) is not None


def narrows(name: str) -> bool:
    """Whether a column may say which of several images or namesakes a row is about."""
    is_role = any(rank(role, name) is not None for role in ("path", "patient", "site"))
    return is_role or bool(_FINER.fullmatch(plain(name)))


def stands_in_for_patient(name: str) -> bool:
    """Whether a column names cases, lesions or studies, of which one person may have several."""
    return bool(re.match("case|record|lesion|study|exam", plain(name)))


def identifies(name: str) -> bool:
    """Whether a column may name a file or a person, so that reports must not get it."""
    personal = re.fullmatch(_PERSONAL, plain(name))
    return bool(personal) or rank("path", name) is not None or rank("patient", name) is not None


def describes_the_setting(name: str) -> bool:
    """Whether a column is one of those on who was imaged, where and how, that are seldom labels."""
    said = words(name)
    return identifies(name) or bool(_SETTING.search(said) and not _VERDICT.search(said))


def describes_acquisition(name: str) -> bool:
    """Whether a column says where, when or how an image was taken, which can mark its pixels."""
    said = words(split_heading(name)[0])
    return bool(_ACQUISITION.search(said)) and not re.search(r"\b(age|pack|birth)\b", said)


def describes_patient(name: str) -> bool:
    """Whether a column's name shows that it describes the patient or their disease."""
    bare = split_heading(name)[0]
    return bool(_PATIENT.search(words(bare))) or named_as_labels(bare)


def named_as_labels(name: str) -> bool:
    """Whether a column has a usual name for labels, or one such as "final_diagnosis"."""
    return rank("label", name) is not None or bool(_KIND_OF_LABEL.fullmatch(words(name)))


def find_column(
    role: Role, sheet: Sheet, data: Data, *, among: Sequence[int] | None = None
) -> int | None:
    """The column that the recipe names for a role, or else the one with the surest usual name."""
    if data.columns_for(role):
        best = list(named_places(role, sheet, data))
    else:
        ranks = ranked(role, sheet, range(len(sheet.header)) if among is None else among)
        best = [at for at, r in ranks.items() if r == min(ranks.values())]
    if len(best) > 1:
        raise several_columns(role, best, sheet)
    return best[0] if best else None


def ranked(role: Role, sheet: Sheet, columns: Sequence[int]) -> dict[int, int]:
    """The rank of each of some columns that has a usual name for the role."""
    return {at: r for at in columns if (r := rank(role, sheet.header[at])) is not None}


def several_columns(role: Role, columns: Sequence[int], sheet: Sheet) -> AutomedError:
    """The refusal to guess among columns."""
    names = [sheet.header[at] for at in columns]
    start = f"{sheet} has several columns that could hold the {role}."
    if len(set(names)) < len(names):
        return AutomedError(f'{start} Two are called "{names[0]}". Give them different names.')
    return AutomedError(f"{start} {choose_among(role, names)}")


def choose_among(role: Role, names: Sequence[str]) -> str:
    """The setting that picks each of some columns."""
    settings = [as_setting(f"{role}_column", name) for name in names[:_MOST_SHOWN]]
    more = f", or another of {len(names)}" * (len(names) > _MOST_SHOWN)
    return f"Set {' or '.join(settings)}{more}."
