"""Several labels, grades and a number, through the whole engine."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import automed
from automed import AutomedError
from scans import digests
from studies import TASKS, write_study

CHIEF = {"multi_label": "auc", "ordinal": "kappa", "regression": "r2"}
RIDGE = {"classifier": "kernel_ridge", "backbone.blocks": [1], "backbone.size": 16}
OLD_PLUGINS = '''
import numpy as np
import automed

class Nearest(automed.Classifier):
    """The nearer of the classes' means."""
    name = "nearest"

    def fit(self, task):
        assert task.labels.ndim == 1 and set(task.labels) == set(range(task.classes))
        scale = task.features.std(axis=0) + 1e-6
        means = [task.features[task.labels == k].mean(axis=0) for k in range(task.classes)]
        return automed.Fitted({"means": np.array(means), "scale": scale})

    def predict(self, state, features):
        gaps = (features[:, None] - state["means"]) / state["scale"]
        return automed.softmax(-(gaps**2).mean(axis=2))

class Apart(automed.Selector):
    """The features whose means differ most between two classes."""
    name = "apart"

    def select(self, task):
        one, other = (task.features[task.labels == k].mean(axis=0) for k in (0, 1))
        return automed.Selection((abs(one - other) / (task.features.std(0) + 1e-6)).argsort()[-3:])

@automed.hookimpl
def automed_classifiers():
    return [Nearest]

@automed.hookimpl
def automed_selectors():
    return [Apart]
