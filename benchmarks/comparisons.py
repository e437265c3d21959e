"""How often a paired comparison finds a difference, where there is none and where there is one.

python benchmarks/comparisons.py [--seed 0] [--repeats 1000] [--only TEXT]
"""

import argparse
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, ndtr
from threadpoolctl import threadpool_limits

from automed.cohort.stratification import make_folds
from automed.evaluation.scores import difference
from automed.targets.classes import Classes
from automed.targets.predictions import Predictions
from coverage import ridge

TARGET, METRICS = Classes(["well", "ill"], 1), ("accuracy", "auc")
SKILL, WEAK_SKILL, FEATURES = 2.6, 0.8, 10
OF_THE_PATIENT, OF_BOTH_MODELS = 0.6, 0.7  # shares of the noise


@dataclass(frozen=True)
class Study:
    """Half of the patients are ill. Both models see one number for an image, and its noise."""

    patients: int
    images: object  # a function of a generator and the number of patients
    rival: float  # the weaker model's skill, at which the standard tests have about half power

    def draw(self, rng, skills, features=1, of_both=OF_BOTH_MODELS):
        """Labels, groups and each model's features, of which the first carries the label."""
        groups = np.repeat(np.arange(self.patients), self.images(rng, self.patients))
        labels = rng.permutation(np.arange(self.patients) % 2)[groups]

        def noise():
            own = rng.normal(size=(self.patients, features))[groups]
            return mixed(own, rng.normal(size=own.shape), OF_THE_PATIENT)

        shared, signal = noise(), np.outer(labels - 0.5, np.eye(features)[0])
        return labels, groups, [s * signal + mixed(shared, noise(), of_both) for s in skills]

    def held_out(self, rng, skills):
        labels, groups, seen = self.draw(rng, skills)
        return [predictions_of(each[:, 0], labels, groups) for each in seen]

    def in_folds(self, rng, skills, of_both=OF_BOTH_MODELS):
        """Each model is ridge regression, trained in each of five folds."""
        labels, groups, seen = self.draw(rng, skills, FEATURES, of_both)
        scores, fold_of = np.empty((2, len(labels))), np.empty(len(labels), int)
        folds = make_folds(labels, groups, np.ones(len(labels), bool), 5, rng)
        for number, (fit, scored) in enumerate(folds):
            fold_of[scored] = number
            for own, features in zip(scores, seen, strict=True):
                own[scored] = ridge(features[fit], labels[fit], 2)(features[scored])[:, 1]
        return [predictions_of(each, labels, groups, fold_of) for each in scores]


STUDIES = {
    "35 unequal patients": Study(35, lambda rng, n: 1 + rng.lognormal(2.3, 1, n).astype(int), 1.8),
    "18 patients of 5 images": Study(18, lambda rng, n: 5, 1.5),
    "100 patients": Study(100, lambda rng, n: rng.integers(1, 5, n), 2.15),
    "100 independent cases": Study(100, lambda rng, n: 1, 1.9),
}


def mixed(one, other, share):
    return share**0.5 * one + (1 - share) ** 0.5 * other


def predictions_of(scores, labels, groups, folds=None):
    return Predictions(labels, expit(np.c_[-scores, scores]), (scores > 0) * 1, groups, folds)


def durkalski(first, second):
    """Whether the clustered McNemar test of Durkalski and others (2003) rejects."""
    gains = 1.0 * (first.predicted == first.labels) - (second.predicted == second.labels)
    means = np.bincount(first.groups, gains) / np.bincount(first.groups)
    return means.sum() ** 2 > 1.96**2 * (means @ means)


def obuchowski(first, second):
    """Whether Obuchowski's (1997) clustered DeLong test rejects. No patient has both labels."""
    sides = first.labels == 1, first.labels == 0
    one, other = (np.greater.outer(*(p.outputs[s, 1] for s in sides)) for p in (first, second))
    gains, variance = 1.0 * one - other, 0
    for side, placements in zip(sides, (gains.mean(axis=1), gains.mean(axis=0)), strict=True):
        patients = np.unique(first.groups[side], return_inverse=True)[1]
        sums = np.bincount(patients, placements - gains.mean()) / side.sum()
        variance += sums @ sums * len(sums) / (len(sums) - 1)
    return gains.mean() ** 2 > 1.96**2 * variance


def simulated(design, skills, rng, repeats):
    """For each metric: the shares that we and the standard test reject, and that we cover."""
    truths = (np.diff(-ndtr(np.divide(skills, by)))[0] for by in (2, 2**0.5))
    truths, found = dict(zip(METRICS, truths, strict=True)), []
    for seed in range(repeats):
        pair = design(rng, skills)
        ours = difference(TARGET, *pair, seed=seed, names=METRICS)
        found.append([
            [ours[m]["p"] < 0.05, test(*pair), ours[m]["low"] <= truths[m] <= ours[m]["high"]]
            for m, test in zip(METRICS, (durkalski, obuchowski), strict=True)
        ])  # fmt: skip
    return np.mean(found, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--only", default="", help="only the studies with this in their name")
    given = parser.parse_args()
    print("Ours, with the standard test's in brackets. Weak: the size for unrelated weak models.")
    print("| study | | hold-out: size | power | ratio | coverage | folds: size | power | weak |")
    print("|---" * 9 + "|")
    for number, (name, study) in enumerate(STUDIES.items()):
        if given.only not in name:
            continue
        rng = np.random.default_rng([given.seed, number])
        cells = [
            simulated(design, (SKILL, rival), rng, given.repeats)
            for design in (study.held_out, study.in_folds)
            for rival in (SKILL, study.rival)
        ]
        unrelated = partial(study.in_folds, of_both=0)
        cells.append(simulated(unrelated, (WEAK_SKILL, WEAK_SKILL), rng, given.repeats))
        for metric, own in zip(METRICS, np.stack(cells, axis=1), strict=True):
            said = [f"{ours:.1%} ({standard:.1%})" for ours, standard, _ in own]
            said[2:2] = f"{own[1, 0] / own[1, 1]:.2f}", f"{own[1, 2]:.1%}"
            print(f"| {name} | {metric} | {' | '.join(said)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
