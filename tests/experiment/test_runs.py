"""Whole runs: their folder, their messages, and the kinds of input that they take."""

import json
import subprocess
import sys

import nibabel
import numpy as np
import pytest

import automed
from automed import AutomedError
from scans import TINY, digests, kinds, scan, write_scans, write_table


def test_a_run_writes_its_folder_and_its_recipe_repeats_it(run, scans, tmp_path, monkeypatch):
    before = digests(scans)
    result = run({"train.epochs": 1, "variants.frozen.train.epochs": 0})
    results = json.loads((result.folder / "results.json").read_text())
    assert result.splits.column_names[:4] == ["path", "label", "group", "part"]
    assert result.predictions.column_names == ["path", "label", "predicted", "normal", "tumour"]
    right = [row["label"] == row["predicted"] for row in result.predictions.to_pylist()]
    assert results["test"]["accuracy"]["value"] == pytest.approx(np.mean(right))
    assert set(results["variants"]["frozen"]["test"]["auc"]) == {"value", "low", "high"}
    assert 0 < results["seconds"]["embed"] < results["seconds"]["total"]
    assert digests(scans) == before
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    again = automed.run(result.folder / "recipe.toml", out=tmp_path / "again")
    assert again.predictions == result.predictions
    assert again.results["variants"]["frozen"]["test"] == results["variants"]["frozen"]["test"]


def test_the_demo_prints_the_closing_table_and_says_it_is_synthetic(cli, tmp_path):
    printed = cli("run", TINY, "--out", tmp_path, "--set", "data.positive=clear").stdout
    for words in ("accuracy", "AUC", "sensitivity", "specificity", "Time", "Synthetic"):
        assert words in printed
    assert 'The positive class is "clear"' in printed
    for name in ("report.html", "results.json", "model/README.md"):
        assert "synthetic" in (tmp_path / name).read_text()


def test_a_dry_run_estimates_the_time_and_names_the_quick_recipe(cli, scans, tmp_path):
    words = ["--set", "backbone.size=32"]
    result = cli("run", "corona_net", "--data", scans, "--out", tmp_path / "o", "--dry-run", *words)
    assert "Estimated time on this machine" in result.stdout
    assert "automed run quick/corona_net" in result.stdout
    assert not (tmp_path / "o").exists()


def test_a_run_overwrites_nothing_and_keeps_out_of_the_data(cli, tmp_path):
    data = write_scans(tmp_path / "data", (4, 4))
    (tmp_path / "notes.txt").write_text("mine")
    for out, message in ((tmp_path, "overwrites nothing"), (data / "out", "never writes")):
        result = cli("run", TINY, "--data", data, "--out", out)
        assert result.exit_code == 2
        assert message in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_run_from_inside_the_data_puts_its_folder_beside_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write_scans(tmp_path / "data", (6, 6)))
    assert automed.run(TINY, ".").folder.parent == tmp_path / "runs"


def test_a_folder_named_like_a_known_set_is_the_one_that_is_read(tmp_path, monkeypatch):
    write_scans(tmp_path / "demo", (4, 4))
    monkeypatch.chdir(tmp_path)
    assert automed.audit("demo").images == 8


def test_all_unreadable_images_are_named_at_once_or_skipped_and_listed(run, tmp_path, built):
    data = write_scans(tmp_path / "data", (10, 10))
    cut, empty = sorted((data / "tumour").iterdir())[:2]
    cut.write_bytes(cut.read_bytes()[:300])
    empty.write_bytes(b"")
    with pytest.raises(AutomedError, match=f"(?s){cut.name}.*{empty.name}.*skip_unreadable"):
        run(data=data)
    assert "features" not in built()
    result = run({"data.skip_unreadable": True}, data)
    [skipped] = (each for each in result.findings if each.kind == "unreadable")
    assert skipped.files == (f"tumour/{cut.name}", f"tumour/{empty.name}")
    assert len(result.splits) == 18


def test_a_single_class_stops_a_run(run, tmp_path):
    with pytest.raises(AutomedError, match="class"):
        run(data=write_scans(tmp_path / "data", (9,)))


def test_a_site_can_be_held_out_and_results_come_by_column_and_patient(run, tmp_path):
    files = sorted(write_scans(tmp_path / "data", (36, 36), slices=2).rglob("*.png"))
    lines = [
        f"{f},{f.parent.name},{n // 2},{'ABC'[n // 2 % 3]},{'FM'[n // 2 % 2]}"
        for n, f in enumerate(files)
    ]
    (tmp_path / "data" / "labels.csv").write_text(
        "\n".join(["path,label,patient,site,sex", *lines])
    )
    result = run({"split.hold_out.site": "B"}, tmp_path / "data" / "labels.csv")
    assert {level: each["n"] for level, each in result.test["by"]["site"].items()} == {"B": 24}
    assert {level: each["n"] for level, each in result.test["by"]["sex"].items()} == {
        "F": 12,
        "M": 12,
    }
    assert result.test["per_patient"]["n"] == 12


@pytest.mark.parametrize("settings", [{}, {"train.epochs": 4, "classifier.use": "softmax"}])
def test_a_volume_is_one_sample_with_one_prediction(run, tmp_path, settings):
    rng = np.random.default_rng(0)
    for number in range(30):
        voxels = np.dstack([scan(rng, number % 2) for _ in range(3 + number % 4)])
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{number}.nii")
    result = run(settings | {"preprocess.slices": 4, "report.images": True}, tmp_path / "data")
    assert len(result.splits) == 30
    assert result.test["auc"]["value"] > 0.9


def test_a_window_that_does_not_apply_is_reported(run):
    assert "window" in kinds(run({"preprocess.window": "lung"}))


def test_compare_pairs_runs_only_on_the_same_test_rows(run):
    first, other_head, other_split = run(), run({"classifier.use": "fine_knn"}), run({"seed": 1})
    comparison = automed.compare(first, other_head.folder, other_split)
    gap = other_head.test["accuracy"]["value"] - first.test["accuracy"]["value"]
    assert comparison.differences[0]["accuracy"]["value"] == pytest.approx(gap)
    assert comparison.differences[1] is None
    assert "not compared as pairs" in repr(comparison)


def test_compare_pairs_the_other_cases_where_a_few_labels_were_corrected(run, tmp_path):
    table, folds = write_table(write_scans(tmp_path / "data")), {"split.test": "kfold"}
    first = run(folds, table)
    table.write_text(table.read_text().replace(",normal,", ",tumour,", 2))
    comparison = automed.compare(first, run(folds, table))
    assert comparison.paired == [58] and comparison.differences[0]["auc"]["p"] > 0.05
    assert "share 58 test cases with the same label" in repr(comparison)


def test_a_run_leaves_the_callers_generators_and_threads_alone(run):
    import torch

    def state():
        numbers = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()
        return numbers, torch.get_num_threads(), torch.is_grad_enabled()

    before = state()
    run({"train.epochs": 1, "classifier.use": "svm_knn_bank"})
    assert state() == before


def test_listing_and_checking_import_no_heavy_library_and_change_no_global_state():
    program = """
import logging, os, sys, warnings
import numpy
before = dict(os.environ), list(warnings.filters), list(logging.root.handlers)
import automed
assert before == (dict(os.environ), list(warnings.filters), list(logging.root.handlers))
from automed.cli import main
from automed.recipe.loading import load_experiment
main(["plugins"], standalone_mode=False)
load_experiment("all_three")
assert not {"torch", "sklearn", "timm", "scipy", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
