"""The search behind `automed fit`: few trials, each planned from its cost on this machine."""

from collections.abc import Iterator
from typing import Any, ClassVar

import pydantic

import automed
from automed import Proposal, Search, Settings


class Planner(automed.Optimizer):
    """Get an early answer, add and combine backbones, then try each other setting on them.

    It never looks at a score, so every outer fold tries the same candidates. The space lists
    choices, the most promising first, and the first choice of each key is where the search starts.
    """

    name = "planner"
    plans_time: ClassVar[bool] = True
    main: str = "backbone"
    """The key whose choices are tried first. Its first is a cheap one, for the early answer."""
    fidelity: str = "backbone.size"
    """The key that trades time for accuracy. Its choices run from costly to cheap."""
    backbones: pydantic.PositiveInt = 2
    """How many of the main choices, after the cheap one, the fidelity must leave time for."""
    share: float = pydantic.Field(0.85, gt=0, le=1)
    """The most of the time left that they may take."""

    def propose(self, search: Search) -> Proposal | None:
        """The first idea that is new and that there is time for."""
        plan = _Plan(self, search)
        if not search.history:
            return Proposal(plan.settings(plan.mains[:1], plan.levels[-1]), "early answer")
        ideas = (idea for idea in plan.ideas() if not search.has_tried(idea.settings))
        return next((each for each in ideas if plan.affords(each.settings)), None)


class _Plan:
    """The planner's ideas at one point of a search."""

    def __init__(self, planner: Planner, search: Search) -> None:
        self.planner, self.search = planner, search
        self.choices = {key: _choices(each) for key, each in search.space.items()}
        self.mains = self.choices.get(planner.main, [None])
        self.levels = self.choices.get(planner.fidelity, [None])
        self.combines = planner.main in search.space.combine

    def ideas(self) -> Iterator[Proposal]:
        """Each main choice and its combination with those before it, then the other keys."""
        level, held = self._level(), []
        for choice in self.mains[1:] or self.mains:
            alone = self.settings([choice], level)
            yield Proposal(alone, self.planner.main)
            if self._works(alone):
                held.append(choice)
                if self.combines and len(held) > 1:
                    yield Proposal(self.settings(held, level), "fusion")
        if not held:
            held, level = self.mains[:1], self.levels[-1]
        yield from self._refinements(held, level)

    def settings(self, members: list[Any], level: Any, **changes: Any) -> Settings:
        """The starting settings, with some main choices together at a level of fidelity."""
        planner, space = self.planner, self.search.space
        given = {planner.main: space.combined(planner.main, members), planner.fidelity: level}
        chosen = {key: (given | changes).get(key, each[0]) for key, each in self.choices.items()}
        return {key: value for key, value in chosen.items() if space[key].applies(chosen)}

    def affords(self, settings: Settings, share: float = 1.0) -> bool:
        """Whether there is time to try some settings, and to finish with them."""
        return sum(self.search.cost(settings)) <= share * self.search.seconds_left

    def _level(self) -> Any:
        """The fidelity in use. At first, the highest that leaves time for several choices."""
        planner = self.planner
        for trial in self.search.history:
            if trial.stage == planner.main:
                return trial.settings.get(planner.fidelity)
        wanted = (self.mains[1:] or self.mains)[: planner.backbones if self.combines else 1]
        fitting = (n for n in self.levels if self.affords(self.settings(wanted, n), planner.share))
        return next(fitting, self.levels[-1])

    def _refinements(self, held: list[Any], level: Any) -> Iterator[Proposal]:
        """One key changed: for all the choices held or, if that costs too much, for the first."""
        for key, (_, *others) in self.choices.items():
            for other in () if key in (self.planner.main, self.planner.fidelity) else others:
                bases = (held, held[:1]) if self.combines else (held[:1],)
                ways = [self.settings(members, level, **{key: other}) for members in bases]
                if not any(map(self.search.has_tried, ways)):
                    yield from (Proposal(each, key) for each in ways)

    def _works(self, settings: Settings) -> bool:
        return any(t.settings == settings and t.status != "failed" for t in self.search.history)


def _choices(each: automed.Range) -> list[Any]:
    """A range of numbers stands for its middle and its ends."""
    return list(each.choices or dict.fromkeys(map(each.value, (0.5, 0, 1))))


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    """The planner."""
    return [Planner]
