"""Rows reach their images by the finest key, and what is in doubt is asked."""

import numpy as np
import pytest

from automed.ingest import make_manifest
from automed.recipe.data import Data
from layouts import ab, advised, choices, classes, labels, patients, read, refusal

SIX = range(6)
PIXELS = np.eye(4, dtype=np.uint8)


@pytest.mark.parametrize("listed", [1, 2])
@pytest.mark.parametrize(
    ("path", "column", "cell"),
    [
        ("files/p10/p1000{p}/s500{p}{s}/x.jpg", "study_id", "500{p}{s}"),
        ("P{p}/visit_{s}/1.png", "visit", "{s}"),
        ("P{p}/2020030{s}/x.png", "Exam date", "2020-03-0{s}"),
        ("all/P{p}_{eye}.png", "eye", "{eye}"),
        ("P{p}/ref-k{p}x{s}/x.png", "Kennung", "k{p}x{s}"),
    ],
)
def test_a_study_with_no_row_does_not_take_anothers_label(study, path, column, cell, listed):
    every = [{"p": p, "s": s, "eye": ("left", "right")[s - 1]} for p in SIX for s in (1, 2)]
    truth = {
        path.format(**each): ab(each["p"] + each["s"]) for each in every if each["s"] <= listed
    }
    who = "1000{p}" if "files" in path else "P{p}"
    rows = [
        f"{who},{cell},{{0}}".format(truth[path.format(**e)], **e)
        for e in every
        if e["s"] <= listed
    ]
    root = study([path.format(**each) for each in every], t=[f"subject_id,{column},label", *rows])
    dataset = read(root)
    assert (labels(dataset), patients(dataset)) == (truth, 6)
    guessed = {key: each.value for key, each in dataset.guessed.items()}
    again = read(root, **guessed)
    assert (again.samples, again.guessed) == (dataset.samples, {})


def test_a_row_is_joined_on_the_dicom_study_that_it_names(study, write_dicom):
    root = study([], t=["PatientID,accession,label", *(f"H{n},A{n}0,{ab(n)}" for n in SIX)])
    for n, s in np.ndindex(6, 2):
        tags = {
            "PatientID": f"H{n}",
            "AccessionNumber": f"A{n}{s}",
            "StudyInstanceUID": f"1.{n}.{s}",
        }
        write_dicom(root / f"{n}{s}.dcm", PIXELS, **tags)
    assert labels(read(root)) == {f"{n}0.dcm": ab(n) for n in SIX}
    study([], t=["PatientID,exam_id,label", *(f"H{n},unknown{n},{ab(n)}" for n in SIX)])
    assert classes(read(root, **advised(refusal(root)))) == {"a": 6, "b": 6}


@pytest.mark.parametrize("column", ["visit", "slice_thickness", "n_slices", "grade_of_pain"])
def test_a_small_number_does_not_pick_a_slice_by_chance(study, column):
    images = [f"P{p}/{k}.png" for p in SIX for k in range(1, 5)]
    root = study(images, t=[f"patient,{column},label", *(f"P{p},{1 + p % 3},{ab(p)}" for p in SIX)])
    assert len(read(root).samples) == len(images)


@pytest.mark.parametrize(
    "path",
    ["{c}-{id}-{k}.jpeg", "covid19_{id}_{k}.png", "Case no {id}/{k}.png", "x/scan{id}R{k}.png"],
)
def test_a_bare_id_is_found_wherever_it_stands(study, path):
    truth = {path.format(c=ab(n), id=5200311 + 7 * n, k=k): ab(n) for n in SIX for k in (1, 2)}
    root = study(truth, t=["patient,diagnosis", *(f"{5200311 + 7 * n},{ab(n)}" for n in SIX)])
    assert labels(read(root)) == truth


