"""One recipe's way from images to a prediction, in a paper's words and with its references."""

from collections.abc import Iterator, Sequence
from typing import Any

from automed.ingest.wording import counted
from automed.plugin.prose import Prose, listed
from automed.recipe.data import Preprocess
from automed.recipe.schema import Augment, Recipe, Train

_MUON = (
    "Jordan K, Jin Y, Boza V, et al. Muon: an optimizer for hidden layers in neural networks. 2024."
)
_AUGMENTS = {
    "rotation": "rotations of up to {:g}°",
    "zoom": "zooms of up to {:.0%}",
    "width_shift": "sideways shifts of up to {:.0%}",
    "height_shift": "vertical shifts of up to {:.0%}",
    "horizontal_flip": "horizontal flips",
    "vertical_flip": "vertical flips",
}


class Bibliography:
    """Numbers each work when it is first cited."""

    def __init__(self) -> None:
        self.works: list[str] = []

    def cite(self, *works: str) -> str:
        """A citation such as " [1, 3]", or nothing for no work."""
        self.works += [work for work in dict.fromkeys(works) if work not in self.works]
        numbers = sorted({self.works.index(work) + 1 for work in works})
        return f" [{', '.join(map(str, numbers))}]" if numbers else ""

    def phrase(self, prose: Prose) -> str:
        """A component's phrase, with its citations."""
        return prose.phrase + self.cite(*prose.references)


def paragraph(sentences: Sequence[str | None]) -> str:
    """Some sentences, each once."""
    return " ".join(dict.fromkeys(filter(None, sentences)))


def pipeline_in_prose(
    recipe: Recipe, cited: Bibliography, *, pools: bool, selected: str = "Features"
) -> str:
    """A paragraph, from the networks to the classifier.

    Args:
        recipe: A recipe without a search, or a member of an ensemble.
        cited: The bibliography, which gains the components' references.
        pools: Whether any case has several images or slices.
        selected: The start of the sentence on a selector, such as "Of 768 features, 200".
    """
    sentences = [*_networks(recipe, cited)]
    if pools or recipe.uses_patches:
        pooling = recipe.pooling.in_prose()
        what = "patches" if recipe.uses_patches else recipe.pooling.of
        whose = "a case's images or slices" if pools else "each image"
        sentences.append(f"The {what} of {whose} were pooled by {cited.phrase(pooling)}.")
        sentences.append(pooling.detail)
    if recipe.uses_outline:
        decoder = recipe.decoder.for_pooling()
        prose = decoder.in_prose()
        sentences.append(
            f"The outline came from {cited.phrase(prose)}. {prose.detail} One learnt from the "
            f"masks in each fold, for {decoder.steps:,} steps, and outlined the cases that it had "
            "not seen. New cases were given the mean of all, and needed no mask."
        )
    if not recipe.selector.keeps_all:
        selector = recipe.selector.in_prose()
        where = "anew in each fold" if recipe.selector.in_folds else "on the training cases alone"
        sentences.append(f"{selected} were selected by {cited.phrase(selector)}, {where}.")
        sentences.append(selector.detail)
    if variables := recipe.data.variables:
        sentences.append(
            f"The model also used {listed(variables)}, whose encoding and the imputation of "
            "missing values were fitted in each fold. They entered the predictor, and also a "
            "logistic or linear regression of their own, with a light ridge penalty. It had linear "
            "splines where a likelihood-ratio test favoured them (p < 0.01), and a term for each "
            "value of a number with few values where that lowered the AIC. The two were blended "
            "with weights fitted out of fold. That regression is the model of the variables alone."
        )
    classifier = recipe.classifier.in_prose()
    sentences += [f"The predictor was {cited.phrase(classifier)}.", classifier.detail]
    return paragraph(sentences)


def decoder_in_prose(recipe: Recipe, cited: Bibliography) -> Iterator[str]:
    """How a planned decoder was trained."""
    decoder, prose = recipe.decoder, recipe.decoder.in_prose()
    if decoder.spacing:
        voxels = " × ".join(f"{each:g}" for each in decoder.spacing)
        yield f"Volumes were resampled to voxels of {voxels} mm."
    else:
        yield f"Images were resized to {decoder.size} × {decoder.size} pixels."
    if decoder.uses_patches:
        yield (
            f"Patches came from {cited.phrase(recipe.backbone.in_prose())}, which was not trained, "
            f"for {decoder.views:,} views of the development images."
        )
    yield f"Outlines were drawn by {cited.phrase(prose)}. {prose.detail}"
    tiles = f"tiles of {' × '.join(map(str, decoder.tile))}" if decoder.tile else "images"
    yield (
        f"It was trained for {decoder.steps:,} steps of {decoder.batch} {tiles} (cross-entropy "
        f"plus soft Dice, Muon{cited.cite(_MUON)}, learning rate "
        f"{decoder.learning_rate:g} on a cosine schedule), "
        f"with random shifts, zooms, changes of brightness{', mirroring' * bool(decoder.mirror)} "
        f"and rotations of up to {decoder.rotation:g}°. The last weights were kept."
    )


