"""Checking a component against its contract: `check_component(MySelector())`."""

import copy
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
import tomli_w
import torch

from automed.arrays import Array
from automed.data.stratification import make_folds
from automed.encoders.devices import seeded
from automed.plugin.backbone import Backbone, Layers
from automed.plugin.classifier import Classifier
from automed.plugin.component import Component
from automed.plugin.network import Network
from automed.plugin.optimizer import Optimizer, Proposal, Search, Trial
from automed.plugin.pooling import Pooling, PoolingTask
from automed.plugin.pretraining import Pretraining
from automed.plugin.registry import Registry
from automed.plugin.selector import Selector
from automed.plugin.space import Range, Space
from automed.plugin.task import Task

Given = TypeVar("Given")
_CLASSES = 3
_CHANGES_ITS_TASK = "It changes its task. Work on a copy of the arrays."


class ContractError(AssertionError):
    """A component breaks its contract. The message says what to mend."""


def check_component(component: Component | type[Component]) -> None:
    """Raise `ContractError` unless the component, or the class with its defaults, is sound."""
    if isinstance(component, type):
        component = component()
    _require(hasattr(component, "name"), 'Give the class a line such as name = "my_method".')
    _check_options(component)
    _CHECKS[component.kind](component)


def _require(holds: object, mend: str) -> None:
    if not holds:
        raise ContractError(mend)


def _check_options(component: Component) -> None:
    try:
        table = tomllib.loads(tomli_w.dumps(component.table()))
        del table["use"]
        again = type(component).model_validate(table, context=Registry())
    except (TypeError, ValueError):
        again = None
    _require(
        again is not None and again.table() == component.table() and dict(again) == dict(component),
        "Its options do not survive a recipe. Use numbers, text, booleans, paths, lists, tables "
        "and components, and None only as a default.",
    )


def _task(classes: int, width: int = 24, signal: float = 2.0) -> Task:
    rng, labels = np.random.default_rng(0), np.arange(90) % classes
    features = rng.normal(size=(len(labels), width)).astype(np.float32)
    features[:, :classes] += np.float32(signal) * np.eye(classes, dtype=np.float32)[labels]
    folds = make_folds(labels, np.arange(len(labels)), np.ones(len(labels), bool), 3, rng)
    return Task(features, labels, folds, rng, classes)


def _numeric(task: Task) -> Task:
    """The classes as columns of 10 and 30, with some cells unknown."""
    labels = 10 + 20 * np.eye(task.classes)[task.labels]
    labels[::7, 0] = np.nan
    return replace(task, labels=labels, numeric=True)


def _twice(work: Callable[[Task], Given], task: Task) -> tuple[Given, Given]:
    """`work` on two copies of the task, which it must leave as they were."""
    copies = copy.deepcopy(task), copy.deepcopy(task)
    first, second = map(work, copies)
    before, after = (
        np.concatenate([t.features, t.labels, *map(np.hstack, t.folds)], axis=None)
        for t in (task, copies[0])
    )
    _require(np.array_equal(before, after, equal_nan=True), _CHANGES_ITS_TASK)
    return first, second


def _same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-5)


def _saved(state: Mapping[str, Array]) -> dict[str, Array]:
    try:
        arrays = {name: np.require(each, requirements="C") for name, each in state.items()}
        return safetensors.numpy.load(safetensors.numpy.save(arrays))
    except Exception:
        raise ContractError("Its state must map names to numeric numpy arrays.") from None


def _check_selector(selector: Selector) -> None:
    task = _task(_CLASSES, width=400)
    _check_selection(selector, task)
    if selector.regresses:
        _check_selection(selector, _numeric(task))


def _check_selection(selector: Selector, task: Task) -> None:
    first, second = _twice(lambda given: np.asarray(selector.select(given).columns), task)
    _require(
        first.ndim == 1 and first.size and first.dtype.kind in "iu",
        "Its columns must be a flat array of at least one whole number.",
    )
    _require(
        first.min() >= 0 and first.max() < 400 and len(set(first)) == len(first),
        "Its columns must be distinct, and lie from 0 to the number of features less one.",
    )
    _require(_same(first, second), "The same seed gave other columns. Draw only from task.rng.")


def _check_classifier(classifier: Classifier) -> None:
    for classes in (2, _CLASSES):
        _check_predictions(classifier, _task(classes, classes if classifier.uses_head else 24))
    noise = _task(2, width=2 if classifier.uses_head else 200, signal=0)
    _check_out_of_fold(classifier, noise, noise.labels)
    if classifier.regresses:
        _check_regression(classifier)
        _check_out_of_fold(classifier, _numeric(noise), noise.labels)
    if classifier.weighs_variables:
        _check_variables(classifier)


