"""The variables alone, and with images, beside scikit-learn's model of the same variables.

    python benchmarks/variables.py [--draws 10]

Each simulated study has 200 cases to learn from and 2,000 to test on, with age, sex, a skewed
marker and a lettered scale. Its 300 features of the images are noise, or show a further cause.
Scores are AUC for classes and labels, Spearman's correlation for grades, and R² for a number.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score

from automed.auditing.variables import study_variables
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.cohort.development import Development
from automed.encoders.embedding import Bags
from automed.ingest.manifest import Sample
from automed.model.variables import codes_of
from automed.pipeline.cross_fitting import HeadFitter
from automed.recipe.data import Data
from automed.recipe.loading import default_recipe
from automed.targets.tasks import target_of

FIT, CASES = 200, 2200
STEPS = np.array(["2", "3", "4a", "4b", "4c", "5"])
CLASSIFIERS = {
    "classes": ("kernel_ridge", "logistic", "gaussian_svm", "fine_knn"),
    "multi_label": ("kernel_ridge", "logistic"),
    "ordinal": ("kernel_ridge", "logistic"),
    "regression": ("kernel_ridge",),
}


def study(task, shown, rng):
    """Cases, their images' features, and the columns that a statistician would make."""
    age, marker, step, sex = (
        rng.normal(60, 12, CASES).round(),
        rng.lognormal(2, 0.7, CASES).round(1),
        rng.integers(6, size=CASES),
        rng.integers(2, size=CASES),
    )
    causes = rng.normal(size=(CASES, 20))
    features = causes @ rng.normal(size=(20, 300)) + 2 * rng.normal(size=(CASES, 300))
    risk = (age - 60) / 20 + 0.9 * (step - 2.5) + 0.5 * sex + (marker - 9) / 14
    risk = risk + shown * causes[:, 0] + rng.logistic(size=CASES)
    other = (age - 60) / 8 + shown * causes[:, 1] + rng.logistic(size=CASES)
    labels = {
        "classes": np.where(risk > 1, "tumour", "normal"),
        "multi_label": np.char.add(np.where(risk > 1, "a|", "|"), np.where(other > 2, "b", "")),
        "ordinal": np.searchsorted([-2, 0, 2], risk).astype(str),
        "regression": risk.astype(str),
    }[task].tolist()
    columns = {"age": age, "marker": marker, "scale": STEPS[step], "sex": np.array([*"FM"])[sex]}
    samples = [
        Sample(f"{n}.png", Path(), label, columns={k: str(v[n]) for k, v in columns.items()})
        for n, label in enumerate(labels)
    ]
    numbers = np.column_stack([age, marker])
    numbers = (numbers - numbers[:FIT].mean(axis=0)) / numbers[:FIT].std(axis=0)
    cases = [Case(each.path, (each,), ("",), (n,)) for n, each in enumerate(samples)]
    return cases, features.astype(np.float32), np.column_stack([numbers, sex, np.eye(6)[step]])


def score(task, labels, outputs):
    if task in ("classes", "multi_label"):
        return roc_auc_score(labels, outputs[:, 1] if task == "classes" else outputs)
    return spearmanr(labels, outputs[:, 0])[0] if task == "ordinal" else r2_score(labels, outputs)


def reference(task, design, labels):
    if task in ("ordinal", "regression"):
        return LinearRegression().fit(design[:FIT], labels[:FIT]).predict(design[FIT:])[:, None]
    each = [
        LogisticRegression().fit(design[:FIT], column).predict_proba(design[FIT:])
        for column in labels[:FIT].reshape(FIT, -1).T
    ]
    return each[0] if task == "classes" else np.column_stack([one[:, 1] for one in each])


def outputs(work, classifier, dev, cases, features):
    recipe = default_recipe({"classifier": classifier, "selector": "none", "train.epochs": 0})
    head = (
        HeadFitter(work, recipe, dev, Bags(features[:FIT], np.ones((FIT, 1), int))).cross_fit().head
    )
    codes, rows = codes_of(head.variables, cases[FIT:]), torch.from_numpy(features[FIT:])
    return head.forward(rows, sizes=None, codes=codes, target=dev.target).numpy()


def one_draw(work, task, shown, seed):
    cases, features, design = study(task, shown, np.random.default_rng(seed))
    written, rows = [case.label for case in cases], np.arange(FIT)
    target = target_of(written, Data(task=task))
    labels = target.encode(written)
    readers = study_variables(list(cases[0].columns), cases).readers
    dev = Development(cases[:FIT], target, labels[:FIT], rows, rows % 5 == 0, variables=readers)
    said = {"scikit-learn": reference(task, design, labels)}
    for name in CLASSIFIERS[task]:
        said[f"alone, {name}"] = outputs(
            work, name, replace(dev, uses_images=False), cases, features
        )
        said[f"both, {name}"] = outputs(work, name, dev, cases, features)
    return {name: score(task, labels[FIT:], each) for name, each in said.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    draws = parser.parse_args().draws
    with (
        tempfile.TemporaryDirectory() as os.environ["AUTOMED_CACHE"],
        (work := Workspace()).opened(),
    ):
        for task in CLASSIFIERS:
            for images, shown in (("noise", 0), ("telling", 1.5)):
                scores = [one_draw(work, task, shown, seed) for seed in range(draws)]
                print(f"{task}, with {images} in the images")
                for name in scores[0]:
                    print(f"  {name:24} {np.mean([each[name] for each in scores]):.3f}", flush=True)


if __name__ == "__main__":
    main()
