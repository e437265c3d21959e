"""The head of a model: everything between the images' features and a case's raw outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.encoders.encoder import Encoder
from automed.errors import AutomedError
from automed.files.storage import read_arrays, write_arrays
from automed.model.linear import LinearModel
from automed.model.pooling import Pooler, Sizes
from automed.model.variables import Variable, encode
from automed.plugin.classifier import Classifier, TensorClassifier
from automed.plugin.pooling import Pooling
from automed.targets.base import Target

_BLOCK = 512
_EPSILON = 1e-9
OwnScores = Callable[[Tensor], Tensor]


def own_scores(encoders: Sequence[Encoder], widths: Sequence[int]) -> OwnScores:
    """A function that gives the mean score of networks' own heads, from their joined features."""

    def scores(features: Tensor) -> Tensor:
        each = zip(encoders, features.split(list(widths), dim=1), strict=True)
        given = [e.network.head(own.to(e.runtime.device)).cpu() for e, own in each]
        return torch.stack(given).mean(dim=0)

    return scores


@dataclass(frozen=True)
class Solution:
    """The learned parameters for one subtarget."""

    state: Mapping[str, Array]
    """The classifier's fitted arrays."""
    constant: list[float] | None = None
    """The answer for every case, where there was too little to learn from."""
    numeric: bool = False
    positive: int | None = None
    sharpness: float = 1.0
    offsets: list[float] | None = None
    """The offsets that, with `sharpness`, make probabilities of pooled log-odds."""

    def pooled(self, answers: Tensor, pooler: Pooler, counts: Sequence[int]) -> Tensor:
        """Cases' scores, from the classifier's answers for their images."""
        if not self.numeric:
            answers = answers.clamp(_EPSILON, 1 - _EPSILON)
            answers = answers.log() - (1 - answers).log()
        pieces = [answers] if len(counts) == 1 else answers.split(list(counts))
        scores = torch.stack([pooler.pool(piece) for piece in pieces])
        if self.positive is None:
            return scores
        # One image can show a disease, but none can show its absence.
        return scores * scores.new_tensor(np.eye(2)[self.positive])

    def calibrated(self, scores: Tensor) -> Tensor:
        """Cases' answers, from their pooled scores."""
        if self.offsets is None:
            return scores
        return (self.sharpness * scores + scores.new_tensor(self.offsets)).softmax(dim=1)


