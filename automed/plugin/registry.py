"""Finding components: in installed packages, and in files that a recipe lists."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import pluggy

from automed.errors import AutomedError, suggestion
from automed.plugin import hookspecs
from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.component import Catalogue, Component
from automed.plugin.decoder import Decoder
from automed.plugin.optimizer import Optimizer
from automed.plugin.pooling import Pooling
from automed.plugin.pretraining import Pretraining
from automed.plugin.reader import Reader
from automed.plugin.selector import Selector
from automed.plugin.source import run_file

hookimpl = pluggy.HookimplMarker("automed")

HOOKS: dict[str, type[Component]] = {
    "automed_readers": Reader,
    "automed_backbones": Backbone,
    "automed_pretraining": Pretraining,
    "automed_decoders": Decoder,
    "automed_pooling": Pooling,
    "automed_selectors": Selector,
    "automed_classifiers": Classifier,
    "automed_optimizers": Optimizer,
}
KINDS = {base.kind: base for base in HOOKS.values()}
_readers: tuple[type[Reader], ...] = ()


@dataclass(frozen=True)
class Entry:
    """A component class, and the package or file that supplies it."""

    component: type[Component]
    package: str


class Registry(Catalogue):
    """The installed components, and those in `files`.

    An installed plugin that fails is noted in `failures`, and harms only runs that need it.
    """

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self.entries: list[Entry] = []
        self.failures: dict[str, str] = {}
        for point in _entry_points():
            package = point.dist.name if point.dist else point.module
            if failure := self._add(point.load, package):
                self.failures[f"{point.name} ({package})"] = failure
        for file in dict.fromkeys(files):
            if not file.is_file():
                raise AutomedError(f"The plugin file {file} does not exist. Check its path.")
            if failure := self._add(partial(run_file, file), file.name):
                raise AutomedError(f"The plugin {file} failed to load: {failure}")
        _load_readers([each for e in self.entries if issubclass(each := e.component, Reader)])

    def _add(self, load: Callable[[], object], package: str) -> str | None:
        try:
            found = _components_of(load())
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        known = {entry.component for entry in self.entries}
        self.entries += [Entry(each, package) for each in found if each not in known]
        return None

    def find(self, kind: str, name: str) -> type[Component]:
        """The one component of a kind with a name. Raises ValueError, for pydantic to place."""
        of_kind = [entry for entry in self.entries if entry.component.kind == kind]
        named = [entry for entry in of_kind if entry.component.name == name]
        if clash := self.clash(kind, name):
            raise ValueError(f"is ambiguous. {clash}")
        if named:
            return named[0].component
        hint = suggestion(name, (entry.component.name for entry in of_kind))
        for plugin, failure in self.failures.items():
            hint += f" The plugin {plugin} failed to load: {failure}"
        raise ValueError(f'has no {kind} named "{name}". {hint}')

    def clash(self, kind: str, name: str) -> str | None:
        """The error message, if several components of a kind have this name."""
        packages = [
            entry.package
            for entry in self.entries
            if (entry.component.kind, entry.component.name) == (kind, name)
        ]
        words = f'{" and ".join(packages)} each have a {kind} "{name}". Rename or remove one.'
        return words if len(packages) > 1 else None

    def clashes(self) -> list[str]:
        """An error message for each name that several components have."""
        names = sorted({(entry.component.kind, entry.component.name) for entry in self.entries})
        return [words for each in names if (words := self.clash(*each))]

    def package_of(self, component: Component) -> str:
        """The package or file that supplies a component."""
        same = repr(type(component))  # not the class itself, which a reload replaces
        packages = (entry.package for entry in self.entries if repr(entry.component) == same)
        return next(packages, type(component).__module__)


def loaded_readers() -> tuple[type[Reader], ...]:
    """The readers of every registry so far, the latest first.

    As with Pillow's formats, one that has been loaded serves the rest of the process.
    """
    if not _readers:
        Registry()
    return _readers


def _load_readers(kinds: Sequence[type[Reader]]) -> None:
    global _readers
    new = {kind.name: kind for kind in kinds if kind not in _readers}
    if new:
        _readers = (*new.values(), *(kind for kind in _readers if kind.name not in new))


@cache
def _entry_points() -> list[EntryPoint]:
    return sorted(entry_points(group="automed"), key=lambda point: point.name)


def _components_of(plugin: object) -> list[type[Component]]:
    # One manager for each plugin: a shared one skips a second entry point of the same name.
    manager = pluggy.PluginManager("automed")
    manager.add_hookspecs(hookspecs)
    manager.register(plugin)
    for caller in manager.get_hookcallers(plugin) or ():
        if caller.name not in HOOKS:
            raise ValueError(f'there is no hook "{caller.name}". {suggestion(caller.name, HOOKS)}')
    found = []
    for hook, base in HOOKS.items():
        for classes in getattr(manager.hook, hook)():
            for each in classes:
                if not (isinstance(each, type) and issubclass(each, base)):
                    raise TypeError(f"{hook} must return subclasses of automed.{base.__name__}.")
                if not isinstance(getattr(each, "name", None), str):
                    raise TypeError(f'{each.__name__} needs a line such as name = "my_method".')
                if inspect.isabstract(each):
                    lacking = ", ".join(sorted(each.__abstractmethods__))
                    raise TypeError(f"{each.__name__} must define {lacking}.")
                found.append(each)
    if not found:
        raise ValueError("it offers no component. Mark its hook with @automed.hookimpl.")
    return found


Catalogue.default = Registry
