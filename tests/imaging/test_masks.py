import itertools

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scanned import AXIAL, series, write_nifti, write_series

from automed.errors import UnreadableImage
from automed.imaging.files import mask_digest
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

PHOTO = np.random.default_rng(0).integers(1, 256, (40, 60, 3), np.uint8)
MARKED = np.zeros((40, 60), np.uint8)
MARKED[13:21, 30:46] = 1
AROUND = PHOTO[5:29, 26:50] / 255  # a square of 1.5 × 16 pixels

CT = np.random.default_rng(0).integers(-1000, 1001, (12, 16, 20)).astype(np.int16)
CT[0, 0, :2] = -1000, 1000
LESION = np.zeros(CT.shape, np.uint8)
LESION[2:6, 3:7, 12:16] = 3
AROUND_LESION = (CT[1:7, 2:8, 11:17] + 1000) / 2000


def cropped(sample, **options):
    return np.stack(read_sample(sample, Preprocess(crop="mask", **options)).slices)


def picture(file, pixels):
    if file.suffix == ".npy":
        np.save(file, pixels)
    elif file.suffix == ".tif":
        tifffile.imwrite(file, pixels)
    else:
        Image.fromarray(pixels).save(file)
    return file


def photo(folder, *masks):
    return Sample("a.png", picture(folder / "a.png", PHOTO), masks=masks)


def coloured(mark, background):
    return np.where(MARKED[..., None], mark, background).astype(np.uint8)


MASKS = {
    "ones.png": MARKED,
    "bits.bmp": MARKED > 0,
    "deep.png": MARKED.astype(np.uint16),
    "blue.png": coloured((0, 0, 1), (0, 0, 0)),
    "opaque.png": coloured((255, 0, 0, 255), (0, 0, 0, 255)),
    "black on clear.png": coloured((0, 0, 0, 90), (255, 255, 255, 0)),
    "colour map.png": coloured((253, 231, 36, 255), (68, 1, 84, 255)),
    "white.jpg": MARKED * 255,
    "dim.jpg": MARKED * 60,
    "red.jpg": coloured((255, 0, 0), (0, 0, 0)),
    "wide.tif": MARKED.astype(np.int64),
    "float.npy": np.where(MARKED, 0.5, np.nan),
}


@pytest.mark.parametrize("name", MASKS)
def test_every_kind_of_mask_gives_the_same_square(tmp_path, name):
    sample = photo(tmp_path, picture(tmp_path / name, MASKS[name]))
    assert_allclose(cropped(sample), [AROUND], atol=1e-6)


def test_masks_are_joined_and_the_edge_is_padded(tmp_path):
    corner, other = np.zeros((2, 40, 60), np.uint8)
    corner[0, 0] = other[7, 3] = 1
    masks = picture(tmp_path / "b.png", corner), picture(tmp_path / "c.png", other)
    expected = np.pad(PHOTO[:10, :8] / 255, ((2, 0), (4, 0), (0, 0)))
    assert_allclose(cropped(photo(tmp_path, *masks)), [expected], atol=1e-6)
    digests = [mask_digest(photo(tmp_path, *some)) for some in (masks, masks[::-1], masks[:1], ())]
    assert digests[0] == digests[1] != digests[2] != digests[3] == ""


def test_a_disc_in_oblong_pixels_is_round_in_its_crop(tmp_path, write_dicom):
    y, x = np.ogrid[-30:30:2.0, -40:20:1.0]
    disc = (x**2 + y**2 < 10.5**2).astype(np.uint8)
    slab = np.stack([disc] * 2)
    volume = write_nifti(tmp_path / "a.nii", slab, np.diag([1, 2, 5])[::-1])
    image = write_dicom(tmp_path / "a.dcm", disc, PixelSpacing=[2, 1])
    for file in (image, volume):
        shown = cropped(Sample("a", file, masks=(file,)), margin=0.5)[0] > 0.5
        assert shown.shape == (44, 44)
        assert shown.any(0).sum() == pytest.approx(21, abs=1) == shown.any(1).sum()


