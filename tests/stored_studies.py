"""The drawn studies behind the runs in stored/. Changing one would orphan its run."""

from functools import partial

import numpy as np

from hospital import write_hospital
from scans import save, write_scans, write_table
from studies import TASKS, write_study

VARIABLES = {
    "smoker": lambda row, *_: ("Yes", "No", "No", "")[row * 7 // 3 % 4],
    "size": lambda row, *_: "n/a" if row % 11 == 5 else f"{20 + row * 13 % 31} mm",
    "birads": lambda row, *_: ("3", "4a", "4b", "5")[row * 5 // 2 % 4],
}


def write_masked(folder):
    """Pictures of uneven classes, each with a mask."""
    table = write_table(
        write_scans(folder, (32, 16)), mask=lambda row: f"masks/{row}.png", **VARIABLES
    )
    for row in range(48):
        marked = np.zeros((64, 64))
        marked[10 + row % 4 : 36, 10 : 34 + row % 5] = 1
        save(marked, folder / "masks" / f"{row}.png")
    return table


def write_measured(folder):
    """Labels that are numbers with a unit."""
    with_unit = lambda labels: [f"{label} mm" for label in labels]  # noqa: E731
    return write_study(folder, "regression", relabel=with_unit, **VARIABLES)


FORMAT_2 = {
    "series": partial(write_hospital, patients=20, masks=True),
    **{task: partial(write_study, task=task) for task in TASKS},
    "fit_classes": partial(write_scans, counts=(24, 16, 12)),
    "fit_multi_label": partial(write_study, task="multi_label", **VARIABLES),
    "fit_ordinal": partial(write_study, task="ordinal", **VARIABLES),
    "fit_regression": write_measured,
    "fit_views": partial(write_hospital, patients=24, series=("T1", "T2"), nifti=True),
    "masked_pictures": write_masked,
}
