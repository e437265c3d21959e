"""The loop over epochs that pretraining and fine-tuning share."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from automed.arrays import Array
from automed.encoders.devices import full_float32, is_out_of_memory, seeded
from automed.encoders.encoder import copy_of, weights_of, write_weights
from automed.errors import Diverged
from automed.process.clock import Clock
from automed.process.progress import note, progress

SECONDS_BETWEEN_CHECKPOINTS = 60.0


@dataclass
class Loop:
    """Minimises a loss over the training rows, and measures it on the validation rows."""

    title: str
    module: nn.Module
    optimizer: torch.optim.Optimizer
    loss: Callable[[Array, bool], Tensor]
    """The mean loss of some rows, given whether they are being trained on."""
    set_training: Callable[[], object]
    train_rows: Array
    validation_rows: Array
    epochs: int
    batch: int
    piece: int
    """The most rows in one pass. A batch that is larger adds up the gradients of its pieces."""
    cosine: bool = False
    keep_best: bool = False
    losses: list[tuple[float, float]] = field(default_factory=list)
    """Each epoch's training and validation loss."""

    def run(self, seed: int, clock: Clock, checkpoint: Path) -> None:
        """Train, going on from the checkpoint if a killed run left one."""
        best = self._resume(checkpoint)
        rate, saved_at = self.optimizer.defaults["lr"], time.monotonic()
        remaining = range(len(self.losses), self.epochs)
        steps, hurries = len(_batches(self.train_rows, self.batch)), clock.hurries
        schedule = clock.paced(self.epochs * steps, first=len(self.losses) * steps)
        with full_float32(), progress(self.title, len(remaining) * len(self.train_rows)) as advance:
            for epoch in remaining:
                with seeded(seed, epoch):
                    batches = _batches(self.train_rows, self.batch, shuffle=True)
                    total, seen = 0.0, 0
                    for rows, done in zip(batches, schedule, strict=False):
                        clock.check()
                        self._set_rate(rate, done)
                        total, seen = total + self.step(rows) * len(rows), seen + len(rows)
                        advance(len(rows))
                if not seen:
                    break
                with seeded(seed):
                    validation = self._validate()
                if self.keep_best and all(validation < earlier for _, earlier in self.losses):
                    best = weights_of(self.module)
                self.losses.append((total / seen, validation))
                is_due = time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS
                if is_due and clock.hurries == hurries:
                    self._save(checkpoint, best)
                    saved_at = time.monotonic()
        if best:
            self.module.load_state_dict(best)
        self.module.eval()

    def step(self, rows: Array) -> float:
        """One update. Returns the rows' mean loss."""
        self.set_training()
        self.optimizer.zero_grad()
        total = 0.0
        try:
            for piece in _batches(rows, self.piece):
                total += _backward(self.loss(piece, True) * len(piece) / len(rows))
        except RuntimeError as error:
            if self.piece == 1 or not is_out_of_memory(error):
                raise
            self.piece = max(min(self.piece, len(rows)) // 2, 1)
            note(f"Out of memory: each batch now goes through in pieces of {self.piece}.")
        else:
            self.optimizer.step()
            return self._finite(total)
        return self.step(rows)

    def _validate(self) -> float:
        if not len(self.validation_rows):
            return math.nan
        self.module.eval()
        with torch.no_grad():
            pieces = _batches(self.validation_rows, max(self.piece, 8))
            total = sum(self.loss(rows, False).item() * len(rows) for rows in pieces)
        return self._finite(total / len(self.validation_rows))

    def _finite(self, loss: float) -> float:
        if not math.isfinite(loss):
            raise Diverged(f"{self.title} diverged: its loss is {loss}. Lower its learning_rate.")
        return loss

    def _set_rate(self, peak: float, done: float) -> None:
        share = min(10 * done, (1 + math.cos(math.pi * done)) / 2) if self.cosine else 1
        for group in self.optimizer.param_groups:
            group["lr"] = peak * share

    def _save(self, checkpoint: Path, best: dict[str, Tensor]) -> None:
        tensors = {"losses/": torch.tensor(self.losses, dtype=torch.float64)}
        sections = {"now": self.module.state_dict(), "best": best}
        for section, state in (sections | self.optimizer.state_dict()["state"]).items():
            tensors |= {f"{section}/{name}": copy_of(value) for name, value in state.items()}
        unfinished = checkpoint.with_name("unfinished")
        write_weights(unfinished, tensors)
        unfinished.replace(checkpoint)

    def _resume(self, checkpoint: Path) -> dict[str, Tensor]:
        sections: dict[str, dict[str, Tensor]] = {}
        with suppress(FileNotFoundError, SafetensorError):  # then it starts from the beginning
            for name, tensor in safetensors.torch.load(checkpoint.read_bytes()).items():
                section, _, rest = name.partition("/")
                sections.setdefault(section, {})[rest] = tensor.clone()
        if sections:
            self.losses = [(one, other) for one, other in sections["losses"][""].tolist()]
            self.module.load_state_dict(sections["now"])
            state = {int(name): each for name, each in sections.items() if name.isdigit()}
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
            for parameter, moments in self.optimizer.state.items():  # fused updates need one layout
                for name in (name for name in moments if moments[name].ndim):
                    moments[name] = torch.empty_like(parameter).copy_(moments[name])
        return sections.get("best", {})


def _backward(loss: Tensor) -> float:
    """No name outside holds the loss, so a pass that runs out of memory is freed."""
    loss.backward()
    return loss.item()


def _batches(rows: Array, size: int, shuffle: bool = False) -> list[Array]:
    """A last batch of one joins the one before, for batch norm cannot train on it."""
    if shuffle:
        rows = rows[torch.randperm(len(rows)).numpy()]
    return np.split(rows, range(size, len(rows) - (size > 1), size))
