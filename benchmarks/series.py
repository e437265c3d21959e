"""Studies as a hospital exports them: a folder of CT slices for each patient, and one sheet.

python benchmarks/series.py accuracy [MINUTES]     the AUC of `fit`, from DICOM and from NIfTI
python benchmarks/series.py scale [PATIENTS...]    time, memory and disk, at 200 × 512 × 512

`scale` needs 105 MB of temporary disk for each patient of its largest study, 300 by default.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
from PIL import Image
from pydicom import Dataset, uid

FIELD_MM, LENGTH_MM = 360, 120
LESION_MM, LESION_HU, NOISE_HU = 13, -250, 20
RECIPE = """
backbone = { use = "mobilenet", size = 112 }
classifier.use = "kernel_ridge"
"""


def draw_chest(rng, *, slices, side, lesion):
    """Hounsfield units, from foot to head. A lesion is a hazy disc in a twelfth of the slices."""
    y, x = (axis.astype("f4") for axis in np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
    wide, deep = rng.uniform(0.78, 0.92), rng.uniform(0.58, 0.72)
    x, y = x - rng.uniform(-0.04, 0.04), y - rng.uniform(-0.04, 0.04)
    body = np.where((x / wide) ** 2 + (y / deep) ** 2 < 1, rng.uniform(20, 60), -1000).astype("f4")
    body[x**2 + (y - 0.7 * deep) ** 2 < 0.09**2] = rng.uniform(500, 800)
    lungs = ((np.abs(x) / wide - 0.47) / 0.36) ** 2 + (y / deep / 0.7) ** 2
    air = rng.uniform(-880, -800)

    first = rng.integers(slices // 6, slices * 3 // 4)
    affected = range(first, first + max(slices // 12, 1)) if lesion else ()
    across = rng.choice((-1, 1)) * rng.uniform(0.38, 0.56) * wide
    distance = np.hypot(x - across, y - rng.uniform(-0.3, 0.3) * deep) * FIELD_MM / 2
    haze = np.clip((LESION_MM * rng.uniform(0.85, 1.15) - distance) / 3 + 0.5, 0, 1)

    noise = rng.standard_normal((2 * side, 2 * side), "f4") * NOISE_HU
    voxels = np.empty((slices, side, side), np.int16)
    for index, height in enumerate(np.linspace(-1, 1, slices)):
        vessels = Image.fromarray(rng.standard_normal((48, 48), "f4")).resize((side, side))
        lung = air + 250 * np.clip(np.asarray(vessels) - 1.3, 0, 1)
        if index in affected:
            lung += haze * (LESION_HU - lung)
        top, left = rng.integers(side, size=2)
        clean = np.where(lungs < 1 - 0.45 * height**2, lung, body)
        voxels[index] = np.maximum(clean + noise[top : top + side, left : left + side], -1024)
    return voxels


def write_series(folder, voxels, rng):
    """A file for each slice, under names that say nothing of their order."""
    pixel, step = FIELD_MM / voxels.shape[1], LENGTH_MM / len(voxels)
    header = Dataset()
    header.SOPClassUID, header.Modality = uid.CTImageStorage, "CT"
    header.PatientID, header.SeriesDescription = folder.name, "Chest"
    header.StudyInstanceUID, header.SeriesInstanceUID = (
        uid.generate_uid(entropy_srcs=[folder.name, level]) for level in ("study", "series")
    )
    header.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    header.PixelSpacing, header.SliceThickness = [round(pixel, 6)] * 2, round(step, 6)
    header.RescaleSlope, header.RescaleIntercept = 1, -1024
    header.WindowCenter, header.WindowWidth = 40, 400
    for index, name in enumerate(rng.permutation(len(voxels))):
        header.InstanceNumber = len(voxels) - index
        header.ImagePositionPatient = [0, 0, round(index * step, 6)]
        header.SOPInstanceUID = uid.generate_uid(entropy_srcs=[folder.name, str(index)])
        stored = (voxels[index] + 1024).astype("u2")
        header.set_pixel_data(stored, "MONOCHROME2", 16, generate_instance_uid=False)
        header.save_as(folder / f"IM{name:04}.dcm", enforce_file_format=True)


def write_nifti(folder, voxels):
    pixel, step = FIELD_MM / voxels.shape[1], LENGTH_MM / len(voxels)
    nibabel.Nifti1Image(voxels.T, np.diag([-pixel, -pixel, step, 1])).to_filename(folder / "ct.nii")


def draw_study(folder, patients=90, *, slices=24, side=128, nifti=False, seed=0):
    """Every second patient has a lesion. Patients who are in the folder already are kept."""
    rows = ["PatientID,diagnosis"]
    for number in range(patients):
        own, lesion = folder / f"P{number:04}", number % 2 == 1
        rows.append(f"{own.name},{'lesion' if lesion else 'normal'}")
        if not own.exists():
            own.mkdir(parents=True)
            rng = np.random.default_rng([seed, number])
            voxels = draw_chest(rng, slices=slices, side=side, lesion=lesion)
            if nifti:
                write_nifti(own, voxels)
            else:
                write_series(own, voxels, rng)
    (folder / "patients.csv").write_text("\n".join(rows) + "\n")
    return folder


def measure(cache, *words):
    """Seconds and GiB of one command."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "automed", *words]
    environment = os.environ | {"AUTOMED_CACHE": str(cache)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 2**20:.1f} GiB"


def tested(run):
    test = json.loads((run / "results.json").read_text())["test"]
    auc = "{value:.3f} ({low:.3f} to {high:.3f})".format(**test["auc"])
    return f"AUC {auc} on {test['n']} patients"


def accuracy(folder, minutes=10):
    for form in ("DICOM", "NIfTI"):
        data, run = (
            draw_study(folder / form, nifti=form == "NIfTI"),
            folder / f"{form}-run",
        )
        cost = measure(
            folder / f"{form}-cache", "fit", data, "--out", run, "--minutes", str(minutes)
        )
        print(f"{form}: {tested(run)}; {cost}", flush=True)


def scale(folder, *sizes):
    (recipe := folder / "recipe.toml").write_text(RECIPE)
    for patients in sorted(sizes or (75, 300)):
        data = draw_study(folder / "data", patients, slices=200, side=512)
        cache, run = folder / f"cache-{patients}", folder / f"run-{patients}"
        cost = measure(cache, "run", recipe, "--data", data, "--out", run)
        stored = sum(file.stat().st_size for file in cache.rglob("*"))
        print(f"{patients}: run {cost}; cache {stored / 1e6:.0f} MB; {tested(run)}", flush=True)
        print(f"{patients}: predict {measure(cache, 'predict', run, data)}", flush=True)


if __name__ == "__main__":
    commands = {"accuracy": accuracy, "scale": scale}
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        commands[sys.argv[1]](Path(name), *map(int, sys.argv[2:]))
