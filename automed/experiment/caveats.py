"""The findings that only training brings to light."""

from collections.abc import Iterator, Mapping

import numpy as np

from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import Evaluated
from automed.imaging.reading import read_sample
from automed.ingest.manifest import Finding

_CUT_SHORT = (
    "A network learnt for fewer steps than planned, so as to end in time. best.toml has the full "
    "plan, and so gives another model. To avoid this, give more minutes."
)


def caveats(cohort: Cohort, own: Evaluated, variants: Mapping[str, Evaluated]) -> Iterator[Finding]:
    """Findings of skipped slices, of classes that are never called, and of hurried training."""
    yield from _skipped_slices(cohort, own)
    yield from _never_called("The recipe", own)
    for name, variant in variants.items():
        yield from _never_called(f'The variant "{name}"', variant)
    if any(outcome.cut_short for outcome in own.outcomes):
        yield Finding("cut_short", _CUT_SHORT)


def _skipped_slices(cohort: Cohort, evaluated: Evaluated) -> list[Finding]:
    options = [outcome.recipe.preprocess for outcome in evaluated.outcomes]
    fewest = min((each.slices for each in options if each.slices != "all"), default=np.inf)
    depths = cohort.thumbnails.shapes[:, 3]
    deep = np.flatnonzero(depths > fewest)
    if not len(deep):
        return []
    typical = deep[np.argsort(depths[deep])[len(deep) // 2]]
    one = options[0].model_copy(update={"slices": 1})
    spacing = read_sample(cohort.manifest.samples[typical], one).spacing
    step = depths[typical] / fewest
    apart = f"{step:.2g} slices" + (f", or {step * spacing:.2g} mm," if spacing else "")
    message = (
        f"Only {fewest} slices stand for each of {len(deep)} volumes. In a typical one they lie "
        f"{apart} apart, so a smaller lesion can go unseen. To see every slice, set "
        'preprocess.slices = "all", and give a search more minutes.'
    )
    return [Finding("slices", message)]


def _never_called(subject: str, evaluated: Evaluated) -> list[Finding]:
    if not (failed := [run for run in evaluated.seeds if run["never_called"]]):
        return []
    names = dict.fromkeys(f'"{name}"' for run in failed for name in run["never_called"])
    seeds = ", ".join(str(run["seed"]) for run in failed)
    which = f", with seed{'s' * (len(failed) > 1)} {seeds}" * (len(evaluated.seeds) > 1)
    message = (
        f"{subject} never calls {' or '.join(names)} on development cases{which}. Either its "
        "training collapsed, or there are too few such cases to learn from. Try more epochs, a "
        "lower learning rate or train.balance = true, or add cases."
    )
    return [Finding("never_called", message)]
