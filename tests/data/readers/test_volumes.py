import itertools
from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose

from automed.data.dataset import Sample
from automed.data.readers import read_image, read_sample, read_volume, sample_digest
from automed.errors import UnreadableImage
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


def test_several_volumes_in_one_file_are_refused(tmp_path):
    assert read_volume(nifti(tmp_path / "a.nii", BODY[..., None])).shape == (6, 5, 4)
    with pytest.raises(UnreadableImage, match="2 volumes"):
        read_volume(nifti(tmp_path / "b.nii", np.stack([BODY, BODY], -1)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "views"), [((6, 7), 1), ((6, 7, 3), 1), ((4, 6, 7), 4)])
def test_npz_items_are_read_from_many_threads(tmp_path, shape, views, order):
    images = np.random.default_rng(0).integers(0, 256, (30, *shape), np.uint8)
    images[1] = images[0]
    np.savez_compressed(tmp_path / "a.npz", train_images=np.asarray(images, order=order))
    samples = [Sample("", tmp_path / "a.npz", item=("train_images", i)) for i in range(30)]
    with ThreadPoolExecutor(4) as pool:
        decoded = list(pool.map(lambda sample: read_sample(sample, Preprocess()), samples))
    assert {len(one.views) for one in decoded} == {views}
    assert_allclose(np.squeeze([one.views for one in decoded]), images / 255, atol=1e-6)
    assert len(set(map(sample_digest, samples))) == 29


def test_an_npz_of_objects_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "a.npz", train_images=np.full((2, 2, 2), None))
    with pytest.raises(UnreadableImage, match="holds object"):
        read_sample(Sample("a", tmp_path / "a.npz", item=("train_images", 0)), Preprocess())
