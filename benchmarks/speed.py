"""Each speed target beside its baseline, in one run.

python benchmarks/speed.py CT_FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from automed.encoders.learning import Learner
from sklearn.svm import SVC

from automed import Task
from automed.cache.workspace import Workspace
from automed.data.splitting import split_cohort
from automed.encoders import embedding as extraction
from automed.encoders.compiling import fastest
from automed.encoders.devices import Runtime
from automed.encoders.forward import embed
from automed.experiment.cohort import Cohort
from automed.experiment.sealing import development_of
from automed.recipe.loading import load_experiment
from automed_plugins.kernels import kernel_scale
from automed_plugins.selectors.aco import AntColony, Judge

IMAGES, TUNING_IMAGES, ITERATIONS = 128, 240, 10


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def row(name, baseline, own, remark=""):
    print(
        f"| {name} | {baseline:.2f} s | {own:.2f} s | {baseline / own:.1f}× | {remark} |",
        flush=True,
    )


def learner_of(recipe, cohort, work):
    split, _ = split_cohort(
        cohort.dataset, cohort.thumbnails, cohort.similar, recipe.split, recipe.seed
    )
    return Learner(work, recipe, recipe.backbone, development_of(cohort, work, split, [recipe]))


def features(learner):
    images = learner.dev.images[np.arange(IMAGES) * (len(learner.dev.images) // IMAGES)]
    learner.pixels.fill(images)
    samples, network = learner.pixels.views(images.digests), learner.learned.network()
    plain = timm.create_model("densenet201.tv_in1k", pretrained=True, num_classes=0).eval()
    batch = ((Runtime().images([s[0] for s in samples]) - network.mean) / network.std).contiguous()
    with torch.no_grad():
        plain(batch[:32])
        baseline, expected = timed(lambda: torch.cat([plain(each) for each in batch.split(32)]))
    for runtime in dict.fromkeys(
        [learner.runtime, learner.runtime.for_work(0, 0), learner.runtime.exact]
    ):
        set_up, fast = timed(partial(fastest, network, runtime))
        embed(fast, samples[:16], runtime)
        own, given = timed(partial(embed, fast, samples, runtime))
        cosine = torch.cosine_similarity(torch.tensor(given), expected).min()
        name = f"DenseNet201 features of {IMAGES} images, {runtime.precision}"
        name += f" in OpenVINO, after {set_up:.0f} s of set-up" * runtime.openvino
        row(name, baseline, own, f"least cosine {cosine:.4f}")


def fine_tuning(recipe, cohort):
    few = cohort.only(np.arange(TUNING_IMAGES) * (len(cohort.images) // TUNING_IMAGES))
    times, limit = [], extraction._MOST_STORED_BYTES
    for extraction._MOST_STORED_BYTES in (0, limit):
        work = Workspace()
        learner = learner_of(recipe, few, work)
        learner.exhibits()
        times.append(sum(work.clock.seconds()[step] for step in ("train", "embed")))
        work.cache.discard(work.cache.folder / "training" / learner.training_key)
    row(f"fine-tuning the last stage for 5 epochs, {len(learner.dev.labels)} images", *times)


def ants(learner):
    dev, rng, colony = learner.dev, np.random.default_rng(0), AntColony(iterations=ITERATIONS)
    task = Task(learner.features(), dev.labels, dev.folds(learner.recipe), rng, dev.classes)
    judged, predict = [], Judge.predict

    def noting(judge, subset):
        judged.append((judge, subset, answers := predict(judge, subset)))
        return answers

    Judge.predict = noting
    own, _ = timed(lambda: colony.select(task))

    def plainly(judge, subset, answers):
        fit, score = judge.fit_rows[:, subset], judge.score_rows[:, subset]
        scale = kernel_scale(fit, judge.fit_labels, np.random.default_rng(judge.seed))
        svm = SVC(kernel="poly", coef0=1, gamma=1 / scale).fit(fit, judge.fit_labels)
        return svm.predict(score) == answers

    baseline, same = timed(lambda: [plainly(*each) for each in judged])
    row(
        f"ant-colony selection, {len(judged)} subsets",
        baseline,
        own,
        f"{np.mean(same):.2%} the same answers",
    )


def command(*words):
    return timed(lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True))[
        0
    ]


def commands(scratch):
    run = ("-m", "automed", "run", "aco_densenet", "--out")
    row("a second, identical run of the demo", *(command(*run, scratch / name) for name in "ab"))
    baseline = min(command("-c", "import torch") for _ in range(5))
    for word in ("--help", "plugins"):
        row(f"`automed {word}`", baseline, min(command("-m", "automed", word) for _ in range(5)))


def main(source):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AUTOMED_CACHE"] = f"{scratch}/cache"
        experiment = load_experiment("aco_densenet", {"data.source": source})
        recipe, work = experiment.recipe, Workspace()
        cohort = Cohort.read(work, recipe.data, recipe.preprocess)
        frozen = learner_of(experiment.variants["frozen"], cohort, work)
        print("| work | baseline | automed | ratio | |")
        features(frozen)
        fine_tuning(recipe, cohort)
        ants(frozen)
        commands(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
