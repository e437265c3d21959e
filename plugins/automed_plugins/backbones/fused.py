"""Several backbones as one."""

from pathlib import Path

import pydantic

import automed


class Fused(automed.Backbone):
    """Several backbones, each trained by itself, with their features side by side."""

    name = "fused"
    size: int = pydantic.Field(0, ge=0, le=2048)
    """One size for all members. 0 leaves each its own."""
    members: tuple[automed.Backbone, ...] = pydantic.Field(min_length=1)
    """The backbones."""

    def parts(self) -> list[automed.Backbone]:
        parts = [part for member in self.members for part in member.parts()]
        return [type(p)(**dict(p) | {"size": self.size or p.size}) for p in parts]

    def weight_files(self) -> list[Path]:
        return [file for part in self.parts() for file in part.weight_files()]

    def build(self, classes: int, load_weights: bool) -> automed.Layers:
        """The engine builds the parts, never the whole."""
        raise TypeError("A fused backbone has no network of its own. Build each of its parts().")

    def in_prose(self) -> automed.Prose:
        parts = [member.in_prose() for member in self.members]
        return automed.Prose(
            f"{automed.listed(each.phrase for each in parts)}, side by side",
            " ".join(each.detail for each in parts if each.detail),
            [work for each in parts for work in each.references],
        )


@automed.hookimpl
def automed_backbones() -> list[type[automed.Backbone]]:
    return [Fused]
