"""Ant-colony feature selection.

From "An Automated Classification Technique for COVID-19 Using Optimized Deep Learning Features".
"""

import math
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
import pydantic
from pydantic import Field

import automed
from automed import Array
from automed_plugins.kernels import folds_within, kernel_scale, polynomial_kernel
from automed_plugins.selectors.relief import relief_scores
from automed_plugins.standardisation import standardise

_TOLERANCE = 0.01  # libsvm's own 0.001 takes longer, and changes about one answer in 4,000
_BLOCK = 200


class AntColony(automed.Selector):
    """Ants draw subsets of features, an SVM judges them, and good subsets leave pheromone."""

    name = "aco"
    in_folds: ClassVar[bool] = False
    iterations: pydantic.PositiveInt = 60
    """How many times the ants set out."""
    ants: pydantic.PositiveInt = 10
    """Subsets in each iteration."""
    evaporation: float = Field(0.5, gt=0, le=1)
    """ρ, the share of pheromone lost in each iteration."""
    a: pydantic.NonNegativeFloat = 1.0
    """The exponent of a feature's pheromone τ."""
    b: pydantic.NonNegativeFloat = 2.0
    """The exponent of a feature's quality η, which is its Relief score."""
    first_pheromone: pydantic.PositiveFloat = 100.0
    """The first τ. The default is about what the ants leave in one iteration."""
    smallest: float | None = Field(None, gt=0, le=1)
    """The least share of the features that an ant takes: by default, half of `largest`."""
    largest: float = Field(0.5, gt=0, le=1)
    """The greatest share of the features that an ant takes."""
    size_charge: pydantic.PositiveFloat = 0.002
    """A subset's cost is its SVM's hinge loss, plus this times its share of the features."""
    degree: int = Field(3, ge=1, le=5)
    """The degree of the judging SVM's polynomial kernel."""
    most_rows: pydantic.PositiveInt = 3000
    """Past this many rows, the SVM is fitted on a sample."""

    @pydantic.model_validator(mode="after")
    def _sizes_in_order(self) -> Self:
        if self._least_share > self.largest:
            raise ValueError("needs smallest to be no greater than largest.")
        return self

    @property
    def _least_share(self) -> float:
        return self.smallest or self.largest / 2

    def select(self, task: automed.Task) -> automed.Selection:
        """The cheapest subset that any ant found."""
        judge = Judge(task, self.degree, self.size_charge, self.most_rows)
        quality = relief_scores(task, self.most_rows)
        pheromone = np.full(len(quality), self.first_pheromone)
        curve: dict[str, list[float]] = {"best so far": [], "mean of the ants": []}
        with automed.progress("Ant colony", self.iterations) as advance:
            for _ in range(self.iterations):
                subsets = [self._walk(pheromone, quality, task.rng) for _ in range(self.ants)]
                costs = judge.costs(subsets)
                pheromone = (1 - self.evaporation) * pheromone + deposits(subsets, costs)
                curve["best so far"].append(judge.best()[1])
                curve["mean of the ants"].append(costs.mean())
                advance(1)
        shown = automed.Curve("Ant-colony convergence", "iteration", "cost of a subset", curve)
        return automed.Selection(np.flatnonzero(judge.best()[0]), [shown])

    def in_prose(self) -> automed.Prose:
        """For the report's methods."""
        return automed.Prose(
            "ant-colony optimisation",
            f"In each of {self.iterations} iterations, {self.ants} ants drew subsets of "
            f"{self._least_share:.0%} to {self.largest:.0%} of the features, guided by their "
            "Relief scores. The hinge loss of a support vector machine judged each subset.",
            references=[
                "Dorigo M, Maniezzo V, Colorni A. Ant system: optimization by a colony of "
                "cooperating agents. IEEE Trans Syst Man Cybern B 1996;26:29-41.",
            ],
        )

    def _walk(self, pheromone: Array, quality: Array, rng: np.random.Generator) -> Array:
        """Draw features one by one, each with a probability in proportion to τ^a · η^b.

        Adding Gumbel noise to the logarithms and taking the largest does just that, all at once.
        """
        appeal = self.a * np.log(pheromone + 1e-300) + self.b * np.log(quality + 1e-30)
        count = math.ceil(rng.uniform(self._least_share, self.largest) * len(appeal))
        subset = np.zeros(len(appeal), bool)
        subset[np.argsort(appeal + rng.gumbel(size=len(appeal)))[-count:]] = True
        return subset


