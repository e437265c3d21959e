"""Every table of a recipe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.decoder import Decoder
from automed.plugin.optimizer import Optimizer
from automed.plugin.options import Options
from automed.plugin.pooling import PatchPooling, Pooling
from automed.plugin.pretraining import Pretraining
from automed.plugin.selector import Selector
from automed.recipe.data import Data, Names, OneOrMany, Preprocess

FORMAT = 3
"""The format of the recipes, results and models that this version writes."""

Share = Annotated[float, Field(gt=0, lt=1)]
Amount = Annotated[float, Field(ge=-1, le=1)]


class SplitOptions(Options):
    """How rows are divided. A group is never divided."""

    test: Share | Literal["auto", "kfold", "sites"] = "auto"
    """A share of the cases, "kfold" for all in turn, or "sites" for each site in turn. "auto" is
    "kfold" below 1,000 groups, for `fit` and for a recipe that trains no network, and else 0.3."""
    keep_given: bool = True
    """Let the data's own test set, if it has one, take the place of "auto" or of a share."""
    site_column: str = "site"
    """The table's column of hospitals, by which scores are given."""
    leave_out_sites: bool = True
    """With several sites, also judge each by a model of the others, which is made for that."""
    validation: Share = 0.2
    """The share of the other rows that fine-tuning does not train on."""
    folds: int = Field(5, ge=2)
    """Folds over the development rows. There are fewer where the groups are too few."""
    outer_folds: int = Field(5, ge=2)
    """How many folds "kfold" tests on. The whole pipeline is repeated for each."""
    by: Literal["auto", "patient", "image"] = "auto"
    """The unit that stays together, besides copies. "auto" is patients, else look-alikes."""
    assignment: Literal["stable", "greedy"] = "stable"
    """With "stable", a changed label moves only a few other groups. "greedy" gives the test and
    validation cases that recipes of formats 1 and 2 had."""
    hold_out: dict[str, Names] = Field(default_factory=dict)
    """Columns and their values that make the test set, as in { site = ["B"] }."""

    @pydantic.model_validator(mode="after")
    def _one_kind_of_test(self) -> Self:
        if self.hold_out and self.test in ("kfold", "sites"):
            raise ValueError(f'has both hold_out and test = "{self.test}". Keep one.')
        return self


class Augment(Options):
    """Random changes to training images. As in Keras, an amount of −x means the same as x."""

    rotation: float = Field(0.0, ge=0, le=360)
    """The most degrees to turn, either way."""
    zoom: Amount = 0.0
    """The most to enlarge or shrink, as a share. As in Keras, each axis is zoomed by itself."""
    width_shift: Amount = 0.0
    """The most to move sideways, as a share of the width."""
    height_shift: Amount = 0.0
    """The most to move up or down, as a share of the height."""
    horizontal_flip: bool = False
    """Mirror half of the images left to right."""
    vertical_flip: bool = False
    """Turn half of the images upside down."""
    brightness: Amount = 0.0
    """The most to change brightness, as a share."""
    contrast: Amount = 0.0
    """The most to change contrast, as a share."""
    saturation: Amount = 0.0
    """The most to change saturation, as a share."""

    @property
    def active(self) -> bool:
        """Whether it changes anything."""
        return any(value for _, value in self)


class Train(Options):
    """Fine-tuning."""

    epochs: int = Field(0, ge=0)
    """Passes over the training rows. 0 freezes the network."""
    keep: Literal["best", "last"] = "best"
    """Which epoch's weights are kept. "best" is the one with the lowest validation loss."""
    stages: pydantic.PositiveInt | Literal["all", "auto"] = "auto"
    """How many of the last stages train. "auto" is 1 from learned weights, else all."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """The update rule."""
    learning_rate: pydantic.PositiveFloat = 3e-4
    """The size of the updates."""
    schedule: Literal["constant", "cosine"] = "constant"
    """How the rate changes. "cosine" warms up for a tenth of the steps, then decays to 0."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum."""
    weight_decay: pydantic.NonNegativeFloat = 0.0
    """The L2 penalty, on all but biases and normalisation layers."""
    batch: pydantic.PositiveInt = 32
    """Samples to a step."""
    loss: Literal["cross_entropy", "sigmoid"] = "cross_entropy"
    """Softmax cross-entropy, or a binary cross-entropy for each class."""
    balance: bool = True
    """Weigh the classes equally in the loss."""
    components: int = Field(0, ge=0)
    """Train on images rebuilt from this many principal components. 0 leaves them whole."""


