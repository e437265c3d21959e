"""Three-step against one-step and random search at equal budgets, over ten seeds.

python benchmarks/optimizers.py [POINTS ITERATIONS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from automed import Proposal, Range, Search, Space, Trial
from automed_plugins.optimizers.baselines import RandomSearch
from automed_plugins.optimizers.three_step import ThreeStep

HARTMANN_A = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(x, y):
    valley = y - 5.1 * x**2 / (4 * np.pi**2) + 5 * x / np.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def hartmann6(*x):
    return -np.array([1, 1.2, 3, 3.2]) @ np.exp(-(HARTMANN_A * (x - HARTMANN_P) ** 2).sum(axis=1))


FUNCTIONS = {
    "Branin": (branin, [(-5.0, 10.0), (0.0, 15.0)], branin(np.pi, 2.275)),
    "Hartmann-6": (hartmann6, [(0.0, 1.0)] * 6, -3.32237),
}


def regret(name, optimizer, budget, seed):
    function, ranges, least = FUNCTIONS[name]
    space = Space({f"x{n}": Range(low=low, high=high) for n, (low, high) in enumerate(ranges)})
    history = []
    while len(history) < budget:
        rng = np.random.default_rng([seed, len(history)])
        if (given := optimizer.propose(Search(space, history, rng, seed))) is None:
            break
        settings, stage = Proposal(given) if isinstance(given, dict) else given
        history.append(Trial(settings, "done", function(*settings.values()), stage=stage))
    return min(trial.loss for trial in history) - least, len(history)


def main(points=8, iterations=12):
    budget = 3 * (points + iterations)
    optimizers = {
        "three steps": ThreeStep(points=points, iterations=iterations),
        "one step": ThreeStep(steps=1, points=points, iterations=budget - points),
        "random": RandomSearch(),
    }
    print(f"| function | search | median regret at {budget} trials | quartiles | trials used |")
    with ProcessPoolExecutor() as pool:
        for name in FUNCTIONS:
            for title, optimizer in optimizers.items():
                regrets, used = zip(
                    *pool.map(partial(regret, name, optimizer, budget), range(10)), strict=True
                )
                low, median, high = np.quantile(regrets, [0.25, 0.5, 0.75])
                row = f"{median:.2g} | {low:.2g} to {high:.2g} | {np.mean(used):.0f}"
                print(f"| {name} | {title} | {row} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
