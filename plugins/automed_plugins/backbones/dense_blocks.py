"""Training DenseNet's blocks on a CPU with less copying, to the same result."""

from typing import Any

import torch
from timm.models.densenet import DenseBlock
from torch import Tensor, nn
from torch.nn import functional


def share_statistics(model: nn.Module) -> None:
    """Speed up any dense blocks that the model has. Their layers and names stay as they are."""
    for block in model.modules():
        if type(block) is DenseBlock:
            block.__class__ = _SharingBlock


class _SharingBlock(DenseBlock):
    """In training, every layer's first batch norm finds the same statistics for a channel.

    So each channel is standardised once, and a layer only scales and shifts it. The block's input
    is kept apart from the channels that grow, so it is not copied for each layer, and gets no
    gradient unless an earlier stage trains.
    """

    def forward(self, given: Tensor) -> Tensor:
        layers: list[Any] = list(self.values())
        if not (all(map(_uses_batch_statistics, layers)) and given.is_cpu):
            return super().forward(given)
        eps, (images, _, height, width) = layers[0].norm1.eps, given.shape
        first, statistics = _standardised(given, eps)
        outputs, grown = [given], first.new_empty(len(first), 0)
        for layer in layers:
            if len(outputs) > 1:
                latest, its_statistics = _standardised(outputs[-1], eps)
                grown = torch.cat([grown, latest], dim=1)
                statistics = torch.cat([statistics, its_statistics], dim=1)
            _track(layer.norm1, statistics)
            narrow = _bottleneck(layer, [part for part in (first, grown) if part.shape[1]])
            narrow = narrow.view(images, height, width, -1).permute(0, 3, 1, 2)
            outputs.append(layer.conv2(layer.norm2(narrow)))
        return torch.cat(outputs, dim=1)


def _uses_batch_statistics(layer: Any) -> bool:
    return isinstance(layer.norm1, nn.BatchNorm2d) and layer.norm1.training and not layer.drop_rate


def _standardised(maps: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Pixels × channels, and a row each of the channels' means and unbiased variances."""
    rows = maps.permute(0, 2, 3, 1).flatten(0, 2)
    mean, variance = torch.zeros(rows.shape[1]), torch.zeros(rows.shape[1])
    rows = functional.batch_norm(rows, mean, variance, training=True, momentum=1.0, eps=eps)
    return rows, torch.stack([mean, variance])


def _track(norm: Any, statistics: Tensor) -> None:
    norm.running_mean.lerp_(statistics[0], norm.momentum)
    norm.running_var.lerp_(statistics[1], norm.momentum)
    norm.num_batches_tracked += 1


def _bottleneck(layer: Any, parts: list[Tensor]) -> Tensor:
    """A layer's scale, shift, activation and 1 × 1 convolution, over parts of its channels."""
    norm, widths = layer.norm1, [part.shape[1] for part in parts]
    scales, shifts = norm.weight.split(widths), norm.bias.split(widths)
    kernels = layer.conv1.weight.flatten(1).split(widths, dim=1)
    products = []
    for part, scale, shift, kernel in zip(parts, scales, shifts, kernels, strict=True):
        # Batch norm with fixed statistics is torch's quickest way to scale and shift.
        mean, variance = torch.zeros_like(scale), torch.full_like(scale, 1 - norm.eps)
        shifted = functional.batch_norm(part, mean, variance, scale, shift, eps=norm.eps)
        products.append(functional.linear(norm.act(shifted), kernel))
    return sum(products[1:], products[0])
