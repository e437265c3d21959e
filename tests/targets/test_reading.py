import re
from pathlib import Path

import numpy as np
import pytest

from automed import AutomedError
from automed.cohort.stratification import stratified_group_split
from automed.ingest.manifest import Manifest, Sample
from automed.ingest.validate import class_findings, with_task
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.tasks import TASKS, read_target, target_of
from scans import ROOT

MANY = [f"{number}.5" for number in range(21)]


def read(labels, parts=None, **settings):
    samples = tuple(
        Sample(f"scan{row}.png", Path(), label, part=parts and parts[row])
        for row, label in enumerate(labels)
    )
    data = Data().model_copy(update=settings)
    dataset, data = with_task(Manifest(samples, tuple(class_findings(samples))), data)
    tidy = [sample.label for sample in dataset.samples]
    return target_of(tidy, data), tidy, dataset.findings


@pytest.mark.parametrize(
    ("labels", "settings", "task", "classes"),
    [
        (["b", "a"], {}, "classes", ["a", "b"]),
        (["b|a", "c"], {}, "multi_label", ["a", "b", "c"]),
        (["", "a"], {}, "multi_label", ["a"]),
        (["a", "z?"], {"label_column": ("z", "y", "a")}, "multi_label", ["z", "y", "a"]),
        (MANY, {}, "regression", []),
        (MANY[:20], {}, "classes", sorted(MANY[:20])),
        (MANY, {"task": "classes"}, "classes", sorted(MANY)),
        (["10", "9", "7.0"], {"task": "ordinal"}, "ordinal", ["7", "8", "9", "10"]),
        (["0", "10", "30"], {"task": "ordinal"}, "ordinal", ["0", "10", "20", "30"]),
        (["1", "2", "99"], {"task": "ordinal"}, "ordinal", ["1", "2", "99"]),
        (["Mild ", "none"], {"order": ("none", "mild", "x")}, "ordinal", ["none", "mild", "x"]),
    ],
)
def test_the_task_follows_from_the_labels_unless_it_is_named(labels, settings, task, classes):
    target, tidy, _ = read(labels, **settings)
    assert (target.task_name, target.classes) == (task, classes)
    assert target.decode(target.encode(tidy)) == tidy
    assert read_target(target.description()) == target


def test_lists_are_read_however_they_are_typed():
    target, tidy, _ = read(["Mass | Edema", "edema|Edema|", "Edema|Mass?", ""])
    assert tidy == ["Edema|Mass", "Edema", "Edema|Mass?", ""]
    assert target.encode(tidy).tolist() == [[1, 1], [1, 0], [1, -1], [0, 0]]


def test_decimal_commas_give_the_same_numbers_in_any_part_of_the_data():
    target, tidy, _ = read(["1,234", "2,5", "-3"], task="regression")
    assert [target.encode([label])[0] for label in tidy] == [1.234, 2.5, -3]


@pytest.mark.parametrize(
    ("labels", "settings", "words"),
    [
        ([*MANY, "tall"], {}, r'scan21.png is "tall".*data.labels.*data.task = "classes"'),
        ([*MANY, "1e999"], {}, "scan21.png is too large"),
        (["low", "high"], {"task": "ordinal"}, r'data.order = \["high", "low"\]'),
        (["3", "4", "4a", "5"], {"task": "ordinal"}, "data.order"),
        (["0", "1", "2", "x"], {"task": "ordinal"}, 'scan3.png is "x"'),
        (["low", "hihg"], {"order": ("low", "high")}, 'scan1.png.*Did you mean "high"'),
        (["a", "b"], {"order": ("a", "A")}, "each once"),
        (["a", "b"], {"order": ("a", "b"), "task": "classes"}, 'data.task = "ordinal"'),
        (["a|b", "b"], {"positive": "a"}, 'positive is for the task "classes"'),
    ],
)
def test_labels_that_do_not_suit_the_task_are_refused_with_a_way_out(labels, settings, words):
    with pytest.raises(AutomedError, match=words):
        read(labels, **settings)


