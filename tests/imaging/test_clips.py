"""MP4 and AVI."""

import tracemalloc

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose

import automed
from automed.ingest import make_manifest
from automed.recipe.data import Data
from automed.testing import check_component
from automed_plugins.readers.video import Video

CODECS = {"a.mp4": "libx264", "b.mp4": "mpeg4", "a.avi": "mjpeg", "a.mov": "libx264"}


def write_clip(file, greys, codec="mpeg4", size=(32, 48)):
    """Each frame is one grey, but for a white corner."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as container:
        stream = container.add_stream(codec, 25, height=size[0], width=size[1], bit_rate=10**6)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for grey in greys:
            frame = np.full((*size, 3), grey, np.uint8)
            frame[:8, :8] = 255
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return file


@pytest.mark.parametrize("name", CODECS)
def test_a_clip_gives_its_frames_in_order(tmp_path, name):
    greys = range(10, 210, 10)
    frames = automed.read_volume(file := write_clip(tmp_path / name, greys, CODECS[name]))
    assert frames.shape == (20, 32, 48, 3)
    assert_allclose(frames[:, 20:, 20:].mean(axis=(1, 2, 3)) * 255, greys, atol=4)
    assert frames[:, :6, :6].min() > 0.9
    check_component(Video(), file)


def test_a_long_clip_is_sampled_in_bounded_memory(tmp_path):
    file = write_clip(tmp_path / "a.mp4", np.arange(2000) // 10)
    tracemalloc.start()
    values = Video(most_frames=4, longest_side=24).read(file).values
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert values.shape == (4, 16, 24, 3)
    assert_allclose(values[:, 10:, 10:].mean(axis=(1, 2, 3)), [25, 75, 125, 175], atol=4)
    assert peak < 100 * 32 * 48 * 3


def test_a_clip_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("automed_plugins.readers.video.MAX_FRAMES", 9)
    with pytest.raises(automed.UnreadableImage, match=r"a\.avi is a clip past the limit of 9"):
        automed.read_volume(write_clip(tmp_path / "a.avi", [0] * 10))


def test_a_clip_is_one_case(run, tmp_path):
    for number in range(16):
        file = (
            tmp_path / "data" / "ab"[number % 2] / f"patient{number}.{('mp4', 'avi')[number // 8]}"
        )
        write_clip(file, 40 + 120 * (number % 2) + number + np.arange(3 + number % 3))
    result = run({"split.test": 0.3}, tmp_path / "data")
    assert (result.results["data"]["cases"], result.test["auc"]["value"]) == (16, 1)
    assert automed.load(result).predict(file)["predicted"].to_pylist() == ["b"]


def test_previews_are_no_samples(tree):
    root = tree(
        "a/1.mp4",
        "a/1.jpg",
        "a/2.avi",
        "a/2_f1.png",
        "a/2_f2.png",
        "b/3.nii",
        "b/3_sag_66.gif",
        "b/4.gif",
    )
    found = [sample.path for sample in make_manifest(Data(source=root)).samples]
    assert found == ["a/1.mp4", "a/2_f1.png", "a/2_f2.png", "b/3.nii", "b/4.gif"]