def test_a_mask_of_a_series_is_placed_by_its_own_header(tmp_path, write_dicom):
    files = write_series(write_dicom, tmp_path, CT[::-1, ::-1], AXIAL * [[-1], [-1], [1]])
    centre = np.array([-20 + 0.8 * 9.5, -20 - 0.8 * 7.5, -20 - 3 * 5.5])
    for axes, signs in zip(
        itertools.permutations(range(3)), itertools.product((1, -1), repeat=3), strict=False
    ):
        stored = LESION.transpose(axes)[:: signs[0], :: signs[1], :: signs[2]]
        steps = AXIAL[list(axes)] * np.c_[list(signs)]
        origin = centre - np.subtract(stored.shape, 1) @ steps / 2
        mask = write_nifti(tmp_path / "m.nii.gz", stored, steps, origin)
        assert_allclose(cropped(series(files, [mask])), AROUND_LESION, atol=1e-6)
    SimpleITK.WriteImage(SimpleITK.ReadImage(mask), tmp_path / "m.nrrd")
    decoded = read_sample(series(files, [tmp_path / "m.nrrd"]), Preprocess(crop="mask", slices=2))
    assert decoded.spacing == 3
    assert_allclose(np.stack(decoded.slices), AROUND_LESION[[1, 4]], atol=1e-6)


def test_a_mask_of_the_right_size_is_laid_where_its_origin_says(tmp_path):
    image = write_nifti(tmp_path / "a.nii", CT)
    mask = write_nifti(tmp_path / "m.nii", np.roll(LESION, (3, -8), (0, 2)), origin=(6.4, 0, -9))
    assert_allclose(cropped(Sample("a", image, masks=(mask,))), AROUND_LESION, atol=1e-6)


@pytest.mark.parametrize(("origin", "how"), [((0, 0, 90), "wholly"), ((5.6, 0, 0), "mostly")])
def test_a_mask_outside_its_image_is_refused(tmp_path, origin, how):
    image = write_nifti(tmp_path / "a.nii", CT)
    mask = write_nifti(tmp_path / "m.nii", LESION, origin=origin)
    with pytest.raises(UnreadableImage, match=rf"m\.nii, that lies {how} outside its image"):
        cropped(Sample("a", image, masks=(mask,)))


def test_a_nifti_mask_with_no_orientation_is_not_mirrored(tmp_path):
    image, mask = write_nifti(tmp_path / "a.nii", CT), tmp_path / "m.nii"
    bare = nibabel.Nifti1Image(LESION.T, None)
    bare.header.set_zooms((0.8, 0.8, 3))
    bare.to_filename(mask)
    assert_allclose(cropped(Sample("a", image, masks=(mask,))), AROUND_LESION, atol=1e-6)


@pytest.mark.parametrize("width", [16, 20])
def test_a_mask_without_geometry_lies_index_for_index(tmp_path, width):
    image = write_nifti(tmp_path / "a.nii", CT[::-1, :, :width], AXIAL * [[-1], [1], [1]])
    stored = LESION[::-1, :, :width]
    expected = AROUND_LESION * (np.arange(11, 17) < width)
    for mask in (
        write_nifti(tmp_path / "identity.nii", stored, np.diag([-1, -1, 1])[::-1]),
        picture(tmp_path / "nibabel.npy", stored.T),
        picture(tmp_path / "itk.npy", stored),
        picture(tmp_path / "stack.tif", stored),
    ):
        assert_allclose(cropped(Sample("a", image, masks=(mask,))), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (None, "a.png has a mask, m.jpg, that is missing"),
        (MARKED.T * 255, "m.jpg, that is 40 × 60, where the image is 60 × 40. Export"),
        (MARKED * 0, "a.png has an empty mask: nothing is marked in m.jpg"),
    ],
)
def test_a_mask_that_marks_no_region_of_the_image_is_named(tmp_path, pixels, cause):
    if pixels is not None:
        picture(tmp_path / "m.jpg", pixels)
    with pytest.raises(UnreadableImage, match=cause):
        cropped(photo(tmp_path, tmp_path / "m.jpg"))


def test_an_image_without_a_mask_is_refused_only_for_cropping(tmp_path):
    with pytest.raises(UnreadableImage, match=r'has no mask.*preprocess\.crop = "none"'):
        cropped(photo(tmp_path))
    assert read_sample(photo(tmp_path), Preprocess(crop="none")).slices[0].shape == PHOTO.shape
