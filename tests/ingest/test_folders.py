from collections import Counter
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from automed.errors import AutomedError
from automed.ingest import find_unlabelled, make_manifest
from automed.recipe.data import Data

PIXELS = np.eye(4, dtype=np.uint8)


def find(source, **options):
    return make_manifest(Data(source=source, **options))


def found(dataset, kind):
    return [finding for finding in dataset.findings if finding.kind == kind]


def blocking(dataset):
    return [finding.kind for finding in dataset.findings if finding.blocks]


def test_the_real_sets_have_their_published_counts(real_data):
    ct, cxr = find(real_data / "sars-cov-2-ct"), find(real_data / "cxr-420")
    assert Counter(s.label for s in ct.samples) == {"COVID": 1252, "non-COVID": 1229}
    assert Counter(s.part for s in cxr.samples) == {"train": 294, "validation": 63, "test": 63}


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("train", "val", "test"),
        ("TrainingSet", "ValidationSet", "TestSet"),
        ("archive/v2/Training", "archive/v2/valid", "archive/v2/Testing"),
        ("seg_train", "dev set", "test_images"),
    ],
)
def test_split_folders_are_known_in_their_usual_spellings(tree, train, validation, test):
    root = tree(f"{train}/a/1.png", f"{train}/b/1.png", f"{validation}/b/2.png", f"{test}/b/3.png")
    assert {(s.file.name, s.label, s.part) for s in find(root).samples} == {
        ("1.png", "a", "train"),
        ("1.png", "b", "train"),
        ("2.png", "b", "validation"),
        ("3.png", "b", "test"),
    }


def test_parts_may_lie_inside_the_class_folders(tree):
    root = tree("a/train/1.png", "a/test/2.png", "b/train/3.png", "b/test/4.png")
    assert [s.part for s in find(root).samples] == ["test", "train", "test", "train"]


def test_litter_is_counted_and_never_becomes_a_class(tree):
    litter = [".DS_Store", "__MACOSX/w/a/._1.png", "w/.ipynb_checkpoints/1.png", "w/a/Thumbs.db"]
    root = tree("w/a/1.png", "w/b/p/2.png", "w/docs/notes.pdf", "w/a/._1.png", *litter)
    before = sorted(root.rglob("*"))
    dataset = find(root)
    assert [(s.path, s.label) for s in dataset.samples] == [
        ("w/a/1.png", "a"),
        ("w/b/p/2.png", "b"),
    ]
    assert [len(finding.files) for finding in dataset.findings] == [6]
    assert sorted(root.rglob("*")) == before


def test_a_broken_image_stays_a_sample_and_a_dicom_plan_does_not(tree, write_dicom):
    root = tree("a/1.png", "b/2.png")
    (root / "a/empty.png").touch()
    (root / "a/link.png").symlink_to(root / "gone")
    (root / "a/loop").symlink_to(root)
    whole = write_dicom(root / "b/IM1", PIXELS).read_bytes()
    (root / "b/IM2").write_bytes(whole[:300])
    plan = Dataset()
    plan.SOPClassUID, plan.SOPInstanceUID = uid.RTPlanStorage, uid.generate_uid()
    plan.file_meta = FileMetaDataset()
    plan.save_as(root / "b/plan.dcm", implicit_vr=True, enforce_file_format=True)
    names = [sample.file.name for sample in find(root).samples]
    assert names == ["1.png", "empty.png", "link.png", "2.png", "IM1", "IM2"]


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("{c}/{c} (1).png", ["{c}/{c} (1)_mask.png", "{c}/{c} (1)_mask_1.png"]),
        ("{c}/images/1.png", ["{c}/Masks/1.png"]),
        ("images/{c}/1.png", ["masks/{c}/1.png"]),
        ("With_GT/{c}/img_1.png", ["With_GT/{c}/mask_1.png"]),
        ("{c}/B1/B1_flair.nii.gz", ["{c}/B1/B1_seg.nii.gz"]),
        ("{c}/case_1/imaging.nii.gz", ["{c}/case_1/segmentation.nii.gz"]),
        ("{c}/imagesTr/la_1_0000.nii.gz", ["{c}/labelsTr/la_1.nii.gz"]),
        ("{c}/images/case1.png", ["{c}/masks/case1_other1.png", "{c}/masks/case1_tumor.png"]),
        ("{c}/{c}1.png", ["ManualMask/leftMask/{c}1.png", "ManualMask/rightMask/{c}1.png"]),
        ("{c}/1_HC.png", ["{c}/1_HC_Annotation.png"]),
    ],
)
def test_a_mask_is_no_sample_and_stays_with_its_image(tree, image, masks):
    root = tree(*(path.format(c=c) for c in "ab" for path in (image, *masks)))
    dataset = find(root)
    assert [(s.path, s.label, s.masks) for s in dataset.samples] == [
        (image.format(c=c), c, tuple(root / mask.format(c=c) for mask in masks)) for c in "ab"
    ]
    assert [len(finding.files) for finding in dataset.findings] == [2 * len(masks)]
    assert len(find_unlabelled([root]).samples) == 2


