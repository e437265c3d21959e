"""Which files are one sample, and which samples one case."""

import numpy as np
import pytest

import automed
from automed.cohort.cases import form_cases
from automed.errors import AutomedError
from automed.ingest import find_unlabelled, make_manifest
from automed.recipe.data import Data
from hospital import SLICES, voxels, write_hospital, write_nifti, write_series, write_slice
from scans import anatomy, kinds, save

VOXELS = voxels(np.random.default_rng(0))


def cases(source, crops=False, **options):
    dataset = make_manifest(Data(source=source, **options), crops=crops)
    return form_cases(dataset.samples, [s.path for s in dataset.samples], dataset.data.views)


def sizes(source, **options):
    """For each case, how many files each of its samples has."""
    return {c.path: [len(s.listed) for s in c.samples] for c in cases(source, **options)}


def table(folder, *lines):
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


def test_a_sheet_by_patient_gives_a_case_each_and_where_chooses_the_series(tmp_path):
    write_hospital(tmp_path, 2, series=("T1 ax", "T2 ax"))
    lines = (tmp_path / "patients.csv").read_text().splitlines()
    (tmp_path / "patients.csv").write_text("\n".join(line.rsplit(",", 2)[0] for line in lines))
    assert sizes(tmp_path) == {"P000": [SLICES] * 2, "P001": [SLICES] * 2}
    for where in ({"seriesdescription": "t2 AX"}, {"SeriesDescription": "t2*", "Modality": "ct"}):
        assert sizes(tmp_path, where=where) == {"P000/T2 ax": [SLICES], "P001/T2 ax": [SLICES]}
    with pytest.raises(AutomedError, match='"T1 ax", "T2 ax"'):
        cases(tmp_path, where={"SeriesDescription": "FLAIR"})
    assert list(sizes(tmp_path, case="image").values()) == [[1]] * 4 * SLICES
    audit = automed.audit(tmp_path)
    assert (audit.images, audit.cases, audit.counts["tumour"]) == (4 * SLICES, 2, 2 * SLICES)


def test_series_that_share_a_folder_an_id_or_their_places_are_told_apart(tmp_path):
    for name in ("pre", "post"):
        write_series(tmp_path / "a/1", VOXELS, "1", name, prefix=name)
    for folder in ("a/2", "b/3"):
        write_series(tmp_path / folder, VOXELS, "anon", SeriesInstanceUID="1.2")
    for echo in (1, 2):
        write_series(tmp_path / "b/4", VOXELS, "4", prefix=f"e{echo}_", InstanceNumber=echo)
    assert sizes(tmp_path) == {
        "a/1/post0.dcm": [SLICES],
        "a/1/pre0.dcm": [SLICES],
        "a/2": [SLICES],
        "b/3": [SLICES],
        "b/4": [SLICES, SLICES],
    }


def test_a_damaged_slice_stops_a_study_that_is_joined_and_chosen_by_headers(tmp_path):
    write_hospital(tmp_path, 2)
    (tmp_path / "P001/Axial/IM2.dcm").write_bytes(b"")
    with pytest.raises(AutomedError, match=r"P001/Axial/IM2\.dcm"):
        automed.audit(tmp_path, set={"data.where.Modality": "CT"})


@pytest.mark.parametrize("series", ["", "1.2"])
def test_anonymised_slices_in_class_folders_are_no_volume(tmp_path, series):
    for folder in "ab":
        write_series(tmp_path / folder, VOXELS, "anon", SeriesInstanceUID=series)
    assert list(sizes(tmp_path).values()) == [[1]] * 2 * SLICES


def test_radiographs_of_one_series_are_samples_of_one_case(tmp_path):
    for number, folder in enumerate(("a/1", "b/2")):
        for view in ("pa", "lateral"):
            tags = {"Modality": "DX", "SeriesInstanceUID": f"1.{number}"}
            write_slice(tmp_path / folder / f"{view}.dcm", VOXELS[0], **tags)
    assert sizes(tmp_path) == {"a/1": [1, 1], "b/2": [1, 1]}


def test_where_slices_have_their_own_labels_no_series_is_a_volume(tmp_path):
    for patient in "12":
        write_series(tmp_path / patient, VOXELS, patient)
    rows = [f"{p}/IM{n}.dcm,{int(p == '1' and n < 2)}" for p in "12" for n in range(SLICES)]
    assert list(sizes(table(tmp_path, "path,label", *rows)).values()) == [[1]] * 2 * SLICES
    with pytest.raises(AutomedError, match=r'two labels.*data\.case = "auto"'):
        automed.audit(tmp_path, set={"data.case": "patient"})
    assert automed.audit(tmp_path, set={"data.case": "auto"}).cases == 2 * SLICES


