"""The methods paragraph, filled in from the run."""

from collections.abc import Iterator

from automed.plugin.component import Component
from automed.plugin.options import describe
from automed.recipe.schema import Recipe
from automed.report.content import Content


def methods(content: Content) -> str:
    """A paragraph fit for a paper."""
    results, data = content.results, content.results["data"]
    patients = f" of {data['patients']} patients" if data["patients"] else ""
    sentences = [
        f"We used {data['images']} {'synthetic ' * results['synthetic']}images{patients}, in "
        f"{len(results['classes'])} classes."
    ]
    if content.recipe and content.fitted:
        sentences += [*_split(content, content.recipe), *_fitting(content, content.fitted)]
    elif content.model:
        parts = describe([*content.model["backbones"], content.model["classifier"]])
        sentences.append(
            f"A model trained elsewhere on {sum(content.model['trained_on'])} "
            f"{'synthetic ' * content.model['synthetic']}images ({parts}) was applied unchanged to "
            f"the {results['test']['n']} that it had not been trained on."
        )
    versions = results["versions"]
    sentences.append(
        "The test images were scored once, by the saved model. The 95% intervals come from a "
        "Bayesian bootstrap of whole groups with 2,000 draws and a mid-p correction. The software "
        f"was automed {versions['automed']}, with PyTorch {versions['torch']} and scikit-learn "
        f"{versions['scikit-learn']}."
    )
    return " ".join(sentences)


def _split(content: Content, recipe: Recipe) -> Iterator[str]:
    data, options = content.results["data"], recipe.split
    kinds = {finding["kind"] for finding in content.results["findings"]}
    if options.by == "image":
        yield "The split was by image; only copies of an image were kept together."
    elif kinds & {"look_alikes", "unknown_patients"}:
        yield (
            "Where patients were unknown, copies and look-alike images were grouped as an estimate "
            f"of them, giving {data['groups']} groups."
        )
    else:
        yield "Images with the same patient id, and copies of an image, were kept together."
    if options.test == "kfold":
        yield (
            f"The whole procedure was repeated in each of up to {options.outer_folds} outer folds, "
            "and their test predictions were pooled. What follows describes the final model, which "
            "was fitted to all images."
        )
        return
    sizes = [f"{sum(counts.values())} {part}" for part, counts in data["parts"].items()]
    held = f", with values of {', '.join(options.hold_out)} held out as the test set"
    yield f"The parts held {', '.join(sizes)} images{held * bool(options.hold_out)}."


def _fitting(content: Content, recipe: Recipe) -> Iterator[str]:
    results, train, scores = content.results, recipe.train, content.results["development"]
    if search := results.get("search"):
        assert content.recipe
        optimizer = content.recipe.optimizer
        yield (
            f"Settings were chosen among {search['trials']} trials of the {optimizer.name} search, "
            f"by {optimizer.metric.replace('_', ' ')} on development images."
        )
    networks = " and ".join(_named(part) for part in recipe.backbone.parts())
    yield f"Whole images were resized ({describe(recipe.preprocess.table())}) for {networks}."
    if recipe.pretraining.epochs:
        yield f"The network was first trained without labels, by {_named(recipe.pretraining)}."
    if train.epochs:
        changes = describe({name: value for name, value in recipe.augment if value}) or "none"
        yield (
            f"It was trained on the labels ({describe(train.table())}; augmentation: {changes}), "
            "and the epoch with the lowest validation loss was kept."
        )
    else:
        yield "The network was not trained on the labels."
    if not recipe.selector.keeps_all:
        yield (
            f"Of {scores['features']} features, {scores['selected']} were selected by "
            f"{_named(recipe.selector)}."
        )
    yield f"The classifier was {_named(recipe.classifier)}."
    if recipe.evaluation.calibration != "none":
        how = "a temperature" + " and class offsets" * (
            recipe.evaluation.calibration != "temperature"
        )
        yield f"Its probabilities were scaled by {how}, from {scores['folds']} development folds."


def _named(component: Component) -> str:
    table = component.table(path=lambda path: "a local copy")
    if members := table.get("members"):
        table["members"] = [member["use"] for member in members]
    return describe(table)
