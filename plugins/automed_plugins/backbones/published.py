"""A network's description in a repository or folder: timm's, open_clip's or transformers'."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pydantic

import automed
from automed_plugins.backbones import hub

_OPEN_CLIP = "open_clip_config.json"
_CONFIGS = (_OPEN_CLIP, "config.json")
_PROCESSOR, _PREPROCESSOR = "processor_config.json", "preprocessor_config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_CLIP_WEIGHTS = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
_CLIP_MEAN, _CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
_PLAIN_VIT = {"image_size", "layers", "width", "head_width", "patch_size", "mlp_ratio"}
# The starts of keys that name paths, code or other downloads, or describe the old head.
_UNWANTED = (
    "_", "architectures", "attn_implementation", "auto_map", "cache_dir", "checkpoint_path",
    "custom_pipelines", "dtype", "experts_implementation", "id2label", "label2id", "name_or_path",
    "pretrained", "quantization_config", "torch_dtype", "transformers_", "use_pretrained",
)  # fmt: skip
_WANTED = ("pretrained_window_size",)  # Swin V2 scales its positions by it
_INNER_REPOSITORY = "backbone"  # which transformers would look up on the hub


class Published(pydantic.BaseModel, frozen=True, extra="forbid"):
    """All that is needed to build a network again, without its weights."""

    library: Literal["timm", "transformers"]
    architecture: str
    arguments: dict[str, Any] = {}
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    """With `std`, how the input is normalised. A transformers network's are measured from its
    processor when it is loaded, and saved among its weights, so these only give their shape."""
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    size: int = 224

    def safe_arguments(self) -> dict[str, Any]:
        """The arguments, without any that would make a library read a file or fetch code."""
        return _wanted(self.arguments)


@dataclass(frozen=True)
class Source:
    """A repository on the hub at a revision, or a folder."""

    place: str | Path
    revision: str | None = None

    def commit(self) -> str | None:
        """The commit that the revision stands for. A folder has none."""
        return None if isinstance(self.place, Path) else self._config().parent.name

    def read(self) -> Published:
        """The network's configuration and preprocessing."""
        file = self._config()
        try:
            config = json.loads(file.read_bytes())
            if file.name == _OPEN_CLIP:
                return _of_open_clip(config)
            if "architecture" in config:
                return _of_timm(config)
            return _of_transformers(config, self.image_processor())
        except (KeyError, TypeError, ValueError) as error:
            raise automed.AutomedError(
                f"{self.place} is no image network in the format of transformers, timm or "
                f"open_clip that automed can read ({error!r}). Choose another backbone.model."
            ) from None

    def folder(self) -> Path:
        """Where its files lie on this machine."""
        return self._config().parent

    def image_processor(self) -> dict[str, Any]:
        """The image processor's settings, which transformers 5 nests in those of a processor."""
        if (file := self._file((_PROCESSOR, _PREPROCESSOR))).name == _PROCESSOR:
            if nested := json.loads(file.read_bytes()).get("image_processor"):
                return nested
            file = self._file((_PREPROCESSOR,))
        return json.loads(file.read_bytes())

    def weights(self) -> Path:
        """The file of weights, downloaded if need be."""
        return self._file(self._weight_names())

    def at_hand(self) -> list[Path]:
        """The downloaded weights, if they are on this machine."""
        if isinstance(self.place, Path):
            return []
        file = hub.cached(self.place, self.commit(), self._weight_names())
        return [file] if file else []

    def _weight_names(self) -> tuple[str, ...]:
        return _CLIP_WEIGHTS if self._config().name == _OPEN_CLIP else _WEIGHTS

    def _config(self) -> Path:
        if isinstance(self.place, Path):
            return self._file(_CONFIGS)
        return hub.fetch(self.place, self.revision, _CONFIGS)

    def _file(self, names: tuple[str, ...]) -> Path:
        if isinstance(self.place, str):
            return hub.fetch(self.place, self.commit(), names)
        for name in names:
            if (self.place / name).is_file():
                return self.place / name
        raise automed.AutomedError(
            f"{self.place} has no {' or '.join(names)}. Copy the model's whole folder."
        )


def _of_timm(config: dict[str, Any]) -> Published:
    own = config.get("pretrained_cfg", config)
    pool = {"global_pool": config["global_pool"]} if config.get("global_pool") else {}
    return Published(
        library="timm",
        architecture=config["architecture"],
        arguments=_wanted(pool | (config.get("model_args") or {})),
        mean=own["mean"],
        std=own["std"],
        size=own["input_size"][-1],
    )


def _of_open_clip(config: dict[str, Any]) -> Published:
    """The image tower, which is either a timm model or a transformer that timm also has."""
    tower, own = config["model_cfg"]["vision_cfg"], config.get("preprocess_cfg", {})
    if architecture := tower.get("timm_model_name"):
        pool = tower.get("timm_pool", "avg")
        arguments = {"global_pool": pool} if pool in ("avg", "token", "map") else {}
        arguments |= tower.get("timm_model_kwargs") or {}
    elif tower.keys() - _PLAIN_VIT - {"patch_dropout"} or isinstance(tower.get("layers"), list):
        raise ValueError("its image tower is neither a timm model nor a plain vision transformer")
    else:
        architecture, width = "vit_base_patch16_clip_224", tower.get("width", 768)
        arguments = {
            "patch_size": tower.get("patch_size", 16),
            "embed_dim": width,
            "depth": tower.get("layers", 12),
            "num_heads": width // tower.get("head_width", 64),
            "mlp_ratio": tower.get("mlp_ratio", 4.0),
            "act_layer": "quick_gelu" if config["model_cfg"].get("quick_gelu") else "gelu",
        }
    return Published(
        library="timm",
        architecture=architecture,
        arguments=_wanted(arguments),
        mean=own.get("mean", _CLIP_MEAN),
        std=own.get("std", _CLIP_STD),
        size=_side(tower.get("image_size", 224)),
    )


def _of_transformers(config: dict[str, Any], own: dict[str, Any]) -> Published:
    if tower := config.get("vision_config"):
        config = {"model_type": f"{config['model_type']}_vision_model"} | tower
    cropped = own.get("do_center_crop", True) and own.get("crop_size")
    arguments = _wanted(config)
    return Published(
        library="transformers",
        architecture=arguments.pop("model_type"),
        arguments=arguments,
        size=_side(cropped or own.get("size") or config["image_size"]),
    )


def _side(size: int | list[int] | dict[str, int]) -> int:
    if isinstance(size, dict):
        return size.get("shortest_edge") or size["height"]
    return size[0] if isinstance(size, list) else size


def _wanted(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _wanted(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if key.startswith(_WANTED) or not (key.startswith(_UNWANTED) or key == _INNER_REPOSITORY)
    }
