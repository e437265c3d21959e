import io

import numpy as np
import pydicom
import pytest
from dicom_items import enhanced, item, lut
from numpy.testing import assert_allclose
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from automed.errors import UnreadableImage
from automed.imaging.reading import read_image, read_sample, read_volume
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

STEPS = np.array([[0, 100], [300, 400]], np.uint16)
NOISE = np.random.default_rng(0).integers(0, 4096, (5, 40, 40), np.uint16)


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
    kinds = [read_sample(Sample("", f), Preprocess()).levels[0].kind for f in (ct, mr)]
    assert kinds == ["CT", ""]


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


def test_a_lut_may_start_below_zero_where_the_file_does_not_say_that_it_is_signed(
    tmp_path, write_dicom
):
    table = lut(65536 - 1024, np.arange(512) * 128)
    tags = {"RescaleSlope": 1, "RescaleIntercept": -1024, "VOILUTSequence": table}
    file = write_dicom(tmp_path / "a", STEPS, syntax=uid.ImplicitVRLittleEndian, **tags)
    assert_allclose(read_image(file), STEPS * 128 / 65535, atol=1e-6)


@pytest.mark.parametrize("declared", [12, 16])
def test_a_lut_is_as_deep_as_its_entries(tmp_path, write_dicom, declared):
    file = write_dicom(tmp_path / "a", STEPS, VOILUTSequence=lut(0, np.arange(512) * 8, declared))
    assert_allclose(read_image(file), STEPS * 8 / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("stored_as", "power"),
    [(uid.XRayAngiographicImageStorage, 1), (uid.ComputedRadiographyImageStorage, 2)],
)
def test_an_angiograms_modality_lut_is_not_for_display(tmp_path, write_dicom, stored_as, power):
    squares = lut(0, np.arange(401) ** 2 // 4)
    file = write_dicom(tmp_path / "a", STEPS, SOPClassUID=stored_as, ModalityLUTSequence=squares)
    assert_allclose(read_image(file), (STEPS / 400) ** power, atol=1e-6)


@pytest.mark.parametrize(
    "tags",
    [
        {"WindowCenter": 20, "WindowWidth": 20},
        {"WindowCenter": -500, "WindowWidth": 20},
        {"WindowCenter": 9000, "WindowWidth": 20},
        {"VOILUTSequence": lut(5000, np.arange(256), 8)},
    ],
)
def test_a_window_beside_the_values_gives_way_to_the_full_range(tmp_path, write_dicom, tags):
    assert_allclose(read_image(write_dicom(tmp_path / "a", STEPS, **tags)), STEPS / 400)


def test_a_ct_slice_of_air_and_a_window_that_was_asked_for_stay_blank(tmp_path, write_dicom):
    tags = {"Modality": "CT", "WindowCenter": 40, "WindowWidth": 80, "RescaleSlope": 0.1}
    air = write_dicom(tmp_path / "a", STEPS, RescaleIntercept=-1024, **tags)
    assert read_image(air).max() == 0
    assert read_image(air, (-2000, 10)).min() == 1


@pytest.mark.parametrize(
    ("dtype", "filler", "declared"),
    [
        (np.int16, -32768, [("PixelPaddingValue", "SS", -32768)]),
        (np.int16, -2000, [("PixelPaddingValue", "US", 63536)]),
        (np.uint16, 65535, [("PixelPaddingValue", "US", 65535)]),
        (np.int16, -7, [("PixelPaddingValue", "SS", -5), ("PixelPaddingRangeLimit", "SS", -9)]),
    ],
)
def test_padding_is_black_and_sets_no_scale(tmp_path, write_dicom, dtype, filler, declared):
    file = write_dicom(tmp_path / "a", np.vstack([STEPS, [[filler] * 2]]).astype(dtype))
    dataset = pydicom.dcmread(file)
    for element in declared:
        dataset.add_new(*element)
    dataset.save_as(file)
    assert_allclose(read_image(file), [[0, 0.25], [0.75, 1], [0, 0]])


def test_a_padding_value_amid_the_images_own_hides_nothing(tmp_path, write_dicom):
    assert_allclose(
        read_image(write_dicom(tmp_path / "a", STEPS, PixelPaddingValue=300)), STEPS / 400
    )


def test_padding_and_metal_set_no_scale_for_a_ct_without_a_window(tmp_path, write_dicom):
    file = write_dicom(tmp_path / "a", np.array([[-3024, 0], [100, 30000]], "i2"), Modality="CT")
    assert_allclose(read_image(file), np.array([[0, 1024], [1124, 4095]]) / 4095, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_decimal_commas_read_as_points(tmp_path, write_dicom):
    tags = {"WindowCenter": ["100.5", "7.5"], "WindowWidth": ["201.0", "7.5"]}
    file = write_dicom(tmp_path / "a", STEPS, RescaleSlope="0.50", RescaleIntercept="0.00", **tags)
    content = file.read_bytes()
    for number in (b"100.5\\7.5", b"201.0\\7.5", b"0.50", b"0.00"):
        content = content.replace(number, number.replace(b".", b","))
    file.write_bytes(content)
    assert_allclose(read_image(file), STEPS / 400)


@pytest.mark.parametrize("order", "<>")
def test_a_palette_is_read_in_the_files_byte_order(tmp_path, write_dicom, order):
    indices, ramp = np.array([[1, 1], [200, 200]], np.uint8), np.arange(256) * 250
    dataset = pydicom.dcmread(write_dicom(tmp_path / "a", indices, "PALETTE COLOR"))
    for name, entries in {"Red": ramp, "Green": ramp // 2, "Blue": ramp // 5}.items():
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        words = entries.astype(f"{order}u2").tobytes()
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", words)
    if order == ">":
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    pydicom.dcmwrite(
        tmp_path / "b", dataset, implicit_vr=False, little_endian=order == "<", force_encoding=True
    )
    expected = np.multiply.outer(indices, [250, 125, 50]) / 65535
    assert_allclose(read_image(tmp_path / "b"), expected, atol=1e-6)


def test_frames_that_share_their_places_are_refused_unless_they_are_a_clip(tmp_path, write_dicom):
    frames, axial = NOISE[:4], (1, 0, 0, 0, 1, 0)
    twice = write_dicom(tmp_path / "a", frames, **enhanced(axial, [(0, 0, 0), (0, 0, 5)] * 2))
    with pytest.raises(UnreadableImage, match="2 volumes"):
        read_volume(twice)
    clip = write_dicom(tmp_path / "b", frames, **enhanced(axial, [(0, 0, 5)] * 4))
    assert_allclose(read_volume(clip), (frames - frames.min()) / np.ptp(frames), atol=1e-6)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("degrees", [30, 44, 46, 60])
def test_oblique_mammograms_are_hung_alike_at_every_angle(tmp_path, write_dicom, side, degrees):
    sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    places = [(depth * sine, 0, side * depth * cosine) for depth in range(5)]
    tags = enhanced((0, -1, 0, side * cosine, 0, -sine), places)
    expected = (NOISE[:, :, ::-1] - NOISE.min()) / np.ptp(NOISE)  # the back is to the right
    assert_allclose(read_volume(write_dicom(tmp_path / "a", NOISE, **tags)), expected, atol=1e-6)


def test_the_frames_of_a_volume_keep_their_true_proportions(tmp_path, write_dicom):
    tags = enhanced((0, 1, 0, 1, 0, 0), spacing=(2, 1))  # stored on its side
    assert read_volume(write_dicom(tmp_path / "a", NOISE, **tags)).shape == (5, 40, 80)


def test_more_frames_than_the_header_counts_are_refused(tmp_path, write_dicom):
    pixels = np.eye(4, dtype=np.uint8)
    file = write_dicom(tmp_path / "a.dcm", pixels, PixelData=pixels.tobytes() * 3)
    with pytest.raises(UnreadableImage, match="more frames than its header counts"):
        read_volume(file)