@pytest.mark.parametrize(
    "classes", [("seg", "band", "blast"), ("label_0", "label_1"), ("mask", "no_mask")]
)
def test_a_class_that_is_named_like_masks_is_kept(tree, classes):
    assert len(find(tree(*(f"{c}/{n}.png" for c in classes for n in (1, 2)))).samples) == 2 * len(
        classes
    )


def test_a_mask_without_a_twin_is_suspected_until_it_is_excluded(tree):
    root = tree("a/1.png", "a/7_seg.png", "b/2.png", "b/damask.png")
    assert found(find(root), "masks")[0].files == ("a/7_seg.png",)
    assert not found(find(root, exclude="*_seg*"), "masks")


def test_what_is_excluded_is_counted_in_files(tree):
    root = tree("a/1.png", "b/2.png", "b/old/3.png", "b/old/x/4.png", "b/old/x/5.png")
    assert "3 files" in found(find(root, exclude="b\\old\\"), "excluded")[0].message


def test_localizers_and_dose_pages_are_counted_unless_there_is_nothing_else(tmp_path, write_dicom):
    scout = {"Modality": "CT", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
    write_dicom(tmp_path / "a/scout", PIXELS, **scout)
    write_dicom(tmp_path / "b/planes", PIXELS, Modality="MR", SeriesDescription="3-Plane Loc")
    assert len(find(tmp_path).samples) == 2
    write_dicom(tmp_path / "a/dose", PIXELS, Modality="CT", SeriesDescription="Dose Report")
    write_dicom(tmp_path / "a/slice", PIXELS, Modality="CT", SeriesDescription="Low dose chest")
    write_dicom(tmp_path / "b/bones", PIXELS, Modality="DX", SeriesDescription="Survey")
    dataset = find(tmp_path)
    assert [sample.path for sample in dataset.samples] == ["a/slice", "b/bones"]
    assert [finding.message for finding in found(dataset, "skipped")] == [
        "Skipped 2 DICOM localizers.",
        "Skipped 1 DICOM dose page.",
    ]


def test_the_voxels_of_a_detached_header_are_no_sample(tree):
    root = tree("a/1.png", "b/2.raw")
    header = "ObjectType = Image\nNDims = 3\nDimSize = 2 2 3\nElementDataFile = 2.raw\n"
    (root / "b/2.mhd").write_text(header)
    dataset = find(root)
    assert ([s.path for s in dataset.samples], dataset.findings) == (["a/1.png", "b/2.mhd"], [])


def test_classes_that_differ_in_case_or_spaces_are_one(tree):
    dataset = find(
        tree("train/Covid/1.png", "train/Covid/2.png", "train/b/1.png", "test/COVID /3.png")
    )
    assert dataset.classes == ["Covid", "b"]
    assert found(dataset, "labels")
    assert not blocking(dataset)


@pytest.mark.parametrize(
    ("paths", "kinds"),
    [
        (["a/1.png", "a/2.png"], ["single_class"]),
        (["a/1.png", "b/2.png", "c/.DS_Store"], ["empty_class"]),
        (["a/1.png", "b/2.png", "c/3.heic"], ["empty_class"]),
        (["a/p1/1.png", "a/p2/2.png", "c/"], ["empty_class", "single_class"]),
        (["train/a/1.png", "train/b/2.png", "train/c/", "test/a/3.png"], ["empty_class"]),
        (["train/a/1.png", "train/b/2.png", "test/c/3.png"], ["untrained_class"]),
        (["train/a/1.png", "train/b/2.png", "test/a/3.png", "test/b/", "val/"], []),
    ],
)
def test_classes_that_cannot_be_learnt_block_a_run(tree, paths, kinds):
    assert blocking(find(tree(*paths))) == kinds


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["notes.pdf"], "holds no images"),
        (["1.png", "2.png"], "no class folder"),
        (["train/a/1.png", "train/b/2.png", "test/3.png"], "lack a class folder.*test/3.png"),
        (["train/a/1.png", "test/a/2.png", "extra/a/3.png"], "extra is not train"),
    ],
)
def test_an_unclear_layout_is_refused_with_its_cause(tree, paths, cause):
    with pytest.raises(AutomedError, match=cause):
        find(tree(*paths))


