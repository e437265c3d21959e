"""Finding plugins, checking them, and writing new ones."""

import errno
import itertools
import random
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import EntryPoint
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import automed
from automed import AutomedError
from automed.encoders.devices import seeded
from automed.encoders.encoder import build_network
from automed.plugin import registry
from automed.plugin.registry import KINDS, Registry
from automed.plugin.scaffold import write_package
from automed.recipe.loading import load_experiment
from automed.testing import ContractError, check_component
from automed_plugins.backbones.preact_resnet import PreactResNet
from automed_plugins.classifiers.kernel_ridge import KernelRidge
from automed_plugins.classifiers.logistic import Logistic
from automed_plugins.optimizers.baselines import RandomSearch
from automed_plugins.pooling.baselines import Mean
from automed_plugins.pretraining.simclr import SimClr
from automed_plugins.selectors.baselines import TopK
from automed_plugins.selectors.mrmr import Mrmr
from components import OPTIONS
from scans import planted_task

BUNDLED = [(kind, name) for kind, names in OPTIONS.items() for name in names]
SELECTOR = """
import automed

class Mine(automed.Selector):
    name = "{}"

    def select(self, task):
        return automed.Selection(columns=[0])

@automed.hookimpl
def {}():
    return [Mine]
"""


@pytest.mark.parametrize(("kind", "name"), BUNDLED)
def test_every_bundled_component_keeps_its_contract_and_explains_its_options(kind, name):
    options = {key: v for key, v in OPTIONS[kind][name].items() if key not in ("space", "trials")}
    special = {
        "three_step": {"points": 3},
    }
    component = KINDS[kind].model_validate({"use": name} | special.get(name, options))
    check_component(component)
    assert all(field.description for field in type(component).model_fields.values())


def altered(base, **methods):
    return type("Broken", (base,), {"__module__": __name__, **methods})


def spoiling(self, task):
    task.features[:] = 0
    return automed.Selection(np.array([0]))


def peeking(self, task):
    state = Logistic.fit(self, task).state
    return automed.Fitted(state, out_of_fold=self.predict(state, task.features[task.scored]))


def remembering(self, task):
    MEMORY.update(Logistic.fit(self, task).state)
    return automed.Fitted({})


def unregistered(self, classes, load_weights):
    class Noise(torch.nn.Flatten):
        offset = torch.rand(1)

        def forward(self, values):
            return super().forward(values)[:, :2] + self.offset

    return automed.Layers([torch.nn.Identity()], Noise(), torch.nn.Linear(2, classes))


class Shifting(TopK):
    limit: float | None = 1.0


MEMORY, COUNTER = {}, itertools.count(1)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (Shifting(limit=None), "do not survive a recipe"),
        (altered(TopK, select=spoiling), "changes its task"),
        (altered(TopK, select=lambda s, t: automed.Selection(np.array([400]))), "lie from 0"),
        (
            altered(TopK, select=lambda s, t: automed.Selection(np.array([next(COUNTER)]))),
            "task.rng",
        ),
        (altered(Logistic, fit=peeking), "never use the labels"),
        (
            altered(Logistic, fit=lambda s, t: automed.Fitted({"model": SVC()})),
            "numeric numpy arrays",
        ),
        (
            altered(
                Logistic, fit=remembering, predict=lambda s, _, x: Logistic.predict(s, MEMORY, x)
            ),
            "Fitted.state",
        ),
        (altered(Logistic, predict=lambda s, state, x: x[:, :2]), "sum to 1"),
        (
            altered(
                Logistic, predict=lambda s, state, x: Logistic.predict(s, state, x - x.mean(0))
            ),
            "other rows",
        ),
        (
            altered(KernelRidge, fit=lambda s, t: KernelRidge.fit(s, replace(t, variables=0))),
            "variable drowns",
        ),
        (
            altered(
                KernelRidge,
                predict=lambda s, state, x: automed.softmax(KernelRidge.predict(s, state, x)),
            ),
            "own units",
        ),
        (altered(Mean, pool=lambda s, _, rows: rows[0]), "order of a case's images"),
        (altered(Mean, pool=lambda s, _, rows: rows.sum(1)), "each column"),
        (altered(Mean, pool=lambda s, _, rows: rows.sum(0) / (len(rows) - 1)), "single image"),
        (altered(Mean, pool=lambda s, _, rows: rows.detach().numpy().sum(0)), "in torch"),
        (altered(Mean, pool=lambda s, _, rows: rows.mul_(2).sum(0)), "changes its rows"),
        (altered(Mean, fit=lambda s, task: {"one": np.ones(1)}), "learns = True"),
        (
            altered(
                Mean,
                learns=True,
                fit=lambda s, task: {"factor": np.array([next(COUNTER)])},
                pool=lambda s, state, rows: rows.sum(0) * int(state["factor"][0]),
            ),
            "task.rng",
        ),
        (
            altered(
                Mean,
                learns=True,
                fit=lambda s, task: MEMORY.update(first=float(task.bags[0][0, 0])) or {},
                pool=lambda s, state, rows: rows.sum(0) * MEMORY["first"],
            ),
            "saved state",
        ),
        (altered(PreactResNet, build=unregistered), "parameter or a buffer"),
        (
            altered(
                PreactResNet, build=lambda s, n, w: PreactResNet(blocks=[1], filters=1).build(9, w)
            ),
            "each class",
        ),
        (altered(SimClr, objective=lambda s, network: network), "one finite number"),
        (
            altered(RandomSearch, propose=lambda s, search: {"train.epochs": 99}),
            "outside the space",
        ),
        (altered(RandomSearch, propose=lambda s, search: {"train.epochs": 9}), "twice"),
        (
            altered(RandomSearch, propose=lambda s, _: {"train.learning_rate": random.random()}),
            "search.rng",
        ),
    ],
)
def test_a_broken_component_is_told_what_to_mend(broken, message):
    with pytest.raises(ContractError, match=message):
        check_component(broken)


