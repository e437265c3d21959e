import gc
import time
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from skimage.exposure import equalize_adapthist
from sklearn.decomposition import PCA

import automed
from automed import AutomedError
from automed.encoders import activations, devices, epochs
from automed.encoders.augmentation import PcaReconstruction, augment
from automed.encoders.encoder import build_network
from automed.files.storage import read_json
from automed.imaging.preprocessing import prepare
from automed.process.machine import cores
from automed.recipe.data import Preprocess
from automed.recipe.schema import Augment, Compute
from automed_plugins.backbones.preact_resnet import PreactResNet
from scans import probabilities, write_scans

HEAD = {"classifier.use": "softmax", "train.epochs": 8}


def on_new_scans(result, folder):
    """Scores on 120 new scans, since the run's own few test cases vary much with the split."""
    new = write_scans(folder / "new", (60, 60), seed=1)
    return automed.evaluate(result, new, out=folder / "evaluation").test


def weights(result):
    return safetensors.torch.load_file(result.folder / "model" / "network_0.safetensors")


def losses(cache, step):
    [file] = cache.glob(f"{step}/*/exhibits.json")
    return read_json(file)[0]["lines"]


@pytest.mark.parametrize(
    "settings",
    [
        {"train.schedule": "cosine", "compute.precision": "bfloat16"},
        {"train.optimizer": "sgd", "train.loss": "sigmoid", "train.learning_rate": 0.02},
        {"train.batch": 1, "train.epochs": 3},
    ],
)
def test_the_networks_own_head_learns(run, settings, tmp_path):
    assert on_new_scans(run(HEAD | settings), tmp_path)["accuracy"]["value"] > 0.85


def test_a_rare_class_is_learned(run, tmp_path):
    result = run(HEAD, write_scans(tmp_path / "data", (120, 14)))
    assert on_new_scans(result, tmp_path)["sensitivity"]["value"] >= 0.75


def test_only_the_last_stages_change(run):
    before, after = weights(run()), weights(run({"train.epochs": 1, "train.stages": 1}))
    changed = {".".join(n.split(".")[:2]) for n in before if not torch.equal(before[n], after[n])}
    assert changed == {"stages.2", "pool.0", "head.weight", "head.bias"}


def test_stored_activations_train_as_running_the_frozen_stages_does(run, monkeypatch, tmp_path):
    settings = HEAD | {"train.epochs": 2, "train.stages": 1, "train.optimizer": "sgd"}
    stored = run(settings)
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    monkeypatch.setattr(activations, "MOST_STORED_BYTES", 0)
    anew = run(settings)
    assert not (tmp_path / "cold" / "activations").exists()
    torch.testing.assert_close(weights(stored), weights(anew), atol=1e-4, rtol=1e-4)


def test_the_epoch_with_the_lowest_validation_loss_is_kept(run, monkeypatch, tmp_path):
    def scripted(*values):
        remaining = list(values)
        monkeypatch.setattr(epochs.Loop, "_validate", lambda self: remaining.pop(0))
        return weights(run({"train.epochs": len(values)}))

    torch.testing.assert_close(scripted(3, 1, 2, 4), scripted(3, 1), atol=0, rtol=0)


def test_the_last_epoch_can_be_kept_whatever_its_validation_loss(run, monkeypatch):
    def scripted(keep, *values):
        remaining = list(values)
        monkeypatch.setattr(epochs.Loop, "_validate", lambda self: remaining.pop(0))
        return weights(run({"train.epochs": 2, "train.keep": keep}))

    torch.testing.assert_close(scripted("last", 1, 2), scripted("best", 2, 1), atol=0, rtol=0)


def test_divergence_is_an_error_that_says_what_to_do(run):
    with pytest.raises(AutomedError, match=r"diverged.*learning_rate"):
        run({"train.epochs": 3, "train.optimizer": "sgd", "train.learning_rate": 1e30})


