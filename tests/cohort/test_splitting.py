import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automed import AutomedError
from automed.cohort.stratification import make_folds, stratified_group_split
from automed.targets.classes import positive_class
from scans import kinds, write_scans, write_split_scans

group_sizes = st.lists(
    st.lists(st.integers(1, 30), min_size=3, max_size=15), min_size=2, max_size=4
)


def rows_of(sizes):
    pairs = [(label, size) for label, of_class in enumerate(sizes) for size in of_class]
    labels, counts = zip(*pairs, strict=True)
    return np.repeat(labels, counts), np.repeat(range(len(counts)), counts)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(group_sizes, st.floats(0.05, 0.9), st.integers(0, 99))
def test_a_split_divides_no_group_and_has_every_class_on_both_sides(sizes, share, seed):
    labels, groups = rows_of(sizes)
    test = (
        stratified_group_split(
            labels, groups, [1 - share, share], np.random.default_rng(seed), least=[2, 1]
        )
        == 1
    )
    assert not set(groups[test]) & set(groups[~test])
    for label in range(len(sizes)):
        assert len(set(groups[test & (labels == label)])) >= 1
        assert len(set(groups[~test & (labels == label)])) >= 2


@settings(derandomize=True, max_examples=60, deadline=None)
@given(group_sizes, st.integers(2, 12), st.integers(0, 99))
def test_folds_score_each_scorable_row_once_and_never_fit_on_its_group(sizes, count, seed):
    labels, groups = rows_of(sizes)
    scorable = groups % 2 == 0
    folds = make_folds(labels, groups, scorable, count, np.random.default_rng(seed))
    assert sorted(np.concatenate([f.score for f in folds])) == list(np.flatnonzero(scorable))
    assert 2 <= len(folds) <= count
    for fit, score in folds:
        assert set(groups[fit]) == set(groups) - set(groups[score])


def test_single_images_are_split_in_proportion():
    labels = np.repeat([0, 1], [1252, 1229])
    test = (
        stratified_group_split(labels, np.arange(2481), [0.7, 0.3], np.random.default_rng(0)) == 1
    )
    assert list(np.bincount(labels[test])) == [376, 369]


@pytest.mark.parametrize("seed", range(5))
def test_five_changed_labels_move_few_other_cases_between_folds(seed):
    rng, groups = np.random.default_rng(100 + seed), np.arange(252)
    labels = (rng.random(252) < 0.4) * 1
    changed = labels ^ np.isin(groups, rng.choice(252, 5, replace=False))
    before, after = (
        stratified_group_split(each, groups, [0.2] * 5, np.random.default_rng(seed))
        for each in (labels, changed)
    )
    assert np.sum(before != after) <= 15
    assert np.ptp(np.bincount(after, changed)) <= 1


def test_moving_a_file_to_another_class_leaves_the_others_in_their_folds(run, tmp_path):
    def folds():
        table = run({"split.test": "kfold"}, data).splits
        return {row["digest"]: row["fold"] for row in table.to_pylist()}

    data = write_scans(tmp_path / "data")
    before, file = folds(), data / "normal" / "case0x0x000_0.png"
    file.rename(data / "tumour" / "z.png")
    assert sum(fold != before[digest] for digest, fold in folds().items()) <= 5


def test_patients_and_copies_stay_on_one_side(run, tmp_path):
    data = write_scans(tmp_path / "data", (32, 32), slices=4)
    for patient in range(4):
        name = f"case0x0x00{patient}_0.png"
        shutil.copy(data / "normal" / name, data / "normal" / f"caseNew{patient}_0.png")
    rows = run({"data.patient_pattern": r"case(\w+)_"}, data).splits.to_pylist()
    part = {row["path"]: row["part"] for row in rows}
    assert len({(path.rpartition("_")[0], side) for path, side in part.items()}) == 16 + 4
    for patient in range(4):
        assert part[f"normal/caseNew{patient}_0.png"] == part[f"normal/case0x0x00{patient}_0.png"]


def test_a_given_split_is_kept_less_the_copies_of_its_test_images(run, tmp_path):
    data = write_split_scans(tmp_path / "data")
    shutil.copy(next((data / "test" / "normal").iterdir()), data / "train" / "normal" / "copy.png")
    result = run(data=data)
    parts = {(row["path"].partition("/")[0], row["part"]) for row in result.splits.to_pylist()}
    dropped = [row["path"] for row in result.splits.to_pylist() if row["part"] == "dropped"]
    assert parts == {
        ("train", "train"),
        ("train", "dropped"),
        ("val", "validation"),
        ("test", "test"),
    }
    assert dropped == ["train/normal/copy.png"]
    assert "split_overlap" in kinds(result)


def test_a_class_with_too_few_patients_is_named(run, tmp_path):
    with pytest.raises(AutomedError, match='"tumour" has too few patients'):
        run(data=write_scans(tmp_path / "data", (10, 2)))


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("non-COVID", "COVID"), ("NORMAL", "PNEUMONIA"), ("normal", "abnormal"), ("0", "1"),
        ("benign", "malignant"), ("no", "yes"), ("notumor", "glioma"), ("Normal", "Covid"),
        ("No Finding", "Nodule"), ("normal", "not_normal"), ("Uninfected", "Parasitized"),
        ("CT_NonCOVID", "CT_COVID"),
    ],
)  # fmt: skip
def test_the_positive_class_is_the_disease_unless_the_recipe_says(negative, positive):
    classes = sorted([negative, positive])
    assert classes[positive_class(classes, None)] == positive
    assert classes[positive_class(classes, negative)] == negative
