"""An experiment from beginning to end."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from automed.api.result import Result
from automed.auditing.findings import with_look_alike_in
from automed.cache.decoding import PixelStore
from automed.cache.workspace import Workspace
from automed.clock import Clock
from automed.data.splitting import Split, given_test, split_cohort
from automed.encoders.devices import Runtime, threads
from automed.errors import AutomedError, TooShort
from automed.evaluation import scoring
from automed.evaluation.subgroups import reportable_columns
from automed.experiment.cohort import Cohort
from automed.experiment.evaluate import Job, Outcome, execute, pooled
from automed.experiment.recording import Tested
from automed.experiment.run_folder import drafted, keep_out_of_images
from automed.experiment.sealing import development_of
from automed.machine import cores
from automed.progress import duration, note
from automed.recipe.loading import Experiment
from automed.report.content import Content
from automed.search.cost_model import CostModel
from automed.search.workers import connect
from automed.targets.classes.positive import positive_class
from automed.targets.tasks import target_of

_MOST_SIZES_AT_ONCE = 4
_LONG_SECONDS = 60


def run_experiment(
    experiment: Experiment, folder: Path, clock: Clock, scheduler: str | None, local: int | None
) -> Result:
    """Run the recipe and its variants, and write the run's folder."""
    work, recipe = Workspace(clock=clock), experiment.recipe
    with (
        work.opened(),
        threads(cores()),
        connect(scheduler, local) as workers,
        tempfile.TemporaryDirectory(prefix="automed-") as scratch,
    ):
        cohort, jobs = _prepare(work, experiment, for_training=True)
        keep_out_of_images(folder, cohort.dataset.samples)
        note(_split_in_words(cohort, jobs))
        if not recipe.optimizer.minutes:
            seconds = _estimate(work, jobs)
            if seconds > _LONG_SECONDS:
                note(_estimate_in_words(seconds, recipe.quick))
        with clock.step("download"):
            parts = (part for each in experiment.possibilities() for part in each.backbone.parts())
            for part in {repr(part): part for part in parts}.values():
                part.download()
        findings, shortcuts = cohort.audit(work, recipe.split, jobs[0].split)
        positive = positive_class(cohort.dataset.classes, recipe.data.positive)
        outcomes = execute(work, cohort, jobs, positive, workers, Path(scratch))
        own = [each for each in outcomes if each.job.name is None]
        rows, predictions = pooled(own, cohort)
        split = jobs[0].split
        if recipe.split.test == "kfold":
            split = Split(split.groups, np.full(len(rows), "test", object))
        models = [(each.model(), each.job.test_rows) for each in own if each.verdicts]
        tested = Tested(work, cohort, split, rows, predictions, models, findings, shortcuts)
        with drafted(folder) as draft:
            _record(draft, experiment, tested, outcomes)
    return Result(folder)


def rehearse(experiment: Experiment) -> str:
    """What a run would do. It reads the data and times a few steps, but downloads no weights."""
    work = Workspace()
    with work.opened(), threads(cores()):
        cohort, jobs = _prepare(work, experiment, for_training=False)
        estimate = _estimate_in_words(_estimate(work, jobs), experiment.recipe.quick)
    lines = f"{_split_in_words(cohort, jobs)}\n{estimate}".splitlines()
    return experiment.toml() + "".join(f"\n# {line}" for line in lines)


def _prepare(
    work: Workspace, experiment: Experiment, for_training: bool
) -> tuple[Cohort, list[Job]]:
    """Read and divide the data, and refuse all that can be refused before training."""
    recipe = experiment.recipe
    recipes = [(None, recipe), *experiment.variants.items()]
    possible = list(experiment.possibilities())
    stores = [
        PixelStore(work.cache, p.size, r.preprocess) for r in possible for p in r.backbone.parts()
    ]
    few = len({each.name for each in stores}) <= _MOST_SIZES_AT_ONCE

    def watch(seconds_of_reading: float, images: int) -> None:
        minutes = (work.clock.elapsed + seconds_of_reading) / 60
        if recipe.optimizer.minutes and minutes > recipe.optimizer.minutes:
            raise TooShort(recipe.optimizer.minutes, minutes + _least_minutes_to_fit(images))

    prefetch = stores if for_training and few else []
    cohort = Cohort.read(work, recipe.data, recipe.preprocess, prefetch, watch)
    if blocking := [each.message for each in cohort.dataset.findings if each.blocks]:
        raise AutomedError("\n".join(blocking))
    for each in possible:
        target_of(cohort.dataset.classes, each.data).check(each.evaluation)
        reportable_columns(cohort.dataset.samples, each.evaluation.by or ())
    final, outer = split_cohort(
        cohort.dataset, cohort.thumbnails, cohort.similar, recipe.split, recipe.seed
    )
    jobs = []
    for fold, split in [(None, final), *enumerate(outer)]:
        dev = development_of(cohort, work, split, possible)
        wanted = recipes[:1] if outer and fold is None else recipes
        jobs += [Job(name, each, split, dev, fold) for name, each in wanted]
    return cohort, jobs


