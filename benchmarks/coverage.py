"""How often the 95% intervals hold the true value, in simulated test sets.

python benchmarks/coverage.py
"""

import numpy as np

import automed
from automed.evaluation import scoring
from automed.targets.classes import metrics

REPEATS = 400
SHOWN = ("accuracy", "balanced_accuracy", "sensitivity", "auc", "mcc")
# patients, their possible numbers of images, their share of the noise, skill, class shares
CASES = {
    "60 independent images": (60, [1], 0.0, 1.8, (0.5, 0.5)),
    "60 independent images, 98% right": (60, [1], 0.0, 3.0, (0.5, 0.5)),
    "20 patients, up to 10 images each": (20, range(1, 11), 0.6, 1.8, (0.5, 0.5)),
    "100 patients, up to 4 images, 10% positive": (100, range(1, 5), 0.6, 1.8, (0.9, 0.1)),
    "100 patients, one in ten with 60 images": (100, [1] * 9 + [60], 0.6, 2.2, (0.5, 0.5)),
    "60 patients, up to 4 images, 4 classes": (60, range(1, 5), 0.6, 2.2, (0.4, 0.3, 0.2, 0.1)),
}


def simulate(rng, patients, sizes, shared, skill, shares):
    classes = len(shares)
    groups = np.repeat(np.arange(patients), rng.choice(sizes, patients))
    labels = rng.choice(classes, patients, p=shares)[groups]
    own, fresh = (
        rng.normal(size=(patients, classes))[groups],
        rng.normal(size=(len(groups), classes)),
    )
    scores = skill * np.eye(classes)[labels] + shared**0.5 * own + (1 - shared) ** 0.5 * fresh
    return metrics.Predictions(labels, automed.softmax(scores), scores.argmax(axis=1), groups)


def main():
    print(f"| test set | {' | '.join(SHOWN)} |")
    for name, (patients, *rest) in CASES.items():
        rng, classes = np.random.default_rng(0), list("abcd"[: len(rest[-1])])
        positive, everyone = 1 if len(classes) == 2 else None, simulate(rng, 100_000, *rest)
        truth = metrics.values(everyone)
        if positive:
            truth["sensitivity"] = np.mean(everyone.predicted[everyone.labels == 1] == 1)
        covered = []
        for seed in range(REPEATS):
            scores = scoring.score(simulate(rng, patients, *rest), classes, positive, seed)
            covered.append([scores[m]["low"] <= truth[m] <= scores[m]["high"] for m in SHOWN])
        print(
            f"| {name} | {' | '.join(f'{c:.1%}' for c in np.mean(covered, axis=0))} |", flush=True
        )


if __name__ == "__main__":
    main()
