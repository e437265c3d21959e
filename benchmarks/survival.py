"""The scores of a time to an event on drawn data: beside scikit-survival's, and their coverage.

python benchmarks/survival.py [--studies 1000]

The comparison runs if scikit-survival is installed, which automed itself does not use.
"""

import argparse
from importlib.util import find_spec

import numpy as np

from automed.evaluation import intervals
from automed.evaluation.scores import score
from automed.recipe.schema import Evaluation
from automed.targets.predictions import Predictions
from automed.targets.resampling import Resample
from automed.targets.survival import Survival

HORIZON, BASE_HAZARD = 6.0, 0.06
TARGET = Survival(horizons=(HORIZON,))
AT_THE_HORIZON = ("auc", "brier", "observed_to_expected")
STUDIES = {
    "40 patients, half censored": {"patients": 40, "effect": 0.8, "censoring": 0.06},
    "100 patients, three quarters censored": {"patients": 100, "effect": 0.8, "censoring": 0.2},
    "100 patients, a strong model": {"patients": 100, "effect": 2.5, "censoring": 0.06},
    "100 patients, no skill": {"patients": 100, "effect": 0.0, "censoring": 0.06},
    "60 patients of three cases": {"patients": 60, "effect": 0.8, "censoring": 0.06, "cases": 3},
    "400 patients, three quarters censored": {"patients": 400, "effect": 0.8, "censoring": 0.2},
}


def draw(rng, *, patients, effect, censoring, cases=1):
    """Times in whole months and risks to one decimal, so that both have many ties."""
    hidden, groups = rng.normal(size=patients), np.arange(patients).repeat(cases)
    event = np.ceil(rng.exponential(1 / BASE_HAZARD / np.exp(effect * hidden)))
    lost = np.ceil(rng.exponential(1 / censoring, patients))
    labels = np.c_[np.minimum(event, lost), event <= lost][groups]
    risks = (hidden[groups] + 0.3 * rng.normal(size=len(groups))).round(1)
    free = np.exp(-BASE_HAZARD * HORIZON * np.exp(0.9 * effect * risks))
    return Predictions(labels, np.c_[risks, free], np.zeros(len(groups), int), groups)


def values(predictions):
    once = TARGET.scorer.measure_all(predictions, Resample.once(predictions.groups), Evaluation())
    once |= once["horizons"][0]
    return {name: float(once[name][0]) for name in ("c_index", "uno_c", *AT_THE_HORIZON)}


def of_scikit_survival(predictions):
    """Censored times are put a moment later, since such a case outlives that day's events."""
    from sksurv import metrics, util

    (times, events), (risks, free) = predictions.labels.T, predictions.outputs.T
    later, until = util.Surv.from_arrays(events > 0, times + 0.5 * (events == 0)), HORIZON + 0.25
    return {
        "c_index": metrics.concordance_index_censored(events > 0, times, risks)[0],
        "uno_c": metrics.concordance_index_ipcw(later, later, risks, tau=until)[0],
        "auc": metrics.cumulative_dynamic_auc(later, later, risks, [until])[1],
        "brier": metrics.brier_score(later, later, free, [until])[1][0],
    }


def coverage(options, count):
    rng = np.random.default_rng(0)
    truth, held = values(draw(rng, **options | {"patients": 200_000})), []
    for seed in range(count):
        test = score(TARGET, draw(rng, **options), seed=seed, options=Evaluation())
        found = test["horizons"][0] | test
        held.append([found[n]["low"] <= true <= found[n]["high"] for n, true in truth.items()])
    return dict(zip(truth, np.mean(held, axis=0), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    count, intervals.DRAWS = parser.parse_args().studies, 1000
    for name, options in STUDIES.items():
        shares = ", ".join(f"{n} {share:.1%}" for n, share in coverage(options, count).items())
        print(f"{name}: {shares}", flush=True)
        if find_spec("sksurv"):
            drawn = [draw(np.random.default_rng(seed), **options) for seed in range(20)]
            pairs = [(values(each), of_scikit_survival(each)) for each in drawn]
            gap = max(abs(ours[n] - theirs[n]) for ours, theirs in pairs for n in theirs)
            print(f"  furthest from scikit-survival in 20 studies: {gap:.1g}")


if __name__ == "__main__":
    main()
