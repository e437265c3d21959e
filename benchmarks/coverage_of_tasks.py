"""The simulated studies of several labels, grades and a number, which coverage.py runs."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from automed.cohort.stratification import make_folds
from automed.evaluation.scores import difference, score
from automed.recipe.schema import Evaluation
from automed.targets.multi_label import MultiLabel
from automed.targets.ordinal import Ordinal
from automed.targets.predictions import Predictions
from automed.targets.regression import Regression
from automed.targets.resampling import Resample

FEATURES = 20
FOUR = (1, 2, 3, 4)


@dataclass(frozen=True)
class Patients:
    """Each has hidden quantities, which give their label and show in their images' features."""

    count: int
    skill: float
    images: tuple = (1,)
    shares: tuple = ()  # of the labels or the grades

    def draw(self, rng, count=None):
        count, width = count or self.count, self.target.objective.outputs
        groups = np.repeat(np.arange(count), rng.choice(self.images, count))
        hidden = rng.normal(size=(count, width))
        own = rng.normal(size=(count, FEATURES))[groups]
        features = 0.6**0.5 * own + 0.4**0.5 * rng.normal(size=own.shape)
        features[:, :width] += self.skill * hidden[groups]
        return features, self.labels(hidden, rng)[groups], groups


class Labels(Patients):
    """A tenth of the cells are unknown."""

    shown = ("auc", "average_precision", "sensitivity", "specificity")

    @property
    def target(self):
        return MultiLabel([str(k) for k in range(len(self.shares))])

    def labels(self, hidden, rng):
        return np.where(rng.random(hidden.shape) < 0.1, -1, hidden > norm.isf(self.shares))


class Grades(Patients):
    shown = ("kappa", "mae", "accuracy", "within_one", "auc")

    @property
    def target(self):
        return Ordinal([str(k) for k in range(len(self.shares))])

    def labels(self, hidden, rng):
        return np.searchsorted(norm.ppf(np.cumsum(self.shares)[:-1]), hidden[:, 0])


class Numbers(Patients):
    shown = ("mae", "rmse", "r2", "bias", "coverage")
    target = Regression()

    def labels(self, hidden, rng):
        return hidden[:, 0]


class SkewedNumbers(Numbers):
    def labels(self, hidden, rng):
        return np.exp(0.4 * hidden[:, 0])


def ridge(target, features, labels):
    numbers = np.ma.masked_invalid(target.objective.subtargets(labels, numeric=True)[0].labels)
    mean, centre = numbers.mean(axis=0).filled(0), features.mean(axis=0)
    rows = features - centre
    gram = rows.T @ rows + FEATURES * np.eye(FEATURES)
    slopes = np.linalg.solve(gram, rows.T @ (numbers - mean).filled(0))
    return lambda new: (new - centre) @ slopes + mean


def folds_of(target, labels, groups, rng):
    return make_folds(target.strata(labels), groups, np.ones(len(groups), bool), 5, rng)


def trained(target, study, rng):
    """Ridge regression, calibrated out of fold: a function from a study to its predictions."""
    features, labels, groups = study
    raw = np.empty((len(labels), target.objective.outputs))
    for fit, scored in folds_of(target, labels, groups, rng):
        raw[scored] = ridge(target, features[fit], labels[fit])(features[scored])
    calibration = target.objective.calibrate(raw, labels, Evaluation(), groups=groups)
    model = ridge(target, features, labels)
    return lambda new: calibration.predictions(model(new[0]), *new[1:])


class Truth:
    """A model's metrics on very many new patients."""

    def __init__(self, target, predictions):
        drawn = target.scorer.measure_all(
            predictions, Resample.once(predictions.groups), Evaluation()
        )
        self.target, self.parts = target, drawn.get("per_label") or drawn.get("per_cut") or {}
        self.values = {name: own[0] for name, own in drawn.items() if isinstance(own, np.ndarray)}

    def beside(self, tested, seed):
        """A study's scores and the true ones, whose means are over the labels or cuts it scored."""
        scores, values = score(self.target, tested, seed=seed, options=Evaluation()), {}
        counted = [own for name, own in self.parts.items() if name not in scores["too_rare"]]
        for metric in self.values.keys() & {name for own in counted for name in own}:
            values[metric] = np.mean([own[metric] for own in counted])
        return scores, self.values | values


@dataclass(frozen=True)
class HeldOut:
    """A given model, tested on new patients."""

    patients: Patients

    @property
    def shown(self):
        return self.patients.shown

    def studies(self, rng, repeats, naive):
        target, draw = self.patients.target, self.patients.draw
        model = trained(target, draw(rng, 1000), rng)
        truth = Truth(target, model(draw(rng, 100_000)))
        for seed in range(repeats):
            yield truth.beside(model(draw(rng)), seed)


class CrossValidated(HeldOut):
    """The truth is how the model that is trained on all cases does on new patients."""

    def studies(self, rng, repeats, naive):
        target, new = self.patients.target, self.patients.draw(rng, 5000)
        for seed in range(repeats):
            study, parts = self.patients.draw(rng), []
            for number, (fit, scored) in enumerate(folds_of(target, *study[1:], rng)):
                model = trained(target, [each[fit] for each in study], rng)
                said = model([each[scored] for each in study])
                parts.append(vars(replace(said, folds=np.full(len(scored), number * (not naive)))))
            tested = Predictions(*(np.concatenate([p[name] for p in parts]) for name in parts[0]))
            yield Truth(target, trained(target, study, rng)(new)).beside(tested, seed)


class Paired(HeldOut):
    """The difference between two given models, trained on 1,000 patients and on 100."""

    def studies(self, rng, repeats, naive):
        target, draw = self.patients.target, self.patients.draw
        models, new = [trained(target, draw(rng, n), rng) for n in (1000, 100)], draw(rng, 100_000)
        one, other = (target.scorer.values(model(new)) for model in models)
        truth = {name: one[name] - other[name] for name in one}
        for seed in range(repeats):
            study = draw(rng)
            yield difference(target, *(model(study) for model in models), seed=seed), truth


SHARES, GRADES = (0.4, 0.25, 0.1, 0.05), (0.4, 0.18, 0.26, 0.13, 0.03)
ROWS = {
    "four labels, hold-out, 100 images": HeldOut(Labels(100, 1.0, shares=SHARES)),
    "four labels, hold-out, 60 patients": HeldOut(Labels(60, 2.0, FOUR, SHARES)),
    "four labels, five folds, 100 patients": CrossValidated(Labels(100, 1.0, FOUR, SHARES)),
    "five grades, hold-out, 60 images": HeldOut(Grades(60, 1.0, shares=GRADES)),
    "five grades, hold-out, 30 patients": HeldOut(Grades(30, 3.0, FOUR, GRADES)),
    "five grades, five folds, 100 patients": CrossValidated(Grades(100, 1.0, FOUR, GRADES)),
    "a number, hold-out, 30 patients": HeldOut(Numbers(30, 2.0, FOUR)),
    "a number, hold-out, 60 images, skewed": HeldOut(SkewedNumbers(60, 2.0)),
    "a number, five folds, 100 patients": CrossValidated(Numbers(100, 1.0, FOUR)),
    "a number, hold-out, difference, 60 patients": Paired(Numbers(60, 2.0, FOUR)),
    "three grades, hold-out, 60 images": HeldOut(Grades(60, 1.5, shares=(0.5, 0.3, 0.2))),
}
