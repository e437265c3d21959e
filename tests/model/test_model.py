import csv
import io
import json
import shutil

import nibabel
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import automed
from automed import AutomedError
from automed.files.storage import read_arrays, write_arrays
from components import OPTIONS
from scans import ROOT, kinds, probabilities, save, scan, write_scans

STORED = ROOT / "tests" / "stored" / "format_1"
MEAN_CLASSIFIER = """
import automed, numpy

class Prior(automed.Classifier):
    name = "prior"

    def fit(self, task):
        return automed.Fitted({"shares": numpy.bincount(task.labels) / len(task.labels)})

    def predict(self, state, features):
        return numpy.tile(state["shares"], (len(features), 1))

@automed.hookimpl
def automed_classifiers():
    return [Prior]
"""


def test_a_moved_model_gives_the_runs_predictions_with_no_cache(run, scans, tmp_path, cache):
    result = run(
        {"train.epochs": 1, "selector": {"use": "top_k", "keep": 9}, "compute.precision": "auto"}
    )
    moved = shutil.move(result.folder / "model", tmp_path / "elsewhere")
    shutil.rmtree(cache)
    paths = [scans / path for path in result.predictions["path"].to_pylist()]
    table = automed.load(moved).predict(paths)
    assert table["predicted"] == result.predictions["predicted"]
    expected = probabilities(result.predictions, result.classes)
    assert probabilities(table, result.classes) == pytest.approx(expected, abs=1e-6)
    assert not cache.exists()


def test_a_model_holds_no_pickle_no_path_and_no_patient(run, tmp_path):
    import timm
    import torch

    weights = tmp_path / "secret.pth"
    torch.save(timm.create_model("test_resnet").state_dict(), weights)
    backbone = {"use": "timm", "model": "test_resnet", "size": 32, "weights": weights}
    folder = run({"backbone": backbone, "data.patient_pattern": r"(case\w+)_"}).folder / "model"
    weights.unlink()
    assert {file.suffix for file in folder.iterdir()} == {".json", ".md", ".safetensors"}
    for file in folder.iterdir():
        assert not any(
            word in file.read_bytes() for word in (b"case0x", b"secret", bytes(tmp_path))
        )
    assert len(automed.load(folder).model.encoders) == 1


def test_a_newer_or_damaged_model_is_refused(tmp_path, scans):
    folder = shutil.copytree(STORED / "model", tmp_path / "model")
    (folder / "network_0.safetensors").write_bytes(b"cut")
    with pytest.raises(AutomedError, match="cannot be read"):
        automed.load(folder).predict(scans)
    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(AutomedError, match=r"format 99.*Upgrade"):
        automed.load(folder)


def test_a_model_names_the_plugin_that_it_lacks(run, tmp_path, scans):
    (tmp_path / "mine.py").write_text(MEAN_CLASSIFIER)
    folder = run({"plugins": [tmp_path / "mine.py"], "classifier.use": "prior"}).folder
    with pytest.raises(AutomedError, match=r'"prior" from mine\.py'):
        automed.load(folder)
    assert len(automed.load(folder, [tmp_path / "mine.py"]).predict(scans)) == 60


