"""Backbones from timm: any model by name, and a few by short names of their own."""

import difflib
import re
from pathlib import Path
from typing import Any

import pydantic

import automed
from automed_plugins.backbones import weights
from automed_plugins.backbones.weights import Weights


class Timm(automed.Backbone):
    """Any model of the timm library, with weights from the Hugging Face hub or a file."""

    name = "timm"
    model: str = "resnet18.a1_in1k"
    """timm's name for the architecture and, after a dot, for its weights."""
    weights: Weights = "pretrained"
    """"pretrained" for the published ones, "none" for random ones, or a file."""
    layers: pydantic.PositiveInt = 1
    """How many of the last stages give features."""
    stride: pydantic.PositiveInt = 1
    """With several layers, the distance between those stages."""

    def download(self) -> None:
        """Fetch the published weights. If they are at hand, timm's slow import is spared."""
        if not (self.weights == "pretrained" and weights.downloaded(f"timm/{self.model}")):
            self._file()

    def build(self, classes: int, load_weights: bool) -> automed.Layers:
        """The model's stages under a new linear head."""
        import torch

        from automed_plugins.backbones.timm_stages import Tap, cut

        model = self._create()
        if load_weights and (file := self._file()):
            weights.load(model, self._adapted(weights.read(file), model), file)
        config = model.pretrained_cfg
        try:
            stages, pool = cut(model.eval(), self.size)
            tapped = range(len(stages) - 1 - self.stride, -1, -self.stride)[: self.layers - 1]
            taps = {stage: Tap() for stage in tapped}
            hidden, width = torch.zeros(1, 3, self.size, self.size), 0
            with torch.no_grad():
                for number, stage in enumerate(stages):
                    hidden = stage(hidden)
                    width += taps[number](hidden).shape[1] if number in taps else 0
                width += pool(hidden).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise automed.AutomedError(
                f'"{self.model}" cannot take images of {self.size} pixels: {error}. Its own '
                f"backbone.size is {config['input_size'][-1]}."
            ) from None
        if len(taps) < self.layers - 1:
            raise automed.AutomedError(
                f'"{self.model}" has {len(stages)} stages: too few for these layers and stride.'
            )
        head, learned = torch.nn.Linear(width, classes), self.weights != "none"
        return automed.Layers(stages, pool, head, config["mean"], config["std"], learned, taps)

    def _known_name(self) -> str:
        import timm

        name = self.model.removeprefix("timm/")
        known = [*timm.list_models(), *timm.list_pretrained()]
        if name not in known:
            near = "".join(
                f' Did you mean "{n}"?' for n in difflib.get_close_matches(name, known, 1)
            )
            raise automed.AutomedError(f'[backbone] model: timm has no "{name}".{near}')
        return name

    def _file(self) -> Path | None:
        name = self._known_name()
        if self.weights == "pretrained":
            return weights.hub_file(name)
        return None if self.weights == "none" else self.weights

    def _create(self) -> Any:
        import timm

        name = self._known_name()
        fixed = timm.models.get_pretrained_cfg_value(name, "fixed_input_size")
        options: dict[str, Any] = {"img_size": self.size} if fixed else {}
        return timm.create_model(name, num_classes=0, **options)

    def _adapted(self, tensors: dict[str, Any], model: Any) -> dict[str, Any]:
        """timm's own conversions: of other libraries' names, and of positions to this size."""
        import sys

        source = vars(sys.modules[type(model).__module__])
        if convert := source.get("checkpoint_filter_fn"):
            return convert(tensors, model)
        # torchvision's DenseNet files write "norm.1" for "norm1".
        old = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])")
        return {old.sub(r"\1\2", name): tensor for name, tensor in tensors.items()}


class DenseNet201(Timm):
    """DenseNet201 with ImageNet weights: 1,920 pooled features."""

    name = "densenet201"
    model: str = "densenet201.tv_in1k"
    """timm's name for it."""


class ConvNeXt(Timm):
    """ConvNeXt-Tiny with ImageNet-22k weights: 768 features."""

    name = "convnext"
    model: str = "convnext_tiny.fb_in22k"
    """timm's name for it."""


class DINOv2(Timm):
    """DINOv2 ViT-S/14, self-supervised: its class token and mean patch token, 768 features."""

    name = "dinov2"
    model: str = "vit_small_patch14_dinov2.lvd142m"
    """timm's name for it."""


class MobileNet(Timm):
    """MobileNetV3-Large with ImageNet weights: 1,280 features, quickly."""

    name = "mobilenet"
    model: str = "mobilenetv3_large_100.ra_in1k"
    """timm's name for it."""


@automed.hookimpl
def automed_backbones() -> list[type[automed.Backbone]]:
    """Any timm model, and the four with short names."""
    return [Timm, DenseNet201, ConvNeXt, DINOv2, MobileNet]
