"""Calibrated predictions of a known skill."""

import numpy as np

import automed
from automed.targets.predictions import Predictions


def drawn(rows, classes, seed=0, skill=1.5):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    scores = (rng.normal(size=(rows, classes)) + skill * np.eye(classes)[labels]).round(1)
    probabilities = automed.softmax(skill * scores)  # calibrated, by Bayes' rule
    return Predictions(labels, probabilities, probabilities.argmax(axis=1), np.arange(rows))
