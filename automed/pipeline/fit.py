"""`fit`: from development cases to a model. It neither tests nor reports."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.cohort.sites import site_names
from automed.encoders.decoder_training import DecoderTraining
from automed.encoders.embedding import Bags
from automed.encoders.encoder import WEIGHTS, Encoder
from automed.encoders.plan import EncoderPlan
from automed.evaluation.results import DevelopmentScores
from automed.model.head import own_scores
from automed.model.model import Member, Model, mean_features
from automed.model.outliers import OutlierDetector
from automed.pipeline.cross_fitting import CrossFit, HeadFitter
from automed.pipeline.patch_pooling import outline_out_of_fold, pool_patches
from automed.pipeline.segmentation import planned, segmenter_of
from automed.pipeline.site_removal import LEAST_SITES
from automed.plugin.exhibits import Exhibit
from automed.plugin.pooling import PatchPooling
from automed.recipe.schema import Recipe
from automed.targets.predictions import Predictions

_VERSION = 1


@dataclass(frozen=True)
class FittedPipeline:
    """A model, and what its making showed."""

    model: Model
    development: DevelopmentScores
    exhibits: list[Exhibit]
    scored: Array
    """The development cases that its folds scored."""
    out_of_fold: Predictions
    """The out-of-fold predictions for the `scored` cases."""


def fit(work: Workspace, dev: Development, recipe: Recipe) -> FittedPipeline:
    """Learn the networks, select, classify and calibrate."""
    if dev.masks:
        return _fit_decoder(work, dev, recipe)
    target, encoders, features = dev.target, dict[str, Encoder](), dict[str, Bags]()
    members, fits, exhibits = [], [], []
    for member, weight in zip(recipe.members, recipe.weights, strict=True):
        plans = EncoderPlan.for_recipe(work, member, dev)
        names = [plan.name for plan in plans]
        for name, plan in zip(names, plans, strict=True):
            if name not in encoders:
                features[name], encoders[name] = plan.bags(trial=False), plan.encoder
                exhibits += plan.exhibits()
            elif plan.patches and not features[name].patches:
                features[name] = plan.bags(trial=False)
        fits.append(_fit_head(work, plans, [features[name] for name in names]))
        members.append(Member(fits[-1].head, list(map(list(encoders).index, names)), weight))
    scored, raw = average(recipe.weights, [(each.scored, each.raw) for each in fits])
    labels, groups, bags = dev.labels[scored], dev.groups[scored], list(features.values())
    calibration = target.objective.calibrate(raw, labels, recipe.evaluation, groups=groups)
    out_of_fold = calibration.predictions(raw, labels, groups)
    values = target.scorer.values(out_of_fold)
    metrics = (*target.scorer.headline, *target.scorer.search_metrics)
    development: DevelopmentScores = {
        "n": len(labels),
        "folds": min(each.folds for each in fits),
        "features": fits[0].width,
        "selected": len(fits[0].head.columns),
        **{name: round(values[name], 6) for name in metrics},
    }
    if len(site_names(dev.sites)) >= LEAST_SITES:
        axes = (each.head.site_axes for each in fits)
        development["site_axes"] = max(0 if each is None else each.shape[1] for each in axes)
    model = Model(
        target=target,
        preprocess=dev.settled(recipe).preprocess,
        encoders=list(encoders.values()),
        members=members,
        calibration=calibration,
        outliers=_outlier_detector(work, mean_features(bags), dev.groups),
        about={
            "volumes": bool(np.median(bags[0].sizes.sum(axis=1)) > 1),
            "pools": bool(bags[0].sizes.sum(axis=1).max() > 1),
            "views": list(dev.views),
            "training_cases": len(dev.labels),
            "trained_on": list(target.counts(dev.labels).values()),
            "development": development,
        },
    )
    exhibits += [each for head in fits for each in head.exhibits]
    return FittedPipeline(model, development, exhibits, scored, out_of_fold)


def _outlier_detector(work: Workspace, features: Array, groups: Array) -> OutlierDetector:
    """The detector, through the cache, since variants of a recipe mostly share their features."""
    name = key(_VERSION, features, groups)
    parts = work.cache.arrays("outliers", name, lambda: vars(OutlierDetector.fit(features, groups)))
    return OutlierDetector(**parts)


def _fit_decoder(work: Workspace, dev: Development, recipe: Recipe) -> FittedPipeline:
    """Fit a decoder on every development case. It chooses nothing by a score, so none is scored."""
    training, none = DecoderTraining(work, planned(recipe, dev), dev), np.arange(0)
    model = segmenter_of(training, training.entry / WEIGHTS)
    predictions = dev.target.scorer.random_predictions(0, np.random.default_rng(0))
    return FittedPipeline(model, {}, [training.curve], none, predictions)


def average(weights: Sequence[float], scored: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The cases that all of some models scored out of fold, and their weighted raw outputs.

    Args:
        weights: The models', which sum to 1.
        scored: For each model, the cases that it scored and its raw outputs for them.
    """
    cases = scored[0][0][np.isin(scored[0][0], reduce(np.intersect1d, (c for c, _ in scored)))]
    common = [raw[np.argsort(own)[np.searchsorted(np.sort(own), cases)]] for own, raw in scored]
    return cases, np.tensordot(weights, common, 1)


def cross_validate(work: Workspace, dev: Development, recipe: Recipe) -> CrossFit:
    """As much of `fit` as a trial needs: the outputs on development folds."""
    plans = EncoderPlan.for_recipe(work, recipe, dev)
    return _fit_head(work, plans, [plan.bags(trial=True) for plan in plans])


def _fit_head(work: Workspace, plans: list[EncoderPlan], features: list[Bags]) -> CrossFit:
    recipe, dev = plans[0].recipe, plans[0].dev
    bags, pooling = Bags.joined(features), recipe.pooling
    if isinstance(pooling, PatchPooling) and dev.uses_images:
        localiser, pooler = None, None
        if pooling.uses_outline:
            localiser, bags = outline_out_of_fold(work, recipe, dev, bags)
        if pooling.gives_scores or not pooling.learns:
            pooler, rows = pool_patches(work, recipe, dev, bags)
            bags = Bags(rows, np.ones((len(rows), 1), int))
        fitted = HeadFitter(work, recipe, dev, bags).cross_fit()
        pooler = replace(pooler or fitted.head.pooler, localiser=localiser)
        return replace(fitted, head=replace(fitted.head, pooler=pooler))
    if not recipe.classifier.uses_head:
        return HeadFitter(work, recipe, dev, bags).cross_fit()
    encoders = [plan.encoder for plan in plans]
    scores = own_scores(encoders, [each.features.shape[1] for each in features])
    bags = Bags(bags.features, bags.sizes.sum(axis=1, keepdims=True))  # it knows nothing of views
    weights = [encoder.weights for encoder in encoders]
    return HeadFitter(work, recipe, dev, bags, own_scores=scores, networks=weights).cross_fit()