def _least_minutes_to_fit(images: int) -> float:
    """A rough figure for all that follows reading, before anything has been timed."""
    return 0.5 + images / 3000


def _estimate(work: Workspace, jobs: Sequence[Job]) -> float:
    estimator = CostModel(work, jobs[-1].dev, len(jobs[-1].test_rows))
    last = [job for job in jobs if job.fold == jobs[-1].fold]
    divisions = len({job.fold for job in jobs})
    repeats = [
        divisions if job.recipe.train.epochs or job.recipe.pretraining.epochs else 1 for job in last
    ]
    return sum(estimator.whole(job.recipe) * n for job, n in zip(last, repeats, strict=True))


def _estimate_in_words(seconds: float, quick: str | None) -> str:
    words = f"Estimated time on this machine: {duration(seconds)}, plus selection and classifiers."
    if quick:
        words += f"\nThere is a quick recipe: automed run {quick}"
    return words


def _split_in_words(cohort: Cohort, jobs: Sequence[Job]) -> str:
    split, outer = jobs[0].split, len({job.fold for job in jobs} - {None})
    counts = Counter(split.parts.tolist())
    parts = ", ".join(
        f"{counts[p]} {p}" for p in ("train", "validation", "test", "dropped") if counts[p]
    )
    runtime = Runtime.choose(jobs[0].recipe.compute)
    return (
        f"{len(split.parts)} {'synthetic ' * cohort.dataset.synthetic}images of "
        f"{len(cohort.dataset.classes)} classes, in {len(set(split.groups.tolist()))} groups: "
        f"{f'{outer} outer folds' if outer else parts}. On {runtime.device}, {runtime.precision}."
    )


def _record(
    folder: Path, experiment: Experiment, tested: Tested, outcomes: Sequence[Outcome]
) -> None:
    recipe, cohort, final = experiment.recipe, tested.cohort, outcomes[0]
    results = tested.results(recipe.title or experiment.name, recipe.evaluation, recipe.seed)
    results |= _about(final) | {"calibration": final.model().description["calibration"]}
    if (test := given_test(cohort.dataset, recipe.split)) is not None:
        others = np.isin(tested.split.parts, ("train", "validation"))
        alone = ~with_look_alike_in(cohort.dataset.samples, cohort.similar, others)[test]
        if alone.any() and not alone.all():
            unseen = scoring.brief_score(tested.predictions[alone], recipe.seed)
            results["test"]["without_look_alikes"] = unseen
    exhibits = {"": final.exhibits}
    for name, variant in experiment.variants.items():
        its = [each for each in outcomes if each.job.name == name]
        _, predictions = pooled(its, cohort)
        results["variants"][name] = _about(its[0]) | {
            "test": tested.score(predictions, variant.evaluation, recipe.seed),
            "difference": scoring.difference(predictions, tested.predictions, recipe.seed),
        }
        exhibits[name] = its[0].exhibits
    (folder / "recipe.toml").write_text(experiment.toml(), "utf-8")
    shutil.copytree(final.folder, folder / "model")
    trials = final.searched.trials if final.searched else None
    if trials:
        pq.write_table(trials, folder / "trials.parquet")
        (folder / "best.toml").write_text(Experiment("best", final.recipe).toml(), "utf-8")
    content = Content(results, tested.predictions, recipe, final.recipe, exhibits, trials)
    tested.write(folder, content, recipe.report)


def _about(outcome: Outcome) -> dict[str, Any]:
    about = {"development": outcome.development, "fitting_seconds": round(outcome.seconds, 3)}
    if searched := outcome.searched:
        [best] = (row for row in searched.trials.to_pylist() if row["best"])
        about["search"] = {
            "trials": len(searched.trials),
            "best": best["trial"],
            "settings": best["summary"],
            "interrupted": searched.interrupted,
        }
    return about
