"""Pooling patches, through the whole engine: what it finds, shows, stores and exports."""

import weakref
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import automed
from automed.cache.features import PatchStore
from automed.cache.store import Cache
from automed.encoders import forward
from automed.plugin.patch_layout import resampled, side_by_side
from automed.plugin.registry import Entry, Registry
from automed.testing import ContractError, check_component
from automed_plugins.backbones.timm_models import DINOv2, Timm
from automed_plugins.pooling.patches import PatchAttention
from lesions import LESION, SIDE, picture, write_lesions
from scans import probabilities

NETWORK = {"use": "preact_resnet", "size": SIDE, "blocks": [1], "filters": 8}
PATCHES = {"backbone": NETWORK, "pooling": "patches"}
QUICK = PATCHES | {"pooling": {"use": "patches", "least_steps": 2, "epochs": 1}}


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    return write_lesions(tmp_path_factory.mktemp("lesions"))


def peaks(result, count=12):
    """New pictures with a lesion, each with its map's peak and whether that lies on the lesion."""
    rng = np.random.default_rng(5)
    drawn = [picture(rng, ill=True) for _ in range(count)]
    for (pixels, corner), each in zip(
        drawn, automed.explain(result, [p for p, _ in drawn]), strict=True
    ):
        peak = (
            np.array(np.unravel_index(each.heat.argmax(), each.heat.shape)) * SIDE // len(each.heat)
        )
        yield pixels, peak, (abs(peak - corner - LESION / 2) <= LESION / 2 + 1).all()


def hidden(pixels, centre):
    top, left = np.maximum(centre - LESION, 0)
    pixels, region = pixels.copy(), np.s_[top : top + 2 * LESION, left : left + 2 * LESION]
    pixels[region] = (
        np.random.default_rng(0).normal(np.median(pixels), 25, pixels[region].shape).clip(0)
    )
    return pixels


