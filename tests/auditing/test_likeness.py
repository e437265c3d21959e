"""Copies and look-alikes that are mirrored, turned or cropped, with the network and without."""

from unittest.mock import Mock

import huggingface_hub
import nibabel
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import automed
from automed.auditing import likeness
from automed.cache.workspace import Workspace
from automed.cohort.grouping import group
from automed.experiment.cohort import Cohort
from automed.recipe.data import Data, Preprocess
from scans import anatomy, kinds, write_scans


def read(folder, options=None, **settings):
    return Cohort.read(Workspace(), Data(source=folder, **settings), options or Preprocess())


def plant(folder, *changes):
    """Scans, and a changed copy of each of the first few, which the second class begins with."""
    files = sorted((write_scans(folder, (20, 20)) / "normal").iterdir())
    for number, change in enumerate(changes):
        change(Image.open(files[number])).save(folder / "tumour" / f"{number}.png")
    return [{number, 20 + number} for number in range(len(changes))]


def groups_of(cohort, **options):
    groups = group(cohort.manifest.samples, cohort.similar, **options)
    return [set(np.flatnonzero(groups == each).tolist()) for each in np.unique(groups)]


def test_mirror_images_and_quarter_turns_are_copies(tmp_path):
    pairs = plant(
        tmp_path, *(lambda image, way=way: image.transpose(way) for way in Image.Transpose)
    )
    assert [each for each in groups_of(read(tmp_path)) if len(each) > 1] == pairs


def test_a_turn_by_any_angle_is_a_look_alike(tmp_path):
    turns = (lambda image, a=a: image.rotate(a, Image.Resampling.BILINEAR) for a in (12, 45, 200))
    pairs, groups = plant(tmp_path, *turns), groups_of(read(tmp_path), look_alikes=True)
    assert all(any(pair <= each for each in groups) for pair in pairs)


def test_the_network_finds_crops_and_describes_an_image_once(
    tmp_path, monkeypatch, with_features, cache
):
    place = f"timm/{likeness.MODEL}", "model.safetensors"
    if not huggingface_hub.try_to_load_from_cache(*place, revision=likeness.REVISION):
        pytest.skip("the network's weights are not on this machine")
    monkeypatch.setattr(likeness, "with_features", with_features)
    pairs = plant(
        tmp_path,
        lambda image: image.crop((6, 6, 58, 58)),
        lambda image: image.crop((0, 14, 48, 62)).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    )
    groups = groups_of(read(tmp_path), look_alikes=True)
    assert all(any(pair <= each for each in groups) for pair in pairs)
    [table] = cache.glob("survey/table-*")
    assert pq.read_table(table).num_rows == len(list(tmp_path.rglob("*.png")))
    monkeypatch.delattr(likeness, "fetch_weights")
    assert groups_of(read(tmp_path), look_alikes=True) == groups


def test_offline_the_audit_says_what_it_left_out_unless_patients_are_known(
    tmp_path, scans, monkeypatch, with_features
):
    monkeypatch.setattr(likeness, "with_features", with_features)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", Mock(side_effect=ConnectionError))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "no_likeness_network" in kinds(automed.audit(scans))
    known = automed.audit(scans, set={"data.patient_pattern": r"case(\w+)_"})
    assert "no_likeness_network" not in kinds(known)


@pytest.fixture
def volumes(tmp_path):
    """Eight CT volumes, then one that shares just the first's middle slice, then a true copy."""
    rng = np.random.default_rng(0)
    stacks = [np.dstack([anatomy(rng) for _ in range(5)]) * 2000 - 1100 for _ in range(9)]
    stacks[8][..., 2] = stacks[0][..., 2]
    for number, voxels in enumerate([*stacks, stacks[1] + 1]):
        (folder := tmp_path / "ab"[number > 4]).mkdir(exist_ok=True)
        image = nibabel.Nifti1Image(voxels.astype(np.int16), np.diag([1, 1, 5, 1]))
        nibabel.save(image, folder / f"{number}.nii")
    return tmp_path


def test_volumes_are_copies_only_if_all_their_slices_are(volumes):
    assert [each for each in groups_of(read(volumes)) if len(each) > 1] == [{1, 9}]


def test_thumbnails_are_the_same_under_any_preprocessing(volumes):
    plain, other = read(volumes), read(volumes, Preprocess(window="brain", slices=2))
    assert np.array_equal(np.stack(plain.thumbnails.slices), np.stack(other.thumbnails.slices))
