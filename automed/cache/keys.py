"""Cache keys: digests of options, code and inputs."""

import hashlib
import json
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import pydantic_core

from automed.plugin.component import Component
from automed.plugin.options import Options
from automed.plugin.source import code_digest

_LIBRARIES = (
    "automed",
    "nibabel",
    "numpy",
    "pillow",
    "pydicom",
    "scikit-image",
    "scikit-learn",
    "scipy",
    "timm",
    "torch",
    "torchvision",
)


def key(*ingredients: Any, versions: bool = True) -> str:
    """A digest of plain values, arrays, files, options, and components with their code."""
    libraries = list(library_versions().values()) if versions else []
    text = json.dumps([libraries, ingredients], default=_content, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(file: Path) -> str:
    """The SHA-256 of a file."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@cache
def installed_versions(libraries: tuple[str, ...]) -> dict[str, str]:
    """The versions of the named libraries that are installed."""
    return {name: version(name) for name in libraries if any(distributions(name=name))}


def _content(value: Any) -> Any:
    if isinstance(value, Component):
        versions = installed_versions(tuple(value.uses_libraries)).values()
        return [value.name, code_digest(type(value)), dict(value), *versions]
    if isinstance(value, Options):
        return dict(value)
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(np.ascontiguousarray(value).data)  # features are too large to copy
        return [value.shape, value.dtype.str, digest.hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        files = sorted(value.rglob("*")) if value.is_dir() else [value]
        return [_remembered_digest(f, f.stat().st_ctime_ns) for f in files if f.is_file()]
    return pydantic_core.to_jsonable_python(value)


@cache
def _remembered_digest(file: Path, changed_at: int) -> str:
    return file_digest(file)


@cache
def library_versions() -> dict[str, str]:
    """The versions of the libraries that are part of every key."""
    return {name: version(name) for name in _LIBRARIES}