@pytest.mark.parametrize("path", ["images/img_{n}.png", "scan{name}/{k}.png"])
def test_numbers_that_count_the_images_are_not_taken_for_patients(study, path):
    images = [path.format(n=n + 1, name="abcdef"[n // 6], k=n % 6 + 1) for n in range(36)]
    root = study(images, t=["patient,diagnosis", *(f"{n + 1},{ab(n)}" for n in SIX)])
    assert "t.csv" in refusal(root)


def test_ids_that_fit_two_places_are_asked_about(study):
    images = [f"{first}_{second}.png" for first in range(1, 5) for second in range(1, 7)]
    root = study(images, t=["patient,diagnosis", *(f"{n + 1},{ab(n)}" for n in SIX)])
    by_first, by_second = (labels(read(root, **each)) for each in choices(refusal(root)))
    assert (by_first["1_2.png"], by_second["1_2.png"]) == ("a", "b")


def test_an_unpadded_id_does_not_take_the_images_of_a_padded_one(study):
    root = study(["007/x.png", "8/x.png"], t=["patient,label", "007,a", "7,b", "8,b"])
    assert labels(read(root)) == {"007/x.png": "a", "8/x.png": "b"}


def test_a_table_of_files_outranks_numbers_that_happen_to_match(study):
    root = study(
        [f"{n}.png" for n in SIX],
        clinical=["patient,diagnosis", *(f"{n},{ab(n)}" for n in SIX)],
        files=["file,patient", *(f"{n}.png,{5 - n}" for n in SIX)],
    )
    assert labels(read(root)) == {f"{n}.png": ab(5 - n) for n in SIX}


def test_a_pattern_with_a_within_group_still_joins(study):
    truth = {f"{site}/scan{n}x.png": ab(n + k) for k, site in enumerate("XY") for n in SIX}
    rows = [f"{path[0]},{path[6]},{label}" for path, label in truth.items()]
    root = study(truth, t=["hospital,patient,label", *rows])
    dataset = read(root, patient_pattern=r"(?P<within>\w/)scan(\d)x")
    assert (labels(dataset), patients(dataset)) == (truth, 12)


def test_numbered_records_that_repeat_still_find_their_folders(study):
    rows = [f"{101 + 3 * n},{cells}" for n in SIX for cells in (f",{ab(n)}", "1,", "2,")]
    images = [f"scans/{101 + 3 * n}/{k}.png" for n in SIX for k in range(3)]
    root = study(images, export=["record_id,repeat_instance,diagnosis", *rows])
    dataset = read(root, **advised(refusal(root)))
    assert (classes(dataset), patients(dataset)) == ({"a": 9, "b": 9}, 6)


def test_an_image_and_a_finding_in_one_cell_are_refused_with_the_form_to_use(study):
    rows = [f"ID_{n}f_{kind},{n % 2}" for n in SIX for kind in ("epidural", "any")]
    root = study([f"ID_{n}f.png" for n in SIX], t=["ID,Label", *rows])
    assert "a column for each finding" in refusal(root)
    study([], t=["ID,epidural,any", *(f"ID_{n}f,{n % 2},1" for n in SIX)])
    assert classes(read(root, label_column=["epidural", "any"])) == {"any": 3, "epidural|any": 3}


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("smoker,head_circumference", "{flag},{number}"),
        ("boneage,male", "{number},{flag}"),
        ("category,biopsy_result", "{thirds},{flag}"),
    ],
)
def test_a_plausible_column_does_not_win_unasked(study, header, cells):
    rows = [
        f"{n}.png," + cells.format(flag=n % 2, number=170 + 3 * n, thirds=n % 3) for n in range(12)
    ]
    root = study([f"{n}.png" for n in range(12)], t=[f"path,{header}", *rows])
    offered = [each for each in choices(refusal(root)) if each["label_column"] != "folders"]
    assert {each["label_column"] for each in offered} == set(header.split(",")) - {"male"}
    for each in offered:
        at = 1 + header.split(",").index(each["label_column"])
        assert labels(read(root, **each)) == {row.split(",")[0]: row.split(",")[at] for row in rows}


@pytest.mark.parametrize("folder", ["p1000{}", "Patient_{}", "images_part{}"])
def test_folders_of_patients_are_no_classes_unless_asked_for(study, folder):
    root = study([f"{folder.format(n)}/x.png" for n in SIX], **{"labels.json": ["{}"]})
    assert len(read(root, **advised(refusal(root))).classes) == 6


def test_a_few_patients_with_a_number_each_are_cases(study):
    images = [f"G_{n}/G_{n}_{kind}.nii" for n in SIX for kind in ("t1", "t2")]
    root = study(images, t=["GliomaID,days", *(f"G_{n},{100 + 37 * n}" for n in SIX)])
    assert patients(read(root, label_column="days")) == 6


def test_images_and_masks_without_labels_are_read_for_segmentation(study):
    images = [f"{kind}Tr/liver_{n}.nii.gz" for n in SIX for kind in ("images", "labels")]
    root = study([*images, "imagesTs/liver_9.nii.gz"])
    assert read(root).data.task == "segmentation"
    study([], t=["image,label", *(f"liver_{n},{ab(n)}" for n in SIX)])
    assert [len(sample.masks) for sample in read(root).samples] == [1] * 6


def test_masks_are_found_for_a_table_that_lists_only_some_images(study):
    images = [f"{folder}/{n}.png" for n in SIX for folder in ("images", "masks")]
    root = study(images, t=["file,label", "images/1.png,a"])
    [sample] = make_manifest(Data(source=root / "t.csv")).samples
    assert sample.masks == (root / "masks/1.png",)


def test_a_column_that_fits_some_rows_and_divides_none_drops_no_row(study):
    truth = {f"{('york', 'leeds')[n // 3]}/P{n}/x.png": ab(n) for n in SIX}
    rows = [f"P{n},{('York', 'Leeds General')[n // 3]},{ab(n)}" for n in SIX]
    assert labels(read(study(truth, t=["patient,hospital,label", *rows]))) == truth


def test_a_column_that_divides_some_rows_and_empties_others_is_asked_about(study):
    images = [f"P{n}/2020030{s}/x.png" for n in SIX for s in (1, 2)]
    rows = [f"P{n},2020-03-0{1 if n < 3 else 9},{ab(n)}" for n in SIX]
    root = study(images, t=["patient,scan_date,label", *rows])
    assert [len(read(root, **each).samples) for each in choices(refusal(root))] == [3, 12]


def test_a_nodules_number_is_not_a_slices(study):
    images = [f"P{n}/slice_{k:03}.png" for n in SIX for k in range(1, 13)]
    rows = [f"P{n},{k},{ab(n)}" for n in SIX for k in (1, 2)]
    assert len(read(study(images, t=["patient,nodule_id,label", *rows])).samples) == len(images)


def test_a_number_that_controls_have_too_is_asked_about(study):
    truth = {f"P00{n}/x.png": ab(n) for n in SIX}
    root = study([*truth, "C001/x.png"], t=["patient,label", *(f"{n},{ab(n)}" for n in SIX)])
    assert labels(read(root, **choices(refusal(root))[1])) == truth


def test_a_word_in_a_tables_name_does_not_hide_the_other_folders(study):
    images = [*(f"data/P{n}/x.png" for n in range(4)), *(f"extra/P{n}/x.png" for n in (3, 4, 5))]
    root = study(images, clinical_data=["patient,label", *(f"P{n},{ab(n)}" for n in SIX)])
    assert list(labels(read(root))) == images


def test_an_eye_is_found_in_any_spelling(study):
    images = [f"P{n}_{eye}.png" for n in SIX for eye in ("left", "right")]
    root = study(images, t=["patient,eye,label", *(f"P{n},OD,{ab(n)}" for n in SIX)])
    assert list(labels(read(root))) == images[1::2]


def test_a_row_whose_view_is_absent_takes_no_other(study):
    images = [f"scans/P{n}/{view}.png" for n in range(12) for view in ("LAT", "PA")]
    rows = [f"scans/P{n},PA,{ab(n)}" for n in range(12)]
    root = study(images[:-1], t=["path,view,label", *rows])
    assert set(labels(read(root))) == set(images[1:-1:2])


def test_ids_that_start_the_names_may_cover_few_of_the_images(study):
    images = [f"{n}_{eye}.png" for n in range(1, 21) for eye in ("left", "right")]
    root = study(images, t=["patient,label", *(f"{n + 1},{ab(n)}" for n in SIX)])
    assert set(labels(read(root))) == set(images[:12])


@pytest.mark.parametrize(
    "path", ["{n:03}/s900{n}{s}/x.png", "batch{batch}/{n:03}/s900{n}{s}/x.png"]
)
def test_a_models_join_gives_way_to_a_finer_or_a_better_one(study, path):
    images = [path.format(n=n, s=s, batch=1 + n // 4) for n in range(1, 7) for s in (1, 2)]
    rows = [f"{n},900{n}1,{ab(n)}" for n in range(1, 7)]
    data = Data(
        source=study(images, t=["patient,study_id,label", *rows]), join={"patient": r"^\D*(\d+)"}
    )
    assert list(labels(make_manifest(data, remembered={"join"}))) == images[::2]
