"""The peer of `outline_suite.py`: MONAI's plain U-Net, trained from scratch until its time is up.

python benchmarks/plain_unet.py TABLE MINUTES [--size N] [--tile N]

It prints the mean Dice of the table's test rows, on each image's own grid. Pictures are resized
to `--size`, and trained on whole or in tiles. Volumes keep their voxels, and are padded.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monai.losses import DiceCELoss
from monai.networks.nets import BasicUNet
from torch.nn import functional

import automed

STRIDE, FOR_TESTING = 16, 10


def read(image, mask):
    """Channels × the grid, standardised, and the labels."""
    slices, labels = automed.read_volume(image), automed.read_mask(mask, image)
    channels = torch.tensor(slices[..., None] if slices.ndim == 3 else slices).movedim(3, 0)
    channels = (channels - channels.mean()) / channels.std()
    return channels.squeeze(1), torch.tensor(labels).squeeze(0).byte()


def on_grid(tensor, shape):
    if len(shape) == 2:
        return functional.interpolate(tensor[None], shape, mode="bilinear", antialias=True)[0]
    gaps = [0, *np.subtract(shape, tensor.shape[1:])][::-1]
    return functional.pad(tensor, [end for gap in gaps[:3] for end in (0, gap)])


def augmented(batch, tile):
    """Turned, zoomed, shifted and, in 2D, mirrored. The last channel holds the labels."""
    count, axes, angle = len(batch), batch.ndim - 2, 0.25 * (2 * torch.rand(len(batch)) - 1)
    theta = torch.eye(axes, axes + 1).repeat(count, 1, 1)
    theta[:, 0, 0] = theta[:, 1, 1] = angle.cos()
    theta[:, 0, 1], theta[:, 1, 0] = -angle.sin(), angle.sin()
    share = tile / batch.shape[2] if tile else 1
    signs = 2 * torch.randint(2, (count, 1, axes + 1)) - 1 if axes == 2 else 1
    theta *= share * signs * (0.85 + 0.3 * torch.rand(count, 1, 1))
    theta[:, :, -1] = (1.1 - share) * (2 * torch.rand(count, axes) - 1)
    shape = [count, 1, *([tile] * 2 if tile else batch.shape[2:])]
    grid = functional.affine_grid(theta, shape, align_corners=False)
    images = functional.grid_sample(batch[:, :-1], grid, align_corners=False)
    labels = functional.grid_sample(batch[:, -1:], grid, "nearest", align_corners=False)
    return images * (0.9 + 0.2 * torch.rand(count, *[1] * (axes + 1))), labels.round()


def dice_of(table, minutes, *, size, tile):
    ends_at = time.monotonic() + 60 * minutes - FOR_TESTING
    torch.manual_seed(0)
    rows = pd.read_csv(table)
    files = [(table.parent / r["path"], table.parent / r["mask"]) for _, r in rows.iterrows()]
    is_test, shape = (rows["split"] == "test").tolist(), [size] * 2
    if not size:
        largest = np.max([read(*each)[1].shape for each in files], axis=0)
        shape = (largest + -largest % STRIDE).tolist()
    pairs = (read(*each) for each, test in zip(files, is_test, strict=True) if not test)
    data = torch.stack([on_grid(torch.cat([x, y[None].float()]), shape) for x, y in pairs])
    classes, layout = int(data[:, -1].max().round()) + 1, torch.channels_last
    layout = layout if size else torch.channels_last_3d
    widths = (16, 16, 32, 64, 128, 16)
    network = BasicUNet(len(shape), data.shape[1] - 1, classes, widths, norm="batch")
    network.to(memory_format=layout)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    loss = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)
    began, halved = time.monotonic(), torch.cpu._is_avx512_bf16_supported()
    while (done := (time.monotonic() - began) / (ends_at - began)) < 1:
        optimizer.param_groups[0]["lr"] = 3e-3 * min(20 * done, (1 + math.cos(math.pi * done)) / 2)
        images, labels = augmented(data[torch.randint(len(data), (8 if size else 2,))], tile)
        with torch.autocast("cpu", enabled=halved):
            scores = network(images.contiguous(memory_format=layout))
        optimizer.zero_grad()
        loss(scores.float(), labels).backward()
        optimizer.step()
    network.eval().requires_grad_(False)
    dices = []
    for image, true in (read(*each) for each, test in zip(files, is_test, strict=True) if test):
        scores = network(on_grid(image, shape)[None])[0]
        own = on_grid(scores, true.shape) if size else scores[:, *map(slice, true.shape)]
        both = [(own.argmax(dim=0) == each, true == each) for each in range(1, classes)]
        dices.append(np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in both]))
    return float(np.mean(dices))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("minutes", type=float)
    parser.add_argument("--size", type=int)
    parser.add_argument("--tile", type=int)
    print(f"{dice_of(**vars(parser.parse_args())):.4f}")
