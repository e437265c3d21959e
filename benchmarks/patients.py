"""How near the score comes to the one by true patient, when automed must find the patients itself.

python benchmarks/patients.py SETS [NAME...]

SETS holds a folder for each set, with a labels.csv of path, label and patient. The score is the
balanced accuracy of a fixed, plain model in five folds: frozen DINOv2-S at 126 pixels, with
features from four depths, and Gaussian kernel ridge. Its features are kept in the cache's folder.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from scipy.linalg import inv, solve
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from automed.cache.workspace import Workspace
from automed.cohort.grouping import group
from automed.cohort.stratification import stratified_group_split
from automed.experiment.cohort import Cohort
from automed.files.folders import cache_folder
from automed.recipe.data import Data, Preprocess

PREDICTIONS = 100_000
"""Folds are drawn anew until about so many are made, since a small set's score varies more."""
MEAN, SPREAD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def plain_features(folder, rows):
    kept = cache_folder() / f"benchmark-{folder.name}-{len(rows)}.npy"
    if not kept.exists():
        name = "vit_small_patch14_dinov2.lvd142m"
        network = timm.create_model(name, pretrained=True, img_size=126).eval()
        features = []
        for start in range(0, len(rows), 32):
            files = (folder / row["path"] for row in rows[start : start + 32])
            pixels = np.stack([Image.open(f).convert("RGB").resize((126, 126)) for f in files])
            batch = torch.from_numpy((pixels / np.float32(255) - MEAN) / SPREAD).permute(0, 3, 1, 2)
            with torch.inference_mode():
                maps = network.forward_intermediates(
                    batch, [2, 5, 8, 11], norm=True, intermediates_only=True
                )
            features.append(torch.cat([each.mean((2, 3)) for each in maps], 1).numpy())
        np.save(kept, np.concatenate(features))
    return np.load(kept)


def scores(features, labels, groupings):
    """For each grouping, balanced accuracy in percent, as the mean over draws of the folds."""
    classes = np.unique(labels, return_inverse=True)[1]
    targets, shares = np.eye(classes.max() + 1)[classes], np.bincount(classes) / len(classes)
    ridge = np.diag(len(shares) * shares[classes])  # balances the classes
    inverse = inv(rbf_kernel(scale(features.astype(float))) + ridge)
    targets -= 1 / len(shares)
    dual = inverse @ targets

    def score(groups, seed):
        folds = stratified_group_split(classes, groups, [0.2] * 5, np.random.default_rng(seed))
        outputs = targets.copy()
        for test in (folds == fold for fold in np.unique(folds)):
            # Exactly what a fit without these rows gives for them.
            outputs[test] -= solve(inverse[np.ix_(test, test)], dual[test], assume_a="pos")
        return 100 * balanced_accuracy_score(classes, outputs.argmax(axis=1))

    for groups in groupings:
        numbered = np.unique(groups, return_inverse=True)[1]
        yield np.mean([score(numbered, seed) for seed in range(PREDICTIONS // len(labels))])


def found_groups(folder, rows, names):
    """The groups that automed finds in the images under these names, without their patients."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        (copy / "images").mkdir()
        for row, name in zip(rows, names, strict=True):
            (copy / name).symlink_to((folder / row["path"]).absolute())
        with (copy / "labels.csv").open("w", newline="", encoding="utf-8") as stream:
            labels = (row["label"] for row in rows)
            csv.writer(stream).writerows([("path", "label"), *zip(names, labels, strict=True)])
        with (work := Workspace()).opened():
            cohort = Cohort.read(work, Data(source=copy / "labels.csv"), Preprocess())
    samples = cohort.manifest.samples
    groups = group(samples, cohort.similar, patients=True, look_alikes=True)
    group_of = dict(zip((sample.path for sample in samples), groups, strict=True))
    return np.array([group_of.get(name, -1) for name in names])  # blank pictures are left out


def main(sets, *chosen):
    print(
        "| set | by true patient | by image | names kept | names scrambled |\n" + "|---" * 5 + "|"
    )
    for name in chosen or ("lung-clips", "paper-ct", "breast", "skin", "head-ct", "fundus", "knee"):
        folder = Path(sets) / name
        with (folder / "labels.csv").open(encoding="utf-8") as stream:
            rows = list(csv.DictReader(stream))
        paths, labels, patients = (
            np.array([row[column] for row in rows]) for column in ("path", "label", "patient")
        )
        numbers = np.random.default_rng(0).permutation(len(rows))
        scrambled = [f"images/{n}{Path(p).suffix}" for n, p in zip(numbers, paths, strict=True)]
        found = [found_groups(folder, rows, names) for names in (paths, scrambled)]
        groupings = patients, paths, *found
        measured = zip(
            scores(plain_features(folder, rows), labels, groupings), groupings, strict=True
        )
        cells = [f"{score:.1f} ({len(set(groups)):,})" for score, groups in measured]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
