"""The search behind `automed fit`: few trials, each planned from its cost on this machine."""

from collections.abc import Iterator
from typing import Any, Self

import pydantic

import automed
from automed import Proposal, Search, Settings

_BACKBONE, _SIZE = "backbone", "backbone.size"


class Planner(automed.Optimizer):
    """Get an early answer, add and fuse backbones, then try each other setting on the best.

    The space lists choices, the most promising first. The first `backbone` is a cheap one, for the
    early answer. `backbone.size` runs from large to small. The first choice of every other key is
    where the search starts.
    """

    name = "planner"
    backbones: pydantic.PositiveInt = 2
    """How many backbones, after the cheap one, the input size must leave time for."""
    share: float = pydantic.Field(0.85, gt=0, le=1)
    """The most of the time left that they may take."""

    @pydantic.model_validator(mode="after")
    def _space_is_of_choices(self) -> Self:
        lists = all(each.choices for each in self.space.values())
        if not (lists and {_BACKBONE, _SIZE} <= set(self.space)):
            raise ValueError(
                f'needs a space of lists, with "{_BACKBONE}" and "{_SIZE}" among them.'
            )
        return self

    def propose(self, search: Search) -> Proposal | None:
        """The first idea that is new and that there is time for."""
        cheap = self._choices(_BACKBONE)[0]
        if not search.history:
            return Proposal(self._using([cheap], self._choices(_SIZE)[-1]), "early answer")
        if any(trial.stage == "train.epochs" for trial in search.done):
            return None  # from here on, trials would be compared on the few validation rows
        for idea in self._ideas(search):
            if not search.has_tried(idea.settings) and _needs(search, idea) <= search.seconds_left:
                return idea
        return None

    def _ideas(self, search: Search) -> Iterator[Proposal]:
        cheap, *strong = self._choices(_BACKBONE)
        for number, backbone in enumerate(strong):
            yield from self._fusions(search)
            if number == self.backbones:
                yield from self._refinements(search, "classifier")
            if not any(_is(backbone, _member(t)) for t in search.history if t.stage == "backbone"):
                together = strong[number : max(self.backbones, number + 1)]
                for size in self._sizes_for(search, together):
                    yield Proposal(self._using([backbone], size), "backbone")
        if any(trial.status == "running" for trial in search.history):
            return
        yield from self._fusions(search)
        yield from self._refinements(search, "classifier")
        leader = _ranked(search)[0] if _ranked(search) else _sized(cheap, 1)
        for size in (size for size in self._choices(_SIZE) if size > leader["size"]):
            yield Proposal(self._using([leader], size), "backbone")
        yield from self._refinements(search, *self.space)

    def _sizes_for(self, search: Search, together: list[Any]) -> Iterator[int]:
        """The sizes that leave time to fuse these with the backbones so far, largest first."""
        held, sizes = _ranked(search), self._choices(_SIZE)
        for size in sizes:
            fusion = Proposal(self._using([*held, *(_sized(each, size) for each in together)]))
            if _needs(search, fusion) <= self.share * search.seconds_left:
                yield size
        if not held:
            yield sizes[-1]

    def _fusions(self, search: Search) -> Iterator[Proposal]:
        """The best two backbones together, then the best three, and so on."""
        ranked = _ranked(search)
        for count in range(2, len(ranked) + 1):
            yield Proposal(self._using(sorted(ranked[:count], key=str)), "fusion")

    def _refinements(self, search: Search, *keys: str) -> Iterator[Proposal]:
        """The best settings so far, with one key changed. Each is tried once for a backbone."""
        if not search.done:
            return
        best = min(search.done, key=lambda trial: trial.log_loss).settings
        kin = [t.settings for t in search.history if t.settings[_BACKBONE] == best[_BACKBONE]]
        for key in (key for key in keys if key in self.space and key not in (_BACKBONE, _SIZE)):
            for choice in self._choices(key):
                if all(settings[key] != choice for settings in kin):
                    yield Proposal(best | {key: choice}, key)
                    # One network may be affordable to fine-tune where all are not.
                    for leader in _ranked(search)[:1] if key == "train.epochs" else ():
                        yield Proposal(self._using([leader]) | {key: choice}, key)

    def _using(self, members: list[Any], size: int | None = None) -> Settings:
        """The starting settings, with one backbone or a fusion of several."""
        sized = [_sized(each, size) for each in members]
        backbone = sized[0] if len(sized) == 1 else {"use": "fused", "members": sized}
        others = {key: self._choices(key)[0] for key in self.space if key not in (_BACKBONE, _SIZE)}
        return {_BACKBONE: backbone, **others}

    def _choices(self, key: str) -> list[Any]:
        return list(self.table()["space"][key]["choices"])


def _needs(search: Search, idea: Proposal) -> float:
    return sum(search.cost(idea.settings))


def _sized(backbone: Any, size: int | None) -> dict[str, Any]:
    table = {"use": backbone} if isinstance(backbone, str) else backbone
    return table | ({"size": size} if size else {})


def _member(trial: automed.Trial) -> dict[str, Any]:
    return trial.settings[_BACKBONE]


def _ranked(search: Search) -> list[dict[str, Any]]:
    """The single backbones tried after the early answer, best first."""
    singles = (trial for trial in search.done if trial.stage == "backbone")
    return [_member(trial) for trial in sorted(singles, key=lambda trial: trial.log_loss)]


def _is(backbone: Any, member: dict[str, Any]) -> bool:
    return _sized(backbone, member["size"]) == member


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    """The planner."""
    return [Planner]