class Evaluation(Options):
    """How probabilities become decisions, and what is reported of them."""

    calibration: Literal["auto", "temperature", "prevalence", "none"] = "auto"
    """"auto" makes probabilities follow how common each class is, and changes no call. With
    "prevalence" the calls follow too. "temperature" only softens or sharpens the classifier's."""
    sensitivity: Annotated[float, Field(gt=0, le=1)] | None = None
    """For two classes: set the threshold to reach this sensitivity on development rows."""
    prevalence: Share | None = None
    """For two classes: also give PPV and NPV where this share of people is positive."""
    tolerance: pydantic.PositiveFloat = 2.0
    """For outlines: how far a border may be out in the surface Dice, in mm or else in pixels."""
    horizons: OneOrMany[pydantic.PositiveFloat] = ()
    """For survival: the times to report on, in the labels' unit. By default, three round ones."""
    by: OneOrMany[str] | None = None
    """The table's columns to give results by. By default, those known to name nobody."""
    reader: OneOrMany[str] = ()
    """A column, or several, of a reader's calls to compare the model with, written like labels."""
    reader_cut: str | None = Field(None, coerce_numbers_to_str=True)
    """For two classes, where readers gave scores: the least that is positive, such as "4a"."""

    @pydantic.model_validator(mode="after")
    def _cut_has_a_reader(self) -> Self:
        if self.reader_cut is not None and not self.reader:
            raise ValueError("has a reader_cut but no reader. Name the column of scores in reader.")
        return self


class Report(Options):
    """The report's contents."""

    images: bool | Literal["auto"] = "auto"
    """Whether to write scans.html, the page of pictures. "auto" does unless the data holds DICOM,
    which often has names burned in. report.html never shows a scan."""


class Compute(Options):
    """Where the networks run. A saved model always predicts in float32."""

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """By default CUDA or MPS where one agrees with the CPU in a trial pass, else the CPU."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """By default bfloat16 where the hardware has it, else float32."""


class EnsembleMember(Options):
    """One of the models whose outputs are averaged, given by how it differs from the recipe.

    Its components replace the recipe's, and its `train` and `augment` are laid over the recipe's.
    """

    weight: pydantic.PositiveFloat = 1.0
    """The member's weight in the average, relative to the others'."""
    flips: bool | None = None
    """The member's own `preprocess.flips`. The rest of [preprocess] holds for all members."""
    augment: Augment | None = None
    backbone: Backbone | None = None
    pretraining: Pretraining | None = None
    train: Train | None = None
    pooling: Pooling | None = None
    selector: Selector | None = None
    classifier: Classifier | None = None

    @property
    def tables(self) -> dict[str, Options]:
        """The tables that the member has, by name."""
        return {name: each for name, each in self if isinstance(each, Options)}


