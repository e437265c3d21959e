"""An experiment from beginning to end."""

import math
from dataclasses import replace
from pathlib import Path

from automed.auditing.variables import unseen_categories
from automed.cache.workspace import Workspace
from automed.encoders.devices import threads
from automed.experiment.ablations import ablations, measure_lesions
from automed.experiment.caveats import caveats
from automed.experiment.evaluate import Evaluated, cost_model, evaluate, seed_results
from automed.experiment.preparation import Prepared, prepare
from automed.experiment.recording import write_run
from automed.experiment.results import Tested
from automed.experiment.run_folder import drafted, keep_out_of_images
from automed.ingest.manifest import Finding
from automed.pipeline.segmentation import planned
from automed.process.clock import Clock
from automed.process.machine import cores
from automed.process.progress import duration, note
from automed.recipe.loading import Experiment
from automed.search.workers import Workers, connect, spread

_LONG_SECONDS = 60
_CHOSEN_ON_THESE_CASES = Finding(
    "chosen_on_test",
    "This recipe was chosen on these very cases, so its score is too high. Quote the score of the "
    "search that chose it, which chose anew in each fold.",
)


def run_experiment(
    experiment: Experiment, folder: Path, *, clock: Clock, scheduler: str | None, local: int | None
) -> None:
    """Run the recipe and its variants, and write the run's folder."""
    work, recipe = Workspace(clock=clock), experiment.recipe
    with work.opened(), threads(cores()), connect(scheduler, local) as workers:
        prepared = prepare(work, experiment, for_training=True)
        cohort, cases, splits = prepared.cohort, prepared.cohort.cases, prepared.splits
        keep_out_of_images(folder, cohort.manifest.samples)
        note(prepared.in_words(recipe))
        findings, shortcuts = cohort.audit(work, recipe, splits.final.by_image(cases))
        findings += splits.findings
        findings += unseen_categories(
            cohort.variables.readers, [(s.development.cases, s.test) for s in prepared.tested]
        )
        measured, unused = measure_lesions(work, () if cohort.masks else cases, recipe.preprocess)
        findings += unused
        if recipe.chosen_on and recipe.chosen_on == cohort.digest:
            findings.append(_CHOSEN_ON_THESE_CASES)
        for finding in findings:
            note(f"{finding.kind}: {finding.message}")
        if not (recipe.optimizer.minutes or cohort.masks):
            seconds = _estimate(work, prepared)
            if seconds > _LONG_SECONDS:
                note(_estimate_in_words(seconds, recipe.quick))
        with clock.step("download"):
            for backbone in [] if cohort.masks else experiment.backbones():  # a decoder does so
                backbone.download()
        own, *others = _evaluate_all(work, prepared, workers)
        variants = dict(zip(experiment.variants, others, strict=True))
        variants = ablations(work, own, prepared.tested, measured) | variants
        findings += caveats(cohort, own, variants)
        tested = Tested(
            cohort,
            recipe,
            splits,
            own=own,
            findings=findings,
            shortcuts=shortcuts,
            variants=variants,
        )
        with drafted(folder) as draft:
            write_run(work, draft, experiment, prepared=prepared, tested=tested)


def dry_run(experiment: Experiment) -> str:
    """A run's plan, as text. It reads the data and times a few steps, but downloads no backbone."""
    work, recipe = Workspace(), experiment.recipe
    with work.opened(), threads(cores()):
        prepared = prepare(work, experiment, for_training=False)
        if prepared.cohort.masks:
            own, minutes = prepared.experiment.recipe, recipe.optimizer.minutes
            plan = planned(own, prepared.development, 60 * (minutes or math.inf))
            estimate = plan.decoder.in_brief() + " The time will set the counts." * bool(minutes)
        else:
            estimate = _estimate_in_words(_estimate(work, prepared), recipe.quick)
    lines = f"{prepared.in_words(recipe)}\n{estimate}".splitlines()
    return experiment.toml() + "".join(f"\n# {line}" for line in lines)


def _evaluate_all(work: Workspace, prepared: Prepared, workers: Workers) -> list[Evaluated]:
    """The recipe, then its variants, with each seed. Any that fill time share it equally."""
    experiment, segments = prepared.experiment, bool(prepared.cohort.masks)
    named = {"the recipe": experiment.recipe}
    named |= {f"variant {name}": each for name, each in experiment.variants.items()}
    runs = [(name, each) for name, recipe in named.items() for each in recipe.repeats]
    jobs = [(*run, prepared.tested if n else prepared.sealed) for n, run in enumerate(runs)]
    workers.check(work, list(named.values()), prepared.development)
    plain = [(r, s.development) for _, r, its in jobs if not r.optimizer.searches for s in its]
    spread(work, workers, () if segments else plain)
    evaluations: dict[str, Evaluated] = {}
    for number, (name, recipe, splits) in enumerate(jobs):
        if len(jobs) > 1:
            note(f"Running {name}" + f", with seed {recipe.seed}" * (named[name].seeds > 1))
        now, budget = work.clock.elapsed, 60 * (recipe.optimizer.minutes or math.inf)
        to_come = sum(each.optimizer.searches or segments for _, each, _ in jobs[number:])
        ends_at = now + (budget - now) / max(to_come, 1)
        by_site = () if number else prepared.left_out
        latest = evaluate(work, recipe, splits, workers=workers, ends_at=ends_at, left_out=by_site)
        first = evaluations.get(name, latest)  # of later seeds, no model is kept
        seeds = [*first.seeds, seed_results(latest, prepared.cohort.cases)]
        evaluations[name] = replace(first, seeds=seeds)
    return list(evaluations.values())


def _estimate(work: Workspace, prepared: Prepared) -> float:
    experiment = prepared.experiment
    costs = cost_model(work, [*prepared.sealed, *prepared.left_out])
    return sum(
        costs.whole(each)
        for recipe in (experiment.recipe, *experiment.variants.values())
        # Every seed finds the same frozen features.
        for each in (recipe.repeats if recipe.trains or recipe.optimizer.searches else [recipe])
    )


def _estimate_in_words(seconds: float, quick: str | None) -> str:
    words = f"Estimated time on this machine: {duration(seconds)}, plus selection and classifiers."
    if quick:
        words += f"\nThere is a quick recipe: automed run {quick}"
    return words
