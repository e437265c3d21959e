"""Generated images and features with a planted truth."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import automed
from automed.cohort.stratification import make_folds

ROOT = Path(__file__).parents[1]
TINY = ROOT / "tests" / "tiny.toml"
NO_SEARCH = {"optimizer.use": "none"}


def shared(name):
    folder = ROOT.parent / "shared" / "data" / name
    if not folder.is_dir():
        pytest.skip(f"the real images in ../shared/data/{name} are absent")
    return folder


def anatomy(rng, side=64):
    smooth = gaussian_filter(rng.normal(size=(side, side)), 1.5)
    return 0.4 + 0.1 * smooth / smooth.std()


def scan(rng, label, base=None):
    """Noise. Each class after the first has a bright square at a place of its own."""
    image = anatomy(rng) if base is None else base + 0.5 * (anatomy(rng) - 0.4)
    if label:
        top, left = [(14, 14), (34, 34), (14, 34)][label - 1]
        image[top : top + 16, left : left + 16] += 0.22
    return image


def save(image, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)).save(file)
    return file


def write_scans(folder, counts=(30, 30), names=("normal", "tumour", "cyst"), seed=0, slices=1):
    rng = np.random.default_rng(seed)
    for label, (name, count) in enumerate(zip(names, counts, strict=False)):
        for patient in range(count // slices):
            base = anatomy(rng) if slices > 1 else None
            for number in range(slices):
                file = folder / name / f"case{seed}x{label}x{patient:03}_{number}.png"
                save(scan(rng, label, base), file)
    return folder


def write_split_scans(folder, test_seed=3):
    for part, count, seed in (("train", 20, 1), ("val", 8, 2), ("test", 8, test_seed)):
        write_scans(folder / part, (count, count), seed=seed)
    return folder


def planted_task(rows=150, width=20, planted=5, classes=2, shift=1.5, seed=0, folds=5):
    """The first `planted` features carry the label, and the rest are noise."""
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % classes
    features = rng.normal(size=(rows, width))
    features[:, :planted] += shift * ((labels[:, None] + np.arange(planted)) % classes == 0)
    made = make_folds(labels, np.arange(rows), np.ones(rows, bool), folds, rng)
    return automed.Task(features.astype(np.float32), labels, made, rng, classes)


def digests(folder):
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    return {
        f.relative_to(folder).as_posix(): hashlib.sha256(f.read_bytes()).hexdigest() for f in files
    }


def probabilities(table, classes):
    return np.column_stack([table[name] for name in classes])


def kinds(result):
    return {finding.kind for finding in result.findings}


def write_table(folder, **columns):
    """labels.csv for some scans, two to a patient. Each column is a function of the row."""
    columns = {"patient": lambda n: f"p{n // 2}"} | columns
    lines = [",".join(["path", "label", *columns])]
    for n, file in enumerate(sorted(folder.rglob("*.png"))):
        cells = (str(column(n)) for column in columns.values())
        lines.append(",".join([file.relative_to(folder).as_posix(), file.parent.name, *cells]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"
