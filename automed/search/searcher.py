"""The search: an optimizer proposes, and this runs, records and resumes the trials.

Under cross-validation each outer fold has a search of its own, and so has the saved model. They go
in step, a round at a time, so that all get the same trials' worth of the time. Rounds are cached by
the history that led to them, and trials by their content, so a search that is run again replays
itself as far as it had come.
"""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.plan import EncoderPlan
from automed.errors import AutomedError, TooShort
from automed.plugin.exhibits import Exhibit
from automed.plugin.optimizer import Cost, Proposal, Search, Trial
from automed.plugin.space import Settings
from automed.process.clock import OutOfTime
from automed.process.progress import duration, note
from automed.recipe.loading import without_search
from automed.recipe.schema import Recipe
from automed.search.cost_model import CostModel
from automed.search.history import History
from automed.search.trials import Record, run_trial, trial_key
from automed.search.workers import Workers, spread_embedding

_LEAST_LEARNING = 0.3
"""The share of its learning that a planned trial must have time for."""
_MOST_FOR_LEARNING = 0.93
"""The share that learning gets of the time that seems left for it, as other steps are estimates."""
Round = list[list[Proposal]]
"""The next things to try on each development set."""


@dataclass(frozen=True)
class Searched:
    """A finished search on one development set."""

    best: Recipe
    """The winner or the ensemble, as a recipe with no search."""
    trials: pa.Table
    exhibits: Sequence[Exhibit]
    interrupted: bool
    cut_short: bool
    """Whether any trial in the model had to end its learning early."""
    images_per_second: float | None
    """How fast the model would predict, if the search had a time budget and so timed networks."""


