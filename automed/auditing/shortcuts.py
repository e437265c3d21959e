"""Whether the label can be told from things that hold no disease."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from automed.arrays import Array
from automed.data.dataset import Finding
from automed.data.stratification import make_folds
from automed.data.thumbnails import SIDE, Thumbnails
from automed.evaluation.intervals import draw, estimate
from automed.machine import cores
from automed.plugin.task import Fold, Task
from automed.targets.base import Predictions
from automed.targets.classes.target import Classes

MOST_ROWS = 5000
_METRIC = "balanced_accuracy"
_LEAST_GAIN = 0.2
"""How much of the way from chance to a perfect score makes a shortcut."""


def measure_shortcuts(
    thumbnails: Thumbnails, labels: Array, groups: Array, columns: Mapping[str, Array]
) -> list[dict[str, object]]:
    """For each possible shortcut, its balanced accuracy on grouped folds, and chance."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(labels))[:MOST_ROWS])
    present, labels = np.unique(labels[rows], return_inverse=True)
    groups = groups[rows]
    if not 2 <= len(present) <= len(rows) / 2 or len(set(groups)) < 4:
        return []
    folds = make_folds(labels, groups, np.ones(len(rows), bool), 5, rng)
    target, chance = Classes([str(label) for label in present]), 1 / len(present)
    measured: list[dict[str, object]] = []
    for source, name, features in _suspects(
        thumbnails[rows], {n: c[rows] for n, c in columns.items()}
    ):
        if (features == features[0]).all():
            continue
        task = Task(features.astype(np.float32), labels, folds, rng, len(present))
        outputs = _out_of_fold_probabilities(task)
        predictions = Predictions(
            labels[task.scored], outputs, outputs.argmax(axis=1), groups[task.scored]
        )
        draws = draw(partial(target.measure, predictions, names=[_METRIC]), predictions, seed=0)[
            _METRIC
        ]
        score = estimate(target.values(predictions, [_METRIC])[_METRIC], draws)
        # Several things are tried, so the evidence must be stronger than a 95% interval.
        sure = np.quantile(draws, 0.002) > chance
        found = bool(sure and score["value"] >= chance + _LEAST_GAIN * (1 - chance))
        measured.append(
            {"source": source, "name": name, "balanced_accuracy": score, "chance": chance}
            | {"found": found}
        )
    return measured


def shortcut_finding(measured: Mapping[str, object]) -> Finding:
    """What a shortcut means, and what to do."""
    advice = {
        "border": "The classes differ in framing, marks or processing, and a model can score well "
        "by that without seeing disease. Unless the border shows tissue that matters, take all "
        "classes from the same sources, and validate on another hospital's images.",
        "file": "The classes probably come from different sources, which a model can learn in "
        "place of the disease. Take all classes from the same sources, and validate on another "
        "hospital's images.",
        "column": "A model can learn this in place of the disease. Read the results by this "
        "column, and test on values that it never saw, with split.hold_out.",
    }[str(measured["source"])]
    score, chance = measured["balanced_accuracy"], measured["chance"]
    assert isinstance(score, dict)
    return Finding(
        "shortcut",
        f"The label can be told from {measured['name']} alone, with {score['value']:.0%} balanced "
        f"accuracy where chance gives {chance:.0%}. {advice}",
    )


def _suspects(
    thumbnails: Thumbnails, columns: Mapping[str, Array]
) -> Iterator[tuple[str, str, Array]]:
    from_edge = np.minimum(np.arange(SIDE), np.arange(SIDE)[::-1])
    border = np.minimum.outer(from_edge, from_edge) < SIDE // 16
    corners = np.maximum.outer(from_edge, from_edge) < SIDE // 8
    yield "border", "the image's border", thumbnails.grey[:, border | corners]
    height, width = thumbnails.shapes[:, 0], thumbnails.shapes[:, 1]
    file = np.column_stack([height, width, height / width, _one_hot(thumbnails.formats)])
    yield "file", "image size and file format", file
    for name, levels in columns.items():
        yield "column", f'the column "{name}"', _one_hot(levels)


def _one_hot(levels: Array) -> Array:
    return levels[:, None] == np.unique(levels)


def _out_of_fold_probabilities(task: Task) -> Array:
    def predict(fold: Fold) -> Array:
        trees = ExtraTreesClassifier(
            60, min_samples_leaf=2, class_weight="balanced", random_state=0, n_jobs=cores()
        ).fit(task.features[fold.fit], task.labels[fold.fit])
        trees.n_jobs = 1  # threads would add up the votes in any order
        probabilities = np.zeros((len(fold.score), task.classes))
        probabilities[:, trees.classes_] = trees.predict_proba(task.features[fold.score])
        return probabilities

    return task.out_of_fold(predict)
