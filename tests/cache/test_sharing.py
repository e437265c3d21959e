"""What the cache may share between runs, and what it may not."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import timm

from automed.cache.store import Cache
from automed.cache.workspace import Workspace
from automed.encoders import forward
from automed.encoders.devices import seeded
from automed.experiment.preparation import prepare
from automed.pipeline.fit import fit
from automed.recipe.loading import load_experiment, without_search
from automed_plugins.backbones.timm_models import Timm
from scans import TINY, write_scans

EVERY_STEP = {
    "backbone": {"size": 16, "blocks": [1], "filters": 2},
    "pretraining": {"use": "simclr", "epochs": 1, "batch": 8},
    "train": {"epochs": 1, "stages": 1, "optimizer": "sgd"},
    "selector": {"use": "top_k", "keep": 4},
    "classifier": {"use": "kernel_ridge"},
    "split.folds": 2,
}
CHANGES = {
    "preprocess": {"window": "lung", "slices": 2, "grey": True, "clahe": True, "flips": True,
                   "margin": 0.5, "scale": "extremes", "scales": {"CT": [0, 9]}, "modality": "MR",
                   "planes": "three", "structures": ["a"], "orientation": "nearest_axes",
                   "clip_ct": "if_padded", "readers": {"picture": {"tiff_layout": False}}},
    "augment": {"rotation": 20, "zoom": 0.2, "width_shift": 0.2, "height_shift": 0.2,
                "horizontal_flip": True, "vertical_flip": True, "brightness": 0.2, "contrast": 0.2,
                "saturation": 0.2},
    "backbone": {"size": 24, "blocks": [1, 1], "filters": 3, "kernel": 1},
    "pretraining": {"epochs": 2, "learning_rate": 0.01, "batch": 4, "temperature": 0.5,
                    "projection": 8, "least_area": 0.9, "unlabelled": None},
    "train": {"epochs": 2, "stages": "all", "optimizer": "adam", "learning_rate": 0.1, "batch": 4,
              "schedule": "cosine", "momentum": 0.1, "weight_decay": 0.5, "loss": "sigmoid",
              "balance": False, "components": 2, "keep": "last"},
    "selector": {"keep": 3},
    "classifier": {"gammas": [2.0], "penalties": [5.0], "balance": False, "most_rows": 8},
}  # fmt: skip


def test_a_warm_fit_equals_a_cold_one_for_every_searchable_option(tmp_path):
    data = write_scans(tmp_path / "data", (10, 6))
    extra = write_scans(tmp_path / "extra", (3,), seed=5)
    settings = EVERY_STEP | {"data.source": data, "variants.x.pretraining.unlabelled": extra}
    experiment, warm = load_experiment(TINY, settings), Workspace()
    [sealed], recipe = prepare(warm, experiment, for_training=False).sealed, experiment.recipe

    def outputs(work, recipe):
        model = fit(work, sealed.development, recipe).model
        return model.predict(model.cached_features(work, sealed.test), sealed.test).outputs

    outputs(warm, recipe)
    for table, changes in CHANGES.items():
        assert set(changes) == set(type(getattr(recipe, table)).model_fields) - {"crop"}
        for option, value in changes.items():
            changed = without_search(
                recipe, {f"{table}.{option}": extra if value is None else value}
            )
            (folder := tmp_path / f"{table}.{option}").mkdir()
            cold = replace(Workspace(), cache=Cache(folder))
            assert np.array_equal(outputs(warm, changed), outputs(cold, changed)), (table, option)


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Call it to publish other weights for a small network. It gives that backbone's table."""
    file = tmp_path / "published.safetensors"
    monkeypatch.setattr(Timm, "_file", lambda self: file)
    monkeypatch.setattr(Timm, "download", lambda self: None)
    monkeypatch.setattr(Timm, "weight_files", lambda self: [file])

    def publish(seed):
        with seeded(seed):
            safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), file)
        return {"backbone": {"use": "timm", "model": "test_resnet", "size": 32}}

    return publish


@pytest.fixture
def passes(monkeypatch):
    """The number of images in each call of a whole network, or of its first stages."""
    counts = []

    def counting(function):
        return lambda net, samples, *rest: (
            counts.append(len(samples)) or function(net, samples, *rest)
        )

    monkeypatch.setattr(forward, "embed", counting(forward.embed))
    monkeypatch.setattr(forward, "run_frozen", counting(forward.run_frozen))
    monkeypatch.setattr("automed.experiment.runner._estimate", lambda *_: 0)
    return counts


def test_a_pretrained_network_embeds_an_image_once_whatever_the_seed_split_or_classes(
    run, published, passes, tmp_path
):
    settings, data = published(0), write_scans(tmp_path / "data", (8, 8, 8))
    run(settings | {"split.test": "auto"}, data)
    assert sum(passes) == 24
    run(settings | {"seed": 1}, data)
    run(settings | {"seed": 2, "split.test": "kfold", "data.exclude": "cyst"}, data)
    assert sum(passes) == 24


def test_a_random_network_is_drawn_anew_for_each_seed(run):
    first, second = (run({"seed": seed}).folder / "model/network_0.safetensors" for seed in (1, 2))
    assert first.read_bytes() != second.read_bytes()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_fine_tuned_and_frozen_networks_share_their_first_stages(run, published, passes, precision):
    variants = {"variants.frozen.train.epochs": 0, "compute.precision": precision}
    run(published(0) | {"train.epochs": 1} | variants)
    assert sum(passes) == 60


def test_new_published_weights_give_what_a_cold_cache_gives(run, published, monkeypatch, tmp_path):
    old = run(published(0))
    warm = run(settings := published(1))
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    assert old.predictions != warm.predictions == run(settings).predictions
