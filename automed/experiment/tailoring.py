"""Fitting an experiment to its data: what a search need not try, and what cannot work at all."""

from functools import partial
from itertools import product

from automed.errors import AutomedError
from automed.plugin.prose import listed
from automed.plugin.registry import Registry
from automed.recipe.loading import checked, without_search
from automed.recipe.schema import Recipe
from automed.targets.base import Target

LEAST_MASKS = 5


def tailored(recipe: Recipe, target: Target, *, irrelevant: tuple[str, ...], masks: int) -> Recipe:
    """The recipe as it will run, or a refusal before any work.

    `irrelevant` has the keys, or tables of keys, that can make no difference on this data.
    `masks` is the fewest development cases with a mask that any split has.
    """
    target.check(recipe.evaluation)
    if target.from_masks:
        return _for_outlines(recipe)
    checks = {
        "classifier": partial(_classifier_error, target=target),
        "pooling": partial(_pooling_error, masks=masks),
    }
    if not recipe.optimizer.searches:
        for member, check in product(recipe.members, checks.values()):
            if error := check(member):
                raise AutomedError(error)
        return recipe
    tables = recipe.table()
    optimizer, metric = tables["optimizer"], recipe.optimizer.metric
    if metric != "auto" and metric not in target.scorer.search_metrics:
        raise AutomedError(
            f'[optimizer] metric is "{metric}", which the task "{target.task_name}" does not have. '
            f"Choose from: {', '.join(target.scorer.search_metrics)}."
        )
    optimizer["metric"] = target.scorer.search_metrics[0] if metric == "auto" else metric
    space = {k: each for k, each in optimizer["space"].items() if not k.startswith(irrelevant)}
    needed = {other for each in space.values() for other in each.get("when", ())}
    if space and needed <= space.keys():
        optimizer["space"] = space
    for kind, check in checks.items():
        chosen = {k: each for k, each in optimizer["space"].items() if k in (kind, f"{kind}.use")}
        for key, each in chosen.items():
            errors = [check(without_search(recipe, {key: choice})) for choice in each["choices"]]
            if all(errors):
                raise AutomedError(errors[0])
            each["choices"] = [c for c, e in zip(each["choices"], errors, strict=True) if not e]
        if not chosen and (error := check(recipe)):
            raise AutomedError(error)
    return checked(tables, "The recipe")


def _for_outlines(recipe: Recipe) -> Recipe:
    """All the time goes to one decoder. Of a planner's space it starts from the first backbone."""
    optimizer, options = recipe.optimizer, recipe.preprocess
    if optimizer.plans_time:
        space = {k: each.choices or () for k, each in optimizer.space.items() if "backbone" in k}
        is_open = all(len(each) != 1 for each in space.values())  # and so not the user's choice
        kept = {"minutes": optimizer.minutes, "for_outlines": optimizer.for_outlines * is_open}
        recipe = without_search(recipe, {key: each[0] for key, each in space.items() if each})
        recipe = recipe.model_copy(update={"optimizer": recipe.optimizer.model_copy(update=kept)})
    needless = {
        "a search in [optimizer]": recipe.optimizer.searches,
        "[[ensemble]]": recipe.ensemble,
        "train.epochs and pretraining": recipe.trains,
        "a backbone of several parts": recipe.backbone.parts()[1:],
        "data.variables": recipe.data.variables,
        "evaluation.reader": recipe.evaluation.reader,
        "preprocess.crop": options.crop != "none",
        'preprocess.planes = "three"': options.planes == "three",
        "preprocess.slices": options.slices != "all",
        "preprocess.flips": options.flips,
    }
    if given := [name for name, is_set in needless.items() if is_set]:
        raise AutomedError(
            f'The task "segmentation" trains one decoder on whole images, and has no use for '
            f"{listed(given)}. Leave that out, and set what is trained under [decoder]."
        )
    return recipe


def _pooling_error(recipe: Recipe, masks: int) -> str | None:
    subject = f'The pooling "{recipe.pooling.name}"'
    if recipe.uses_outline and not recipe.decoder.for_pooling().uses_patches:
        return f'{subject} needs a decoder that takes patches. Drop [decoder], or use "patches".'
    if recipe.uses_outline and masks < LEAST_MASKS:
        return (
            f"{subject} learns the lesion from {LEAST_MASKS} or more development cases with "
            f'masks, and there are {masks}. Put masks beside the images, with "_mask" after their '
            'names, or use "patches", which needs none.'
        )
    return None


def _classifier_error(recipe: Recipe, target: Target) -> str | None:
    """Why the recipe's classifier cannot serve, with the classifiers that would."""
    classifier = recipe.classifier.for_survival() if target.is_censored else recipe.classifier
    variables = recipe.data.variables
    if classifier.uses_head and variables:
        cause = "is the network's own head, which cannot take data.variables"
    elif target.needs_regressor and not classifier.regresses:
        cause = f'tells classes apart, and cannot serve the task "{target.task_name}"'
    elif classifier.needs_follow_up and not target.is_censored:
        cause = f'models a time to an event, and cannot serve the task "{target.task_name}"'
    else:
        return None
    others = [
        f'"{each.name}"'
        for each in (entry.component for entry in Registry(recipe.plugins).entries)
        if getattr(each, "regresses", False) is True and getattr(each, "uses_head", True) is False
        if target.is_censored or not getattr(each, "needs_follow_up", False)
    ]
    return f'The classifier "{classifier.name}" {cause}. Use {" or ".join(others)}.'
