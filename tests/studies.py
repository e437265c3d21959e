"""Drawn studies for each task. A label is a mark, and a grade or a number a square's brightness."""

import numpy as np

from scans import anatomy, save

PLACES = {"cyst": (8, 8), "mass": (40, 40), "scar": (8, 40)}
WORDS = ["none", "mild", "severe"]
TASKS = {
    "multi_label": {},
    "ordinal": {"data.order": WORDS},
    "regression": {},
}
"""Each with the settings that its study needs."""


def draw(task, rng, row):
    """An image and its label."""
    image = anatomy(rng)
    if task == "multi_label":
        names = [name for bit, name in enumerate(PLACES) if (row % 7 + 1) >> bit & 1]
        for name in names:
            top, left = PLACES[name]
            image[top : top + 16, left : left + 16] += {"cyst": 0.45, "mass": -0.4}.get(name, 0)
            if name == "scar":
                image[top : top + 16 : 4, left - 8 : left + 16] = 1
        return image, "|".join(names)
    level = row % 3 / 2 if task == "ordinal" else rng.random()
    image[16:48, 16:48] += 0.4 * level
    return image, WORDS[row % 3] if task == "ordinal" else f"{100 + 200 * level:.1f}"


def write_study(folder, task, count=42, seed=0, relabel=None, **columns):
    """labels.csv and its images, two to a patient. Each further column is a function of the row and
    the label, and `relabel` is one of all the labels."""
    rng = np.random.default_rng(seed)
    images, labels = zip(*(draw(task, rng, row) for row in range(count)), strict=True)
    lines = [";".join(["path", "label", "patient", *columns])]
    for row, (image, label) in enumerate(zip(images, (relabel or list)(labels), strict=True)):
        name = save(image, folder / f"scan{row:03}.png").name
        cells = (str(column(row, label)) for column in columns.values())
        lines.append(";".join([name, label, f"p{seed}x{row // 2}", *cells]))
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"
