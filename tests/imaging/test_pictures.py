import hashlib
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image

from automed.errors import AutomedError, UnreadableImage
from automed.imaging.files import sample_digest
from automed.imaging.reading import read_image, read_sample, read_volume
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

RAMP = np.linspace(10, 240, 24 * 32).reshape(24, 32).astype(np.uint8)
COLOUR = np.dstack([RAMP, RAMP[::-1], RAMP[:, ::-1]])


def png(width, height, depth, colour_type, rows):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + zlib.crc32(kind + body).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP", "WebP", "JPEG 2000"])
def test_the_format_comes_from_the_content_not_the_name(tmp_path, kind):
    file = tmp_path / "scan.jpg"
    Image.fromarray(COLOUR).save(file, kind.replace(" ", ""), quality=98, lossless=True)
    decoded = read_sample(Sample("scan.jpg", file), Preprocess())
    assert decoded.format == kind
    assert decoded.slices[0].dtype == np.float32
    assert_allclose(decoded.slices[0], COLOUR / 255, atol=0.04 if kind == "JPEG" else 1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", RAMP),
        ("8.pgm", RAMP),
        ("16.png", RAMP.astype(np.uint16) * 257),
        ("12.png", RAMP.astype(np.uint16) * 16),
        ("8in16.png", RAMP.astype(np.uint16)),
        ("16.tif", (RAMP.astype(np.uint16) * 257).astype(">u2")),
        ("32.tif", RAMP.astype(np.float32) / 255),
        ("64.tif", RAMP / 255),
        ("255.tif", RAMP.astype(np.float32)),
    ],
)
def test_a_deeper_copy_looks_like_the_original(tmp_path, name, values):
    if name.endswith(".tif"):
        tifffile.imwrite(tmp_path / name, values, byteorder=values.dtype.byteorder)
    else:
        Image.fromarray(values).save(tmp_path / name)
    assert_allclose(read_image(str(tmp_path / name)), RAMP / 255, atol=0.005)


def test_values_of_no_customary_range_are_stretched(tmp_path):
    rng = np.random.default_rng(0)
    for low, span, dtype in [(31744, 3000, "u2"), (0, 1023, "u2"), (-1024, 2500, "i2")]:
        values = rng.integers(low, low + span, (9, 7)).astype(dtype)
        tifffile.imwrite(tmp_path / "a.tif", values)
        expected = (values - values.min()) / np.ptp(values)
        assert_allclose(read_image(tmp_path / "a.tif"), expected, atol=1e-6)


def test_twelve_bit_colour_keeps_its_low_bits(tmp_path):
    deep = COLOUR.astype(np.uint16) * 16
    (tmp_path / "a.png").write_bytes(png(32, 24, 16, 2, [r.astype(">u2").tobytes() for r in deep]))
    tifffile.imwrite(tmp_path / "a.tif", deep, photometric="rgb")
    grey = np.dstack([deep[..., 0], np.full_like(RAMP, 65535, np.uint16)])
    (tmp_path / "b.png").write_bytes(png(32, 24, 16, 4, [r.astype(">u2").tobytes() for r in grey]))
    assert_allclose(read_image(tmp_path / "a.png"), deep / 4095, atol=1e-6)
    assert_allclose(read_image(tmp_path / "a.tif"), deep / 4095, atol=1e-6)
    assert_allclose(read_image(tmp_path / "b.png"), deep[..., 0] / 4095, atol=1e-6)


@pytest.mark.parametrize("values", [RAMP, RAMP.astype(np.uint16) * 257])
def test_a_white_is_zero_tiff_is_turned_over(tmp_path, values):
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="miniswhite")
    assert_allclose(read_image(tmp_path / "a.tif"), 1 - RAMP / 255, atol=1e-6)


def test_a_palette_gives_its_colours(tmp_path):
    image = Image.fromarray(np.array([[0, 1]], np.uint8))
    image.putpalette([255, 0, 0, 0, 51, 255])
    image.save(tmp_path / "a.png")
    assert_allclose(read_image(tmp_path / "a.png"), [[[1, 0, 0], [0, 0.2, 1]]])


@pytest.mark.parametrize(("alpha", "shown"), [([255, 0], [1, 0]), ([0, 0], [1, 1])])
def test_transparency_is_black_unless_it_hides_everything(tmp_path, alpha, shown):
    Image.fromarray(np.dstack([[255, 255], alpha]).astype(np.uint8)).save(tmp_path / "a.png")
    assert_allclose(read_image(tmp_path / "a.png"), [shown])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RAMP).save(tmp_path / name, exif=exif, quality=98)
    assert_allclose(read_image(tmp_path / name), np.rot90(RAMP, -1) / 255, atol=0.02)


def test_what_is_not_a_number_is_black_but_a_whole_image_of_it_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[np.nan, -5, 15, 5]], np.float32))
    tifffile.imwrite(tmp_path / "b.tif", np.full((2, 2), np.nan, np.float32))
    assert_allclose(read_image(tmp_path / "a.tif"), [[0, 0, 1, 0.5]])
    with pytest.raises(UnreadableImage, match="finite"):
        read_image(tmp_path / "b.tif")


