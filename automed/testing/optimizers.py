"""Checking an optimizer on a made-up search."""

import copy

import numpy as np

from automed.plugin.optimizer import Optimizer, Proposal, Search, Trial
from automed.plugin.space import Range, Space
from automed.testing.contract import require


def check_optimizer(optimizer: Optimizer) -> None:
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
        require(repr(shown) == repr(history), "It changes the history. Work on a copy.")
        require(given == again, "The same search gave another proposal. Use only search.rng.")
        require(given is not None or history, "It must propose something for a new search.")
        if given is None:
            return
        settings, stage = Proposal(given) if isinstance(given, dict) else given
        require(
            space.holds(settings),
            "It proposes settings outside the space. Make them with search.space.settings().",
        )
        require(
            all(trial.settings != settings for trial in history),
            "It proposes settings twice. Pass over those that search.has_tried().",
        )
        loss = 1 / (1 + number % 5)
        failed = Trial(settings, "failed", stage=stage)
        history.append(failed if number == 2 else Trial(settings, "done", loss, loss, 1, stage))
