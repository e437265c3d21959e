"""The methods paragraph, filled in from the run."""

from collections.abc import Iterator

from automed.plugin.component import Component
from automed.plugin.options import describe
from automed.recipe.schema import Recipe
from automed.report.content import Content, Making


def methods(content: Content) -> str:
    """A paragraph fit for a paper."""
    results, data = content.results, content.results["data"]
    patients = f" of {data['patients']} patients" if data["patients"] else ""
    sentences = [
        f"We used {data['images']} {'synthetic ' * results['synthetic']}images{patients}, in "
        f"{len(results['classes'])} classes."
    ]
    if isinstance(origin := content.origin, Making):
        sentences += [*_split(content, origin.recipe), *_fitting(content, origin)]
    else:
        parts = describe([*origin["backbones"], origin["classifier"]])
        sentences.append(
            f"A model trained elsewhere on {sum(origin['trained_on'])} "
            f"{'synthetic ' * origin['synthetic']}images ({parts}) was applied unchanged to "
            f"the {results['test']['n']} that it had not been trained on."
        )
    versions = results["versions"]
    judge, widened = "the saved model", ""
    if results["folds"]:
        judge, widened = "the model of its outer fold", ", widened for the folds' shared training"
    sentences.append(
        f"Each test case was scored once, by {judge}. The 95% intervals come from a Bayesian "
        f"bootstrap of whole groups with 2,000 draws and a mid-p correction{widened}. The software "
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
    if folds := content.results["folds"]:
        each = ", each of which left out one site" * (content.results["split"] == "sites")
        yield (
            f"The whole procedure, with every choice, was repeated in {len(folds)} outer folds"
            f"{each}, and their test predictions were pooled. What follows describes the saved "
            "model, which the same procedure made from all cases."
        )
        return
    sizes = [f"{sum(counts.values())} {part}" for part, counts in data["parts"].items()]
    held = f", with values of {', '.join(options.hold_out)} held out as the test set"
    yield f"The parts held {', '.join(sizes)} cases{held * bool(options.hold_out)}."


def _fitting(content: Content, making: Making) -> Iterator[str]:
    recipe = making.fitted
    results, train, scores = content.results, recipe.train, content.results["development"]
    if search := results.get("search"):
        optimizer = making.recipe.optimizer
        yield (
            f"Settings were chosen among {search['trials']} trials of the {optimizer.name} search, "
            f"by {optimizer.metric.replace('_', ' ')} on development cases."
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
            f"{_named(recipe.selector)}, "
            + ("anew in each fold." if recipe.selector.in_folds else "on the train cases alone.")
        )
    yield f"The classifier was {_named(recipe.classifier)}."
    if recipe.evaluation.calibration != "none":
        how = "a temperature" + " and class offsets" * (
            recipe.evaluation.calibration != "temperature"
        )
        yield f"Its probabilities were scaled by {how}, from {scores['folds']} development folds."


def _named(component: Component) -> str:
    table = component.table(path=lambda path: "a local copy")
    for option, value in component:  # inner components go by their names alone
        if isinstance(value, tuple) and value and all(isinstance(v, Component) for v in value):
            table[option] = [member.name for member in value]
    return describe(table)
