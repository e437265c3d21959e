"""The search behind `automed fit`: few trials, each planned from its cost on this machine."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, ClassVar

import pydantic

import automed
from automed import Proposal, Search, Settings

_LEAST_OF_A_VARIANT = 0.5


class Planner(automed.Optimizer):
    """Run each backbone once, try every pooling on it, then fine-tune if that may still help.

    Only the last step looks at a score, so every outer fold embeds the same images in the same
    way. The space lists choices, and the first choice of each key is where the search starts.
    """

    name = "planner"
    plans_time: ClassVar[bool] = True
    main: str = "backbone"
    """The key whose choices cost most. They are tried in order, and share the time."""
    fallback: Any = None
    """A cheap one of those choices, which is tried only if there is time for no other."""
    fidelity: str = "backbone.size"
    """The key that trades time for accuracy. Its choices run from costly to cheap."""
    last_resort: str = "preprocess.slices"
    """A second such key, lowered only as far as the cheapest trial needs."""
    variants: str = "pooling"
    """A key whose choices share the costly steps. The fidelity leaves time to try them all."""
    share: float = pydantic.Field(0.95, gt=0, le=1)
    """The most of the time left that the main choices may take between them."""
    effort: str = "train.epochs"
    """A key whose choices, after any 0, run from costly to cheap. The main choices that its `when`
    names are kept for training: each is tried once, with as much effort as its time allows."""
    training_share: float = pydantic.Field(0.95, gt=0, le=1)
    """The most of the time left that one of them may take."""
    enough_effort: pydantic.PositiveInt = 8
    """Training takes a higher fidelity only if that leaves time for this much effort."""
    least_cases: pydantic.NonNegativeInt = 500
    """With fewer development cases than this, none is tried."""
    least_loss: pydantic.NonNegativeFloat = 0.03
    """Nor is any if a trial has a lower loss than this, such as 1 − balanced accuracy."""

    def propose(self, search: Search) -> Proposal | None:
        """The first idea that is new and that there is time for."""
        ideas = _Plan(self, search).ideas()
        return next((idea for idea in ideas if not search.has_tried(idea.settings)), None)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "a search planned from the candidates' computing cost",
            "Candidates came in a fixed order, as far as time and prediction speed allowed. A "
            "network was fine-tuned only if the development scores left room for a gain.",
        )


class _Plan:
    """The planner's ideas at one point of a search."""

    def __init__(self, planner: Planner, search: Search) -> None:
        self.planner, self.search = planner, search
        self.choices = {key: _choices(each) for key, each in search.space.items()}
        mains, effort = self.choices.get(planner.main, [None]), search.space.get(planner.effort)
        self.trainable: list[Any] = []
        if effort and effort.when:
            self.trainable = [each for each in mains if effort.applies({planner.main: each})]
        frozen = [each for each in mains if each not in self.trainable] or mains
        self.mains = [each for each in frozen if each != planner.fallback]
        self.cheap = planner.fallback if planner.fallback in frozen else frozen[0]
        self.fidelities = self.choices.get(planner.fidelity, [None])
        self.last_resort = self._last_resort()

    def ideas(self) -> Iterator[Proposal]:
        """The proposals that have been tried or can be afforded, in order."""
        planner, space = self.planner, self.search.space
        working: list[Settings] = []
        for place, choice in enumerate(self.mains):
            if base := self._base(choice, planner.share / (len(self.mains) - place)):
                yield from self._with_variants(base, planner.main)
                working += [base] * self._works(base)
        if not working:
            working = [self._base(self.cheap, planner.share) or self._cheapest(self.last_resort)]
            yield from self._with_variants(working[0], planner.main)
        if planner.main in space.combine and working[1:]:
            together = space.combined(planner.main, [each[planner.main] for each in working])
            yield from self._affordable([working[0] | {planner.main: together}], "fusion")
        planned = {planner.main, planner.fidelity, planner.last_resort, planner.variants}
        for key in self.choices:
            if key not in planned and not (key == planner.effort and self.trainable):
                yield from self._affordable(self._changed(working[0], key), key)
        for choice in self.trainable:
            yield from self._training(choice)

    def _last_resort(self) -> Any:
        """The choice that is in use, or else the first that the cheapest trial has time for."""
        key, history = self.planner.last_resort, self.search.history
        if history:
            return history[0].settings.get(key)
        choices = self.choices.get(key, [None])
        return next((each for each in choices if self._affords(self._cheapest(each))), choices[-1])

    def _cheapest(self, last_resort: Any) -> Settings:
        changes = {self.planner.last_resort: last_resort, self.planner.main: self.cheap}
        return self._settings(changes | {self.planner.fidelity: self.fidelities[-1]})

    def _at(self, choice: Any, fidelity: Any, **changes: Any) -> Settings:
        planner = self.planner
        given = {planner.last_resort: self.last_resort, planner.fidelity: fidelity}
        return self._settings(given | {planner.main: choice} | changes)

    def _base(self, choice: Any, share: float) -> Settings | None:
        """A main choice at the fidelity that was tried, or the highest that its time allows."""
        ways = [self._at(choice, fidelity) for fidelity in self.fidelities]
        if tried := next(filter(self.search.has_tried, ways), None):
            return tried
        left = self.search.seconds_left
        if self._seconds_with_variants(ways[-1]) > self.planner.share * left:
            return None
        within = (way for way in ways[:-1] if self._seconds_with_variants(way) <= share * left)
        return next(within, ways[-1])

    def _seconds_with_variants(self, base: Settings) -> float:
        """The variants share the base's costly steps, so each adds only what it costs more."""
        cost = self.search.cost
        others = (cost(each).trial for each in self._changed(base, self.planner.variants))
        return sum(cost(base)) + sum(max(each - cost(base).trial, 0) for each in others)

    def _with_variants(self, base: Settings, stage: str) -> Iterator[Proposal]:
        yield Proposal(base, stage)
        if any(trial.settings == base for trial in self.search.done):
            key = self.planner.variants
            # Their learning can be hurried, should the base have taken longer than planned.
            yield from self._affordable(self._changed(base, key), key, part=_LEAST_OF_A_VARIANT)

    def _training(self, choice: Any) -> list[Proposal]:
        """The trial that trains a main choice, if it is still due and there is time for it."""
        planner, search = self.planner, self.search
        efforts = [each for each in self.choices.get(planner.effort, ()) if each]
        trained = [t.settings[planner.main] for t in search.history if t.stage == planner.effort]
        is_known = all(trial.status != "running" for trial in search.history)
        has_room = is_known and all(trial.loss >= planner.least_loss for trial in search.done)
        if choice in trained or not (efforts and has_room and search.cases >= planner.least_cases):
            return []

        def way(fidelity: Any, effort: Any) -> Settings:
            return self._at(choice, fidelity, **{planner.effort: effort})

        def fits(fidelity: Any, effort: Any) -> bool:
            return self._affords(way(fidelity, effort), planner.training_share)

        enough = min((e for e in efforts if e >= planner.enough_effort), default=efforts[0])
        lowest, *higher = self.fidelities[::-1]
        fidelity = [lowest, *takewhile(lambda each: fits(each, enough), higher)][-1]
        possible = [*takewhile(lambda each: fits(fidelity, each), efforts[::-1])]
        return [Proposal(way(fidelity, effort), planner.effort) for effort in possible[-1:]]

    def _changed(self, base: Settings, key: str) -> list[Settings]:
        """Some settings with each further choice of one key."""
        return [self._settings(base | {key: other}) for other in self.choices.get(key, [])[1:]]

    def _affordable(
        self, ways: Iterable[Settings], stage: str, part: float = 1
    ) -> Iterator[Proposal]:
        """The ways already tried, or that leave time to finish after this `part` of their trial."""
        for way in ways:
            if self.search.has_tried(way) or self._affords(way, part=part):
                yield Proposal(way, stage)

    def _settings(self, given: Settings) -> Settings:
        """The starting settings with some changed, less those that then do not apply."""
        chosen = {key: given.get(key, each[0]) for key, each in self.choices.items()}
        return {k: value for k, value in chosen.items() if self.search.space[k].applies(chosen)}

    def _affords(self, settings: Settings, share: float = 1, *, part: float = 1) -> bool:
        """Whether a `share` of the time suffices for a `part` of a trial, and to finish with it."""
        trial, finish = self.search.cost(settings)
        return part * trial + finish <= share * self.search.seconds_left

    def _works(self, settings: Settings) -> bool:
        return any(t.settings == settings and t.status != "failed" for t in self.search.history)


def _choices(each: automed.Range) -> list[Any]:
    """A range of numbers stands for its middle and its ends."""
    return list(each.choices or dict.fromkeys(map(each.value, (0.5, 0, 1))))


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    return [Planner]
