import shutil
import tracemalloc

import numpy as np
import pydicom
import pytest
from dicom_items import enhanced, item
from numpy.testing import assert_allclose, assert_array_equal
from scanned import AXIAL, placed, series, write_nifti, write_series

from automed.cohort.cases import form_cases
from automed.errors import UnreadableImage
from automed.imaging.files import sample_digest
from automed.imaging.preprocessing import prepare
from automed.imaging.reading import read_sample, read_volume
from automed.ingest import find_unlabelled
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

CT = np.random.default_rng(0).integers(-1000, 1001, (5, 6, 8)).astype(np.int16)
CT[0, 0, :2] = -1000, 1000
SHOWN = (CT + 1000) / 2000
STEPS = {
    "axial": AXIAL,
    "prone, from the head down": -AXIAL,
    "tilted gantry": np.array([[0, 0, 3], [0, 0.72, -0.3], [0.78, 0, 0]]),
    "coronal, with oblong pixels": np.array([[0, -4, 0], [0, 0, -2], [1, 0, 0]]),
    "thin sagittal": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
}


def views(files, **options):
    return np.stack(read_sample(series(files), Preprocess(**options)).slices)


@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_a_series_and_an_enhanced_file_look_just_as_nifti_does(tmp_path, write_dicom, steps):
    write_series(write_dicom, tmp_path / "series", CT, steps)
    order, tags = [3, 0, 4, 1, 2], placed(steps, 0)
    groups = enhanced(
        tags["ImageOrientationPatient"], np.outer(order, steps[0]), tags["PixelSpacing"]
    )
    one = write_dicom(tmp_path / "a.dcm", CT[order], WindowCenter=0, WindowWidth=99, **groups)
    nifti = write_nifti(tmp_path / "a.nii", CT, steps)
    for options in ({}, {"window": "lung", "slices": 2}):
        expected = read_volume(nifti, **options)
        assert_array_equal(read_volume(tmp_path / "series", **options), expected)
        assert_array_equal(read_volume(one, **options), expected)


def test_names_order_and_copies_change_neither_pixels_nor_digest(tmp_path, write_dicom):
    files = write_series(write_dicom, tmp_path / "a", CT)
    others = [tmp_path / str(name) for name in range(7)]
    for old, new in zip([*files[::-1], *files[:2]], others, strict=True):
        shutil.copy(old, new)
    assert_allclose(views(others), SHOWN, atol=1e-6)
    assert sample_digest(series(others)) == sample_digest(series(files))
    assert sample_digest(series(files[1:])) != sample_digest(series(files))


def test_uneven_slices_are_all_read_and_give_their_usual_spacing(tmp_path, write_dicom):
    files = write_series(write_dicom, tmp_path, CT, planes=[0, 1, 2, 3, 9])
    decoded = read_sample(series(files), Preprocess(slices=2))
    assert decoded.spacing == 3
    assert_allclose(np.stack(decoded.slices), SHOWN[[1, 3]], atol=1e-6)


def test_without_positions_numbers_and_then_content_give_the_order(tmp_path, write_dicom):
    files = [write_dicom(tmp_path / f"{9 - n}", CT[n], InstanceNumber=n + 8) for n in range(5)]
    assert_allclose(views(files[::-1]), SHOWN, atol=1e-6)
    assert read_sample(series(files), Preprocess()).spacing is None
    bare = [write_dicom(tmp_path / f"{n}", CT[n]) for n in range(5)]
    assert_array_equal(views(bare), views(bare[::-1]))


def test_a_colour_series_is_hung_as_a_grey_one(tmp_path, write_dicom):
    colours = np.random.default_rng(0).integers(0, 256, (3, 6, 8, 3), np.uint8)
    files = [
        write_dicom(tmp_path / f"{n}", colours[n], "RGB", **placed(-AXIAL, n)) for n in range(3)
    ]
    assert_allclose(views(files), colours[::-1, ::-1, ::-1] / 255, atol=1e-6)


def test_one_repeated_position_is_read_but_two_phases_are_refused(tmp_path, write_dicom):
    assert len(views(write_series(write_dicom, tmp_path, CT, planes=[0, 1, 1, 2, 3]))) == 5
    with pytest.raises(UnreadableImage, match="scan holds 2 volumes"):
        views(write_series(write_dicom, tmp_path, CT[:4], planes=[0, 0, 1, 1]))


@pytest.mark.parametrize(
    ("pixels", "steps", "cause"),
    [(CT[0, :4], AXIAL, "odd has 8 × 4"), (CT[0], AXIAL[[1, 0, 2]].clip(0, 0.8), "odd.*parallel")],
)
def test_a_file_that_does_not_fit_is_named_unless_it_is_a_localizer(
    tmp_path, write_dicom, pixels, steps, cause
):
    files = write_series(write_dicom, tmp_path, CT)
    odd = write_dicom(tmp_path / "odd", pixels, **placed(steps, 7))
    with pytest.raises(UnreadableImage, match=cause):
        views([*files, odd])
    write_dicom(odd, pixels, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **placed(steps, 7))
    assert_allclose(views([odd, *files]), SHOWN, atol=1e-6)


def test_a_damaged_file_of_a_series_is_named(tmp_path, write_dicom):
    files = write_series(write_dicom, tmp_path, CT)
    files[2].write_bytes(files[2].read_bytes()[:-9])
    with pytest.raises(UnreadableImage, match=f"scan has a file, {files[2].name}, that is trunc"):
        read_sample(series(files), Preprocess(slices=1))


