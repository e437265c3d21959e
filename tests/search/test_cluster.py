"""Real worker processes, on loopback."""

import os
from collections import Counter

import pytest
from distributed import Client, LocalCluster

from automed import AutomedError
from automed.encoders import devices
from automed.plugin.registry import loaded_readers
from scans import probabilities

SLOW_TO_DIE = """
import os, pathlib, automed

class Mortal(automed.Selector):
    name = "mortal"
    keep: int = 1

    def select(self, task):
        log = pathlib.Path(__file__).with_name("calls")
        with log.open("a") as file:
            print(self.keep, file=file)
        if self.keep == 5 and log.read_text().split().count("5") == 1:
            os.kill(os.getpid(), 9)
        return automed.Selection(columns=range(self.keep))

@automed.hookimpl
def automed_selectors():
    return [Mortal]
"""


@pytest.fixture(scope="module")
def address():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, env={"OMP_NUM_THREADS": "1"}, **options) as cluster:
        yield cluster.scheduler_address


def test_folds_and_variants_give_the_serial_results(run, address, monkeypatch, tmp_path, built):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    search = {"use": "random", "trials": 2, "space": {"classifier.c": [0.1, 1.0]}}
    variants = {"tuned": {"train.epochs": 1}, "searched": {"optimizer": search}}
    settings = {"split.test": "kfold", "split.outer_folds": 2, "variants": variants}
    spread = run(settings, scheduler=address)
    assert not {"training", "selection", "classifier"} & set(built())
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    serial = run(settings)
    expected = probabilities(serial.predictions, serial.classes)
    assert probabilities(spread.predictions, spread.classes) == pytest.approx(expected, abs=1e-4)
    for name in variants:
        one, other = (each.results["variants"][name]["test"] for each in (spread, serial))
        assert one["confusion"] == other["confusion"]
        assert one["log_loss"] == pytest.approx(other["log_loss"], abs=1e-4)


def test_a_worker_that_cannot_see_the_data_says_so_at_once(run, address, scans, built):
    def blind(folder):
        access = os.access
        os.access = lambda path, mode: folder not in str(path) and access(path, mode)
        os.original_access = access

    with Client(address, set_as_default=False) as client:
        client.run(blind, str(scans))
        try:
            with pytest.raises(AutomedError, match="cannot see the data"):
                run(scheduler=address)
        finally:
            client.run(lambda: setattr(os, "access", os.original_access))
    assert "features" not in built()


def test_a_worker_that_lacks_a_plugin_says_so_at_once(run, address, tmp_path):
    only_here = f"import os\nassert os.getpid() == {os.getpid()}, 'not installed'\n"
    (tmp_path / "mortal.py").write_text(only_here + SLOW_TO_DIE)
    with pytest.raises(AutomedError, match=r"lacks a plugin.*mortal\.py"):
        run({"plugins": [tmp_path / "mortal.py"], "selector.use": "mortal"}, scheduler=address)


def test_a_worker_on_other_hardware_says_so_and_the_advice_works(run, address, monkeypatch):
    other = not devices._has_bfloat16("cpu")
    monkeypatch.setattr(devices, "_has_bfloat16", lambda device: other)
    with pytest.raises(AutomedError, match=r"worker .* has precision .*compute\.precision"):
        run({"compute.precision": "auto"}, scheduler=address)
    assert run({"compute.precision": "float32"}, scheduler=address).test["n"]


def test_a_worker_with_other_readers_says_so(run, address, monkeypatch):
    extra = type("Extra", (loaded_readers()[0],), {"name": "extra", "__module__": __name__})
    monkeypatch.setattr("automed.plugin.registry._readers", (*loaded_readers(), extra))
    with pytest.raises(AutomedError, match=r"worker .* has the readers .*, not .*'extra'"):
        run(scheduler=address)


def test_a_worker_killed_in_mid_search_loses_no_finished_trial(run, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "mortal.py").write_text(SLOW_TO_DIE)
    search = {"use": "random", "trials": 6, "space": {"selector.keep": {"low": 1, "high": 6}}}
    settings = {"plugins": [tmp_path / "mortal.py"], "selector.use": "mortal", "optimizer": search}
    trials = run(settings, workers=2).trials
    assert "OMP_NUM_THREADS" not in os.environ  # which Dask writes for its workers
    assert sorted(trials["selector.keep"].to_pylist()) == [1, 2, 3, 4, 5, 6]
    assert set(trials["status"].to_pylist()) == {"done"}
    each = 4  # a trial selects in each of three folds, and on all their cases
    calls = Counter((tmp_path / "calls").read_text().split())
    assert calls == dict.fromkeys("12346", each) | {"5": each + 1}
