"""The plainest optimizers: what a method has to beat."""

from typing import ClassVar

import automed


class NoSearch(automed.Optimizer):
    """Run the recipe as it is written."""

    name = "none"
    searches: ClassVar[bool] = False

    def propose(self, search: automed.Search) -> None:
        """Nothing."""

    def in_prose(self) -> automed.Prose:
        return automed.Prose("no search")


class RandomSearch(automed.Optimizer):
    """Draw settings evenly from the space."""

    name = "random"

    def propose(self, search: automed.Search) -> automed.Settings | None:
        """Settings not tried yet, unless a small space has run out of them."""
        draws = (search.space.sample(search.rng) for _ in range(1000))
        return next((settings for settings in draws if not search.has_tried(settings)), None)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "a random search",
            references=[
                "Bergstra J, Bengio Y. Random search for hyper-parameter optimization. J Mach "
                "Learn Res 2012;13:281-305.",
            ],
        )


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    return [NoSearch, RandomSearch]
