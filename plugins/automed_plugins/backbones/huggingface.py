"""Any image network on the Hugging Face hub, or in a folder of the same form."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import pydantic

import automed
from automed_plugins.backbones.published import Published, Source
from automed_plugins.backbones.timm_models import Timm

if TYPE_CHECKING:
    from torch import nn


class HuggingFace(Timm):
    """A network in the format of transformers, open_clip or timm, from the hub or a folder."""

    name = "huggingface"
    uses_libraries = ("transformers",)
    size: int = pydantic.Field(0, ge=0, le=2048)
    """The side, in pixels, that whole images are resized to. 0 is the network's own."""
    model: str = ""
    """OWNER/NAME on the hub, or a folder."""
    folder: Path | None = None
    """The folder, if `model` names one."""
    weights: Literal["pretrained", "none"] = "pretrained"
    """"pretrained" for the published ones, or "none" for random ones."""
    revision: str | None = None
    """A commit or branch, by default "main". The saved model names the commit."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _folder_from_model(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or given.get("config") or given.get("folder"):
            return given
        model = given.get("model")
        if not model or not isinstance(model, str | Path):
            return given
        # A recipe's text knows the recipe's folder.
        folder = getattr(model, "folder", Path()) / Path(model).expanduser()
        if not folder.is_dir():
            return given
        return {**given, "model": folder.resolve().name, "folder": folder}

    @pydantic.model_validator(mode="after")
    def _names_a_network(self) -> Self:
        owner, _, name = self.model.partition("/")
        is_repository = owner.strip(".~") and name and "/" not in name
        if not (is_repository or self.folder or self.config):
            raise ValueError(
                f'model must be OWNER/NAME on the hub, or a folder that exists, not "{self.model}".'
            )
        return self

    def download(self) -> None:
        """Fetch the weights, once it is clear that they can be used."""
        self._of_transformers()
        super().download()

    def build(self, classes: int, load_weights: bool) -> automed.Layers:
        """The stages under a new head, taking the input that the network's own processor gives."""
        layers, source = super().build(classes, load_weights), self._source()
        if not (load_weights and source and self._of_transformers()):
            return layers
        from automed_plugins.backbones.processors import fitted_to_processor

        return fitted_to_processor(layers, source, self.size)

    def _network_in_words(self) -> tuple[str, list[str]]:
        if self.folder or "/" not in self.model:  # a saved model keeps only a folder's name
            return "a network from a local folder", []
        return f"the network {self.model} from the Hugging Face hub", []

    def _source(self) -> Source | None:
        place = self.folder or self.model
        return Source(place, self.revision) if place else None

    def _of_transformers(self) -> Published | None:
        own = self._published()
        if not own or own.library != "transformers":
            return None
        if not find_spec("transformers"):
            raise automed.AutomedError(
                f'"{self.model}" needs transformers. Install the extra: '
                'pip install ".[huggingface]"'
            )
        return own

    def _cut(self, load_weights: bool) -> tuple[list[nn.Module], nn.Module]:
        if not (own := self._of_transformers()):
            return super()._cut(load_weights)
        from automed_plugins.backbones import transformers_stages

        model = transformers_stages.create(own, self._file() if load_weights else None)
        try:
            return transformers_stages.cut(model, self.size)
        except ValueError as error:
            raise self._wrong_size(str(error)) from None


@automed.hookimpl
def automed_backbones() -> list[type[automed.Backbone]]:
    return [HuggingFace]