def test_a_folder_is_a_volume_only_if_it_holds_one_series(tmp_path, write_dicom):
    (tmp_path / "notes.txt").write_text("Some words.")
    with pytest.raises(UnreadableImage, match="no DICOM series"):
        read_volume(tmp_path)
    write_series(write_dicom, tmp_path, CT)
    assert_allclose(read_volume(tmp_path), SHOWN, atol=1e-6)
    write_dicom(tmp_path / "other", CT[0], SeriesInstanceUID="1.3")
    with pytest.raises(UnreadableImage, match="2 DICOM series"):
        read_volume(tmp_path)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
def test_a_volume_past_the_memory_allowed_is_prepared_whole(tmp_path, monkeypatch, axes):
    voxels = np.random.default_rng(0).integers(0, 999, (300, 96, 96), np.int16)
    file = write_nifti(tmp_path / "a.nii", voxels.transpose(axes), AXIAL[list(axes)])
    expected = prepare(list(voxels.astype(np.float32) / 998), 8, Preprocess())
    monkeypatch.setattr("automed.plugin.volume.BYTES_IN_MEMORY", 2**16)
    monkeypatch.setattr("automed.imaging.reading.MAX_VOXELS_AT_ONCE", 2**16)
    read_volume(write_nifti(tmp_path / "small.nii", CT))  # so that no import is counted
    tracemalloc.start()
    pixels = prepare(read_sample(Sample("a", file), Preprocess()).slices, 8, Preprocess())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(pixels, expected)
    assert peak < voxels.nbytes / 2


def test_running_out_of_memory_in_preparing_names_the_sample(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    decoded = read_sample(Sample("a.nii", write_nifti(tmp_path / "a.nii", CT)), Preprocess())
    monkeypatch.setattr("automed.imaging.preprocessing.resized", exhausted)
    with pytest.raises(UnreadableImage, match=r"a\.nii needs more memory"):
        prepare(decoded.slices, 8, Preprocess())


def exported(folder):
    """How many files each sample has, and how many cases they are."""
    samples = find_unlabelled([folder]).samples
    return [len(s.listed) for s in samples], len(form_cases(samples, [""] * len(samples)))


def test_echoes_are_told_apart_by_their_numbers(tmp_path, write_dicom):
    for echo, plane in np.ndindex(2, 5):
        tags = {"EchoNumbers": echo + 1, "InstanceNumber": 2 * plane + (echo + plane) % 2}
        tags |= placed(AXIAL, plane) | {"SeriesInstanceUID": "1.2", "Modality": "MR"}
        write_dicom(tmp_path / f"{echo}{plane}", CT[plane] * (1, -1)[echo], **tags)
    first, second = find_unlabelled([tmp_path]).samples
    assert_allclose(list(read_sample(first, Preprocess()).slices), SHOWN, atol=1e-6)
    assert_allclose(list(read_sample(second, Preprocess()).slices), 1 - SHOWN, atol=1e-6)
    assert exported(tmp_path) == ([5, 5], 1)


def test_one_repeated_position_makes_no_second_volume(tmp_path, write_dicom):
    write_series(write_dicom, tmp_path, CT, planes=[0, 1, 1, 2, 3])
    assert exported(tmp_path) == ([5], 1)


def test_enhanced_files_of_one_series_are_one_case(tmp_path, write_dicom):
    groups = enhanced((1, 0, 0, 0, 1, 0), np.outer(range(5), AXIAL[0]))
    for name in "ab":
        write_dicom(tmp_path / name, CT, Modality="MR", SeriesInstanceUID="1.2", **groups)
    assert exported(tmp_path) == ([1, 1], 1)


def test_slices_that_each_have_a_series_of_their_own_are_one_volume(tmp_path, write_dicom):
    for plane in range(5):
        tags = {"SeriesInstanceUID": f"1.{plane}", "SeriesNumber": 2, "PatientID": "P"}
        write_dicom(tmp_path / str(plane), CT[plane], Modality="CT", **placed(AXIAL, plane), **tags)
    assert exported(tmp_path) == ([5], 1)
    assert_allclose(read_volume(tmp_path), SHOWN, atol=1e-6)


def test_slopes_that_differ_between_slices_do_not_overflow(tmp_path, write_dicom):
    stored, slopes = (CT + 1000).astype("u2"), [1, 40, 0.5, 1, 70]
    for plane, slope in enumerate(slopes):
        write_dicom(
            tmp_path / str(plane),
            stored[plane],
            Modality="MR",
            RescaleSlope=slope,
            **placed(AXIAL, plane),
        )
    values = stored * np.reshape(slopes, (5, 1, 1))
    assert_allclose(read_volume(tmp_path), values / values.max(), atol=1e-6)


def test_a_mosaic_is_cut_into_its_slices_or_refused(tmp_path, write_dicom):
    tiles = np.block([list(CT[:3]), [*CT[3:], 0 * CT[0]]])
    file = write_dicom(
        tmp_path / "a", tiles, ImageType=["ORIGINAL", "PRIMARY", "VFRAME"], **placed(AXIAL, 0)
    )
    with pytest.raises(UnreadableImage, match="is a mosaic"):
        read_volume(file)
    dataset = pydicom.dcmread(file)
    places = [item(ImagePositionPatient=[0, 0, -3 * plane])[0] for plane in range(5)]
    dataset.private_block(0x65, "Image Private Header", create=True).add_new(0x51, "SQ", places)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.save_as(file)
    assert_allclose(read_volume(file), SHOWN[::-1], atol=1e-6)
