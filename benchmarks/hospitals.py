"""A model at another hospital: the warning of a shift, and what `automed adapt` gains.

python benchmarks/hospitals.py FOLDER CT [--minutes 2] [--development] [--out runs/hospitals]

FOLDER holds the tables splits/SET.csv, and CT is the folder of sars-cov-2-ct. Each site gets a
model from `automed fit`, which is then taken to the other site of its task. Local cases come from
that site's development cases, and every score is of its test cases. With `--development` the
scores are of the remaining development cases instead: choose settings by those alone.
"""

import argparse
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import automed
from automed.cache.workspace import Workspace
from automed.experiment.adapting import adapter_for
from automed.experiment.data_settings import NewData
from automed.experiment.external import SETTABLE, validate_externally
from automed.model.shift import Profile, shift_warning
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from suite import fit

PAIRS = [("shenzhen", "montgomery"), ("sars-cov-2-ct", "paper-ct")]
DRAWS, LOCAL_CASES, BATCHES, BATCH = 20, 40, 400, 30


def table_of(site, options):
    """The site's images, with their parts."""
    file = options.out / "tables" / site / "labels.csv"
    file.parent.mkdir(parents=True, exist_ok=True)
    if site == "sars-cov-2-ct":  # whose patients are estimated, and whose split is drawn
        paths = sorted(options.ct.resolve().rglob("*.jpg"))
        labels = ["covid" if each.parent.name == "COVID" else "other" for each in paths]
        rows = pd.DataFrame({"path": paths, "label": labels})
    else:
        source = options.folder / "splits" / f"{site if 'ct' in site else 'tuberculosis'}.csv"
        rows = pd.read_csv(source, dtype=str)
        rows = rows[rows["site"] == site] if "site" in rows else rows
        rows = rows[["path", "label", "patient", "split"]].assign(
            path=[os.path.abspath(source.parent / each) for each in rows["path"]],  # noqa: PTH100
            label=rows["label"].where(rows["label"].isin(["covid", "tuberculosis"]), "other"),
        )
    rows.to_csv(file, index=False)
    return file


def trained(site, options):
    table, folder = table_of(site, options), options.out / site
    if not folder.exists():
        settings = {"data.source": table, "split.test": 0.3}
        settings["data.positive"] = "covid" if "ct" in site else "tuberculosis"
        fit(settings, options.minutes, folder, cache={}, extra=[])
    return automed.Result(folder)


class Visit:
    """One site's model, on those of a site's cases that it was not trained on."""

    def __init__(self, run, host, options):
        predictor, work = automed.load(run), Workspace()
        settings = {"data.source": options.out / "tables" / host.folder.name / "labels.csv"}
        new = NewData.of(predictor.model, settings, only=SETTABLE)
        with work.opened():
            external = validate_externally(
                work, predictor.saved, predictor.model, new, folder=options.out
            )
            self.adapter = adapter_for(work, external, Evaluation())
        self.profile, splits = external.profile, host.splits.to_pandas().set_index("path")
        own = splits.loc[[case.path for case in self.profile.cases]]
        self.is_test, self.groups = (own["part"] == "test").to_numpy(), own["group"].to_numpy()

    def warned(self, rng, *, whole_patients):
        """The share of batches that get the warning, though their patients are not given."""
        rows, count = np.flatnonzero(self.is_test), 0
        for _ in range(BATCHES):
            order = rng.permutation(self.groups.max() + 1)[self.groups[rows]]
            some = (rows[order.argsort()] if whole_patients else rng.permutation(rows))[:BATCH]
            cases = [self.profile.cases[at] for at in some]
            cases = [replace(c, samples=(replace(c.samples[0], patient=None),)) for c in cases]
            arrays = (each[some] for each in list(vars(self.profile).values())[1:])
            count += bool(shift_warning(self.adapter.model, Profile(cases, *arrays)))
        return count / BATCHES

    def adapted(self, rng, *, local, scored):
        """The mean balanced accuracy before and after, and how often each way was chosen."""
        scores, ways = [], Counter()
        for _ in range(DRAWS):
            drawn = np.sort(rng.permutation(np.flatnonzero(local))[:LOCAL_CASES])
            rest = np.flatnonzero(scored & ~np.isin(self.groups, self.groups[drawn]))
            ways[way := self.adapter.choose(drawn)] += 1
            models = self.adapter.model, self.adapter.fitted(way, drawn)
            scores.append([self.balanced_accuracy(model, rest) for model in models])
        return *np.mean(scores, axis=0), dict(ways)

    def balanced_accuracy(self, model, rows):
        outputs = self.adapter.outputs(model, rows)
        calls = model.calibration.decide(outputs)
        said = Predictions(self.adapter.labels[rows], outputs, calls, self.groups[rows])
        return model.target.scorer.values(said, ["balanced_accuracy"])["balanced_accuracy"]


def measure(run, host, options):
    rng, away, home = np.random.default_rng(0), Visit(run, host, options), Visit(run, run, options)
    scored = ~away.is_test if options.development else away.is_test
    before, after, ways = away.adapted(rng, local=~away.is_test, scored=scored)
    whole = host.test["balanced_accuracy"]["value"]
    whole = host.results["development"]["balanced_accuracy"] if options.development else whole
    print(f"{run.folder.name} to {host.folder.name}")
    print(f"  before {before:.1%}, after {after:.1%}, the host's own model {whole:.1%}: {ways}")
    print(f"  share of the gap closed: {(after - before) / (whole - before):.0%}")
    if options.development:
        return
    for name, visit in (("at the host", away), ("at home", home)):
        rates = (visit.warned(rng, whole_patients=each) for each in (False, True))
        print("  warned {}: {:.1%} of batches, {:.1%} by whole patients".format(name, *rates))
    if home.is_test.sum() >= 2 * LOCAL_CASES:
        # Half of the patients give the local cases, so that the others are left to be scored.
        local = home.is_test & (rng.permutation(home.groups.max() + 1)[home.groups] % 2 == 0)
        before, after, ways = home.adapted(rng, local=local, scored=home.is_test)
        print(f"  adapted at home: before {before:.1%}, after {after:.1%}: {ways}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("ct", type=Path)
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/hospitals"))
    options = parser.parse_args()
    for pair in PAIRS:
        runs = [trained(site, options) for site in pair]
        for run, host in (runs, runs[::-1]):
            measure(run, host, options)


if __name__ == "__main__":
    main()
