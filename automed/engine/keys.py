"""Cache keys: digests of options, code and inputs."""

import hashlib
import inspect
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

_LIBRARIES = ("numpy", "pillow", "pydicom", "scikit-learn", "timm", "torch", "torchvision")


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
    package = module.__name__.partition(".")[0]
    found, queue = {module.__name__: module}, [module]
    while queue:
        current = queue.pop()
        for value in list(vars(current).values()):
            used = value if isinstance(value, ModuleType) else _home(value)
            if not used or used.__name__ in found or used.__name__.partition(".")[0] != package:
                continue
            # A package's submodules become its attributes as they load, which is no import.
            if not (used is value and used.__name__.startswith(f"{current.__name__}.")):
                found[used.__name__] = used
                queue.append(used)
    files = {Path(getattr(each, "__file__", None) or "") for each in found.values()}
    files |= {f for file in files if file.name == "__init__.py" for f in file.parent.rglob("*.py")}
    digests = [file_digest(file) for file in files if file.is_file()]
    return hashlib.sha256(str([module.__name__, sorted(digests)]).encode()).hexdigest()


def _home(value: Any) -> ModuleType | None:
    is_code = inspect.isclass(value) or inspect.isroutine(value)
    return sys.modules.get(getattr(value, "__module__", "")) if is_code else None
