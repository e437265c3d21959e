"""One scan and its mask give the same pixels and the same lesion, however each is stored."""

import nibabel
import numpy as np
import pytest
import SimpleITK
from dicom_items import enhanced
from numpy.testing import assert_allclose, assert_array_equal
from outlines import contours_of, write_rtstruct, write_seg
from scanned import AXIAL, placed, series, write_nifti, write_series
from scipy.spatial.transform import Rotation

import automed
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

SHAPE = (9, 14, 17)
VOLUMES = ("a.nii", "a.nii.gz", "a.img", "a.nrrd", "a.mha", "series", "a.dcm")


def restored(rng, values, steps, origin):
    """The same voxels at the same places, with their axes in any order and direction."""
    axes, signs = rng.permutation(3), rng.choice((1, -1), 3)
    values, steps = values.transpose(axes), steps[axes]
    origin = origin + ((signs < 0) * np.subtract(values.shape, 1)) @ steps
    return values[:: signs[0], :: signs[1], :: signs[2]].copy(), steps * signs[:, None], origin


def stored(file, values, steps, origin, write_dicom):
    file.parent.mkdir()
    tags = placed(steps, 0)
    places = origin + np.outer(range(len(values)), steps[0])
    if file.name == "series":
        for number, (plane, place) in enumerate(zip(values, places, strict=True)):
            tags["ImagePositionPatient"] = place.round(5).tolist()
            write_dicom(
                file / f"{number:02}", plane, SeriesInstanceUID="1.2", Modality="CT", **tags
            )
    elif file.suffix == ".dcm":
        groups = enhanced(tags["ImageOrientationPatient"], places, tags["PixelSpacing"])
        write_dicom(file, values, Modality="CT", **groups)
    elif file.suffix in (".nrrd", ".mha"):
        nifti = write_nifti(file.with_suffix(".nii"), values, steps, origin)
        SimpleITK.WriteImage(SimpleITK.ReadImage(nifti), file)
    else:
        image = nibabel.load(write_nifti(file.with_name("b.nii"), values, steps, origin))
        nibabel.save(image, file)
    return file


@pytest.mark.parametrize("seed", range(54))
def test_a_scan_and_its_mask_each_in_any_form(tmp_path, write_dicom, seed):
    rng = np.random.default_rng(seed)
    ct, lesion = rng.integers(-1000, 0, SHAPE, np.int16), np.zeros(SHAPE, np.int16)
    corner = rng.integers(1, np.subtract(SHAPE, 4))
    lesion[tuple(slice(start, start + 4) for start in corner)] = 1
    lesion[tuple(corner)] = 0  # so that it has no symmetry
    ct[lesion > 0] = 900
    # Towards the head, back and left, but for a tilt. No plane stands out, so it is cut axially.
    tilt = Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix()
    steps = np.diag([*[rng.uniform(0.8, 1.1)] * 2, rng.uniform(0.8, 1.1)])[::-1] @ tilt
    origin = rng.uniform(-90, 90, 3)
    name = str(rng.choice(VOLUMES))
    image = stored(tmp_path / "image" / name, *restored(rng, ct, steps, origin), write_dicom)

    form, fine = (*VOLUMES, "SEG", "RTSTRUCT")[seed % 9], int(rng.choice((1, 3)))
    marks = lesion[1:, :, 1:].repeat(fine, 0).repeat(fine, 1).repeat(fine, 2)
    start = origin + (np.array([1, 0, 1]) - (fine - 1) / (2 * fine)) @ steps
    marks, own_steps, start = restored(rng, marks, steps / fine, start)
    if form == "RTSTRUCT":
        mask = write_rtstruct(tmp_path / "rt", {"GTV": contours_of(marks, own_steps, start)})
    elif form == "SEG":
        drawn_on = stored(tmp_path / "mask/series", marks, own_steps, start, write_dicom)
        mask = write_seg(tmp_path / "seg", sorted(drawn_on.iterdir()), {"Lesion": marks})
    else:
        mask = stored(tmp_path / "mask" / form, marks, own_steps, start, write_dicom)

    assert_allclose(automed.read_volume(image), (ct - ct.min()) / np.ptp(ct), atol=1e-6)
    assert_array_equal(automed.read_mask(mask, image), lesion)


