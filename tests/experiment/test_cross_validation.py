"""Outer folds: the default where they are affordable, and for sites."""

import numpy as np
import pytest

import automed
from automed import AutomedError
from automed.recipe.loading import load_experiment
from scans import digests, kinds, write_scans, write_split_scans, write_table

AUTO = {"split.test": "auto"}


def messages(result):
    return " ".join(each.message for each in result.findings if each.kind == "split")


def test_every_case_is_tested_once_and_the_saved_model_learns_from_all(run, tmp_path):
    data = write_table(write_scans(tmp_path / "data", (30, 30), slices=2))
    settings = {"evaluation.sensitivity": 0.8, "variants.knn.classifier": "fine_knn"}
    result = run(AUTO | settings, data)
    rows, folds = result.predictions.to_pylist(), result.results["folds"]
    assert [row["path"] for row in rows] == result.splits["case"].to_pylist()
    assert result.splits["fold"] == result.predictions["fold"]
    assert len({(row["path"].rpartition("_")[0], row["fold"]) for row in rows}) == 30
    assert sum(automed.load(result.folder).model.about["trained_on"]) == result.test["n"] == 60
    assert [fold["fold"] for fold in folds] == [1, 2, 3, 4, 5]
    for fold in folds:
        own, threshold = (
            [r for r in rows if r["fold"] == fold["fold"]],
            fold["calibration"]["threshold"],
        )
        right = np.mean([row["label"] == row["predicted"] for row in own])
        assert fold["test"]["accuracy"]["value"] == pytest.approx(right)
        assert all((row["tumour"] >= threshold) == (row["predicted"] == "tumour") for row in own)
        assert f"{threshold:.3g}" in repr(result)
    variant = result.variant_predictions.to_pylist()
    right = np.mean(
        [row["label"] == row["predicted"] for row in variant if row["variant"] == "knn"]
    )
    assert result.results["variants"]["knn"]["test"]["accuracy"]["value"] == pytest.approx(right)
    assert "by the model of its outer fold" in (result.folder / "report.html").read_text()
    assert automed.compare(result, result).differences[0]["accuracy"]["value"] == 0


@pytest.mark.parametrize(
    ("recipe", "settings", "folds"),
    [
        ("auto", {}, True),
        ("auto", {"train.epochs": 4}, True),
        ("aco_densenet", {"train.epochs": 0}, True),
        ("aco_densenet", {}, False),
        ("aco_densenet", {"train.epochs": 0, "variants.tuned.train.epochs": 1}, False),
    ],
)
def test_folds_are_affordable_for_fit_and_where_no_network_trains(recipe, settings, folds):
    assert load_experiment(recipe, settings).affords_folds == folds


def test_with_many_groups_auto_holds_out_three_tenths(run, monkeypatch):
    monkeypatch.setattr("automed.cohort.splitting.GROUPS_FOR_A_HOLD_OUT", 60)
    assert run(AUTO).test["n"] == 18


def test_a_given_test_set_is_kept_or_not_but_never_in_silence(run, tmp_path):
    data = write_split_scans(tmp_path / "data")
    kept, overruling = run(AUTO, data), run({"split.test": 0.5}, data)
    assert (kept.test["n"], overruling.test["n"], messages(kept)) == (16, 16, "")
    assert "split.keep_given = false" in messages(overruling)
    drawn = run({"split.test": 0.5, "split.keep_given": False}, data)
    assert drawn.test["n"] == 36
    assert "own test set is not kept apart" in messages(drawn)


def test_each_site_is_left_out_in_turn_with_its_patients(run, tmp_path):
    data = write_scans(tmp_path / "data", (18, 18), slices=2)
    table = write_table(data, centre=lambda n: "B" if n == 0 else "ABC"[n // 2 % 3])
    result = run({"split.test": "sites", "split.site_column": "centre"}, table)
    folds = result.results["folds"]
    assert [(fold["site"], fold["test"]["n"]) for fold in folds] == [
        ("A", 11),
        ("B", 13),
        ("C", 12),
    ]
    assert [fold["development"]["n"] for fold in folds] == [24, 22, 24]
    with pytest.raises(AutomedError, match='no further column "site"'):
        run({"split.test": "sites", "data.site_column": "none"}, table)


def test_one_giant_patient_is_a_finding(run, tmp_path):
    data = write_scans(tmp_path / "data", (30, 30))
    table = write_table(data, patient=lambda n: f"p{n}" if n % 10 == 0 else "giant")
    assert "One group holds 54 of 60" in messages(run(data=table))


def test_outer_folds_and_the_saved_model_get_the_same_trials(run, built, scans):
    search = {"use": "random", "trials": 2, "space": {"train.learning_rate": [1e-3, 1e-2]}}
    settings = {"split.test": "kfold", "split.outer_folds": 2, "train.epochs": 1}
    result = run(settings | {"optimizer": search})
    assert sorted(result.predictions["path"].to_pylist()) == sorted(digests(scans))
    assert built().count("training") == (2 + 1) * 2
    assert [fold["search"]["trials"] for fold in result.results["folds"]] == [2, 2]


def test_a_recipe_that_all_cases_chose_is_a_finding_on_those_cases_alone(run, tmp_path):
    search = {"use": "random", "trials": 1, "space": {"backbone.filters": [2, 4]}}
    searched = run({"split.test": "kfold", "split.outer_folds": 2, "optimizer": search})
    best, other = searched.folder / "best.toml", write_scans(tmp_path / "other", (12, 12), seed=5)
    assert "chosen_on_test" in kinds(run(recipe=best))
    assert "chosen_on_test" not in {*kinds(searched), *kinds(run(data=other, recipe=best))}