def test_small_whole_numbers_stay_classes_and_point_to_grades():
    [finding] = read(["0", "1", "2"])[2]
    assert 'data.task = "ordinal"' in finding.message
    assert not read(["0", "1", "2"], task="classes")[2] + read(["0", "1"])[2]


@pytest.mark.parametrize(
    ("labels", "task", "kinds"),
    [
        (["0", "1", "0", "2"], "classes", {"untested_class": False, "untrained_class": True}),
        (["0", "1", "0", "2"], "ordinal", {"untested_class": False, "untrained_class": False}),
        (["a", "b", "a|b", "a|c"], "multi_label", {"untrained_class": False}),
        (["0", "1", "2", "3"], "regression", {}),
        (["1", "1.0", "1", "1"], "regression", {"single_class": True}),
    ],
)
def test_only_a_class_that_is_never_trained_on_stops_a_run(labels, task, kinds):
    findings = read(labels, ["train", "train", "test", "test"], task=task)[2]
    assert {each.kind: each.blocks for each in findings} == kinds


def test_other_datas_labels_take_the_models_spelling():
    target = read(["Pleural effusion|Mass", ""])[0]
    assert target.respelt(["pleural_effusion|Hernia", "MASS?"]) == (
        ["Pleural effusion", "Mass?"],
        ["Hernia"],
    )
    with pytest.raises(AutomedError, match="none of the data's labels"):
        target.respelt(["Hernia"])


@pytest.mark.parametrize("task", ["multi_label", "ordinal", "regression"])
def test_options_that_a_task_cannot_heed_are_refused(task):
    target = read(["1", "2"], task=task)[0]
    for options in ({"prevalence": 0.1}, {"calibration": "none"}):
        with pytest.raises(AutomedError, match=f"{next(iter(options))}.*{task}"):
            target.check(Evaluation(**options))


def test_folds_share_out_each_label_though_labels_occur_together():
    rng = np.random.default_rng(0)
    labels = rng.random((400, 4)) < [0.6, 0.3, 0.05, 0.015]
    strata = read(["a|b|c|d", ""])[0].strata(labels.astype(int))
    folds = stratified_group_split(strata, np.arange(400), [0.2] * 5, rng)
    counts = np.array([labels[folds == fold].sum(axis=0) for fold in range(5)])
    assert (np.ptp(counts, axis=0) <= [3, 2, 1, 1]).all()
    assert np.ptp(np.bincount(folds)) <= 8


def test_the_strata_of_a_number_are_its_quantiles():
    strata = read(MANY)[0].strata(np.exp(np.arange(200.0))[::-1])
    assert strata.tolist() == np.repeat(range(10), 20)[::-1].tolist()


def test_no_code_outside_the_targets_asks_which_task_it_has():
    names, kinds = "|".join(TASKS), "|".join(each.__name__ for each in TASKS.values())
    asks = re.compile(
        rf"""(task(_name)?["\]]*|task_of\(.*\)) *(==|!=|is|(not )?in) *[\[({{]?["']({names})"""
        rf"|match .*task\W*:|targets\.({names})\b|isinstance\(.*\b({kinds})\b|\bTASKS\b"
    )
    assert asks.search('if results["task"] == "ordinal":')
    assert asks.search('if target.task_name == "ordinal":')
    files = [f for top in ("automed", "plugins") for f in (ROOT / top).rglob("*.[ph][yt]*")]
    others = [f for f in files if f.suffix in (".py", ".html") and "targets" not in f.parts]
    # How a cell such as "a, b" is cut into labels, and whether masks are, comes before any target.
    others = [f for f in others if "ingest" not in f.parts[-3:] and f.name != "data.py"]
    # These serve outlines alone, and so have no other task to tell from them.
    of_outlines = ("decoder_training", "mask_summaries", "outlined", "outlining", "segment")
    others = [file for file in others if not file.stem.startswith(of_outlines)]
    assert len(others) > 100
    assert [file.name for file in others if asks.search(file.read_text("utf-8"))] == []
