"""What a column's cells are taken to mean, in training and afterwards."""

import math
import re
from pathlib import Path

import pytest

from automed.auditing.variables import study_variables
from automed.cohort.cases import Case
from automed.cohort.variables import read_variables, trained_reader
from automed.ingest.manifest import Sample
from automed.ingest.tables.column_reader import Column, ColumnReader
from automed.text.numerals import Unreadable

CRP = [f"{3 + 1.7 * n:.1f}" for n in range(39)]
BIRADS = [*"2355" * 5, "4a", "4B", "4c"]


def read(training, new, name="x"):
    return list(map(ColumnReader.of(name, training).reading(new), new))


def study(cells, name="x", images=1, known=True):
    samples = [
        Sample(f"{n}_{k}.png", Path(), patient=f"p{n}" if known else None, columns={name: cell})
        for n, cell in enumerate(cells)
        for k in range(images)
    ]
    return study_variables([name], [Case(s.path, (s,), ("",), (0,)) for s in samples])


@pytest.mark.parametrize(
    ("training", "new"),
    [
        *(
            (["No", "Yes"], new)
            for new in (["N", "y"], ["0", "1.0"], ["False", "TRUE"], ["F", "T"])
        ),
        (["0", "1"], ["no", "Yes"]),
        (["F", "M", "other"], ["female", "Male"]),
        (["-", "+"], ["-", "+"]),
        (["−", "+"], ["neg", "Positive"]),
        (["negative", "positive"], ["-", "+"]),
        (["lower extremity", "non-smoker"], ["Lower_Extremity", "non smoker"]),
        (["I", "IIa"], ["Stage 1", "2A"]),
    ],
)
def test_plain_spellings_of_a_value_match(training, new):
    assert read(training, new) == read(training, training)[:2]
    assert len(set(read(training, training))) == len(training)


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["No", "Yes"], ["former"]),
        (["No", "Yes"], ["1", "2"]),
        (["0", "1"], ["1", "2"]),
        (["F", "M"], ["1"]),
        (["0", "1"], ["F"]),
        (["0", "1"], ["F", "M"]),
        (["False", "True"], ["F"]),
        (["F", "T"], ["F", "M"]),
        (["F", "M"], ["F", "T"]),
        (["negative", "positive"], ["-"]),
        (["ER+", "ER-"], ["ER"]),
        (["1-2", "3-4"], ["12"]),
        (["normal", "low", "n"], ["no"]),
        (BIRADS, ["4"]),
        (BIRADS, ["not 4a"]),
    ],
)
def test_anything_else_is_refused_with_the_known_values(training, new):
    with pytest.raises(
        Unreadable, match=f'known from training: .*"{re.escape(training[0].lower())}"'
    ):
        ColumnReader.of("x", training).reading(new)(new[0])


def test_a_dash_and_an_f_mean_what_they_meant_in_training():
    assert math.isnan(*read(["no", "yes", "-"], ["-"]))
    assert math.isnan(*read(["low", "high"], ["-"]))
    assert read(["neg", "neg", "-", "pos", "pos", "+"], ["-"]) == [0]
    assert read(["F", "T"], ["F"]) == read(["female", "male"], ["F"]) == [0]
    assert ColumnReader.of("sex", [*"01FM"]).categories == [*"01fm"]


def test_a_lettered_scale_has_its_order_and_its_spellings():
    assert ColumnReader.of("b", BIRADS).categories == ["2", "3", "4a", "4b", "4c", "5"]
    assert read(BIRADS, ["BI-RADS 4a", "5.0", "4 B", "birads: 2"]) == [2, 5, 3, 0]
    assert read([*"12345"], ["PI-RADS 4", "III"]) == [4, 3]


@pytest.mark.parametrize(
    "cells",
    [
        [*"11223344XXX"],
        ["<50", ">=50"],
        ["<50", "50-60", ">60"],
        ["1st", "2nd", "3rd"],
        ["2D", "3D"],
    ],
)
def test_words_that_hold_digits_are_categories(cells):
    assert len(ColumnReader.of("x", cells).categories) == len(set(cells))


@pytest.mark.parametrize(("other", "meant"), [("3,1", 3.125), ("1,234.5", 3125)])
def test_one_case_alone_reads_its_comma_as_the_training_cases_did(other, meant):
    assert read(["3,125", other], ["3,125"]) == [meant]


@pytest.mark.parametrize(
    ("training", "new", "cause"),
    [
        (["3.1", "2.5"], ["3,125"], "may have a decimal comma"),
        (["30", "20"], ["4 cm"], "none is known from training"),
        (["30 mm", "20 mm", "9 mm"], ["3", "4 cm", "5 cm"], "has no unit"),
        (["30%", "20%", "9%"], ["0.3", "0.2"], "has no unit"),
    ],
)
def test_a_new_number_in_doubt_is_refused(training, new, cause):
    with pytest.raises(Unreadable, match=cause):
        read(training, new)


