import warnings
from pathlib import Path

import numpy as np
import pytest

import automed
from automed.auditing.shortcuts import findings_of, is_shortcut, measure_shortcuts, shortcut_finding
from automed.auditing.suspects import suspects_in
from automed.imaging.thumbnails import SIDE
from automed.ingest.manifest import CaseKey, Sample
from automed.recipe.data import Data
from automed.report.caveats import foremost
from automed.targets.tasks import target_of
from studies import write_study

ROWS = 240
HIDDEN, OTHER, NOISE = np.random.default_rng(0).normal(size=(3, ROWS))
LABELS = {
    "classes": np.where(HIDDEN > 0, "ill", "well"),
    "multi_label": [
        f"{'a' * (a > 0)}|{'b' * (b > 0)}"
        for a, b in zip(HIDDEN.tolist(), OTHER.tolist(), strict=True)
    ],
    "ordinal": np.searchsorted([-0.7, 0, 0.7], HIDDEN),
    "regression": HIDDEN,
}


class AlikePictures:
    grey, shapes, formats = np.zeros((ROWS, SIDE, SIDE)), np.ones((ROWS, 4)), np.full(ROWS, "PNG")


def messages(labels, task="classes", masked=(), **columns):
    """The findings, by the suspect that they are about. All columns but `site` are variables."""
    samples = [
        Sample(
            f"{row}.png",
            Path(),
            str(label),
            columns={name: str(values[row]) for name, values in columns.items()},
            masks=(Path(),) * (row in masked),
        )
        for row, label in enumerate(labels)
    ]
    written = [sample.label for sample in samples]
    target = target_of(written, Data(task=task))
    suspects = suspects_in(samples, AlikePictures, sorted(set(columns) - {"site"}))
    measured = measure_shortcuts(suspects, target, target.encode(written), np.arange(ROWS))
    return {each["name"]: shortcut_finding(each).message for each in measured if each["found"]}


@pytest.fixture(autouse=True)
def fewer_trees(monkeypatch):
    monkeypatch.setattr("automed.auditing.shortcuts._TREES", 10)


@pytest.mark.parametrize("task", LABELS)
def test_a_site_and_a_variable_that_holds_the_answer_are_findings_but_age_is_not(task):
    found = messages(
        LABELS[task],
        task,
        site=np.where(HIDDEN + 0.5 * NOISE > 0, "A", "B"),
        age=(60 + 8 * (HIDDEN + NOISE)).round(),
        score=(HIDDEN + 0.05 * NOISE).round(2),
    )
    assert set(found) == {'the column "site"', 'the variable "score"'}
    assert all(
        text.startswith('The label "a"') == (task == "multi_label") for text in found.values()
    )


def test_a_variable_that_only_rules_classes_out_is_a_finding():
    labels = np.where(HIDDEN < 0.3, "mole", np.array(list("abcde"))[np.arange(ROWS) % 5])
    confirmed = np.where((labels == "mole") & (OTHER < 0.6), "follow-up", "biopsy")
    [message] = messages(labels, confirmed=confirmed).values()
    assert f"no doubt about the label, in {np.mean(confirmed == 'follow-up'):.0%}" in message


def test_gaps_and_masks_that_go_with_the_label_are_findings():
    size = np.where(HIDDEN > 0, OTHER.round(2).astype(str), "n/a")
    found = messages(LABELS["classes"], masked=np.flatnonzero(HIDDEN > 0), size=size)
    assert set(found) == {'gaps in the variable "size"', "having a mask"}
    size = np.where(NOISE > 0, OTHER.round(2).astype(str), "")
    assert not messages(LABELS["classes"], masked=np.flatnonzero(NOISE > 0), size=size)


def test_an_audit_of_a_number_names_its_shortcut_and_no_imbalance(tmp_path, monkeypatch):
    monkeypatch.setattr("automed.auditing.shortcuts.measure_shortcuts", measure_shortcuts)
    site = lambda _, label: "AB"[float(label) > 200]  # noqa: E731
    audit = automed.audit(write_study(tmp_path, "regression", 60, site=site))
    assert {each.kind for each in audit.findings} == {"shortcut", "site_outcome"}
    [finding] = (each for each in audit.findings if each.kind == "shortcut")
    assert 'the column "site" alone: R² is 0.' in finding.message
    assert "R²" in repr(audit)


