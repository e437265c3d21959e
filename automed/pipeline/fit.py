"""`fit`: from development cases to a model. It neither tests nor reports."""

from dataclasses import dataclass

import numpy as np

from automed.cache.workspace import Workspace
from automed.data.development import Development
from automed.encoders.embedding import Bags
from automed.encoders.plan import EncoderPlan
from automed.evaluation.results import DevelopmentScores
from automed.model.head import own_scores
from automed.model.model import Model, mean_features
from automed.model.outliers import OutlierDetector
from automed.pipeline.cross_fitting import CrossFit, HeadFitter
from automed.plugin.exhibits import Exhibit
from automed.recipe.schema import Recipe


@dataclass(frozen=True)
class FittedPipeline:
    """A model, and what its making showed."""

    model: Model
    development: DevelopmentScores
    exhibits: list[Exhibit]


def fit(work: Workspace, dev: Development, recipe: Recipe) -> FittedPipeline:
    """Learn the networks, select, classify and calibrate."""
    plans, target = EncoderPlan.for_recipe(work, recipe, dev), dev.target
    features = [plan.bags(trial=False) for plan in plans]
    fitted = _fit_head(work, plans, features)
    labels, groups = dev.labels[fitted.scored], dev.groups[fitted.scored]
    calibration = target.calibrate(fitted.raw, labels, recipe.evaluation, groups=groups)
    values = target.values(calibration.predictions(fitted.raw, labels, groups))
    development: DevelopmentScores = {
        "n": len(labels),
        "folds": fitted.folds,
        "features": fitted.width,
        "selected": len(fitted.head.columns),
        **{name: round(values[name], 6) for name in (*target.headline, *target.search_metrics)},
    }
    model = Model(
        target=target,
        preprocess=recipe.preprocess,
        encoders=[plan.encoder for plan in plans],
        head=fitted.head,
        calibration=calibration,
        outliers=OutlierDetector.fit(mean_features(features), dev.groups),
        about={
            "volumes": bool(np.median(features[0].sizes.sum(axis=1)) > 1),
            "views": list(dev.views),
            "training_cases": len(dev.labels),
            "trained_on": list(target.counts(dev.labels).values()),
            "development": development,
        },
    )
    exhibits = [each for plan in plans for each in plan.exhibits()]
    return FittedPipeline(model, development, exhibits + fitted.exhibits)


def cross_validate(work: Workspace, dev: Development, recipe: Recipe) -> CrossFit:
    """As much of `fit` as a trial needs: the outputs on development folds."""
    plans = EncoderPlan.for_recipe(work, recipe, dev)
    return _fit_head(work, plans, [plan.bags(trial=True) for plan in plans])


def _fit_head(work: Workspace, plans: list[EncoderPlan], features: list[Bags]) -> CrossFit:
    recipe, dev = plans[0].recipe, plans[0].dev
    joined = (
        features[0].features if len(features) == 1 else np.hstack([b.features for b in features])
    )
    if not recipe.classifier.uses_head:
        return HeadFitter(work, recipe, dev, Bags(joined, features[0].sizes)).cross_fit()
    encoders = [plan.encoder for plan in plans]
    return HeadFitter(
        work,
        recipe,
        dev,
        bags=Bags(joined, features[0].sizes.sum(axis=1, keepdims=True)),
        own_scores=own_scores(encoders, [each.features.shape[1] for each in features]),
        networks=[encoder.weights for encoder in encoders],
    ).cross_fit()
