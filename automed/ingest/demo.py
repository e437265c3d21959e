"""Synthetic chest CT slices, so that a first run needs no data."""

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from automed.arrays import Array
from automed.files.folders import cache_folder
from automed.ingest.manifest import Finding, Manifest, Sample
from automed.process.machine import parallel_map
from automed.recipe.data import Data

CLASSES = ("clear", "opacity")
PATIENTS = 60
SLICES = 5
SIDE = 128


def demo_manifest(data: Data) -> Manifest:
    """The demo scans, drawn into the cache if they are not there. To outline, there are lungs."""
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
    folder = cache_folder() / "demo" / version
    samples, lacking = [], []
    for patient in range(PATIENTS):
        label = CLASSES[patient % 2]
        for number in range(SLICES):
            path = f"{label}/synthetic_{patient:02}_{number}.png"
            file, masks = folder / path, (folder / "lungs" / Path(path).name,) * data.segments
            samples.append(
                Sample(path, file, label, patient=f"synthetic_{patient:02}", masks=masks)
            )
            every = enumerate([file, *masks])
            lacking += [(own, patient, number, at) for at, own in every if not _is_whole(own)]
    parallel_map(lambda each: _save(_slice_and_lungs(*each[1:3])[each[3]], each[0]), lacking)
    message = "These scans are synthetic: automed drew them. The scores say nothing of medicine."
    findings = [Finding("synthetic", message)]
    return Manifest(samples, findings, synthetic=True, root=folder, data=data)


def draw_slice(patient: int, number: int) -> Array:
    """One slice in [0, 1]. Odd patients have hazy patches in the lungs, some barely visible."""
    return _slice_and_lungs(patient, number)[0]


def _slice_and_lungs(patient: int, number: int) -> tuple[Array, Array]:
    own = np.random.default_rng([patient])
    fresh = np.random.default_rng([patient, number + 1])
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    x, y = (axis + 0.04 * _texture(own, 20) + own.normal(0, 0.025) for axis in (x, y))

    def ellipse(centre_x: float, centre_y: float, width: float, height: float) -> Array:
        radius = np.hypot((x - centre_x) / width, (y - centre_y) / height)
        return np.clip((1 - radius) * 25, 0, 1)

    width, height = own.uniform(0.7, 0.82), own.uniform(0.56, 0.74)
    breath = 0.88 + 0.04 * number
    lungs = sum(
        ellipse(side * 0.46 * width, -0.03, 0.38 * width * breath, 0.72 * height * breath)
        for side in (-1, 1)
    ) * (1 - ellipse(own.uniform(0.02, 0.14), -0.14, own.uniform(0.17, 0.27), 0.25))
    vessels = np.clip(0.8 * _texture(own, 1.2) + 0.6 * _texture(fresh, 1.2) - 1.3, 0, 1)
    air = own.uniform(0.08, 0.16) + 0.45 * vessels
    if patient % 2:
        patches = np.clip(0.85 * _texture(own, 5) + 0.5 * _texture(fresh, 5) - 0.3, 0, 1)
        air += own.uniform(0.1, 0.5) * patches
    tissue = own.uniform(0.5, 0.62) + 0.03 * _texture(own, 4)
    tissue += 0.35 * ellipse(0, 0.68 * height, 0.1, 0.1)
    image = ellipse(0, 0, width, height) * (lungs * air + (1 - lungs) * tissue)
    return np.clip(image + fresh.normal(0.03, 0.015, image.shape), 0, 1), lungs > 0.5


def _texture(rng: np.random.Generator, grain: float) -> Array:
    smooth = gaussian_filter(rng.normal(size=(SIDE, SIDE)), grain)
    return (smooth - smooth.mean()) / smooth.std()


def _is_whole(file: Path) -> bool:
    with suppress(OSError, SyntaxError), Image.open(file) as image:
        image.verify()
        return True
    return False


def _save(image: Array, file: Path) -> None:
    file.parents[2].mkdir(mode=0o700, exist_ok=True)
    file.parents[1].mkdir(mode=0o700, exist_ok=True)
    file.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
        Image.fromarray(np.round(image * 255).astype(np.uint8)).save(draft, "PNG")
    Path(draft.name).replace(file)
