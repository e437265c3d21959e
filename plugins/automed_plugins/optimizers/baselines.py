"""The plainest optimizers: what a method has to beat."""

from typing import ClassVar

import automed


class NoSearch(automed.Optimizer):
    """Run the recipe as it is written."""

    name = "none"
    searches: ClassVar[bool] = False

    def propose(self, search: automed.Search) -> None:
        """Nothing."""


class RandomSearch(automed.Optimizer):
    """Draw settings evenly from the space."""

    name = "random"

    def propose(self, search: automed.Search) -> automed.Settings | None:
        """Settings not tried yet, unless a small space has run out of them."""
        draws = (search.space.sample(search.rng) for _ in range(1000))
        return next((settings for settings in draws if not search.has_tried(settings)), None)


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    """No search, and random search."""
    return [NoSearch, RandomSearch]
