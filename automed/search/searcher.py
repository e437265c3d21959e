"""The search: an optimizer proposes, and this runs, records and resumes the trials.

Proposals are cached by the history that led to them, and trials by their content. So a search that
is run again replays itself, as far as it had come.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.encoders.learning import Learner
from automed.errors import AutomedError, TooShort
from automed.pipeline.development import Development
from automed.pipeline.fit import learners_for
from automed.plugin.exhibits import Exhibit
from automed.plugin.optimizer import Cost, Proposal, Search, Trial
from automed.plugin.options import describe
from automed.plugin.space import Settings
from automed.progress import duration, note
from automed.recipe.loading import without_search
from automed.recipe.schema import Recipe
from automed.search.cost_model import CostModel
from automed.search.trials import Record, attempt, common_rows, trial_key, winner
from automed.search.workers import Workers


@dataclass(frozen=True)
class Searched:
    """A finished search."""

    best: Recipe
    """The winner, as a recipe with no search."""
    trials: pa.Table
    exhibits: Sequence[Exhibit]
    interrupted: bool


@dataclass
class Searcher:
    """One search over the development rows."""

    work: Workspace
    recipe: Recipe
    dev: Development
    estimator: CostModel
    workers: Workers
    ends_at: float = math.inf
    """The clock's `elapsed` by which the winner must be fitted, tested and reported."""
    records: list[Record] = field(default_factory=list)
    _checkpoints: dict[Path, Record] = field(default_factory=dict)

    def run(self) -> Searched:
        """Search until the optimizer or the budget ends, or the user presses Ctrl-C."""
        interrupted = False
        try:
            while proposals := self._proposals():
                self._try(proposals)
        except KeyboardInterrupt:
            if not self._winner():
                raise
            interrupted = True
            note("Stopped. Finishing with the best so far; press Ctrl-C again to quit.")
        finally:
            self.work.clock.deadline = math.inf
        best = self._winner()
        if not best:
            cause = self.records[-1].error if self.records else "the optimizer proposed nothing."
            raise AutomedError(f"All {len(self.records)} trials failed. The last: {cause}")
        self._discard_checkpoints(but=[best])
        exhibits = self.recipe.optimizer.exhibits(self._state([]))
        final = without_search(self.recipe, best.settings)
        return Searched(final, self._table(best), exhibits, interrupted)

    def _proposals(self) -> list[Proposal]:
        history = [(t.settings, t.status, t.loss) for t in self._state([]).history]
        name = key(trial_key(self.recipe, self.dev), history, self.workers.count)
        return [Proposal(*each) for each in self.work.cache.value("search", name, self._propose)]

    def _propose(self) -> list[Proposal]:
        """A trial for each worker."""
        options = self.recipe.optimizer
        proposals: list[Proposal] = []
        room = min(self.workers.count, (options.most_trials() or math.inf) - len(self.records))
        while len(proposals) < room:
            given = options.propose(self._state(proposals))
            proposal = Proposal(given) if isinstance(given, dict) else given
            if proposal is None or not self._affordable(proposal.settings, first=not proposals):
                break
            proposals.append(proposal)
        return proposals

    def _state(self, running: Sequence[Proposal]) -> Search:
        options, rows, history = self.recipe.optimizer, common_rows(self.records), []
        for each in self.records:
            if each.error:
                history.append(
                    Trial(each.settings, "failed", seconds=each.seconds, stage=each.stage)
                )
            else:
                losses = each.losses(self.dev, rows, options.metric)
                history.append(Trial(each.settings, "done", *losses, each.seconds, each.stage))
        history += [Trial(settings, "running", stage=stage) for settings, stage in running]
        rng = np.random.default_rng([self.recipe.seed, 6, len(history)])
        left = self.ends_at - self.work.clock.elapsed
        return Search(options.search_space(), history, rng, self.recipe.seed, left, self._cost)

    def _trial_recipe(self, settings: Settings) -> Recipe:
        return without_search(self.recipe, settings, dict(self.recipe.optimizer.trial))

    def _cost(self, settings: Settings) -> Cost:
        try:
            trial, final = self._trial_recipe(settings), without_search(self.recipe, settings)
            return self.estimator.cost(trial, final)
        except AutomedError:  # the trial fails at once, and its record says why
            return Cost(0.0, 0.0)

    def _affordable(self, settings: Settings, first: bool) -> bool:
        if self.ends_at == math.inf:
            return True
        needed = sum(self._cost(settings)) + self.work.clock.elapsed
        if needed <= self.ends_at or self._winner() or not first:
            return needed <= self.ends_at
        minutes = self.recipe.optimizer.minutes or 0
        raise TooShort(minutes, minutes * needed / max(self.ends_at, 1e-9))

    def _try(self, proposals: Sequence[Proposal]) -> None:
        records = []
        for settings, stage in proposals:
            try:
                records.append(Record(settings, stage, self._trial_recipe(settings)))
            except AutomedError as error:
                records.append(Record(settings, stage, None, error=str(error)))
        recipes = [each.recipe for each in records if each.recipe]
        best = self._winner()
        fresh = any(not self.work.cache.has("search", trial_key(r, self.dev)) for r in recipes)
        if best and fresh and self.ends_at < math.inf:
            self.work.clock.deadline = self.ends_at - self._cost(best.settings).finish
        outcomes = iter(self.workers.map(attempt, self.work, [(r, self.dev) for r in recipes]))
        for record in records:
            if record.recipe:
                record = replace(record, **next(outcomes))
            self.records.append(record)
            self._checkpoints |= dict.fromkeys(record.checkpoints, record)
            self._announce(record)
        self._discard_checkpoints(but=[*self.records[-len(records) :], self._winner()])

    def _winner(self) -> Record | None:
        return winner(self.records, self.dev, self.recipe)

    def _discard_checkpoints(self, but: Sequence[Record | None]) -> None:
        """Remove the weights that this search made, except those that some trials rest on."""

        def learners(record: Record | None) -> list[Learner]:
            recipe = record.recipe if record else None
            return learners_for(self.work, recipe, self.dev) if recipe else []

        if self.work.cache.is_shared():
            return
        kept = [learner for record in but for learner in learners(record)]
        needed = {name for e in kept for name in (e.pretraining_key, e.training_key, e.front_key)}
        for entry, maker in list(self._checkpoints.items()):
            names = {entry.name}
            if entry.parent.name == "activations":
                names = {learner.front_key for learner in learners(maker)}
            if not names & needed:
                self.work.cache.discard(entry)
                del self._checkpoints[entry]

    def _announce(self, record: Record) -> None:
        metric = self.recipe.optimizer.metric
        if record.error:
            result = f"failed: {record.error}"
        else:
            score = record.scores(self.dev, np.sort(record.rows))[metric]
            result = f"{metric} {score:.4f} on {len(record.rows)} development rows"
        took = duration(record.seconds)
        note(f"Trial {len(self.records)} ({took}): {result}. {describe(record.settings)}")

    def _table(self, best: Record) -> pa.Table:
        history, metric = self._state([]).history, self.recipe.optimizer.metric
        rows = []
        for number, (record, trial) in enumerate(zip(self.records, history, strict=True), 1):
            own = {} if record.error else record.scores(self.dev, np.sort(record.rows))
            rows.append({
                "trial": number,
                "stage": record.stage,
                "status": trial.status,
                "best": record is best,
                "loss": None if record.error else trial.loss,
                "metric": metric,
                "score": own.get(metric),
                "rows": len(record.rows),
                "seconds": record.seconds,
                "error": record.error,
                "summary": describe(record.settings),
                "settings": json.dumps(record.settings),
            })  # fmt: skip
        table = pa.Table.from_pylist(rows)
        for name in dict.fromkeys(name for each in self.records for name in each.settings):
            values = [each.settings.get(name) for each in self.records]
            kinds = {type(value) for value in values if value is not None}
            if not (kinds <= {int, float} or kinds in ({str}, {bool})):
                values = [value if value is None else json.dumps(value) for value in values]
            table = table.append_column(name, pa.array(values))
        return table
