import csv
import io
import subprocess
import sys
from types import SimpleNamespace

import pyarrow as pa
import pytest
from click.testing import CliRunner

from automed.cli import main
from automed.errors import AutomedError
from automed.process.progress import note
from automed.report.sections import Grid, Shown, show
from automed.text.spreadsheets import as_csv

ESCAPED = "a\x1b]0;title\x07\x9b2J"
SPELT = r"a\x1b]0;title\x07\x9b2J"


@pytest.fixture
def predicting(monkeypatch):
    """Make `predict` give a row for each path, with no model."""

    def predict(paths, **_):
        rows = [{"path": path, "unlike_training": False, "error": None} for path in paths]
        return pa.Table.from_pylist(rows)

    model = SimpleNamespace(about={"synthetic": False})
    predictor = SimpleNamespace(predict=predict, model=model, rule=None)
    monkeypatch.setattr("automed.api.predicting.load", lambda *_, **__: predictor)


def on_windows(monkeypatch, *words, terminal=False):
    """The bytes that a command prints where stdout is cp1252 and turns \\n into \\r\\n."""
    printed = io.BytesIO()
    printed.isatty = lambda: terminal
    stream = io.TextIOWrapper(printed, "cp1252", newline="\r\n", write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    main(words, standalone_mode=False)
    return stream.detach().getvalue()


def test_a_number_is_no_formula_but_what_only_starts_like_one_is():
    numbers, formulas = ["-1", "+1", "-0.5", "-1e-3"], ["-1+2", "-A1", "=1", "-1\n=2", "@1", "-"]
    [row] = csv.reader(io.StringIO(as_csv([numbers + formulas])))
    assert row == numbers + [f"'{each}" for each in formulas]


def test_tables_notes_and_errors_spell_out_control_characters(capsys, monkeypatch):
    show([Grid(ESCAPED, [ESCAPED], [[ESCAPED]]), ESCAPED])
    note(ESCAPED)
    printed = capsys.readouterr()
    assert (printed.out.count(SPELT), printed.err.count(SPELT)) == (4, 1)

    def load(*_, **__):
        raise AutomedError(ESCAPED)

    monkeypatch.setattr("automed.api.predicting.load", load)
    assert SPELT in CliRunner().invoke(main, ["predict", "run", "x"]).stderr


def test_predictions_are_exact_in_a_file_and_harmless_on_a_terminal(predicting, monkeypatch):
    words = "predict", "run", "Łukasz.png", ESCAPED
    expected = f"path,unlike_training,error\r\nŁukasz.png,False,\r\n{ESCAPED},False,\r\n"
    assert on_windows(monkeypatch, *words) == expected.encode()
    assert f"\r\n{SPELT},False,\r\n".encode() in on_windows(monkeypatch, *words, terminal=True)


@pytest.mark.parametrize("words", [["plugins"], ["plugins", "aco"], ["recipes"]])
def test_listings_survive_a_narrow_encoding(monkeypatch, words):
    assert b"aco" in on_windows(monkeypatch, *words)


def test_a_result_can_be_printed_in_a_narrow_encoding(monkeypatch):
    class Scores(Shown):
        def sections(self):
            return [Grid("Scores", ["class"], [["Ł"]])]

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert rb"\u0141" in repr(Scores()).encode("cp1252")


def test_predictions_that_do_not_fit_leave_the_earlier_ones(predicting, cli, tmp_path):
    resource, out = pytest.importorskip("resource"), tmp_path / "out.csv"
    cli("predict", "run", "one.png", "--out", out)
    earlier, limits = out.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        failed = cli("predict", "run", *["another.png"] * 50, "--out", out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert failed.exit_code == 2
    assert f"{out} could not be written" in failed.stderr
    assert "cache" not in failed.stderr.replace(str(out), "")
    assert list(tmp_path.iterdir()) == [out]
    assert out.read_bytes() == earlier


def test_an_error_is_the_last_word_whatever_a_library_says_on_exit():
    program = """
import atexit, os
atexit.register(os.write, 2, b"nanobind: leaked 4 instances!")
from automed.cli import main
main(["recipes", "absent"])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2
    assert "no recipe file" in done.stderr and "leaked" not in done.stderr
