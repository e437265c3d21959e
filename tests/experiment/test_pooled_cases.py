"""Cases of several images, from a study's folder to a saved model's predictions."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import automed
from automed.cohort.cases import Case
from automed.errors import AutomedError
from automed.experiment.prediction import _batches
from automed.ingest.manifest import Sample
from hospital import SLICES, write_hospital
from scans import ROOT, anatomy, save, scan, write_scans
from studies import TASKS, write_study


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return write_hospital(tmp_path_factory.mktemp("hospital"), 20, masks=True)


def chances(table, folder=None):
    paths = table["path"].to_pylist()
    names = [Path(path).relative_to(folder).as_posix() if folder else path for path in paths]
    return dict(zip(names, table["tumour"].to_pylist(), strict=True))


def assert_repeats(result, table, folder):
    """That `predict` said of the run's test cases what the run did."""
    own, new = chances(result.predictions), chances(table, folder)
    assert {path: new[path] for path in own} == pytest.approx(own, abs=1e-4)


def write_clips(folder, names=(0, 1, 2), seed=0):
    """A folder of three frames for each patient, of which one shows any tumour."""
    rng, rows = np.random.default_rng(seed), ["patient,label"]
    for number in range(16):
        for frame, name in enumerate(names):
            save(scan(rng, number % 2 and not frame), folder / f"p{number:02}/frame{name}.png")
        rows.append(f"p{number:02},{('normal', 'tumour')[number % 2]}")
    (folder / "sheet.csv").write_text("\n".join(rows))
    return folder


def test_a_model_of_series_gives_the_same_verdicts_on_nifti(run, hospital, tmp_path):
    result = run({"pooling": "max", "data.where.SeriesDescription": "axial"}, hospital)
    assert result.splits.num_rows == 20 * SLICES
    assert set(result.splits["case"].to_pylist()) == {f"P0{n:02}/Axial" for n in range(20)}
    model, converted = automed.load(result.folder), write_hospital(tmp_path / "nii", 20, nifti=True)
    from_dicom = model.predict(hospital)
    assert_repeats(result, from_dicom, hospital)
    from_nifti = model.predict(converted)["tumour"].to_pylist()
    assert from_nifti == pytest.approx(from_dicom["tumour"].to_pylist(), abs=1e-4)
    reverse = run({"pooling": "max"}, converted)
    from_series = automed.load(reverse.folder).predict(hospital)["tumour"].to_pylist()
    assert from_series == pytest.approx(from_nifti, abs=1e-4)
    assert model.predict(sorted(hospital.glob("P001/Axial/*"))).num_rows == 1

    other = write_hospital(tmp_path / "other", 4, seed=1, series=("Axial", "Bone"))
    assert (
        automed.evaluate(result.folder, other, out=tmp_path / "e").results["data"]["images"] == 24
    )
    min(other.glob("P100/Axial/*")).write_bytes(b"")
    errors = model.predict(other)["error"].to_pylist()
    assert [error is not None for error in errors] == [True, False, False, False]


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling.use": "max", "pooling.of": "features"},
        {"pooling.use": "max", "pooling.of": "scores"},
        {"pooling.use": "max", "pooling.of": "features", "train.epochs": 2},
    ],
    ids=["features", "scores", "fine-tuning"],
)
def test_pooling_finds_a_lesion_in_few_slices(run, hospital, settings):
    result = run(settings, hospital)
    assert result.test["auc"]["value"] > 0.85
    assert_repeats(result, automed.load(result.folder).predict(hospital), hospital)


def test_shuffling_a_cases_files_changes_nothing_and_no_fold_divides_one(run, tmp_path):
    settings = {"split.test": "kfold", "split.outer_folds": 2, "pooling": "top_k"}
    first = run(settings, write_clips(tmp_path / "a"))
    second = run(settings, write_clips(tmp_path / "b", names=(2, 0, 1)))
    assert first.predictions == second.predictions
    folds = {(row["path"].split("/")[0], row["fold"]) for row in first.splits.to_pylist()}
    assert len(folds) == first.test["n"] == 16

    model = automed.load(first.folder)
    by_sheet = model.predict(tmp_path / "a")
    (tmp_path / "a/sheet.csv").unlink()
    assert model.predict(tmp_path / "a") == by_sheet
    assert by_sheet.num_rows == 16
    flat = write_scans(tmp_path / "flat", (12, 12))
    with pytest.raises(AutomedError, match=r'belong together.*data\.case = "image"'):
        model.predict(flat)
    assert model.predict(flat, set={"data.case": "image"}).num_rows == 24


