"""The spellings of one category, and the order of a scale's steps."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from automed.ingest.spelling import plain, whole, words

VOCABULARIES = {
    name: {word: spellings.split()[0] for spellings in pair for word in spellings.split()}
    for name, pair in {
        "sex": ("female f w woman women weiblich femme", "male m man men männlich homme"),
        "side": ("left l lt links gauche", "right r rt rechts droite"),
        "yes_no": (
            "no n false f 0 negative neg - absent nein non falsch faux falso",
            "yes y true t 1 positive pos + present ja oui si sí wahr vrai verdadero",
        ),
    }.items()
}
"""Pairs of opposites: the usual word for each of their spellings."""
_MOST_OTHERS = 2
_ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4, "v": 5, "vi": 6}
_STEP = r"(\d|10|iv|vi?|i{1,3})([abc]?)"
_SCALES = r"[a-z]{1,4}rads|grade|stage|category|cat|class|score|level|type"


@lru_cache(maxsize=2**16)
def spelling_of(cell: str) -> str:
    """A cell without what typing changes: case, spaces, a hyphen or _ in a word, and 5.0 for 5."""
    text = whole(unicodedata.normalize("NFKC", cell).strip()).casefold()
    text = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])|(?<=\d)[-_](?=[^\W\d])|_", "", text)
    text = re.sub("[–−]", "-", text).replace("≤", "<=").replace("≥", ">=")
    return re.sub(r"(?<=\d),(?=\d)", ".", "".join(text.split()).rstrip("."))


@lru_cache(maxsize=2**16)
def step_of(cell: str, name: str) -> tuple[int, str] | None:
    """A step of a short scale, such as "4a", "IIIb" or "BI-RADS 4a", in a column of this name."""
    titles = "|".join([_SCALES, *map(re.escape, (plain(name), *words(name).split()))])
    found = re.fullmatch(rf"(?:(?:{titles})[-:]?)*?0?{_STEP}(?:\.0+)?", spelling_of(cell))
    return (_ROMAN.get(found[1]) or int(found[1]), found[2]) if found else None


def vocabulary_of(spellings: Collection[str]) -> str | None:
    """The pair of opposites that a column's values are, perhaps beside "other" or "former"."""
    for name, usual in VOCABULARIES.items():
        if name == "yes_no" and "f" in spellings and "t" not in spellings:
            continue
        others = [each for each in spellings if each not in usual]
        has_both = len({usual[each] for each in spellings if each in usual}) == 2
        is_a_code = any(each.isdigit() for each in others)
        is_nearly = has_both and len(others) <= _MOST_OTHERS and not is_a_code
        if spellings and (not others or is_nearly):
            return name
    return None


def doubtful_spellings(
    vocabulary: str | None, known: Collection[str], new: Collection[str]
) -> set[str]:
    """The spellings of a new column that need not mean what the vocabulary says.

    Args:
        vocabulary: The training column's pair of opposites, if it is one.
        known: The spellings of its categories.
        new: All the spellings of the new column.
    """
    doubtful = set()
    codes = {each for each in new if each.isdigit()}
    if vocabulary and codes - {"0", "1"} and "0" not in codes:  # beside 2, 1 may be yes or no
        doubtful |= codes
    # F is female beside M, and false beside T.
    if vocabulary == "yes_no":
        is_false = "t" in new or "f" in known or "t" in known
        doubtful |= {"f"} if "m" in new or not is_false else set()
    elif vocabulary == "sex" and "t" in new:
        doubtful.add("f")
    return doubtful
