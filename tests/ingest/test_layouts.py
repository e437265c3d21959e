"""Small invented studies in the shapes of public sets: read right, or refused with a way out."""

import re

import numpy as np
import pytest

from automed.ingest import make_manifest
from automed.ingest.manifest import is_known
from automed.recipe.data import Data
from layouts import ab, advised, classes, parts, patients, read, refusal

SIX = range(6)
AB = {"a": 3, "b": 3}
BINARY = {"0": 3, "1": 3}


def test_chexpert_is_read_once_a_finding_and_its_blanks_are_chosen(study):
    def rows(part, numbers):
        yield "Path,Sex,Frontal/Lateral,Edema,Effusion"
        for n in numbers:
            edema = ("1.0", "0.0", "-1.0", "")[n % 4]
            yield f"Xpert-v1.0/{part}/p{n}/view1.jpg,M,{('Frontal', 'Lateral')[n == 0]},{edema},1.0"

    images = [f"{'valid' if n > 7 else 'train'}/p{n}/view1.jpg" for n in range(10)]
    root = study(images, train=rows("train", range(8)), valid=rows("valid", (8, 9)))
    every = advised(refusal(root))
    doubts = advised(refusal(root, **every))
    assert classes(read(root, **every, **doubts)) == {
        "Edema|Effusion": 3,
        "Effusion": 3,
        "Edema?|Effusion": 4,
    }
    blanks = advised(refusal(root, label_column="Edema"))
    assert classes(read(root, label_column="Edema", **blanks)) == {"1": 3, "0": 3, "-1": 2}
    chosen = {"labels": {"-1.0": False, "": 0}, "where": {"frontal/lateral": "frontal"}}
    dataset = read(root, label_column="Edema", **chosen)
    assert (classes(dataset), parts(dataset)) == ({"1": 2, "0": 5}, {"train": 5, "validation": 2})
    assert dataset.notes[0] == 'Read train.csv: images from "Path"; labels from "Edema".'
    assert "keeps 9 of 10 images" in dataset.notes[3]


def test_nih_gets_its_split_from_lists_and_one_label_from_the_recipe(study):
    findings = ["No Finding", "Mass|Edema", "No Finding", "Mass", "No Finding", "Edema"]
    names = [f"{n // 2:04}_{n % 2:03}.png" for n in SIX]
    tables = {
        "Data_Entry": ["Image Index,Finding Labels,Follow-up #,Patient ID"]
        + [f"{names[n]},{findings[n]},{n % 2},{n // 2}" for n in SIX],
        "BBox_List": ["Image Index,Finding Label,Bbox [x,y,w,h]", f"{names[1]},Mass,1,2,3,4"],
        "train_val_list.txt": names[:4],
        "test_list.txt": names[4:],
    }
    root = study([f"images_00{n // 3}/images/{names[n]}" for n in SIX], **tables)
    settings = {"exclude": "BBox_List.csv"}
    assert "data.exclude" in refusal(root)
    assert classes(make_manifest(Data(source=root, **settings))) == {
        "No Finding": 3,
        "Edema|Mass": 1,
        "Mass": 1,
        "Edema": 1,
    }
    dataset = read(root, labels={"No Finding": "a", "*": "b"}, **settings)
    assert (classes(dataset), parts(dataset), patients(dataset)) == (AB, {"train": 4, "test": 2}, 3)


def test_two_tables_that_disagree_are_refused_until_one_is_left_out(study):
    root = study(
        [f"stage_2_train_images/u{n}.dcm" for n in SIX] + ["stage_2_test_images/t.dcm"],
        stage_2_detailed_class_info=["patientId,class", *(f"u{n},{ab(n)}" for n in SIX)],
        stage_2_sample_submission=["patientId,PredictionString", "t,0.5 0 0 100 100"],
        stage_2_train_labels=[
            "patientId,x,y,Target",
            "u1,5,6,1",
            *(f"u{n},,,{n % 2}" for n in SIX),
        ],
    )
    assert classes(read(root, **advised(refusal(root)))) == AB
    dataset = read(root, label_column="Target")
    assert (classes(dataset), patients(dataset)) == (BINARY, 6)


