import statistics
import tomllib

import numpy as np
import pytest

import automed
from automed.api.running import dry_run
from automed.experiment.evaluate import never_called
from automed.process.progress import duration
from automed.recipe.data import Data
from automed.search.cost_model import CostModel
from automed.targets.predictions import Predictions
from automed.targets.tasks import target_of
from automed_plugins.classifiers.baselines import Softmax
from scans import TINY

BARELY = {"train.epochs": 1, "classifier.use": "softmax"}


def test_seeds_repeat_the_training_on_one_split_and_give_the_spread(run, cli, scans, tmp_path):
    words = [f"--set={key}={value}" for key, value in BARELY.items()]
    printed = cli("run", TINY, "--data", scans, "--out", tmp_path / "o", "--seeds", 3, *words)
    repeated = automed.Result(tmp_path / "o")
    single = run(BARELY | {"variants.third.seed": 2})
    assert "seeds" not in single.results
    assert (repeated.splits, repeated.predictions) == (single.splits, single.predictions)
    runs, spread = (repeated.results["seeds"][name] for name in ("runs", "spread"))
    assert [each["seed"] for each in runs] == [0, 1, 2]
    aucs = [each["test"]["auc"] for each in runs]
    alone = [
        each["auc"]["value"] for each in (single.test, single.results["variants"]["third"]["test"])
    ]
    assert aucs[::2] == pytest.approx(alone)
    assert len(set(aucs)) > 1
    expected = statistics.mean(aucs), statistics.stdev(aucs), min(aucs), max(aucs)
    assert [spread["auc"][name] for name in ("mean", "sd", "min", "max")] == pytest.approx(expected)
    assert f"{expected[0]:.3f}" in printed.stdout.partition("over seeds")[2]
    assert "over seeds" in (repeated.folder / "report.html").read_text("utf-8")
    assert tomllib.loads((repeated.folder / "recipe.toml").read_text("utf-8"))["seeds"] == 3


def test_variants_are_repeated_too_in_outer_folds(run):
    settings = {
        "split.test": "kfold",
        "split.outer_folds": 2,
        "variants.knn.classifier": "fine_knn",
    }
    results = run(settings, seeds=2).results
    for each in (results, results["variants"]["knn"]):
        first, second = each["seeds"]["runs"]
        assert (first["seed"], second["seed"]) == (0, 1)
        assert first["test"]["accuracy"] == each["test"]["accuracy"]["value"]


def test_a_model_that_never_calls_a_class_is_a_finding(run, monkeypatch):
    def collapsed(self, state, features):
        return features.new_tensor([0.9, 0.1]).repeat(len(features), 1)

    monkeypatch.setattr(Softmax, "forward", collapsed)
    result = run({"variants.head": {"train": {"epochs": 1}, "classifier": "softmax"}})
    [finding] = (each for each in result.findings if each.kind == "never_called")
    assert finding.message.startswith('The variant "head" never calls "tumour" on development')


@pytest.mark.parametrize(
    ("task", "labels", "called", "expected"),
    [
        ("classes", ["a", "b", "c"], ["a", "c", "c"], ["b"]),
        ("ordinal", ["0", "1", "2"], ["0", "1", "1"], ["2"]),
        ("multi_label", ["a|b", "a", "b"], ["a", "a", "a"], ["b"]),
        ("regression", ["1.5", "2.5", "4"], ["2", "2", "2"], []),
    ],
)
def test_what_is_never_called_is_found_in_every_task(task, labels, called, expected):
    target = target_of(labels, Data(task=task))
    predictions = Predictions(
        target.encode(labels), np.zeros((3, 1)), target.encode(called), np.arange(3)
    )
    assert never_called(target, predictions) == expected


@pytest.mark.parametrize(("epochs", "minutes"), [(0, 10), (1, 30)])
def test_the_estimate_grows_with_the_seeds_only_where_a_network_trains(
    scans, monkeypatch, epochs, minutes
):
    monkeypatch.setattr(CostModel, "whole", lambda *_: 600)
    words = dry_run(TINY, scans, set={"train.epochs": epochs}, seeds=3)
    assert f"Estimated time on this machine: {duration(60 * minutes)}," in words