def test_predict_flags_strangers_and_gives_an_unreadable_file_its_error(cli, tmp_path):
    write_scans(tmp_path / "new", (10, 10), seed=5)
    save(np.indices((64, 64)).sum(axis=0) // 8 % 2, tmp_path / "new" / "stripes.png")
    (tmp_path / "new" / "broken.png").write_bytes(b"")
    result = cli("predict", STORED, tmp_path / "new")
    rows = {
        row["path"].rpartition("/")[2]: row for row in csv.DictReader(io.StringIO(result.stdout))
    }
    broken = rows.pop("broken.png")
    assert result.exit_code == 1
    assert (broken["predicted"], broken["tumour"]) == ("", "")
    assert "broken.png" in broken["error"]
    assert [name for name, row in rows.items() if row["unlike_training"] == "True"] == [
        "stripes.png"
    ]


def test_predictions_stay_text_in_a_spreadsheet_and_spare_other_files(
    run, cli, tmp_path, monkeypatch
):
    data = write_scans(tmp_path / "data", (6, 6), names=("=1+1", "@sum"))
    folder = run(data=data).folder
    monkeypatch.chdir(data)
    for _ in range(2):
        assert cli("predict", folder, "=1+1", "--out", tmp_path / "out.csv").exit_code == 0
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header[:4] == ["path", "predicted", "'=1+1", "'@sum"]
    assert all(row[0][0] == row[1][0] == "'" for row in rows)
    (tmp_path / "labels.csv").write_text("path,label\n")
    assert cli("predict", folder, ".", "--out", tmp_path / "labels.csv").exit_code == 2
    assert (tmp_path / "labels.csv").read_text() == "path,label\n"


def test_evaluate_matches_classes_by_name_and_leaves_out_training_images(run, tmp_path):
    trained = run(data=write_scans(tmp_path / "data", (20, 20, 20)))
    seen = next(
        r["path"]
        for r in trained.splits.to_pylist()
        if r["part"] == "train" and r["label"] == "tumour"
    )
    other = write_scans(tmp_path / "other", (8, 8), names=("Normal", "TUMOUR"), seed=4)
    Image.open(tmp_path / "data" / seen).resize((96, 96)).save(
        other / "TUMOUR" / "seen.jpg", quality=90
    )
    result = automed.evaluate(trained.folder, other, out=tmp_path / "out")
    [overlap] = (each for each in result.findings if each.kind == "split_overlap")
    assert overlap.files == ("TUMOUR/seen.jpg",)
    assert (result.classes, result.test["n"]) == (["cyst", "normal", "tumour"], 16)
    assert result.test["accuracy"]["value"] > 0.8
    assert "untested_class" in kinds(result)
    (other / "TUMOUR").rename(other / "tumor")
    with pytest.raises(AutomedError, match=r'no class "tumor"\. Did you mean "tumour"'):
        automed.evaluate(trained.folder, other, out=tmp_path / "refused")


@pytest.mark.parametrize("classifier", OPTIONS["classifier"])
def test_the_exported_graph_gives_the_runs_probabilities(run, tmp_path, classifier):
    data = write_scans(tmp_path / "data", (10, 10, 10))
    settings = {"classifier.use": classifier, "backbone.blocks": [1], "backbone.size": 16}
    result = run(settings | {"train.epochs": int(classifier == "softmax")}, data)
    automed.load(result.folder).export(tmp_path / "model.onnx")
    images = [
        Image.open(data / path).convert("F") for path in result.predictions["path"].to_pylist()
    ]
    small = np.round([image.resize((16, 16), Image.BICUBIC) for image in images]) / 255
    pixels = small[:, None].repeat(3, axis=1).astype(np.float32)
    [given] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})
    assert given == pytest.approx(probabilities(result.predictions, result.classes), abs=2e-3)
    assert bytes(ROOT) not in (tmp_path / "model.onnx").read_bytes()


def test_fused_backbones_of_two_sizes_export_with_their_flips(run, tmp_path):
    settings = {
        "backbone": {"use": "fused"} | OPTIONS["backbone"]["fused"],
        "preprocess.flips": True,
    }
    assert automed.load(run(settings).folder).export(tmp_path / "model.onnx") < 1e-4
    inputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_inputs()
    assert [each.name for each in inputs] == ["pixels_16", "pixels_32"]


@pytest.mark.parametrize("name", ["network_0", "classifier", "columns", "familiar"])
def test_a_model_with_a_changed_file_is_refused_by_name(run, name):
    file = run().folder / "model" / f"{name}.safetensors"
    file.write_bytes(file.read_bytes()[:-64] + bytes(range(64)))
    with pytest.raises(AutomedError, match=f"{name}.safetensors is not the file that was saved"):
        automed.load(file.parent)


def test_a_model_without_digests_gives_no_prediction_that_is_not_a_number(tmp_path, scans):
    file = shutil.copytree(STORED / "model", tmp_path / "model") / "classifier.safetensors"
    state = read_arrays(file)
    write_arrays(file, {n: a * 0 if n.endswith("scale") else a for n, a in state.items()})
    with pytest.raises(AutomedError, match="not numbers"):
        automed.load(file.parent).predict(scans)


def test_evaluate_knows_training_volumes_whatever_slices_a_search_chose(run, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        voxels = np.dstack([scan(rng, number % 2) for _ in range(16)])
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{number}.nii")
    search = {"use": "random", "trials": 1, "space": {"preprocess.slices": [2]}}
    trained = run({"optimizer": search}, tmp_path / "data")
    result = automed.evaluate(trained.folder, tmp_path / "data", out=tmp_path / "out")
    assert result.predictions["path"] == trained.predictions["path"]
