"""Checked, frozen options: the base of every recipe table and every component."""

import json
import types
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import pydantic
import pydantic_core

from automed.errors import suggestion


class UnknownName(ValueError):
    """A table names an option or a component that there is not. The words follow its name."""


class RecipeText(str):
    """Text that remembers its recipe's folder, in case an option takes it for a path."""

    folder: Path


class Options(pydantic.BaseModel):
    """Fields are options, and a field's docstring is its description."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _checked(
        cls, given: Any, validate: Callable[[Any], Self], info: pydantic.ValidationInfo
    ) -> Self:
        return cls._from_table(given, validate, info.context)

    @classmethod
    def _from_table(cls, given: Any, validate: Callable[[Any], Self], context: Any) -> Self:
        if not isinstance(given, Mapping):
            return validate(given)
        for key in given:
            if key not in cls.model_fields:
                raise UnknownName(f'has no option "{key}". {suggestion(key, cls.model_fields)}')
        return validate({k: _located(v, cls.model_fields[k].annotation) for k, v in given.items()})

    def table(self, path: Callable[[Path], str] = Path.as_posix) -> dict[str, Any]:
        """Every option as plain values, less None, which TOML lacks. `path` writes the paths."""
        return {name: _plain(value, path) for name, value in self if value is not None}

    def walk(self) -> Iterator[Any]:
        """This object, and every value inside it at any depth."""
        return _walk(self)


def describe(value: Any) -> str:
    """Settings in a few words, with no file's folder."""
    if isinstance(value, dict):
        options = ", ".join(f"{k} = {describe(v)}" for k, v in value.items() if k != "use")
        if "use" not in value:
            return options
        return f"{value['use']}({options})" if options else str(value["use"])
    if isinstance(value, list):
        return f"[{', '.join(map(describe, value))}]"
    if isinstance(value, str):
        return Path(value).name
    return f"{value:.3g}" if isinstance(value, float) else json.dumps(value)


def _plain(value: Any, path: Callable[[Path], str]) -> Any:
    if isinstance(value, Options):
        return value.table(path)
    if isinstance(value, Path):
        return path(value)
    if isinstance(value, Mapping):
        return {key: _plain(item, path) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, path) for item in value]
    return pydantic_core.to_jsonable_python(value)


def _walk(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, Options | Mapping):
        value = list(dict(value).values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _walk(item)


def _alternatives(annotation: Any) -> list[Any]:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin not in (Annotated, Union, types.UnionType, list, tuple, Literal):
        return [annotation]
    return [each for one in inner for each in _alternatives(one)]


def _located(value: Any, annotation: Any) -> Any:
    """The value, with any text that the option takes for a path made absolute."""
    accepted = _alternatives(annotation)
    if Path not in accepted:
        return value
    if isinstance(value, list | tuple):
        return [_located(item, annotation) for item in value]
    if isinstance(value, Path):
        return value.expanduser().resolve()
    if isinstance(value, str) and value not in accepted:
        folder = value.folder if isinstance(value, RecipeText) else Path()
        return (folder / Path(value.replace("\\", "/")).expanduser()).resolve()
    return value
