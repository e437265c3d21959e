"""Cox's proportional hazards model, with a ridge penalty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.standardisation import standardise, standardised

if TYPE_CHECKING:
    from torch import Tensor


class Cox(automed.TensorClassifier):
    """Penalised Cox regression, for a time to an event.

    Clinical variables are left to their own Cox model, which the engine weighs against this one.
    """

    name = "cox"
    regresses: ClassVar[bool] = True
    needs_follow_up: ClassVar[bool] = True
    weighs_variables: ClassVar[bool] = True
    penalties: tuple[pydantic.PositiveFloat, ...] = pydantic.Field(
        (4.0, 1.0, 0.2, 0.03), min_length=1
    )
    """The ridge penalties to try. Each is the inverse of the risks' variance beforehand."""
    components: pydantic.PositiveInt = 256
    """How many of the features' principal components it learns from."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """Keep the penalty with the best partial likelihood out of fold."""
        from sklearn.utils.extmath import randomized_svd

        follow_up, width = task.follow_up, task.features.shape[1] - task.variables
        assert follow_up is not None
        features, state = standardise(task.features[:, :width], 0.1)
        count = min(self.components, *features.shape)
        axes = randomized_svd(features, count, n_iter=2, random_state=0)[2].T / np.sqrt(width)
        rows, every = features @ axes, np.arange(len(features))

        def path(some: Array) -> Array:
            own, times, weights = rows[some], follow_up[some], [np.zeros(count)]
            for penalty in sorted(self.penalties, reverse=True):
                weights.append(automed.fit_cox(own, times, penalty, start=weights[-1]))
            return np.column_stack(weights[1:])

        losses, held_out = np.zeros(len(self.penalties)), [np.empty((0, len(self.penalties)))]
        for fit, score in task.folds:
            held_out.append((rows[score] - rows[fit].mean(axis=0)) @ path(fit))
            losses += [automed.partial_loss(each, follow_up[score]) for each in held_out[-1].T]
        best = [losses.argmin()]
        state["weights"] = axes @ path(every)[:, best]
        return automed.Fitted(state, (), np.concatenate(held_out)[:, best])

    def forward(self, state: Mapping[str, Array], features: Tensor) -> Tensor:
        """Rows × 1 of log hazard ratios."""
        weights = features.new_tensor(state["weights"])
        return standardised(state, features[:, : len(weights)]) @ weights

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "Cox regression with a ridge penalty",
            f"It took up to {self.components} principal components of the standardised features, "
            "and its penalty was chosen by the partial likelihood out of fold.",
            references=["Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187."],
        )


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [Cox]
