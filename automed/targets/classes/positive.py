"""Choosing which of two classes is the disease."""

import re
from collections.abc import Sequence

from automed.errors import AutomedError, suggestion

_NEGATIVE = re.compile(
    r"(.*[\W_])?((no|not|without)([\W_].*)?|non.*)|.*(\b|_)(normal|healthy|negative|neg|benign|controls?|clear"
    r"|absent|uninfected|false)(\b|_).*|0|notumou?r|nofinding",
    re.IGNORECASE,
)
_NOT_NORMAL = re.compile(r"(non?|not)[\W_]*(normal|healthy|benign)", re.IGNORECASE)


def positive_class(classes: Sequence[str], chosen: str | None) -> int | None:
    """The positive of two classes: the chosen, else one not named like "normal", else the last."""
    if chosen is not None and chosen not in classes:
        raise AutomedError(f'[data] positive "{chosen}" is no class. {suggestion(chosen, classes)}')
    if chosen is not None and len(classes) != 2:
        raise AutomedError(f"[data] positive is for two classes, and there are {len(classes)}.")
    if len(classes) != 2:
        return None
    if chosen is not None:
        return classes.index(chosen)
    negative = [bool(_NEGATIVE.fullmatch(n) and not _NOT_NORMAL.search(n)) for n in classes]
    return 0 if negative == [False, True] else 1
