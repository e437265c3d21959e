"""The bank that picks the most accurate of MATLAB's six classifier presets."""

from __future__ import annotations

from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pydantic

import automed
from automed import Array
from automed_plugins.classifiers.knn import FineKnn, SubspaceKnn, WeightedKnn
from automed_plugins.classifiers.members import MetaClassifier, State, in_torch, nest, unnest
from automed_plugins.classifiers.preset import Geometry, Preset
from automed_plugins.classifiers.svm import CubicSvm, GaussianSvm, QuadraticSvm

if TYPE_CHECKING:
    from torch import Tensor


PRESETS = (QuadraticSvm, CubicSvm, GaussianSvm, FineKnn, WeightedKnn, SubspaceKnn)


class Bank(MetaClassifier):
    """Fit several classifiers on the same folds, and keep the most accurate."""

    name = "svm_knn_bank"
    members: tuple[automed.Classifier, ...] = pydantic.Field(
        default_factory=lambda: tuple(preset() for preset in PRESETS), min_length=1
    )
    """The classifiers: by default MATLAB's six presets. Of equals, the first wins."""

    def fit(self, task: automed.Task) -> automed.Fitted:
        """The winner's state, and a table of all members."""
        geometry = cache(partial(Geometry, task))  # which presets of one sample size share

        def cross_fit(member: automed.Classifier) -> tuple[automed.Fitted, Array]:
            if not isinstance(member, Preset):
                return member.cross_fit(task)
            fitted = member.fit_to(geometry(member.most_rows))
            return fitted, np.asarray(fitted.out_of_fold)

        results, truth = list(map(cross_fit, self.members)), task.labels[task.scored]
        right = [np.sum(said.argmax(axis=1) == truth) for _, said in results]
        best = int(np.argmax(right))
        table = [
            {"classifier": member.name, **_metrics(task, said), "chosen": number == best}
            for number, (member, (_, said)) in enumerate(zip(self.members, results, strict=True))
        ]
        fitted, out_of_fold = results[best]
        shown = [automed.Table("The bank, on development folds", table), *fitted.exhibits]
        state = nest(best, fitted.state) | {"winner": np.array([best])}
        return automed.Fitted(state, shown, out_of_fold)

    def predict(self, state: State, features: Array) -> Array:
        [best] = state["winner"]
        return self.members[best].predict(unnest(best, state), features)

    def forward(self, state: State, features: Tensor) -> Tensor:
        [best] = state["winner"]
        return in_torch(self.members[best]).forward(unnest(best, state), features)

    def in_prose(self) -> automed.Prose:
        members = [member.in_prose() for member in self.members]
        return automed.Prose(
            f"the most accurate, out of fold, of {len(members)} classifiers",
            f"They were: {'; '.join(each.phrase for each in members)}.",
            [work for each in members for work in each.references],
        )


def _metrics(task: automed.Task, probabilities: Array) -> dict[str, float]:
    """The paper's. Rates are the positive class's or, with none, means over the classes."""
    from sklearn.metrics import matthews_corrcoef, multilabel_confusion_matrix

    truth, called = task.labels[task.scored], probabilities.argmax(axis=1)
    if len(present := np.unique(truth)) < 2:
        return {}
    about = present if task.positive is None else [task.positive]
    tn, fp, fn, tp = multilabel_confusion_matrix(truth, called, labels=about).reshape(-1, 4).T
    return {
        "accuracy": np.mean(called == truth),
        "sensitivity": np.mean(tp / (tp + fn)),
        "specificity": np.mean(tn / (tn + fp)),
        "precision": np.mean(tp / (tp + fp).clip(1)),
        "MCC": matthews_corrcoef(truth, called),
        "false-positive rate": np.mean(fp / (tn + fp)),
    }


@automed.hookimpl
def automed_classifiers() -> list[type[automed.Classifier]]:
    return [*PRESETS, Bank]