@dataclass(frozen=True)
class Head:
    """Pool, select, join the variables, classify, and blend with their linear model."""

    classifier: Classifier
    columns: Array
    """The places of the selected features."""
    pooler: Pooler = field(default_factory=Pooler)
    variables: Sequence[Variable] = ()
    repeats: int = 1
    """How many times the variables' columns stand among the classifier's inputs."""
    solutions: Sequence[Solution] = ()
    """A solution for each subtarget, or none where the variables are used alone."""
    linear: Sequence[LinearModel] = ()
    """A linear model for each subtarget, if there are variables."""
    site_axes: Array | None = None
    """If the site is removed, 2 × axes × columns: what finds each axis, and what it adds."""

    def forward(
        self,
        rows: Tensor,
        *,
        sizes: Sizes | None,
        codes: Tensor,
        target: Target,
        traced: bool = False,
    ) -> Tensor:
        """Cases' raw outputs.

        Args:
            rows: The cases' pooled features.
            sizes: How many images their views have. Without them, each row is a case.
            codes: Their variables.
            target: The target, whose objective joins the subtargets' answers.
            traced: Whether it is being traced for export, so that all of it must run in torch.
        """
        answers = self.classified(rows, sizes=sizes, codes=codes, traced=traced)
        if self.linear:
            encoded = encode(self.variables, codes)
            pairs = zip_longest(self.linear, answers)
            answers = [each.answers(each.scores(encoded), said) for each, said in pairs]
        return target.objective.join(answers, self.numeric)

    @property
    def numeric(self) -> bool:
        """Whether the subtargets were posed as regressions."""
        return self.classifier.regresses or not self.solutions

    def classified(
        self, rows: Tensor, *, sizes: Sizes | None, codes: Tensor, traced: bool = False
    ) -> list[Tensor]:
        """The classifier's answers to each subtarget, with the arguments of `forward`."""
        counts = [sum(case) for case in sizes] if sizes and self.pooler.of_scores else None
        inputs, answers = self.inputs(rows, codes, counts), []
        for solution in self.solutions:
            answer = self._classify(inputs, solution, traced)
            if counts:
                answer = solution.calibrated(solution.pooled(answer, self.pooler, counts))
            answers.append(answer)
        return answers

    def inputs(self, rows: Tensor, codes: Tensor, counts: Sequence[int] | None) -> Tensor:
        """The selected columns, then the variables. `counts` are the rows of each case."""
        everything = len(self.columns) == rows.shape[1]
        chosen = rows if everything else rows[:, torch.tensor(self.columns, dtype=torch.int64)]
        if self.site_axes is not None:
            finding, adding = chosen.new_tensor(self.site_axes)
            chosen = chosen - chosen @ finding.T @ adding
        if not self.variables:
            return chosen
        encoded = torch.cat([encode(self.variables, codes)] * self.repeats, dim=1)
        if counts and len(counts) > 1:
            encoded = encoded.repeat_interleave(torch.tensor(counts), dim=0)
        return torch.cat([chosen, encoded.expand(chosen.shape[0], -1)], dim=1)

    def _classify(self, inputs: Tensor, solution: Solution, traced: bool) -> Tensor:
        if solution.constant:
            return torch.tensor([solution.constant]).double().expand(inputs.shape[0], -1)
        if not traced:
            blocks = (block.numpy().copy() for block in inputs.split(_BLOCK))
            given = [self.classifier.predict(solution.state, each) for each in blocks]
            return torch.tensor(np.concatenate(given), dtype=torch.float64)
        if not isinstance(self.classifier, TensorClassifier):
            raise AutomedError(f'"{self.classifier.name}" is no TensorClassifier, so has no graph.')
        return self.classifier.forward(solution.state, inputs.double())


def write_head(folder: Path, head: Head, prefix: str = "") -> dict[str, Any]:
    """Write a head's arrays. Returns the rest of it, apart from its components, as plain values."""
    arrays = {"columns": head.columns, "usual_views": head.pooler.usual, "sites": head.site_axes}
    given = {name: each for name, each in arrays.items() if each is not None}
    write_arrays(folder / f"{prefix}columns.safetensors", given)
    if head.pooler.state:
        write_arrays(folder / f"{prefix}pooling.safetensors", head.pooler.state)
    for number, solution in enumerate(head.solutions):
        write_arrays(folder / f"{prefix}{_state_file(number)}", solution.state)
    for number, linear in enumerate(head.linear):
        write_arrays(folder / f"{prefix}linear_{number}.safetensors", vars(linear))
    return {
        "variables": [asdict(each) for each in head.variables],
        "repeats": head.repeats,
        "linear": len(head.linear),
        "solutions": [
            {name: value for name, value in vars(each).items() if name != "state"}
            for each in head.solutions
        ],
    }


def read_head(
    folder: Path,
    description: Mapping[str, Any],
    classifier: Classifier,
    pooling: Pooling | None,
    *,
    prefix: str = "",
) -> Head:
    """The reverse of `write_head`."""
    arrays = read_arrays(folder / f"{prefix}columns.safetensors")
    learned = folder / f"{prefix}pooling.safetensors"
    state = read_arrays(learned) if learned.exists() else {}
    return Head(
        classifier=classifier,
        columns=arrays["columns"],
        pooler=Pooler(pooling, state, arrays.get("usual_views")),
        variables=[Variable(**each) for each in description["variables"]],
        site_axes=arrays.get("sites"),
        repeats=description["repeats"],
        solutions=[
            Solution(read_arrays(folder / f"{prefix}{_state_file(number)}"), **each)
            for number, each in enumerate(description["solutions"])
        ],
        linear=[
            LinearModel(**read_arrays(folder / f"{prefix}linear_{number}.safetensors"))
            for number in range(description["linear"])
        ],
    )


def _state_file(number: int) -> str:
    return f"classifier_{number}.safetensors" if number else "classifier.safetensors"