def test_a_last_batch_of_one_joins_the_one_before():
    assert [len(batch) for batch in epochs._batches(np.arange(17), 8)] == [8, 9]


def test_after_running_out_of_memory_a_step_is_the_same_step_in_pieces():
    inputs = torch.rand(16, 3, generator=torch.Generator().manual_seed(0))

    def stepped(room):
        with devices.seeded(0):
            layer = torch.nn.Linear(3, 1)

        def loss(rows, training):
            if len(rows) > room:
                raise torch.OutOfMemoryError
            return layer(inputs[rows]).square().mean()

        rows, sgd = np.arange(16), torch.optim.SGD(layer.parameters(), 0.1)
        epochs.Loop("", layer, sgd, loss, layer.train, rows, rows, 1, 16, 16).step(rows)
        return layer.weight

    torch.testing.assert_close(stepped(room=5), stepped(room=16))


def test_reinitialisation_lowers_the_reconstruction_loss_and_changes_the_encoder(run, cache):
    result = run({"pretraining": {"use": "autoencoder", "epochs": 4, "learning_rate": 3e-3}})
    first = build_network(PreactResNet(size=32, blocks=[1, 1], filters=8), 2, 0).state_dict()
    curve = losses(cache, "pretraining")["training"]
    assert curve[-1] < 0.8 * curve[0]
    assert not torch.equal(weights(result)["stages.0.weight"], first["stages.0.weight"])


def test_pooling_flips_gives_an_image_and_its_mirror_one_prediction(run, scans, tmp_path):
    from PIL import Image, ImageOps

    import automed

    original = next((scans / "tumour").iterdir())
    ImageOps.mirror(Image.open(original)).save(tmp_path / "mirror.png")
    model = automed.load(run({"preprocess.flips": True}).folder)
    one, other = probabilities(model.predict(original, tmp_path / "mirror.png"), model.classes)
    assert one == pytest.approx(other, abs=1e-3)