def test_a_competitions_form_for_answers_gives_no_labels(study):
    root = study(
        [f"train_images/{n}f.png" for n in SIX] + ["test_images/ab.png", "test_images/cd.png"],
        train=["id_code,diagnosis", *(f"{n}f,{n % 2}" for n in SIX)],
        test=["id_code", "ab", "cd"],
        sample_submission=["id_code,diagnosis", "ab,0", "cd,0"],
    )
    assert (classes(read(root)), parts(read(root))) == (BINARY, {None: 6})


def test_one_hot_tables_in_folders_give_classes_and_parts(study):
    def truth(numbers):
        return ["image,MEL,NV,UNK", *(f"I_{n},{n % 2}.0,{1 - n % 2}.0,0.0" for n in numbers)]

    root = study(
        [f"T3_{'Test' if n > 3 else 'Training'}_Input/I_{n}.jpg" for n in SIX],
        **{
            "T3_Training_GroundTruth/truth.csv": truth(range(4)),
            "T3_Test_GroundTruth/truth.csv": truth((4, 5)),
            "groupings": ["image,lesion_id", *(f"I_{n},L{n // 2}" for n in SIX)],
        },
    )
    dataset = read(root)
    assert classes(dataset) == {"MEL": 3, "NV": 3}
    assert (parts(dataset), patients(dataset)) == ({"train": 4, "test": 2}, 3)


def test_a_table_in_each_parts_folder_names_the_images_beside_it(study):
    rows = ["filename, a, b", "1.jpg, 1, 0", "2.jpg, 0, 1"]
    folders = ("train", "valid", "test")
    tables = {f"{part}/_classes.csv": rows for part in folders}
    dataset = read(study([f"{part}/{n}.jpg" for part in folders for n in (1, 2)], **tables))
    assert (classes(dataset), set(parts(dataset).values())) == (AB, {2})


def test_images_that_are_shipped_twice_are_refused_until_one_copy_is_left_out(study):
    root = study(
        [f"{copy}_part_{n // 3}/I_{n}.jpg" for n in SIX for copy in ("HAM", "small")],
        metadata=[
            "lesion_id,image_id,dx,dx_type",
            *(f"L{n // 2},I_{n},{ab(n)},h{n // 3}" for n in SIX),
        ],
        pixels=["pixel0,pixel1,label", *(f"{n},{n + 1},{n % 2}" for n in SIX)],
    )
    dataset = read(root, **advised(refusal(root)))
    assert (classes(dataset), patients(dataset)) == (AB, 3)


def test_lists_without_a_header_label_folders_of_images(study):
    folders = [
        f"{'valid' if n > 3 else 'train'}/XR_{'ELBOW' if n % 3 else 'HAND'}/e{n}" for n in SIX
    ]
    root = study(
        [f"{folder}/image{k}.png" for folder in folders for k in (1, 2)],
        train_labeled_studies=[f"MURA-v1.1/{folders[n]}/,{n % 2}" for n in range(4)],
        valid_labeled_studies=[f"MURA-v1.1/{folders[n]}/,{n % 2}" for n in (4, 5)],
        train_image_paths=[f"MURA-v1.1/{folders[n]}/image1.png" for n in range(4)],
    )
    dataset = read(root)
    assert (classes(dataset), patients(dataset)) == ({"0": 6, "1": 6}, 6)
    assert parts(dataset) == {"train": 8, "validation": 4}
    assert len(read(root, where={"folder": "XR_HAND"}).samples) == 4
    assert not any(map(is_known, dataset.samples))  # one person may have several rows


def test_a_task_and_a_plane_are_chosen_by_following_the_refusals(study):
    planes, numbers = ("axial", "coronal", "sagittal"), {"train": range(4), "valid": (4, 5)}
    images = [f"{p}/{plane}/{n:04}.npy" for p in numbers for n in numbers[p] for plane in planes]
    tables = {
        f"{part}-{task}": [f"{n:04},{(n + shift) % 2}" for n in numbers[part]]
        for part in numbers
        for shift, task in enumerate(("acl", "meniscus"))
    }
    root, excluded = study(images, **tables), []
    for _ in range(3):
        excluded += advised(refusal(root, exclude=excluded))["exclude"]
    dataset = read(root, exclude=excluded)
    assert [sample.label for sample in dataset.samples] == list("010101")
    assert parts(dataset) == {"train": 4, "validation": 2}