class Recipe(Options):
    """One way from images to a model."""

    format: int = FORMAT
    """The version of the recipe format."""
    title: str = ""
    """The report's title."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the split and every other random choice."""
    seeds: pydantic.PositiveInt = 1
    """Fit and test so many times on the one split, with seeds counting up from `seed`."""
    plugins: tuple[Path, ...] = ()
    """Python files that supply components."""
    quick: str | None = None
    """A smaller recipe to point to, where this one would take long. It is not inherited."""
    chosen_on: str | None = None
    """In best.toml: the digest of the data, if all its cases took part in choosing this."""
    data: Data = Data()
    split: SplitOptions = SplitOptions()
    preprocess: Preprocess = Preprocess()
    augment: Augment = Augment()
    backbone: Backbone
    pretraining: Pretraining
    train: Train = Train()
    decoder: Decoder
    pooling: Pooling
    selector: Selector
    classifier: Classifier
    ensemble: tuple[EnsembleMember, ...] = ()
    """Several models to average in place of the recipe's one, each under [[ensemble]]."""
    optimizer: Optimizer
    evaluation: Evaluation = Evaluation()
    report: Report = Report()
    compute: Compute = Compute()

    @classmethod
    def averaging(cls, weights: Sequence[float], recipes: Sequence[Self]) -> Self:
        """The ensemble of some recipes that differ only in what a member can have."""
        every = [dict(each) | {"flips": each.preprocess.flips} for each in recipes]
        names = EnsembleMember.model_fields.keys() & every[0].keys()
        varied = [name for name in names if any(each[name] != every[0][name] for each in every)]
        members = tuple(
            EnsembleMember(weight=weight, **{name: each[name] for name in varied})
            for weight, each in zip(weights, every, strict=True)
        )
        return recipes[0].model_copy(update={"ensemble": members if members[1:] else ()})

    @property
    def members(self) -> list["Recipe"]:
        """A recipe for each model of its ensemble. Without one, just itself."""
        recipes = []
        for member in self.ensemble:
            flips = {} if member.flips is None else {"flips": member.flips}
            own = {"ensemble": (), "preprocess": self.preprocess.model_copy(update=flips)}
            recipes.append(self.model_copy(update=own | member.tables))
        return recipes or [self]

    @property
    def weights(self) -> list[float]:
        """The weights of the recipe's `members`, which sum to 1."""
        given = [each.weight for each in self.ensemble] or [1.0]
        return [weight / sum(given) for weight in given]

    def for_survival(self) -> Self:
        """The recipe with each classifier's counterpart for a time to an event."""

        def changed(own: Any) -> Any:
            return own.model_copy(update={"classifier": own.classifier.for_survival()})

        members = tuple(changed(each) if each.classifier else each for each in self.ensemble)
        return changed(self).model_copy(update={"ensemble": members})

    @property
    def repeats(self) -> list[Self]:
        """A recipe for each of its `seeds`."""
        seeds = ((self.seed + step) % 2**32 for step in range(self.seeds))
        return [self.model_copy(update={"seed": seed, "seeds": 1}) for seed in seeds]

    @property
    def trains(self) -> bool:
        """Whether a network learns, with labels or without."""
        return any(each.train.epochs or each.pretraining.epochs for each in self.members)

    @property
    def uses_patches(self) -> bool:
        """Whether a pooling takes patches."""
        return any(isinstance(each.pooling, PatchPooling) for each in self.members)

    @property
    def uses_outline(self) -> bool:
        """Whether a pooling takes the model's own outline of the lesion."""
        poolings = (each.pooling for each in self.members)
        return any(isinstance(each, PatchPooling) and each.uses_outline for each in poolings)

    @pydantic.field_validator("ensemble")
    @classmethod
    def _laid_over_the_recipe(
        cls, members: tuple[EnsembleMember, ...], info: pydantic.ValidationInfo
    ) -> tuple[EnsembleMember, ...]:
        def whole(member: EnsembleMember) -> EnsembleMember:
            tables = {
                name: info.data[name].model_copy(update=own.model_dump(exclude_unset=True))
                for name, own in member.tables.items()
                if name in ("augment", "train") and name in info.data
            }
            return member.model_copy(update=tables)

        return tuple(map(whole, members))

    @pydantic.model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.ensemble and self.optimizer.searches:
            raise ValueError(
                "the recipe has both [[ensemble]] and a search. Drop the members, and set "
                "optimizer.ensemble = true to have the search choose them."
            )
        for each in self.members:
            each._check_pooling_and_head()
        return self

    def _check_pooling_and_head(self) -> None:
        if self.pooling.learns and self.pooling.of == "scores":
            raise ValueError('[pooling] learns from the features, so it cannot have of = "scores".')
        if not self.classifier.uses_head:
            return
        head = f'the classifier "{self.classifier.name}" is the network\'s own head, which needs'
        if self.uses_patches:
            if not (isinstance(self.pooling, PatchPooling) and self.pooling.gives_scores):
                raise ValueError(f'{head} scores, and this pooling gives none. Use "logistic".')
        elif self.train.epochs == 0:
            raise ValueError(f'{head} training. Raise train.epochs, or use "logistic".')
        if not self.selector.keeps_all:
            raise ValueError(f'{head} all the features. Drop the selector, or use "logistic".')
