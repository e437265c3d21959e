"""The code behind a component: running a plugin file, and a digest of the code that runs.

A component's code is its module and all that this imports, inside functions too, from its own
package or from the user's other files. automed and installed libraries are no part of it.

Python keeps no copy of the source that it imported. So files stand for the code only if none has
changed since this process imported automed. Otherwise the digest is of this process alone, and
changes with every reload: such results are computed again rather than trusted.
"""

import ast
import dis
import hashlib
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_STARTED = time.time()
_PROCESS = uuid.uuid4().hex
_ENGINE = "automed"
_PLAIN = (int, float, str, bytes, tuple, list, dict, set, Path)


@dataclass(frozen=True)
class _Source:
    """A module's file."""

    digest: str
    imports: tuple[str, ...]
    times: tuple[float, ...] = ()
    """When the file changed. None are needed where these very bytes were run."""


_plugin_files: dict[str, _Source] = {}
_code_when_run: dict[str, str] = {}
_loads: dict[str, list[object]] = {}


def run_file(file: Path) -> ModuleType:
    """The file as a module. It runs again after an edit to it, or to a module that it imports."""
    text = file.read_bytes()
    name = f"automed_plugin_file_{hashlib.sha256(text).hexdigest()[:24]}"
    if name not in sys.modules or _code_when_run.get(name) != _digest([name]):
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(text, file, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        _plugin_files[name] = _Source(hashlib.sha256(text).hexdigest(), _imports(text, ""))
        _code_when_run[name] = _digest([name])
    return sys.modules[name]


def code_digest(component: type) -> str:
    """A digest of the code of a class and its bases, as it runs in this process."""
    modules: list[str] = []
    typed_in = []
    for base in component.__mro__:
        if not getattr(sys.modules.get(base.__module__), "__file__", None):
            typed_in += _notebook_code(base, base.__module__, modules=modules, seen=set())
        elif base is component or _is_plugin_base(base):
            modules.append(base.__module__)
    return _hashed([_digest(modules, component), typed_in])


def _is_plugin_base(base: type) -> bool:
    """Mixins need no mention here, for a plugin's module imports them."""
    return any(each.__module__.startswith(f"{_ENGINE}.") for each in base.__mro__)


def _digest(modules: Iterable[str], component: type | None = None) -> str:
    sources = dict(sorted(_closure(modules).items()))
    code: list[Any] = [(name, source.digest) for name, source in sources.items()]
    now = time.time()
    if any(_STARTED < moment <= now for source in sources.values() for moment in source.times):
        for name, source in sources.items():
            code += [source.times, _load_number(name, _loaded_spec(name))]
        code += [_PROCESS, component and _load_number(repr(component), component)]
    return _hashed(code)


def _load_number(name: str, loaded: object) -> int:
    """Counts reloads, each of which makes a new class or spec. A lazy import to come counts 0."""
    earlier = _loads.setdefault(name, [])
    if loaded is not None and not any(each is loaded for each in earlier):
        earlier.append(loaded)
    return next((number for number, each in enumerate(earlier) if each is loaded), 0)


def _closure(modules: Iterable[str]) -> dict[str, _Source]:
    """Some modules, and all of their own that they import, at any depth."""
    queue = list(modules)
    packages = {name.partition(".")[0] for name in queue}
    files = (getattr(sys.modules.get(name), "__file__", None) for name in queue)
    beside = [str(Path(file).parent) for file in files if file]
    sources, seen = {}, set()
    while queue:
        name = queue.pop()
        top = name.partition(".")[0]
        if name in seen or top == _ENGINE:
            continue
        seen.add(name)
        if (top in packages or _is_users(top, beside)) and (source := _source(name, beside)):
            sources[name] = source
            queue += source.imports
    return sources


def _is_users(top: str, beside: list[str]) -> bool:
    """Whether a top-level module or package is neither Python's nor an installed library."""
    if top in sys.stdlib_module_names or not (spec := _spec(top, beside)):
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return not any(_holds_libraries(Path(place).parent) for place in places)


@cache
def _holds_libraries(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


def _loaded_spec(name: str) -> ModuleSpec | None:
    return getattr(sys.modules.get(name), "__spec__", None)


def _spec(name: str, beside: list[str]) -> ModuleSpec | None:
    """Where a module is or would be imported from. It imports nothing."""
    if name in sys.modules:
        return _loaded_spec(name)
    package, _, last = name.rpartition(".")
    if not package:  # a method may put its file's folder on the path before it imports
        return find_spec(name) or PathFinder.find_spec(name, beside)
    places = getattr(_spec(package, beside), "submodule_search_locations", None)
    spec = PathFinder.find_spec(last, list(places)) if places else None
    if spec:
        spec.name = name
    return spec


def _source(name: str, beside: list[str]) -> _Source | None:
    if name in _plugin_files:
        return _plugin_files[name]
    spec = _spec(name, beside)
    file = spec.origin if spec else getattr(sys.modules.get(name), "__file__", None)
    if not file:
        return None
    try:
        status = Path(file).stat()
        return _read(Path(file), (spec and spec.parent) or "", (status.st_mtime, status.st_ctime))
    except OSError:  # removed since it was imported, or in an archive
        return _Source(_PROCESS, ())


@cache
def _read(file: Path, package: str, times: tuple[float, ...]) -> _Source:
    text = file.read_bytes()
    return _Source(hashlib.sha256(text).hexdigest(), _imports(text, package), times)


def _imports(text: bytes, package: str) -> tuple[str, ...]:
    """Every name that may be a module which the text imports, with the packages above each."""
    names = []
    with suppress(SyntaxError, ValueError):  # compiled, or half edited
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    start = resolve_name("." * node.level + (node.module or ""), package)
                    names += [f"{start}.{alias.name}" for alias in node.names]
    above = (name.rsplit(".", cuts)[0] for name in names for cuts in range(name.count(".") + 1))
    return tuple(dict.fromkeys(above))


def _notebook_code(value: Any, home: str, *, modules: list[str], seen: set[int]) -> list[Any]:
    """The bytecode of a value with no file, and the globals it names. Imports go to `modules`."""
    if isinstance(value, _PLAIN):
        return [repr(value)]
    if isinstance(value, np.ndarray):
        return [_hashed(value.tobytes())]
    if id(value) in seen or home == "builtins":
        return []
    seen.add(id(value))
    if isinstance(value, staticmethod | classmethod | property):
        value = value.fget if isinstance(value, property) else value.__func__
    origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if origin != home:
        modules += [origin] if origin and _is_users(origin.partition(".")[0], []) else []
        return []
    code: list[Any] = []
    if isinstance(value, FunctionType):
        parts = list(_code_objects(value.__code__))
        code = [(part.co_code, part.co_names, _constants(part)) for part in parts]
        names = [name for part in parts for name in part.co_names]
        steps = (step for part in parts for step in dis.get_instructions(part))
        imported = (step.argval for step in steps if step.opname == "IMPORT_NAME")
        modules += [name for name in imported if name and _is_users(name.partition(".")[0], [])]
        inner = [value.__defaults__, value.__kwdefaults__, *map(value.__globals__.get, names)]
    elif isinstance(value, type):
        own = vars(value).items()
        inner = [v for k, v in own if not k.startswith("__") or isinstance(v, FunctionType)]
    else:
        inner = [type(value)]
    return code + [_notebook_code(each, home, modules=modules, seen=seen) for each in inner]


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _constants(code: CodeType) -> list[Any]:
    plain = (each for each in code.co_consts if not isinstance(each, CodeType))
    return [sorted(map(repr, each)) if isinstance(each, frozenset) else each for each in plain]


def _hashed(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
