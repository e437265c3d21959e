import itertools
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose

from automed.errors import UnreadableImage
from automed.imaging.files import sample_digest
from automed.imaging.reading import read_image, read_sample, read_volume
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

# Indexed towards the patient's right, front and head.
BODY = np.random.default_rng(0).permutation(4 * 5 * 6).reshape(4, 5, 6).astype(np.int16)
HUNG = BODY[::-1, ::-1].T / BODY.max()


def nifti(file, voxels, affine=None):
    nibabel.Nifti1Image(voxels, np.eye(4) if affine is None else affine).to_filename(file)
    return file


def test_every_order_of_storage_gives_the_same_slices(tmp_path):
    for axes in itertools.permutations(range(3)):
        for signs in itertools.product((1, -1), repeat=3):
            stored = BODY.transpose(axes)[:: signs[0], :: signs[1], :: signs[2]]
            affine = np.eye(4)
            affine[:3, :3] = np.eye(3)[:, axes] * signs
            file = nifti(tmp_path / "a.nii.gz", stored, affine)
            assert_allclose(read_volume(file), HUNG, atol=1e-6)
            assert_allclose(read_volume(file, slices=3), HUNG[[1, 3, 5]], atol=1e-6)


def test_a_single_slice_is_an_image_in_its_own_plane(tmp_path):
    axial, coronal = BODY[:, :, 0], BODY[:, :1, :]
    assert read_image(nifti(tmp_path / "a.nii", axial)).shape == (5, 4)
    shown = coronal[::-1, 0, ::-1].T
    expected = (shown - shown.min()) / np.ptp(shown)
    assert_allclose(read_image(nifti(tmp_path / "b.nii", coronal)), expected, atol=1e-6)


def test_a_window_applies_to_hounsfield_units_and_not_to_mri(tmp_path):
    ct = nifti(tmp_path / "ct.nii", BODY * 10 - 1000)
    expected = np.clip((HUNG * 1190 - 1000 + 1350) / 1500, 0, 1)
    assert_allclose(read_volume(ct, "lung"), expected, atol=1e-6)
    assert_allclose(read_volume(nifti(tmp_path / "mr.nii", BODY), "lung"), HUNG, atol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_volume_cut_beyond_the_wanted_slices_is_still_unreadable(tmp_path, name):
    file = nifti(tmp_path / name, np.tile(BODY, (4, 4, 4)))
    file.write_bytes(file.read_bytes()[:-6])
    with pytest.raises(UnreadableImage, match=f"{name} is truncated"):
        read_volume(file, slices=1)


def test_a_fourth_axis_holds_a_few_sequences_each_on_its_own_scale(tmp_path):
    assert read_volume(nifti(tmp_path / "a.nii", BODY[..., None])).shape == (6, 5, 4)
    both = nifti(tmp_path / "b.nii.gz", np.stack([BODY, 7 * (BODY.max() - BODY)], -1))
    assert_allclose(read_volume(both), np.concatenate([HUNG, 1 - HUNG]), atol=1e-6)
    assert_allclose(read_volume(both, slices=2), [HUNG[3], 1 - HUNG[3]], atol=1e-6)
    with pytest.raises(UnreadableImage, match="17 volumes, past the limit of 16"):
        read_volume(nifti(tmp_path / "c.nii", np.stack([BODY] * 17, -1)))


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.AnalyzeImage])
def test_a_pair_is_read_by_either_of_its_files(tmp_path, kind):
    kind(BODY[::-1], np.diag([-1, 1, 1, 1])).to_filename(tmp_path / "a.img")
    for name in ("a.hdr", "a.img"):
        assert_allclose(read_volume(tmp_path / name), HUNG, atol=1e-6)
    (tmp_path / "a.img").unlink()
    with pytest.raises(UnreadableImage, match=r'a\.hdr needs its data file "a\.img"'):
        read_volume(tmp_path / "a.hdr")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "views"), [((6, 7), 1), ((6, 7, 3), 1), ((4, 6, 7), 4)])
