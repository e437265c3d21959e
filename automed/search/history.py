"""The trials of one development set: as an optimizer sees them, and as a table."""

import json
from dataclasses import dataclass, field

import pyarrow as pa

from automed.cohort.development import Development
from automed.plugin.optimizer import Optimizer, Trial
from automed.search.ensembling import Weights, choose_ensemble
from automed.search.ranking import common_rows, winner
from automed.search.trials import Record


@dataclass
class History:
    """The trials on one development set."""

    dev: Development
    options: Optimizer
    records: list[Record] = field(default_factory=list)
    chosen: Weights = field(default_factory=dict)
    """The trials that the model would be made of, were the search to end."""

    @property
    def best(self) -> Record | None:
        """The winner or, in an ensemble, the heaviest member."""
        return next(iter(self.chosen), None)

    def extend(self, records: list[Record]) -> None:
        """Add trials that have ended. One that has left an ensemble never joins it again, so no
        time or disk need be kept for it."""
        self.records += records
        if not self.options.ensemble:
            self.chosen = dict.fromkeys(filter(None, [winner(self.records, self.options)]), 1.0)
        elif sound := [each for each in records if not each.error]:
            self.chosen = choose_ensemble([*self.chosen, *sound], self.options.metric)

    def trials(self) -> list[Trial]:
        """The records, with losses on the cases that all of them scored."""
        rows, metric = common_rows(self.records), self.options.metric
        return [
            Trial(each.settings, "failed", seconds=each.seconds, stage=each.stage)
            if each.error
            else Trial(each.settings, "done", *each.losses(rows, metric), each.seconds, each.stage)
            for each in self.records
        ]

    def table(self) -> pa.Table:
        """trials.parquet."""
        metric, rows = self.options.metric, []
        for number, (record, trial) in enumerate(zip(self.records, self.trials(), strict=True), 1):
            rows.append({
                "trial": number,
                "stage": record.stage,
                "status": trial.status,
                "best": record is self.best,
                "weight": self.chosen.get(record, 0.0),
                "loss": None if record.error else trial.loss,
                "metric": metric,
                "score": None if record.error else record.score(metric),
                "rows": len(record.rows),
                "seconds": record.seconds,
                "cut_short": record.cut_short,
                "error": record.error,
                "summary": self.options.search_space().in_brief(record.settings),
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