def deposits(subsets: list[Array], costs: Array) -> Array:
    """Each ant adds 1 / its cost to each feature that it chose."""
    return (1 / costs) @ np.array(subsets)


class Judge:
    """Costs subsets by one SVM each, scored on folds that make about a fifth of the rows.

    A fine-tuned network has learnt these rows, so that nearly any subset gets them all right.
    The hinge loss still tells such subsets apart, by how narrowly they do so.
    """

    def __init__(self, task: automed.Task, degree: int, size_charge: float, most_rows: int) -> None:
        self.degree, self.size_charge = degree, size_charge
        sample, folds = folds_within(task, most_rows)
        sizes = np.cumsum([len(fold.score) for fold in folds])
        folds = folds[: 1 + int(np.abs(sizes - len(task.labels) / 5).argmin())]
        fit = sample[sorted(set.intersection(*(set(fold.fit) for fold in folds)))]
        score = np.concatenate([fold.score for fold in folds])
        self.fit_rows, scaling = standardise(task.features[fit])
        self.score_rows = (task.features[score] - scaling["mean"]) / scaling["scale"]
        self.fit_labels, self.score_labels = task.labels[fit], task.labels[score]
        self.sides = _sides(self.score_labels, np.unique(self.fit_labels))
        self.seed = int(task.rng.integers(2**31))
        self.known: dict[bytes, float] = {}

    def costs(self, subsets: list[Array]) -> Array:
        """Subsets are judged side by side, the largest first, and none twice."""
        from threadpoolctl import threadpool_limits

        ordered = sorted(subsets, key=np.count_nonzero, reverse=True)
        new = {each.tobytes(): each for each in ordered if each.tobytes() not in self.known}
        with threadpool_limits(1):
            self.known |= zip(new, automed.parallel_map(self._cost, new.values()), strict=True)
        return np.array([self.known[each.tobytes()] for each in subsets])

    def best(self) -> tuple[Array, float]:
        """The cheapest subset so far, and its cost."""
        subset, cost = min(self.known.items(), key=lambda known: known[1])
        return np.frombuffer(subset, bool), cost

    def margins(self, subset: Array) -> Array:
        """Scored rows × pairs of classes. A margin above 0 favours the pair's first class."""
        import sklearn
        from sklearn.svm import SVC

        fit, score = (rows.compress(subset, axis=1) for rows in (self.fit_rows, self.score_rows))
        scale = kernel_scale(fit, self.fit_labels, np.random.default_rng(self.seed))

        def kernel(rows: Array, others: Array) -> Array:  # BLAS is far faster than libsvm at this
            return polynomial_kernel(rows @ others.T, scale, self.degree)

        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            svm = SVC(
                kernel="precomputed", tol=_TOLERANCE, decision_function_shape="ovo", random_state=0
            )
            support = svm.fit(_symmetric(kernel, fit), self.fit_labels).support_
            across = np.zeros((len(score), len(fit)))  # only the support vectors have a say
            across[:, support] = kernel(score, fit[support])
            margins = svm.decision_function(across)
        return margins if margins.ndim == 2 else -margins[:, None]  # which scikit-learn reverses

    def _cost(self, subset: Array) -> float:
        charge, counted = self.size_charge * float(subset.mean()), np.abs(self.sides)
        if not counted.any():  # as when the rows to fit are all of one class
            return charge
        hinges = (1 - self.sides * self.margins(subset)).clip(0)
        weights = counted * automed.class_weights(self.score_labels)[:, None]
        return float(np.average(hinges, weights=weights)) + charge


def _sides(labels: Array, classes: Array) -> Array:
    """Rows × pairs of classes: 1 for a row of the pair's first class, -1 of its second, else 0."""
    firsts, seconds = (classes[each] for each in np.triu_indices(len(classes), 1))
    return (labels[:, None] == firsts).astype(int) - (labels[:, None] == seconds)


def _symmetric(kernel: Callable[[Array, Array], Array], rows: Array) -> Array:
    """The kernel of the rows with themselves, from one triangle, in blocks that stay in cache."""
    square = np.empty((len(rows), len(rows)))
    for start in range(0, len(rows), _BLOCK):
        end = start + _BLOCK
        square[start:end, :end] = block = kernel(rows[start:end], rows[:end])
        square[:start, start:end] = block[:, :start].T
    return square


@automed.hookimpl
def automed_selectors() -> list[type[automed.Selector]]:
    """The ant colony."""
    return [AntColony]
