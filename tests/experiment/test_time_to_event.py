"""A time to an event, through the whole engine."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import automed
from automed import AutomedError
from studies import write_follow_up

SMALL = {"backbone.blocks": [1], "backbone.size": 16}


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    return write_follow_up(tmp_path_factory.mktemp("followed"))


@pytest.mark.figures
def test_it_is_learnt_reported_predicted_and_exported(run, followed, tmp_path):
    result = run(SMALL | {"evaluation.horizons": [24, 12]}, followed)
    assert result.results["task"] == "survival"
    assert result.test["c_index"]["value"] > 0.65
    assert [each["time"] for each in result.test["horizons"]] == [12, 24]
    assert "at risk" in (result.folder / "figures" / "kaplan_meier.svg").read_text("utf-8")
    assert "Cox regression with a ridge penalty" in (result.folder / "report.html").read_text(
        "utf-8"
    )

    model, names = automed.load(result), ["risk", "event_free_12", "event_free_24"]
    files = [followed.parent / path for path in result.predictions["path"].to_pylist()]
    tested, said = (
        np.column_stack([table[name] for name in names])
        for table in (result.predictions, model.predict(files))
    )
    assert said == pytest.approx(tested, rel=1e-3, abs=1e-4)
    assert (said[:, 2] < said[:, 1]).all()
    assert (np.diff(said[said[:, 0].argsort(), 1]) <= 0).all()
    sooner = model.predict(files, set={"evaluation.horizons": 3})["event_free_3"].to_numpy()
    assert (sooner > said[:, 1]).all()
    with pytest.raises(AutomedError, match="followed for longer than"):
        model.predict(files, set={"evaluation.horizons": 365})

    model.export(tmp_path / "model.onnx")
    small = np.round([Image.open(f).convert("F").resize((16, 16), Image.BICUBIC) for f in files])
    pixels = (small / 255)[:, None].repeat(3, axis=1).astype(np.float32)
    [given] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})
    assert given == pytest.approx(tested, abs=0.05)


def test_variables_add_to_the_images_and_the_manifest_gives_the_same_run(run, followed):
    settings = SMALL | {"data.variables": ["stage"], "split.test": "kfold", "split.outer_folds": 3}
    result = run(settings, followed)
    alone = [each["test"]["c_index"]["value"] for each in result.results["variants"].values()]
    assert result.test["c_index"]["value"] > max(alone) > min(alone) > 0.55
    again = run(settings, result.folder / "manifest.csv")
    assert again.predictions == result.predictions
    assert automed.compare(result, again).differences[0]["c_index"]["value"] == 0


def test_images_that_say_nothing_score_by_chance(run, tmp_path):
    data = write_follow_up(tmp_path / "noise", 150, shuffled=True)
    result = run(SMALL | {"split.test": "kfold", "split.outer_folds": 3}, data)
    assert result.test["c_index"]["value"] == pytest.approx(0.5, abs=0.09)


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "patches", "backbone.blocks": [1, 1], "backbone.size": 32},
        {"selector": {"use": "mrmr", "keep": 3}},
        {"train.epochs": 8, "classifier": "softmax", "train.batch": 8},
        {"optimizer": {"use": "random", "trials": 2, "space": {"backbone.size": [16, 24]}}},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_the_other_parts_mix_with_it(run, followed, settings):
    assert run(SMALL | settings, followed).test["c_index"]["value"] > 0.6


def test_another_hospital_may_have_other_headings_and_units(run, followed, tmp_path):
    model, table = run(SMALL, followed), write_follow_up(tmp_path / "other", 30, seed=1)
    own = automed.evaluate(model, table, out=tmp_path / "months")
    rows = [line.split(",") for line in table.read_text().splitlines()[1:]]
    lines = [f"{r[0]},{r[1]},{float(r[3]) / 12},{int(r[4] == 'dead')}" for r in rows]
    table.write_text("\n".join(["path,patient,OS_years,OS_event", *lines]))
    assert automed.evaluate(model, table, out=tmp_path / "years").predictions == own.predictions


def test_cox_regression_and_horizons_are_refused_for_classes(run):
    with pytest.raises(AutomedError, match="models a time to an event"):
        run({"classifier": "cox"})
    with pytest.raises(AutomedError, match="horizons does not apply"):
        run({"evaluation.horizons": [12]})


def test_the_codes_of_events_are_not_forced_on_a_hospital_with_others(run, tmp_path):
    home, away = (write_follow_up(tmp_path / str(seed), 60, seed=seed) for seed in (0, 1))
    home.write_text(home.read_text().replace("dead", "2").replace("alive", "1"))
    model = run(SMALL | {"data.labels": {"2": "event", "*": "censored"}}, home)
    result = automed.evaluate(model, away, out=tmp_path / "away")
    assert result.test["events"] == away.read_text().count("dead")
