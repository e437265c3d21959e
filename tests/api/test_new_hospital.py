"""A saved model at another hospital: the warning, and adapting it."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import automed
from automed import AutomedError
from lesions import write_discs
from scans import ROOT, TINY, digests, kinds, write_scans
from studies import TASKS, write_follow_up, write_site, write_study

SMALL = {"backbone.blocks": [1], "backbone.size": 16, "classifier": "kernel_ridge"}


def brighter(image):
    """As if every scan had half a tumour more."""
    image[14:30, 14:30] += 0.25
    return image


def inverted(image):
    return 1 - image


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    data = write_site(tmp_path_factory.mktemp("home"), (50, 50))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOMED_CACHE", str(tmp_path_factory.mktemp("cache")))
        settings = SMALL | {"data.variables": ["age"]}
        return automed.run(TINY, data, out=tmp_path_factory.mktemp("parent"), set=settings)


def warning(model, data):
    metadata = automed.load(model).predict(data).schema.metadata or {}
    return metadata.get(b"shift", b"").decode()


def balanced_accuracy(model, data, out):
    return automed.evaluate(model, data, out=out).test["balanced_accuracy"]["value"]


def test_batches_from_home_get_no_warning(parent, tmp_path):
    batches = [write_site(tmp_path / str(seed), (15, 15), seed) for seed in range(1, 9)]
    assert not any(warning(parent, each) for each in batches)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"look": inverted}, "how the images look"),
        ({"side": 128}, "their size (about 128 pixels across, against 64)"),
        ({"counts": (1, 29)}, 'the share of calls of "tumour"'),
    ],
)
def test_the_warning_says_what_differs(parent, tmp_path, cli, change, named):
    data = write_site(tmp_path / "away", **{"counts": (15, 15), "seed": 1} | change)
    assert named in cli("predict", parent.folder, data).stderr
    assert named in repr(automed.evaluate(parent, data, out=tmp_path / "evaluation"))


def test_only_an_evaluation_advises_adapting(parent, tmp_path):
    data = write_site(tmp_path / "away", (15, 15), 1, side=128)
    for function, advises in ((automed.evaluate, True), (automed.adapt, False)):
        findings = function(parent, data, out=tmp_path / function.__name__).findings
        [message] = (each.message for each in findings if each.kind == "shift")
        assert ("automed adapt" in message) == advises


def test_the_warning_names_a_variable_but_not_for_a_few_cases(parent, tmp_path):
    table = write_site(tmp_path / "older", (15, 15), 1) / "labels.csv"
    head, *rows = table.read_text().splitlines()
    older = [f"{row[:-2]}{int(row[-2:]) + 20}" for row in rows]
    table.write_text("\n".join([head, *older]))
    assert 'in the variable "age" (a mean of 7' in warning(parent, table)
    table.write_text("\n".join([head, *older[:5]]))
    assert not warning(parent, table)


def test_the_warning_names_a_new_scanner(run, tmp_path, write_dicom):
    def export(name, maker, seed):
        rng = np.random.default_rng(seed)
        for n in range(24):
            pixels = rng.integers(0, 120 + 100 * (n % 2), (32, 32), dtype=np.uint8)
            file = tmp_path / name / "ab"[n % 2] / f"{n}.dcm"
            write_dicom(file, pixels, Manufacturer=maker, PatientID=f"{seed}x{n}")
        return tmp_path / name

    model = run(SMALL, export("home", "Acme", 0))
    assert "their scanner (Zenith)" in warning(model, export("away", "Zenith", 1))
    assert "scanner" not in warning(model, export("same", "Acme", 2))


@pytest.mark.parametrize(("look", "way"), [(brighter, None), (inverted, "refitted")])
def test_adapting_mends_a_shift_for_new_patients(parent, tmp_path, cli, look, way):
    local, later = (write_site(tmp_path / str(seed), seed=seed, look=look) for seed in (1, 2))
    stored = digests(parent.folder / "model")
    assert "before" in cli("adapt", parent.folder, local, "--out", tmp_path / "new").stdout
    result = automed.Result(tmp_path / "new")
    before = result.results["variants"]["before"]["test"]["balanced_accuracy"]["value"]
    assert before == pytest.approx(balanced_accuracy(parent, local, tmp_path / "a"))
    assert result.test["balanced_accuracy"]["value"] > before + 0.2
    assert balanced_accuracy(result, later, tmp_path / "b") > 0.85
    assert result.results["adaptation"]["way"] == way or not way
    assert result.results["parent"]["name"] == parent.folder.name
    assert str(tmp_path.parent) not in (result.folder / "model" / "model.json").read_text()
    assert digests(parent.folder / "model") == stored
    assert not warning(result, later)
    with pytest.raises(AutomedError, match="trained on all"):
        automed.evaluate(result, local, out=tmp_path / "c")


@pytest.mark.figures
def test_an_adapted_model_is_exported_explained_and_adapted_again(parent, tmp_path):
    local = write_site(tmp_path / "local", seed=1, look=inverted)
    result = automed.adapt(parent, local, out=tmp_path / "new")
    assert "It was then adapted" in (result.folder / "report.html").read_text("utf-8")
    assert automed.load(result).export(tmp_path / "model.onnx") < 1e-3
    third = write_site(tmp_path / "third", seed=2, look=brighter)
    again = automed.adapt(result, third, out=tmp_path / "again")
    assert again.results["parent"]["name"] == "new"
    later = write_site(tmp_path / "later", (8, 8), seed=3, look=brighter)
    assert balanced_accuracy(again, later, tmp_path / "evaluation") > 0.8
    assert all(each.heat.any() for each in automed.explain(again, later)[:2])


def test_where_nothing_has_shifted_the_answers_stay(parent, tmp_path):
    result = automed.adapt(parent, write_site(tmp_path / "same", seed=1), out=tmp_path / "new")
    later = write_site(tmp_path / "later", (8, 8), seed=2)
    old, new = (automed.load(each).predict(later)["predicted"] for each in (parent, result))
    assert new == old
    assert "shift" not in kinds(result)


def test_the_scores_of_an_adaptation_are_of_cases_that_it_never_saw(parent, tmp_path):
    noise = write_site(tmp_path / "noise", (40, 40), look=lambda image: image[32:].repeat(2, 0))
    result = automed.adapt(parent, noise, out=tmp_path / "new")
    assert result.test["balanced_accuracy"]["value"] < 0.63


def test_too_few_cases_of_a_class_are_refused(parent, tmp_path):
    with pytest.raises(AutomedError, match='class "tumour" has too few local patients'):
        automed.adapt(parent, write_site(tmp_path / "few", (20, 2), 1), out=tmp_path / "new")


@pytest.mark.parametrize(
    ("task", "relabel", "metric"),
    [
        ("regression", lambda label: f"{float(label) + 60:.1f}", "mae"),
        ("ordinal", {"none": "mild", "mild": "none", "severe": "severe"}.get, "mae"),
        ("multi_label", lambda label: "cyst|scar" if label == "mass" else label, "auc"),
    ],
)
def test_it_serves_the_other_tasks(run, tmp_path, task, relabel, metric):
    model = run(SMALL | TASKS[task], write_study(tmp_path / "home", task))
    local = write_study(tmp_path / "away", task, 60, 1, lambda labels: map(relabel, labels))
    result = automed.adapt(model, local, out=tmp_path / "new")
    change = result.results["variants"]["before"]["difference"][metric]["value"]
    assert change > 0 if metric == "mae" else change < 0
    assert len(automed.load(result).predict(local.parent / "scan000.png")) == 1


def test_it_serves_a_time_to_an_event(run, tmp_path):
    model = run(SMALL | {"evaluation.horizons": 12}, write_follow_up(tmp_path / "home"))
    local = write_follow_up(tmp_path / "away", 60, seed=1, pace=6)
    results = automed.adapt(model, local, out=tmp_path / "new").results
    before, after = (
        each["test"]["horizons"][0]["observed_to_expected"]["value"]
        for each in (results["variants"]["before"], results)
    )
    assert before > 1.3
    assert after == pytest.approx(1, abs=0.15)


def test_it_serves_outlines(run, tmp_path):
    model = run(
        {"decoder": {"use": "unet", "width": 8, "steps": 40}}, write_discs(tmp_path / "home")
    )
    local = write_discs(tmp_path / "away", seed=1)
    for file in (each for each in local.rglob("*.png") if "mask" in str(each.relative_to(local))):
        Image.open(file).filter(ImageFilter.MaxFilter(5)).save(file)  # a more generous hand
    result = automed.adapt(model, local, out=tmp_path / "new")
    assert result.results["variants"]["before"]["difference"]["dice"]["value"] < -0.02
    old, new = (automed.load(each).predict(local)["size"].to_numpy() for each in (model, result))
    assert new.sum() > old.sum()


@pytest.mark.parametrize("stored", ["format_1", "format_2/fit_classes"])
def test_a_model_of_an_earlier_release_is_adapted(stored, tmp_path):
    old, counts = ROOT / "tests" / "stored" / stored, (20, 20, 20)[: 2 + ("2" in stored)]
    local, later = (write_scans(tmp_path / str(seed), counts, seed=seed) for seed in (7, 8))
    for file in tmp_path.rglob("*.png"):
        ImageOps.invert(Image.open(file)).save(file)
    result = automed.adapt(old, local, out=tmp_path / "new")
    before, after = (balanced_accuracy(m, later, tmp_path / str(id(m))) for m in (old, result))
    assert after > before + 0.15
    assert json.loads((result.folder / "model" / "model.json").read_text())["format"] == 3


def test_a_new_sensitivity_is_aimed_at_and_kept(parent, tmp_path):
    local, wanted = write_site(tmp_path / "same", seed=1), {"evaluation.sensitivity": 0.9}
    result = automed.adapt(parent, local, out=tmp_path / "new", set=wanted)
    assert result.results["adaptation"]["way"] != "unchanged"
    assert automed.load(result).model.about["decisions"]["sensitivity"] == 0.9


def test_an_adapted_model_keeps_the_horizons_that_the_local_cases_reach(run, tmp_path):
    model = run(SMALL | {"evaluation.horizons": [2, 40]}, write_follow_up(tmp_path / "home"))
    local = write_follow_up(tmp_path / "away", 60, seed=1, pace=20)
    result = automed.adapt(model, local, out=tmp_path / "new")
    assert [each["time"] for each in result.test["horizons"]] == [2]
    assert "Brier score at 2" in str(result)


def test_a_batch_of_which_half_is_foreign_gets_the_warning(parent, tmp_path):
    table = write_site(tmp_path / "mixed", seed=1)
    for file in sorted(table.parent.rglob("*.png"))[::2]:
        ImageOps.invert(Image.open(file)).save(file)
    assert b"how the images look" in automed.load(parent).predict(table).schema.metadata[b"shift"]