def test_a_row_is_a_case_unless_it_names_a_class(tree):
    root = tree(*(f"{folder}/{n}.png" for folder in "wxyz" for n in "12"))
    table(root, "folder,label", "w,a", "x,a", "y,b", "z,b")
    assert sizes(root) == dict.fromkeys("wxyz", [1, 1])  # noqa: RUF024
    table(root, "folder,label", "w,1.5", "x,2.5", "y,3.5", "z,4.5")
    assert len(cases(root)) == 4
    table(root, "folder,label", "w,a", "x,b", "y,c", "z,d")
    assert len(cases(root)) == 8
    table(root, "left,right,label", "w/1.png,x/1.png,a", "w/2.png,x/2.png,b")
    assert sizes(root) == {"w/1.png": [1, 1], "w/2.png": [1, 1]}


def test_a_legend_of_many_class_folders_makes_neither_cases_nor_patients(tree):
    root = tree(*(f"{name}x/{n}.png" for name in "abcdefghijkl" for n in "12"))
    table(root, "folder,meaning", *(f"{name}x,the {name}" for name in "abcdefghijkl"))
    found = cases(root, label_column="folders")
    assert (len(found), {case.patient for case in found}) == (24, {None})


def test_a_column_in_which_a_cases_images_differ_is_blank(tree):
    root = tree("1.png", "2.png")
    table(root, "path,label,visit,eye,sex", "1.png,a,7,left,F", "2.png,a,7,right,")
    assert [c.columns for c in cases(root, case="visit")] == [{"visit": "7", "eye": "", "sex": "F"}]


def test_a_columns_values_are_cases_within_a_patient(tree):
    root = tree(*(f"{n}.png" for n in range(6)))
    table(
        root, "path,label,patient,Visit", *(f"{n}.png,{n // 3},p{n // 3},{n % 2}" for n in range(6))
    )
    assert sizes(root, case="visit") == {
        "0.png": [1, 1],
        "1.png": [1],
        "3.png": [1, 1],
        "4.png": [1],
    }
    with pytest.raises(AutomedError, match='Did you mean "Visit"'):
        cases(root, case="Visits")


def test_named_views_keep_their_order_and_may_be_lacking_or_shared(tree):
    root = tree(*(f"{name}.png" for name in "abcde"))
    table(root, "T2,T1,label", "a.png,b.png,x", ",c.png,y", "d.png,,x", "e.png,b.png,y")
    found = cases(root, path_column=["t1", "t2"])
    assert {tuple(s.file.stem for s in case.samples): case.views for case in found} == {
        ("b", "a"): (1, 1),
        ("c",): (1, 0),
        ("d",): (0, 1),
        ("b", "e"): (1, 1),
    }
    assert len({case.path for case in found}) == 4


@pytest.mark.parametrize("mask", ["{}/mask.nii.gz", "{}/ct/seg.nii", "masks/{}.nii", "{}_seg.nii"])
def test_a_volumes_mask_is_found_beside_its_series(tmp_path, mask):
    for patient in ("P1", "P2"):
        write_series(tmp_path / patient / "ct", VOXELS, patient)
        write_nifti(tmp_path / mask.format(patient), np.ones_like(VOXELS))
    found = cases(table(tmp_path, "patient,label", "P1,a", "P2,b"), crops=True)
    assert [(c.path, [s.masks for s in c.samples]) for c in found] == [
        (f"{patient}/ct", [(tmp_path / mask.format(patient),)]) for patient in ("P1", "P2")
    ]


def test_a_mask_that_only_its_voxels_give_away_is_cropped_to(tmp_path):
    write_hospital(tmp_path, 2, masks=True)
    for mask in tmp_path.glob("*/mask.nii.gz"):
        mask.rename(mask.with_name("drawn.nii.gz"))
    audit = automed.audit(tmp_path, set={"preprocess.crop": "mask"})
    assert (audit.images, audit.cases) == (2 * SLICES, 2)
    (tmp_path / "P001/drawn.nii.gz").unlink()
    with pytest.raises(AutomedError, match="no mask was found for 1 of 2 images: P001"):
        automed.audit(tmp_path, set={"preprocess.crop": "mask"})


