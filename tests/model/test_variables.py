"""Clinical variables beside the images."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import automed
from automed import AutomedError
from automed.data.cases import Case
from automed.data.dataset import Sample
from automed.model.variables import Variable, check_variable
from scans import digests, probabilities, save, scan, write_scans, write_table

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=200)


@pytest.fixture(scope="module")
def by_age(tmp_path_factory):
    """The images say nothing, and the old have the tumours."""
    folder, rng = tmp_path_factory.mktemp("by_age"), np.random.default_rng(0)
    for number in range(60):
        save(scan(rng, 0), folder / ("normal", "tumour")[number // 30] / f"{number:02}.png")
    return write_table(
        folder,
        Age=lambda n: (
            "n/a"
            if n % 20 == 7
            else f'"{50 + 20 * (n // 30) + 4 * NOISE[n]:.1f}"'.replace(".", ",")
        ),
        sex=lambda n: ["F", "m", "f ", "M", ""][n % 5],
    )


@pytest.mark.parametrize("classifier", ["kernel_ridge", "gaussian_svm"])
def test_a_useful_variable_is_used_and_each_source_is_reported_alone(run, by_age, classifier):
    result = run({"data.variables": ["age", "sex"], "classifier": classifier}, by_age)
    alone = result.results["variants"]
    assert min(result.test["auc"]["value"], alone["variables_only"]["test"]["auc"]["value"]) > 0.9
    assert alone["images_only"]["test"]["auc"]["value"] < 0.8
    assert alone["images_only"]["difference"]["auc"]["value"] < -0.1


def test_a_model_predicts_from_a_table_exports_and_is_refused_bare_images(run, by_age, tmp_path):
    result = run({"data.variables": ["age", "sex"], "backbone.size": 16}, by_age)
    model, expected = automed.load(result.folder), probabilities(result.predictions, result.classes)
    tested = [by_age.parent / path for path in result.predictions["path"].to_pylist()]
    table = model.predict(by_age)
    rows = [table["path"].to_pylist().index(path.as_posix()) for path in tested]
    assert probabilities(table, result.classes)[rows] == pytest.approx(expected, abs=1e-6)
    with pytest.raises(AutomedError, match='variable "age" is needed'):
        model.predict(tested)
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    _, sex = json.loads(session.get_modelmeta().custom_metadata_map["variables"])
    assert sex["categories"] == ["f", "m"]
    image = Image.open(by_age.parent / "normal/07.png").convert("F").resize((16, 16), Image.BICUBIC)
    pixels = np.tile(np.round(image) / 255, (1, 3, 1, 1)).astype(np.float32)
    [given] = session.run(None, {"pixels": pixels, "variables": np.float32([[np.nan, 0]])})
    assert given[0] == pytest.approx(probabilities(table, result.classes)[7], abs=2e-3)


def test_replacing_the_test_cases_variables_leaves_the_model_unchanged(run, tmp_path):
    data = write_scans(tmp_path / "data", (12, 12))

    def model(age, ward):
        table = write_table(
            data,
            split=lambda n: "test" if n % 12 < 4 else "train",
            age=lambda n: age if n % 12 < 4 else 40 + n,
            ward=lambda n: ward if n % 12 < 4 else "AB"[n % 2],
        )
        return digests(run({"data.variables": ["age", "ward"]}, table).folder / "model")

    assert model(50, "A") == model("", "C") == model(900, "B")


@pytest.mark.parametrize("classifier", ["kernel_ridge", "logistic", "gaussian_svm"])
def test_a_variable_of_pure_noise_costs_no_more_than_noise(run, tmp_path, classifier):
    table = write_table(write_scans(tmp_path / "data", (40, 40)), noise=lambda n: NOISE[n])
    result = run({"data.variables": "noise", "classifier": classifier}, table)
    assert result.results["variants"]["images_only"]["difference"]["auc"]["value"] < 0.03


def test_a_mistyped_variable_is_refused_before_any_work(run, tmp_path, built):
    table = write_table(write_scans(tmp_path / "data", (6, 6)), age=lambda n: n or "fourty")
    with pytest.raises(AutomedError, match=r'"fourty" for normal/.* is no number'):
        run({"data.variables": "age"}, table)
    with pytest.raises(AutomedError, match='Did you mean "age"'):
        run({"data.variables": "aeg"}, table)
    assert "features" not in built()


def with_cells(*cells):
    samples = [Sample("a.png", Path("a.png"), columns={"x": cell}) for cell in cells]
    return [Case(path="a.png", samples=(each,), digests=("",), rows=(0,)) for each in samples]


def test_a_category_stays_one_in_a_fold_that_has_few_of_its_words():
    cases = with_cells(*"11223344", "X", "X", "X")
    assert Variable.fit("x", cases[:-1]).categories == ["1", "2", "3", "4", "x"]


@pytest.mark.parametrize(("other", "meant"), [("3,1", 3.125), ("1,234.5", 3125)])
def test_one_case_alone_reads_its_comma_as_the_training_cases_did(other, meant):
    cases = with_cells("3,125", other)
    assert Variable.fit("x", cases).codes(cases[:1]) == [meant]


def test_a_doubtful_comma_is_refused_if_the_training_cases_had_none():
    with pytest.raises(AutomedError, match="may have a decimal comma"):
        Variable.fit("x", with_cells("3.1", "2.5")).codes(with_cells("3,125"))


def test_a_scale_with_lettered_steps_is_one_of_categories(tmp_path):
    samples = [
        Sample(str(n), tmp_path, columns={"b": c})
        for n, c in enumerate([*"2355" * 5, *["4a", "4B"] * 2])
    ]
    cases = [Case(each.path, (each,), ("",), (0,)) for each in samples]
    check_variable("b", cases)
    assert Variable.fit("b", cases).categories == ["2", "3", "4a", "4b", "5"]
