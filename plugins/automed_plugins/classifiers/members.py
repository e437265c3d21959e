"""Helpers for a classifier that holds other classifiers."""

from __future__ import annotations

from collections.abc import Mapping

import automed
from automed import Array


def without_head(members: tuple[automed.Classifier, ...]) -> tuple[automed.Classifier, ...]:
    """A validator for classifiers that share one set of features."""
    if any(member.uses_head for member in members):
        raise ValueError('cannot hold the network\'s own head. Use "logistic" in its place.')
    return members


def nest(number: int, state: Mapping[str, Array]) -> dict[str, Array]:
    """A member's state, named so that it can lie beside others."""
    return {f"{number}.{name}": array for name, array in state.items()}


def unnest(number: int, state: Mapping[str, Array]) -> dict[str, Array]:
    """The reverse of `nest`."""
    prefix = f"{number}."
    return {n.removeprefix(prefix): array for n, array in state.items() if n.startswith(prefix)}


def in_torch(member: automed.Classifier) -> automed.TensorClassifier:
    """The member, if it can be exported."""
    if not isinstance(member, automed.TensorClassifier):
        raise automed.AutomedError(f'"{member.name}" is no TensorClassifier, so it has no graph.')
    return member