def test_two_lesions_of_an_image_are_two_cases_and_no_copies(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("1", "2", "left", "right", "other"):
        save(anatomy(rng) if name.isdigit() else np.tri(64, k=len(name)), tmp_path / f"{name}.png")
    rows = ["1.png,left.png,benign", "1.png,right.png,malignant", "2.png,other.png,benign"]
    table(tmp_path, "image,outline,label", *rows)
    assert [(c.path, c.label) for c in cases(tmp_path, True, mask_column="outline")] == [
        ("1.png#left.png", "benign"),
        ("1.png#right.png", "malignant"),
        ("2.png", "benign"),
    ]
    audit = automed.audit(tmp_path, set={"data.mask_column": "outline", "preprocess.crop": "mask"})
    assert (audit.images, audit.cases) == (2, 3)
    assert not kinds(audit) & {"duplicates", "label_conflict"}
    with pytest.raises(AutomedError, match=r'two lesions, set preprocess\.crop = "mask"'):
        cases(tmp_path, mask_column="outline")


def test_numbered_masks_are_lesions_and_named_ones_are_one_region(tree):
    masks = ("a/1_mask.png", "a/1_mask_1.png", "b/2_mask_liver.png", "b/2_mask_tumour.png")
    root = tree("a/1.png", "b/2.png", *masks)
    found = {case.path: len(case.samples[0].masks) for case in cases(root, crops=True)}
    assert found == {"a/1.png#1_mask.png": 1, "a/1.png#1_mask_1.png": 1, "b/2.png": 2}
    assert len(cases(root)) == 2


def test_variables_are_kept_whatever_they_are_called_and_never_the_label(tree):
    root = tree(*(f"p{n}/scan.png" for n in range(4)))
    rows = [f"p{n},{n % 2},{n // 2},195{n}" for n in range(4)]
    table(root, "patient,Outcome,Grade,Birth year", *rows)
    variables = ["grade", "birth_year"]
    expected = [{"grade": str(n // 2), "birth_year": f"195{n}"} for n in range(4)]
    assert [case.columns for case in cases(root, variables=variables)] == expected
    new = find_unlabelled([root], Data(variables=variables)).samples
    assert [{name: s.columns[name] for name in variables} for s in new] == expected
    with pytest.raises(AutomedError, match='"outcome", the label'):
        cases(root, variables=["outcome"], label_column="Outcome")


@pytest.mark.parametrize(
    ("cells", "options", "labels"),
    [
        (["B|A", "a", "A"], {}, ["A|B", "A", "A"]),
        (["A; B", "A"], {}, ["A|B", "A"]),
        (["['A', 'B c']", "['A']", "[]"], {}, ["A|B c", "A", ""]),
        (["A, B", "A", "B", "A, C"], {}, ["A|B", "A", "B", "A|C"]),
        (["0 5", "0", "5", "5 27"], {}, ["0|5", "0", "5", "27|5"]),
        (["1,5", "1", "5"], {}, ["1,5", "1", "5"]),
        (["Pneumonia, viral", "Normal"], {}, ["Pneumonia, viral", "Normal"]),
        (["A; B", "A"], {"task": "classes"}, ["A; B", "A"]),
        (["A|B|C", "C", "B"], {"labels": {"b": "D", "C": False}}, ["A|D", "", "D"]),
    ],
)
def test_lists_get_one_spelling_and_numbers_keep_theirs(tree, cells, options, labels):
    root = tree(*(f"{n}.png" for n in range(len(cells))))
    table(root, "path,label", *(f'{n}.png,"{cell}"' for n, cell in enumerate(cells)))
    assert [case.label for case in cases(root, **options)] == labels


def test_a_column_for_each_label_gives_those_present_and_those_unknown(tree):
    root = tree("1.png", "2.png", "3.png")
    table(root, "path,Edema,Mass", "1.png,Yes,1.0", "2.png,0,no", "3.png,,maybe")
    columns = {"label_column": ["Edema", "Mass"]}
    with pytest.raises(AutomedError, match=r'row 4: "maybe".*data\.labels = \{ "maybe" = false'):
        cases(root, **columns)
    found = cases(root, labels={"maybe": False}, **columns)
    assert [case.label for case in found] == ["Edema|Mass", "", "Edema?|Mass?"]
    found = cases(root, labels={"maybe": 1, "": 0}, **columns)
    assert found[2].label == "Mass"


def test_a_row_for_each_finding_adds_up_when_the_task_says_so(tree):
    root = table(tree("1.png", "2.png"), "path,label", "1.png,B", "1.png,A", "2.png,A")
    with pytest.raises(AutomedError, match=r'data\.task = "multi_label"'):
        cases(root)
    assert [case.label for case in cases(root, task="multi_label")] == ["A|B", "A"]
