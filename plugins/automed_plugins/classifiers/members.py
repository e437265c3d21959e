"""The base of a classifier that holds other classifiers."""

from __future__ import annotations

from collections.abc import Mapping

import pydantic

import automed
from automed import Array

State = Mapping[str, Array]


class MetaClassifier(automed.TensorClassifier):
    """Its members share one set of features, and their states lie side by side in its own."""

    members: tuple[automed.Classifier, ...]

    @pydantic.field_validator("members")
    @classmethod
    def _no_head(cls, members: tuple[automed.Classifier, ...]) -> tuple[automed.Classifier, ...]:
        if any(member.uses_head for member in members):
            raise ValueError('cannot hold the network\'s own head. Use "logistic" in its place.')
        return members

    @property
    def weighs_variables(self) -> bool:  # type: ignore[override]
        return all(member.weighs_variables for member in self.members)


def nest(number: int, state: State) -> dict[str, Array]:
    """A member's state, named so that it can lie beside others."""
    return {f"{number}.{name}": array for name, array in state.items()}


def unnest(number: int, state: State) -> dict[str, Array]:
    """The reverse of `nest`."""
    prefix = f"{number}."
    return {n.removeprefix(prefix): array for n, array in state.items() if n.startswith(prefix)}


def in_torch(member: automed.Classifier) -> automed.TensorClassifier:
    """The member, if it can be exported."""
    if not isinstance(member, automed.TensorClassifier):
        raise automed.AutomedError(f'"{member.name}" is no TensorClassifier, so it has no graph.')
    return member
