"""A weighted mean of classifiers, chosen greedily (Caruana and others, 2004)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.members import MetaClassifier, State, in_torch, nest, unnest

if TYPE_CHECKING:
    from torch import Tensor


class Ensemble(MetaClassifier):
    """Average classifiers' calibrated probabilities, with weights chosen out of fold."""

    name = "ensemble"
    members: tuple[automed.Classifier, ...] = pydantic.Field(
        ("kernel_ridge", "logistic"), min_length=1, validate_default=True
    )
    """The classifiers."""
    rounds: pydantic.PositiveInt = 6
    """How many times a member is added, each time the one that most lowers balanced log loss."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Fit every member, and weigh them."""
        truth = task.labels[task.scored]
        fits, raw = zip(*(member.cross_fit(task) for member in self.members), strict=True)
        logs = [np.log(each.clip(1e-12)) for each in raw]
        sharpness = np.array([automed.fit_sharpness(each, truth) for each in logs])
        calibrated = np.array(list(map(automed.softmax, sharpness[:, None, None] * logs)))
        right, counts = calibrated[:, np.arange(len(truth)), truth], np.zeros(len(self.members))
        weights = automed.class_weights(truth)
        for _ in range(self.rounds):
            counts[(np.log((counts @ right + right).clip(1e-12)) @ weights).argmax()] += 1
        shares = counts / self.rounds
        state = {"shares": shares, "sharpness": sharpness}
        for number in np.flatnonzero(shares).tolist():
            state |= nest(number, fits[number].state)
        table = [
            {"classifier": member.name, **_rates(truth, each), "weight": share}
            for member, each, share in zip(self.members, calibrated, shares, strict=True)
        ]
        exhibits = [automed.Table("The ensemble, on development folds", table)]
        return automed.Fitted(state, exhibits, np.tensordot(shares, calibrated, 1))

    def predict(self, state: State, features: Array) -> Array:
        """The weighted mean."""
        mean = np.zeros(())
        for member, own, share, sharpness in self._chosen(state):
            logs = np.log(member.predict(own, features).clip(1e-12))
            mean = mean + share * automed.softmax(sharpness * logs)
        return mean

    def forward(self, state: State, features: Tensor) -> Tensor:
        """As `predict`, where all members are written in torch."""
        mean = features.new_zeros(())
        for member, own, share, sharpness in self._chosen(state):
            logs = in_torch(member).forward(own, features).clamp(min=1e-12).log()
            mean = mean + share * (sharpness * logs).softmax(dim=1)
        return mean

    def in_prose(self) -> automed.Prose:
        members = [member.in_prose() for member in self.members]
        weighed = f"The weights came from {self.rounds} rounds of greedy selection, out of fold."
        work = (
            "Caruana R, Niculescu-Mizil A, Crew G, Ksikes A. Ensemble selection from libraries "
            "of models. ICML 2004."
        )
        return automed.Prose(
            f"a weighted mean of {automed.listed(each.phrase for each in members)}",
            " ".join([weighed, *(each.detail for each in members if each.detail)]),
            [work, *(work for each in members for work in each.references)],
        )

    def _chosen(self, state: State) -> Iterator[tuple[automed.Classifier, State, float, float]]:
        for number in np.flatnonzero(state["shares"]).tolist():
            share, sharpness = (float(state[name][number]) for name in ("shares", "sharpness"))
            yield self.members[number], unnest(number, state), share, sharpness


def _rates(labels: Array, probabilities: Array) -> dict[str, float]:
    """Accuracy and balanced accuracy, for a table. Empty where no row was scored."""
    right = probabilities.argmax(axis=1) == labels
    recalls = [right[labels == label].mean() for label in np.unique(labels)]
    return {"accuracy": right.mean(), "balanced accuracy": np.mean(recalls)} if recalls else {}


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [Ensemble]
