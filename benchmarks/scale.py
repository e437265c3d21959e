"""Time and peak memory of an audit and of a run with a frozen backbone, as the data grows.

python benchmarks/scale.py [COUNT...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from automed.data.demo import draw_slice
from automed.data.preprocessing import as_bytes

RECIPE = """
backbone = { use = "mobilenet", size = 128 }
classifier.use = "svm_knn_bank"
selector = { use = "aco", iterations = 2 }
"""


def draw(folder, count):
    for number in range(count):
        patient = number // 10
        file = folder / ("clear", "opacity")[patient % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        if number % 10 == 0:
            scan = Image.fromarray(as_bytes(draw_slice(patient, 0))).resize((256, 256))
        scan.rotate(2 * (number % 10) - 9, Image.Resampling.BILINEAR).save(file)


def measure(cache, *words):
    """Seconds and GiB of one command, from a cold cache."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "automed", *words]
    environment = os.environ | {"AUTOMED_CACHE": str(cache)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 2**20:.1f} GiB"


def main(*counts):
    for count in counts or (2500, 25000):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            draw(data := folder / "data", count)
            (recipe := folder / "recipe.toml").write_text(RECIPE)
            audit = measure(folder / "first", "audit", data)
            run = measure(folder / "second", "run", recipe, "--data", data, "--out", folder / "run")
            seconds = json.loads((folder / "run" / "results.json").read_text())["seconds"]
            stored = np.sum([file.stat().st_size for file in (folder / "second").rglob("*")])
            steps = {step: round(each) for step, each in seconds.items() if each >= 0.5}
            print(f"{count}: audit {audit}; run {run}; cache {stored / 1e6:.0f} MB; {steps}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
