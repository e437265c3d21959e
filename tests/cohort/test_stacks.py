"""Clips of one patient that nothing names, and the score under a stricter grouping."""

from pathlib import Path

import numpy as np
import pytest

from automed.cohort.duplicates import SimilarPairs
from automed.cohort.grouping import group, stricter
from automed.evaluation.fixed_ridge import compare_groupings
from automed.ingest.manifest import Manifest, Sample
from automed.ingest.patients import with_inferred_patients
from automed.recipe.data import Data
from automed.report import summary
from automed.targets.tasks import target_of
from scans import write_scans

PATIENTS, CLIPS, FRAMES = 60, 2, 5
ROWS = np.arange(PATIENTS * CLIPS * FRAMES)
CLIP, PATIENT = ROWS // FRAMES, ROWS // (CLIPS * FRAMES)
LABELS = [("clear", "sick")[each % 2] for each in PATIENT]
TARGET = target_of(LABELS, Data())


def features(spread_of_clips):
    rng = np.random.default_rng(0)
    patients, clips, frames = (
        rng.normal(size=(each.max() + 1, 200)) for each in (PATIENT, CLIP, ROWS)
    )
    return patients[PATIENT] + spread_of_clips * clips[CLIP] + 0.1 * frames


def groups_of(samples, values):
    within = np.array([(row, row + 1) for row in ROWS if (row + 1) % FRAMES])
    similar = SimilarPairs(within[:0], within, within, features=values)
    return group(samples, similar, patients=True, look_alikes=True)


def frames(patients=None):
    return [Sample(f"{n}.png", Path(), LABELS[n], patients and patients[n]) for n in ROWS]


def test_a_patients_clips_join_though_each_frame_is_nearest_to_its_own_clip():
    assert groups_of(frames(), features(0.5)).tolist() == PATIENT.tolist()
    assert groups_of(frames(), features(50)).tolist() == CLIP.tolist()


def test_known_patients_never_join_however_alike():
    assert groups_of(frames([f"p{n}" for n in CLIP]), features(0.5)).tolist() == CLIP.tolist()


def test_the_stricter_grouping_joins_clips_that_are_only_somewhat_alike():
    values = features(1.6)
    usual = groups_of(frames(), values)
    strict = stricter(usual, frames(), values, target=TARGET)
    assert len(set(strict)) < 0.7 * len(set(usual))
    assert len(set(zip(usual, strict, strict=True))) == len(set(usual))


@pytest.mark.parametrize(("signal", "in_doubt"), [(0, True), (3, False)])
def test_a_score_that_comes_from_knowing_the_patients_is_in_doubt(signal, in_doubt):
    values, labels = features(0.5), TARGET.encode(LABELS)
    values[:, :50] += signal * labels[:, None]
    found = compare_groupings(TARGET, values, labels=labels, usual=CLIP, stricter=PATIENT, seed=0)
    assert (found["in_doubt"], found["groups"]) == (in_doubt, PATIENTS)
    assert found["usual"] > 0.9
    assert found["stricter"] == pytest.approx(1 if signal else 0.5, abs=0.15)


def test_the_summary_gives_the_stricter_score_first(run, tmp_path):
    results = run({}, write_scans(tmp_path / "data", (12, 12))).results
    found = {"metric": "auc", "groups": 20, "stricter": 0.612, "usual": 0.9, "in_doubt": True}
    assert "AUC is 0.612" in summary.of_run(results | {"stricter_groups": found})[1]
    sure = results | {"stricter_groups": found | {"in_doubt": False}}
    assert summary.of_run(sure) == summary.of_run(results)


@pytest.mark.parametrize(("alike", "is_source"), [(0.5, True), (1, False)])
def test_a_name_on_far_more_and_less_alike_images_than_the_rest_is_a_source(alike, is_source):
    owners = np.r_[np.zeros(80, int), 1 + np.arange(520) // 2]
    samples = [Sample(f"{owners[n]}_{n}.png", Path(), "ab"[owners[n] % 2]) for n in ROWS]
    nearest = np.where(10 * alike > ROWS % 10, ROWS ^ 1, (ROWS + 300) % len(ROWS))
    found, pattern = with_inferred_patients(Manifest(samples), np.column_stack([ROWS, nearest]))
    assert (pattern is None, found.source_pattern is not None) == (is_source, is_source)
