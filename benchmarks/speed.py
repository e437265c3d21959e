"""Each speed target beside its baseline, in one run.

python benchmarks/speed.py CT_FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from sklearn.svm import SVC

from automed import Task
from automed.cache.workspace import Workspace
from automed.cohort.stratification import make_folds
from automed.encoders import activations
from automed.encoders.compiling import fastest
from automed.encoders.devices import Runtime
from automed.encoders.embedding import images_of
from automed.encoders.forward import embed
from automed.encoders.plan import EncoderPlan
from automed.experiment.preparation import prepare
from automed.recipe.loading import load_experiment
from automed_plugins.kernels import kernel_scale
from automed_plugins.selectors.aco import AntColony, Judge

IMAGES, TUNING_IMAGES, ITERATIONS = 128, 168, 10


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def row(name, baseline, own, remark=""):
    print(
        f"| {name} | {baseline:.2f} s | {own:.2f} s | {baseline / own:.1f}× | {remark} |",
        flush=True,
    )


def plan_of(work, source, settings):
    experiment = load_experiment("aco_densenet", {"data.source": source} | settings)
    [sealed], recipe = prepare(work, experiment, for_training=False).sealed, experiment.recipe
    return EncoderPlan(work, recipe, recipe.backbone, sealed.development)


def some_of(dev, count):
    rows = np.arange(count) * (len(dev.cases) // count)
    arrays = {
        name: getattr(dev, name)[rows] for name in ("labels", "groups", "validation", "depths")
    }
    return replace(dev, cases=[dev.cases[row] for row in rows], **arrays)


def features(plan):
    images = images_of(some_of(plan.dev, IMAGES).cases)
    plan.pixels.fill(images)
    samples, network = plan.pixels.slices(images.digests), plan.encoder.network
    plain = timm.create_model("densenet201.tv_in1k", pretrained=True, num_classes=0).eval()
    batch = ((Runtime().images([s[0] for s in samples]) - network.mean) / network.std).contiguous()
    with torch.no_grad():
        plain(batch[:32])
        baseline, expected = timed(lambda: torch.cat([plain(each) for each in batch.split(32)]))
    for runtime in dict.fromkeys([plan.runtime, plan.runtime.for_work(0, 0), plan.runtime.exact]):
        set_up, fast = timed(partial(fastest, network, runtime))
        embed(fast, samples[:16], runtime)
        own, given = timed(partial(embed, fast, samples, runtime))
        cosine = torch.cosine_similarity(torch.tensor(np.vstack(given)), expected).min()
        name = f"DenseNet201 features of {IMAGES} images, {runtime.precision}"
        name += f" in OpenVINO, after {set_up:.0f} s of set-up" * runtime.openvino
        row(name, baseline, own, f"least cosine {cosine:.4f}")


def fine_tuning(whole):
    dev, times, limit = some_of(whole.dev, TUNING_IMAGES), [], activations.MOST_STORED_BYTES
    for activations.MOST_STORED_BYTES in (0, limit):
        work = Workspace()
        weights = EncoderPlan(work, whole.recipe, whole.backbone, dev).weights.file
        times.append(sum(work.clock.seconds()[step] for step in ("train", "embed")))
        work.cache.discard(weights.parent)
    row(f"fine-tuning the last stage for 5 epochs, {len(dev.labels)} images", *times)


def ants(plan):
    dev, rng, colony = plan.dev, np.random.default_rng(0), AntColony(iterations=ITERATIONS)
    folds = make_folds(dev.labels, dev.groups, np.ones(len(dev.labels), bool), 10, rng)
    task = Task(
        plan.bags(trial=False).features, dev.labels, folds, rng, dev.target.objective.outputs
    )
    judged, margins = [], Judge.margins

    def noting(judge, subset):
        judged.append((judge, subset, answers := margins(judge, subset)))
        return answers

    Judge.margins = noting
    own, _ = timed(lambda: colony.select(task))

    def plainly(judge, subset, answers):
        fit, score = judge.fit_rows[:, subset], judge.score_rows[:, subset]
        scale = kernel_scale(fit, judge.fit_labels, np.random.default_rng(judge.seed))
        svm = SVC(kernel="poly", coef0=1, gamma=1 / scale).fit(fit, judge.fit_labels)
        return (svm.decision_function(score) < 0) == (answers[:, 0] > 0)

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
        frozen = plan_of(Workspace(), source, {"train.epochs": 0})
        print("| work | baseline | automed | ratio | |")
        features(frozen)
        fine_tuning(plan_of(Workspace(), source, {"train.epochs": 5}))
        ants(frozen)
        commands(Path(scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
