"""The three-step Bayesian optimisation of Balseca, Cruz and Baldeón."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pydantic

import automed
from automed_plugins.optimizers.gaussian_process import most_promising


class ThreeStep(automed.Optimizer):
    """Latin hypercube, then expected improvement, repeated within ever tighter bounds."""

    name = "three_step"
    steps: pydantic.PositiveInt = 3
    """How many steps there are."""
    points: pydantic.PositiveInt = 20
    """Latin-hypercube points that open each step."""
    iterations: pydantic.NonNegativeInt = 30
    """The most proposals of the Gaussian process in each step."""
    tolerance: pydantic.NonNegativeFloat = 1e-8
    """A step ends when a proposal lies this close to the one before, in the unit cube."""
    elite: float = pydantic.Field(0.2, gt=0, le=1)
    """The next bounds are drawn around the best trials so far: this share of a step's number."""
    margin: pydantic.NonNegativeFloat = 0.1
    """Room on each side of those trials, as a share of the step's own width."""
    bounds: tuple[Mapping[str, automed.Range], ...] = ()
    """Explicit ranges for steps 2, 3 and so on. A key that they leave out narrows by itself."""

    @pydantic.model_validator(mode="after")
    def _bounds_are_searched(self) -> Self:
        for key in {key for step in self.bounds for key in step} - set(self.space):
            raise ValueError(f'has bounds for "{key}", which is not in [optimizer.space].')
        return self

    def most_trials(self) -> int:
        """Every step at its full length."""
        whole = self.steps * (self.points + self.iterations)
        return min(whole, self.trials or whole)

    def propose(self, search: automed.Search) -> automed.Proposal | None:
        """The next point of this step or, if it has ended, the first of the next."""
        current = _step_of(search.history[-1]) if search.history else 1
        for step in range(current, self.steps + 1):
            if settings := self._next_in(step, search):
                return automed.Proposal(settings, f"step {step}")
            if any(trial.status == "running" for trial in search.history):
                break  # the next bounds depend on how they end
        return None

    def space_of(self, step: int, search: automed.Search) -> automed.Space:
        """A step's ranges: the given ones, else the last step's, narrowed around the best."""
        if step == 1:
            return search.space
        before = self.space_of(step - 1, search)
        count = max(math.ceil(self.elite * (self.points + self.iterations)), 2)
        best = [trial.settings for trial in search.done if _step_of(trial) < step][:count]
        given = self.bounds[step - 2] if step - 2 < len(self.bounds) else {}
        return automed.Space(
            (key, given.get(key) or self._narrowed(each, [s[key] for s in best if key in s]))
            for key, each in before.items()
        )

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            f"Bayesian optimisation in {self.steps} steps of ever tighter bounds",
            f"Each step drew {self.points} points of a Latin hypercube, then up to "
            f"{self.iterations} proposals of a Gaussian process by expected improvement, after "
            "Balseca, Cruz and Baldeón.",
            references=[
                "Jones DR, Schonlau M, Welch WJ. Efficient global optimization of expensive "
                "black-box functions. J Global Optim 1998;13:455-492.",
            ],
        )

    def _narrowed(self, before: automed.Range, best: Sequence[float]) -> automed.Range:
        """Choices stay as they are, as in the paper."""
        if before.choices or not best:
            return before
        at = np.clip([before.position(value) for value in best], 0, 1)
        low, high = before.value(at.min() - self.margin), before.value(at.max() + self.margin)
        return automed.Range(low=low, high=high, log=before.log, when=before.when)

    def _next_in(self, step: int, search: automed.Search) -> automed.Settings | None:
        from scipy.stats import qmc

        space = self.space_of(step, search)
        trials = [trial for trial in search.history if _step_of(trial) == step]
        if len(trials) >= self.points + self.iterations:
            return None
        if len(trials) < self.points:
            design = qmc.LatinHypercube(len(space), rng=np.random.default_rng([search.seed, step]))
            settings = space.settings(design.random(self.points)[len(trials)])
        else:
            settings = most_promising(space, search.history, search.rng)
            moved = np.linalg.norm(space.point(settings) - space.point(trials[-1].settings))
            has_settled = moved <= self.tolerance and trials[-1].status == "done"
            if has_settled and len(trials) > self.points:
                return None
        others = (space.sample(search.rng) for _ in range(200))
        return next((each for each in (settings, *others) if not search.has_tried(each)), None)

    def exhibits(self, search: automed.Search) -> list[automed.Exhibit]:
        """Each step's bounds and best loss."""
        rows = {name: {"": name} for name in (*search.space, "trials", "best loss")}
        for step in sorted({_step_of(trial) for trial in search.history}):
            column, best = f"step {step}", [t.loss for t in search.done if _step_of(t) == step]
            for key, each in self.space_of(step, search).items():
                words = f"{len(each.choices)} choices" if each.choices else ""
                rows[key][column] = words or f"{each.low:.3g} to {each.high:.3g}"
            rows["trials"][column] = str(sum(_step_of(trial) == step for trial in search.history))
            rows["best loss"][column] = f"{best[0]:.4f}" if best else "none"
        return [automed.Table("The steps of the search", list(rows.values()))]


def _step_of(trial: automed.Trial) -> int:
    return int(trial.stage.removeprefix("step "))


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    return [ThreeStep]
