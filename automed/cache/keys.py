"""Cache keys: digests of options, code and inputs."""

import ast
import hashlib
import json
import marshal
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pydantic_core

from automed.plugin.component import Component
from automed.plugin.options import Options

_LIBRARIES = (
    "nibabel",
    "numpy",
    "pillow",
    "pydicom",
    "scikit-image",
    "scikit-learn",
    "timm",
    "torch",
    "torchvision",
)


def key(*ingredients: Any, versions: bool = True) -> str:
    """A digest of plain values, arrays, options, components with their code, and modules."""
    libraries = _library_versions() if versions else []
    text = json.dumps([libraries, ingredients], default=_content, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(file: Path) -> str:
    """The SHA-256 of a file."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _content(value: Any) -> Any:
    if isinstance(value, Component):
        return [value.name, _class_code(type(value)), dict(value)]
    if isinstance(value, Options):
        return dict(value)
    if isinstance(value, np.ndarray):
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, ModuleType):
        return _module_code(value)
    if isinstance(value, Path):
        files = sorted(value.rglob("*")) if value.is_dir() else [value]
        return [_remembered_digest(f, f.stat().st_ctime_ns) for f in files if f.is_file()]
    return pydantic_core.to_jsonable_python(value)


@cache
def _remembered_digest(file: Path, changed_at: int) -> str:
    return file_digest(file)


@cache
def _library_versions() -> list[str]:
    return [version(name) for name in _LIBRARIES]


@cache
def _class_code(component: type) -> list[str]:
    """The code of the class, of its bases, and of what they import from their own package."""
    code = []
    for base in component.__mro__:
        module = sys.modules.get(base.__module__)
        if not issubclass(base, Component):
            continue
        if module and getattr(module, "__file__", None):
            code.append(_module_code(module))
        else:  # defined in a notebook
            methods = (each for each in vars(base).values() if isinstance(each, FunctionType))
            code += [marshal.dumps(method.__code__).hex() for method in methods]
    return code


@cache
def _module_code(module: ModuleType) -> str:
    """The module's file and all that it imports from its own package, inside functions too."""
    file = Path(module.__file__ or "")
    root = file.parents[module.__name__.count(".") + (file.name == "__init__.py")]
    found, queue = {file}, [file]
    while queue:
        fresh = _imported(queue.pop(), root) - found
        found |= fresh
        queue += fresh
    digests = sorted(file_digest(each) for each in found if each.is_file())
    return hashlib.sha256(str([module.__name__, digests]).encode()).hexdigest()


@cache
def _imported(file: Path, root: Path) -> set[Path]:
    if not (file.suffix == ".py" and file.is_file()):
        return set()
    place, names = file.relative_to(root).parts, []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = [*(place[: -node.level] if node.level else ()), *(node.module or "").split(".")]
            names += [start, *([*start, alias.name] for alias in node.names)]
    own = [root.joinpath(*name) for name in names if name[0] == place[0]]
    return {
        f for path in own for f in (path.with_suffix(".py"), path / "__init__.py") if f.is_file()
    }
