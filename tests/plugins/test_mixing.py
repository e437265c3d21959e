"""Every allowed pairing of bundled components, through the whole engine, at a tiny size."""

from itertools import combinations, product

import numpy as np
import pytest

from automed.plugin.registry import Registry
from components import OPTIONS
from scans import probabilities, write_scans


def pairs_in(mix):
    return set(combinations(zip(OPTIONS, mix, strict=True), 2))


def covering_mixes():
    """Few mixes that between them hold every allowed pair, chosen greedily."""
    allowed = [m for m in product(*OPTIONS.values()) if m[3] != "softmax" or m[2] == "none"]
    pairs = {mix: pairs_in(mix) for mix in allowed}
    uncovered = set().union(*pairs.values())
    while uncovered:
        mix = max(allowed, key=lambda mix: len(pairs[mix] & uncovered))
        uncovered -= pairs[mix]
        yield mix


MIXES = sorted(covering_mixes())


@pytest.fixture(scope="module")
def shared_data(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("few"), (6, 6, 6)), tmp_path_factory.mktemp("cache")


def test_the_mixes_name_every_bundled_component():
    bundled = {
        (e.component.kind, e.component.name) for e in Registry().entries if e.package == "automed"
    }
    assert bundled == {(kind, name) for kind, names in OPTIONS.items() for name in names}


@pytest.mark.parametrize("mix", MIXES, ids="-".join)
def test_components_mix(run, shared_data, monkeypatch, mix):
    data, cache = shared_data
    monkeypatch.setenv("AUTOMED_CACHE", str(cache))
    monkeypatch.setattr("automed.experiment.runner._estimate", lambda *_: 0)
    tables = {kind: {"use": n} | OPTIONS[kind][n] for kind, n in zip(OPTIONS, mix, strict=True)}
    if mix[4] == "planner":
        space = tables["optimizer"]["space"] | {"backbone": [tables["backbone"]]}
        tables["optimizer"]["space"] = space
    result = run(tables | {"train.epochs": int(mix[3] == "softmax"), "split.folds": 2}, data)
    said = probabilities(result.predictions, result.classes)
    assert said.shape == (6, 3)
    assert np.allclose(said.sum(axis=1), 1)
