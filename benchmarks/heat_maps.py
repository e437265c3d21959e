"""Whether heat maps point at the lesion, and whether they depend on what the model learnt.

python benchmarks/heat_maps.py LABELS.csv [patches] [mean]

The table has `path`, `mask`, `label` and `split`, with an image to a patient. The masks serve only
to judge the maps of its test images. Each model is `fit`'s network under one pooling.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest

import automed
from automed.recipe.loading import load_experiment

BACKBONE = load_experiment("auto").recipe.optimizer.space["backbone"].choices[0]
RECIPE = 'classifier.use = "kernel_ridge"\ntrain.epochs = 0\nreport.images = false\n'
SIDE = 192


def trained(study, pooling, scratch):
    (recipe := scratch / "frozen.toml").write_text(RECIPE)
    table, settings = study[["path", "label", "split"]], {"backbone": BACKBONE, "pooling": pooling}
    table = table.assign(patient=range(len(table)))
    return automed.run(recipe, table, out=tempfile.mkdtemp(dir=scratch), set=settings)


def square(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def heat_maps(result, cases):
    return [square(Image.fromarray(each.heat)) for each in automed.explain(result, cases.path)]


def hits(maps, lesions):
    return [lesion.flat[heat.argmax()] for heat, lesion in zip(maps, lesions, strict=True)]


def share(found):
    low, high = binomtest(int(sum(found)), len(found)).proportion_ci(method="wilson")
    return f"{np.mean(found):.0%} ({low:.0%} to {high:.0%}) of {len(found)}"


def effect_of_hiding(result, cases, maps):
    """The mean change in log-odds from blurring a disc at the peak, and one half an image away."""
    images, places = [], np.indices((SIDE, SIDE))
    for file, heat in zip(cases.path, maps, strict=True):
        image = square(Image.open(file).convert("L"))
        peak = np.array(np.unravel_index(heat.argmax(), heat.shape))
        disc = gaussian_filter(1.0 * (np.hypot(*(places - peak[:, None, None])) < SIDE / 8), 2)
        blurred = gaussian_filter(image, SIDE / 12)
        for where in (0, disc, np.roll(disc, SIDE // 2, axis=1)):
            images.append(np.round((1 - where) * image + where * blurred).astype(np.uint8))
    chances = automed.load(result).predict(images)[result.classes[0]].to_numpy().reshape(-1, 3)
    odds = np.log(chances / (1 - chances))
    return np.abs(odds[:, 1:] - odds[:, :1]).mean(axis=0)


def measure(study, pooling, scratch):
    test, result = study[study.split == "test"], trained(study, pooling, scratch)
    shuffled = study.assign(label=np.random.default_rng(0).permutation(study.label))
    maps, others = heat_maps(result, test), heat_maps(trained(shuffled, pooling, scratch), test)
    alike = [np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in zip(maps, others, strict=True)]
    peak, elsewhere = effect_of_hiding(result, test, maps)
    return {
        "AUC": f"{result.test['auc']['value']:.2f}",
        "peak in the lesion": share(hits(maps, test.lesion)),
        "… with shuffled labels": share(hits(others, test.lesion)),
        "median correlation with the shuffled map": f"{np.median(alike):.2f}",
        "change in log-odds from hiding the peak": f"{peak:.2f}",
        "… and as much of the image elsewhere": f"{elsewhere:.2f}",
    }


def main(table, *names):
    folder, study = Path(table).resolve().parent, pd.read_csv(table)
    study["path"] = [folder / path for path in study.path]
    study["lesion"] = [square(Image.open(folder / m).convert("L")) > 127 for m in study["mask"]]
    lesions = study.lesion[study.split == "test"]
    print("centre in the lesion:", share([each[SIDE // 2, SIDE // 2] for each in lesions]))
    print(f"any place in the lesion: {np.mean([each.mean() for each in lesions]):.0%}")
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or ("patches", "mean"):
            for figure, value in measure(study, name, Path(scratch)).items():
                print(f"{name}, {figure}: {value}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
