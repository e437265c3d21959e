"""Reviewing labels: the answers, the corrected manifest, and a run on it."""

import csv
import io
import socket
import subprocess
import sys

import httpx
import pytest

from scans import ROOT
from serving import STUDIES, served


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
