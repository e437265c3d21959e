"""`fit`: from development cases to a model. It neither tests nor reports."""

from dataclasses import dataclass

import numpy as np
import torch

from automed.cache.workspace import Workspace
from automed.data.development import Development
from automed.encoders.embedding import Bags
from automed.encoders.plan import EncoderPlan
from automed.evaluation.results import DevelopmentScores
from automed.model.head import classifier_inputs, pooled
from automed.model.model import Model, mean_features
from automed.model.outliers import OutlierDetector
from automed.pipeline.cross_fitting import CrossFit, cross_fit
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
    calibration = target.calibrate(fitted.raw, labels, recipe.evaluation)
    values = target.values(calibration.predictions(fitted.raw, labels, groups))
    development: DevelopmentScores = {
        "n": len(labels),
        "folds": fitted.folds,
        "features": fitted.width,
        "selected": len(fitted.head.columns),
        **{name: round(values[name], 6) for name in (*target.headline, "log_loss")},
    }
    model = Model(
        target=target,
        preprocess=recipe.preprocess,
        encoders=[plan.encoder for plan in plans],
        head=fitted.head,
        calibration=calibration,
        outliers=OutlierDetector.fit(mean_features(features), dev.groups),
        about={
            "volumes": bool(np.median(features[0].sizes) > 1),
            "trained_on": np.bincount(target.strata(dev.labels)).tolist(),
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
    encoders = [plan.encoder for plan in plans if recipe.classifier.uses_head]
    with torch.no_grad():
        cases = [pooled(torch.tensor(each.features), each.sizes.tolist()) for each in features]
        inputs = classifier_inputs(cases, recipe.classifier, encoders).numpy()
    return cross_fit(work, inputs, dev, recipe)