def test_it_finds_a_drawn_lesion_and_hiding_the_peak_of_its_map_changes_the_answer(run, lesions):
    result = run(PATCHES, lesions)
    assert result.test["auc"]["value"] > 0.95
    found = list(peaks(result))
    assert np.mean([hit for *_, hit in found]) > 0.9
    predict = automed.load(result).predict
    at_peak = predict([hidden(pixels, peak) for pixels, peak, _ in found])["ill"].to_numpy()
    elsewhere = predict([hidden(p, (at + SIDE // 2) % SIDE) for p, at, _ in found])[
        "ill"
    ].to_numpy()
    assert at_peak.mean() < 0.3 < 0.7 < elsewhere.mean()


def test_with_shuffled_labels_it_scores_at_chance_out_of_fold(run, tmp_path):
    result = run(PATCHES, write_lesions(tmp_path / "data", cases=160, shuffled=True))
    assert result.results["development"]["auc"] < 0.62


def test_a_patients_images_are_one_bag_and_the_map_shows_the_one_with_the_lesion(run, tmp_path):
    table = write_lesions(tmp_path / "data", cases=80, images=3)
    result = run(PATCHES | {"data.case": "patient", "backbone.filters": 16}, table)
    assert result.test["auc"]["value"] > 0.95
    right = []
    for each in automed.explain(result, table):
        case = int(each.path.rpartition("/")[2].split("-")[0])
        if case % 2:
            lesion = Image.open(table.parent / f"{case}-{case % 3}.png")
            shown = Image.fromarray(each.picture[..., 0]).resize(lesion.size)
            right.append(np.corrcoef(np.ravel(lesion), np.ravel(shown))[0, 1] > 0.9)
    assert np.mean(right) > 0.9


@pytest.mark.parametrize("images", [1, 2])
def test_a_saved_model_repeats_its_test_answers_and_exports(run, tmp_path, images):
    onnxruntime = pytest.importorskip("onnxruntime")
    table = write_lesions(tmp_path / "data", cases=24, images=images)
    fused = {"use": "fused", "members": [NETWORK, NETWORK | {"size": 16}]}
    members = [{"pooling": "mean"}, {"pooling": QUICK["pooling"]}]
    settings = {"backbone": fused, "ensemble": members, "classifier": "kernel_ridge"}
    result = run(settings | {"data.case": "patient" if images > 1 else "auto"}, table)
    model = automed.load(result)
    said = model.predict(table).to_pandas().set_index("path")["ill"]
    said.index = [name.rpartition("/")[2] for name in said.index]
    tested = result.predictions.to_pandas().set_index("path")["ill"]
    assert said[tested.index].tolist() == pytest.approx(tested.tolist(), abs=1e-4)
    model.export(tmp_path / "model.onnx")  # which compares the graph with the model
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    blank = {each.name: np.zeros((3, *each.shape[1:]), "f4") for each in session.get_inputs()}
    assert len(session.run(None, blank)[0]) == (1 if images > 1 else 3)


def test_one_pass_feeds_every_pooling_whichever_comes_first(run, lesions, monkeypatch, cache):
    passes, embed = [], forward.embed_with_patches
    monkeypatch.setattr("automed.experiment.runner._estimate", lambda *_: 0)
    monkeypatch.setattr(forward, "embed", None)
    monkeypatch.setattr(
        forward, "embed_with_patches", lambda n, s, r: passes.extend(s) or embed(n, s, r)
    )
    variants = {"variants.patches.pooling": QUICK["pooling"], "split.test": "kfold"}
    run({"backbone": NETWORK, "split.outer_folds": 2} | variants, lesions)
    assert len(passes) == 80
    [table] = (cache / "patches").iterdir()
    assert len(pd.read_parquet(table)) == 80


def test_learning_holds_a_few_cases_at_a_time_however_many_there_are():
    alive, most, rows = weakref.WeakValueDictionary(), [], np.arange(600)

    def read(case):
        patches = alive[len(most)] = np.full((1, 4, 4, 6), case % 2, "f4")
        most.append(len(alive))
        return patches

    folds = [automed.Fold(rows[:300], rows[300:]), automed.Fold(rows[300:], rows[:300])]
    bags, rng = automed.Patches(read, rows), np.random.default_rng(0)
    task = automed.PoolingTask(bags, np.eye(2)[rows % 2], np.ones(600), rng, folds=folds)
    PatchAttention(epochs=1, least_steps=1).fit(task)
    assert max(most) <= 20 and len(most) > 600


@pytest.mark.parametrize(
    ("backbone", "stages", "shape"),
    [
        (DINOv2(weights="none", size=56), [6, 12], (4, 4, 512)),
        (DINOv2(weights="none", size=56, blocks=9), [6, 9], (4, 4, 512)),
        (Timm(model="resnet18", weights="none", size=224), [2, 4], (14, 14, 512)),
    ],
)
def test_patches_come_from_the_stages_that_saved_models_rest_on(backbone, stages, shape):
    network = automed.Network(backbone.build(2, False), backbone.size, 2).eval()
    images = torch.rand(1, 3, backbone.size, backbone.size)
    features, patches = network.features_and_patches(images)
    assert (network.patch_layout.stages, patches.shape[1:]) == (stages, shape)
    assert torch.equal(features, network.features(images))
    for rotation in network.patch_layout.rotations:
        products = rotation.T @ rotation if len(rotation) > 256 else rotation @ rotation.T
        assert np.allclose(products / products[0, 0], np.eye(len(products)), atol=1e-5)


def test_the_store_gives_back_each_images_slices():
    rng = np.random.default_rng(0)
    given = {f"d{n}": rng.integers(-127, 128, (n, 3, 3, 4), np.int8) for n in (2, 1, 5)}
    PatchStore(Cache(), "0" * 32).add(given)
    store = PatchStore(Cache(), "0" * 32)
    assert store.missing([*given, "other"]) == ["other"]
    assert all(np.array_equal(store.read(digest), slices) for digest, slices in given.items())


def test_a_grid_is_resampled_by_area():
    grid = torch.arange(16.0).view(4, 4, 1)
    assert resampled(grid, 2)[..., 0].tolist() == [[2.5, 4.5], [10.5, 12.5]]
    assert resampled(grid[:2, :2], 3)[..., 0].tolist() == [[0, 0.5, 1], [2, 2.5, 3], [4, 4.5, 5]]


def test_fused_networks_patches_keep_the_inner_stages_first():
    one, other = torch.tensor([[[1.0, 2]]]), torch.tensor([[[3.0, 4, 5, 6]]]).expand(2, 2, -1)
    assert side_by_side([one, other])[1, 1].tolist() == [1, 3, 4, 2, 5, 6]


def test_a_network_with_no_grid_gives_one_patch():
    layers = automed.Layers([torch.nn.Flatten()], torch.nn.Identity(), torch.nn.Identity())
    network = automed.Network(layers, 4, 2)
    assert network.features_and_patches(torch.rand(2, 3, 4, 4))[1].shape == (2, 1, 1, 96)


def test_the_evidence_adds_up_to_the_score_less_one_constant():
    rng, rows = np.random.default_rng(0), np.arange(12)
    bags = list(rng.normal(size=(12, 2, 4, 4, 6)).astype("f4"))
    folds = [automed.Fold(rows[k::2], rows[1 - k :: 2]) for k in (0, 1)]
    task = automed.PoolingTask(bags, np.eye(3)[rows % 3], np.ones(12), rng, folds=folds)
    pooling, cases, direction = (
        PatchAttention(),
        torch.tensor(np.array(bags)),
        torch.tensor([1, -2, 0.5]),
    )
    state = pooling.fit(task)
    scores = pooling.pool(state, cases) @ direction
    rest = scores - pooling.evidence(state, cases, direction).sum(dim=(1, 2, 3))
    assert rest.std() < 1e-4 * scores.std()


class Contrast(automed.PatchPooling):
    """The highest value along the direction in which ill and healthy cases' maxima differ."""

    name = "contrast"
    learns: ClassVar[bool] = True

    def fit(self, task):
        FITS.append(len(task.bags))
        highest = np.array([bag.max(axis=(0, 1, 2)) for bag in task.bags])
        signs = np.nan_to_num(task.targets[:, 1] - np.nanmean(task.targets[:, 1]))
        return {"axis": (signs @ highest / len(signs)).astype("f4")}

    def pool(self, state, rows):
        return rows.amax(dim=(1, 2, 3)) @ rows.new_tensor(state["axis"])[:, None]


FITS = []


def test_an_outside_pooling_gets_patches_is_refitted_in_each_fold_and_has_a_map(
    run, lesions, monkeypatch
):
    check_component(Contrast)
    FITS.clear()
    build = Registry.__init__

    def with_contrast(self, files=()):
        build(self, files)
        self.entries.append(Entry(Contrast, "tests"))

    monkeypatch.setattr(Registry, "__init__", with_contrast)
    result = run({"backbone": NETWORK, "pooling": "contrast"}, lesions)
    everyone, *folds = FITS
    assert (len(folds), sum(everyone - each for each in folds)) == (3, everyone)
    assert np.mean([hit for *_, hit in peaks(result)]) > 0.5


def test_the_checker_catches_scores_that_know_their_own_labels():
    class Leaky(PatchAttention):
        def of_fold(self, state, fold):
            return state

    with pytest.raises(ContractError, match="depends on the targets"):
        check_component(Leaky(least_steps=20))


def test_the_networks_own_scores_can_be_the_classifier(run, lesions):
    result = run(PATCHES | {"classifier": "softmax"}, lesions)
    assert probabilities(result.predictions, result.classes).shape[1] == 2
    assert result.test["auc"]["value"] > 0.95