def test_a_tiff_stack_is_a_volume_but_a_thumbnail_is_not_a_slice(tmp_path):
    pages = [Image.fromarray(RAMP // step) for step in (1, 2, 4)]
    pages[0].save(tmp_path / "stack.tif", save_all=True, append_images=pages[1:])
    pages[0].save(tmp_path / "one.tif", save_all=True, append_images=[pages[0].reduce(4)])
    assert_allclose(read_volume(tmp_path / "stack.tif")[2], RAMP // 4 / 255, atol=1e-6)
    assert read_image(tmp_path / "one.tif").shape == RAMP.shape
    with pytest.raises(UnreadableImage, match="read_volume"):
        read_image(tmp_path / "stack.tif")


def test_a_ct_window_leaves_pictures_alone(tmp_path):
    Image.fromarray(RAMP).save(tmp_path / "a.png")
    assert_allclose(read_image(tmp_path / "a.png", "lung"), RAMP / 255, atol=1e-6)
    with pytest.raises(AutomedError, match='Did you mean "lung"'):
        read_image(tmp_path / "a.png", "lungs")


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "missing"), (b"", "empty"), (b"<html>", "not an image")]
)
def test_a_file_without_an_image_is_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(UnreadableImage, match=rf"^covid/a\.png .*{cause}"):
        read_sample(Sample("covid/a.png", tmp_path / "a.png"), Preprocess())


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.bmp", "a.webp"])
def test_a_picture_cut_anywhere_is_unreadable(tmp_path, name):
    rng = np.random.default_rng(0)
    Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save(tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in rng.integers(1, len(whole) - 40, 15):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(UnreadableImage, match=name):
            read_image(tmp_path / name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side, 8, 0, []))
    with pytest.raises(UnreadableImage, match="limit of 80,000,000"):
        read_image(tmp_path / "a.png")


def test_a_large_radiograph_costs_little_more_than_its_result(tmp_path):
    Image.fromarray(np.eye(3000, dtype=np.uint16) * 4000).save(tmp_path / "a.png", compress_level=1)
    tracemalloc.start()
    pixels = read_image(tmp_path / "a.png")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * pixels.nbytes


def test_a_digest_is_the_sha256_of_the_file(tmp_path):
    (tmp_path / "a.png").write_bytes(b"abc")
    assert sample_digest(Sample("a", tmp_path / "a.png")) == hashlib.sha256(b"abc").hexdigest()
    with pytest.raises(UnreadableImage, match="missing"):
        sample_digest(Sample("b", tmp_path / "b.png"))


def test_pictures_are_read_without_the_medical_libraries(tree):
    script = (
        "import sys, automed; automed.read_image(sys.argv[1]);"
        "assert not {'pydicom', 'nibabel', 'SimpleITK'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tree("a.png") / "a.png"], check=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("photometric", "extra", "dimmed"),
    [
        ("minisblack", ["unspecified"] * 3, False),
        ("minisblack", ["unspecified"], False),
        ("minisblack", ["unassalpha"], True),
        ("rgb", ["unspecified"], False),
        ("rgb", ["unassalpha"], True),
    ],
)
def test_only_a_tiffs_alpha_is_alpha(tmp_path, dtype, photometric, extra, dimmed):
    shown = RAMP if (photometric, len(extra)) == ("minisblack", 1) else COLOUR
    values = np.dstack([shown, np.full_like(RAMP, 51)]).astype(dtype) * (np.iinfo(dtype).max // 255)
    file = tmp_path / "a.tif"
    tifffile.imwrite(file, values, photometric=photometric, extrasamples=extra, planarconfig=1)
    pixels = read_image(file)
    if dimmed and dtype == np.uint16:  # too dark for a customary range, and so stretched
        assert_allclose(pixels, (shown - 10) / 230, atol=0.005)
    else:
        assert_allclose(pixels, shown / 255 * (0.2 if dimmed else 1), atol=0.005)


def test_premultiplied_alpha_is_not_multiplied_in_again(tmp_path):
    values = np.dstack([COLOUR, np.full_like(RAMP, 240)]).astype(np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", extrasamples=["assocalpha"])
    assert_allclose(read_image(tmp_path / "a.tif"), COLOUR / 255, atol=1e-6)


@pytest.mark.parametrize("flavour", [{"imagej": True}, {"ome": True}])
def test_a_hyperstack_is_refused_and_one_of_its_channels_is_read(tmp_path, flavour):
    file, stack = tmp_path / "a.tif", np.tile(RAMP, (5, 2, 1, 1))
    tifffile.imwrite(file, stack, metadata={"axes": "ZCYX"}, **flavour)
    with pytest.raises(UnreadableImage, match="2 volumes"):
        read_volume(file)
    tifffile.imwrite(file, stack[:, 0], metadata={"axes": "ZYX"}, **flavour)
    assert_allclose(read_volume(file), stack[:, 0] / 255, atol=1e-6)


def test_running_out_of_memory_names_the_file(tmp_path, monkeypatch):
    def exhausted(*_):
        raise MemoryError

    Image.fromarray(RAMP).save(tmp_path / "huge.png")
    monkeypatch.setattr("automed.Display.show", exhausted)
    with pytest.raises(UnreadableImage, match=r"huge\.png needs more memory"):
        read_sample(Sample("huge.png", tmp_path / "huge.png"), Preprocess())
