"""Reviewing labels: the answers, the corrected manifest, and a run on it."""

import csv
import io
import socket
import subprocess
import sys
from base64 import b64decode

import httpx
import nibabel
import numpy as np
import pytest
from PIL import Image

from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess
from automed.serve.viewing import view_as_labelled
from scans import ROOT, save, write_scans
from serving import STUDIES, served
from studies import WORDS, write_study


def put(client, number, action, label=""):
    return client.put(f"api/review/{number}", json={"action": action, "label": label})


def test_the_models_opinion_comes_after_the_answer_and_a_second_thought_is_marked(run):
    with served(run()) as client:
        before = client.get("api/review/1").json()
        assert (before["answer"], before["opinion"]) == (None, None)
        assert not any(f["marked"] for f in client.get("api/review/1/pictures").json()["frames"])
        first, second = (put(client, 1, each).json() for each in ("keep", "exclude"))
        assert first["opinion"].startswith("The model said")
        assert (first["revised"], second["revised"]) == (False, True)
        assert client.get("api/review").json()["actions"][:2] == ["exclude", None]
        assert put(client, 2, "change", "no such class").status_code == 422
        assert put(client, 0, "keep").status_code == 404


@pytest.mark.parametrize(
    ("task", "typed", "stored"),
    [
        ("ordinal", "Severe", "severe"),
        ("multi_label", "|", "|"),
        ("regression", "150.50", "150.5"),
        ("survival", "Censored at 2 years", "censored at 24 months"),
    ],
)
def test_a_run_on_the_corrected_manifest_counts_the_changes(run, tmp_path, task, typed, stored):
    write, settings = STUDIES[task]
    with served(run(settings, write(tmp_path / "study"))) as client:
        cases = (client.get(f"api/review/{n}").json() | {"number": n} for n in range(2, 20))
        case = next(each for each in cases if each["label"] != stored)
        assert put(client, case["number"], "change", typed).json()["answer"]["label"] == stored
        put(client, 1, "exclude")
        (tmp_path / "corrected.csv").write_bytes(client.get("api/review/manifest.csv").content)
    again = run(settings, tmp_path / "corrected.csv")
    assert (again.results["review"]["changed"], again.results["review"]["excluded"]) == (1, 1)
    rows = csv.DictReader(io.StringIO((again.folder / "manifest.csv").read_text("utf-8-sig")))
    originals = {row["path"]: row["original_label"] for row in rows if row["original_label"]}
    assert originals == {case["path"]: case["label"]}


def test_a_run_on_corrected_labels_also_scores_the_original_ones(run, tmp_path):
    table = STUDIES["classes"][0](tmp_path / "study", (30, 30))
    rows = table.read_text().splitlines()
    settings = {"split.test": "kfold", "split.outer_folds": 3}
    with served(run(settings, table)) as client:
        for number in range(1, 6):
            is_normal = client.get(f"api/review/{number}").json()["label"] == "normal"
            put(client, number, "change", "tumour" if is_normal else "normal")
        (tmp_path / "corrected.csv").write_bytes(client.get("api/review/manifest.csv").content)
    again = run(settings, tmp_path / "corrected.csv")
    review = again.results["review"]
    originals = dict(row.split(",")[:2] for row in rows)
    right = [originals[row["path"]] == row["predicted"] for row in again.predictions.to_pylist()]
    assert review["original_labels"]["accuracy"]["value"] == pytest.approx(sum(right) / 60)
    assert again.test["accuracy"]["value"] != pytest.approx(sum(right) / 60)
    assert review["changed"] == review["changed_in_test"] == 5
    assert "On the original labels" in (again.folder / "report.html").read_text()


def test_an_excluded_lesion_stays_on_record_though_its_image_has_another(run, tmp_path):
    study, settings = write_scans(tmp_path / "study", (12, 12)), {"preprocess.crop": "mask"}
    for file in list(study.rglob("*.png")):
        for number in (1, 2):
            mask = np.zeros((64, 64))
            mask[10 * number : 10 * number + 20, 10:30] = 1
            save(mask, file.with_name(f"{file.stem}_mask_{number}.png"))
    with served(run(settings, study)) as client:
        put(client, 1, "exclude")
        (tmp_path / "corrected.csv").write_bytes(client.get("api/review/manifest.csv").content)
    again = run(settings, tmp_path / "corrected.csv")
    assert again.results["data"]["excluded"]["by a reviewer"] == 1
    assert (again.folder / "manifest.csv").read_text().count("by a reviewer") == 1


def test_a_run_without_a_manifest_says_why_it_has_no_review():
    with served(ROOT / "tests" / "stored" / "format_1") as client:
        assert "version 0.3.0 or later" in client.get("api/review").json()["detail"]


def test_a_confirmed_answer_outlasts_a_killed_server(run):
    result, command = run(), [sys.executable, "-c", "from automed.cli import main; main()"]
    words = [*command, "serve", result.folder, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert [put(client, n, "exclude").status_code for n in (1, 2, 3)] == [200] * 3
        finally:
            server.kill()
    with served(result) as client:
        assert client.get("api/review").json()["actions"][:4] == [*["exclude"] * 3, None]


def test_a_port_in_use_is_named(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", tmp_path, "--port", taken.getsockname()[1])
    assert (result.exit_code, "--port 0" in result.stderr) == (2, True)


def test_a_reviewer_sees_every_slice_and_each_structures_border(tmp_path):
    labels = np.zeros((32, 32, 9), np.uint8)
    labels[4:28, 4:28, 6], labels[12:20, 12:20, 6] = 1, 2
    for name, values in (("scan", np.indices(labels.shape).sum(axis=0)), ("mask", labels)):
        nibabel.Nifti1Image(values.astype("u1"), np.eye(4)).to_filename(tmp_path / f"{name}.nii")
    sample = Sample("scan", tmp_path / "scan.nii", masks=(tmp_path / "mask.nii",))
    stack = view_as_labelled([sample], Preprocess(slices=2))
    [marked] = (frame.marked for frame in stack.frames if frame.marked)
    row = np.asarray(Image.open(io.BytesIO(b64decode(marked.partition(",")[2]))), int)[384]
    is_blue = row[:, 2] > row[:, 0] + 100
    assert (len(stack.frames), np.count_nonzero(is_blue[1:] & ~is_blue[:-1])) == (9, 4)


def test_a_correction_wins_over_the_column_that_the_recipe_names(run, tmp_path):
    table = write_study(tmp_path / "study", "ordinal", finding=lambda row, _: "ab"[row % 2])
    manifest = run({"data.order": WORDS}, table).folder / "manifest.csv"
    settings = {"data.label_column": "finding"}
    with served(run(settings, manifest)) as client:
        put(client, 1, "change", "ab"[client.get("api/review/1").json()["label"] == "a"])
        (tmp_path / "corrected.csv").write_bytes(client.get("api/review/manifest.csv").content)
    again = run(settings, tmp_path / "corrected.csv")
    assert again.splits["label"].to_pylist().count("a") in (20, 22)
