"""`predict` and `explain` say how a call follows from the probabilities."""

import csv
import io
import re

import numpy as np
import pytest

import automed
from automed.targets.classes import Classes, TemperatureScaling
from scans import ROOT
from stored_studies import FORMAT_2

STORED = ROOT / "tests/stored/format_2"


def test_predict_and_explain_give_the_threshold(cli, tmp_path):
    table, model = FORMAT_2["masked_pictures"](tmp_path / "data"), STORED / "masked_pictures"
    table.write_text("\n".join(table.read_text().splitlines()[:3]))
    rule = '"tumour" is called where its probability is at least 0.88'
    predicted = cli("predict", model, table)
    assert rule in predicted.stderr
    assert len(list(csv.reader(io.StringIO(predicted.stdout)))) == 3
    assert cli("explain", model, table, "--out", tmp_path / "maps").stdout.count(rule) == 2


@pytest.mark.parametrize(
    ("study", "words"),
    [("multi_label", "cyst 0.571, mass 0.571"), ("ordinal", "mild 0.567, severe 1.43")],
)
def test_labels_and_grades_have_their_own_rules(study, words):
    assert words in automed.load(STORED / study).rule


def test_nothing_is_said_where_the_likeliest_class_is_called():
    assert automed.load(STORED / "fit_classes").rule == ""


def test_following_the_rule_for_uneven_classes_gives_the_models_calls():
    scaling = TemperatureScaling(1, [1.5, 0, -1], calls_without_offsets=True)
    rule = Classes([*"abc"]).presenter.decision_rule(scaling.description())
    weights = np.array(re.findall(r"\b[abc] (\d\.?\d*)", rule), float)
    outputs = np.random.default_rng(0).dirichlet(np.ones(3), 50)
    assert ((outputs / weights).argmax(axis=1) == scaling.decide(outputs)).all()
