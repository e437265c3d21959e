from dataclasses import replace
from pathlib import Path

import pytest

from automed import AutomedError
from automed.evaluation.subgroups import reportable_columns, shortcut_columns
from automed.ingest.manifest import Sample


def table(**columns):
    """Forty samples, through which each column's values take turns."""
    return [
        Sample(str(n), Path(), columns={k: str(v[n % len(v)]) for k, v in columns.items()})
        for n in range(40)
    ]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, ["x1", "x2"]) for name in ("Nachname", "Postcode", "Radiologist", "study_id")),
        ("NHSNumber", ["9434765919", "9434765870"]),
        ("site_contact", ["Lee", "Khan"]),
        ("sex", ["Lee", "Khan"]),
        ("age", ["1961-03-02", "1975-11-30"]),
        ("age", ["1961", "1975"]),
        ("view", ["PA", "PA, Mrs Lee"]),
        ("site", ["Dr Lee", "Dr Khan"]),
        ("hospital_id", ["00412345", "00498765"]),
        ("scanner", ["LEE^ANN", "KHAN^ALI"]),
    ],
)
def test_a_column_not_known_to_be_safe_is_searched_for_shortcuts_but_not_shown(name, values):
    samples = table(**{name: values})
    assert not reportable_columns(samples)
    assert set(shortcut_columns(samples)[name]) == {0, 1}
    assert set(reportable_columns(samples, [name])[name]) == set(values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Patient Sex", ["F", "male", "N/A"]),
        ("PatientAge", ["045Y", "062Y"]),
        ("age_group", ["<40", "40-59", "60+"]),
        ("ViewPosition", ["PA", "AP Supine", "L-MLO"]),
        ("site_name", ["St Mary's", "Wien"]),
        ("ManufacturerModelName", ["SOMATOM Force", "Signa HDxt 1.5T"]),
        ("localization", ["lower extremity", "face"]),
    ],
)
def test_a_column_that_is_safe_by_name_and_values_is_shown(name, values):
    levels = reportable_columns(table(**{name: values}))[name]
    assert set(levels) == {"unknown" if each == "N/A" else each for each in values}


def test_ages_are_shown_in_quartiles():
    found = reportable_columns(table(age=range(20, 60)))
    assert set(found["age"]) == {"20 to 29", "30 to 39", "40 to 49", "50 to 59"}


def test_a_column_that_the_user_split_by_is_shown_once_and_value_by_value():
    samples = [replace(s, patient=s.path) for s in table(Klinik=range(20), sex="FM")]
    found = reportable_columns(samples, also=["klinik", "SEX", "absent"])
    assert {name: len(set(levels)) for name, levels in found.items()} == {"sex": 2, "Klinik": 20}
    assert list(reportable_columns(samples, ["klinik"], also=["Klinik"])) == ["klinik"]


def test_measurements_are_searched_for_shortcuts_and_serial_numbers_are_not():
    samples = table(row=range(40), age=range(20, 60), dose=[n / 10 for n in range(40)])
    assert list(shortcut_columns(samples)) == ["age", "dose"]


@pytest.mark.parametrize("spelling", ["ZZ{:03}", "5203{:02}", "{}7"])
@pytest.mark.parametrize(("count", "images"), [(10, 4), (20, 2), (20, 10)])
def test_ids_that_the_user_split_by_are_not_shown_where_patients_are_unknown(
    spelling, count, images
):
    ids = [spelling.format(n + 1) for n in range(count)]
    samples = [
        Sample(f"{k}{each}", Path(), columns={"ref": each}) for each in ids for k in range(images)
    ]
    assert not set(ids) & set(reportable_columns(samples, also=["ref"]).get("ref", ()))


def test_long_numbers_are_refused_as_ids_or_else_rounded():
    with pytest.raises(AutomedError, match="tells single patients apart"):
        reportable_columns(table(ref=range(520300, 520510, 7)), ["ref"])
    found = reportable_columns(table(ref=range(91111, 135555, 1112)), ["ref"])
    assert "91110 to 101100" in found["ref"]


@pytest.mark.parametrize("named", [{"wanted": ["site"]}, {"also": ["site"]}])
def test_the_clinics_of_one_patient_are_gathered_beside_the_large_sites(named):
    sites = [*"A" * 12, *"B" * 12, *"C" * 8, *(f"clinic {n}" for n in range(8))]
    samples = [replace(each, patient=each.path) for each in table(site=sites)]
    levels = reportable_columns(samples, **named)["site"].tolist()
    assert levels == [*sites[:32], *["rare values"] * 8]
