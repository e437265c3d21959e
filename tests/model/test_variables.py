"""Clinical variables beside the images."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import automed
from automed import AutomedError
from scans import ROOT, TINY, digests, probabilities, save, scan, write_scans, write_table
from stored_studies import FORMAT_2, VARIABLES
from studies import write_study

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


@pytest.mark.parametrize("classifier", ["kernel_ridge", "fine_knn"])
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


def test_a_category_of_the_test_cases_alone_is_scored_reported_and_not_stored(run, tmp_path):
    table = write_table(
        write_scans(tmp_path / "data", (12, 12)),
        split=lambda n: "test" if n % 12 < 4 else "train",
        ward=lambda n: {0: "Attic", 5: "Cellar"}.get(n, "AB"[n % 2]),
    )
    result = run({"data.variables": "ward"}, table)
    [finding] = (each for each in result.findings if each.kind == "unseen_category")
    assert (result.test["n"], len(finding.files)) == (8, 1)
    attic, cellar = automed.load(result.folder).predict(table)["error"].drop_null().to_pylist()
    assert '"Attic"' in attic
    assert 'known from training: "a", "b". Use' in cellar


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A model of three variables and of labels in mm, and new cases with the clean answers."""
    folder = tmp_path_factory.mktemp("clinic")

    def study(name, **options):
        in_mm = lambda labels: [f"{label} mm" for label in labels]  # noqa: E731
        file = write_study(folder / name, "regression", relabel=in_mm, **options, **VARIABLES)
        table = pd.read_csv(file, sep=";", dtype=str, keep_default_na=False)
        return table.assign(path=[folder / name / path for path in table.path])

    settings = {"classifier": "kernel_ridge", "train.epochs": 0, "data.variables": list(VARIABLES)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOMED_CACHE", str(folder / "cache"))
        model = automed.load(automed.run(TINY, study("own"), out=folder / "run", set=settings))
    new = study("new", count=8, seed=1)
    return model, new, model.predict(new)["predicted"].to_pylist()


def in_cm(column):
    return column.str.replace(r"([\d.]+) mm", lambda n: f"{float(n[1]) / 10:g} cm", regex=True)


def test_other_spellings_and_units_give_the_clean_tables_predictions(clinic):
    model, new, clean = clinic
    respelt = new.assign(
        smoker=new.smoker.replace({"Yes": "1", "No": "FALSE"}),
        birads="BI-RADS " + new.birads.replace({"5": "5.0"}),
        size=in_cm(new["size"]),
    )
    headed = new.assign(size=in_cm(new["size"]).str.removesuffix(" cm"))
    for table in (respelt, headed.rename(columns={"size": "Size (cm)"})):
        assert model.predict(table)["predicted"].to_pylist() == clean


def test_a_value_that_cannot_be_read_is_an_error_for_its_case_alone(clinic, tmp_path):
    model, new, clean = clinic
    new = new.copy()
    new.loc[0, "smoker"], new.loc[1, "size"], new.loc[2, "size"] = "former", "3 kg", "1e39"
    table = model.predict(new)
    assert table["predicted"].to_pylist() == pytest.approx([None] * 3 + clean[3:])
    causes = ['known from training: "no", "yes"', "cannot be converted to mm", "too large"]
    errors = table["error"].to_pylist()
    assert all(cause in error for cause, error in zip(causes, errors, strict=False))
    assert [each.error for each in automed.explain(model, new[:4])] == errors[:4]
    with pytest.raises(AutomedError, match=r"(?s)have a variable.*former.*data.skip_unreadable"):
        automed.evaluate(model, new, out=tmp_path / "e")
    rest = automed.evaluate(model, new, out=tmp_path / "e", set={"data.skip_unreadable": True})
    assert rest.predictions["predicted"].to_pylist() == pytest.approx(clean[3:])
    assert rest.results["data"]["excluded"] == {"for an unreadable variable": 3}


def test_labels_are_evaluated_in_the_models_unit(clinic, tmp_path):
    model, new, _ = clinic
    assert model.rule == "The estimate is in mm."
    expected = [float(label.removesuffix(" mm")) for label in new.label]
    headed = new.drop(columns="label").assign(length_cm=in_cm(new.label).str.removesuffix(" cm"))
    for name, table in {"label": new.assign(label=in_cm(new.label)), "length_cm": headed}.items():
        result = automed.evaluate(
            model, table, out=tmp_path / name, set={"data.label_column": name}
        )
        assert result.predictions["label"].to_pylist() == expected
    with pytest.raises(AutomedError, match="cannot be converted to mm"):
        automed.evaluate(model, new.assign(label=new.label.str.replace("mm", "g")))


def test_a_model_that_recorded_no_unit_or_spelling_is_as_careful(tmp_path):
    file = FORMAT_2["fit_regression"](tmp_path)
    model = automed.load(ROOT / "tests/stored/format_2/fit_regression")
    new = pd.read_csv(file, sep=";", dtype=str, keep_default_na=False)[:4]
    new["path"] = [tmp_path / path for path in new.path]
    respelt = new.assign(smoker=new.smoker.str[:1], birads="BI-RADS " + new.birads)
    assert model.predict(respelt) == model.predict(new)
    assert model.predict(new.assign(smoker="former"))["error"].null_count == 0
    [error] = model.predict(new[:1].assign(size="4 cm"))["error"].to_pylist()
    assert "another unit" in error
