"""Structures with names, in DICOM SEG, RTSTRUCT and 3D Slicer's files."""

import re
import tomllib

import numpy as np
import pydicom
import pytest
import SimpleITK
from numpy.testing import assert_array_equal
from outlines import contours_of, write_rtstruct, write_seg
from scanned import AXIAL, series, write_series
from skimage.draw import polygon2mask

import automed
from automed.imaging.reading import read_sample
from automed.ingest import find_unlabelled, make_manifest
from automed.recipe.data import Data, Preprocess
from hospital import write_hospital

ORIGIN = np.full(3, -20.0)
BODY, GTV = np.zeros((2, 6, 20, 24), np.uint8)
BODY[:, 2:18, 2:22], GTV[[1, 4], 5:9, 12:16] = 1, 1
BODY[2, 10:14, 5:9] = 0  # a hole
STRUCTURES = {"GTV 1": GTV, "Body": BODY}


@pytest.fixture
def scan(tmp_path, write_dicom):
    return write_series(write_dicom, tmp_path / "scan", 1000 * GTV.astype("i2") - 1000)


@pytest.fixture(params=["BINARY", "FRACTIONAL", "RTSTRUCT", "Slicer"])
def outline(request, tmp_path, scan):
    if request.param == "RTSTRUCT":
        drawn = {name: contours_of(each, AXIAL, ORIGIN) for name, each in STRUCTURES.items()}
        return write_rtstruct(tmp_path / "outline", drawn)
    if request.param != "Slicer":
        return write_seg(tmp_path / "outline", scan, STRUCTURES, request.param)
    layers = SimpleITK.GetImageFromArray(np.stack([GTV, BODY], -1), isVector=True)
    layers.SetSpacing((0.8, 0.8, 3))
    layers.SetOrigin(ORIGIN)
    for at, name in enumerate(STRUCTURES):
        for key, value in {"Name": name, "Layer": at, "LabelValue": 1}.items():
            layers.SetMetaData(f"Segment{at}_{key}", str(value))
    SimpleITK.WriteImage(layers, tmp_path / "outline.seg.nrrd")
    return tmp_path / "outline.seg.nrrd"


def test_structures_overlap_and_are_chosen_by_name(outline, scan):
    def read(*structures):
        return automed.read_mask(outline, scan[0].parent, structures)

    assert_array_equal(read(), np.where(GTV, 1, 2 * BODY))
    assert_array_equal(read("body"), BODY)
    assert_array_equal(read("Body", "gtv*"), BODY + GTV)
    with pytest.raises(automed.UnreadableImage, match=r'none of.*"GTV 1", "Body"'):
        read("liver")


def test_a_crop_asks_which_structure_and_its_advice_works(outline, scan):
    with pytest.raises(automed.UnreadableImage, match="has the structures") as refusal:
        read_sample(series(scan, [outline]), Preprocess(crop="mask"))
    advice = tomllib.loads(re.search(r"structures = \[.*?\]", str(refusal.value))[0])
    views = read_sample(series(scan, [outline]), Preprocess(crop="mask", margin=0, **advice)).slices
    assert_array_equal(list(views), GTV[1:5, 5:9, 12:16])


def test_a_segmentation_may_be_a_label_map(tmp_path, scan):
    file = write_seg(tmp_path / "seg", scan, {"GTV": GTV, "Rest": BODY - GTV}, "LABELMAP")
    assert_array_equal(automed.read_mask(file, scan[0].parent), np.where(GTV, 1, 2 * BODY))
    assert_array_equal(automed.read_mask(file, scan[0].parent, "GTV"), GTV)


@pytest.mark.parametrize("seed", range(5))
def test_a_contour_is_filled_as_scikit_image_fills_it(tmp_path, scan, seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 15, endpoint=False)
    points = 10 + rng.uniform(2, 9, (15, 1)) * np.c_[np.sin(angles), np.cos(angles)]
    points = points.round(1 if seed % 2 else 0)  # whole ones pass through the pixels' centres
    file = write_rtstruct(tmp_path / "rt", {"A": [ORIGIN + np.c_[[3] * 15, points] @ AXIAL]})
    found = automed.read_mask(file, scan[0].parent)
    assert np.flatnonzero(found.any(axis=(1, 2))).tolist() == [3]
    assert (found[3] != polygon2mask((20, 24), points)).sum() <= 2


def test_contours_need_an_image_that_says_where_it_lies(tmp_path):
    np.save(tmp_path / "a.npy", BODY)
    file = write_rtstruct(tmp_path / "rt", {"A": contours_of(GTV, AXIAL, ORIGIN)})
    with pytest.raises(automed.UnreadableImage, match="does not say where it lies"):
        automed.read_mask(file, tmp_path / "a.npy")


@pytest.mark.parametrize("given", ["", "patients.csv"])
def test_an_outline_finds_its_series_by_its_header(tmp_path, given):
    study = write_hospital(tmp_path, patients=4)
    lesion = np.zeros((6, 32, 32), np.uint8)
    lesion[2:4, 10:20, 10:20] = 1
    for number, folder in enumerate(sorted(study.glob("P*"))):
        files = sorted(folder.rglob("*.dcm"), key=lambda f: pydicom.dcmread(f).InstanceNumber)
        header, file = pydicom.dcmread(files[0]), folder / "x" / "1-1.dcm"
        if number % 2:
            write_seg(file, files, {"GTV": lesion})
        else:
            drawn = {"GTV": contours_of(lesion, np.diag([1, 1, 3])[::-1], 0)}
            write_rtstruct(file, drawn, header.SeriesInstanceUID, PatientID=header.PatientID)
    manifest = make_manifest(Data(source=study / given), crops=True)
    assert [s.masks for s in manifest.samples] == [
        (f / "x/1-1.dcm",) for f in sorted(study.glob("P*"))
    ]
    assert not [each for each in manifest.findings if "litter" in each.message]
    [new] = find_unlabelled([study / "P000"], crops=True).samples
    assert np.shape(list(read_sample(new, Preprocess(crop="mask", margin=0)).slices)) == (2, 10, 10)
