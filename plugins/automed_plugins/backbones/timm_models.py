"""Backbones from timm: any model by name, and a few by short names of their own."""

import difflib
import re
from pathlib import Path
from typing import Any

import pydantic

import automed
from automed_plugins.backbones import hub, weights
from automed_plugins.backbones.weights import Weights


class Timm(automed.Backbone):
    """Any model of the timm library, with weights from the Hugging Face hub or a file."""

    name = "timm"
    model: str = "resnet18.a1_in1k"
    """timm's name for the architecture and, after a dot, for its weights."""
    weights: Weights = "pretrained"
    """"pretrained" for the published ones, "none" for random ones, or a file."""
    revision: str | None = None
    """The commit or branch of the published weights. By default it is a fixed commit for the
    models listed under Installing in the manual, and "main" for others."""
    layers: pydantic.PositiveInt = 1
    """How many of the last stages give features."""
    stride: pydantic.PositiveInt = 1
    """With several layers, the distance between those stages."""
    legacy: bool = False
    """Build the network as automed 0.1 did, which dropped any edge of the image that filled no
    whole patch. Models that 0.1 saved are opened with it."""

    @classmethod
    def upgrade(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A format 1 model keeps the network that it was fitted with."""
        return table | {"legacy": True}

    def download(self) -> None:
        """Fetch the published weights. If they are at hand, timm's slow import is spared."""
        if not self.weight_files():
            self._file()

    def weight_files(self) -> list[Path]:
        """The published weights, if they are used and on this machine."""
        if self.weights != "pretrained":
            return []
        usual = f"timm/{self.model.removeprefix('timm/')}"
        file = hub.cached(usual, self.revision)
        if not file and usual not in hub.PINNED:
            file = hub.cached(self._repository(), self.revision)
        return [file] if file else []

    def build(self, classes: int, load_weights: bool) -> automed.Layers:
        """The model's stages under a new linear head."""
        import torch

        from automed_plugins.backbones import timm_stages

        try:
            model = self._create(self.size)
            side = self.size if self.legacy else timm_stages.whole_patches(model, self.size)
            if side != self.size and model.pretrained_cfg.get("fixed_input_size"):
                model = self._create(side)
            # Cutting is decided before any weights are read, so a saved model is cut alike.
            sequence = timm_stages.sequence(model, side, perturb=not self.legacy)
            if load_weights and (file := self._file()):
                self._load(model, file, side)
            stages, pool = timm_stages.cut(model.eval(), sequence)
            if side != self.size:
                timm_stages.resize_input(stages[0], side)
            tapped = range(len(stages) - 1 - self.stride, -1, -self.stride)[: self.layers - 1]
            taps = {stage: timm_stages.Tap() for stage in tapped}
            hidden, width = torch.zeros(1, 3, self.size, self.size), 0
            with torch.no_grad():
                for number, stage in enumerate(stages):
                    hidden = stage(hidden)
                    width += taps[number](hidden).shape[1] if number in taps else 0
                width += pool(hidden).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise self._wrong_size(str(error)) from None
        if len(taps) < self.layers - 1:
            raise automed.AutomedError(
                f'"{self.model}" has {len(stages)} stages: too few for these layers and stride.'
            )
        config = model.pretrained_cfg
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

    def _config(self, key: str) -> Any:
        import timm

        return timm.models.get_pretrained_cfg_value(self._known_name(), key)

    def _repository(self) -> str:
        if repository := self._config("hf_hub_id"):
            return str(repository)
        raise automed.AutomedError(
            f'"{self.model}" has no published weights. Set backbone.weights.'
        )

    def _file(self) -> Path | None:
        if self.weights == "pretrained":
            return hub.fetch(self._repository(), self.revision)
        self._known_name()
        return None if self.weights == "none" else self.weights

    def _create(self, size: int) -> Any:
        import timm

        options: dict[str, Any] = {"img_size": size} if self._config("fixed_input_size") else {}
        return timm.create_model(self._known_name(), num_classes=0, **options).eval()

    def _load(self, model: Any, file: Path, side: int) -> None:
        tensors, own_size = self._adapted(weights.read(file), model), self._config("input_size")[-1]
        if side != own_size and weights.unfit(model, tensors):
            at_own_size = self._create(own_size)
            if not weights.unfit(at_own_size, self._adapted(weights.read(file), at_own_size)):
                raise self._wrong_size("its weights fit one size only")
        weights.load(model, tensors, file)

    def _wrong_size(self, cause: str) -> automed.AutomedError:
        own_size = self._config("input_size")[-1]
        way_out = f"Set backbone.size = {own_size}, which is its own"
        return automed.AutomedError(
            f'"{self.model}" cannot take images of {self.size} pixels: {cause.rstrip(".")}. '
            f"{'Choose another backbone.model' if own_size == self.size else way_out}."
        )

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
