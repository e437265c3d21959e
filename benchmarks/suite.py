"""`automed fit` on ten public studies, as one table.

python benchmarks/suite.py FOLDER... [--sets NAME...] [--minutes N...] [--out runs/suite] [--cold]
    [--set KEY=VALUE...]

The folders hold the studies of `studies.py`. Finished runs are kept, so it resumes. Features stay
in the cache between runs, which leaves later runs more time; `--cold` starts each with none.
Choose between plans by the development column, and never by the test column. "images/s" is
that of the saved model on some of the study's files, reading included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import automed
from studies import SETTINGS, settings_of

COLUMNS = (
    "study", "minutes", "used", "GiB", "images/s", "MB", "failed trials", "development",
    "test (95% interval)",
)  # fmt: skip
HEADLINES = {
    "classes": ("balanced_accuracy", "auc"),
    "multi_label": ("auc",),
    "ordinal": ("kappa",),
    "regression": ("mae",),
}
TIMED_IMAGES = 64


def fit(settings, minutes, folder, *, cache, extra):
    """Run it in a process of its own, and note its wall time, its peak memory and its speed."""
    source = settings.pop("data.source")
    command = [sys.executable, "-m", "automed", "fit", source]
    command += ["--minutes", str(minutes), "--out", folder]
    command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    command += [f"--set={each}" for each in extra]
    began = time.monotonic()
    process = subprocess.Popen(command, env=os.environ | cache, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if not status:
        used = {"minutes": (time.monotonic() - began) / 60, "GiB": usage.ru_maxrss / 2**20}
        used["images/s"] = images_per_second(folder, source)
        (folder / "used.json").write_text(json.dumps(used))


def images_per_second(folder, source):
    if source.is_dir():
        images = pd.DataFrame({"path": sorted(source.rglob("*.*"))[:TIMED_IMAGES]})
    else:
        images = pd.read_csv(source, dtype=str, nrows=TIMED_IMAGES)
        for column in {"path", "mask"} & set(images):
            images[column] = images[column].map(source.parent.joinpath, na_action="ignore")
    model = automed.load(folder)
    model.predict(images[:2])
    began = time.monotonic()
    model.predict(images)
    return len(images) / (time.monotonic() - began)


def row(folder):
    if not (folder / "used.json").exists():
        return ["failed"]
    results, used = (json.loads((folder / f"{n}.json").read_text()) for n in ("results", "used"))
    names, trials = HEADLINES[results["task"]], pd.read_parquet(folder / "trials.parquet")
    test = (
        "{} {value:.3f} ({low:.3f} to {high:.3f})".format(n, **results["test"][n]) for n in names
    )
    return [
        *(f"{used[name]:.1f}" for name in ("minutes", "GiB", "images/s")),
        f"{sum(file.stat().st_size for file in (folder / 'model').iterdir()) / 1e6:.0f}",
        str(sum(trials.status == "failed")),
        f"{results['development'][names[0]]:.3f}",
        "; ".join(test),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--sets", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--minutes", nargs="+", type=float, default=[10])
    parser.add_argument("--out", type=Path, default=Path("runs/suite"))
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--set", nargs="+", default=[], dest="extra")
    options = parser.parse_args()
    lines = [COLUMNS, ["---"] * len(COLUMNS)]
    for study in options.sets:
        for minutes in options.minutes:
            folder = options.out / f"{study}-{minutes:g}"
            if not folder.exists():
                with tempfile.TemporaryDirectory() as empty:
                    cache = {"AUTOMED_CACHE": empty} if options.cold else {}
                    settings = settings_of(study, options.folders)
                    fit(settings, minutes, folder, cache=cache, extra=options.extra)
            lines.append([study, f"{minutes:g}", *row(folder)])
    print("\n".join(f"| {' | '.join(line)} |" for line in lines))


if __name__ == "__main__":
    main()
