"""Outlines through the whole engine: learning, scoring, writing masks and exporting."""

import json
import shutil

import nibabel
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from pydicom import uid

import automed
from automed import AutomedError
from automed.encoders import epochs
from automed_plugins.decoders.unet import UNet
from imaging.scanned import AXIAL, write_nifti, write_series
from lesions import disc, organ, write_discs
from scans import TINY, digests, kinds

UNET = {"decoder": {"use": "unet", "width": 8, "steps": 40}}
QUICK = {"decoder": {"use": "unet", "width": 4, "steps": 2}}
PATCHES = {"decoder": {"use": "patches", "width": 16, "steps": 60, "views": 40}}


def dice(one, other):
    return 2 * np.sum(one & other) / (one.sum() + other.sum())


def shared_run(tmp_path_factory, data, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOMED_CACHE", str(tmp_path_factory.mktemp("cache")))
        return automed.run(TINY, data, out=tmp_path_factory.mktemp("run"), set=settings)


@pytest.fixture(scope="module")
def discs(tmp_path_factory):
    return write_discs(tmp_path_factory.mktemp("discs"))


@pytest.fixture(scope="module")
def of_discs(tmp_path_factory, discs):
    return shared_run(tmp_path_factory, discs, UNET | {"report.images": True})


@pytest.fixture(scope="module")
def of_organs(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("organs"), np.random.default_rng(0)
    for case in range(12):
        for kind, voxels in zip(("imagesTr", "labelsTr"), organ(rng), strict=True):
            (folder / kind).mkdir(exist_ok=True)
            write_nifti(folder / kind / f"organ_{case}.nii.gz", voxels)
    return shared_run(tmp_path_factory, folder, UNET | {"decoder.steps": 200, "decoder.members": 2})


def test_masks_without_labels_are_learnt_scored_and_shown(of_discs):
    test = of_discs.test
    assert of_discs.results["task"] == "segmentation"
    assert 0.9 < test["dice"]["low"] < test["dice"]["value"] < test["dice"]["high"]
    assert test["dice"]["value"] == pytest.approx(np.mean(of_discs.predictions["dice"]))
    assert (test["lesions_found"]["value"], test["false_alarms"]["value"]) == (1, 0)
    assert "Bland" in (of_discs.folder / "report.html").read_text("utf-8")
    assert "The median outline" in (of_discs.folder / "scans.html").read_text("utf-8")


def test_clearing_the_cache_removes_masks_decoders_and_outlines(run, discs, cache, cli):
    run(QUICK, discs)
    assert all(any((cache / step).iterdir()) for step in ("masks", "decoder", "outlines"))
    cli("cache", "--clear")
    assert not [each for each in cache.rglob("*") if each.is_file() and each.stat().st_size]


def test_predict_writes_the_very_masks_that_were_scored(of_discs, discs, tmp_path, cli):
    paths = [discs / path for path in of_discs.predictions["path"].to_pylist()]
    table = automed.load(of_discs).predict(paths, masks=tmp_path / "masks").to_pylist()
    for row, scored, path in zip(table, of_discs.predictions.to_pylist(), paths, strict=True):
        drawn, true = Image.open(row["mask"]), Image.open(discs / "masks" / path.name)
        assert drawn.size == true.size
        assert row["size"] == np.count_nonzero(drawn) and row["unit"] == "pixels"
        assert dice(np.array(drawn) > 0, np.array(true) > 0) == pytest.approx(scored["dice"])
    (tmp_path / "bad.png").write_bytes(b"cut short")
    out = ["--masks", tmp_path / "two", "--out", tmp_path / "sizes.csv"]
    cli("predict", of_discs.folder, paths[0], tmp_path / "bad.png", *out)
    [written] = (tmp_path / "two").iterdir()
    assert written.name.endswith(paths[0].name)
    assert "bad.png" in (tmp_path / "sizes.csv").read_text()
    with pytest.raises(AutomedError, match="masks"):
        automed.load(of_discs).predict(paths, masks=tmp_path / "masks")


def test_evaluate_explain_and_compare_serve_outlines(of_discs, run, discs, tmp_path):
    other = write_discs(tmp_path / "other", cases=6, seed=1)
    assert automed.evaluate(of_discs, other, out=tmp_path / "there").test["dice"]["value"] > 0.9
    pixels, mask = disc(np.random.default_rng(9))
    [shown] = automed.explain(of_discs, [pixels])
    assert shown.outline.shape == shown.picture.shape[:2]
    assert shown.outline.mean() == pytest.approx(mask.mean(), rel=0.2)
    [difference] = automed.compare(of_discs, run(QUICK, discs)).differences
    assert difference["dice"]["value"] < -0.1
    with pytest.raises(AutomedError, match="no backbone"):
        automed.embed(of_discs, [pixels])


def test_a_decoder_on_patches_learns_and_its_graph_draws_as_it_does(run, discs, tmp_path):
    result = run(PATCHES, discs)
    assert result.test["dice"]["value"] > 0.85
    automed.load(result).export(tmp_path / "model.onnx")
    pixels, _ = disc(np.random.default_rng(9), (32, 32))
    given = {"pixels": np.float32(pixels / 255)[None, None]}
    [chances] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, given)
    [row] = automed.load(result).predict([pixels], masks=tmp_path / "masks").to_pylist()
    assert dice(chances[0].argmax(axis=0) > 0, np.array(Image.open(row["mask"])) > 0) > 0.99


def test_an_empty_mask_is_a_case_and_a_missing_one_is_not(run, discs, tmp_path):
    data = shutil.copytree(discs, tmp_path / "data")
    (data / "masks/case0x0.png").unlink()
    for case in range(1, 9):
        Image.new("L", (56, 40)).save(data / f"masks/case0x{case}.png")
    result = run(QUICK | {"split.test": "kfold", "split.outer_folds": 2}, data)
    assert (result.test["n"], result.test["empty"]) == (23, 8)
    assert "no_mask" in kinds(result)
    assert len(result.results["folds"]) == 2


def test_no_test_case_shapes_the_model_and_a_manifest_gives_the_same(run, discs, tmp_path):
    data = shutil.copytree(discs, tmp_path / "data")
    first = run(QUICK, data)
    assert automed.audit(data).task == "segmentation"
    for path in first.predictions["path"].to_pylist():
        mask = data / path.replace("images", "masks")
        Image.open(mask).rotate(180).save(mask)
    again = run(QUICK, first.folder / "manifest.csv")
    assert again.predictions["path"] == first.predictions["path"]
    assert (
        digests(again.folder / "model")["decoder.safetensors"]
        == digests(first.folder / "model")["decoder.safetensors"]
    )


def test_a_stopped_training_goes_on_to_the_same_model(run, discs, tmp_path, monkeypatch):
    settings, step, steps = QUICK | {"decoder.steps": 6}, epochs.Loop.step, []
    monkeypatch.setattr("automed.encoders.decoder_training.STEPS_TO_A_ROUND", 2)
    monkeypatch.setattr(epochs, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    whole = digests(run(settings, discs).folder / "model")

    def stopping(loop, rows):
        steps.append(rows)
        if len(steps) == 5:
            raise KeyboardInterrupt
        return step(loop, rows)

    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(epochs.Loop, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        run(settings, discs)
    resumed = digests(run(settings, discs).folder / "model")
    assert (len(steps), resumed["decoder.safetensors"]) == (7, whole["decoder.safetensors"])


def test_fit_sizes_the_steps_to_its_minutes_and_best_toml_repeats_it(discs, tmp_path, monkeypatch):
    monkeypatch.setattr("automed.search.sizing.timed", lambda work, least=0: (work(), 2.0)[1])
    settings = {"decoder": {"use": "unet", "width": 4}, "compute.precision": "float32"}
    result = automed.fit(discs, minutes=2, out=tmp_path / "fit", set=settings)
    assert (
        20 <= json.loads((result.folder / "model/model.json").read_text())["decoder"]["steps"] < 60
    )
    fixed = automed.fit(discs, minutes=2, out=tmp_path / "3", set=settings | {"decoder.steps": 3})
    assert automed.load(fixed).model.decoder.steps == 3
    again = automed.run(result.folder / "best.toml", out=tmp_path / "again")
    assert again.test["dice"] == result.test["dice"]


def test_what_a_decoder_has_no_use_for_is_refused(run, discs):
    with pytest.raises(AutomedError, match=r"no use for train\.epochs"):
        run(QUICK | {"train.epochs": 1}, discs)


def test_volumes_with_two_structures_are_scored_in_millimetres_and_exported(of_organs, tmp_path):
    each = of_organs.test["per_structure"]
    assert min(each[name]["dice"]["value"] for name in "12") > 0.85
    assert of_organs.predictions["true_size_2"].to_pylist()[0] == pytest.approx(192 * 3 * 0.8**2)
    assert automed.load(of_organs).export(tmp_path / "model.onnx") < 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_a_scan_in_any_orientation_gives_the_same_mask(of_organs, tmp_path, seed):
    rng = np.random.default_rng(seed)
    usual = write_nifti(tmp_path / "usual.nii", organ(rng)[0])
    turn = np.c_[rng.permutation(3), rng.choice((1, -1), 3)]
    nibabel.load(usual).as_reoriented(turn).to_filename(turned := tmp_path / "turned.nii.gz")
    rows = automed.load(of_organs).predict([usual, turned], masks=tmp_path / "masks").to_pylist()
    masks = [nibabel.load(row["mask"]) for row in rows]
    for mask, row in zip(masks, rows, strict=True):
        image = nibabel.load(tmp_path / row["path"])
        assert mask.shape == image.shape and np.allclose(mask.affine, image.affine, atol=1e-4)
    first, second = (nibabel.as_closest_canonical(each).get_fdata() for each in masks)
    assert np.unique(first).tolist() == [0, 1, 2]
    assert_array_equal(first, second)


def test_a_scan_acquired_in_another_plane_is_outlined_as_well(of_organs, tmp_path):
    ct, labels = (each.repeat(4, axis=0)[:, :, ::2] for each in organ(np.random.default_rng(3)))
    steps = AXIAL * np.array([[1 / 4], [1], [2]])  # so that its thick slices are sagittal
    file = write_nifti(tmp_path / "sagittal.nii", ct.copy(), steps)
    [row] = automed.load(of_organs).predict(file, masks=tmp_path / "masks").to_pylist()
    assert dice(nibabel.load(row["mask"]).get_fdata().T == 2, labels == 2) > 0.75


def test_a_series_gives_its_niftis_mask_and_a_seg_of_the_same(of_organs, tmp_path, write_dicom):
    pytest.importorskip("highdicom")
    ct = organ(np.random.default_rng(7))[0]
    tags = {"StudyInstanceUID": "1.3", "FrameOfReferenceUID": "1.4", "SliceThickness": 3}
    write_series(write_dicom, tmp_path / "ct", ct, SOPClassUID=uid.CTImageStorage, **tags)
    nifti = write_nifti(tmp_path / "ct.nii", ct, origin=(-20, -20, -20))
    model = automed.load(of_organs)
    [expected] = model.predict(nifti, masks=tmp_path / "one").to_pylist()
    [row] = model.predict(tmp_path / "ct", masks=tmp_path / "two", seg=True).to_pylist()
    drawn = automed.read_mask(expected["mask"], nifti)
    assert drawn.max() == 2 and row["size_1"] == pytest.approx(expected["size_1"])
    assert_array_equal(automed.read_mask(row["mask"], nifti), drawn)
    assert_array_equal(automed.read_mask(row["seg"], tmp_path / "ct"), drawn)


def test_masks_in_colour_have_a_structure_for_each_and_blends_are_none(run, discs, tmp_path):
    data = shutil.copytree(discs, tmp_path / "data")
    for number, file in enumerate(sorted((data / "masks").iterdir())):
        mask = np.array(Image.open(file))[..., None] * np.uint8([0, 0, 255])
        mask[1:5, 1:7] = (128, 0, 0) if number % 2 else 0
        mask[5, 1:7] = mask[4, 1:7] // 2
        Image.fromarray(mask).quantize().save(file)
    result = run(QUICK, data)
    assert result.classes == ["#0000ff", "#800000"]
    assert set(result.predictions["true_size_#800000"].to_pylist()) == {0, 30}


def test_masks_with_softened_edges_have_one_structure(run, discs, tmp_path):
    data = shutil.copytree(discs, tmp_path / "data")
    for file in (data / "masks").iterdir():
        mask = Image.open(file).convert("L")
        mask.resize((112, 80), Image.Resampling.NEAREST).rotate(3).reduce(2).save(file)
    assert run(QUICK, data).classes == ["1"]


def test_healthy_cases_alone_can_test_a_model_but_train_none(of_discs, run, tmp_path):
    data = write_discs(tmp_path / "data", cases=12, seed=1)
    for file in (data / "masks").iterdir():
        Image.new("L", (56, 40)).save(file)
    test = automed.evaluate(of_discs, data, out=tmp_path / "there").test
    assert (test["empty"], test["false_alarms"]["value"]) == (12, 1)
    with pytest.raises(AutomedError, match="Add masks"):
        run(QUICK, data)


def test_sequences_in_files_of_their_own_and_an_odd_image_are_refused_at_once(run, tmp_path):
    data, rng = tmp_path / "data", np.random.default_rng(0)
    for folder in ("imagesTr", "labelsTr"):
        (data / folder).mkdir(parents=True)
    for case in range(8):
        ct, labels = (each[3:4] if case == 7 else each for each in organ(rng))
        write_nifti(data / f"labelsTr/c_{case:03}.nii.gz", labels)
        for sequence in range(2):
            write_nifti(data / f"imagesTr/c_{case:03}_{sequence:04}.nii.gz", ct + sequence)
    with pytest.raises(AutomedError, match="have the same mask"):
        run(QUICK, data)
    settings = QUICK | {"data.exclude": ["*_0001.nii.gz"]}
    with pytest.raises(AutomedError, match="is one slice, where most images are a volume"):
        run(settings, data)
    assert run(settings | {"data.skip_unreadable": True}, data).results["data"]["cases"] == 7


def test_a_4d_file_gives_channels_and_its_model_takes_no_fewer(run, tmp_path):
    data, rng = tmp_path / "data", np.random.default_rng(0)
    data.mkdir()
    for case in range(8):
        ct, labels = organ(rng)
        write_nifti(data / f"c{case}.nii", np.stack([ct + 900, 200 - ct, ct + 950]))
        write_nifti(data / f"c{case}_mask.nii", labels)
    model = automed.load(run(QUICK | {"decoder.steps": 3}, data))
    one = write_nifti(tmp_path / "one.nii", ct + 900)
    whole, lone = model.predict(data / "c0.nii", one)["error"].to_pylist()
    assert (model.model.channels, whole) == (3, None)
    assert "has 1 sequence, where the model takes 3" in lone


@pytest.mark.parametrize(
    ("shape", "images", "seconds", "members"),
    [((36, 50, 35), 170, 590, 4), ((36, 50, 35), 170, 170, 1), ((36, 50, 35), 2000, 590, 1)],
)
def test_a_small_study_with_time_to_spare_gets_several_networks(shape, images, seconds, members):
    survey = automed.Survey(images, shape, (1, 1, 1), structures=2, thickness=5, seconds=seconds)
    assert UNet().planned(survey).members == members
