"""What each release stored opens whole, and predicts as it did."""

import pytest
from pyarrow import csv

import automed
from hospital import write_hospital
from scans import ROOT, probabilities, write_scans
from studies import TASKS, write_study

STORED = ROOT / "tests" / "stored"


def test_a_run_stored_in_format_1_opens_whole(tmp_path):
    data, stored = write_scans(tmp_path / "data"), automed.Result(STORED / "format_1")
    paths = [data / path for path in stored.predictions["path"].to_pylist()]
    table = automed.load(stored.folder).predict(paths)
    expected = probabilities(stored.predictions, stored.classes)
    assert probabilities(table, stored.classes) == pytest.approx(expected, abs=1e-3)
    assert "Test scores on 18 cases" in repr(stored)
    assert automed.evaluate(stored.folder, data, out=tmp_path / "evaluation").test["n"] == 18
    again = automed.run(stored.folder / "recipe.toml", data, out=tmp_path / "again")
    assert automed.compare(stored, again).differences[0] is not None


@pytest.mark.parametrize("study", ["series", *TASKS])
def test_a_run_stored_in_format_2_opens_whole(tmp_path, study):
    """Beside each run lies `answers.csv`, which its model gave when it was stored."""
    data, stored = tmp_path / "data", automed.Result(STORED / "format_2" / study)
    if study == "series":
        write_hospital(data, 20, masks=True)
    else:
        write_study(data, study)
    answers = automed.load(stored.folder).predict(data)
    expected = csv.read_csv(stored.folder / "answers.csv")
    for name in expected.column_names:
        assert answers[name].to_pylist() == pytest.approx(
            expected[name].to_pylist(), rel=1e-2, abs=1e-3
        )
    assert f"{len(answers)} cases" in repr(stored)
    again = automed.run(stored.folder / "recipe.toml", data, out=tmp_path / "again")
    assert again.predictions["path"] == stored.predictions["path"]
    assert automed.compare(stored, stored).differences[0] is not None
