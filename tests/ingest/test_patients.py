"""Patients and parts that lie beside the labels must not be lost."""

import numpy as np
import pytest

from automed.cohort.duplicates import SimilarPairs
from automed.cohort.grouping import group
from automed.ingest import find_unlabelled, make_manifest
from automed.recipe.data import Data

IMAGES = ("a/1.png", "a/2.png", "b/3.png", "b/4.png")


def test_the_dicom_patient_outranks_a_column_of_studies(tmp_path, write_dicom):
    for number in range(4):
        write_dicom(
            tmp_path / f"{number}.dcm", np.eye(4, dtype=np.uint8), PatientID="PQ"[number // 2]
        )
    rows = [f"{number}.dcm,{'ab'[number // 2]},S{number}" for number in range(4)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,study_id", *rows]))
    dataset = make_manifest(Data(source=tmp_path))
    assert [sample.patient for sample in dataset.samples] == list("PPQQ")


@pytest.mark.parametrize("label_table", [False, True])
def test_a_table_without_labels_adds_its_patients_and_split(tree, label_table):
    root = tree(*IMAGES)
    rows = [f"{path},P{n},{('train', 'test')[n % 2]}" for n, path in enumerate(IMAGES)]
    (root / "people.csv").write_text("\n".join(["file,patient,split", *rows]))
    if label_table:
        (root / "labels.csv").write_text(
            "\n".join(["path,label", *(f"{p},{p[0]}" for p in IMAGES)])
        )
    found = [(sample.patient, sample.part) for sample in make_manifest(Data(source=root)).samples]
    assert found == [("P0", "train"), ("P1", "test"), ("P2", "train"), ("P3", "test")]


def test_a_table_beside_class_folders_in_excels_encoding_gives_its_patients(tree):
    root = tree(*IMAGES)
    (root / "metadata.csv").write_text("file,patient\na/1.png,Müller", "cp1252")
    assert make_manifest(Data(source=root)).samples[0].patient == "Müller"


def test_unlabelled_images_get_patients_from_relative_paths_and_foreign_formats_a_row(tree):
    samples = find_unlabelled([tree(*IMAGES, "c/5.heic")], Data(patient_pattern=r"^(\w)/")).samples
    assert [sample.patient for sample in samples] == list("aabbc")


def test_one_id_from_two_issuers_is_two_patients_in_one_group(tmp_path, write_dicom):
    for number, (patient, issuer) in enumerate(["PX", "PX", "PY", "QX", "QX", "RY"]):
        (folder := tmp_path / "ab"[number > 2]).mkdir(exist_ok=True)
        pixels = np.eye(4, dtype=np.uint8)
        write_dicom(folder / f"{number}.dcm", pixels, PatientID=patient, IssuerOfPatientID=issuer)
    samples = make_manifest(Data(source=tmp_path)).samples
    none = np.zeros((0, 2), int)
    assert len({sample.patient for sample in samples}) == 4
    assert group(samples, SimilarPairs(none, none, none), patients=True).tolist() == [
        0,
        0,
        0,
        1,
        1,
        2,
    ]