def test_three_planes_show_a_ball_round_and_as_often_in_each(tmp_path):
    z, y, x = np.ogrid[-24:24:4.0, -24:24:1.0, -30:30:1.0]
    ball = (x**2 + y**2 + z**2 < 17**2).astype(np.int16)
    file = write_nifti(tmp_path / "a.nii", ball, np.diag([1, 1, 4])[::-1])
    views = list(read_sample(Sample("a", file), Preprocess(planes="three")).slices)
    assert [each.shape for each in views] == [(48, 60)] * 24 + [(48, 48)] * 15
    for view in read_sample(Sample("a", file), Preprocess(planes="three", slices=1)).slices:
        assert (view > 0.5).any(0).sum() == pytest.approx(34, abs=2) == (view > 0.5).any(1).sum()
    crops = read_sample(Sample("a", file, masks=(file,)), Preprocess(planes="three", crop="mask"))
    assert all(each.shape[0] == each.shape[1] for each in crops.slices)


def test_uneven_slices_lie_where_their_files_say(tmp_path, write_dicom):
    heights, values = [0, 1, 2, 3, 6, 9], np.full((6, 8, 8), -1000, np.int16)
    values[4, 2:5, 2:5] = 500
    files = write_series(write_dicom, tmp_path / "scan", values, planes=heights)
    true = np.zeros((10, 8, 8), np.uint8)
    true[6, 2:5, 2:5] = 1
    by_position = write_nifti(tmp_path / "m.nii", true, origin=(-20,) * 3)
    evenly = write_nifti(tmp_path / "n.nii", true[heights], AXIAL * [[1.8], [1], [1]], (-20,) * 3)
    for mask in (by_position, evenly):
        assert_array_equal(automed.read_mask(mask, tmp_path / "scan"), values > 0)
    coronal = read_sample(series(files), Preprocess(planes="three", slices=1)).slices[1]
    assert coronal.shape == (38, 8)  # 30 mm in pixels of 0.8


def test_a_mask_with_the_identity_lies_as_stored_on_a_scan_of_one_millimetre(tmp_path):
    marks = np.zeros((6, 8, 8), np.int16)
    marks[1:3, 1:3, 4:7] = 1
    image = write_nifti(tmp_path / "a.nii", marks, np.eye(3)[::-1], (-5, -5, 0))
    nibabel.Nifti1Image(marks.T, np.eye(4)).to_filename(tmp_path / "m.nii")
    assert_array_equal(automed.read_mask(tmp_path / "m.nii", image), marks)


def test_a_lesion_between_the_centres_of_thick_slices_is_not_lost(tmp_path):
    image = write_nifti(tmp_path / "a.nii", np.ones((4, 8, 8), np.int16))
    thin = write_nifti(
        tmp_path / "m.nii", np.ones((1, 2, 2), np.uint8), AXIAL / [1, 1, 6], (0, 0, 4)
    )
    assert np.argwhere(automed.read_mask(thin, image))[:, 0].tolist() == [1] * 4


@pytest.mark.parametrize(("outside", "inside"), [(-1024, 0), (-1024, 37), (np.nan, 0.5), (0, 255)])
def test_values_that_are_no_labels_mark_one_region(tmp_path, outside, inside):
    marks = np.zeros((4, 8, 8), bool)
    marks[1:3, 2:5, 2:5] = True
    mask = write_nifti(tmp_path / "m.nii", np.where(marks, inside, outside).astype("f4"))
    assert_array_equal(automed.read_mask(mask, mask) > 0, marks)


def test_a_dicom_masks_rescale_is_applied(tmp_path, write_dicom):
    marks = np.zeros((4, 8, 8), np.int16)
    marks[1:3, 2:5, 2:5] = 2
    write_series(write_dicom, tmp_path, marks)  # whose stored values are all above 1,000
    assert_array_equal(automed.read_mask(tmp_path, tmp_path), marks)
