"""The errors that a user can mend, and the wording that they share."""

import difflib
import errno
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""The numbers of an `OSError` that says a file did not fit."""


class AutomedError(Exception):
    """A mistake in the user's input. The message names the thing, the cause and the fix."""


class UnreadableImage(AutomedError):
    """A file that should hold an image does not give one. The message names the file."""


class Refusal(Exception):
    """Why a file gives no image, in words that follow its name, such as "is cut short."."""

    @classmethod
    @contextmanager
    def of(cls, start: str) -> Iterator[None]:
        """Turn any failure to read into a refusal, after some words. Decoders raise every type."""
        try:
            yield
        except (ImportError, AutomedError):
            raise
        except Exception as error:
            raise cls(f"{start} {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "is missing: there is no such file."
    if isinstance(error, MemoryError):
        return "needs more memory to decode than is free. Scale it down, or free some memory."
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror}."
    words = re.split(r"\.\s|\.$| - |\n", str(error))[0] or type(error).__name__
    return f"is truncated or damaged ({words}). Copy or export it again."


@contextmanager
def failures_named(name: str) -> Iterator[None]:
    """Turn any failure to read into an `UnreadableImage`."""
    try:
        with Refusal.of(name):
            yield
    except Refusal as refusal:
        raise UnreadableImage(str(refusal)) from refusal.__cause__


class TooFewGroups(AutomedError):
    """A class cannot be split without dividing a patient."""


class Diverged(AutomedError):
    """Training gave a loss or features that are not numbers."""


class UnusableCache(AutomedError):
    """The cache's folder cannot be made, written or locked."""

    def __init__(self, folder: object, cause: object) -> None:
        super().__init__(folder, cause)

    def __str__(self) -> str:
        folder, cause = self.args
        return (
            f"The cache in {folder} cannot be used: {cause}. Set AUTOMED_CACHE to a folder that "
            "you can write to, such as one on a local disk."
        )


class TooShort(AutomedError):
    """A time budget that not even the first model fits in."""

    def __init__(self, minutes: float, needed: float) -> None:
        enough = math.ceil(11 * needed) / 10
        super().__init__(
            f"{minutes:g} minutes is too short: on this machine even the first model needs about "
            f"{enough:g}. Give it at least that, as in --minutes {enough:g}."
        )


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name or, if none is near, all of them."""
    names = sorted(known)
    if near := difflib.get_close_matches(given.lower(), names, n=1):
        return f'Did you mean "{near[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "There are none."
