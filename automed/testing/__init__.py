"""Checking a component against its contract: `check_component(MySelector())`."""

import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

from automed.plugin.component import Component
from automed.plugin.prose import Prose
from automed.plugin.reader import Reader
from automed.plugin.registry import Registry
from automed.testing.contract import ContractError, require
from automed.testing.networks import check_backbone, check_decoder, check_pretraining
from automed.testing.optimizers import check_optimizer
from automed.testing.pooling import check_pooling
from automed.testing.readers import check_reader
from automed.testing.tasks import check_classifier, check_selector

__all__ = ["ContractError", "check_component"]

_CHECKS: dict[str, Callable[[Any], None]] = {
    "backbone": check_backbone,
    "pretraining": check_pretraining,
    "decoder": check_decoder,
    "pooling": check_pooling,
    "selector": check_selector,
    "classifier": check_classifier,
    "optimizer": check_optimizer,
}


def check_component(component: Component | type[Component], *examples: str | Path) -> None:
    """Raise `ContractError` unless the component, or the class with its defaults, is sound.

    A reader needs `examples`: some files of its format.
    """
    if isinstance(component, type):
        component = component()
    require(hasattr(component, "name"), 'Give the class a line such as name = "my_method".')
    _check_options(component)
    _check_prose(component)
    if isinstance(component, Reader):
        check_reader(component, list(map(Path, examples)))
    else:
        _CHECKS[component.kind](component)


def _check_options(component: Component) -> None:
    try:
        table = tomllib.loads(tomli_w.dumps(component.table()))
        del table["use"]
        again = type(component).model_validate(table, context=Registry())
    except (TypeError, ValueError):
        again = None
    require(
        again is not None and again.table() == component.table() and dict(again) == dict(component),
        "Its options do not survive a recipe. Use numbers, text, booleans, paths, lists, tables "
        "and components, and None only as a default.",
    )


def _check_prose(component: Component) -> None:
    prose = component.in_prose()
    require(
        isinstance(prose, Prose) and prose.phrase and not isinstance(prose.references, str),
        "in_prose must return an automed.Prose with a phrase, and any references in a list.",
    )