def _check_predictions(classifier: Classifier, task: Task) -> None:
    first, second = _twice(classifier.fit, task)
    stored = _saved(first.state)
    new = np.random.default_rng(1).normal(size=(7, task.features.shape[1])).astype(np.float32)
    given = new.copy()
    said = np.asarray(classifier.predict(first.state, given))
    _require(np.array_equal(given, new), "predict changes its features. Work on a copy.")
    fits = said.shape == (7, task.classes) and np.isfinite(said).all()
    if task.numeric:
        _require(fits, "predict must give rows × outputs of numbers. Learn from no NaN label.")
    else:
        _require(
            fits and said.min() >= 0 and _same(said.sum(axis=1), np.ones(7)),
            "predict must give rows × classes of probabilities that sum to 1 in each row.",
        )
    _require(
        _same(said, classifier.predict(second.state, new)),
        "The same seed gave other predictions. Draw only from task.rng.",
    )
    classifier.fit(replace(copy.deepcopy(task), features=-task.features))
    _require(
        _same(said, classifier.predict(stored, new)),
        "It predicts otherwise from its saved state. Keep all that it learns in Fitted.state.",
    )
    _require(
        _same(said[:1], classifier.predict(stored, new[:1])),
        "A row's predictions depend on the other rows. Learn any scaling in fit.",
    )


def _check_out_of_fold(classifier: Classifier, noise: Task, classes: Array) -> None:
    _, held_out = classifier.cross_fit(noise)
    _require(held_out.shape == (90, 2), "out_of_fold must have a row for each of task.scored.")
    _require(
        np.mean(held_out.argmax(axis=1) == classes[noise.scored]) < 0.72,
        "Its out-of-fold predictions know the labels of pure noise. Fit only on fold.fit, and "
        "never use the labels of fold.score.",
    )


def _check_regression(classifier: Classifier) -> None:
    task = _numeric(_task(_CLASSES, _CLASSES if classifier.uses_head else 24))
    if classifier.uses_head:
        task = replace(task, features=np.nan_to_num(task.labels, nan=10).astype(np.float32))
    _check_predictions(classifier, task)
    said = classifier.predict(classifier.fit(task).state, task.features)
    _require(
        np.allclose(said.mean(axis=0), np.nanmean(task.labels, axis=0), atol=7),
        "For a numeric task, predict must give estimates in the labels' own units.",
    )


def _check_variables(classifier: Classifier) -> None:
    for width in (2, 24):
        _check_predictions(classifier, replace(_task(2, width), variables=2))
    task = replace(_task(2, width=1000, signal=0), variables=1)
    task.features[:, -1] = 2 * task.labels - 1 + task.features[:, -1] / 4
    _, held_out = classifier.cross_fit(task)
    _require(
        np.mean(held_out.argmax(axis=1) == task.labels[task.scored]) > 0.85,
        "A telling variable drowns among 1,000 features. Give the last task.variables columns "
        "more weight, or unset weighs_variables.",
    )


def _pooling_task(seed: int) -> PoolingTask:
    rng, targets = np.random.default_rng(seed), np.eye(2)[np.arange(30) % 2]
    bags = [rng.normal(size=(1 + case % 7, 12)).astype(np.float32) for case in range(30)]
    for bag in bags[::2]:
        bag[0, seed] += 4
    targets[3, 0] = np.nan
    return PoolingTask(bags, targets, np.ones(30), rng)


def _check_pooling(pooling: Pooling) -> None:
    def pooled(state: Mapping[str, Array], rows: Array) -> Array:
        given = torch.tensor(rows, requires_grad=True).clone()
        row = pooling.pool(state, given)
        _require(np.array_equal(given.detach(), rows), "pool changes its rows. Work on a copy.")
        _require(
            isinstance(row, torch.Tensor) and row.requires_grad,
            "pool must be written in torch from end to end, so that it trains and exports.",
        )
        _require(
            row.shape == rows.shape[1:] and row.isfinite().all(),
            "pool must give one finite number for each column, even of a single image.",
        )
        return row.detach().numpy()

    task = _pooling_task(0)
    state, again = pooling.fit(task), pooling.fit(_pooling_task(0))
    _require(pooling.learns or not state, "Its fit is never called. Set learns = True.")
    before, after = (
        np.concatenate([*t.bags, t.targets, t.weights], axis=None) for t in (_pooling_task(0), task)
    )
    _require(np.array_equal(before, after, equal_nan=True), _CHANGES_ITS_TASK)
    stored, rows = _saved(state), np.random.default_rng(1).normal(size=(9, 12)).astype(np.float32)
    pooled(state, rows[:1])
    row = pooled(state, rows)
    _require(_same(row, pooled(again, rows)), "The same seed gave another row. Use task.rng.")
    _require(
        _same(row, pooled(state, rows[[4, 8, 0, 6, 2, 7, 1, 5, 3]])),
        "The order of a case's images changes its row. Treat them as a set.",
    )
    pooling.fit(_pooling_task(1))
    _require(
        _same(row, pooled(stored, rows)),
        "It pools otherwise from its saved state. Return all that it learns from fit.",
    )


