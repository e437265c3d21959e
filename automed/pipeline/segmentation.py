"""From development cases with masks to a model that outlines."""

import math
from pathlib import Path
from statistics import mode

import numpy as np

from automed.cohort.development import Development
from automed.encoders.decoder_training import DecoderTraining
from automed.model.outliers import OutlierDetector
from automed.model.segmenter import Segmenter, image_statistics
from automed.plugin.decoder import Survey
from automed.recipe.schema import Recipe
from automed.targets.segmentation import OutlineObjective, Segmentation


def planned(recipe: Recipe, dev: Development, seconds: float = math.inf) -> Recipe:
    """The recipe with its scales, and with the decoder that suits these cases and the time."""
    masks, structures = dev.masks, dev.target.classes
    present = ([m.thickness[name] for m in masks if name in m.thickness] for name in structures)
    plane = mode(each.plane for each in masks)
    usual = [each for each in masks if each.plane == plane]
    survey = Survey(
        images=len(masks),
        shape=tuple(int(each) for each in np.median([m.shape for m in usual], axis=0)),
        spacing=tuple(np.median([m.spacing for m in usual], axis=0).tolist()),
        structures=len(structures),
        thickness=min(float(np.median(each)) for each in present if each),
        seconds=seconds,
    )
    decoder = recipe.decoder.planned(survey)
    if decoder.uses_patches:
        decoder = decoder.changed(size=recipe.backbone.size)
    options = dev.settled(recipe).preprocess
    if survey.shape[0] > 1:  # a scan that was acquired otherwise must still lie as the others do
        options = options.model_copy(update={"planes": plane})
    return recipe.model_copy(update={"decoder": decoder, "preprocess": options})


def segmenter_of(training: DecoderTraining, weights: Path) -> Segmenter:
    """The model that a decoder's weights make, with what else its training cases teach."""
    dev, recipe, target = training.dev, training.recipe, training.dev.target
    assert isinstance(target, Segmentation)
    digests = [case.digests[0] for case in dev.cases]
    features = np.vstack(
        [image_statistics(training.tiles.read(each)[0].numpy()) for each in digests]
    )
    smallest = np.array([[m.smallest.get(name, 1) for name in target.classes] for m in dev.masks])
    return Segmenter(
        target=target,
        preprocess=recipe.preprocess,
        encoders=[training.encoder] if training.encoder else [],
        members=(),
        calibration=OutlineObjective(target).calibrate(smallest, dev.labels, recipe.evaluation),
        outliers=OutlierDetector.fit(features, dev.groups),
        about={
            "volumes": bool(np.median(dev.depths) > 1),
            "sequences": dev.masks[0].sequences,
            "pools": False,
            "views": [],
            "training_cases": len(dev.labels),
            "trained_on": list(target.counts(dev.labels).values()),
            "development": {},
        },
        decoder=recipe.decoder,
        weights=weights,
        channels=training.channels,
        runtime=training.runtime,
    )
