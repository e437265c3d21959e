"""The scores of outlines, against MONAI's and against counts by hand."""

import math

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from automed.targets.segmentation import Postprocessing
from automed.targets.segmentation_scorer import agreement


@pytest.mark.skipif(not hasattr(torch.jit, "interface"), reason="MONAI cannot load with this torch")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(20))
def test_dice_surface_dice_and_distance_equal_monais(seed):
    from monai import metrics

    rng = np.random.default_rng(seed)
    shape = rng.integers(12, 30, 2 + seed % 2)
    common, spacing, tolerance = rng.normal(size=shape), rng.uniform(0.4, 3, len(shape)), 2.0
    drawn, true = (gaussian_filter(common + rng.normal(size=shape), 2) > 0.02 for _ in range(2))
    own = agreement(drawn, true, spacing=spacing, tolerance=tolerance)
    pair, spaced = [torch.tensor(each)[None, None] for each in (drawn, true)], spacing.tolist()
    theirs = [
        metrics.compute_dice(*pair),
        metrics.compute_surface_dice(*pair, [tolerance], True, spacing=spaced),
        metrics.compute_hausdorff_distance(*pair, True, percentile=95, spacing=spaced),
    ]
    assert [own.dice, own.surface_dice, own.hd95] == pytest.approx([*map(float, theirs)], rel=1e-5)


def scored(drawn, true):
    return agreement(drawn, true, spacing=(2, 1.5), tolerance=1)


def test_one_empty_mask_scores_the_worst_and_two_have_no_score():
    empty, marked = np.zeros((2, 20, 20), bool)
    marked[3:6, 3:5] = True
    missed, false, right = scored(empty, marked), scored(marked, empty), scored(empty, empty)
    assert missed == (0, 18, 0, 0, 50, 1, 0, 0)  # the image is 40 by 30 mm
    assert false == (18, 0, 0, 0, 50, 0, 0, 1)
    assert all(map(math.isnan, (right.dice, right.surface_dice, right.hd95)))
    assert (right.lesions, right.false_alarms) == (0, 0)


def test_lesions_found_and_false_alarms_are_counted_piece_by_piece():
    drawn, true = np.zeros((2, 30, 30), bool)
    true[:5, :5] = true[10:15, :5] = true[20:25, :5] = True
    drawn[:5, :3] = drawn[14:19, 4:9] = drawn[:3, 20:] = True  # a hit, a graze and a stray
    own = scored(drawn, true)
    assert (own.lesions, own.lesions_found, own.false_alarms) == (3, 1, 2)


def test_only_pieces_far_smaller_than_the_largest_are_dropped():
    labels = np.zeros((1, 20, 20), np.uint8)
    labels[0, :5, :5] = labels[0, 10:14, :4] = labels[0, 18, 18] = 1
    labels[0, 0, 18] = 2
    cleaned = Postprocessing([0.5, 0.5], tolerance=1).cleaned(labels.copy())
    assert np.argwhere(cleaned != labels).tolist() == [[0, 18, 18]]