def test_both_eyes_of_a_row_are_samples_of_one_patient(study):
    rows = [f"{n},{60 + n},{n}_l.jpg,{f'{n}_r.jpg' * bool(n)},{ab(n)}" for n in SIX]
    images = [f"eyes/{n}_{eye}.jpg" for n in SIX for eye in "lr"]
    root = study(images, data=["ID,Age,Left-Fundus,Right-Fundus,verdict", *rows])
    for source in (root, root / "data.csv"):
        assert (classes(read(source)), patients(read(source))) == ({"a": 5, "b": 6}, 6)
    assert classes(read(root, path_column="Left-Fundus")) == AB


def test_columns_of_masks_and_crops_are_not_images(study):
    kinds = ("full", "cut", "drawn")
    rows = [f"P{n},{ab(n)},{','.join(f'{kind}/{n}.dcm' for kind in kinds)}" for n in SIX]
    header = "patient_id,pathology,image file path,cropped image file path,ROI mask file path"
    root = study(
        [f"{kind}/{n}.dcm" for kind in kinds for n in SIX],
        mass_train_set=[header, *rows[:2]],
        calc_train_set=[header, *rows[2:4]],
        mass_test_set=[header, *rows[4:]],
    )
    dataset = read(root)
    assert [(s.path, s.masks) for s in dataset.samples] == [
        (f"full/{n}.dcm", (root / f"drawn/{n}.dcm",)) for n in SIX
    ]
    assert parts(dataset) == {"train": 4, "test": 2}


def test_masks_beside_a_tables_images_are_found(study):
    images = [f"{folder}/{n}.png" for n in SIX for folder in ("images", "masks")]
    root = study(images, labels=["file,label", *(f"{n}.png,{ab(n)}" for n in SIX)])
    for source in (root, root / "labels.csv"):
        assert [s.masks for s in read(source).samples] == [(root / f"masks/{n}.png",) for n in SIX]


def test_a_sheet_of_patients_joins_on_their_folders(study):
    images = [f"HGG/B_{n}/B_{n}_{kind}.nii.gz" for n in SIX for kind in ("t1", "t2", "seg")]
    rows = [f"B_{n}\t{40 + n}\t{'MF'[n // 4]}\t{ab(n)}" for n in range(8)]
    root = study(images, **{"participants.tsv": ["participant_id\tage\tsex\tgroup", *rows]})
    for source in (root, root / "participants.tsv"):
        dataset = read(source)
        assert (classes(dataset), patients(dataset)) == ({"a": 6, "b": 6}, 6)
        assert {len(sample.masks) for sample in dataset.samples} == {1}
        assert any("Skipped 2 rows" in finding.message for finding in dataset.findings)


