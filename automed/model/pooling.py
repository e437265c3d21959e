"""Applying a pooling to cases, whose images may fall into named views."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.encoders.embedding import Bags
from automed.model.localiser import Localiser
from automed.plugin.pooling import PatchPooling, Pooling

Sizes = Sequence[Sequence[int]]
"""For each case, how many rows of features each of its views has."""


@dataclass(frozen=True)
class Pooler:
    """A pooling with what it learned."""

    pooling: Pooling | None = None
    """The pooling, or None if each training case was one image. Several then give their mean."""
    state: Mapping[str, Array] = field(default_factory=dict)
    usual: Array | None = None
    """With named views, views × columns: the mean row of each, for a case that lacks it."""
    localiser: Localiser | None = None
    """The localiser that draws the outline, for a pooling that uses one."""

    @property
    def of_scores(self) -> bool:
        """Whether the classifier judges each image."""
        return bool(self.pooling and self.pooling.of == "scores")

    @property
    def of_patches(self) -> bool:
        """Whether the pooling takes patches in place of the images' features."""
        return isinstance(self.pooling, PatchPooling)

    def pool(self, rows: Tensor) -> Tensor:
        """One row from several."""
        return self.pooling.pool(self.state, rows) if self.pooling else rows.mean(dim=0)

    def rows_of(self, bags: Bags) -> Tensor:
        """The classifier's input rows for some cases."""
        if self.of_patches:
            return self.patch_rows(bags.patch_tensors())
        return self.rows(torch.from_numpy(bags.features), bags.sizes.tolist())

    def patch_rows(self, batches: Iterable[Tensor]) -> Tensor:
        """A row for each case, from batches of cases × images × side × side × channels."""
        return torch.cat([self.pool(self.marked(batch)) for batch in batches])

    def marked(self, patches: Tensor) -> Tensor:
        """The patches as the pooling takes them."""
        return self.localiser.marked(patches) if self.localiser else patches

    def rows(self, features: Tensor, sizes: Sizes | None) -> Tensor:
        """The classifier's input rows: cases or single images, each view in its own columns.

        Without `sizes`, each row of the features is a case.
        """
        if sizes is None or (self.of_scores and self.usual is None):
            return features
        pieces = iter(self.pieces(features, sizes))
        usual = [] if self.usual is None else list(features.new_tensor(self.usual))
        rows = []
        for case in sizes:
            own = {view: next(pieces) for view, size in enumerate(case) if size}
            for group in [{v: own[v]} for v in own] if self.of_scores else [own]:
                made = {view: self._rows_of_a_view(piece) for view, piece in group.items()}
                if usual and not self.of_scores:
                    made = {v: _unless_empty(own[v], row, usual[v]) for v, row in made.items()}
                count = next(iter(made.values())).shape[0]
                views = [
                    made[v] if v in made else usual[v].expand(count, -1) for v in range(len(case))
                ]
                rows.append(torch.cat(views, dim=1))
        return torch.cat(rows)

    def with_usual_views(self, features: Tensor, sizes: Sizes) -> "Pooler":
        """The pooler, with the row that stands in for each view, from some training cases."""
        counts = np.array(sizes)
        if counts.shape[1] == 1:
            return self
        rows = [self._rows_of_a_view(piece) for piece in self.pieces(features, sizes)]
        views, usual = np.nonzero(counts)[1], np.zeros((counts.shape[1], rows[0].shape[1]))
        for view in np.unique(views):
            held = torch.cat([rows[at] for at in np.flatnonzero(views == view)])
            usual[view] = held.mean(dim=0).numpy()
        return Pooler(self.pooling, self.state, usual.astype(np.float32))

    @staticmethod
    def pieces(features: Tensor, sizes: Sizes) -> Sequence[Tensor]:
        """The rows of each view that each case has."""
        counts = [size for case in sizes for size in case if size]
        return [features] if len(counts) == 1 else features.split(counts)

    def _rows_of_a_view(self, piece: Tensor) -> Tensor:
        return piece if self.of_scores else self.pool(piece)[None]


def _unless_empty(piece: Tensor, pooled: Tensor, usual: Tensor) -> Tensor:
    """An exported graph learns only when it runs that a view has no images."""
    return torch.where(torch.ones_like(piece[:, 0]).sum() > 0, pooled, usual)
