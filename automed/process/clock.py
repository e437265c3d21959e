"""A run's clock: the time of each step, and the time left."""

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
    "pool",
    "select",
    "classify",
    "outline",
    "report",
)
_LAG = 0.15
"""How far learning may fall behind before it is hurried, since its first steps are slow."""


class OutOfTime(Exception):
    """Work went on past the clock's deadline."""


class Clock:
    """Wall time by step. A step inside another is not counted twice."""

    def __init__(self) -> None:
        self.deadline = math.inf
        """A value of `elapsed` past which `check` raises."""
        self.time_to_learn = math.inf
        """The seconds that the loops over `paced` may still take."""
        self.hurries = 0
        """How many of their steps have been hurried."""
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

    def paced(self, steps: int, first: int = 0) -> Iterator[float]:
        """How far each of some training steps lies from 0 to 1, from the `first` on.

        If they would take too long, it runs ahead and leaves the last ones out. A learning rate
        that follows it has then still decayed, so the work gives a sound model.
        """
        began, allowed, start = self.elapsed, max(self.time_to_learn, 1e-9), first / steps
        for step in range(first, steps):
            spent, done = self.elapsed - began, (step + 0.5) / steps
            self.time_to_learn = allowed - spent
            due = start + (1 - start) * (spent / allowed - _LAG) / (1 - _LAG)
            if step > first and due > done:
                done, self.hurries = due, self.hurries + 1
            if done >= 1:
                return
            yield done

    def seconds(self) -> dict[str, float]:
        """Each step's time, and the total."""
        every = self._seconds | {"total": time.monotonic() - self._started}
        return {name: round(seconds, 3) for name, seconds in every.items()}
