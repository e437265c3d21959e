"""What each ingredient of `automed fit` adds, on development folds. No test row is scored.

python benchmarks/ingredients.py DATA...
"""

import sys

import numpy as np

from automed.cache.workspace import Workspace
from automed.experiment.preparation import prepare
from automed.recipe.loading import load_experiment, without_search
from automed.search.trials import Record, run_trial

AUTO = load_experiment("auto").recipe
MOBILENET, DINOV2, CONVNEXT, DENSENET = AUTO.optimizer.table()["space"]["backbone"]["choices"]
TWO = {"backbone": {"use": "fused", "members": [DINOV2, CONVNEXT]}}
INGREDIENTS = {
    "MobileNetV3, 112 px": {"backbone": MOBILENET | {"size": 112}},
    "DenseNet201": {"backbone": DENSENET},
    "ConvNeXt, two layers": {"backbone": CONVNEXT},
    "DINOv2, last layer": {"backbone": {"use": "dinov2"}},
    "DINOv2, three layers": {"backbone": DINOV2},
    "DINOv2, three layers, 112 px": {"backbone": DINOV2 | {"size": 112}},
    "DINOv2 and ConvNeXt fused": TWO,
    "… with DenseNet201 too": {
        "backbone": {"use": "fused", "members": [DINOV2, CONVNEXT, DENSENET]}
    },
    "… with logistic regression": TWO | {"classifier": "logistic"},
    "… with the ensemble": TWO | {"classifier": "ensemble"},
    "… with the top 1,000 features": TWO | {"selector": {"use": "top_k", "keep": 1000}},
    "… with flips": TWO | {"preprocess.flips": True},
    "DINOv2, three layers, fine-tuned": {"backbone": DINOV2, "train.epochs": 4},
}


def main(*sources):
    print("| ingredient | balanced accuracy (cross-entropy): all rows; validation rows |")
    for source in sources:
        work, experiment = Workspace(), load_experiment("auto", {"data.source": source})
        dev = prepare(work, experiment, for_training=False).sealed[0].development
        for name, settings in INGREDIENTS.items():
            trial = without_search(experiment.recipe, {"classifier": "kernel_ridge"}, settings)
            record = Record(settings, "", trial, dev, **run_trial(work, trial, dev))
            both = (np.sort(record.rows), np.flatnonzero(dev.validation))
            losses = (record.losses(rows, "balanced_accuracy") for rows in both)
            cells = [f"{1 - error:.1%} ({smooth:.3f})" for error, smooth in losses]
            print(f"| {name} | {'; '.join(cells)} | {record.seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