class Searcher:
    """Searches each of the cost model's development sets. None sees another's scores.

    The winners must be fitted, tested and reported when the clock's `elapsed` reaches `ends_at`.
    """

    def __init__(
        self, work: Workspace, recipe: Recipe, *, costs: CostModel, workers: Workers, ends_at: float
    ) -> None:
        self.work, self.recipe, self.costs, self.workers = work, recipe, costs, workers
        self.options, self.ends_at = recipe.optimizer, ends_at
        self.histories = [History(dev, recipe.optimizer) for dev in costs.developments]
        self.checkpoints: set[Path] = set()
        """The bulky entries that the search has added to the cache."""
        self._known_costs: dict[str, Cost] = {}
        self._recipes: dict[str, Recipe] = {}

    def run(self) -> list[Searched]:
        """Search until the optimizer or the budget ends, or the user presses Ctrl-C."""
        interrupted = False
        try:
            while any(proposals := self._next_round()):
                self._try(proposals)
        except KeyboardInterrupt:
            if not self._all_have_a_winner():
                raise
            interrupted = True
            note("Stopped. Finishing with the best so far; press Ctrl-C again to quit.")
        finally:
            self.work.clock.deadline = math.inf
        self._keep_checkpoints_of(each for history in self.histories for each in history.chosen)
        if self.options.plans_time and not (interrupted or self.options.trials):
            self._name_untried_backbones()
        return [self._finished(history, interrupted) for history in self.histories]

    def _next_round(self) -> Round:
        so_far = [
            (trial_key(self.recipe, h.dev), [(t.settings, t.status, t.loss) for t in h.trials()])
            for h in self.histories
        ]
        stored = self.work.cache.value("search", key(so_far, self.workers.count), self._propose)
        return [[Proposal(*each) for each in proposals] for proposals in stored]

    def _propose(self) -> Round:
        """Enough trials to keep the workers busy. All folds are told the same time and costs."""
        options, histories = self.options, self.histories
        self._known_costs.clear()
        if options.plans_time:  # so that the time of timing the networks is not planned with
            options.propose(self._state(histories[0], [], self.ends_at - self.work.clock.elapsed))
        left = self.ends_at - self.work.clock.elapsed
        chosen: Round = [[] for _ in histories]
        for _ in range(-(-self.workers.count // len(histories))):
            more: list[Proposal | None] = []
            for history, running in zip(histories, chosen, strict=True):
                full = len(history.records) + len(running) >= (options.most_trials() or math.inf)
                given = None if full else options.propose(self._state(history, running, left))
                more.append(Proposal(given) if isinstance(given, dict) else given)
            if not any(more) or not self._affordable(more, left, must=not any(chosen)):
                break
            for running, proposal in zip(chosen, more, strict=True):
                running += [proposal] if proposal else []
        return chosen

    def _state(self, history: History, running: Sequence[Proposal], left: float) -> Search:
        trials = history.trials() + [Trial(each, "running", stage=stage) for each, stage in running]
        rng, seed = np.random.default_rng([self.recipe.seed, 6, len(trials)]), self.recipe.seed
        cases = min(len(each.dev.cases) for each in self.histories)
        return Search(self.options.search_space(), trials, rng, seed, left, self._cost, cases)

    def _trial_recipe(self, settings: Settings) -> Recipe:
        return without_search(self.recipe, settings, dict(self.options.trial))

    def _final_recipe(self, settings: Settings) -> Recipe:
        if (name := json.dumps(settings, default=str)) not in self._recipes:
            self._recipes[name] = without_search(self.recipe, settings)
        return self._recipes[name]

    def _cost(self, settings: Settings) -> Cost:
        """The cost told to an optimizer: a trial that would make the model too slow never ends."""
        cost, least = self._estimate(settings), self.options.images_per_second
        if least and cost.trial:
            rate, so_far = self.costs.images_per_second, self._beside()
            least = min(least, rate(so_far)) if so_far else least
            if rate([self._final_recipe(settings), *so_far]) < least:
                return Cost(cost.trial, math.inf)
        return cost

    def _estimate(self, settings: Settings) -> Cost:
        if (name := json.dumps(settings, default=str)) not in self._known_costs:
            try:
                trial, final = self._trial_recipe(settings), self._final_recipe(settings)
                self._known_costs[name] = self.costs.cost(trial, final, beside=self._beside())
            except AutomedError:  # the trial fails at once, and its record says why
                self._known_costs[name] = Cost(0.0, 0.0)
        return self._known_costs[name]

    def _beside(self) -> list[Recipe]:
        """The recipes that a new trial may have to share the model with."""
        return [self._final_recipe(e) for e in self._leading() if self.options.ensemble]

    def _learning(self, settings: Settings) -> float:
        """The seconds of a trial that can be hurried."""
        is_sound = self._estimate(settings).trial > 0
        return self.costs.learning(self._trial_recipe(settings)) if is_sound else 0.0

    def _leading(self) -> list[Settings]:
        """The settings that there must be time to finish with: those chosen so far.

        One fold's choice rests on another's test labels, which must not shape a plan. So in outer
        folds a planner, or any search with a time limit, keeps time for all that it has tried.
        """
        is_timed = self.options.plans_time or self.ends_at < math.inf
        blind = is_timed and len(self.histories) > 1
        among = (history.records if blind else history.chosen for history in self.histories)
        every = [each.settings for own in among for each in own if not each.error]
        return [each for place, each in enumerate(every) if each not in every[:place]]

    def _affordable(self, proposals: Sequence[Proposal | None], left: float, must: bool) -> bool:
        if left == math.inf:
            return True
        # The first trial may give a slow model, and a planner's may have to hurry.
        cost = self._cost if self._all_have_a_winner() else self._estimate
        skippable = (1 - _LEAST_LEARNING) * self.options.plans_time
        needed = max(
            cost(s).trial
            - (skippable and skippable * self._learning(s))
            + max(cost(s).finish, self._finishing())
            for s in (each.settings for each in proposals if each)
        )
        if needed <= left or self._all_have_a_winner() or not must:
            return needed <= left
        minutes = self.options.minutes or 0
        raise TooShort(minutes, minutes * (needed + self.ends_at - left) / max(self.ends_at, 1e-9))

    def _finishing(self) -> float:
        """The seconds that the best trials so far would need, were the search to end."""
        leading = list(map(self._final_recipe, self._leading()))
        if self.options.ensemble and leading:
            return self.costs.finish(leading)
        return max((self.costs.finish([each]) for each in leading), default=0.0)

    def _try(self, proposals: Round) -> None:
        records = [
            [self._record(history, *each) for each in own]
            for history, own in zip(self.histories, proposals, strict=True)
        ]
        latest = [each for own in records for each in own]
        self._run(latest)
        late = {each.stage: each.error for each in reversed(latest) if each.out_of_time}
        for record in latest:
            self.checkpoints.update(record.checkpoints)
            if record.stage in late:  # what only some folds had time for would make plans differ
                record.error, record.rows = late[record.stage], ()
        for history, own in zip(self.histories, records, strict=True):
            history.extend(own)
        self._announce(records)
        # Finishing is priced as if every fold kept all that any has chosen.
        leading = self._leading()
        kept = (each for h in self.histories for each in h.records if each.settings in leading)
        self._keep_checkpoints_of([*latest, *kept])

    def _run(self, records: Sequence[Record]) -> None:
        """Run the trials that have a recipe, and fill in their outcomes."""
        jobs = [(each.recipe, each.dev) for each in records if each.recipe]
        fresh = any(not self.work.cache.has("search", trial_key(*job)) for job in jobs)
        is_timed = fresh and self.ends_at < math.inf
        seconds = self._set_limits([each.settings for each in records]) if is_timed else math.inf
        if fresh and self.workers.client and self.options.plans_time:
            with suppress(AutomedError, OutOfTime):  # the trial meets it again, and records it
                spread_embedding(self.work, self.workers, jobs)
        share = min(self.workers.count, len(jobs)) / max(sum(len(dev.cases) for _, dev in jobs), 1)
        shared = [(recipe, dev, seconds * min(share * len(dev.cases), 1)) for recipe, dev in jobs]
        outcomes = self.workers.map(run_trial, self.work, shared)
        for record, outcome in zip((r for r in records if r.recipe), outcomes, strict=True):
            vars(record).update(outcome)

    def _keep_checkpoints_of(self, records: Iterable[Record]) -> None:
        """Remove all other checkpoints, so that the search does not fill the disk."""
        needed = set()
        for record in records:
            if record.recipe:
                plans = EncoderPlan.for_recipe(self.work, record.recipe, record.dev)
                needed |= {record.head}.union(*(plan.checkpoints() for plan in plans))
        unused = {each for each in self.checkpoints if each.name.partition("-")[0] not in needed}
        if self.work.cache.discard_unless_shared(unused):
            self.checkpoints -= unused

    def _set_limits(self, trials: Sequence[Settings]) -> float:
        """Set the deadline for some trials. Returns the seconds that they have for learning.

        A planned trial that can hurry needs no deadline, which could only lose its work.
        """
        clock, learning = self.work.clock, list(map(self._learning, trials))
        needs_none = self.options.plans_time and all(learning)
        is_limited = self._all_have_a_winner() and not needs_none
        clock.deadline = self.ends_at - self._finishing() if is_limited else math.inf
        if not all(learning):
            return math.inf
        rest = (sum(self._estimate(s)) - own for s, own in zip(trials, learning, strict=True))
        return _MOST_FOR_LEARNING * (self.ends_at - max(*rest, self._finishing()) - clock.elapsed)

    def _record(self, history: History, settings: Settings, stage: str) -> Record:
        try:
            return Record(settings, stage, self._trial_recipe(settings), history.dev)
        except AutomedError as error:
            return Record(settings, stage, None, history.dev, error=str(error))

    def _all_have_a_winner(self) -> bool:
        return all(history.best for history in self.histories)

    def _announce(self, records: Sequence[Sequence[Record]]) -> None:
        """The trials of the first development set, with the time of their twins in the others."""
        metric, before = self.options.metric, len(self.histories[0].records)
        for place, record in enumerate(records[0]):
            result = f"failed: {record.error}".rstrip(".")
            if not record.error:
                score = record.score(metric)
                result = f"{metric} {score:.4f} on {len(record.rows)} development cases"
            result += ", cut short to end in time" * record.cut_short
            took = duration(sum(each.seconds for own in records for each in own[place : place + 1]))
            number = before - len(records[0]) + place + 1
            tried = self.options.search_space().in_brief(record.settings)
            note(f"Trial {number} ({took}): {result}. {tried}")

    def _name_untried_backbones(self) -> None:
        space = self.options.search_space()
        tried = [each.settings.get("backbone") for each in self.histories[0].records]
        offered = (space["backbone"].choices or ()) if "backbone" in space else ()
        tried.append(getattr(self.options, "fallback", None))
        if left := [space.in_brief({"backbone": each}) for each in offered if each not in tried]:
            note(f"Not tried, for lack of time, of cases or of room to gain: {'; '.join(left)}.")

    def _finished(self, history: History, interrupted: bool) -> Searched:
        if not history.best:
            records = history.records
            cause = records[-1].error if records else "the optimizer proposed nothing."
            raise AutomedError(f"All {len(records)} trials failed. The last: {cause}")
        exhibits = self.options.exhibits(self._state(history, [], math.inf))
        members = [self._final_recipe(each.settings) for each in history.chosen]
        best = Recipe.averaging(list(history.chosen.values()), members)
        rate = self.costs.images_per_second(members) if self.ends_at < math.inf else None
        return Searched(
            best,
            history.table(),
            exhibits,
            interrupted=interrupted,
            cut_short=any(each.cut_short for each in history.chosen),
            images_per_second=rate and float(f"{rate:.2g}"),
        )
