"""Keeping a search from filling the disk."""

from collections.abc import Iterable
from pathlib import Path

from automed.cache.workspace import Workspace
from automed.encoders.plan import EncoderPlan
from automed.search.trials import Record


class Checkpoints:
    """The bulky entries that a search has added to the cache."""

    def __init__(self, work: Workspace) -> None:
        self.work = work
        self.entries: set[Path] = set()

    def keep_only(self, records: Iterable[Record]) -> None:
        """Remove the checkpoints, except those that some trials rest on."""
        needed = set()
        for record in records:
            if record.recipe:
                plans = EncoderPlan.for_recipe(self.work, record.recipe, record.dev)
                needed |= {record.head}.union(*(plan.checkpoints() for plan in plans))
        spare = {each for each in self.entries if each.name.partition("-")[0] not in needed}
        if self.work.cache.discard_unless_shared(spare):
            self.entries -= spare
