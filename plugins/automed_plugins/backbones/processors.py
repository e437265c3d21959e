"""The input that a transformers network expects, measured from its own image processor."""

from dataclasses import replace
from typing import Any

import numpy as np
import transformers
from PIL import Image
from torch import nn

import automed
from automed_plugins.backbones.published import Source

_BLACK, _PRIMARIES = (0, 0, 0), ((255, 0, 0), (0, 255, 0), (0, 0, 255))
_PROBES = ((200, 120, 40), (30, 90, 250))
_TOLERANCE = 2 / 255  # resampling may round a pixel


def fitted_to_processor(layers: automed.Layers, source: Source, size: int) -> automed.Layers:
    """The layers, with the processor's normalisation and order of colours.

    Both are measured on black and the primary colours, and must then explain two other colours.
    """
    colours = np.array([_BLACK, *_PRIMARIES, *_PROBES], np.uint8)
    given = _processed(source, colours, size)
    gains = given[1:4] - given[0]
    channels = np.abs(gains).argmax(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        std = 1 / gains[range(3), channels]
        mean = -given[0, channels] * std
        errors = np.abs(given[:, channels] * std + mean - colours / 255)
    if not (errors <= _TOLERANCE).all():
        raise automed.AutomedError(
            f"The image processor of {source.place} does more to colours than scale, shift and "
            "reorder them, so automed would give its network the wrong input. Choose another "
            "backbone.model."
        )
    if channels.tolist() != [0, 1, 2]:
        _reorder_input(layers.stages[0], channels.tolist())
    return replace(layers, mean=tuple(mean.tolist()), std=tuple(std.tolist()))


def _reorder_input(first_stage: nn.Module, channels: list[int]) -> None:
    """Have the network take RGB. Its weights then hold the order, and are saved with it."""
    convolutions = (each for each in first_stage.modules() if isinstance(each, nn.Conv2d))
    first = [each.weight for each in convolutions if each.weight.shape[1] == 3]
    if len(first) != 1:
        raise automed.AutomedError(
            "This network takes its colours in another order than RGB, and automed cannot "
            "tell which layer reads them. Choose another backbone.model."
        )
    first[0].data = first[0].data[:, channels]


def _processed(source: Source, colours: automed.Array, size: int) -> automed.Array:
    """Colours × channels: the middle of what the processor makes of an image of each colour."""
    images = [Image.new("RGB", (size, size), tuple(each)) for each in colours.tolist()]
    try:
        pixels = _processor(source)(images, return_tensors="pt")["pixel_values"]
        _, _, height, width = pixels.shape
    except Exception as error:  # each processor has its own ways to fail
        raise automed.AutomedError(
            f"transformers cannot prepare an image with the processor of {source.place} "
            f"({type(error).__name__}), so the network's input is unknown. Check its "
            "image_processor_type, or choose another backbone.model."
        ) from None
    return pixels[:, :, height // 2, width // 2].double().numpy()


def _processor(source: Source) -> Any:
    """The image processor that the settings or the architecture name, or else a plain one."""
    settings = source.image_processor()
    is_named = settings.keys() & {"auto_map", "feature_extractor_type", "image_processor_type"}
    config = transformers.CONFIG_MAPPING[source.read().architecture]
    if is_named or config in transformers.IMAGE_PROCESSOR_MAPPING:
        return transformers.AutoImageProcessor.from_pretrained(
            source.folder(), local_files_only=True, trust_remote_code=False
        )
    return transformers.ViTImageProcessor.from_dict(settings)