def test_a_pattern_finds_patients_and_reports_its_misses(tree):
    root = tree("a/person007_1.png", "a/person7_1.png", "b/other.png")
    dataset = find(root, patient_pattern=r"person(\d+)")
    assert [sample.patient for sample in dataset.samples] == ["007", "7", None]
    assert found(dataset, "patients")[0].files == ("b/other.png",)
    assert not any("other" in finding.message for finding in dataset.findings)
    with pytest.raises(AutomedError, match="matches no path"):
        find(root, patient_pattern=r"case(\d+)")


@pytest.mark.parametrize(
    ("ids", "series", "patients"),
    [
        (["P1", "P1", "P2", ""], "1234", ["P1", "P1", "P2", None]),
        (["X9"] * 4, "1234", [None] * 4),
        (["Anonymous", "ANON", "P2", "P3"], "1234", [None, None, "P2", "P3"]),
        (["X9"] * 4, "1122", ["1.1", "1.1", "1.2", "1.2"]),
        (["P1", "", "P2", ""], "1134", ["P1", "P1", "P2", None]),
    ],
)
def test_dicom_gives_the_patient_or_else_the_series(tmp_path, write_dicom, ids, series, patients):
    for index, label in enumerate("aabb"):
        tags = {"PatientID": ids[index], "SeriesInstanceUID": f"1.{series[index]}"}
        write_dicom(tmp_path / label / str(index), PIXELS, **tags)
    dataset = find(tmp_path)
    assert [sample.patient for sample in dataset.samples] == patients
    assert not any("X9" in finding.message for finding in dataset.findings)


def test_medmnist_keeps_its_own_split_and_its_several_labels(tmp_path):
    arrays = {}
    for part in ("train", "val", "test"):
        arrays |= {f"{part}_images": np.stack([PIXELS] * 2), f"{part}_labels": [[1], [0]]}
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    samples = find(tmp_path / "a.npz").samples
    assert [(s.item, s.label, s.part) for s in samples[2:4]] == [
        (("val_images", 0), "1", "validation"),
        (("val_images", 1), "0", "validation"),
    ]
    np.savez(tmp_path / "b.npz", **arrays | {"train_labels": [[1, 0, 1], [0, 0, 0]]})
    assert [sample.label for sample in find(tmp_path / "b.npz").samples[:2]] == ["0|2", ""]


def test_unlabelled_images_keep_the_paths_that_the_user_gave(tree, monkeypatch):
    root = tree("new/x/1.png", "new/.DS_Store", "notes.pdf", "more/2.png", "more/a b.png")
    (root / "more/list.csv").write_text("To read\n\nfile\n2\n3.png\n")
    (root / "more/list.txt").write_text("a b.png\n")
    monkeypatch.chdir(root)
    given = ["new", "gone.png", "notes.pdf", "more/list.csv", "more/list.txt", "new/x/1.png"]
    samples = find_unlabelled([Path(path) for path in given]).samples
    assert [(s.path, s.file.exists()) for s in samples] == [
        ("new/x/1.png", True),
        ("gone.png", False),
        ("notes.pdf", True),
        ("more/2.png", True),
        ("more/3.png", False),
        ("more/a b.png", True),
    ]


def test_validation_and_test_parts_alone_cannot_be_trained_on(tree):
    root = tree("val/a/1.png", "val/b/2.png", "test/a/3.png", "test/b/4.png")
    blocking = [each.message for each in make_manifest(Data(source=root)).findings if each.blocks]
    assert "no images to train on" in blocking[0]


@pytest.mark.parametrize("given", ["", "t.csv"])
def test_a_header_and_its_voxels_are_one_sample_however_they_are_named(tmp_path, given):
    for name in ("one", "two"):
        nibabel.AnalyzeImage(np.ones((2, 2, 2), "i2"), np.eye(4)).to_filename(
            tmp_path / f"{name}.img"
        )
    (tmp_path / "t.csv").write_text("id,label\none,a\ntwo,b")
    assert [sample.path for sample in find(tmp_path / given).samples] == ["one.hdr", "two.hdr"]
