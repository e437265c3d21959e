"""Training a decoder on the development cases, as a cached step."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import default_collate

from automed.cache.keys import key
from automed.cache.masks import GridStore
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.encoders.devices import Runtime, seeded
from automed.encoders.embedding import images_of
from automed.encoders.encoder import WEIGHTS, Encoder, weights_of, write_weights
from automed.encoders.epochs import Loop
from automed.encoders.muon import Muon
from automed.encoders.outliner import Outliner, as_channels
from automed.encoders.plan import EncoderPlan
from automed.encoders.tiles import AugmentedSlices, Tiles, sampling_weights
from automed.files.storage import read_json, write_json
from automed.plugin.decoder import Decoder
from automed.plugin.exhibits import Curve
from automed.recipe.schema import Recipe
from automed.targets.segmentation import Segmentation, outline_losses

_VERSION = 1
STEPS_TO_A_ROUND = 50
_WEIGHT_DECAY = 0.1


class DecoderTraining:
    """The steps from a recipe with a planned decoder to that decoder's weights."""

    def __init__(self, work: Workspace, recipe: Recipe, dev: Development) -> None:
        assert isinstance(dev.target, Segmentation)
        self.work, self.recipe, self.dev, self.decoder = work, recipe, dev, recipe.decoder
        self.runtime, options = Runtime.choose(recipe.compute), recipe.preprocess
        self.channels = 1 if options.grey else max(each.channels for each in dev.masks)
        self.grids = GridStore(
            work.cache,
            options,
            grid=self.decoder.grid,
            channels=self.channels,
            structures=dev.target.in_masks,
        )

    @cached_property
    def encoder(self) -> Encoder | None:
        """The frozen backbone, if the decoder uses its patches."""
        if not self.decoder.uses_patches:
            return None
        with self.work.clock.step("download"):
            self.recipe.backbone.download()
        plan = EncoderPlan(self.work, self.recipe, self.recipe.backbone, self.dev)
        return plan.weights.encoder(self.runtime)

    def new_network(self) -> Outliner:
        """The decoder's network, with its first weights."""
        with seeded(self.recipe.seed):
            network = Outliner(
                self.decoder,
                channels=self.channels,
                structures=len(self.dev.target.classes),
                backbone=self.encoder.network if self.encoder else None,
                shares_a_scale=self.recipe.preprocess.shares_a_scale,
            )
        return self.runtime.place(network)

    @cached_property
    def tiles(self) -> Tiles:
        """The development cases, on the decoder's grid."""
        images, statistics = images_of(self.dev.cases), self.new_network().statistics
        with self.work.clock.step("read"):
            self.grids.fill(images)
            return Tiles(self.grids, images.digests, decoder=self.decoder, statistics=statistics)

    @cached_property
    def augmented(self) -> AugmentedSlices | None:
        """The backbone's patches of the tiles, if the decoder uses any."""
        if not self.encoder:
            return None
        return AugmentedSlices(self.work, self.tiles, self.encoder, pixels=self.grids.name)

    @cached_property
    def entry(self) -> Path:
        """The cache's folder of the trained weights."""
        backbone = self.encoder and self.encoder.identities[-1]
        given = self.dev.content, self.grids.name, self.decoder, backbone, self.runtime
        return self.work.cache.entry("decoder", key(_VERSION, given, self.recipe.seed), self._build)

    @property
    def curve(self) -> Curve:
        """The curve of the training loss."""
        losses = {"training": read_json(self.entry / "losses.json")}
        return Curve("Training the decoder", f"rounds of {STEPS_TO_A_ROUND} steps", "loss", losses)

    def loop(self) -> Loop:
        """The training of a new network, with all that it needs in the cache."""
        network, augmented, decoder = self.new_network(), self.augmented, self.decoder
        chosen = augmented.first(decoder.views or 0) if augmented else []
        if augmented:
            augmented.fill(chosen)
        items = [each.item for each in chosen] or self.tiles.items
        chances = sampling_weights([len(each.foreground) > 0 for each in items])

        def batch(drawn: list[int], rng: np.random.Generator) -> list[Tensor]:
            if not augmented:
                images, masks = default_collate([self.tiles.tile(items[n], rng) for n in drawn])
                return [images, masks, images[:, :0]]
            stored = np.concatenate([augmented.store.read(chosen[n].name) for n in drawn])
            images, masks = default_collate([augmented.tile(chosen[n]) for n in drawn])
            tensors = [images, masks, as_channels(torch.from_numpy(stored))]
            # The patches of a mirrored image are much like mirrored patches.
            return mirrored(tensors, rng) if decoder.mirror else tensors

        def loss(count: int, rng: np.random.Generator) -> Tensor:
            drawn = rng.choice(len(items), count, p=chances).tolist()
            images, masks, patches = (each.to(self.runtime.device) for each in batch(drawn, rng))
            statistics = torch.tensor([items[n].statistics for n in drawn]).transpose(0, 1)
            with self.runtime.autocast():
                scores = network(images, patches, statistics.to(images.device))
            return outline_loss(scores, masks)

        return decoder_loop(decoder, network, loss)

    def _build(self, draft: Path) -> None:
        loop = self.loop()
        with self.work.clock.step("train"):
            loop.run(self.recipe.seed, self.work.clock, draft / "resume")
        write_weights(draft / WEIGHTS, weights_of(loop.module))
        write_json(draft / "losses.json", [training for training, _ in loop.losses])


def decoder_loop(
    decoder: Decoder, network: nn.Module, loss: Callable[[int, np.random.Generator], Tensor]
) -> Loop:
    """A planned decoder's training. `loss` draws so many examples, and gives their mean loss."""
    assert decoder.steps and decoder.batch
    rounds = math.ceil(decoder.steps / STEPS_TO_A_ROUND)
    return Loop(
        title=f'Training the decoder "{decoder.name}"',
        module=network,
        optimizer=Muon(network.parameters(), decoder.learning_rate, _WEIGHT_DECAY),
        loss=lambda rows, _: loss(len(rows), np.random.default_rng(int(torch.randint(2**62, ())))),
        set_training=network.train,
        train_rows=np.arange(math.ceil(decoder.steps / rounds) * decoder.batch),
        validation_rows=np.arange(0),
        epochs=rounds,
        batch=decoder.batch,
        piece=decoder.batch,
        cosine=True,
    )


def outline_loss(scores: Tensor, masks: Tensor) -> Tensor:
    """A batch's mean loss, with the masks brought to the scores' grid."""
    if masks.shape != scores.shape:
        masks = functional.interpolate(masks, scores.shape[2:], mode="area")
    return outline_losses(scores, masks).mean()


def mirrored(batches: Sequence[Tensor], rng: np.random.Generator) -> list[Tensor]:
    """Batches of images, all mirrored and transposed in one random way."""
    axes, transposes = [axis for axis in (2, 3) if rng.random() < 0.5], rng.random() < 0.5
    return [(each.mT if transposes else each).flip(axes) for each in batches]
