"""The methods, in prose that could go into a paper."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from automed.ingest.wording import counted
from automed.model.saving import variables_of
from automed.plugin.prose import listed
from automed.recipe.schema import Recipe
from automed.report import sites
from automed.report.cohort import of_patients
from automed.report.comparisons import adaptation_outcome
from automed.report.content import Content, ExternalModel, TrainingRecord
from automed.report.pipeline_prose import (
    Bibliography,
    decoder_in_prose,
    paragraph,
    pipeline_in_prose,
    preprocessing_in_prose,
)
from automed.targets.notation import METRICS
from automed.targets.presenter import Results
from automed.targets.tasks import read_target

_BOOTSTRAP = "Rubin DB. The Bayesian bootstrap. Ann Stat 1981;9:130-134."
_HALF_SAMPLES = (
    "Hartigan JA. Using subsample values as typical values. J Am Stat Assoc 1969;64:1303-1317."
)
_FOLDS = (
    "Nadeau C, Bengio Y. Inference for the generalization error. Machine Learning 2003;52:239-281."
)
_ENSEMBLE_SELECTION = (
    "Caruana R, Niculescu-Mizil A, Crew G, Ksikes A. Ensemble selection from libraries of models. "
    "ICML 2004."
)
_METRICS_RELOADED = (
    "Maier-Hein L, Reinke A, Godau P, et al. Metrics reloaded: recommendations for image analysis "
    "validation. Nat Methods 2024;21:195-212."
)
_HOLM = (
    "Holm S. A simple sequentially rejective multiple test procedure. Scand J Stat 1979;6:65-70."
)
_CALIBRATION = (
    "Van Calster B, McLernon DJ, van Smeden M, Wynants L, Steyerberg EW. Calibration: the Achilles "
    "heel of predictive analytics. BMC Med 2019;17:230."
)
_DECISION_CURVE = (
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction "
    "models. Med Decis Making 2006;26:565-574."
)
_PYTORCH = (
    "Paszke A, Gross S, Massa F, et al. PyTorch: an imperative style, high-performance deep "
    "learning library. NeurIPS 2019."
)
_SCIKIT_LEARN = (
    "Pedregosa F, Varoquaux G, Gramfort A, et al. Scikit-learn: machine learning in Python. "
    "J Mach Learn Res 2011;12:2825-2830."
)
_ROLES = {
    "backbone": "Features came from",
    "decoder": "Outlines came from",
    "pooling": "Images were pooled by",
    "classifier": "Predictions came from",
}
_PARTS = {"train": "training", "validation": "validation", "test": "test"}


class Methods(NamedTuple):
    """Paragraphs by their headings, and the works that they cite by number."""

    paragraphs: dict[str, str]
    references: list[str]


def methods(content: Content) -> Methods:
    """The methods text of a run or of an external validation."""
    results, origin, cited = content.results, content.origin, Bibliography()
    paragraphs = {"Data": [*_data(results)]}
    if isinstance(origin, TrainingRecord):
        recipe = origin.recipe
        paragraphs["Partitions"] = [*_grouping(results, recipe), *_split(results, recipe)]
        paragraphs |= _fitting(content, origin, cited)
        paragraphs["Calibration and decisions"] = [*_deciding(results, origin.fitted)]
    else:
        paragraphs["Model"] = [*_external(results, origin, cited)]
    paragraphs["Statistics"] = [*_statistics(content, cited)]
    versions = results["versions"]
    paragraphs["Software"] = [
        f"We used automed {versions['automed']} in Python {versions['python']}, with PyTorch "
        f"{versions['torch']}{cited.cite(_PYTORCH)} and scikit-learn "
        f"{versions['scikit-learn']}{cited.cite(_SCIKIT_LEARN)}. The random seed was "
        f"{results['seed']}."
    ]
    return Methods({name: paragraph(each) for name, each in paragraphs.items()}, cited.works)


def _data(results: Results) -> Iterator[str]:
    data = results["data"]
    images = counted(data["images"], f"{'synthetic ' * results['synthetic']}image")
    patients = of_patients(results)
    cases = f", as {counted(data['cases'], 'case')}" * (data["cases"] != data["images"])
    yield f"We used {images}{patients}{cases}, {read_target(results).presenter.subject()}."
    if excluded := data["excluded"]:
        yield (
            f"Of {data['images'] + sum(excluded.values()):,} files or rows found, we had left out "
            f"{listed(f'{count:,} {reason}' for reason, count in excluded.items())}."
        )
    else:
        yield "Every image that was found could be used."


def _grouping(results: Results, recipe: Recipe) -> Iterator[str]:
    kinds, groups = {each["kind"] for each in results["findings"]}, results["data"]["groups"]
    if recipe.split.by == "image":
        yield "The split was by image: only copies of an image were kept together."
        return
    if "inferred_patients" in kinds:
        yield "Patients were inferred from the files' names."
    if "stand_in" in kinds:
        yield "The table named no patients, so its cases stood in for them."
    yield "A patient's images, and any copies of them, were never divided by a split or a fold."
    if kinds & {"look_alikes", "unknown_patients"}:
        yield "Where patients were uncertain, look-alike images were grouped to estimate them."
    yield f"This gave {counted(groups, 'group')}."


def _split(results: Results, recipe: Recipe) -> Iterator[str]:
    sizes, options = results["data"]["sizes"], recipe.split
    if folds := results["folds"]:
        kind = "each leaving out one site" if results["split"] == "sites" else "stratified by label"
        yield (
            f"The whole procedure, with every choice, was repeated in {len(folds)} outer folds, "
            f"{kind}, and their test predictions were pooled. What follows describes the saved "
            "model, which the same procedure made from all cases."
        )
        return
    how = "drawn at random, stratified by label"
    if options.hold_out:
        how = f"held out by {listed(options.hold_out)}"
    elif results["split"] == "given":
        how = "the one that came with the data"
    parts = listed(f"{sizes[part]:,} {name}" for part, name in _PARTS.items() if part in sizes)
    yield f"There were {parts} cases. The test set was {how}, and played no part in any choice."
    if dropped := sizes.get("dropped"):
        yield f"We dropped {counted(dropped, 'case')} that shared a patient or an image with it."
    if results["split"] == "given" and "look_alikes" in {f["kind"] for f in results["findings"]}:
        yield "It was kept as given, even where that divided look-alikes."
    yield "The predictor was fitted to the training and validation cases, the development cases."


def _fitting(
    content: Content, training: TrainingRecord, cited: Bibliography
) -> dict[str, list[str]]:
    """A paragraph on the model, and one on each member of an ensemble."""
    recipe, scores = training.fitted, content.results["development"]
    sentences = [
        *_search(content.results, training.recipe, cited),
        *preprocessing_in_prose(recipe.preprocess, content.volumes),
    ]
    if read_target(content.results).from_masks:
        return {"Model": [*sentences, *decoder_in_prose(recipe, cited)]}
    tell = partial(pipeline_in_prose, cited=cited, pools=content.pools)
    if len(members := recipe.members) == 1:
        selected = f"Of {scores['features']:,} features, {scores['selected']:,}"
        return {"Model": [*sentences, tell(members[0], selected=selected)]}
    sentences.append(
        f"The model was an ensemble: the mean of {len(members)} members' outputs, with the weights "
        f"{listed(f'{weight:.2g}' for weight in recipe.weights)}."
    )
    each = {f"Member {number}": [tell(member)] for number, member in enumerate(members, 1)}
    return {"Model": sentences, **each}


def _search(results: Results, recipe: Recipe, cited: Bibliography) -> Iterator[str]:
    if search := results.get("search"):
        prose = recipe.optimizer.in_prose()
        among = f"among {search['trials']} candidates from {cited.phrase(prose)}"
        if recipe.optimizer.ensemble:
            yield (
                "Models that tied within two standard errors were averaged, and with enough cases "
                "reweighted by greedy ensemble selection"
                f"{cited.cite(_ENSEMBLE_SELECTION)} on out-of-fold predictions for "
                f"development cases, {among}."
            )
        else:
            metric = METRICS[recipe.optimizer.metric].name
            yield f"Settings were chosen by {metric} on development cases, {among}."
        yield prose.detail
        if "cut_short" in {each["kind"] for each in results["findings"]}:
            yield "Training ended before the epochs given below, to keep to the time limit."


def _deciding(results: Results, recipe: Recipe) -> Iterator[str]:
    target, members = read_target(results), recipe.members
    if target.needs_every_class:
        if any(each.train.epochs and each.train.balance for each in members):
            yield "In training a network, the classes were weighted equally."
        if all(getattr(each.classifier, "balance", False) is True for each in members):
            yield "The predictor weighted the classes equally."
        yield "No class was over- or undersampled."
    folds = int(results["development"].get("folds", 0))
    yield target.presenter.calibration(recipe.evaluation, folds)
    yield target.presenter.threshold(results) or ""


def _external(results: Results, model: ExternalModel, cited: Bibliography) -> Iterator[str]:
    about = model.about
    trained_on = about.get("training_cases") or sum(about["trained_on"])
    applied = "applied" if "adaptation" in results else "applied unchanged"
    yield (
        f"A model trained elsewhere on {trained_on:,} {'synthetic ' * about['synthetic']}cases was "
        f"{applied} to the {results['test']['n']:,} that it had not been trained on."
    )
    for kind, role in _ROLES.items():
        phrases = [cited.phrase(each.in_prose()) for each in model.components if each.kind == kind]
        if phrases:
            yield f"{role} {'; and '.join(dict.fromkeys(phrases))}."
    if (members := sum(each.kind == "classifier" for each in model.components)) > 1:
        yield f"It was an ensemble, the weighted mean of {members} members' outputs."
    if names := [each["name"] for each in variables_of(about)]:
        yield f"Beside the images it used {listed(names)}."
    yield _adaptation(results) if "adaptation" in results else ""
    yield read_target(results).presenter.threshold(results) or ""


def _adaptation(results: Results) -> str:
    refit = (
        " The third way was ridge regression on each case's mean image features and the model's "
        "old answer, calibrated out of fold."
    )
    return (
        "It was then adapted to these cases. In grouped folds, leaving it alone was compared with "
        f"recalibrating it.{refit * (not read_target(results).from_masks)} The last way was "
        "taken if the images as a whole looked unlike the training images, and otherwise the "
        "first, unless another lowered the loss by over a standard error. That whole choice was "
        f"repeated in {len(results['folds'])} outer folds, to score it. "
        f"{adaptation_outcome(results)}"
    )


def _statistics(content: Content, cited: Bibliography) -> Iterator[str]:
    results, presenter = content.results, read_target(content.results).presenter
    judge = "the model of its outer fold" if results["folds"] else "the saved model"
    yield (
        f"Each test case was scored once, by {judge}. We report "
        f"{listed(METRICS[name].name for name in presenter.leading)}."
    )
    if results["folds"] and "auc" in presenter.leading:
        yield "AUC ranks cases within their folds, and those of folds with one class together."
    drawn = (
        f"The 95% intervals come from a Bayesian bootstrap of whole groups"
        f"{cited.cite(_BOOTSTRAP)}, with 2,000 draws and a mid-p correction"
    )
    if results["folds"]:
        drawn += f", widened for the folds' shared training{cited.cite(_FOLDS)}"
    yield f"{drawn}."
    if "dice" in results["test"]:
        yield (
            f"Outlines were scored on each image's own grid{cited.cite(_METRICS_RELOADED)}"
            f", and averaged over cases. {presenter.remark(results)}"
        )
    else:
        use, line = "", cited.cite(_CALIBRATION)
        if presenter.target.scorer.binary(content.predictions):
            use = f", and clinical use by decision curves{cited.cite(_DECISION_CURVE)}"
        yield f"Calibration was assessed by its slope and intercept{line}{use}."
    if results["sites_left_out"] and results["split"] != "sites":
        yield (
            "Each site's development cases were also judged by a model that the whole procedure "
            "made from the other sites' alone. Sites' scores were averaged by their sizes."
        )
    yield sites.removal(results)
    if columns := results["test"]["by"]:
        yield f"Results are also given by {listed(columns)}."
    yield from _comparisons(results, cited)
    if results.get("learning_curve"):
        yield (
            "A learning curve was drawn from the development cases' image features, by kernel "
            "ridge regression with fixed settings in five grouped folds."
        )


def _comparisons(results: Results, cited: Bibliography) -> Iterator[str]:
    rivals = [
        *[counted(len(results["variants"]), "variant")] * bool(results["variants"]),
        *(f"the reader's calls in “{column}”" for column in results["readers"]),
    ]
    if rivals:
        yield (
            f"The model was compared with {listed(rivals)} on the same cases. Two-sided p-values "
            "come from a paired permutation test of whole groups, and the differences' intervals "
            f"from the same random half-samples{cited.cite(_HALF_SAMPLES)}. The p-values "
            f"were corrected for all comparisons by Holm's method{cited.cite(_HOLM)}."
        )
    if "measurements_only" in results["variants"]:
        yield (
            "One variant was a regression on the true masks' size, elongation, sphericity and "
            "solidity, and on the mean, deviation, skewness and contrast of their intensities. It "
            "was compared on the test cases that had a mask."
        )
        yield "Another took their size alone." * ("size_only" in results["variants"])
    if any("matched_sensitivity" in each["difference"] for each in results["readers"].values()):
        yield (
            "To compare it with a reader at the reader's operating point, the model also called as "
            "many cases positive as the reader did."
        )
