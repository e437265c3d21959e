"""The image that decided a case, and where in it the model looked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.cases import Case
from automed.encoders.embedding import Bags
from automed.files.storage import read_arrays, write_arrays
from automed.imaging.preprocessing import prepare
from automed.imaging.reading import read_sample
from automed.imaging.rendering import Rendered
from automed.model.evidence import evidence_of, outline_of
from automed.model.gradient_maps import directions_for, gradient_map
from automed.model.model import Model
from automed.model.variables import codes_of

_VERSION = 3
_PICTURE_SIDE = 192


@dataclass(frozen=True)
class KeyImage:
    """The image or slice that speaks most for what a model says of a case."""

    row: int
    """The image's place among all the case's images and slices."""
    rows: int
    features: Sequence[Bags]
    """The image's features, from each encoder."""
    codes: Tensor
    answer: Array
    """The outputs for the whole case."""
    evidence: Array | None = None
    """Side × side, if the model pools patches."""
    lesion: Array | None = None
    """Side × side: how likely each place is lesion, if the model outlines one."""

    @classmethod
    def of(
        cls, model: Model, features: Sequence[Bags], case: Case, codes: Tensor | None = None
    ) -> "KeyImage":
        """A case's key image, from each encoder's features and any `codes` that its table gave."""
        [sizes] = features[0].sizes
        codes = codes_of(model.variables, [case]) if codes is None else codes
        [answer] = model.outputs(features, codes)
        alone = np.repeat(np.eye(len(sizes), dtype=int), sizes, axis=0)
        singly = [Bags(each.features, alone) for each in features]
        evidence, row = None, 0
        if model.with_patches:
            every = evidence_of(model, features, codes=codes, answer=answer)
            row = int(every.max(axis=(1, 2)).argmax())
            evidence = every[row]
        elif len(alone) > 1:
            outputs = model.outputs(singly, codes.expand(len(alone), -1))
            row = int(model.target.objective.evidence(outputs, answer).argmax())
        own = [each[np.array([row])] for each in singly]
        return cls(row, len(alone), own, codes, answer, evidence, outline_of(model, features, row))

    def where(self, model: Model) -> str:
        """The image's place in words, if its case has several."""
        if self.rows == 1:
            return ""
        place = f"image {self.row + 1} of {self.rows}"
        if views := model.about["views"]:
            place += f", in the view {views[int(self.features[0].sizes.argmax())]}"
        return place

    def view(self, model: Model, case: Case) -> Array:
        """The image's pixels, read again."""
        decodings = (read_sample(sample, model.preprocess) for sample in case.samples)
        return next(islice((v for rendered in decodings for v in rendered.slices), self.row, None))

    def heat(self, model: Model, view: Array, side: int) -> Array:
        """Side × side in [0, 1]: how much each place of its `view` bears on the answer."""
        if self.evidence is None:
            pixels = [each[0] for each in model.pixels(Rendered([view]))]
            return gradient_map(model, pixels, self.directions(model), side)
        sizes = Image.fromarray(np.abs(self.evidence))
        heat = np.asarray(sizes.resize((side, side), Image.Resampling.BICUBIC)).clip(0)
        return heat / max(heat.max(), 1e-12)

    def outline(self, height: int, width: int) -> Array | None:
        """The model's own outline of the lesion, as 0 and 1, if it draws one."""
        if self.lesion is None:
            return None
        chances = Image.fromarray(self.lesion).resize((width, height), Image.Resampling.BICUBIC)
        return (np.asarray(chances) > 0.5).astype(np.uint8)

    def directions(self, model: Model) -> list[Array]:
        """For each encoder, the change in its pooled features that strengthens the answer."""
        return directions_for(model, self.features, codes=self.codes, answer=self.answer)


def illustrate(work: Workspace, model: Model, case: Case, chosen: KeyImage) -> dict[str, Any]:
    """The `picture`, `heat` and `outline` of a case's key image, through the cache."""

    def build(draft: Path) -> None:
        view = chosen.view(model, case)
        picture = prepare([view], _PICTURE_SIDE, model.preprocess)[0]
        heat = chosen.heat(model, view, _PICTURE_SIDE)
        write_arrays(draft / "arrays.safetensors", {"picture": picture, "heat": heat})

    networks = [(encoder.backbone, encoder.weights) for encoder in model.encoders]
    shown = chosen.directions(model) if chosen.evidence is None else chosen.evidence
    name = key(_VERSION, networks, model.preprocess, shown, case.digests, chosen.row)
    arrays = read_arrays(work.cache.entry("heat_maps", name, build) / "arrays.safetensors")
    return {**arrays, "outline": chosen.outline(_PICTURE_SIDE, _PICTURE_SIDE)}