@pytest.mark.parametrize("column", ["PatientID", "Subject", "Kennung"])
def test_a_sheet_joins_on_the_dicom_patient(study, write_dicom, column):
    root = study([], clinical=[f"No,{column},outcome", *(f"{n},H{n},{ab(n)}" for n in SIX)])
    for n in range(12):
        write_dicom(root / f"export/{n}.dcm", np.eye(4, dtype=np.uint8), PatientID=f"H{n // 2}")
    labels = {sample.file.stem: sample.label for sample in read(root).samples}
    assert labels == {str(n): ab(n // 2) for n in range(12)}


def test_ids_that_a_spreadsheet_unpadded_still_find_their_folders(study):
    images = [f"train/{n:05}/FLAIR/{k}.dcm" for n in SIX for k in SIX]
    root = study(images, train_labels=["BraTS21ID,MGMT_value", *(f"{n},{n % 2}" for n in SIX)])
    assert [s.label for s in read(root).samples] == [str(n % 2) for n in SIX for _ in SIX]


def test_labels_reach_the_images_through_a_table_of_their_patients(study):
    root = study(
        [f"scans/{n}x.png" for n in SIX],
        files=["file,patient", *(f"{n}x.png,P{n // 3}" for n in SIX)],
        clinical=["patient,diagnosis", "P0,a", "P1,b"],
    )
    for source in (root, root / "clinical.csv"):
        assert [sample.label for sample in read(source).samples] == list("aaabbb")


def test_a_sheet_that_reaches_no_folder_is_refused_until_a_pattern_joins_it(study):
    images = [f"scan{name}x/scan.png" for name in "abcdef"]
    root = study(images, clinical=["patient,diagnosis", *(f"{'abcdef'[n]},{ab(n)}" for n in SIX)])
    assert "data.patient_pattern" in refusal(root)
    assert classes(read(root, patient_pattern=r"scan(\w)x")) == AB


def test_namesakes_are_told_apart_by_the_rest_of_their_row(study):
    rows = [f"{n // 2 + 10},{n % 2},{ab(n)}" for n in SIX]
    root = study(
        [f"{n // 2 + 10}/{n % 2}.png" for n in SIX], t=["patient_id,image_id,cancer", *rows]
    )
    assert [sample.label for sample in read(root).samples] == list("ababab")


def test_images_that_were_converted_and_moved_are_still_found(study):
    rows = [f"/old/dicom/u{n}.dcm,{ab(n)}" for n in SIX]
    assert classes(read(study([f"png/u{n}.png" for n in SIX], t=["path,label", *rows]))) == AB


def test_folders_are_not_the_labels_while_a_table_may_hold_others(study):
    rows = [f"{n}.png,P{n // 2},{ab(n)},{n < 2}" for n in SIX]
    root = study([f"{'xy'[n // 3]}/{n}.png" for n in SIX], t=["img,patient,verdict,smokes", *rows])
    assert re.search('"verdict", "smokes".*data.label_column.*"folders"', refusal(root))
    assert classes(read(root, label_column="verdict")) == AB
    by_folders = read(root, label_column="folders")
    assert (classes(by_folders), patients(by_folders)) == ({"x": 3, "y": 3}, 3)


def test_folders_beside_a_table_without_labels_say_that_they_are_the_labels(study):
    rows = [f"{n}.png,{'MF'[n // 3]}" for n in SIX]
    dataset = read(study([f"{ab(n)}/{n}.png" for n in SIX], t=["image,sex", *rows]))
    assert classes(dataset) == AB
    assert "folders' names" in dataset.findings[0].message


def test_a_column_of_labels_is_not_guessed_among_several(study):
    rows = [f"{n}.png,{'xyz'[n % 3]},{ab(n)},{n % 2}" for n in SIX]
    root = study([f"{n}.png" for n in SIX], t=["image,diagnosis,class,target", *rows])
    assert re.search('label_column = "diagnosis" or data.label_column = "class"', refusal(root))
    assert classes(read(root, label_column="class")) == AB


def test_a_test_image_does_not_replace_a_missing_namesake(study):
    images = [f"a. Training/{n}.jpg" for n in SIX[1:]] + [f"b. Testing/{n}.jpg" for n in (0, 1)]
    root = study(images, Training=["Image name,grade", *(f"{n},{n % 2}" for n in SIX)])
    samples = make_manifest(Data(source=root / "Training.csv")).samples
    assert [sample.file.exists() for sample in samples] == [False] + [True] * 5
    assert not any("Testing" in sample.path for sample in samples)


def test_a_class_that_only_the_test_has_is_dropped_as_advised(study):
    root = study(["train/a/1.png", "train/b/2.png", "test/a/3.png", "test/c 1.0/4.png"])
    (message,) = (f.message for f in make_manifest(Data(source=root)).findings if f.blocks)
    assert classes(read(root, **advised(message))) == {"a": 2, "b": 1}


def test_rows_outside_the_split_are_left_out_as_advised(study):
    rows = [f"{n}.png,{ab(n)},{('train', 'test', 'unused')[n // 2]}" for n in SIX]
    root = study([f"{n}.png" for n in SIX], t=["file,label,split", *rows])
    assert "data.where" in refusal(root)
    assert parts(read(root, where={"split": ["train", "test"]})) == {"train": 2, "test": 2}


def test_a_table_far_from_its_images_is_read_with_their_folder(study):
    root = study([f"x/{n}.png" for n in SIX], **{"y/t.csv": [f"{n}.png,{ab(n)}" for n in SIX]})
    assert "data.images" in refusal(root / "y/t.csv")
    assert classes(read(root / "y/t.csv", images=root / "x")) == classes(read(root)) == AB


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": {"c": "a"}}, '"c", which is no label.*"a", "b"'),
        ({"where": {"veiw": "PA"}}, 'Did you mean "view"'),
        ({"where": {"view": ["PA", "AP"]}}, 'no row has.*"PA"'),
        ({"label_column": "lable"}, 'Did you mean "label"'),
    ],
)
def test_a_misspelt_setting_is_refused_with_what_the_data_has(study, options, cause):
    root = study(["1.png", "2.png"], t=["file,label,view", "1.png,a,PA", "2.png,b,PA"])
    assert re.search(cause, refusal(root, **options))


