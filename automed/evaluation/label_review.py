"""Labels to look at again. Nothing here, or anywhere, changes or drops one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from automed.arrays import Array
from automed.targets.base import Target
from automed.targets.predictions import Predictions


@dataclass(frozen=True)
class Review:
    """Cases, from the one whose label a model disagrees with most."""

    cases: Array
    """The reviewed cases' places among all the cases."""
    predictions: Predictions
    disagreement: Array


def rank_labels(target: Target, judged: Sequence[tuple[Array, Predictions]]) -> Review:
    """Rank cases by how strongly a model that never saw them speaks against their labels.

    Args:
        target: The target.
        judged: Places of cases, with their test or out-of-fold predictions. Of a case that occurs
            twice, the first counts.
    """
    places, first = np.unique(np.concatenate([each for each, _ in judged]), return_index=True)
    arrays = ((p.labels, p.outputs, p.predicted, p.groups) for _, p in judged)
    predictions = Predictions(*map(np.concatenate, zip(*arrays, strict=True)))[first]
    disagreement = target.scorer.disagreement(predictions)
    order = np.argsort(-disagreement, kind="stable")
    return Review(places[order], predictions[order], disagreement[order])