def test_npz_items_are_read_from_many_threads(tmp_path, shape, views, order):
    images = np.random.default_rng(0).integers(0, 256, (30, *shape), np.uint8)
    images[1] = images[0]
    np.savez_compressed(tmp_path / "a.npz", train_images=np.asarray(images, order=order))
    samples = [Sample("", tmp_path / "a.npz", item=("train_images", i)) for i in range(30)]
    with ThreadPoolExecutor(4) as pool:
        decoded = list(pool.map(lambda sample: read_sample(sample, Preprocess()), samples))
    assert {len(one.slices) for one in decoded} == {views}
    assert_allclose(np.squeeze([one.slices for one in decoded]), images / 255, atol=1e-6)
    assert len(set(map(sample_digest, samples))) == 29


def test_an_npz_of_objects_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", train_images=np.full((2, 2, 2), None))
    with pytest.raises(UnreadableImage, match="holds object"):
        read_sample(Sample("a", tmp_path / "a.npz", item=("train_images", 0)), Preprocess())


def test_an_npz_is_read_where_the_cache_cannot_be_written(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", test_images=np.full((2, 4, 4), 51, np.uint8))
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "a.npz" / "cache"))
    decoded = read_sample(Sample("a", tmp_path / "a.npz", item=("test_images", 1)), Preprocess())
    assert_allclose(decoded.slices[0], 0.2)


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [
        ((4.4, 0.8, 0.8), HUNG[::-1].transpose(2, 0, 1)),  # sagittal, from right to left
        ((0.8, 4.4, 0.8), HUNG[::-1].transpose(1, 0, 2)),  # coronal, from front to back
        ((0.8, 0.8, 4.4), HUNG),
    ],
)
def test_thick_slices_are_shown_in_the_plane_that_was_acquired(tmp_path, spacing, expected):
    for axes in itertools.permutations(range(3)):
        affine = np.diag([*spacing, 1])[:, [*axes, 3]]
        file = nifti(tmp_path / "a.nii", BODY.transpose(axes), affine)
        assert_allclose(read_volume(file), expected, atol=1e-6)


def test_a_slab_of_few_slices_is_not_cut_across(tmp_path):
    assert read_volume(nifti(tmp_path / "a.nii", np.ones((3, 20, 16), "i2"))).shape == (3, 16, 20)


def test_a_ball_is_round_whatever_the_voxels_shape(tmp_path):
    x, y, z = np.ogrid[-20:20:1.0, -20:20:2.0, -10:15:5.0]
    ball = (x**2 + y**2 + z**2 < 15**2).astype(np.int16)
    disc = read_volume(nifti(tmp_path / "a.nii", ball, np.diag([1, 2, 5, 1])))[2] > 0.5
    assert disc.shape == (40, 40)
    assert disc.any(0).sum() == pytest.approx(30, abs=1) == disc.any(1).sum()


@pytest.mark.parametrize("lowest", [-1024, -1025, -3024])
def test_metal_and_padding_set_no_scale_for_ct(tmp_path, lowest):
    voxels = np.full((4, 4, 4), 100, np.int16)
    voxels[0], voxels[3, 3, 3] = lowest, 30000
    assert np.median(read_volume(nifti(tmp_path / "a.nii", voxels))) == pytest.approx(1124 / 4095)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_an_sform_that_was_never_filled_in_gives_way_to_the_qform(tmp_path, filler):
    file = nifti(tmp_path / "a.nii", BODY)
    header = nibabel.load(file).header
    header.set_qform(np.eye(4), 1)
    header["srow_x"] = header["srow_y"] = header["srow_z"] = filler
    header["vox_offset"] = 352
    file.write_bytes(header.binaryblock + file.read_bytes()[348:])
    assert_allclose(read_volume(file), HUNG, atol=1e-6)


def test_a_niftis_slope_and_intercept_give_the_hounsfield_units(tmp_path):
    image = nibabel.Nifti1Image(BODY * 10.0 - 1000, np.eye(4), dtype=np.uint16)
    image.to_filename(tmp_path / "a.nii")
    expected = np.clip((HUNG * 1190 - 1000 + 1350) / 1500, 0, 1)
    assert_allclose(read_volume(tmp_path / "a.nii", "lung"), expected, atol=1e-4)