def test_flips_and_shifts_do_what_they_say():
    images = torch.rand(1, 3, 20, 20).repeat(200, 1, 1, 1)
    with devices.seeded(0):
        flipped = augment(images, Augment(horizontal_flip=True))
        dots = torch.zeros(200, 3, 21, 21).index_put(
            (torch.arange(200), *torch.tensor([0, 10, 10])), torch.ones(())
        )
        moved = augment(dots, Augment(width_shift=-0.2))[:, 0].flatten(1).argmax(dim=1)
    mirrored = (flipped - images.flip(3)).abs().amax(dim=(1, 2, 3)) < 1e-4
    torch.testing.assert_close(flipped[~mirrored], images[~mirrored], atol=1e-4, rtol=0)
    assert 70 < mirrored.sum() < 130
    assert set((moved // 21).tolist()) == {10}
    assert set((moved % 21).tolist()) == set(range(6, 15))


def test_each_axis_is_zoomed_by_itself():
    ramp = torch.linspace(0, 1, 21).expand(21, 21)
    images = torch.stack([ramp, ramp.T, ramp]).repeat(300, 1, 1, 1)
    zoomed = augment(images, Augment(zoom=0.3))
    across, down = 20 * (zoomed[:, 0, 10, 11] - 0.5), 20 * (zoomed[:, 1, 11, 10] - 0.5)
    for scales in (across, down):
        assert [scales.min(), scales.max()] == pytest.approx([0.7, 1.3], abs=0.02)
    assert abs(np.corrcoef(across, down)[0, 1]) < 0.2


def test_rebuilding_matches_scikit_learns_pca():
    images = 0.3 + 0.4 * torch.rand(30, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    rows, pca = images.flatten(1).numpy(), PCA(5, svd_solver="full")
    expected = pca.inverse_transform(pca.fit_transform(rows))
    assert PcaReconstruction(images, 5)(images).flatten(1).numpy() == pytest.approx(
        expected, abs=1e-4
    )


def test_preprocessing_keeps_the_edges_and_applies_grey_and_clahe():
    wide = np.zeros((32, 128, 3), np.float32)
    wide[:, :16, 0] = 1
    assert prepare([wide], 32, Preprocess(grey=True))[0, 0, 0] == [round(0.299 * 255)]
    noise = np.random.default_rng(0).random((32, 32), np.float32) / 4
    equalised = prepare([noise], 32, Preprocess(clahe=True))[0, ..., 0] / 255
    assert equalised == pytest.approx(equalize_adapthist(noise), abs=0.003)


@pytest.mark.parametrize(("has_it", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_bfloat16_is_chosen_only_where_the_processor_has_it(monkeypatch, has_it, precision):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_it)
    assert devices.Runtime.choose(Compute(device="cpu")).precision == precision


@pytest.mark.parametrize(("quota", "expected"), [("250000 100000", 3), ("max 100000", 64)])
def test_a_containers_cpu_limit_is_respected(tmp_path, monkeypatch, quota, expected):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    assert cores(tmp_path) == expected


@pytest.mark.parametrize("channels", [2, 4, 12])
def test_a_narrow_strided_shortcut_gets_the_right_gradient(channels):
    layer = devices.Runtime().place(torch.nn.Conv2d(channels, 2 * channels, 1, stride=2))
    images = torch.rand(8, channels, 55, 56, generator=torch.Generator().manual_seed(0))
    for _ in range(20):
        layer(images.contiguous(memory_format=torch.channels_last)).sum().backward()
    expected = 20 * images[..., ::2, ::2].sum(dim=(0, 2, 3))
    assert torch.allclose(layer.weight.grad[0].flatten(), expected, rtol=1e-4)


def test_an_interrupted_forward_pass_stops_on_every_core():
    started = []

    def forward(rows):
        started.append(rows)
        if rows == [0]:
            raise KeyboardInterrupt
        time.sleep(0.01)
        return [torch.zeros(1)]

    with pytest.raises(KeyboardInterrupt):
        devices.Runtime().infer(forward, 10_000, 1)
    assert len(started) < 2_000


def test_a_gpu_that_cannot_start_does_not_stop_seeding(monkeypatch):
    def old_driver(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_rng_state", old_driver)
    with devices.seeded(0):
        first = torch.rand(1)
    with devices.seeded(0):
        assert torch.rand(1) == first


def test_a_pass_that_runs_out_of_memory_is_freed_before_smaller_ones():
    alive = weakref.WeakSet()

    def forward(rows):
        hidden = torch.tensor(rows)
        if len(rows) > 2:
            alive.add(hidden)
            raise RuntimeError("MPS backend out of memory")
        gc.collect()
        return [hidden + 100 * len(alive)]

    assert devices.Runtime().infer(forward, 4, 4)[0].tolist() == [0, 1, 2, 3]


def test_full_float32_works_with_torchs_own_setting_and_restores_it():
    convolutions = torch.backends.cudnn.conv
    before = convolutions.fp32_precision
    with devices.full_float32(), devices.full_float32():
        assert convolutions.fp32_precision == "ieee"
    assert convolutions.fp32_precision == before


def test_full_float32_overrides_a_users_coarser_products_meanwhile():
    def precisions():
        return [each.matmul.fp32_precision for each in (torch.backends.cuda, torch.backends.mkldnn)]

    torch.set_float32_matmul_precision("medium")
    try:
        with devices.full_float32():
            assert precisions() == ["ieee", "ieee"]
        assert precisions() == ["tf32", "bf16"]
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_channels_are_not_last_on_mps():
    on_mps = SimpleNamespace(ndim=4, device=torch.device("mps"), contiguous=lambda **given: given)
    assert devices.laid_out(on_mps) == {"memory_format": torch.contiguous_format}
    assert devices.laid_out(torch.zeros(2, 3, 4, 4)).stride() == (48, 1, 12, 3)
