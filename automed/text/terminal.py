"""Showing users' text on a terminal, which would obey the control characters in it."""

import re

# Controls other than tab and newline, overrides of direction, and file names' undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with each control character spelt out, as Python would write it."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
