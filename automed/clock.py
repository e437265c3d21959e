"""Where a run's time goes, and how much is left."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

STEPS = (
    "download",
    "read",
    "audit",
    "pretrain",
    "train",
    "compile",
    "embed",
    "select",
    "classify",
    "report",
)


class OutOfTime(Exception):
    """Work went on past the clock's deadline."""


class Clock:
    """Wall time by step. A step inside another is not counted twice."""

    def __init__(self) -> None:
        self.deadline = math.inf
        """A value of `elapsed` past which `check` raises."""
        self._started = time.monotonic()
        self._seconds = dict.fromkeys(STEPS, 0.0)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Count the time inside toward a step."""
        began, counted = time.monotonic(), sum(self._seconds.values())
        try:
            yield
        finally:
            inner = sum(self._seconds.values()) - counted
            self._seconds[name] += time.monotonic() - began - inner

    @property
    def elapsed(self) -> float:
        """Seconds since the start, downloads aside."""
        return time.monotonic() - self._started - self._seconds["download"]

    def check(self) -> None:
        """Long loops call this, so that a trial cannot overrun a time budget."""
        if self.elapsed > self.deadline:
            raise OutOfTime("It ran out of time.")

    def seconds(self) -> dict[str, float]:
        """Each step's time, and the total."""
        every = self._seconds | {"total": time.monotonic() - self._started}
        return {name: round(seconds, 3) for name, seconds in every.items()}
