"""A lesion's measurements, against geometry, and its mask beside the slices that are shown."""

import math

import numpy as np
import pytest
from scanned import write_nifti

from automed.imaging.files import open_sample
from automed.imaging.masks import mask_on
from automed.imaging.measurements import measure
from automed.imaging.rendering import render, render_mask
from automed.ingest.manifest import Sample
from automed.recipe.data import Preprocess

STEPS = np.array([[0, 0, 2], [0, 1, 0], [1, 0, 0]])


def opened_with(folder, mask):
    """A CT at −800, with 40 in the mask."""
    image = write_nifti(folder / "ct.nii", np.where(mask, 40, -800).astype("i2"), STEPS)
    masks = (write_nifti(folder / "mask.nii", mask.astype("u1"), STEPS),)
    opened = open_sample(Sample("ct", image, masks=masks), {})
    return opened, mask_on(opened, Preprocess(), as_one=True)


def ellipsoid(*radii):
    places = (np.indices((30, 60, 70)).T - (15, 25, 35)) * (2, 1, 1)
    return (((places / radii) ** 2).sum(axis=3) < 1).T


def test_a_ball_and_a_long_ellipsoid_measure_as_geometry_says(tmp_path):
    opened, mask = opened_with(tmp_path, ellipsoid(16, 16, 16))
    ball = measure(opened, mask > 0, Preprocess())
    assert math.exp(ball.log_size) == pytest.approx(4 / 3 * math.pi * 16**3, rel=0.03)
    assert ball.log_elongation < 0.05 and ball.sphericity > 0.95 and ball.solidity > 0.9
    assert (ball.mean, ball.deviation, ball.contrast) == (40, 0, 840)
    opened, mask = opened_with(tmp_path, ellipsoid(10, 10, 30))
    long = measure(opened, mask > 0, Preprocess())
    assert math.exp(long.log_elongation) == pytest.approx(3, rel=0.05)
    assert long.sphericity == pytest.approx(0.846, abs=0.04)  # of a spheroid of 3 to 1


def test_two_pieces_are_not_solid_and_an_empty_mask_has_just_a_size(tmp_path):
    pieces = np.zeros((30, 60, 70), bool)
    pieces[5:15, 10:30, 5:25] = pieces[5:15, 10:30, 45:65] = True
    opened, mask = opened_with(tmp_path, pieces)
    assert measure(opened, mask > 0, Preprocess()).solidity == pytest.approx(2 / 3, abs=0.01)
    empty = measure(opened, mask < 0, Preprocess())
    assert empty.log_size == 0 and np.isnan(empty[1:]).all()


@pytest.mark.parametrize(
    "options", [{}, {"planes": "three", "slices": 7}, {"planes": "sagittal"}, {"crop": "mask"}]
)
def test_a_mask_is_rendered_on_the_very_slices_of_its_image(tmp_path, options):
    (opened, mask), options = opened_with(tmp_path, ellipsoid(8, 12, 20)), Preprocess(**options)
    pairs = zip(render(opened, options).slices, render_mask(opened, mask, options), strict=True)
    assert max(np.abs(image - marks).max() for image, marks in pairs) < 0.01
