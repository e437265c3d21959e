import json
import re
import tomllib

import jsonschema
import pytest

from automed import AutomedError
from automed.recipe.files import shipped_recipes
from automed.recipe.layering import parse_assignments
from automed.recipe.loading import load_experiment


def load(tmp_path, text, *assignments, name="recipe.toml"):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(text.encode())
    return load_experiment(tmp_path / name, parse_assignments(assignments))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'selector = {use = "aco", iteration = 3}',
            '[selector] has no option "iteration". Did you mean "iterations"?',
        ),
        ('selector.use = "acco"', 'no selector named "acco". Did you mean "aco"?'),
        ("[trian]", 'the recipe has no option "trian". Did you mean "train"?'),
        ('train.optimizer = "sdg"', '[train] optimizer is "sdg"'),
        ("train.epochs = -1", "[train] epochs is -1, but should be greater than or equal to 0"),
        ('classifier = {use = "ensemble", members = ["logistc"]}', 'Did you mean "logistic"?'),
        ('classifier.use = "softmax"', 'needs training. Raise train.epochs, or use "logistic"'),
        ('classifier = "softmax"\ntrain.epochs = 1\nselector = "aco"', "needs all the features"),
        ("variants.a.train.epoch = 1", 'variant "a": [train] has no option "epoch"'),
        ("variants.a.split.test = 0.5", "can change only split.folds"),
        ('backbone.weights = "absent.pth"', "absent.pth, which is missing"),
        ('data.patient_pattern = "("', "is not a regular expression"),
        ('extends = "recipe.toml"', "extends itself"),
        ('data.source = "C:\\Users\\me"', "single quotes"),
        ("", "is empty"),
        ("format = 99", "Upgrade automed"),
        ('optimizer = {use = "random", space = {"train.epochs" = [1]}}', "needs a budget"),
        ('optimizer = {use = "three_step", space = {"split.folds" = [2]}}', "after the split"),
        (
            'optimizer = {use = "three_step", space = {"train.epoch" = [2]}}',
            'Did you mean "epochs"',
        ),
        (
            'optimizer = {use = "three_step", space = {"train.batch" = {low = 0, high = 4}}}',
            "batch is 0",
        ),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(AutomedError, match=re.escape(message)):
        load(tmp_path, text)


def test_the_order_is_recipe_then_set_then_variant(tmp_path):
    text = "train = {epochs = 1, batch = 2, momentum = 0.1}\nvariants.'lr_0.1'.train.epochs = 9"
    experiment = load(tmp_path, text, "train.epochs=3", "train.batch=4")
    base, variant = experiment.recipe.train, experiment.variants["lr_0.1"].train
    assert (base.epochs, base.batch, base.momentum) == (3, 4, 0.1)
    assert (variant.epochs, variant.batch, variant.momentum) == (9, 4, 0.1)


def test_changing_use_drops_the_old_options_whatever_the_order_of_set():
    selector = load_experiment("aco_densenet", {"selector.keep": 7, "selector.use": "top_k"})
    assert selector.recipe.selector.table() == {"use": "top_k", "keep": 7}


def test_changing_the_optimizer_keeps_the_space():
    changes = {"optimizer.use": "tpe", "optimizer.trials": 3, "optimizer.space.train.epochs.low": 9}
    space = load_experiment("all_three", changes | {"optimizer.space.train.epochs.high": 12})
    assert len(space.recipe.optimizer.space) == 4
    assert space.recipe.optimizer.space["train.epochs"].low == 9


def test_extends_leaves_out_variants_and_keeps_paths_relative_to_each_file(tmp_path):
    load(tmp_path, 'data.source = "scans"\nvariants.a.seed = 1', name="base/first.toml")
    child = load(tmp_path, "extends = 'base\\first.toml'\ndata.images = 'pictures'")
    assert child.recipe.data.source == tmp_path / "base" / "scans"
    assert child.recipe.data.images == tmp_path / "pictures"
    assert not child.variants


def test_a_recipe_saved_on_windows_reads_the_same(tmp_path):
    text = shipped_recipes()["aco_densenet"].read_text()
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n")) == load(tmp_path, text)


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_written_out_in_full_is_the_same_recipe(tmp_path, name):
    shipped = load_experiment(name)
    again = load(tmp_path, shipped.toml())
    assert (again.recipe, again.variants) == (shipped.recipe, shipped.variants)


def test_the_schema_accepts_the_shipped_recipes_and_rejects_a_misspelt_option(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("recipes", "--schema").stdout))
    for file in shipped_recipes().values():
        validator.validate(tomllib.loads(file.read_text()))
    assert not validator.is_valid({"selector": {"use": "aco", "iteration": 3}})


def test_setting_a_searched_key_fixes_it(tmp_path):
    settings = {"train.epochs": 2, "pooling": "max", "variants.a.train.momentum": 0.5}
    experiment = load_experiment("auto", settings)
    space = experiment.recipe.optimizer.space
    assert space["train.epochs"].choices == (2,)
    assert space["pooling"].choices == ({"use": "max"},)
    assert load(tmp_path, experiment.toml()).variants == experiment.variants
    with pytest.raises(AutomedError, match="would have no effect"):
        load_experiment("auto", {"backbone.layers": 2})


def test_a_recipe_of_format_1_keeps_its_meaning(tmp_path):
    space = '{backbone = ["mobilenet", "dinov2"], "backbone.size" = [224]}'
    text = (
        f'format = 1\noptimizer = {{use = "planner", minutes = 1, backbones = 2, space = {space}}}'
    )
    recipe = load(tmp_path, text).recipe
    assert (recipe.format, recipe.split.test) == (3, 0.3)
    assert (recipe.data.case, recipe.data.task) == ("image", "classes")
    assert (recipe.preprocess.slices, recipe.preprocess.orientation) == (8, "nearest_axes")
    assert recipe.optimizer.combine == {"backbone": "fused"}


@pytest.mark.parametrize("change", ["train.epochs = 3", "preprocess.flips = false"])
def test_a_change_that_an_ensembles_member_would_override_is_refused(tmp_path, change):
    members = "ensemble = [{train = {epochs = 1}, flips = true}, {weight = 2}]"
    load(tmp_path, members, "preprocess.grey=true", name="best.toml")
    for text, *assignments in ([members, change], [f'extends = "best.toml"\n{change}']):
        with pytest.raises(AutomedError, match="would miss the members"):
            load(tmp_path, text, *assignments)
        assert not load(tmp_path, f"ensemble = []\n{text.removeprefix(members)}").recipe.ensemble


def test_fit_with_one_network_needs_the_weights_of_no_other():
    experiment = load_experiment("auto", {"backbone.use": "dinov2"})
    assert {each.name for each in experiment.backbones()} == {"dinov2"}


def test_a_network_that_is_fixed_with_its_size_is_still_the_one_to_fine_tune():
    experiment = load_experiment("auto", {"backbone.use": "efficientnet", "backbone.size": 96})
    trained = [each for each in experiment.possibilities() if each.trains]
    assert {(each.backbone.name, each.backbone.size) for each in trained} == {("efficientnet", 96)}