def _images(size: int) -> torch.Tensor:
    return torch.rand(4, 3, size, size, generator=torch.Generator().manual_seed(0))


def _check_backbone(backbone: Backbone) -> None:
    def built(part: Backbone, seed: int, load_weights: bool) -> Network:
        with seeded(seed):
            return Network(part.build(_CLASSES, load_weights), part.size, _CLASSES).eval()

    for part in backbone.parts():
        part.download()
        network, images, blank = built(part, 0, True), _images(part.size), built(part, 1, False)
        with torch.no_grad():
            try:
                features, scores = network.features(images), network(images)
            except RuntimeError as error:
                raise ContractError(f"Its stages, pool and head do not fit: {error}") from None
            _require(features.ndim == 2, "Its pool must give images × features. Flatten it.")
            _require(scores.shape == (4, _CLASSES), "Its head must give a score for each class.")
            _require(
                _same(scores.numpy(), built(part, 0, True)(images).numpy()),
                "The same seed gave another network. Draw only from torch's own generator.",
            )
            blank.load_state_dict(network.state_dict())
            _require(
                _same(scores.numpy(), blank(images).numpy()),
                "It differs once saved and loaded. Hold every tensor as a parameter or a buffer.",
            )


def _check_pretraining(pretraining: Pretraining) -> None:
    if not pretraining.epochs:
        return

    def attempt() -> float:
        nn, images = torch.nn, _images(32)
        pool = nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten())
        with seeded(0):
            layers = Layers([nn.Conv2d(3, 4, 3)], pool, nn.Linear(16, _CLASSES))
            network = Network(layers, 32, _CLASSES)
            objective = pretraining.objective(network)
            loss = objective(images)
        _require(network in objective.modules(), "Its objective must hold the network as a module.")
        _require(loss.ndim == 0 and loss.isfinite(), "Its objective must give one finite number.")
        _require(torch.equal(images, _images(32)), "It changes its images. Work on a copy.")
        if loss.requires_grad:
            loss.backward()
        first = next(network.parameters())
        _require(first.grad is not None, "Its loss does not reach the network. Detach less.")
        return float(loss.detach())

    _require(attempt() == attempt(), "The same seed gave another loss. Draw only from torch.")


def _check_optimizer(optimizer: Optimizer) -> None:
    example = {
        "train.learning_rate": Range(low=1e-4, high=0.1, log=True),
        "train.epochs": Range(low=1, high=30),
        "train.optimizer": Range(choices=("adam", "sgd")),
    }
    space = optimizer.search_space() or Space(example)
    history: list[Trial] = []
    for number in range(8 * optimizer.searches):
        shown = copy.deepcopy(history)
        given, again = (
            optimizer.propose(Search(space, shown, np.random.default_rng(number))) for _ in "12"
        )
        _require(repr(shown) == repr(history), "It changes the history. Work on a copy.")
        _require(given == again, "The same search gave another proposal. Use only search.rng.")
        _require(given is not None or history, "It must propose something for a new search.")
        if given is None:
            return
        settings, stage = Proposal(given) if isinstance(given, dict) else given
        _require(
            space.holds(settings),
            "It proposes settings outside the space. Make them with search.space.settings().",
        )
        _require(
            all(trial.settings != settings for trial in history),
            "It proposes settings twice. Pass over those that search.has_tried().",
        )
        loss = 1 / (1 + number % 5)
        failed = Trial(settings, "failed", stage=stage)
        history.append(failed if number == 2 else Trial(settings, "done", loss, loss, 1, stage))


_CHECKS: dict[str, Callable[[Any], None]] = {
    "backbone": _check_backbone,
    "pretraining": _check_pretraining,
    "pooling": _check_pooling,
    "selector": _check_selector,
    "classifier": _check_classifier,
    "optimizer": _check_optimizer,
}