def measured_in(samples, slices=1):
    labels, pictures = [sample.label for sample in samples], AlikePictures()
    pictures.shapes = np.column_stack([np.ones((ROWS, 3)), np.broadcast_to(slices, ROWS)])
    target = target_of(labels, Data())
    groups = np.unique([str(s.case or s.path) for s in samples], return_inverse=True)[1]
    suspects = suspects_in(samples, pictures, ())
    return measure_shortcuts(suspects, target, target.encode(labels), groups)


@pytest.mark.parametrize(
    ("well", "ill", "slices", "name"),
    [
        ([""] * 5, [""] * 5, (4, 16), "the number of slices"),
        ([""] * 2, [""] * 8, (1, 1), "the number of images in a case"),
        (["T1"] * 4, ["T1", "T2"] * 3, (1, 1), "the views that a case has"),
        (["T1", "T2"], ["T1", "T2"], (8, 8), None),
    ],
)
def test_a_make_up_that_goes_with_the_label_is_a_shortcut(well, ill, slices, name):
    samples = [
        Sample(f"{n}{label}{k}", Path(), label, case=CaseKey("row", f"{n}{label}"), view=view)
        for n in range(ROWS // len(well + ill))
        for label, views in (("well", well), ("ill", ill))
        for k, view in enumerate(views)
    ]
    measured = measured_in(samples, [slices[each.label == "ill"] for each in samples])
    found = [each["name"] for each in measured if each["found"]]
    assert name in found if name else not found


def test_an_unused_age_is_no_shortcut_and_stays_off_the_first_screen_but_a_scanner_is_one():
    noise = np.random.default_rng(1).integers(3, size=(ROWS, 40))
    samples = [
        Sample(
            str(row),
            Path(),
            label,
            columns={f"c{k}": str(each) for k, each in enumerate(noise[row])}
            | {"age": f"{60 + 8 * HIDDEN[row]:.0f}", "Scanner": "AB"[int(HIDDEN[row] > 0.3)]},
        )
        for row, label in enumerate(LABELS["classes"].tolist())
    ]
    measured = measured_in(samples)
    shortcut, other = findings_of(measured)
    assert (shortcut.kind, other.kind) == ("shortcut", "associated_columns")
    assert '"Scanner"' in shortcut.message
    assert 'goes with the column "age", which' in other.message
    assert [each["name"] for each in filter(is_shortcut, measured)] == ['the column "Scanner"']
    assert foremost({"findings": [other.entry()], "shortcuts": []}) == ([], 0)


@pytest.mark.parametrize(
    ("name", "values", "is_heard"),
    [
        *((name, ["N", "S"], True) for name in ("facility", "Klinik", "pathology_lab")),
        ("origin", ["1", "2"], True),
        ("contrast", ["yes", "no"], True),
        ("Geschlecht", ["m", "w"], False),
        ("er", ["positive", "negative"], False),
        ("tumour_grade", ["low", "high"], False),
        ("BI-RADS", ["2", "5"], False),
        ("crp", None, False),
    ],
)
def test_a_column_that_may_be_a_source_reaches_the_first_screen(name, values, is_heard):
    cells = np.array(values)[1 * (HIDDEN > 0)] if values else HIDDEN.round(2).astype(str)
    labels = LABELS["classes"].tolist()
    measured = measured_in([
        Sample(f"{row}.png", Path(), label, columns={name: str(cells[row])})
        for row, label in enumerate(labels)
    ])  # fmt: skip
    [finding] = findings_of(measured)
    shown, _ = foremost({"findings": [finding.entry()], "shortcuts": measured})
    line = f'Possible shortcut: the label goes with the column "{name}".'
    assert [each.line for each in shown] == [line] * is_heard


def test_many_rare_classes_raise_no_warning():
    with warnings.catch_warnings(action="error"):
        messages([f"c{row // 2}" for row in range(ROWS)], size=OTHER.round(2))


def test_an_audit_says_how_variables_are_read_and_reports_one_that_cannot_be(tmp_path):
    columns = {
        "size": lambda row, _: row or "1e39",
        "sex": lambda row, _: ["F", "M", "male"][row % 3],
    }
    table = write_study(tmp_path, "ordinal", **columns)
    audit = automed.audit(table, set={"data.variables": list(columns)})
    assert 'The variable "sex" is read as categories: f, m = male.' in audit.notes
    [finding] = (each for each in audit.findings if each.blocks)
    assert '"1e39" for scan000.png is too large' in finding.message