'''
each_task = pytest.mark.parametrize("task", TASKS)


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    return {task: write_study(folder / task, task, age=lambda row, _: row // 2) for task in TASKS}


@pytest.fixture(autouse=True)
def no_estimate(monkeypatch):
    monkeypatch.setattr("automed.experiment.runner._estimate", lambda *_: 0)


def outputs(table, result):
    return np.column_stack([table[n] for n in result.classes or ("predicted", "low", "high")])


@pytest.mark.figures
@each_task
def test_a_task_is_learnt_reported_predicted_and_exported(run, studies, tmp_path, task):
    result = run(TASKS[task] | RIDGE | {"report.images": True}, studies[task])
    assert result.results["task"] == task
    assert result.test[CHIEF[task]]["value"] > 0.8
    sides = {(int(row["path"][4:7]) // 2, row["part"]) for row in result.splits.to_pylist()}
    assert len(sides) == 21
    assert "per_patient" not in result.test  # whose two images have different labels

    figures = {file.stem for file in (result.folder / "figures").iterdir()}
    curves = {"roc", "precision_recall", "calibration", "decision_curve"}
    assert (
        figures - {"flow", "learning_curve"}
        == {
            "multi_label": curves,
            "ordinal": {"confusion", *curves},
            "regression": {"predicted_against_true", "bland_altman"},
        }[task]
    )
    page = (result.folder / "report.html").read_text("utf-8")
    assert "where the model looked" in (result.folder / "scans.html").read_text("utf-8")
    card = (result.folder / "model" / "README.md").read_text("utf-8")
    assert "balanced accuracy" not in page + repr(result) + card
    assert f"training cases: {42 - result.test['n']}\n" in card

    files = [studies[task].parent / path for path in result.predictions["path"].to_pylist()]
    (tmp_path / "broken.png").write_text("no image")
    model, tested = automed.load(result.folder), outputs(result.predictions, result)
    assert outputs(model.predict(files), result) == pytest.approx(tested, rel=1e-3, abs=1e-4)
    assert model.predict(tmp_path / "broken.png")["predicted"].to_pylist() == [None]

    model.export(tmp_path / "model.onnx")
    small = np.round([Image.open(f).convert("F").resize((16, 16), Image.BICUBIC) for f in files])
    pixels = (small / 255)[:, None].repeat(3, axis=1).astype(np.float32)
    [given] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})
    assert given == pytest.approx(tested, rel=0.01, abs=0.02)


@each_task
def test_a_model_is_evaluated_on_other_data_however_it_is_spelt(run, studies, tmp_path, task):
    def respelt(labels):
        return [each.upper().replace(".", ",").replace("|", "|hernia|") for each in labels]

    folder = run(TASKS[task] | RIDGE, studies[task]).folder
    data = write_study(tmp_path / "other", task, 14, seed=1, relabel=respelt)
    result = automed.evaluate(
        folder, data, out=tmp_path / "evaluation", set={"report.images": False}
    )
    assert (result.results["task"], result.test["n"]) == (task, 14)
    assert result.test[CHIEF[task]]["value"] > 0.8
    assert ("hernia" in repr(result)) == (task == "multi_label")
    trained_on = 42 - automed.Result(folder).test["n"]
    assert f"elsewhere on {trained_on} cases" in (result.folder / "report.html").read_text("utf-8")


@each_task
def test_a_search_fine_tunes_and_runs_compare_in_pairs(run, studies, task):
    search = {"use": "random", "trials": 2, "space": {"train.batch": [8, 9]}}
    tuning = {"train.epochs": 6, "classifier": "softmax", "optimizer": search}
    tuned, frozen = (run(TASKS[task] | RIDGE | own, studies[task]) for own in (tuning, {}))
    metric = {"regression": "mae"}.get(task, CHIEF[task])
    assert set(tuned.trials["metric"].to_pylist()) == {metric}
    assert tuned.test[CHIEF[task]]["value"] > (0.6 if task == "multi_label" else 0.5)
    comparison = automed.compare(frozen, tuned)
    gap = tuned.test[metric]["value"] - frozen.test[metric]["value"]
    assert comparison.differences[0][metric]["value"] == pytest.approx(gap)
    assert "Paired differences" in repr(comparison)


@each_task
def test_shuffled_targets_score_at_chance_and_variants_differ_in_pairs(run, tmp_path, task):
    shuffle = np.random.default_rng(0).permutation
    data = write_study(tmp_path / "data", task, 120, relabel=shuffle, age=lambda row, _: row // 2)
    folds = {"split.test": "kfold", "split.outer_folds": 3, "data.variables": ["age"]}
    result = run(TASKS[task] | RIDGE | folds, data)
    chief, chance = result.test[CHIEF[task]], 0.5 * (task == "multi_label")
    assert chief["low"] < chance < chief["high"] + 0.02
    assert abs(chief["value"] - chance) < 0.15
    alone = result.results["variants"]["images_only"]
    gap = alone["test"][CHIEF[task]]["value"] - chief["value"]
    assert alone["difference"][CHIEF[task]]["value"] == pytest.approx(gap)
    assert "Adding the variables to the images" in repr(result)
    assert "The model also used age" in (result.folder / "report.html").read_text("utf-8")


@each_task
def test_the_test_cases_labels_do_not_reach_the_model(run, tmp_path, task):
    def saved(name, relabel):
        part = lambda row, _: "test" if row >= 30 else "train"  # noqa: E731
        data = write_study(tmp_path / name, task, relabel=relabel, split=part)
        folder = run(TASKS[task] | RIDGE, data).folder / "model"
        files = {name: digest for name, digest in digests(folder).items() if "finger" not in name}
        description = json.loads((folder / "model.json").read_text())
        return description["calibration"], {n: d for n, d in files.items() if n != "model.json"}

    other = {"multi_label": "scar", "ordinal": "severe", "regression": "9000"}[task]
    assert saved("a", list) == saved("b", lambda labels: [*labels[:30], *[other] * 12])


@pytest.mark.parametrize("task", ["multi_label", "ordinal"])
def test_components_that_know_only_classes_serve_despite_a_rare_label(run, tmp_path, task):
    (tmp_path / "old.py").write_text(OLD_PLUGINS)
    rare = {"multi_label": "cyst|hernia|mass?", "ordinal": "extreme"}[task]
    data = write_study(tmp_path / "data", task, relabel=lambda labels: [rare, *labels[1:]])
    order = {key: [*words, "extreme"] for key, words in TASKS[task].items()}
    components = {"plugins": [tmp_path / "old.py"], "classifier": "nearest", "selector": "apart"}
    result = run(RIDGE | order | components, data)
    assert result.test["auc"]["value"] > 0.8
    assert result.test["too_rare"] == [{"multi_label": "hernia", "ordinal": "extreme"}[task]]
    assert result.test["too_rare"][0] in repr(result)


@each_task
def test_a_patient_of_two_images_is_scored_once_however_they_are_pooled(run, tmp_path, task):
    twice = lambda labels: [labels[row - row % 2] for row in range(len(labels))]  # noqa: E731
    data = write_study(tmp_path / "data", task, relabel=twice)
    by_image = run(TASKS[task] | RIDGE, data)
    assert by_image.test["per_patient"]["n"] == by_image.test["n"] / 2
    by_case = run(TASKS[task] | RIDGE | {"data.case": "patient", "pooling": "max"}, data)
    assert by_case.test["n"] == by_case.test["groups"]
    page = (by_case.folder / "report.html").read_text("utf-8")
    assert all(words in page for words in ("as 21 cases", "were pooled by their maximum", "of 2."))


def test_a_search_chooses_alike_in_any_unit(run, studies, tmp_path):
    in_metres = lambda labels: [f"{float(each) / 1000:.4f}" for each in labels]  # noqa: E731
    search = {"use": "random", "trials": 2, "space": {"backbone.filters": [2, 4]}}
    one, other = (
        run(RIDGE | {"optimizer": search}, data).trials["loss"].to_pylist()
        for data in (
            studies["regression"],
            write_study(tmp_path / "m", "regression", relabel=in_metres),
        )
    )
    assert one == pytest.approx(other, rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"classifier": "logistic"}, 'cannot serve the task "regression". Use "kernel_ridge"'),
        ({"evaluation.sensitivity": 0.9}, "sensitivity does not apply"),
        (
            {
                "optimizer": {
                    "use": "random",
                    "metric": "auc",
                    "trials": 1,
                    "space": {"train.batch": [8, 9]},
                }
            },
            "mae",
        ),
        ({"data.task": "classes"}, 'data.task = "ordinal" or "regression"'),
    ],
)
def test_what_cannot_serve_a_number_is_refused_before_any_work(
    run, studies, built, settings, words
):
    with pytest.raises(AutomedError, match=words):
        run(RIDGE | settings, studies["regression"])
    assert not {"features", "classifier"} & set(built())


def test_runs_of_different_tasks_stand_side_by_side_unpaired(run, studies):
    runs = [run(RIDGE | settings, studies["ordinal"]) for settings in ({}, TASKS["ordinal"])]
    comparison = automed.compare(*runs)
    assert comparison.differences == [None]
    assert "quadratic kappa" in repr(comparison)


def test_evaluate_reads_the_column_that_the_model_learnt(run, tmp_path):
    def study(name, **options):
        table = write_study(tmp_path / name, "regression", flag=lambda n, _: n % 2, **options)
        table.write_text(table.read_text().replace("label;patient;flag", "girth;patient;label"))
        return table

    result = run({"data.label_column": "girth", "classifier": "kernel_ridge"}, study("own"))
    other = study("other", count=4, seed=1)
    tested = automed.evaluate(result.folder, other, out=tmp_path / "e")
    assert min(tested.predictions["label"].to_pylist()) >= 100
    other.write_text("path\nscan000.png\nscan001.png")
    assert automed.load(result.folder).predict(other).num_rows == 2


def test_a_label_that_other_data_does_not_record_is_unknown_there(run, tmp_path):
    def study(name, labels, **options):
        flags = {n: lambda _, label, n=n: int(n in label) for n in labels}
        return write_study(tmp_path / name, "multi_label", **flags, **options)

    names = ["cyst", "mass", "scar"]
    model = run(RIDGE | {"data.label_column": names}, study("own", names))
    in_lists = {"relabel": lambda labels: [each.replace("scar", "cyst") for each in labels]}
    for number, (columns, options, known) in enumerate([
        (names[:2], {}, [14, 14, 0]), (["mass"], {}, [0, 14, 0]), ([], in_lists, [14, 14, 0]),
    ]):  # fmt: skip
        other = study(f"other{number}", columns, count=14, seed=1, **options)
        tested = automed.evaluate(model, other, out=tmp_path / f"e{number}").test["per_label"]
        assert [tested[name]["known"] for name in names] == known
        assert tested["scar"]["specificity"]["value"] is None
        assert tested["mass"]["n"] == 8
