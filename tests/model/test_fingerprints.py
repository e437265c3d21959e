from types import SimpleNamespace

import numpy as np
import pytest

from automed.files.storage import read_arrays, write_arrays
from automed.model.fingerprints import Fingerprints, read_fingerprints
from scans import anatomy


def thumbnails(images):
    return SimpleNamespace(grey=np.round(np.clip(images, 0, 1) * 255).astype(np.uint8))


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(0)
    return np.array([anatomy(rng) for _ in range(40)]).clip(0)


def test_stored_fingerprints_know_copies_but_not_neighbouring_slices(images, tmp_path):
    trained, others = images[:20], images[20:]
    write_arrays(tmp_path / "stored", vars(Fingerprints.of(thumbnails(trained))))
    stored = read_fingerprints(read_arrays(tmp_path / "stored"))
    noise = np.random.default_rng(1).normal(0, 0.01, trained.shape)
    for copies in (trained, 1.2 * trained, trained**0.8, trained + noise):
        assert stored.recognise(thumbnails(copies)).all()
    for different in (others, 0.7 * trained + 0.3 * others):
        assert not stored.recognise(thumbnails(different)).any()


@pytest.mark.parametrize("noise", [0.005, 0.01, 0.03])
def test_one_phantom_under_fresh_noise_is_no_copy(images, noise):
    scans = images[0] + np.random.default_rng(2).normal(0, noise, (60, 64, 64))
    known = Fingerprints.of(thumbnails(scans[:30])).recognise(thumbnails(scans))
    assert known.tolist() == [True] * 30 + [False] * 30


def test_what_is_stored_says_nothing_of_the_images_order(images):
    forwards, backwards = (Fingerprints.of(thumbnails(each)) for each in (images, images[::-1]))
    np.testing.assert_equal(vars(forwards), vars(backwards))


def test_what_is_stored_for_a_similar_image_is_no_more_alike_than_chance(images):
    """Any linear way back to a picture would need similar images to store similar bits."""
    one, similar = (
        np.unpackbits(Fingerprints.of(thumbnails([image])).hashes.view(np.uint8))
        for image in (images[0], 0.9 * images[0] + 0.1 * images[1])
    )
    assert np.mean(one == similar) == pytest.approx(0.5, abs=0.03)
