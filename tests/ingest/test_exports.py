"""Exports with a folder for each patient, and a sheet that was typed by hand."""

import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file

from automed.auditing.screening import without_unreadable
from automed.ingest import make_manifest
from automed.ingest.patients import origin_of_patients
from automed.recipe.data import Data

LABELS = {1: "a", 2: "b", 3: "b", 4: "a"}


def export(root, paths, header="patient", typed="{}"):
    for path in (path.format(n) for path in paths for n in LABELS):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    rows = [f"{typed.format(n)},{label}" for n, label in LABELS.items()]
    (root / "sheet.csv").write_text("\n".join([f"{header},label", *rows]))
    return Data(source=root)


@pytest.mark.parametrize(
    ("path", "typed"),
    [("Pat{:03}/x.png", "{}"), ("PAT-{:03}/x.png", "pat_{}"), ("all/case_{:02}.png", "{}")],
)
def test_an_id_finds_its_images_however_it_is_typed(tmp_path, path, typed):
    samples = make_manifest(export(tmp_path, [path], typed=typed)).samples
    assert {s.path: s.label for s in samples} == {path.format(n): c for n, c in LABELS.items()}


@pytest.mark.parametrize("series", ["", "PT"])
def test_a_number_is_the_patient_and_not_each_patients_series(tmp_path, series):
    paths = [f"{{:03}}/{series}{n}/x.png" for n in (1, 2)]
    samples = make_manifest(export(tmp_path, paths)).samples
    assert [(int(s.path[:3]), s.label) for s in samples] == sorted([*LABELS.items()] * 2)


@pytest.mark.parametrize("header", ["Patientennummer", "id_paciente", "ID patient"])
def test_patients_are_found_under_a_header_in_another_language(tmp_path, header):
    samples = make_manifest(export(tmp_path, ["{}/x.png", "{}/y.png"], header)).samples
    assert [s.patient for s in samples] == list("11223344")


def test_cases_that_stand_in_for_patients_are_credited_to_the_table(tmp_path):
    data = export(tmp_path, ["{}/x.png", "{}/y.png"], "case_id")
    assert "4 from the table's rows" in origin_of_patients(make_manifest(data), None)


def test_arrays_of_features_and_labels_beside_images_are_no_samples(tmp_path):
    data = export(tmp_path, ["{}/x.png"])
    np.save(tmp_path / "1/features.npy", np.ones((40, 64)))
    np.save(tmp_path / "2/labels.npy", np.arange(40))
    samples = make_manifest(data).samples
    assert [(s.path, s.masks) for s in samples] == [(f"{n}/x.png", ()) for n in LABELS]


def test_a_class_that_cannot_be_read_is_dropped_as_advised(tmp_path):
    data = export(tmp_path, ["{}/x.png"]).model_copy(update={"skip_unreadable": True})
    left = without_unreadable(make_manifest(data), {"1/x.png": "cut", "4/x.png": "cut"}, data)
    assert 'data.labels = { "a" = false }' in left.findings[-1].message
    assert make_manifest(Data(source=tmp_path, labels={"a": False})).classes == ["b"]


def test_the_demo_takes_new_labels():
    assert make_manifest(Data(labels={"opacity": "sick"})).classes == ["clear", "sick"]


def test_a_disc_that_counts_its_patients_is_joined_by_their_ids(tmp_path):
    data = export(tmp_path, ["PT{:06}/IM0"], "id")
    scan = pydicom.dcmread(get_testdata_file("CT_small.dcm", download=False))
    for folder, patient in zip(LABELS, [2, 1, 4, 3], strict=True):
        scan.PatientID, scan.SeriesInstanceUID = f"{patient:03}", f"1.2.{patient}"
        scan.StudyInstanceUID, scan.SOPInstanceUID = f"1.3.{patient}", f"1.4.{patient}"
        scan.save_as(tmp_path / f"PT{folder:06}/IM0")
    assert [sample.label for sample in make_manifest(data).samples] == list("baab")
