"""A component's key follows the code that runs."""

import importlib
import subprocess
import sys
import tracemalloc
import types

import numpy as np
import pytest

from automed.cache import keys as cache_keys
from automed.cache.keys import key
from automed.plugin import source
from automed.plugin.registry import Registry

PLUGIN = """
import automed
{top}

class First(automed.Selector):
    name = "first"

    def select(self, task):
        {inside}
        return {count}

@automed.hookimpl
def automed_selectors():
    return [First]
"""
IMPORTS = {
    "module": {"top": "import my_helper", "inside": "", "count": "my_helper.count()"},
    "name": {"top": "from my_helper import count", "inside": "", "count": "count()"},
    "lazy": {"top": "", "inside": "from my_helper import count", "count": "count()"},
}


@pytest.fixture(autouse=True)
def importable(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget()


def forget():
    for name in [name for name in sys.modules if name.startswith(("my_", "automed_plugin_file"))]:
        del sys.modules[name]


@pytest.fixture
def restart(monkeypatch):
    """As if a new process began."""

    def begin():
        forget()
        importlib.invalidate_caches()
        monkeypatch.setattr(source, "_STARTED", source.time.time())
        monkeypatch.setattr(source, "_PROCESS", source.uuid.uuid4().hex)

    return begin


def write_helper(folder, count):
    (folder / "my_helper.py").write_text(f"def count():\n    return {count}\n")


def from_file(file):
    return Registry([file]).find("selector", "first")()


@pytest.mark.parametrize("way", IMPORTS)
@pytest.mark.parametrize("as_file", [True, False])
def test_a_new_process_has_the_same_key_unless_a_sibling_changed(tmp_path, restart, way, as_file):
    (file := tmp_path / "my_plugin.py").write_text(PLUGIN.format(**IMPORTS[way]))
    keys = []
    for count in (4, 50, 4):
        write_helper(tmp_path, count)
        restart()
        component = from_file(file) if as_file else importlib.import_module("my_plugin").First()
        keys.append(key(component))
        assert component.select(None) == count
        assert key(component) == keys[-1]
    assert keys[0] == keys[2] != keys[1]


@pytest.mark.parametrize("way", IMPORTS)
@pytest.mark.parametrize("as_file", [True, False])
def test_no_key_stands_for_two_behaviours_through_edits_and_reloads(
    tmp_path, restart, way, as_file
):
    (file := tmp_path / "my_plugin.py").write_text(PLUGIN.format(**IMPORTS[way]))
    results = {}

    def cached_result():
        component = from_file(file) if as_file else importlib.import_module("my_plugin").First()
        name = key(component)
        assert results.setdefault(name, component.select(None)) == component.select(None)
        assert key(component) == name
        return results[name]

    write_helper(tmp_path, 4)
    restart()
    assert cached_result() == 4
    write_helper(tmp_path, 50)
    assert cached_result() == 4
    importlib.reload(sys.modules["my_helper"])
    cached_result()
    if not as_file:
        importlib.reload(sys.modules["my_plugin"])
    assert cached_result() == 50
    restart()
    assert cached_result() == 50


def test_a_key_covers_what_a_packages_modules_import_in_turn(tmp_path, restart):
    (package := tmp_path / "my_package").mkdir()
    (package / "inner").mkdir()
    (tmp_path / "my_package-1.dist-info").mkdir()
    lazy = {"top": "", "inside": "from .inner import near", "count": "0"}
    (package / "__init__.py").write_text(PLUGIN.format(**lazy))
    (package / "inner" / "near.py").write_text("from ..far import COUNT")
    keys = []
    for far, unused in (("4", ""), ("4", "edited = True"), ("50", "")):
        (package / "far.py").write_text(f"COUNT = {far}")
        (package / "unused.py").write_text(unused)
        restart()
        keys.append(key(importlib.import_module("my_package").First()))
    assert keys[0] == keys[1] != keys[2]


def test_a_notebooks_component_has_a_new_key_when_a_cell_that_it_uses_changes():
    notebook = sys.modules["my_notebook"] = types.ModuleType("my_notebook")
    exec(PLUGIN.format(top="", inside="", count="count()"), vars(notebook))
    keys = []
    for cell in ("N = 4\ndef count(): return N", "N = 5", "def count(): return -N", "other = 1"):
        exec(cell, vars(notebook))
        keys.append(key(notebook.First()))
    assert len(set(keys[:3])) == 3
    assert keys[3] == keys[2]


def test_a_key_reads_its_plugins_code_but_none_of_the_engines():
    program = """
import sys
from automed.cache import keys as cache_keys
from automed.cache.keys import key
from automed_plugins.classifiers.ensemble import Ensemble
component = Ensemble(members=["logistic"])
sys.addaudithook(lambda event, given: event == "open" and print(given[0]))
key(component)
"""
    opened = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    code = [file.replace("\\", "/") for file in opened if file.endswith(".py")]
    assert any(file.endswith("classifiers/logistic.py") for file in code)
    assert all("/automed_plugins/" in file for file in code)


def test_an_arrays_key_follows_its_values_and_takes_no_copy_of_them():
    features = np.arange(1e6).reshape(1000, -1)
    assert key(features.T) == key(features.T.copy()) != key(features)
    assert key(np.empty((0, 3))) != key(np.array(["a"])) != key(np.array(True))
    tracemalloc.start()
    key(features)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert most < features.nbytes / 10


def test_another_version_of_automed_gives_another_key(monkeypatch):
    before = key("step")
    monkeypatch.setitem(cache_keys.library_versions(), "automed", "0.0.1")
    assert key("step") != before
