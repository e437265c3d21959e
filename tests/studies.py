"""Drawn studies for each task. A label is a mark, and a grade or a number a square's brightness."""

import numpy as np

from scans import anatomy, save, scan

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


def write_follow_up(folder, count=90, seed=0, pace=1.0, shuffled=False):
    """A brighter square and a higher stage each bring the event sooner, and `pace` all of them."""
    rng, lines = np.random.default_rng(seed), ["path,patient,stage,follow-up (months),status"]
    for row in range(count):
        image, level, stage = anatomy(rng), rng.random(), rng.integers(1, 5)
        image[16:48, 16:48] += 0.4 * (rng.random() if shuffled else level)
        event = rng.exponential(24 / pace / np.exp(4 * (level - 0.5) + 0.7 * (stage - 2.5)))
        time, name = min(event, rng.uniform(20, 80)), save(image, folder / f"{row:03}.png").name
        lines.append(
            f"{name},p{seed}x{row},{stage},{time:.1f},{'dead' if time == event else 'alive'}"
        )
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def write_site(folder, counts=(20, 20), seed=0, *, look=None, side=64):
    """Normal scans and tumours, with a patient each. `look` changes each image."""
    rng, lines = np.random.default_rng(seed), ["path,label,patient,age"]
    for row, label in enumerate(np.repeat([0, 1], counts)):
        image = (look or np.copy)(scan(rng, label))
        name = save(np.kron(image, np.ones([side // 64] * 2)), folder / f"{row:03}.png").name
        lines.append(f"{name},{('normal', 'tumour')[label]},p{seed}x{row},{rng.integers(40, 70)}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder
