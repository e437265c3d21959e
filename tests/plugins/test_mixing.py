"""Every allowed pairing of bundled components and tasks, through the whole engine, tiny."""

from itertools import combinations, product

import numpy as np
import pytest

from automed.plugin.registry import Registry
from components import OPTIONS
from scans import scan

KINDS = ("backbone", "pretraining", "selector", "classifier", "optimizer", "pooling", "task")
LABELS = {
    "classes": lambda row: "abc"[row % 3],
    "multi_label": lambda row: ("a", "b", "a|b")[row % 3],
    "ordinal": lambda row: row % 3,
    "regression": lambda row: row % 3 + row / 100,
}
CHOICES = OPTIONS | {"task": LABELS}


def is_allowed(mix):
    chosen = dict(zip(KINDS, mix, strict=False))
    if chosen["classifier"] == "softmax" and chosen["selector"] != "none":
        return False
    if chosen["classifier"] == "softmax" and chosen.get("pooling") == "lesion":
        return False
    return chosen.get("task") != "regression" or chosen["classifier"] in ("softmax", "kernel_ridge")


def pairs_in(mix):
    return set(combinations(zip(KINDS, mix, strict=False), 2))


def worth(pair):
    return 10 if ("task", "regression") in pair else 1


def covering_mixes():
    """Few mixes that between them hold every allowed pair, chosen greedily.

    Each then takes the pooling and the task that add most pairs, which needs no further mixes.
    Few classifiers can serve a number, so its pairs are worth more, and those classifiers
    may need a mix or two for the other tasks.
    """
    allowed = filter(is_allowed, product(*(CHOICES[kind] for kind in KINDS[:5])))
    pairs = {mix: pairs_in(mix) for mix in allowed}
    uncovered, covered = set().union(*pairs.values()), set()
    while uncovered:
        mix = max(pairs, key=lambda mix: len(pairs[mix] & uncovered))
        uncovered -= pairs[mix]
        whole = filter(is_allowed, (mix + rest for rest in product(OPTIONS["pooling"], LABELS)))
        mix = max(whole, key=lambda mix: sum(map(worth, pairs_in(mix) - covered)))
        covered |= pairs_in(mix)
        yield mix
    for classifier, task in product(OPTIONS["classifier"], LABELS):
        mix = ("preact_resnet", "none", "none", classifier, "none", "mean", task)
        if is_allowed(mix) and (("classifier", classifier), ("task", task)) not in covered:
            yield mix


MIXES = sorted(covering_mixes())


@pytest.fixture(scope="module")
def shared_data(tmp_path_factory):
    """Volumes of two slices, with a table for each task. One split lets them share the cache."""
    folder, rng = tmp_path_factory.mktemp("few"), np.random.default_rng(0)
    parts = ["train"] * 6 + ["validation"] * 3 + ["test"] * 3
    for row in range(len(parts)):
        np.save(folder / f"{row}.npy", np.float32([scan(rng, row % 3), scan(rng, 0)]))
        mask = np.zeros_like(np.load(folder / f"{row}.npy"), np.uint8)
        mask[0, 4:12, 4 : 8 + row] = 1
        np.save(folder / f"{row}_mask.npy", mask)
    for task, label in LABELS.items():
        lines = [f"{row}.npy,{label(row)},p{row},{part}" for row, part in enumerate(parts)]
        (folder / f"{task}.csv").write_text("\n".join(["path,label,patient,split", *lines]))
    return folder, tmp_path_factory.mktemp("cache")


def test_each_pooling_and_task_meets_every_component_that_it_can():
    covered = set().union(*map(pairs_in, MIXES))
    last = [(kind, name) for kind in KINDS[5:] for name in CHOICES[kind]]
    others = [(kind, name) for kind in KINDS[:6] for name in CHOICES[kind]]
    lacking = {(a, b) for a, b in product(others, last) if a[0] != b[0]} - covered
    lacking.remove((("classifier", "softmax"), ("pooling", "lesion")))
    assert {(a[0], b[1]) for a, b in lacking} == {("classifier", "regression")}


def test_the_mixes_name_every_bundled_component():
    bundled = {
        (e.component.kind, e.component.name) for e in Registry().entries if e.package == "automed"
    }
    bundled = {each for each in bundled if each[0] != "reader"}  # which mix with everything
    bundled.remove(("classifier", "cox"))  # whose mixes are in test_time_to_event.py
    assert bundled == {(kind, name) for kind, names in OPTIONS.items() for name in names}


@pytest.mark.parametrize("mix", MIXES, ids="-".join)
def test_components_mix(run, shared_data, monkeypatch, mix):
    data, cache = shared_data
    monkeypatch.setenv("AUTOMED_CACHE", str(cache))
    monkeypatch.setattr("automed.experiment.runner._estimate", lambda *_: 0)
    *names, task = mix
    tables = {kind: {"use": n} | OPTIONS[kind][n] for kind, n in zip(KINDS, names, strict=False)}
    if mix[4] == "planner":
        space = tables["optimizer"]["space"] | {"backbone": [tables["backbone"]]}
        tables["optimizer"]["space"] = space
    settings = {"train.epochs": int(mix[3] == "softmax"), "split.folds": 2, "data.task": task}
    settings["decoder.steps"] = 1
    result = run(tables | settings, data / f"{task}.csv")
    said = np.column_stack([result.predictions[name] for name in result.classes or ["predicted"]])
    assert (result.results["task"], len(said)) == (task, 3)
    assert np.isfinite(said).all()
    assert np.allclose(said.sum(axis=1), 1) == (task in ("classes", "ordinal"))
