"""Thin commands over the Python API. Heavy libraries load on first use, so help is instant."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from automed.cli import catalogue, models, training
from automed.errors import NO_ROOM, AutomedError
from automed.files.folders import cache_path
from automed.text.terminal import printable

_MODULES = (training, models, catalogue)


class _UserError(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a character
            sys.stdout.reconfigure(errors="backslashreplace")
        with _tidy_termination():
            return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AutomedError as error:
            raise _UserError(str(error)) from None
        except click.UsageError as error:  # a shell's * can put any file's name in it
            raise click.UsageError(printable(error.format_message()), error.ctx) from None
        except OSError as error:
            if error.errno in NO_ROOM:
                raise _UserError(_disk_full_message(error)) from None
            if error.filename is None:
                raise
            raise _UserError(f"{error.filename}: {error.strerror}. Check the path.") from None


def _disk_full_message(error: OSError) -> str:
    if error.filename is None:
        return f"The disk is full ({error.strerror}). Free some space, then run this again."
    if Path(error.filename).resolve().is_relative_to(cache_path()):
        return (
            f"The disk is full at the cache, {cache_path()}. Nothing was damaged. Free some space "
            "(`automed cache --clear` helps) or move the cache with AUTOMED_CACHE, then run this "
            "again."
        )
    return (
        f"The disk is full, so {error.filename} could not be written ({error.strerror}). Free "
        "some space there or choose another place, then run this again."
    )


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """Let `kill`, a scheduler or a closed terminal unwind the program, which removes its drafts."""
    asked = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
    fatal = [each for each in asked if signal.getsignal(each) == signal.SIG_DFL]
    handled = fatal if threading.current_thread() is threading.main_thread() else []
    for each in handled:
        signal.signal(each, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        for each in handled:
            signal.signal(each, signal.SIG_DFL)


def _suit_memory_to_torch() -> None:
    """Collect garbage less often among its many objects, and give large tensors huge pages."""
    gc.set_threshold(30_000)
    if Path("/sys/kernel/mm/transparent_hugepage").is_dir():  # elsewhere torch would warn
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def _leave_quickly() -> None:
    """Collecting torch's objects would hold up the exit by a second.

    Some of its libraries then list them as leaks on stderr, after the last line of Python.
    """
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


@click.group(cls=_Commands, commands=[each for module in _MODULES for each in module.COMMANDS])
@click.version_option(package_name="automed")
def main() -> None:
    """Train a classifier on medical images, and learn how far its score can be trusted."""
    _suit_memory_to_torch()
    atexit.register(_leave_quickly)
