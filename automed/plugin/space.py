"""The ranges that a search draws settings from."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pydantic

from automed.arrays import Array
from automed.plugin.options import Options, describe

Settings = dict[str, Any]
"""Values for dotted recipe keys."""


class Range(Options):
    """`{low, high}`, which is of whole numbers if both ends are, or a list of choices."""

    low: int | float | None = None
    """The least value."""
    high: int | float | None = None
    """The greatest value."""
    log: bool = False
    """Spread the values evenly over orders of magnitude."""
    choices: tuple[Any, ...] | None = None
    """The values to choose among."""
    when: dict[str, Any] | None = None
    """Searched keys and the value, or list of values, that each must have for this to apply."""

    @classmethod
    def _from_table(cls, given: Any, validate: Callable[[Any], Self], context: Any) -> Self:
        table = {"choices": given} if isinstance(given, list | tuple) else given
        return super()._from_table(table, validate, context)

    @pydantic.model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.choices is not None:
            if not self.choices or self.low is not None or self.high is not None:
                raise ValueError("needs either some choices, or low and high.")
        elif self.low is None or self.high is None or self.low > self.high:
            raise ValueError("needs low and high, with low no greater than high.")
        elif self.log and self.low <= 0:
            raise ValueError("is on a log scale, so low must be above 0.")
        return self

    @property
    def whole(self) -> bool:
        """Whether the values are whole numbers."""
        return isinstance(self.low, int) and isinstance(self.high, int)

    def value(self, position: float) -> Any:
        """The value at a position from 0 to 1. Each choice or whole number has an equal share."""
        if self.choices:
            return self.choices[min(int(position * len(self.choices)), len(self.choices) - 1)]
        start, end = self._ends()
        value = start + float(position) * (end - start)
        value = math.exp(value) if self.log else value
        assert self.low is not None and self.high is not None
        value = min(max(value, self.low), self.high)
        return round(value) if self.whole else float(value)

    def position(self, value: Any) -> float:
        """The reverse of `value`."""
        if self.choices:
            return (self.choices.index(value) + 0.5) / len(self.choices)
        start, end = self._ends()
        value = math.log(value) if self.log else value
        return (value - start) / (end - start) if end > start else 0.5

    def holds(self, value: Any) -> bool:
        """Whether the value lies within this range."""
        return value in self.choices if self.choices else self.low <= value <= self.high

    def _ends(self) -> tuple[float, float]:
        assert self.low is not None and self.high is not None
        margin = 0.5 if self.whole else 0
        low, high = self.low - margin, self.high + margin
        return (math.log(low), math.log(high)) if self.log else (low, high)

    def applies(self, settings: Settings) -> bool:
        """Whether the other settings meet this range's `when`."""
        return all(
            settings.get(key) in (wanted if isinstance(wanted, list) else [wanted])
            for key, wanted in (self.when or {}).items()
        )


class Space(dict[str, Range]):
    """Ranges by dotted key, seen as a unit cube."""

    combine: Mapping[str, str] = {}
    """For some keys, the component that can hold several of their choices as its `members`."""

    def combined(self, key: str, choices: Sequence[Any]) -> Any:
        """The value that stands for several of a key's choices together, or for a single one."""
        if len(choices) == 1:
            return choices[0]
        return {"use": self.combine[key], "members": list(choices)}

    def in_brief(self, settings: Settings) -> str:
        """Settings in as few words as tell them from the others in this space."""

        def short(value: Any, choices: Sequence[Any]) -> Any:
            if not isinstance(value, Mapping) or "use" not in value:
                return value
            if value not in choices and "members" in value:
                return {**value, "members": [short(each, choices) for each in value["members"]]}
            named = [{"use": each} if isinstance(each, str) else each for each in choices]
            alike = (e for e in named if isinstance(e, dict) and e.get("use") == value["use"])
            first = next(alike, {})
            own = {name: each for name, each in value.items() if each != first.get(name)}
            return {"use": value["use"], **own} if own or value == first else value

        choices = {key: each.choices or () for key, each in self.items()}
        varied = {k: v for k, v in settings.items() if choices.get(k) != (v,)} or settings
        return describe({key: short(value, choices.get(key, ())) for key, value in varied.items()})

    def settings(self, point: Sequence[float] | Array) -> Settings:
        """The settings at a point of the cube, without those whose `when` is not met."""
        drawn = {key: self[key].value(at) for key, at in zip(self, point, strict=True)}
        return {key: value for key, value in drawn.items() if self[key].applies(drawn)}

    def point(self, settings: Mapping[str, Any]) -> Array:
        """The reverse of `settings`. A key that is absent lies in the middle."""
        places = [self[key].position(settings[key]) if key in settings else 0.5 for key in self]
        return np.array(places)

    def holds(self, settings: Mapping[str, Any]) -> bool:
        """Whether the settings lie within these ranges, or combine choices that do."""

        def inside(key: str, value: Any) -> bool:
            members = value.get("members", ()) if isinstance(value, Mapping) else ()
            if len(members) > 1 and key in self.combine and value == self.combined(key, members):
                return self[key].holds(value) or all(map(self[key].holds, members))
            return self[key].holds(value)

        return all(key in self and inside(key, value) for key, value in settings.items())

    def sample(self, rng: np.random.Generator) -> Settings:
        """Settings drawn evenly."""
        return self.settings(rng.random(len(self)))
