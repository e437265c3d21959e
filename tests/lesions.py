"""Pictures of noise, in half of which a small lesion is drawn at a random place."""

import numpy as np
from PIL import Image

SIDE, LESION = 64, 12


def picture(rng, ill):
    """Its pixels as bytes, and the lesion's top left corner."""
    pixels, corner = rng.normal(100, 25, (SIDE, SIDE)), rng.integers(4, SIDE - LESION - 4, size=2)
    pixels[corner[0] : corner[0] + LESION, corner[1] : corner[1] + LESION] += 70 * ill
    pixels += rng.uniform(-20, 20)  # which hides the lesion from the picture's mean
    return pixels.clip(0, 255).astype(np.uint8), corner


def write_lesions(folder, cases=80, images=1, shuffled=False):
    """A table of patients with so many images each. An ill one has the lesion in just one."""
    rng, lines = np.random.default_rng(0), ["path,label,patient"]
    labels = np.arange(cases) % 2
    written = np.random.default_rng(1).permutation(labels) if shuffled else labels
    folder.mkdir(exist_ok=True)
    for case, ill in enumerate(labels):
        for image in range(images):
            name = f"{case}-{image}.png"
            Image.fromarray(picture(rng, ill and image == case % images)[0]).save(folder / name)
            lines.append(f"{name},{('healthy', 'ill')[written[case]]},p{case}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def write_masks(table, cases=None):
    """Beside the pictures of `write_lesions`, for its first so many cases. Half are empty."""
    rng, files = np.random.default_rng(0), table.read_text().splitlines()[1:]
    for case, line in enumerate(files[:cases]):
        (top, left), mask = picture(rng, case % 2)[1], np.zeros((SIDE, SIDE), np.uint8)
        mask[top : top + LESION, left : left + LESION] = 255 * (case % 2)
        Image.fromarray(mask).save(table.parent / line.split(",")[0].replace(".", "_mask."))
    return table


def disc(rng, shape=(40, 56)):
    """A picture of bytes with a bright disc, and the disc's mask."""
    rows, columns = np.indices(shape) - rng.uniform(12, np.subtract(shape, 12))[:, None, None]
    mask = np.hypot(rows, columns) < rng.uniform(6, 11)
    return (rng.normal(80, 15, shape) + 90 * mask).clip(0, 255).astype(np.uint8), mask


def write_discs(folder, cases=24, seed=0):
    """images/ and masks/, with no label."""
    rng = np.random.default_rng(seed)
    for case in range(cases):
        for kind, pixels in zip(("images", "masks"), disc(rng), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / kind / f"case{seed}x{case}.png")
    return folder


def organ(rng, shape=(10, 24, 20)):
    """A CT with a box whose front part is labelled 1 and its denser back part 2, and the labels."""
    labels, (z, y, x) = np.zeros(shape, np.int16), rng.integers(2, np.subtract(shape, (5, 13, 9)))
    labels[z : z + 4, y : y + 12, x : x + 8] = 1
    labels[z : z + 4, y + 6 : y + 12, x : x + 8] = 2
    return (rng.normal(-500, 30, shape) + 300 * labels).astype(np.int16), labels
