"""`automed fit` on studies with masks, each from a cold cache, beside a plain U-Net.

python benchmarks/outline_suite.py FOLDER [--runs NAME...] [--no-peer] [--out runs/outlines]

FOLDER holds the tables splits/SET.csv. Finished runs are kept, so it resumes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from suite import fit


def of_30_masks(rows):
    tested = rows["split"] == "test"
    return pd.concat([rows[~tested].sample(30, random_state=0).assign(split="train"), rows[tested]])


def with_no_mask_at_test(rows):
    return rows.assign(mask=rows["mask"].where(rows["split"] != "test"))


def in_folds(rows):
    return rows.drop(columns="split")


def shuffled(rows):
    return in_folds(rows).assign(label=rows["label"].sample(frac=1, random_state=0).to_numpy())


def without_labels(rows):
    return rows[["path", "mask", "patient", "split"]]


RUNS = {
    "polyps": ("polyps", 10, without_labels, "--size 128"),
    "fetal-head-masks": ("fetal-head-masks", 10, without_labels, "--size 128"),
    "hippocampus": ("hippocampus", 10, without_labels, " "),
    "retinal-vessels": ("retinal-vessels", 10, without_labels, "--size 576 --tile 96"),
    "polyps-40": ("polyps", 40, without_labels, None),
    "polyps-30-masks": ("polyps", 3, of_30_masks, None),
    "breast": ("breast", 5, with_no_mask_at_test, None),
    "breast-folds": ("breast", 5, in_folds, None),
    "breast-folds-shuffled": ("breast", 5, shuffled, None),
}
"""The set, the minutes, the change to its table, and the options of any peer."""
COLUMNS = ("run", "minutes", "used", "GiB", "images/s", "test (95% interval)", "U-Net's Dice")


def measure(name, studies, out, with_peer):
    study, minutes, change, peer = RUNS[name]
    source, folder = studies.resolve() / "splits" / f"{study}.csv", out / name
    rows, table = pd.read_csv(source, dtype=str), out / "tables" / name / "labels.csv"
    rows[["path", "mask"]] = rows[["path", "mask"]].map(lambda each: source.parent / each)
    table.parent.mkdir(parents=True, exist_ok=True)
    change(rows).to_csv(table, index=False)
    if not folder.exists():
        with tempfile.TemporaryDirectory() as empty:
            fit({"data.source": table}, minutes, folder, cache={"AUTOMED_CACHE": empty}, extra=[])
    if peer and with_peer and not (table.parent / "peer.txt").exists():
        command = [sys.executable, Path(__file__).with_name("plain_unet.py"), table, str(minutes)]
        (table.parent / "peer.txt").write_bytes(subprocess.check_output(command + peer.split()))
    results, used = (json.loads((folder / f"{n}.json").read_text()) for n in ("results", "used"))
    metric = "dice" if "dice" in results["test"] else "auc"
    return [
        name,
        str(minutes),
        *(f"{used[each]:.1f}" for each in ("minutes", "GiB", "images/s")),
        "{} {value:.3f} ({low:.3f} to {high:.3f})".format(metric, **results["test"][metric]),
        "".join(file.read_text().strip() for file in table.parent.glob("peer.txt")),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("runs/outlines"))
    options = parser.parse_args()
    lines = [measure(n, options.folder, options.out, not options.no_peer) for n in options.runs]
    print(
        "\n".join(f"| {' | '.join(line)} |" for line in [COLUMNS, ["---"] * len(COLUMNS), *lines])
    )


if __name__ == "__main__":
    main()