def test_a_point_may_mark_thousands_in_a_table_of_decimal_commas():
    def cases(crp):
        rows = [{"platelets": each, "crp": crp} for each in ("3.497", "1.200", "2.750")]
        return [Case("a", (Sample("a", Path(), columns=row),), ("",), (0,)) for row in rows]

    readers = study_variables(["platelets"], cases("9.1")).readers
    assert read_variables(readers, cases("9.1"), new=True).codes[0] == 3.497
    assert "mark thousands" in read_variables(readers, cases("9,1"), new=True).errors[0]
    assert "mark thousands" in study_variables(["platelets"], cases("9,1")).findings[0].message


def test_limits_and_words_for_missing_leave_numbers_as_numbers():
    cells = [*CRP, *["<3"] * 30, *["not measured"] * 30]
    assert read(cells, ["<3", "7"]) == [2.5, 7]
    assert math.isnan(*read(cells, ["Not measured"]))
    assert study(cells, "crp (mg/L)").notes == [
        'The variable "crp (mg/L)" is read as numbers in mg/l, from 2.5 to 67.6; 30 cells with a '
        'limit: "<3" is 2.5; 30 missing ("not measured").'
    ]


@pytest.mark.parametrize("strays", [["4b"], ["1e39"], ["01-May"], ["haemolysed"] * 30])
def test_a_stray_cell_among_numbers_stops_a_run(strays):
    [finding] = study([*CRP, *strays]).findings
    assert finding.blocks
    assert f'"{strays[0]}" for 39_0.png' in finding.message


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("x", "p{}", "ids"),
        ("chart", "AB-{}", "ids"),
        ("chart", "4711{:02}", "ids"),
        ("hospital_id", "7{}", "ids"),
        ("record no", "7{}", "ids"),
        ("born", "19{:02}-03-01", "dates"),
        ("seen", "1.3.19{:02}", "dates"),
    ],
)
def test_ids_and_dates_are_refused_without_being_shown(name, cell, cause):
    [finding] = study([cell.format(n) for n in range(30)], name, images=3).findings
    assert cause in finding.message
    assert cell.format(0) not in finding.message


@pytest.mark.parametrize("cell", ["AB-{}", "4711{:02}"])
@pytest.mark.parametrize(("count", "known"), [(6, True), (30, False)])
def test_ids_are_refused_among_few_patients_and_unknown_ones(cell, count, known):
    assert study([cell.format(n) for n in range(count)], "chart", images=3, known=known).findings


@pytest.mark.parametrize(
    ("name", "cell"), [("birth_weight", "3{:03}"), ("volume (mm3)", "123{:02}"), ("age", "{}")]
)
def test_measurements_that_all_differ_are_no_ids(name, cell):
    assert not study([cell.format(n) for n in range(30)], name).findings
    assert not study([str(n % 3) for n in range(30)], "site_id").findings


@pytest.mark.parametrize("images", [1, 9])
def test_bands_are_no_ids_where_patients_are_unknown(images):
    bands = ["<20", *(f"{low}-{low + 4}" for low in range(20, 90, 5)), "90+"]
    assert not study(bands * 2, "band", images, known=False).findings


def test_the_advice_for_categories_that_look_like_ids_works():
    codes = [f"C{n}.1" for n in range(14)] * 6
    assert "add a patient column" in study(codes, "icd", known=False).findings[0].message
    assert not study(codes, "icd").findings


@pytest.mark.parametrize(("known", "fewest"), [(True, 2), (False, 5)])
def test_a_model_keeps_only_the_categories_that_are_shared_or_plain(known, fewest):
    cells = [*["yes"] * 9, "no", *["Former", "former"] * 9][: 10 + fewest] + ["ask Lee"] * (
        fewest - 1
    )
    samples = [
        Sample(f"{n}.png", Path(), patient=f"p{n}" if known else None, columns={"x": cell})
        for n, cell in enumerate(cells)
    ]
    cases = [Case(each.path, (each,), ("",), (0,)) for each in samples]
    [reader], [note], _ = study_variables(["x"], cases)
    assert trained_reader(reader, cases).categories == ["former", "no", "yes"]
    assert 'too rare to keep, and so missing ("ask Lee")' in note
    assert "ask lee" not in note


def test_a_report_counts_the_spellings_of_a_value_as_one():
    assert Column.of("sex", ["F", "F", "female", "M", "n/a"]).levels.tolist() == [*"FFFM", ""]