def test_a_models_labels_may_name_classes_that_new_data_lacks(study):
    root = study(["mel/1.png", "nv/2.png", "malignant/3.png"])
    labels = {"mel": "malignant", "bcc": "malignant", "*": "benign"}
    dataset = make_manifest(Data(source=root, labels=labels), remembered={"labels"})
    assert classes(dataset) == {"malignant": 2, "benign": 1}


def test_a_wrapper_named_like_masks_hides_neither_images_nor_masks(study):
    images = [f"Set_with_GT/{n}{kind}.png" for n in SIX for kind in ("", "_mask")]
    root = study([*images, "logo.png"], t=["file,label", *(f"{n},{ab(n)}" for n in SIX)])
    assert [len(sample.masks) for sample in read(root).samples] == [1] * 6


def test_a_table_of_sources_in_each_class_leaves_the_labels_to_the_folders(study):
    tables = {f"{c}.meta.csv": ["FILE NAME,URL", *(f"{c}-{n},u{n % 2}" for n in SIX)] for c in "ab"}
    root = study([f"{c}/images/{c}-{n}.png" for c in "ab" for n in SIX], **tables)
    assert classes(read(root)) == {"a": 6, "b": 6}


def test_a_second_table_gives_the_patients_of_lesions(study):
    root = study(
        [f"x{n}.png" for n in SIX],
        truth=["image,lesion_id,label", *(f"x{n},L{n // 2},{ab(n)}" for n in SIX)],
        people=["lesion_id,patient_id", "L0,P", "L1,P", "L2,Q"],
    )
    for source in (root, root / "truth.csv"):
        assert [sample.patient for sample in read(source).samples] == list("PPPPQQ")


def test_images_that_a_split_leaves_out_are_dropped_as_advised(study):
    rows = [f"{n}.png,{('Training', 'Val')[n // 2]}" for n in range(4)]
    root = study([f"{ab(n)}/{n}.png" for n in SIX], t=["file,split", *rows])
    assert parts(read(root, **advised(refusal(root)))) == {"train": 2, "validation": 2}


def test_class_folders_that_a_table_covers_in_part_are_read_as_advised(study):
    root = study([f"{ab(n)}/{n}.png" for n in SIX], t=["file,label", "0.png,a", "1.png,b"])
    assert classes(read(root, **advised(refusal(root)))) == AB


def test_a_runs_own_tables_are_not_the_studys(study):
    rows = [f"{ab(n)}/{n}.png,{ab(n)},{('train', 'test')[n // 4]}" for n in SIX]
    run = {"runs/1/splits.csv": ["path,label,part", *rows], "runs/1/results.json": ["{}"]}
    assert parts(read(study([f"{ab(n)}/{n}.png" for n in SIX], **run))) == {None: 6}


def test_a_table_of_several_splits_is_refused_until_one_is_chosen(study):
    rows = [f"{k},{('train', 'test')[n // 2 == k]},{n}.png" for k in (1, 2) for n in SIX]
    root = study([f"{ab(n)}/{n}.png" for n in SIX], Folds=["fold,grp,filename", *rows])
    assert "data.where" in refusal(root)
    tested = [s.path for s in read(root, where={"fold": 2}).samples if s.part == "test"]
    assert tested == ["a/4.png", "b/5.png"]


def test_a_part_in_class_folders_joins_a_part_in_a_table(study):
    images = [f"train/{ab(n)}/{n}.png" for n in range(4)] + ["test/x.png", "test/y.png"]
    dataset = read(study(images, answers=["id,label", "x,a", "y,b"]))
    assert (classes(dataset), parts(dataset)) == (AB, {"train": 4, "test": 2})


