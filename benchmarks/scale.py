"""Time and peak memory of an audit and of a run with a frozen backbone, as the data grows.

python benchmarks/scale.py [--audit-only] [--version FOLDER] [COUNT...]

With --audit-only a table gives the patients, and nothing is trained. --version measures another
checkout of automed, and may be given several times, to compare versions on the same files.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from automed.imaging.preprocessing import as_bytes
from automed.ingest.demo import draw_slice

RECIPE = """
backbone = { use = "mobilenet", size = 128 }
classifier.use = "svm_knn_bank"
selector = { use = "aco", iterations = 2 }
"""


def draw(folder, count):
    """Ten scans to a patient, under names that hold none. Returns a table that does."""
    rows = ["path,label,patient"]
    for number in range(count):
        patient = number // 10
        label = ("clear", "opacity")[patient % 2]
        file = folder / label / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        if number % 10 == 0:
            scan = Image.fromarray(as_bytes(draw_slice(patient, 0))).resize((256, 256))
        scan.rotate(2 * (number % 10) - 9, Image.Resampling.BILINEAR).save(file)
        rows.append(f"{label}/{file.name},{label},P{patient}")
    return "\n".join(rows)


def measure(cache, version, *words):
    """Seconds and GiB of one command, from a cold cache."""
    began = time.perf_counter()
    command = [sys.executable, "-P", "-m", "automed", *words]
    source = os.pathsep.join(map(str, (version, version / "plugins")))
    environment = os.environ | {"AUTOMED_CACHE": str(cache), "PYTHONPATH": source}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return f"{time.perf_counter() - began:.0f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


def measure_run(folder, version, data):
    (recipe := folder / "recipe.toml").write_text(RECIPE)
    run = measure(
        folder / "second", version, "run", recipe, "--data", data, "--out", folder / "run"
    )
    seconds = json.loads((folder / "run" / "results.json").read_text())["seconds"]
    stored = np.sum([file.stat().st_size for file in (folder / "second").rglob("*")])
    steps = {step: round(each) for step, each in seconds.items() if each >= 0.5}
    return f"run {run}; cache {stored / 1e6:.0f} MB; {steps}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--audit-only", action="store_true")
    parser.add_argument("--version", type=Path, action="append")
    parser.add_argument("counts", type=int, nargs="*", default=[2500, 25000])
    given = parser.parse_args()
    for count in given.counts:
        with tempfile.TemporaryDirectory() as name:
            table = draw(data := Path(name) / "data", count)
            if given.audit_only:
                (data / "labels.csv").write_text(table)
            for version in map(Path.absolute, given.version or [Path(__file__).parents[1]]):
                folder = Path(tempfile.mkdtemp(dir=name))
                figures = [f"audit {measure(folder / 'first', version, 'audit', data)}"]
                if not given.audit_only:
                    figures.append(measure_run(folder, version, data))
                print(f"{version.name}, {count}: {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
