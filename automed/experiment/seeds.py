"""The results kept for each seed: its models' scores, and the classes that they never call."""

from collections.abc import Mapping, Sequence

import numpy as np

from automed.cohort.cases import Case
from automed.evaluation.results import Repeats, SeedResults, Spread
from automed.experiment.evaluate import Evaluated, pooled
from automed.ingest.manifest import Finding
from automed.targets.base import Target
from automed.targets.predictions import Predictions


def seed_results(evaluated: Evaluated, cases: Sequence[Case]) -> SeedResults:
    """One seed's headline scores. Under cross-validation, development scores are folds' means."""
    target, tested = evaluated.by_split[0].model.target, evaluated.tested
    lacking = {
        name
        for each in evaluated.outcomes
        for name in never_called(target, each.fitted.out_of_fold)
    }
    return {
        "seed": tested[0].recipe.seed,
        "test": target.scorer.values(pooled(evaluated.by_split, cases)[1], target.scorer.headline),
        "development": {
            name: float(np.mean([each.fitted.development[name] for each in tested]))
            for name in target.scorer.headline
            if name in tested[0].fitted.development
        },
        "never_called": [name for name in target.classes if name in lacking],
    }


def over_seeds(runs: Sequence[SeedResults]) -> Repeats:
    """Each seed's scores, and how each test score varies between them."""
    if len(runs) < 2:
        return {}
    values = {name: np.array([run["test"][name] for run in runs]) for name in runs[0]["test"]}
    spread: dict[str, Spread] = {
        name: {"mean": each.mean(), "sd": each.std(ddof=1), "min": each.min(), "max": each.max()}
        for name, each in values.items()
    }
    return {"seeds": {"runs": list(runs), "spread": spread}}


def never_called(target: Target, predictions: Predictions) -> list[str]:
    """The classes, labels or grades that some cases have, and that are predicted for none."""
    called = target.counts(predictions.predicted)
    return [name for name, n in target.counts(predictions.labels).items() if n and not called[name]]


def never_called_findings(own: Evaluated, variants: Mapping[str, Evaluated]) -> list[Finding]:
    """A finding for the recipe, and for each variant, that never calls some class with any seed."""
    named = {"The recipe": own} | {f'The variant "{name}"': its for name, its in variants.items()}
    findings = []
    for subject, evaluated in named.items():
        if failed := [run for run in evaluated.seeds if run["never_called"]]:
            names = dict.fromkeys(f'"{name}"' for run in failed for name in run["never_called"])
            seeds = ", ".join(str(run["seed"]) for run in failed)
            which = f", with seed{'s' * (len(failed) > 1)} {seeds}" * (len(evaluated.seeds) > 1)
            message = (
                f"{subject} never calls {' or '.join(names)} on development "
                f"cases{which}. Either its training collapsed, or there are too few such cases to "
                "learn from. Try more epochs, a lower learning rate or train.balance = true, or "
                "add cases."
            )
            findings.append(Finding("never_called", message))
    return findings
