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