def preprocessing_in_prose(options: Preprocess, volumes: bool) -> Iterator[str]:
    """Sentences on any preprocessing. `volumes` is whether any image has several slices."""
    if volumes:
        if options.slices == "all":
            yield "Every slice of each volume was read."
        else:
            yield f"Up to {options.slices} evenly spaced slices of each volume were read."
        if options.planes == "three":
            yield "Volumes were cut in all three planes."
        elif options.planes != "one":
            yield f"Volumes were cut in the {options.planes} plane."
    windows = options.window if isinstance(options.window, dict) else {"": options.window}
    for view, window in windows.items():
        shown = f"The view “{view}” was shown" if view else "Images were shown"
        if isinstance(window, str):
            yield f"{shown if view else 'CT was shown'} in the {window} window."
        elif window:
            yield f"{shown} in a window of centre {window[0]:g} and width {window[1]:g}."
    if scales := [f"{name} from {a:g} to {b:g}" for name, (a, b) in options.scales.items()]:
        yield f"Images shared scales of grey, fitted on development cases: {listed(scales)}."
    steps = {
        f"cropped to a square around their masks with a margin of {options.margin:.0%}": (
            options.crop == "mask"
        ),
        "converted to grey": options.grey,
        "equalised by CLAHE": options.clahe,
    }
    if done := [words for words, applies in steps.items() if applies]:
        yield f"Images were {listed(done)}."


def _networks(recipe: Recipe, cited: Bibliography) -> Iterator[str]:
    parts = recipe.backbone.parts()
    for number, part in enumerate(parts):
        prose, side = part.in_prose(), part.size
        start = "They were also" if number else "Images were"
        yield f"{start} resized to {side} × {side} pixels for {cited.phrase(prose)}."
        yield prose.detail
    if len(parts) > 1:
        yield "The networks' features were concatenated."
    network = "Each network" if len(parts) > 1 else "The network"
    if epochs := recipe.pretraining.epochs:
        prose = recipe.pretraining.in_prose()
        extra = ", with further unlabelled images" * bool(recipe.pretraining.unlabelled)
        yield (
            f"{network} first learnt without labels, by {cited.phrase(prose)}, for "
            f"{counted(epochs, 'epoch')} (Adam, learning rate "
            f"{recipe.pretraining.learning_rate:g}, batches of {recipe.pretraining.batch}){extra}."
        )
        yield prose.detail
    if recipe.train.epochs:
        yield from _training(network, recipe.train)
        yield _augmentation(recipe.augment)
    else:
        yield f"{network} was not trained on the labels."
    if recipe.preprocess.flips:
        yield "Each image's features were pooled with those of its mirror image."


def _training(network: str, train: Train) -> Iterator[str]:
    stages = {
        "all": "in all its layers",
        "auto": "in its last stage, or wholly if it began with random weights",
        1: "in its last stage",
    }.get(train.stages, f"in its last {train.stages} stages")
    how = [
        f"SGD with momentum {train.momentum:g}" if train.optimizer == "sgd" else "Adam",
        f"learning rate {train.learning_rate:g}"
        + " on a cosine schedule" * (train.schedule == "cosine"),
        *[f"weight decay {train.weight_decay:g}"] * bool(train.weight_decay),
        f"batches of {train.batch}",
        *["a sigmoid loss"] * (train.loss == "sigmoid"),
    ]
    epochs = counted(train.epochs, "epoch")
    yield f"{network} was trained on the labels for {epochs}, {stages} ({', '.join(how)})."
    if train.components:
        yield f"Training images were rebuilt from {train.components} principal components."
    kept = "The last epoch" if train.keep == "last" else "The epoch with the lowest validation loss"
    yield f"{kept} was kept."


def _augmentation(augment: Augment) -> str:
    def in_words(name: str, amount: Any) -> str:
        return _AUGMENTS.get(name, f"changes of {name} by up to {{:.0%}}").format(abs(amount))

    changes = [in_words(name, amount) for name, amount in augment if amount]
    return f"Training used random {listed(changes)}." if changes else "There was no augmentation."
