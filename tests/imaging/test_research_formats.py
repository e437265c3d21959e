"""NRRD, MetaImage and NumPy files."""

import sys

import nibabel
import numpy as np
import pytest
import SimpleITK
from numpy.testing import assert_allclose, assert_array_equal

from automed.errors import AutomedError, UnreadableImage
from automed.imaging.files import sample_digest
from automed.imaging.formats import parts_of, sniff
from automed.imaging.reading import read_image, read_volume
from automed.ingest.manifest import Sample

CT = np.random.default_rng(0).integers(-1000, 1000, (6, 30, 28), np.int16)
PICTURE = np.random.default_rng(0).integers(20, 200, (6, 7, 3), np.uint8)
NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"]


def save(file, voxels, compressed=False, vector=False):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(voxels, vector), file, compressed)
    return file


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "affine",
    [np.diag([1, 2, 5, 1]), np.array([[0, 0, 4, 0], [-1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])],
    ids=["axial", "sagittal"],
)
def test_a_converted_volume_is_shown_exactly_as_its_nifti(tmp_path, name, affine):
    original = tmp_path / "a.nii"
    nibabel.Nifti1Image(CT.T, affine).to_filename(original)
    SimpleITK.WriteImage(SimpleITK.ReadImage(original), tmp_path / name, True)
    for options in ({}, {"window": "lung", "slices": 4}):
        expected = read_volume(original, **options)
        assert_array_equal(read_volume(tmp_path / name, **options), expected)


def test_an_nrrd_may_count_towards_the_right_and_front(tmp_path):
    nibabel.Nifti1Image(CT.T, np.eye(4)).to_filename(tmp_path / "a.nii")
    (tmp_path / "a.nrrd").write_bytes(
        b"NRRD0004\ntype: short\ndimension: 3\nsizes: 28 30 6\nendian: big\nencoding: raw\n"
        b"space: right-anterior-superior\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n\n"
        + CT.astype(">i2").tobytes()
    )
    assert_array_equal(read_volume(tmp_path / "a.nrrd"), read_volume(tmp_path / "a.nii"))


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_flat_and_colour_files_are_images(tmp_path, name):
    assert_allclose(
        read_image(save(tmp_path / name, CT[0]), (0, 2000)), CT[0] / 2000 + 0.5, 0, 1e-6
    )
    assert_allclose(read_image(save(tmp_path / name, PICTURE, vector=True)), PICTURE / 255, 0, 1e-6)


@pytest.mark.parametrize("vector", [False, True])
def test_several_volumes_in_one_nrrd_are_its_sequences(tmp_path, vector):
    file = save(tmp_path / "a.nrrd", np.stack([CT, -CT], -1 if vector else 0), vector=vector)
    singly = [read_volume(save(tmp_path / "b.nrrd", each)) for each in (CT, -CT)]
    assert_array_equal(read_volume(file), np.concatenate(singly))


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
def test_a_detached_header_and_its_data_file_are_one_sample(tmp_path, name):
    sample = Sample(name, save(tmp_path / name, np.full((2, 2, 2), 2, np.int32)))
    assert parts_of(sample.file) == [sample.file, tmp_path / "a.raw"]
    assert sniff(tmp_path / "a.raw") is None
    before = sample_digest(sample)
    (tmp_path / "a.raw").write_bytes(bytes(32))
    assert sample_digest(sample) != before
    (tmp_path / "a.raw").unlink()
    with pytest.raises(UnreadableImage, match=f'{name} needs its data file "a.raw"'):
        sample_digest(sample)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("compressed", "damage"),
    [
        (False, lambda content: content[:-6]),
        (True, lambda content: content[:-6]),
        (True, lambda content: content[:-900] + bytes(9) + content[-891:]),
    ],
)
def test_damaged_voxels_are_refused(tmp_path, name, compressed, damage):
    file = save(tmp_path / name, CT, compressed)
    voxels = parts_of(file)[-1]
    voxels.write_bytes(damage(voxels.read_bytes()))
    with pytest.raises(UnreadableImage, match=f"{name} is truncated or damaged"):
        read_volume(file)


@pytest.mark.parametrize(
    ("size", "data", "cause"),
    [
        ("60000 60000 2", "LOCAL", "past the limit"),
        ("1000 1000 1000", "LOCAL", "past the limit"),
        ("2 2 2", "slice%03d.raw 1 2 1", "several files"),
    ],
)
def test_a_header_is_refused_before_any_voxel_is_read(tmp_path, size, data, cause):
    (tmp_path / "a.mha").write_text(
        f"NDims = 3\nDimSize = {size}\nElementType = MET_SHORT\nElementDataFile = {data}\n"
    )
    with pytest.raises(UnreadableImage, match=cause):
        read_volume(tmp_path / "a.mha", slices=1)


@pytest.mark.parametrize(
    "arranged", [CT, np.moveaxis(CT, 0, 2), CT[np.newaxis], np.asfortranarray(CT.astype(">f4"))]
)
def test_an_array_of_slices_is_shown_exactly_as_its_nifti(tmp_path, arranged):
    np.save(tmp_path / "a.npy", arranged)
    original = save(tmp_path / "a.nii", CT)
    for window in (None, "lung"):
        assert_array_equal(read_volume(tmp_path / "a.npy", window), read_volume(original, window))


@pytest.mark.parametrize("values", [PICTURE, PICTURE[..., 0], PICTURE[..., :1], PICTURE / 255])
def test_an_array_of_one_picture_keeps_its_brightness(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    expected = np.squeeze(values) / (255 if values.dtype == np.uint8 else 1)
    assert_allclose(read_image(tmp_path / "a.npy"), expected, atol=1e-6)


@pytest.mark.parametrize("values", [np.arange(9), np.full((4, 4), None), np.zeros((2, 4, 4, 4))])
def test_an_array_that_is_no_image_is_refused_and_never_unpickled(tmp_path, values):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(UnreadableImage, match=r"a\.npy holds .* of shape"):
        read_volume(tmp_path / "a.npy")


def test_without_simpleitk_the_extra_is_named_and_no_file_is_blamed(tmp_path, monkeypatch):
    file = save(tmp_path / "a.nrrd", CT)
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(AutomedError, match=r'pip install "\.\[itk\]"') as raised:
        read_volume(file)
    assert not isinstance(raised.value, UnreadableImage)  # which a run could skip
