"""The time and memory to learn and to outline drawn CT scans of 200 × 512 × 512.

python benchmarks/outline_ct.py FOLDER

Each has a large organ with small lesions. The grid is that of ten minutes, with few steps.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import nibabel
import numpy as np

SCANS, SHAPE, SPACING = 10, (512, 512, 200), (0.75, 0.75, 2)


def draw(folder, number):
    rng = np.random.default_rng(number)
    places = [np.float32(each) for each in np.ogrid[tuple(slice(-1, 1, n * 1j) for n in SHAPE)]]

    def ellipsoid(centre, radii):
        return sum(((x - c) / r) ** 2 for x, c, r in zip(places, centre, radii, strict=True)) < 1

    centre = rng.uniform(-0.25, 0.25, 3).tolist()
    labels = ellipsoid(centre, (0.4, 0.3, 0.4)).astype(np.uint8)
    for _ in range(3):
        labels[ellipsoid((centre + rng.uniform(-0.15, 0.15, 3)).tolist(), [0.05] * 3)] = 2
    ct = np.where(ellipsoid((0, 0, 0), (0.9, 0.7, 9)), np.int16([0, 110, 50])[labels], -1000)
    for _ in range(12):  # gas, so that no scan is taken for a copy of another
        ct[ellipsoid(rng.uniform(-0.6, 0.6, 3).tolist(), (0.1, 0.1, 0.8)) & (labels == 0)] = -1000
    ct = ct.astype(np.int16) + rng.integers(-25, 25, SHAPE, np.int16)
    for kind, voxels in {"imagesTr": ct, "labelsTr": labels}.items():
        (folder / kind).mkdir(parents=True, exist_ok=True)
        image = nibabel.Nifti1Image(voxels, np.diag([*SPACING, 1]))
        image.to_filename(folder / kind / f"ct_{number}.nii.gz")


def timed(*words):
    began, process = time.monotonic(), subprocess.Popen([sys.executable, "-m", "automed", *words])
    usage = os.wait4(process.pid, 0)[2]
    print(f"{words[0]}: {time.monotonic() - began:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    study, run = folder / "study", folder / "run"
    for number in () if study.exists() else range(SCANS):
        draw(study, number)
    timed("fit", study, "--set=decoder.steps=400", "--set=split.by=image", "--out", run)
    timed("predict", run, study / "imagesTr/ct_0.nii.gz", "--masks", folder / "masks")
