"""Backbones from timm: any model by name, and a few by short names of their own."""

from __future__ import annotations

import difflib
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pydantic

import automed
from automed_plugins.backbones import families, hub, torch_hub, weights
from automed_plugins.backbones.published import Published, Source
from automed_plugins.backbones.weights import Weights

if TYPE_CHECKING:
    from torch import nn

# Each takes trial passes to find, and a run builds the same network many times.
_sequences: dict[str, list[str]] = {}
_widths: dict[str, int] = {}


class Timm(automed.Backbone):
    """Any model of the timm library, with its published weights or those of a file."""

    name = "timm"
    model: str = "resnet18.a1_in1k"
    """timm's name for the architecture and, after a dot, its weights. Or hf-hub:OWNER/NAME."""
    weights: Weights = "pretrained"
    """"pretrained" for the published ones, "none" for random ones, or a file."""
    revision: str | None = None
    """The commit or branch of the published weights. By default it is a fixed commit for the
    models of the shipped recipes, and "main" for others."""
    layers: pydantic.PositiveInt = 1
    """How many of the last stages give features."""
    stride: pydantic.PositiveInt = 1
    """With several layers, the distance between those stages."""
    statistics: tuple[Literal["mean", "max", "min", "std"], ...] | None = pydantic.Field(
        None, min_length=1
    )
    """The statistics of the patches or places at each of the layers, beside any class token."""
    blocks: pydantic.PositiveInt | None = None
    """Stop after so many of a transformer's blocks, or so many stages after another's first."""
    config: Published | None = None
    """A repository's description of its network. A saved model holds it, and so needs no hub."""
    whole_patches: bool = True
    """Resize a transformer's input to whole patches. Otherwise the edge that fills none is lost."""
    probe_layers: bool = True
    """Count layers that start as the identity among the network's stages."""

    @classmethod
    def upgrade(cls, table: dict[str, Any]) -> dict[str, Any]:
        """A format 1 model keeps the network that it was fitted with."""
        return table | {"whole_patches": False, "probe_layers": False}

    def parts(self) -> list[automed.Backbone]:
        """Itself, with the commit of a named repository fixed and, at size 0, its own size."""
        source = self._source()
        commit = source.commit() if source and not self.config else self.revision
        size = self.size or self._own_size()
        return [self.model_copy(update={"revision": commit, "size": size})]

    def stored(self) -> automed.Backbone:
        """Itself, with the configuration that it read from a repository or folder."""
        return self.model_copy(update={"config": self._published()})

    def download(self) -> None:
        """Fetch the published weights. If they are at hand, timm's slow import is spared."""
        if not self.weight_files():
            self._file()

    def weight_files(self) -> list[Path]:
        """The published weights, if they are used and on this machine."""
        if self.weights != "pretrained":
            return []
        if source := self._source():
            return source.at_hand()
        usual = f"timm/{self.model.removeprefix('timm/')}"
        file = hub.cached(usual, self.revision)
        if not file and usual not in hub.PINNED:
            url = self._url()
            file = torch_hub.cached(url) if url else hub.cached(self._repository(), self.revision)
        return [file] if file else []

    def build(self, classes: int, load_weights: bool) -> automed.Layers:
        """The model's stages under a new linear head."""
        import torch

        try:
            stages, pool = self._cut(load_weights)
            stages, pool, taps = self._pooled(stages, pool)
            if (layout := self._layout()) not in _widths:
                headless = automed.Layers(stages, pool, torch.nn.Identity(), taps=taps)
                with torch.no_grad():
                    blank = torch.zeros(1, 3, self.size, self.size)
                    _widths[layout] = automed.Network(headless, self.size, 0)(blank).shape[1]
        except (RuntimeError, AssertionError) as error:
            raise self._wrong_size(str(error)) from None
        own = self._published()
        mean, std = (own.mean, own.std) if own else (self._config("mean"), self._config("std"))
        head, learned = torch.nn.Linear(_widths[layout], classes), self.weights != "none"
        return automed.Layers(stages, pool, head, mean=mean, std=std, pretrained=learned, taps=taps)

    def in_prose(self) -> automed.Prose:
        network, works = self._network_in_words()
        names = {"mean": "mean", "max": "maximum", "min": "minimum", "std": "standard deviation"}
        taken = automed.listed(names[each] for each in self.statistics or ())
        phrase = f"{network} with {weights.in_words(self.weights)}"
        phrase += f", cut after block {self.blocks}" if self.blocks else ""
        phrase += f", read at {self.layers} depths" if self.layers > 1 else ""
        phrase += f", taking the {taken} over the image" if taken else ""
        return automed.Prose(phrase, references=works)

    def _network_in_words(self) -> tuple[str, list[str]]:
        return families.family(self.model.removeprefix("hf-hub:"))

    def _layout(self) -> str:
        """All that decides the network's layers."""
        return repr((self, self._published()))

    def _cut(self, load_weights: bool) -> tuple[list[nn.Module], nn.Module]:
        """All the network's stages, and its own pool."""
        from automed_plugins.backbones import dense_blocks, timm_stages

        model = self._create(self.size)
        side = timm_stages.whole_patches(model, self.size) if self.whole_patches else self.size
        if side != self.size and model.pretrained_cfg.get("fixed_input_size"):
            model = self._create(side)
        # Cutting is decided before any weights are read, so a saved model is cut alike.
        if (layout := self._layout()) not in _sequences:
            _sequences[layout] = timm_stages.sequence(model, side, perturb=self.probe_layers)
        if load_weights and (file := self._file()):
            self._load(model, file, side)
        dense_blocks.share_statistics(model)
        stages, pool = timm_stages.cut(model.eval(), _sequences[layout])
        if side != self.size:
            timm_stages.resize_input(stages[0], side)
        return stages, pool

    def _pooled(
        self, stages: list[nn.Module], pool: nn.Module
    ) -> tuple[list[nn.Module], nn.Module, dict[int, nn.Module]]:
        """The stages that are kept, the last one's pool, and the pools of earlier ones."""
        from automed_plugins.backbones.timm_stages import Statistics, Tap, TokenPool

        if self.blocks and self.blocks >= len(stages):
            raise automed.AutomedError(
                f'"{self.model}" is cut into {len(stages) - 1} blocks after its first stage, so '
                f"it cannot stop after {self.blocks}. Lower backbone.blocks, or leave it out."
            )
        kept = stages[: self.blocks + 1] if self.blocks else stages
        tapped = range(len(kept) - 1 - self.stride, -1, -self.stride)[: self.layers - 1]
        if len(tapped) < self.layers - 1:
            raise automed.AutomedError(
                f'"{self.model}" has {len(kept)} stages: too few for these layers and stride.'
            )
        if names := self.statistics:
            return kept, Statistics(names, pool), {n: Statistics(names, pool) for n in tapped}
        if len(kept) < len(stages) and not isinstance(pool, TokenPool):
            pool = Tap()  # the network's own pool fits only its last stage
        return kept, pool, {number: Tap() for number in tapped}

    def _source(self) -> Source | None:
        """The repository that `model` names, unless it is one of timm's own names."""
        if not self.model.startswith("hf-hub:"):
            return None
        repository, _, revision = self.model.removeprefix("hf-hub:").partition("@")
        return Source(repository, self.revision or revision or None)

    def _published(self) -> Published | None:
        source = self._source()
        return self.config or (source.read() if source else None)

    def _own_size(self) -> int:
        own = self._published()
        return own.size if own else self._config("input_size")[-1]

    def _known_name(self) -> str:
        import timm

        own = self._published()
        if own and own.library == "transformers":
            raise automed.AutomedError(
                f'"{self.model}" is in the format of transformers. Set backbone.use = '
                '"huggingface", and leave "hf-hub:" out of its name.'
            )
        name = own.architecture if own else self.model.removeprefix("timm/")
        known = [*timm.list_models(), *timm.list_pretrained()]
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f' Did you mean "{near[0]}"?' if near else ""
            raise automed.AutomedError(f'[backbone] model: timm has no "{name}".{hint}')
        return name

    def _config(self, key: str) -> Any:
        import timm

        return timm.models.get_pretrained_cfg_value(self._known_name(), key)

    def _url(self) -> str | None:
        """Where the published weights are, if they are not on the hub."""
        return None if self._config("hf_hub_id") else self._config("url")

    def _repository(self) -> str:
        if repository := self._config("hf_hub_id"):
            return str(repository)
        raise automed.AutomedError(
            f'"{self.model}" has no published weights. Set backbone.weights.'
        )

    def _file(self) -> Path | None:
        if self.weights == "pretrained":
            if source := self._source():
                return source.weights()
            url = self._url()
            return torch_hub.fetch(url) if url else hub.fetch(self._repository(), self.revision)
        if not self._published():
            self._known_name()
        return None if self.weights == "none" else self.weights

    def _create(self, size: int) -> Any:
        import timm

        own = self._published()
        options: dict[str, Any] = (own.safe_arguments() if own else {}) | {"num_classes": 0}
        if self._config("fixed_input_size"):
            options["img_size"] = size
        return timm.create_model(self._known_name(), **options).eval()

    def _load(self, model: Any, file: Path, side: int) -> None:
        tensors, own_size = self._adapted(weights.read(file), model), self._own_size()
        if side != own_size and weights.unfit(model, tensors):
            at_own_size = self._create(own_size)
            if not weights.unfit(at_own_size, self._adapted(weights.read(file), at_own_size)):
                raise self._wrong_size("its weights fit one size only")
        if self._published() and (spare := weights.unplaced(model, tensors)):
            raise automed.AutomedError(
                f'"{self.model}" has weights that its configuration gives no layer for, such as '
                f'"{spare[0]}". Copy it to a folder, and complete model_args in its config.json.'
            )
        weights.load(model, tensors, file)

    def _wrong_size(self, cause: str) -> automed.AutomedError:
        own_size = self._own_size()
        way_out = f"Set backbone.size = {own_size}, which is its own"
        return automed.AutomedError(
            f'"{self.model}" cannot take images of {self.size} pixels: {cause.rstrip(".")}. '
            f"{'Choose another backbone.model' if own_size == self.size else way_out}."
        )

    def _adapted(self, tensors: dict[str, Any], model: Any) -> dict[str, Any]:
        """timm's own conversions: of other libraries' names, and of positions to this size."""
        trunk = "visual.trunk."  # where open_clip keeps a timm model
        inner = {n.removeprefix(trunk): t for n, t in tensors.items() if n.startswith(trunk)}
        tensors = inner or tensors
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


class EfficientNet(Timm):
    """EfficientNet-B0 with ImageNet weights: 1,280 features, and quick to fine-tune."""

    name = "efficientnet"
    model: str = "efficientnet_b0.ra_in1k"
    """timm's name for it."""


class MobileNet(Timm):
    """MobileNetV3-Large with ImageNet weights: 1,280 features, quickly."""

    name = "mobilenet"
    model: str = "mobilenetv3_large_100.ra_in1k"
    """timm's name for it."""


@automed.hookimpl
def automed_backbones() -> list[type[automed.Backbone]]:
    return [Timm, DenseNet201, ConvNeXt, DINOv2, EfficientNet, MobileNet]
