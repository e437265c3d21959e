"""The report of `automed doctor`. It goes nowhere online, and one broken part hides no other."""

import os
import platform
import re
import shutil
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import requires, version

from automed.cache.keys import installed_versions
from automed.cache.store import Cache, size_limit
from automed.plugin.registry import Registry
from automed.process.machine import cores
from automed.recipe.files import shipped_recipes
from automed.recipe.loading import load_experiment
from automed.recipe.schema import Compute
from automed.report.sections import Grid, Section

_VARIABLES = (
    "AUTOMED_CACHE", "AUTOMED_CACHE_GB", "CUDA_VISIBLE_DEVICES", "HF_HOME", "HF_HUB_CACHE",
    "HF_HUB_OFFLINE", "OMP_NUM_THREADS", "ONEDNN_MAX_CPU_ISA", "TORCH_HOME",
)  # fmt: skip
"""The environment variables that matter. None holds a secret, as users paste reports in public."""

Rows = list[list[str]]


def diagnose() -> list[Section]:
    """The versions, the device, the cache, the weights at hand and the plugins."""
    parts: dict[str, Callable[[], Rows]] = {
        "Versions": _versions,
        "Imports": _imports,
        "Compute": _compute,
        "Cache": _cache,
        "Weights": _weights,
        "Plugins": _plugins,
        "Environment": lambda: [[n, os.environ[n]] for n in _VARIABLES if n in os.environ],
    }
    sections: list[Section] = []
    for title, part in parts.items():
        try:
            rows = part()
        except Exception as error:
            rows = [["failed", f"{type(error).__name__}: {error}"]]
        sections += [Grid(title, ["", ""], rows)] if rows else []
    return sections


def _versions() -> Rows:
    wanted = (each for each in requires("automed") or () if not re.search("extra == .dev.", each))
    names = tuple(sorted({re.split(r"[^\w.-]", each)[0] for each in wanted}, key=str.lower))
    installed = installed_versions(names)
    return [
        ["automed", version("automed")],
        ["Python", platform.python_version()],
        ["system", platform.platform()],
        ["libraries", ", ".join(f"{name} {number}" for name, number in installed.items())],
        ["not installed", ", ".join(name for name in names if name not in installed) or "none"],
    ]


def _imports() -> Rows:
    """No rows, unless an import fails, as torchvision does beside another build of torch."""
    for name in ("torch", "torchvision", "timm", "sklearn", "pydicom"):
        import_module(name)
    return []


def _compute() -> Rows:
    import torch

    from automed.encoders.devices import Runtime

    runtime, for_device, for_precision = Runtime.explained(Compute())
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    return [
        ["device", f"{runtime.device}: {for_device}"],
        ["precision", f"{runtime.precision}: {for_precision}"],
        ["cores", f"{cores()} of {os.cpu_count()}, {torch.backends.cpu.get_cpu_capability()}"],
        ["torch", torch.__version__],
        *(["GPU", torch.cuda.get_device_name(number)] for number in gpus),
    ]


def _cache() -> Rows:
    cache = Cache()
    cache.shrink(float("inf"))  # which removes nothing, but must write and lock
    used, free = sum(cache.contents().values()), shutil.disk_usage(cache.folder).free
    room = f"{used / 1e9:.2f} GB of at most {size_limit() / 1e9:g}, with {free / 1e9:.0f} GB free"
    return [["folder", str(cache.folder)], ["size", room]]


def _weights() -> Rows:
    """Each published network of the shipped recipes, and the recipes that need it."""
    from automed.auditing import likeness
    from automed.experiment.offline import LOOK_ALIKES

    users = {(likeness.MODEL, bool(likeness.weights_at_hand())): {LOOK_ALIKES: None}}
    for recipe, file in shipped_recipes().items():
        for each in load_experiment(file).backbones():
            if each.table().get("weights") == "pretrained":
                network = each.table().get("model", each.name), bool(each.weight_files())
                users.setdefault(network, {})[recipe] = None
    return [
        [name, f"{'at hand' if at_hand else 'not downloaded'}, for {', '.join(recipes)}"]
        for (name, at_hand), recipes in sorted(users.items())
    ]


def _plugins() -> Rows:
    registry = Registry()
    rows = []
    for package in dict.fromkeys(entry.package for entry in registry.entries):
        count = sum(entry.package == package for entry in registry.entries)
        number = installed_versions((package,)).get(package, "")
        rows.append([f"{package} {number}", f"{count} component{'s' * (count > 1)}"])
    rows += [[name, f"failed to load: {why}"] for name, why in registry.failures.items()]
    return rows + [["clash", words] for words in registry.clashes()]