def test_named_views_with_one_missing_reach_predict_and_onnx(run, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    rng, rows, study = np.random.default_rng(0), ["t1,t2,label,age"], tmp_path / "study"
    for n in range(24):
        t1 = save(anatomy(rng), study / f"{n}/t1.png").relative_to(study).as_posix()
        t2 = save(scan(rng, n % 2), study / f"{n}/t2.png").relative_to(study).as_posix()
        rows.append(f"{t1 * (n % 5 > 0)},{t2},{('normal', 'tumour')[n % 2]},{30 + n % 7}")
    (study / "labels.csv").write_text("\n".join(rows))
    result = run({"data.path_column": ["t1", "t2"]}, study)
    model = automed.load(result.folder)
    answers = chances(model.predict(study), study)
    assert_repeats(result, model.predict(study / "labels.csv"), study)
    assert len(answers) == 24
    with pytest.raises(AutomedError, match='views "t1", "t2"'):
        model.predict(study / "1")

    def pixels(file):
        rendered = automed.imaging.rendering.Rendered([automed.read_image(study / file)], "PNG")
        [image] = model.model.pixels(rendered)
        return np.repeat(image.transpose(0, 3, 1, 2), 3, axis=1).astype("f4") / 255

    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = {"pixels_t1": pixels("1/t1.png"), "pixels_t2": pixels("1/t2.png")}
    assert session.run(None, inputs)[0][0, 1] == pytest.approx(answers["1"], abs=1e-3)
    inputs = {"pixels_t1": pixels("5/t1.png")[:0], "pixels_t2": pixels("5/t2.png")}
    assert session.run(None, inputs)[0][0, 1] == pytest.approx(answers["5/t2.png"], abs=1e-3)


def test_a_model_asks_for_its_masks_and_variables_and_holds_no_id(run, hospital, tmp_path):
    result = run({"preprocess.crop": "mask", "data.variables": ["age", "sex"]}, hospital)
    model = automed.load(result.folder)
    assert_repeats(result, model.predict(hospital), hospital)
    assert "P00" not in json.dumps(model.saved.description)

    new = shutil.copytree(hospital, tmp_path / "new")
    sheet = (new / "patients.csv").read_text().splitlines()
    (new / "patients.csv").write_text("\n".join(sheet[:-1]))
    assert 'no row that gives the variable "age"' in model.predict(new)["error"][-1].as_py()
    for mask in new.glob("*/mask.nii.gz"):
        mask.unlink()
    with pytest.raises(AutomedError, match="no mask was found for 20 of 20"):
        model.predict(new)
    (new / "patients.csv").unlink()
    with pytest.raises(AutomedError, match='variable "age" is needed'):
        model.predict(new)


def test_two_lesions_of_an_image_get_their_own_answers_and_one_part(run, tmp_path):
    rng, rows, study = np.random.default_rng(0), ["image,mask,label"], tmp_path / "study"
    for n in range(16):
        save(scan(rng, 1), study / f"{n}.png")
        for label, corner in (("tumour", 14), ("normal", 40)):
            mask = np.zeros((64, 64))
            mask[corner : corner + 16, corner : corner + 16] = 1
            rows.append(f"{n}.png,{save(mask, study / f'{n}_mask_{corner}.png').name},{label}")
    (study / "labels.csv").write_text("\n".join(rows))
    result = run({"preprocess.crop": "mask"}, study)
    assert result.test["auc"]["value"] > 0.9
    assert len({(row["path"], row["part"]) for row in result.splits.to_pylist()}) == 16
    model = automed.load(result.folder)
    assert_repeats(result, model.predict(study / "labels.csv"), study)
    (study / "labels.csv").unlink()
    assert_repeats(result, model.predict(study), study)


def test_a_model_of_label_columns_is_evaluated_on_columns_or_on_lists(run, tmp_path):
    def as_columns(table):
        rows = [line.split(";") for line in table.read_text().splitlines()[1:]]
        lines = [
            f"{path},{int('cyst' in n)},{int('mass' in n) or -('scar' in n)}" for path, n, _ in rows
        ]
        table.write_text("\n".join(["path,Cyst,Mass", *lines]))
        return table

    settings = {"data.label_column": ["Cyst", "Mass"], "data.labels.-1": False}
    result = run(settings, as_columns(write_study(tmp_path / "own", "multi_label")))
    other = write_study(tmp_path / "other", "multi_label", count=4, seed=1)
    by_lists = automed.evaluate(result.folder, other, out=tmp_path / "e").predictions
    assert by_lists["label"].to_pylist() == ["Cyst", "Mass", "Cyst|Mass", ""]
    by_columns = automed.evaluate(result.folder, as_columns(other), out=tmp_path / "f").predictions
    assert by_columns["label"].to_pylist() == ["Cyst", "Mass", "Cyst|Mass", "Mass?"]


def test_evaluate_reads_labels_as_the_run_did(run, tmp_path):
    labels = {"normal": "healthy", "tumour": "sick", "cyst": False}
    result = run({"data.labels": labels}, write_scans(tmp_path / "own", (12, 12, 2)))
    other = write_scans(tmp_path / "other", (4, 4), seed=1)
    tested = automed.evaluate(result.folder, other, out=tmp_path / "e")
    assert set(tested.predictions["label"].to_pylist()) == {"healthy", "sick"}
    fewer = automed.evaluate(
        result.folder, other, out=tmp_path / "f", set={"data.labels.tumour": False}
    )
    assert fewer.test["n"] == 4


@pytest.mark.parametrize("task", TASKS)
def test_evaluate_takes_the_models_task_however_few_the_labels(run, tmp_path, task):
    settings = TASKS[task] | {"classifier": "kernel_ridge"}
    result = run(settings, write_study(tmp_path / "own", task))
    other = write_study(tmp_path / "other", task, count=2, seed=1)
    tested = automed.evaluate(result.folder, other, out=tmp_path / "e")
    assert (tested.results["task"], tested.test["n"]) == (task, 2)


def test_a_format_1_model_goes_file_by_file_and_keeps_off_the_gpu(hospital, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    model = automed.load(ROOT / "tests/stored/format_1")
    assert model.predict(hospital / "P000", set={"compute.device": "cpu"}).num_rows == SLICES


def test_small_cases_are_predicted_together_and_a_volume_alone():
    def case(*names):
        return Case("", tuple(Sample(name, Path(name), "") for name in names), (), ())

    eyes, many = case("left.jpg", "right.jpg"), case(*["slice.png"] * 61)
    cases = [eyes, eyes, case("stack.tif"), eyes, many, eyes]
    assert [(each.start, each.stop) for each in _batches(cases, of_volumes=True)] == [
        (0, 2), (2, 3), (3, 5), (5, 6),
    ]  # fmt: skip
