"""Masks that are stored as DICOM series."""

import numpy as np
import pytest

from automed.cache.workspace import Workspace
from automed.experiment.cohort import Cohort
from automed.imaging.reading import read_sample
from automed.recipe.data import Data, Preprocess
from hospital import SIDE, SLICES, voxels, write_series

CROP = Preprocess(crop="mask", margin=0)
VOXELS = [voxels(np.random.default_rng(seed)) for seed in range(2)]
REGIONS = [np.s_[1:3, 4:14, 8:18], np.s_[2:5, 12:20, 2:10]]


def study(folder, image, mask, columns, *, prefix="M", slices=SLICES):
    rows = [",".join(["patient", "diagnosis", *columns])]
    for number, region in enumerate(REGIONS):
        patient, marked = f"P{number}", np.zeros((SLICES, SIDE, SIDE), "u2")
        marked[region] = 1
        paths = {"scan": image.format(patient), "mask": mask.format(patient)}
        write_series(folder / paths["scan"], VOXELS[number], patient)
        write_series(folder / paths["mask"], marked[:slices], patient, "Drawn", prefix)
        rows.append(",".join([patient, "ab"[number], *map(paths.get, columns)]))
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.parametrize(
    ("image", "mask", "columns", "given", "prefix"),
    [
        ("{}/CT", "{}/mask", [], "", "M"),
        ("{}/CT", "{}/tumour_seg", [], "labels.csv", "IM"),
        ("images/{}", "masks/{}", [], "", "IM"),
        ("{}/CT", "{}/mask", ["scan"], "labels.csv", "M"),
        ("{}/CT", "{}/outline", [], "", "M"),
        ("{}/CT", "{}/outline", ["scan", "mask"], "labels.csv", "M"),
        ("{}/CT", "{}/outline", ["mask"], "", "M"),
    ],
)
def test_a_series_marks_the_volume_and_is_no_sample(tmp_path, image, mask, columns, given, prefix):
    data = Data(source=study(tmp_path, image, mask, columns, prefix=prefix) / given)
    whole = Cohort.read(Workspace(), data, Preprocess()).manifest.samples
    assert [sample.path for sample in whole] == [image.format("P0"), image.format("P1")]
    cropped = Cohort.read(Workspace(), data, CROP).manifest.samples
    for sample, values, region in zip(cropped, VOXELS, REGIONS, strict=True):
        views = np.array(list(read_sample(sample, CROP).slices))
        np.testing.assert_allclose(views, (values[region] + 100) / 350, atol=1e-6)


def test_a_series_that_lacks_its_empty_slices_marks_the_same(tmp_path):
    data = Data(source=study(tmp_path, "{}/CT", "{}/mask", [], slices=4))
    first, _ = Cohort.read(Workspace(), data, CROP).manifest.samples
    views = np.array(list(read_sample(first, CROP).slices))
    np.testing.assert_allclose(views, (VOXELS[0][REGIONS[0]] + 100) / 350, atol=1e-6)
