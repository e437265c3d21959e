"""The findings in a line each, with those that most qualify a score first."""

import re
import textwrap
from typing import NamedTuple

from automed.targets.presenter import Results

_SHOWN, _WIDTH = 4, 78
_HEADINGS = {
    "chosen_on_test": "Chosen on the test cases",
    "shift": "Unlike the training data as a whole",
    "never_called": "A class that is never called",
    "image_split": "Patients lie on both sides",
    "shortcut": "Shortcuts to the label",
    "site_outcome": "The site predicts the outcome",
    "look_alikes": "Look-alike images",
    "unknown_patients": "Unknown patients",
    "no_likeness_network": "Look-alikes may be missed",
    "stand_in": "No patients in the table",
    "unlike_training": "Unlike the training data",
    "untested_class": "An untested class",
    "label_conflict": "Copies with different labels",
    "split_overlap": "Overlap with the training data",
    "imbalance": "Uneven classes",
    "slices": "Unread slices",
    "inferred_patients": "Inferred patients",
    "sources_in_names": "Sources in the files' names",
    "patients": "Patient ids",
    "duplicates": "Copies",
    "task": "The labels may have an order",
    "unseen_category": "Categories unseen in training",
    "associated_columns": "Other columns that go with the label",
}
"""The kinds of finding, from the weightiest."""
_LINES = {
    "image_split": "One patient may lie on both sides of the split.",
    "look_alikes": "Some images look alike and may share a patient: the score may be too high.",
    "unknown_patients": (
        "Patients are unknown: if one gave several images, the score may be too high."
    ),
    "no_likeness_network": "Look-alikes were sought by pixels alone: the score may be too high.",
    "stand_in": "The table names no patients, so rows stand in.",
    "label_conflict": "Copies of one image have different labels.",
    "split_overlap": "The training and test data overlapped, and were separated.",
    "imbalance": "The classes are uneven: read balanced accuracy, not accuracy.",
    "slices": "Not every slice was read, so a small lesion can go unseen.",
    "inferred_patients": "Patients were inferred from the files' names.",
    "sources_in_names": "The images of one source may lie on both sides of the split.",
    "patients": "Not every patient id could be checked, so one may lie on both sides.",
}
"""A finding with no line here goes by the start of its message."""
_UNLISTED = ("associated_columns", "shift", "site_outcome")
"""Kinds that do not qualify a score, or that have their own sentence on the first screen."""


class Caveat(NamedTuple):
    """All findings of one kind."""

    kind: str
    heading: str
    line: str
    places: list[int]
    """The findings' places among all."""


def of_results(results: Results) -> list[Caveat]:
    """A caveat for each kind of finding, the weightiest first."""
    places: dict[str, list[int]] = {kind: [] for kind in _HEADINGS}
    for place, finding in enumerate(results["findings"]):
        places.setdefault(finding["kind"], []).append(place)
    caveats = []
    for kind, own in places.items():
        if own and kind != "synthetic":
            heading = _HEADINGS.get(kind, kind.replace("_", " ").capitalize())
            line = _shortcuts(results) if kind == "shortcut" else _LINES.get(kind)
            start = re.split(r"(?<=[.;]) ", results["findings"][own[0]]["message"])[0]
            short = textwrap.shorten(line or start.rstrip(".;") + ".", _WIDTH, placeholder="…")
            caveats.append(Caveat(kind, heading, short, own))
    return caveats


def foremost(results: Results) -> tuple[list[Caveat], int]:
    """The caveats for the first screen, and how many more there are."""
    caveats = of_results(results)
    shown = [each for each in caveats if each.kind not in _UNLISTED][:_SHOWN]
    return shown, len(caveats) - len(shown) if shown else 0


def _shortcuts(results: Results) -> str:
    found = [each for each in results["shortcuts"] if each["found"]]
    if not found:
        return ""
    more = f", and {len(found) - 1} more" * (len(found) > 1)
    if sure := [each for each in found if each.get("source") != "unknown_column"]:
        return f"Shortcut: the label can be told from {sure[0]['name']}{more or ' alone'}."
    return f"Possible shortcut: the label goes with {found[0]['name']}{more}."
