"""Tables and images in memory give what the same images give in files."""

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from PIL import Image

import automed
from automed.api.inputs import as_source
from automed.imaging.reading import read_sample
from automed.ingest import make_manifest
from automed.recipe.data import Data, Preprocess
from scans import TINY, probabilities, write_scans

FROZEN = {"train.epochs": 0}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = write_scans(tmp_path_factory.mktemp("study"), (12, 12))
    files = sorted(folder.rglob("*.png"))
    rows = [(file, file.parent.name, f"p{n // 2}") for n, file in enumerate(files)]
    frame = pd.DataFrame(rows, columns=["image", "label", "patient"], index=range(100, 52, -2))
    frame.to_csv(folder / "labels.csv", index=False)
    return folder, frame


@pytest.fixture(scope="module")
def on_files(study, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOMED_CACHE", str(tmp_path_factory.mktemp("cache")))
        out = tmp_path_factory.mktemp("run")
        return automed.run(TINY, study[0] / "labels.csv", out=out, set=FROZEN)


def pixels(file):
    return np.asarray(Image.open(file))


def with_images(frame, make):
    return frame.assign(image=pd.Series([make(f) for f in frame.image], frame.index, dtype=object))


def in_arrow(frame, images):
    return pa.table({"image": images, "label": list(frame.label), "patient": list(frame.patient)})


def read(table, **settings):
    """Each sample of a table, with its views."""
    with as_source(table) as source:
        samples = make_manifest(Data(source=source, **settings)).samples
        return [(each, np.array(list(read_sample(each, Preprocess()).slices))) for each in samples]


FORMS = {
    "Path": lambda frame: frame,
    "str": lambda frame: frame.astype("string"),
    "PIL": lambda frame: with_images(frame, Image.open),
    "uint8": lambda frame: with_images(frame, pixels),
    "float": lambda frame: with_images(frame, lambda file: pixels(file) / 255),
    "tensor": lambda frame: with_images(frame, lambda file: torch.tensor(pixels(file))[None]),
    "channels first": lambda frame: with_images(frame, lambda f: np.stack([pixels(f)] * 3)),
    "struct": lambda frame: in_arrow(
        frame, [{"bytes": file.read_bytes(), "path": file.name} for file in frame.image]
    ),
    "struct of paths": lambda frame: in_arrow(
        frame, [{"bytes": None, "path": str(file)} for file in frame.image]
    ),
    "binary": lambda frame: in_arrow(frame, [file.read_bytes() for file in frame.image]),
    "lists": lambda frame: in_arrow(frame, [pixels(file).tolist() for file in frame.image]),
    "lists in pandas": lambda frame: FORMS["lists"](frame).to_pandas(),
    "Arrow in pandas": lambda frame: FORMS["lists"](frame).to_pandas(types_mapper=pd.ArrowDtype),
    "fixed tensors": lambda frame: in_arrow(
        frame, pa.FixedShapeTensorArray.from_numpy_ndarray(np.stack([*map(pixels, frame.image)]))
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_table_predicts_as_its_files_do(form, study, on_files):
    frame, model = study[1].iloc[[20, 3, 12]], automed.load(on_files)
    expected, given = model.predict(list(frame.image)), model.predict(FORMS[form](frame))
    np.testing.assert_allclose(
        probabilities(given, model.classes), probabilities(expected, model.classes), atol=1e-4
    )


@pytest.mark.parametrize("form", ["Path", "uint8", "struct"])
def test_a_run_on_a_table_is_the_run_on_its_files(form, study, on_files, run, cache):
    result = run(FROZEN, FORMS[form](study[1]))
    assert result.splits["part"] == on_files.splits["part"]
    assert result.predictions.drop(["path"]) == on_files.predictions.drop(["path"])
    assert not list(cache.glob(".automed-*"))
    with pytest.raises(automed.AutomedError, match="table in memory"):
        run(data=None, recipe=result.folder / "recipe.toml")


def test_audit_and_evaluate_take_tables(study, on_files, tmp_path):
    found = automed.audit(FORMS["PIL"](study[1]))
    assert (found.counts, found.patients) == ({"normal": 12, "tumour": 12}, 12)
    result = automed.evaluate(on_files, FORMS["uint8"](study[1]), out=tmp_path / "out")
    assert result.test["n"] == on_files.test["n"]  # it knows its training images as arrays too
    assert result.test["auc"]["value"] == on_files.test["auc"]["value"]


def test_predictions_name_rows_as_the_table_does(study, on_files, monkeypatch):
    (folder, frame), model = study, automed.load(on_files)
    frame = frame.iloc[[20, 3]]
    monkeypatch.chdir(folder / "normal")
    relative = [f"../tumour/{frame.image.iloc[0].name}", frame.image.iloc[1].name]
    arrays = FORMS["uint8"](frame)
    for table, names in [
        (frame, list(map(str, frame.image))),
        (frame.assign(image=relative), relative),
        (arrays, ["60", "94"]),
        (arrays.image, ["60", "94"]),
        (arrays.set_axis([7, 7]), ["0", "1"]),
        (arrays.set_axis(["b", "a"]), ["b", "a"]),
        (arrays.assign(file=["x.png", "y.png"]), ["x.png", "y.png"]),
        (arrays.assign(file=["a/../../x", "y"]), ["60", "94"]),
    ]:
        assert model.predict(table)["path"].to_pylist() == names


def test_images_alone_predict_in_their_order(study, on_files):
    files, model = list(study[1].image.iloc[[20, 3, 12]]), automed.load(on_files)
    expected, stack = model.predict(files)["tumour"].to_numpy(), np.stack([*map(pixels, files)])
    for given, rows in [
        ([stack[0]], [0]),
        ([Image.open(files[1])], [1]),
        ([np.dstack([stack[2]] * 3)], [2]),
        ([stack[:2]], [0, 1]),
        ([stack[..., None]], [0, 1, 2]),
        ([torch.tensor(stack)[:, None].expand(-1, 3, -1, -1) / 255], [0, 1, 2]),
        ([map(Image.open, files)], [0, 1, 2]),
        ([stack[0], files[1], [stack[2], stack[0]]], [0, 1, 2, 0]),
    ]:
        np.testing.assert_allclose(model.predict(*given)["tumour"], expected[rows], atol=1e-4)


RNG = np.random.default_rng(0)
COLOUR = RNG.integers(0, 256, (10, 12, 3), np.uint8)
RGBA = np.dstack([COLOUR, np.full((10, 12), 255, np.uint8)])
VOLUME = RNG.permutation(np.linspace(0, 1, 5 * 10 * 12)).reshape(5, 10, 12)
DEEP = np.linspace(0, 4000, 120).reshape(10, 12).astype(np.uint16)


def turned():
    exif, stream = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(COLOUR).save(stream, "PNG", exif=exif)
    return Image.open(stream)


@pytest.mark.parametrize(
    ("image", "shown"),
    [
        (COLOUR.transpose(2, 0, 1), [COLOUR / 255]),
        (RGBA, [COLOUR / 255]),
        (RGBA.transpose(2, 0, 1), [COLOUR / 255]),
        (RGBA / np.float32(255), [COLOUR / 255]),
        (turned(), [np.rot90(COLOUR, -1) / 255]),
        (DEEP, [DEEP / 4095]),
        (Image.fromarray(DEEP), [DEEP / 4095]),
        (Image.fromarray(VOLUME[0].astype(np.float32)), VOLUME[:1]),
        (VOLUME, VOLUME),
        (list(VOLUME), VOLUME),
        (torch.tensor(VOLUME, requires_grad=True)[None], VOLUME),
        (np.stack([COLOUR] * 5).transpose(3, 0, 1, 2), [COLOUR / 255] * 5),
    ],
)
def test_an_image_is_shown_as_its_layout_means(image, shown):
    table = pd.DataFrame({"label": ["a"]})
    table["image"] = pd.Series([None], dtype=object)
    table["image"].array[0] = image
    [(_, views)] = read(table)
    np.testing.assert_allclose(views, shown, atol=1e-5)


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        ([1, 0, 1], ["1", "0", "1"]),
        ([True, False, True], ["True", "False", "True"]),
        ([1.0, np.nan, 0.0], ["1", "0"]),
        (np.float32([0.1, 2, np.nan]), ["0.1", "2"]),
        (pd.array([1, None, 0], "Int64"), ["1", "0"]),
        (pd.array([True, None, False], "boolean"), ["True", "False"]),
        (pd.Categorical(["b", None, "a"], ["unused", "b", "a"]), ["b", "a"]),
        (["a", pd.NA, b"b"], ["a", "b"]),
        ([["b", "a"], [], ["a"]], ["a|b", "", "a"]),
        ([np.array([0, 1, 1]), None, np.array([1, 0, 0])], ["1|2", "0"]),
    ],
)
def test_labels_of_any_type_are_read_as_a_csv_would_hold_them(column, labels):
    table = pd.DataFrame({"image": list(VOLUME[:3]), "label": column})
    assert [sample.label for sample, _ in read(table, labels={"": False})] == labels


def test_a_blank_label_is_named_by_its_index():
    table = pd.DataFrame({"image": list(VOLUME[:2]), "label": ["a", None]}, index=[41, 17])
    with pytest.raises(automed.AutomedError, match="the table has a blank label for 17, in row 17"):
        read(table)


def test_an_index_may_hold_the_patients_or_the_paths(study):
    frame = study[1].iloc[10:14]
    patients = [sample.patient for sample, _ in read(frame.set_index("patient"))]
    assert patients == ["p5", "p5", "p6", "p6"]
    by_path = frame.set_index("image").rename_axis(None)
    assert [sample.file for sample, _ in read(by_path)] == list(frame.image)


def test_a_row_may_hold_several_images_and_a_mask():
    table = pd.DataFrame({"left": [*VOLUME[:2]], "right": [*VOLUME[2:4]], "label": ["a", "b"]})
    samples = [sample for sample, _ in read(table)]
    assert [sample.path for sample in samples] == ["0/left", "0/right", "1/left", "1/right"]
    assert samples[0].case == samples[1].case != samples[2].case
    mask = np.zeros((10, 12), bool)
    mask[2:6, 3:7] = True
    with as_source(table.drop(columns="right").assign(mask=[mask, mask])) as source:
        first, _ = make_manifest(Data(source=source), crops=True).samples
        [view] = read_sample(first, Preprocess(crop="mask", margin=0)).slices
    np.testing.assert_allclose(view, VOLUME[0, 2:6, 3:7], atol=1e-6)


def test_images_in_memory_lead_a_column_of_paths_unless_that_is_named(study):
    table = study[1].iloc[11:13].rename(columns={"image": "path"}).assign(pixels=[*VOLUME[:2]])
    assert read(table)[0][1].shape == (1, 10, 12)
    assert read(table, path_column="path")[0][1].shape == (1, 64, 64)


@pytest.mark.parametrize(
    "given", [None, 7, {"path": ["a.png"]}, [], [3.5], np.zeros(9), np.array(1), object(), b"text"]
)
def test_anything_else_is_refused_in_words(given, on_files):
    model = automed.load(on_files)
    for call in (automed.audit, automed.fit, automed.load, automed.Result, model.predict):
        with pytest.raises(automed.AutomedError):
            call(given)
    with pytest.raises(automed.AutomedError):
        automed.run(given, "demo")
    with pytest.raises(automed.AutomedError):
        automed.evaluate(model, given)


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([], "is empty"),
        ([1.5, 2.5], "None of the images in the table"),
        ([DEEP, "lost.png"], '"lost.png" is no file'),
        ([DEEP, [DEEP, DEEP[1:]]], "Row 1 has no readable image"),
        ([DEEP, None], "blank path"),
    ],
)
def test_a_table_without_its_images_is_refused(images, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame({"image": images, "label": list("ab")[: len(images)]})
    with pytest.raises(automed.AutomedError, match=cause):
        automed.audit(table)
