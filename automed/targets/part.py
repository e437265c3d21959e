"""The base of a target's objective, scorer and presenter."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from automed.targets.base import Target


class Part:
    """One job of a target, with the target's classes at hand."""

    def __init__(self, target: "Target") -> None:
        self.target, self.classes, self.positive = target, target.classes, target.positive
