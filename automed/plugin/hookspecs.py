"""The hooks. Each takes no argument, and returns a list of component classes of its kind."""

import inspect

import pluggy

from automed.errors import suggestion
from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.component import Component
from automed.plugin.decoder import Decoder
from automed.plugin.optimizer import Optimizer
from automed.plugin.pooling import Pooling
from automed.plugin.pretraining import Pretraining
from automed.plugin.reader import Reader
from automed.plugin.selector import Selector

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


def components_of(plugin: object) -> list[type[Component]]:
    """The components that a plugin's hooks return. Any fault of the plugin's is raised."""
    # One manager for each plugin: a shared one skips a second entry point of the same name.
    manager, found = pluggy.PluginManager("automed"), []
    manager.register(plugin)
    for hook in manager.get_hookcallers(plugin) or ():
        if not (base := HOOKS.get(hook.name)):
            raise ValueError(f'there is no hook "{hook.name}". {suggestion(hook.name, HOOKS)}')
        for each in (each for classes in hook() for each in classes):
            if not (isinstance(each, type) and issubclass(each, base)):
                raise TypeError(f"{hook.name} must return subclasses of automed.{base.__name__}.")
            if not isinstance(getattr(each, "name", None), str):
                raise TypeError(f'{each.__name__} needs a line such as name = "my_method".')
            if inspect.isabstract(each):
                lacking = ", ".join(sorted(each.__abstractmethods__))
                raise TypeError(f"{each.__name__} must define {lacking}.")
            found.append(each)
    if not found:
        raise ValueError("it offers no component. Mark its hook with @automed.hookimpl.")
    return found
