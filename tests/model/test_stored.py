"""What each release stored opens whole, and predicts as it did."""

import shutil

import pytest
from pyarrow import csv, parquet

import automed
from automed.recipe.loading import load_experiment
from automed.recipe.migration import with_named_options
from scans import ROOT, probabilities, write_scans
from stored_studies import FORMAT_2, STUDIES

STORED = ROOT / "tests" / "stored"


def test_a_run_stored_in_format_1_opens_whole(tmp_path):
    data, stored = write_scans(tmp_path / "data"), automed.Result(STORED / "format_1")
    paths = [data / path for path in stored.predictions["path"].to_pylist()]
    table = automed.load(stored.folder).predict(paths)
    expected = probabilities(stored.predictions, stored.classes)
    assert probabilities(table, stored.classes) == pytest.approx(expected, abs=1e-3)
    assert "Test scores on 18 cases" in repr(stored)
    assert automed.evaluate(stored.folder, data, out=tmp_path / "evaluation").test["n"] == 18
    again = automed.run(stored.folder / "recipe.toml", data, out=tmp_path / "again")
    # Cases pair by their files' digests, and each release of Pillow may compress them otherwise.
    copy, splits = shutil.copytree(stored.folder, tmp_path / "copy"), stored.splits
    assert splits["path"] == again.splits["path"]
    redrawn = splits.drop_columns("digest").append_column("digest", again.splits["digest"])
    parquet.write_table(redrawn, copy / "splits.parquet")
    assert automed.compare(copy, again).differences[0] is not None


@pytest.mark.parametrize("study", STUDIES)
def test_a_run_stored_in_a_later_format_opens_whole(tmp_path, study):
    """Beside each run lies `answers.csv`, which its model gave when it was stored."""
    data, stored = tmp_path / "data", automed.Result(STORED / study)
    STUDIES[study](data)
    answers = automed.load(stored.folder).predict(data)
    types = csv.ConvertOptions(column_types=answers.schema)
    expected = csv.read_csv(stored.folder / "answers.csv", convert_options=types)
    for name in expected.column_names:
        given, wanted = answers[name].to_pylist(), expected[name].to_pylist()
        is_text = isinstance(wanted[0], str)
        assert given == (wanted if is_text else pytest.approx(wanted, rel=1e-2, abs=1e-3))
    assert f"{len(stored.predictions)} cases" in repr(stored)
    assert automed.compare(stored, stored).differences[0] is not None
    if stored.folder.name != "adapted":  # which no recipe makes
        recipe = stored.folder / ("best.toml" if "/fit_" in study else "recipe.toml")
        again = automed.run(recipe, data, out=tmp_path / "again")
        assert again.predictions["path"] == stored.predictions["path"]


@pytest.mark.parametrize("study", [name for name in FORMAT_2 if name.startswith("fit")])
def test_the_recipe_of_a_stored_search_still_loads(study):
    recipe = load_experiment(STORED / "format_2" / study / "recipe.toml", {}).recipe
    assert recipe.optimizer.name == "planner"
    assert recipe.optimizer.space["train.epochs"].choices == (0, 12)


PLUGIN = """
import numpy as np
import automed

class Signs(automed.Classifier):
    name = "signs"
    state_version = {version}
    {option}: float = 1.0

    def fit(self, task):
        return automed.Fitted({{"weights": np.eye(task.features.shape[1], 2)}})

    def predict(self, state, features):
        return automed.softmax({sign} features @ state["weights"] * self.{option})

    @classmethod
    def upgrade_options(cls, table, version):
        return {{"gain": table["slope"]}}

    def upgrade_state(self, state, version):
        return {{"weights": -state["weights"]}}

@automed.hookimpl
def automed_classifiers():
    return [Signs]
"""


def test_a_plugin_carries_its_saved_models_over_to_its_next_version(run, scans, tmp_path):
    first, second, older = (tmp_path / f"{name}.py" for name in "abc")
    first.write_text(PLUGIN.format(version=2, option="slope", sign=""))
    second.write_text(PLUGIN.format(version=3, option="gain", sign="-"))
    older.write_text(PLUGIN.format(version=1, option="slope", sign=""))
    result = run({"plugins": [first], "classifier": {"use": "signs", "slope": 3}})
    before, after = (automed.load(result, [each]).predict(scans) for each in (first, second))
    assert after == before
    with pytest.raises(automed.AutomedError, match='a later version of the classifier "signs"'):
        automed.load(result, [older])


def test_a_timm_backbone_that_was_built_as_in_format_1_still_is():
    stored = {"use": "dinov2", "weights": "pretrained", "stride": 1, "legacy": True}
    backbone = automed.Backbone.model_validate(with_named_options([stored])[0])
    assert (backbone.whole_patches, backbone.probe_layers) == (False, False)