def test_each_sites_table_labels_the_images_in_its_own_folder(study):
    tables = {
        f"{site}/sheet.csv": ["Image name,Retinopathy grade", *(f"{n},{(n + k) % 2}" for n in SIX)]
        for k, site in enumerate("XY")
    }
    root = study([f"{site}/{n}.png" for site in "XY" for n in SIX], **tables)
    assert "data.label_column" in refusal(root)
    labels = [sample.label for sample in read(root, label_column="Retinopathy grade").samples]
    assert labels == list("010101101010")


def test_a_legend_names_numbered_class_folders_and_makes_no_patients(study):
    dataset = read(study([f"{n % 2}/{n}.png" for n in SIX], legend=["id,label", "0,a", "1,b"]))
    assert (classes(dataset), patients(dataset)) == (AB, 0)


def test_a_sheet_without_labels_keeps_each_rows_images_together(study):
    images = [f"{ab(n)}/K{n}/{k}.png" for n in range(10) for k in (1, 2)]
    assert patients(read(study(images, t=["ID,Age", *(f"K{n},{n + 30}" for n in range(10))]))) == 10


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{n}.png", "masks/{n}.png"),
        ("{n}.png", "{n}_mask.png"),
        ("p{n}/ct.nii.gz", "p{n}/seg.nii.gz"),
        ("imagesTr/liver_{n:03}_0000.nii.gz", "labelsTr/liver_{n:03}.nii.gz"),
        ("{part}/images/{n}.jpg", "{part}/masks/{n}.png"),
        ("images/{part}/{n}.jpg", "annotations/{part}/{n}.png"),
        ("{part}/img/{n}.tif", "{part}/gt/{n}.png"),
    ],
)
def test_masks_without_labels_are_a_study_of_outlines(study, image, mask):
    names = [{"n": n, "part": "test" if n > 8 else "train"} for n in range(1, 13)]
    root = study([each.format(**own) for own in names for each in (image, mask)])
    manifest = make_manifest(Data(source=root))
    assert manifest.data.task == "segmentation"
    assert not any("abels come" in note for note in manifest.notes)
    assert {(s.path, s.masks, s.part) for s in manifest.samples} == {
        (image.format(**o), (root / mask.format(**o),), o["part"] if "part" in image else None)
        for o in names
    }


def test_a_flag_that_ends_each_name_may_be_a_label_and_is_asked_about(study):
    root = study([f"{kind}/X_{n:04}_{n % 2}.png" for n in range(12) for kind in ("xray", "masks")])
    assert "may be its label" in refusal(root)
    assert len(read(root, task="segmentation").samples) == 12


def test_masks_beside_the_images_outrank_those_outside_the_study(study):
    files = [
        f"{place}.png" for n in range(6) for place in (f"a/{n}", f"a/{n}_mask", f"b_masks/{n}")
    ]
    rows = ["path,label", *(f"{n}.png,{ab(n)}" for n in range(6))]
    root = study(files, **{"a/labels.csv": rows})
    masks = [sample.masks for sample in make_manifest(Data(source=root / "a/labels.csv")).samples]
    assert sorted(masks) == [(root / f"a/{n}_mask.png",) for n in range(6)]


@pytest.mark.parametrize(
    ("own", "beside", "holds_masks"),
    [
        ("ct", "multi_label", False),
        ("ct", "wrong label", False),
        ("ct", "labels", True),
        ("ct", "ct_labels", True),
        ("ct", "lesion_masks", True),
        ("images", "lesion_labels", True),
    ],
)
def test_a_folder_beside_the_study_holds_masks_only_if_plainly_named_so(
    study, own, beside, holds_masks
):
    files = [f"{folder}/{n}.png" for n in SIX for folder in (own, beside)]
    rows = ["path,label", *(f"{n}.png,{ab(n)}" for n in SIX)]
    root = study(files, **{f"{own}/labels.csv": rows})
    table, masks = root / own / "labels.csv", [(root / beside / f"{n}.png",) for n in SIX]
    assert [s.masks for s in read(table).samples] == (masks if holds_masks else [()] * 6)
    assert [s.masks for s in read(table, task="segmentation").samples] == masks
