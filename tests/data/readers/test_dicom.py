import io

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from automed.data.dataset import Sample
from automed.data.readers import read_image, read_sample, read_volume
from automed.errors import UnreadableImage
from automed.recipe.data import Preprocess

STEPS = np.array([[0, 100], [300, 400]], np.uint16)
NOISE = np.random.default_rng(0).integers(0, 4096, (5, 40, 40), np.uint16)


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return [dataset]


def test_real_files_agree_with_dcmtk(real_data):
    references = sorted((real_data / "formats" / "reference").glob("*.png"))
    assert len(references) == 11
    for reference in references:
        pixels = np.atleast_3d(read_image(real_data / "formats" / f"{reference.stem}.dcm"))
        small = [Image.fromarray(c).resize((64, 64), Image.BOX) for c in np.moveaxis(pixels, 2, 0)]
        expected = np.atleast_3d(Image.open(reference)) / 255
        assert np.abs(np.dstack(small) - expected).mean() < 0.003, reference.stem


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("MR_truncated.dcm", "truncated"),
        ("rtplan.dcm", "no image"),
        ("emri_small_RLE.dcm", "read_volume"),
        ("anatomical.nii", "read_volume"),
    ],
)
def test_real_files_that_are_not_one_image_are_refused(real_data, name, cause):
    with pytest.raises(UnreadableImage, match=f"{name}.*{cause}"):
        read_image(real_data / "formats" / name)


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLSLossless,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
@pytest.mark.filterwarnings("ignore:End of file reached")
@pytest.mark.parametrize("frames", [NOISE[0], NOISE], ids=["one", "many"])
def test_every_syntax_reads_whole_and_fails_when_cut(tmp_path, write_dicom, syntax, frames):
    file = write_dicom(tmp_path / "IM0001", frames, syntax=syntax)
    expected = (frames - frames.min()) / np.ptp(frames)
    assert_allclose(read_volume(file), expected.reshape(-1, 40, 40), atol=1e-6)
    file.write_bytes(file.read_bytes()[:-500])
    with pytest.raises(UnreadableImage, match="IM0001"):
        read_volume(file, slices=1)


def test_an_old_export_without_a_preamble_is_read(tmp_path, write_dicom):
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", STEPS))
    del dataset.file_meta
    dataset.preamble = None
    dataset.save_as(tmp_path / "b", implicit_vr=True, little_endian=True)
    assert_allclose(read_image(tmp_path / "b"), STEPS / 400)


@pytest.mark.parametrize("tags", [{}, {"PresentationLUTShape": "INVERSE"}])
def test_monochrome1_is_inverted_exactly_once(tmp_path, write_dicom, tags):
    file = write_dicom(tmp_path / "a.dcm", STEPS, "MONOCHROME1", **tags)
    assert_allclose(read_image(file), [[1, 0.75], [0.25, 0]])


def test_a_fixed_window_replaces_the_files_own_for_ct_alone(tmp_path, write_dicom):
    tags = {"RescaleSlope": 2, "RescaleIntercept": -200, "WindowCenter": 0.5, "WindowWidth": 401}
    ct = write_dicom(tmp_path / "ct.dcm", STEPS, Modality="CT", **tags)  # -200, 0, 400, 600 HU
    mr = write_dicom(tmp_path / "mr.dcm", STEPS, Modality="MR", **tags)
    assert_allclose(read_image(ct), [[0, 0.5], [1, 1]])
    assert_allclose(read_image(ct, (200, 800)), [[0, 0.25], [0.75, 1]])
    assert_allclose(read_image(ct, "brain"), [[0, 0], [1, 1]])
    assert_allclose(read_image(mr, "brain"), [[0, 0.5], [1, 1]])
    assert [read_sample(Sample("", f), Preprocess(window="brain")).windowed for f in (ct, mr)] == [
        True,
        False,
    ]


def test_a_sigmoid_window_follows_the_standards_formula(tmp_path, write_dicom):
    tags = {"WindowCenter": [100, 7], "WindowWidth": [200, 7], "VOILUTFunction": "SIGMOID"}
    expected = 1 / (1 + np.exp(-4 * (STEPS - 100.0) / 200))
    assert_allclose(read_image(write_dicom(tmp_path / "a", STEPS, **tags)), expected, atol=1e-6)


def test_a_long_lut_of_eight_bit_entries_does_not_wrap_around(tmp_path, write_dicom):
    table = item(LUTDescriptor=[512, 0, 8], LUTData=(np.arange(512, dtype="<u2") // 2).tobytes())
    file = write_dicom(tmp_path / "a.dcm", STEPS, VOILUTSequence=table)
    assert_allclose(read_image(file), STEPS // 2 / 255, atol=1e-6)


def test_enhanced_frames_are_rescaled_sorted_and_hung_upright(tmp_path, write_dicom):
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, height]),
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=height),
        )[0]
        for height in (600, 0, 300)
    ]
    prone = item(PlaneOrientationSequence=item(ImageOrientationPatient=[-1, 0, 0, 0, -1, 0]))
    file = write_dicom(
        tmp_path / "a.dcm",
        np.stack([STEPS] * 3),
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=prone,
    )
    expected = [(np.rot90(STEPS, 2) + height) / 1000 for height in (0, 300, 600)]
    assert_allclose(read_volume(file), expected, atol=1e-6)
    assert_allclose(read_volume(file, slices=1), expected[1:2], atol=1e-6)


@pytest.mark.parametrize("tags", [{"NumberOfFrames": 20_000}, {"Rows": 60_000, "Columns": 60_000}])
def test_a_header_past_a_limit_is_refused(tmp_path, write_dicom, tags):
    with pytest.raises(UnreadableImage, match="past the limit"):
        read_volume(write_dicom(tmp_path / "a.dcm", STEPS, **tags))


def test_a_damaged_jpeg_frame_is_an_error_and_never_ends_the_process(tmp_path, write_dicom):
    packed = io.BytesIO()
    Image.fromarray(np.full((16, 16), 51, np.uint8)).save(packed, "JPEG")
    frame = packed.getvalue()
    window = {"WindowCenter": 128, "WindowWidth": 256}
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", np.eye(16, dtype=np.uint8), **window))
    dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit

    def read(content):
        dataset.PixelData = encapsulate([content])
        dataset.save_as(tmp_path / "a")
        return read_image(tmp_path / "a")

    assert_allclose(read(frame), 0.2, atol=0.01)
    for damaged in (frame[:-4], *(frame[:at] + b"\0" + frame[at + 1 :] for at in (2, 5, 20, 21))):
        with pytest.raises(UnreadableImage, match="damaged"):
            read(damaged)