@pytest.mark.parametrize(
    "estimator",
    [lambda: RandomForestClassifier(10), lambda: make_pipeline(StandardScaler(), SVC())],
)
def test_a_scikit_learn_classifier_becomes_a_component(estimator):
    wrapped = altered(automed.SklearnClassifier, name="mine", estimator=lambda self: estimator())()
    check_component(wrapped)
    task, new = planted_task(classes=3, shift=3), planted_task(classes=3, shift=3, seed=1)
    said = wrapped.predict(wrapped.fit(task).state, new.features)
    assert np.mean(said.argmax(axis=1) == new.labels) > 0.85


def test_a_scikit_learn_selector_becomes_a_component():
    def estimator(self):
        return SelectFromModel(RandomForestClassifier(30), max_features=5)

    wrapped = altered(automed.SklearnSelector, name="mine", estimator=estimator)()
    check_component(wrapped)
    assert list(wrapped.select(planted_task()).columns) == [0, 1, 2, 3, 4]


def test_mrmr_passes_over_a_redundant_feature_that_top_k_takes():
    task = planted_task(rows=600, width=3, planted=2)
    task.features[:, 0] += 0.3 * (task.labels == 0)
    task.features[:, 2] = task.features[:, 0]
    assert set(TopK(keep=2).select(task).columns) == {0, 2}
    assert 1 in Mrmr(keep=2).select(task).columns


def test_simclr_learns_to_pair_views_of_images_that_differ_in_colour():
    with seeded(0):
        images = torch.rand(16, 3, 1, 1).expand(-1, -1, 16, 16)
        network = build_network(PreactResNet(size=16, blocks=[1], filters=8), 2, 0)
        objective = SimClr().objective(network).train()
        optimizer, losses = torch.optim.Adam(objective.parameters(), 3e-3), []
        for _ in range(30):
            optimizer.zero_grad()
            (loss := objective(images)).backward()
            optimizer.step()
            losses.append(loss.item())
    by_chance = np.log(2 * 16 - 1)
    assert np.mean(losses[-5:]) < 0.6 * by_chance


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Add an entry point, as an installed package would."""
    points = list(registry._entry_points())
    monkeypatch.setattr(registry, "_entry_points", lambda: points)
    monkeypatch.syspath_prepend(tmp_path)

    def add(package, source):
        module = f"stranger_{next(COUNTER)}"
        (tmp_path / f"{module}.py").write_text(source)
        point = EntryPoint("aco", module, "automed")
        points.append(
            SimpleNamespace(name=point.name, load=point.load, dist=SimpleNamespace(name=package))
        )

    return add


def test_a_plugin_that_fails_to_import_is_named_and_stops_only_runs_that_need_it(install, cli, run):
    install("shaky", "import absent_library")
    assert "(shaky) failed to load: ModuleNotFoundError" in cli("plugins").stdout
    assert run().test["n"] == 18
    with pytest.raises(AutomedError, match="absent_library"):
        run({"selector.use": "its_own"})


def test_two_components_of_one_name_are_an_error_that_names_both_packages(install):
    install("rival", SELECTOR.format("aco", "automed_selectors"))
    with pytest.raises(AutomedError, match='automed and rival each have a selector "aco"'):
        load_experiment("aco_densenet")


def test_a_misspelt_hook_is_named(tmp_path):
    (tmp_path / "mine.py").write_text(SELECTOR.format("mine", "automed_selector"))
    with pytest.raises(AutomedError, match='Did you mean "automed_selectors"'):
        Registry([tmp_path / "mine.py"])


def test_plugins_shows_a_components_options(cli):
    assert all(
        words in cli("plugins", "aco").stdout for words in ("evaporation", "0.5", "pheromone")
    )
    assert 'Did you mean "aco"' in cli("plugins", "acoo").stderr


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_plugin_passes_its_test_and_runs_as_it_stands(
    cli, tmp_path, monkeypatch, scans, kind
):
    monkeypatch.chdir(tmp_path)
    cli("new-plugin", f"my-{kind}", "--kind", kind)
    folder = tmp_path / f"my-{kind}"
    monkeypatch.syspath_prepend(folder)
    __import__(f"test_my_{kind}").test_it_keeps_the_contract(*[tmp_path] * (kind == "reader"))
    shorter, data = ("decoder.steps", None) if kind == "decoder" else ("train.epochs", scans)
    settings = {"plugins": [folder / f"my_{kind}.py"], shorter: 1}
    result = automed.run(folder / "recipe.toml", data, set=settings)
    named = "[preprocess.readers.my_reader]" if kind == "reader" else f'use = "my_{kind}"'
    assert named in (result.folder / "recipe.toml").read_text()
    assert cli("new-plugin", f"my-{kind}", "--kind", kind).exit_code == 2


def test_a_new_plugin_that_cannot_be_written_whole_leaves_nothing(tmp_path, monkeypatch):
    write_text = Path.write_text

    def nearly_full(file, *given):
        if file.name == "recipe.toml":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_text(file, *given)

    (parent := tmp_path / "parent").mkdir()
    monkeypatch.setattr(Path, "write_text", nearly_full)
    with pytest.raises(OSError, match="spread"):
        write_package("spread", "selector", parent)
    assert not list(parent.iterdir())


def test_a_new_plugin_installs_and_is_found_by_its_entry_point(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("new-plugin", "spread")
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", "site", "./spread"], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    listed = subprocess.check_output(
        [sys.executable, "-m", "automed", "plugins", "spread"], text=True
    )
    assert "from automed-spread" in listed
