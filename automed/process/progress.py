"""Notes and progress bars, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from automed.text.terminal import printable

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LOG_LINES = 20


def note(message: str) -> None:
    """Tell the user what is going on."""
    _console.print(printable(message))


def silence() -> None:
    """Show no more notes or bars, as a server must not for every request."""
    _console.quiet = True


def duration(seconds: float) -> str:
    """A length of time, in the unit that suits it."""
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time remaining. Call what it yields with each amount of work done.

    Where stderr is a file, a line now and then takes the bar's place.
    """
    if not (_console.is_terminal or _console.is_jupyter):
        yield _log_lines(title, total)
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    with Progress(
        *columns,
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
        speed_estimate_period=3600,  # one step can take minutes
    ) as bar:
        task = bar.add_task(printable(title), total=total)
        bar.advance(task, 0)  # rich times from the first advance
        yield lambda amount: bar.advance(task, amount)


def _log_lines(title: str, total: int) -> Callable[[int], None]:
    started = last_logged = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, last_logged
        done += amount
        now = time.monotonic()
        if now - last_logged > _SECONDS_BETWEEN_LOG_LINES and 0 < done < total:
            last_logged = now
            left = duration((now - started) * (total - done) / done)
            note(f"{title}: {done}/{total}, {left} remaining")

    return advance
