"""The drawn studies behind the runs in stored/. Changing one would orphan its run."""

from functools import partial

import numpy as np

from hospital import write_hospital, write_nifti
from lesions import organ, write_discs, write_lesions, write_masks
from scans import save, write_scans, write_table
from studies import TASKS, write_follow_up, write_site, write_study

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


def write_organs(folder):
    """Volumes with two structures, in nnU-Net's folders."""
    rng = np.random.default_rng(0)
    for case in range(12):
        for kind, voxels in zip(("imagesTr", "labelsTr"), organ(rng), strict=True):
            write_nifti(folder / kind / f"organ_{case}.nii.gz", voxels)


def write_hospitals(folder):
    """Three sites, each brighter than the last."""
    lines = ["path,label,patient,age,site"]
    for n in range(3):
        site = write_site(folder / f"s{n}", (12, 12), n, look=lambda image, n=n: image + 0.1 * n)
        rows = (site / "labels.csv").read_text().splitlines()[1:]
        lines += [f"s{n}/{row},s{n}" for row in rows]
        (site / "labels.csv").unlink()
    (folder / "labels.csv").write_text("\n".join(lines))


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
FORMAT_3 = {
    "adapted": partial(write_site, counts=(25, 25), seed=1, look=lambda image: 1 - image),
    "disc_outlines": write_discs,
    "hospitals": write_hospitals,
    "lesion": lambda folder: write_masks(write_lesions(folder)),
    "organ_outlines": write_organs,
    "patches": partial(write_lesions, cases=40, images=2),
    "survival": write_follow_up,
    "variables": partial(write_study, task="ordinal", **VARIABLES),
}
STUDIES = {
    f"format_{number}/{name}": write
    for number, studies in ((2, FORMAT_2), (3, FORMAT_3))
    for name, write in studies.items()
}
