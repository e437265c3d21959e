import errno
import os
import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

import automed
from automed.cache.keys import key
from automed.cache.store import Cache
from automed.encoders import epochs
from automed_plugins.backbones.preact_resnet import PreactResNet
from scans import TINY, digests, save, scan, write_split_scans

TUNED = {"train.epochs": 2, "train.stages": 1, "selector": {"use": "top_k", "keep": 20}}
PLUGIN = """
import automed

class First(automed.Selector):
    name = "first"

    def select(self, task):
        return automed.Selection(columns=range({}))

@automed.hookimpl
def automed_selectors():
    return [First]
"""


@pytest.mark.figures
def test_a_second_run_computes_nothing(run, built):
    first = run(TUNED)
    assert {"activations", "training", "features", "selection", "classifier"} <= set(built())
    second = run(TUNED)
    assert second.predictions == first.predictions
    assert digests(second.folder / "figures") == digests(first.folder / "figures")
    assert built(but=()) == []


@pytest.mark.parametrize("settings", [{}, TUNED])
def test_a_second_run_saves_the_same_model_and_pictures_with_no_network(run, monkeypatch, settings):
    def pictures(result):
        return re.findall(r'data:image/jpeg[^"]+', (result.folder / "scans.html").read_text())

    settings = settings | {"report.images": True}
    first = run(settings)
    with monkeypatch.context() as patch:
        patch.setattr(PreactResNet, "build", None)
        second = run(settings)
    assert digests(second.folder / "model") == digests(first.folder / "model")
    assert pictures(second) == pictures(first) != pictures(run(settings | {"backbone.filters": 3}))


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ({"title": "Other", "evaluation.calibration": "none"}, set()),
        ({"classifier.c": 0.5}, {"classifier"}),
        ({"selector.keep": 10}, {"selection", "classifier"}),
        ({"train.learning_rate": 0.01}, {"training", "features", "selection", "classifier"}),
    ],
)
def test_changing_an_option_recomputes_just_what_follows_it(run, built, change, steps):
    run(TUNED)
    built()
    run(TUNED | change)
    assert set(built()) == steps


def test_changing_an_image_recomputes_just_what_depends_on_it(run, built, tmp_path, cache):
    data = write_split_scans(tmp_path / "data")
    run(data=data)
    built()
    save(scan(np.random.default_rng(11), 0), next((data / "test" / "normal").iterdir()))
    run(data=data)
    assert built() == ["survey", "pixels", "features"]
    save(scan(np.random.default_rng(12), 0), next((data / "train" / "normal").iterdir()))
    run(data=data)
    assert built() == ["survey", "pixels", "features", "classifier"]
    sizes = sorted(pq.read_metadata(file).num_rows for file in cache.rglob("*.parquet"))
    assert sizes == [1, 1, 16, 56]


def test_changing_a_plugins_code_recomputes_its_step(run, built, tmp_path):
    file = tmp_path / "first.py"
    for count in (4, 5):
        built()
        file.write_text(PLUGIN.format(count))
        result = run({"plugins": [file], "selector.use": "first"})
        assert result.results["development"]["selected"] == count
    assert set(built()) == {"selection", "classifier"}


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:-9] + b"\1" * 9, lambda b: b""])
@pytest.mark.parametrize("pattern", ["*.safetensors", "*.parquet", "*.json"])
def test_damaged_entries_are_rebuilt(run, cache, damage, pattern):
    first = run(TUNED)
    for file in cache.rglob(pattern):
        file.write_bytes(damage(file.read_bytes()))
    assert run(TUNED).predictions == first.predictions


def test_only_the_owner_can_read_the_cache(run, cache):
    run(TUNED)
    assert [entry for entry in cache.rglob("*") if entry.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_training_goes_on_from_its_last_epoch_to_the_same_model(run, monkeypatch, cache, optimizer):
    settings = {"train.epochs": 4, "train.optimizer": optimizer, "augment.rotation": 10}
    unbroken = run(settings)
    shutil.rmtree(cache / "training")
    monkeypatch.setattr(epochs, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    seen, validate = [], epochs.Loop._validate

    def killed_once_in_the_third(self):
        seen.append(len(self.losses))
        if seen == [0, 1, 2]:
            raise SystemExit
        return validate(self)

    monkeypatch.setattr(epochs.Loop, "_validate", killed_once_in_the_third)
    with pytest.raises(SystemExit):
        run(settings)
    assert digests(run(settings).folder / "model") == digests(unbroken.folder / "model")
    assert seen == [0, 1, 2, 2, 3]


def test_a_killed_run_and_two_that_share_the_cache_give_the_same_result(run, scans, tmp_path):
    shared = tmp_path / "shared"

    def start(name):
        words = ["run", TINY, "--data", scans, "--out", tmp_path / name, "--set", "train.epochs=9"]
        environment = os.environ | {"AUTOMED_CACHE": str(shared), "OMP_NUM_THREADS": "1"}
        return subprocess.Popen([sys.executable, "-m", "automed", *words], env=environment)

    killed = start("one")
    while killed.poll() is None and not any(shared.glob("training/*")):
        time.sleep(0.005)
    killed.kill()
    assert killed.wait() != 0
    assert [each.wait() for each in (start("one"), start("two"))] == [0, 0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        unbroken = run({"train.epochs": 9})
    for name in ("one", "two"):
        assert automed.Result(tmp_path / name).predictions == unbroken.predictions


def test_the_limit_evicts_the_oldest_but_nothing_that_a_live_run_uses(cache, cli):
    store = Cache()
    for age, name in ((300, "oldest"), (200, "old"), (100, "used")):
        folder = store.entry(
            "features", key(name), lambda draft: (draft / "f").write_bytes(bytes(1000))
        )
        os.utime(folder, (time.time() - age,) * 2)
    Cache().shrink(2500)
    assert {entry.name for entry in store.contents()} == {key("old"), key("used")}
    with store.in_use():
        assert store.has("features", key("used"))
        cli("cache", "--clear")
        assert [entry.name for entry in store.contents()] == [key("used")]
    assert "0.00 GB" in cli("cache", "--clear").stdout
    assert not store.contents()


def test_clearing_spares_a_users_folders_in_the_caches_place(cache, cli):
    image = save(np.zeros((4, 4)), cache / "training" / "covid" / "1.png")
    cli("cache", "--clear")
    assert image.exists()


def test_changing_a_module_that_a_plugin_imports_lazily_changes_its_key(tmp_path):
    (package := tmp_path / "mine").mkdir()
    (package / "__init__.py").write_text(PLUGIN.format("4") + "    from . import helper\n")
    program = "import mine; from automed.cache.keys import key; print(key(mine.First()))"
    keys = set()
    for text in ("", "changed = True"):
        (package / "helper.py").write_text(text)
        keys.add(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))
    assert len(keys) == 2


def test_a_full_disk_gives_a_clear_error_and_damages_nothing(run, cli, scans, tmp_path, cache):
    def full(writer, *_, **__):
        writer.where.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pq.ParquetWriter, "write_table", full)
        failed = cli("run", TINY, "--data", scans, "--out", tmp_path / "out")
    assert failed.exit_code == 2
    assert "The disk is full" in failed.stderr
    assert not (tmp_path / "out").exists()
    assert not list(cache.glob("features/*"))
    assert run().test["n"] == 18


def test_a_second_run_does_not_compare_the_images_again(run, monkeypatch):
    first = run()
    monkeypatch.setattr("automed.experiment.cohort.find_similar_pairs", None)
    assert run({"seed": 1}).splits["group"] == first.splits["group"]
