"""How often the 95% intervals hold the true value, and how wide they are, in simulated studies.

python benchmarks/coverage.py [--seed 0] [--repeats 1000] [--only TEXT] [--naive]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from threadpoolctl import threadpool_limits

import automed
import coverage_of_tasks
from automed.cohort.stratification import make_folds
from automed.evaluation.intervals import estimates
from automed.evaluation.scores import difference
from automed.targets.classes import Classes
from automed.targets.classes_scorer import Metrics
from automed.targets.notation import METRICS
from automed.targets.predictions import Predictions

SHOWN = ("accuracy", "balanced_accuracy", "sensitivity", "auc", "mcc")


@dataclass(frozen=True)
class Patients:
    """Patients whose images hold a number for each class, which is higher for their own."""

    classes: tuple  # how many patients each class has: on average, or exactly if `fixed`
    skill: float
    images: tuple = (1,)  # a patient's possible numbers of images
    fixed: bool = False
    shared = 0.6  # the part of the noise that a patient's images have in common

    def draw(self, rng, times=1, features=None):
        counts = np.array(self.classes) * times
        if not self.fixed:
            counts = rng.multinomial(counts.sum(), counts / counts.sum())
        groups = np.repeat(np.arange(counts.sum()), rng.choice(self.images, counts.sum()))
        labels = np.repeat(np.arange(len(counts)), counts)[groups]
        features = features or len(counts)
        own = rng.normal(size=(counts.sum(), features))[groups]
        noise = self.shared**0.5 * own + (1 - self.shared) ** 0.5 * rng.normal(size=own.shape)
        return self.skill * np.eye(len(counts), features)[labels] + noise, labels, groups

    def many(self, rng, patients, features=None):
        return self.draw(rng, patients // sum(self.classes), features)

    @property
    def target(self):
        count = len(self.classes)
        return Classes([str(k) for k in range(count)], 1 if count == 2 else None)


def predictions_of(scores, labels, groups, folds=None):
    return Predictions(labels, automed.softmax(scores), scores.argmax(axis=1), groups, folds)


def shown(target, predictions, resample):
    """The draws of the shown metrics, as in the test section."""
    metrics = Metrics(predictions, resample, target.positive)
    drawn = {name: metrics.overall(name) for name in SHOWN}
    if target.positive is not None:
        drawn["sensitivity"] = metrics.per_class()["sensitivity"][:, target.positive]
    return drawn


def intervals(target, predictions, seed):
    return estimates(lambda each: shown(target, predictions, each), predictions, seed=seed)


def true_values(target, predictions):
    values = target.scorer.values(predictions, SHOWN)
    if target.positive is not None:
        values["sensitivity"] = np.mean(predictions.predicted[predictions.labels == 1] == 1)
    return values


@dataclass(frozen=True)
class HeldOut:
    """A given model, tested on new patients."""

    patients: Patients

    def studies(self, rng, repeats, naive):
        target = self.patients.target
        truth = true_values(target, predictions_of(*self.patients.many(rng, 100_000)))
        for seed in range(repeats):
            yield intervals(target, predictions_of(*self.patients.draw(rng)), seed), truth


@dataclass(frozen=True)
class CrossValidated:
    """Ridge regression, trained in each of five folds.

    The truth is how the model that is trained on all cases does on new patients. With `rival`, it
    is the difference from a model of only so many features.
    """

    patients: Patients
    features: int
    rival: int | None = None

    def studies(self, rng, repeats, naive):
        target, new = self.patients.target, self.patients.many(rng, 5000, self.features)
        for seed in range(repeats):
            study = self.patients.draw(rng, features=self.features)
            folds = make_folds(*study[1:], np.ones(len(study[1]), bool), 5, rng)
            tested, truth = self.run(study, folds, new, self.features, naive)
            if self.rival is None:
                yield intervals(target, tested, seed), truth
            else:
                other, its = self.run(study, folds, new, self.rival, naive)
                yield (
                    difference(target, tested, other, seed=seed),
                    {name: truth[name] - its[name] for name in truth},
                )

    def run(self, study, folds, new, used, naive):
        features, labels, groups = study[0][:, :used], *study[1:]
        classes = self.patients.target.objective.outputs
        scores, fold_of = np.empty((len(labels), classes)), np.empty(len(labels), int)
        for number, fold in enumerate(folds):
            model = ridge(features[fold.fit], labels[fold.fit], classes)
            scores[fold.score], fold_of[fold.score] = model(features[fold.score]), number
        saved = predictions_of(ridge(features, labels, classes)(new[0][:, :used]), *new[1:])
        tested = predictions_of(scores, labels, groups, None if naive else fold_of)
        return tested, true_values(self.patients.target, saved)


def ridge(features, labels, classes):
    """Ridge regression on the classes, each weighed alike."""
    weights = automed.class_weights(labels)
    centre = np.average(features, axis=0, weights=weights)
    rows, targets = (
        np.sqrt(weights)[:, None] * each
        for each in (features - centre, np.eye(classes)[labels] - 1 / classes)
    )
    penalty = features.shape[1] * np.eye(min(rows.shape))
    if len(rows) < features.shape[1]:
        slopes = rows.T @ solve(rows @ rows.T + penalty, targets, assume_a="pos")
    else:
        slopes = solve(rows.T @ rows + penalty, rows.T @ targets, assume_a="pos")
    return lambda new: new @ slopes - centre @ slopes


FOUR, TEN, SMALL = (1, 2, 3, 4), tuple(range(1, 11)), (30, 10, 5, 3, 2, 2, 1)
HELD_OUT = {
    "60 independent images": Patients((30, 30), 1.8),
    "60 independent images, 98% right": Patients((30, 30), 3.0),
    "20 patients, up to 10 images each": Patients((10, 10), 1.8, TEN),
    "100 patients, up to 4 images, 10% positive": Patients((90, 10), 1.8, FOUR),
    "100 patients, one in ten with 60 images": Patients((50, 50), 2.2, (1,) * 9 + (60,)),
    "60 patients, up to 4 images, 4 classes": Patients((24, 18, 12, 6), 2.2, FOUR),
    "classes of 30, 10, 5, 3, 2, 2 and 1": Patients(SMALL, 2.2, fixed=True),
    "the same classes, half right": Patients(SMALL, 1.4, fixed=True),
    "six classes of two": Patients((2,) * 6, 2.2, fixed=True),
    "20 classes of three": Patients((3,) * 20, 2.6, fixed=True),
}
FOLDS = {
    "easy: 100 patients, 10 features": CrossValidated(Patients((50, 50), 2.4, FOUR), 10),
    "hard: 100 patients, 20 features": CrossValidated(Patients((50, 50), 0.6, FOUR), 20),
    "no signal: 100 images, 20 features": CrossValidated(Patients((50, 50), 0.0), 20),
    "100 images, 500 features": CrossValidated(Patients((50, 50), 2.0), 500),
    "60 patients, 4 classes": CrossValidated(Patients((24, 18, 12, 6), 2.2, FOUR), 50),
    "ten classes of five": CrossValidated(Patients((5,) * 10, 3.0, fixed=True), 30),
    "difference, 100 features against 5": CrossValidated(Patients((50, 50), 1.0), 100, rival=5),
}
ROWS = {f"hold-out, {name}": HeldOut(patients) for name, patients in HELD_OUT.items()}
ROWS |= {f"five folds, {name}": row for name, row in FOLDS.items()}


ROWS |= coverage_of_tasks.ROWS


def cell(studies, name):
    if name not in studies[0][0]:
        return "–"
    low, high, true = np.transpose([(s[name]["low"], s[name]["high"], t[name]) for s, t in studies])
    return f"{np.mean((low <= true) & (true <= high)):.1%} ({np.nanmean(high - low):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", default="", help="only the rows with this in their name")
    parser.add_argument("--naive", action="store_true", help="take the folds as independent")
    given = parser.parse_args()
    header = None
    for number, (name, row) in enumerate(ROWS.items()):
        if given.only in name:
            metrics = getattr(row, "shown", SHOWN)
            if metrics != header:
                print(f"\n| study | {' | '.join(METRICS[each].name for each in metrics)} |")
                print("|---" * (len(header := metrics) + 1) + "|")
            rng = np.random.default_rng([given.seed, number])
            studies = list(row.studies(rng, given.repeats, given.naive))
            print(f"| {name} | {' | '.join(cell(studies, each) for each in metrics)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
