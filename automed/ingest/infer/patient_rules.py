"""The ways in which paths name patients, each as a regular expression that users can keep.

An expression matches from the start of a path, has one group, and holds no id and no quote.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from automed.ingest.paths import WITHIN

_FOLDERS = r"(?:.*/)?"
_GAP = r"[-_ .]"
_TOKEN = r"[^-_ ./]+"
_SIDE = r"(?:left|right|od|os|l|r)"
_MOST_TOKENS = 6

_WORD = r"(?:patient|person|subject|participant|subj|pat|pid|pt|sub)(?:[-_ ]?id)?"
_ID = r"(?:[-_ ][a-f\d]{8,}|[-_ ][a-z]*\d+|[-_ #]*\d+)"


@dataclass(frozen=True)
class Rule:
    """One way to read a patient from a path."""

    expression: str
    description: str

    def ids(self, paths: Sequence[str]) -> list[str | None]:
        """The id in each path that has one, in lower case."""
        match = re.compile(self.expression, re.IGNORECASE).match
        return [found[1].casefold() if (found := match(path)) else None for path in paths]


_BY_WORD = "a word such as patient, and the id after it"
WORDS = (
    Rule(r"(?:.*?[/_])??(sub-[a-z\d]+)[/_.]", "the label after sub-"),
    Rule(rf".*?(?<![a-z])({_WORD}{_ID})", _BY_WORD),
    Rule(rf".*(?<![a-z])({_WORD}{_ID})", _BY_WORD),  # the first may be the whole set's folder
)
_BY_SIDE = "the name that a left and a right image share"
TWINS = (
    Rule(rf"{_FOLDERS}([^/]+?)(?:{_GAP}+|(?<=\d)){_SIDE}(?:eye)?(?![a-z])[^/]*$", _BY_SIDE),
    Rule(
        rf"(?:.*[-_ /])?{_SIDE}(?:{_GAP}?eye)?[-_ /]?(?<![a-z](?=[a-z]))([^/\d]*\d+)[^/]*$",
        _BY_SIDE,
    ),
)
SIDE_WORD = re.compile(rf"(?<![a-z])({_SIDE})(?:eye)?(?![a-z])", re.IGNORECASE)
NUMBERED_PERSON = re.compile(
    r"(?<![a-z])(?:p|pt|pat|patient|sub|subj|subject|case|id)[-_ ]*0*(\d+)", re.IGNORECASE
)
AUGMENTED = Rule(
    rf"{_FOLDERS}([^/]+?)\.rf\.[^/]+$", "the name of the picture that augmented copies come from"
)


def folder(depth: int) -> Rule:
    """The folder that has `depth` others above it."""
    return Rule(rf"{_skipping(depth)}([^/]+)/", "a folder for each")


def beginnings() -> Iterator[Rule]:
    """The file's name up to one of its numbers, or without its last parts."""
    for count in range(1, _MOST_TOKENS + 1):
        yield Rule(
            rf"{_FOLDERS}((?:[^/\d]*\d++){{{count}}})[^/]*$",
            "the file's name up to a number, which similar images share",
        )
    for count in range(2, _MOST_TOKENS + 1):  # the suffix is one of them
        yield Rule(
            rf"{_FOLDERS}([^/]+?)(?:{_GAP}+{_TOKEN}){{1,{count}}}$",
            "the start of the file's name, which similar images share",
        )


def endings() -> Iterator[Rule]:
    """The file's name without its first parts."""
    for count in range(1, _MOST_TOKENS):
        yield Rule(
            rf"{_FOLDERS}(?:{_TOKEN}{_GAP}+){{{count}}}([^/]+)\.[^/]+$",
            "the end of the file's name, which similar images share",
        )


def pattern_of(rules: Sequence[Rule], within: range = range(0)) -> str:
    """A data.patient_pattern that tries the rules in turn. `within` gives depths of folders."""
    scope = rf"(?:(?={_skipping(within.start)}(?P<{WITHIN}>{_skipping(len(within))})))?"
    either = "|".join(rule.expression for rule in rules)
    return "(?i)^" + (scope if within else "") + (f"(?:{either})" if len(rules) > 1 else either)


def _skipping(folders: int) -> str:
    return "[^/]+/" * folders
