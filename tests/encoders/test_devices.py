"""Choosing a device and keeping tensors on it, with a pretend GPU."""

import functools

import pytest
import torch

import automed
from automed import AutomedError
from automed.encoders import devices
from automed.encoders.devices import Runtime
from automed.recipe.schema import Compute
from hospital import write_hospital
from lesions import write_discs
from pretend_device import PretendDevice
from scans import probabilities
from studies import TASKS, write_study

ON_THE_GPU = {"compute.device": "mps"}


@pytest.fixture(autouse=True)
def torch_finds_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", functools.cache(lambda: True))
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: True)
    devices._fault.cache_clear()
    yield
    devices._fault.cache_clear()


@pytest.fixture
def gpu():
    with PretendDevice() as device:
        Runtime.choose(Compute())
        device.ran.clear()  # of the trial pass
        yield device


class NoKernels(PretendDevice):
    def compute(self, name, func, args, kwargs):
        if name == "conv2d":
            raise RuntimeError("no kernel image is available\nCompile with other flags")
        return func(*args, **kwargs)


class WrongGradients(PretendDevice):
    """Its forward pass is right."""

    def compute(self, name, func, args, kwargs):
        result = func(*args, **kwargs)
        return 1.1 * result - 0.1 * result.detach() if name == "batch_norm" else result


class NotNumbers(PretendDevice):
    def compute(self, name, func, args, kwargs):
        result = func(*args, **kwargs)
        return result * torch.nan if name == "gelu" else result


@pytest.mark.parametrize(
    "mistake",
    [
        lambda there: there + torch.ones(2),
        lambda there: torch.cat([torch.ones(2), there[:1]]),
        lambda there: torch.ones(2)[there.long()],
        lambda there: torch.nn.Linear(2, 1)(there),
        lambda there: there.double(),
        lambda there: torch.zeros(1, dtype=torch.float64).to(there.device),
        lambda there: (2 * there).detach().numpy(),
    ],
)
def test_the_pretend_device_refuses_what_a_real_one_does(gpu, mistake):
    mistake(torch.ones(2, device="mps").cpu())
    with pytest.raises((TypeError, RuntimeError), match=r"device|MPS"):
        mistake(torch.ones(2, device="mps"))


def test_a_sound_gpu_is_chosen_in_silence_and_no_generator_moves(capsys):
    before = torch.get_rng_state()
    with PretendDevice() as device, torch.inference_mode():
        assert Runtime.choose(Compute()) == Runtime("mps", "float32")
    assert device.ran["backward"] == 1
    assert torch.equal(torch.get_rng_state(), before)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("device", "words"),
    [
        (NoKernels, "failed a trial pass (no kernel image is available)"),
        (WrongGradients, "differed from the CPU by 21%"),  # 1.1 through each of two layers
        (NotNumbers, "differed from the CPU"),
    ],
)
def test_a_faulty_gpu_gives_way_to_the_cpu_and_says_so_once(capsys, device, words):
    with device():
        assert [Runtime.choose(Compute()).device for _ in range(2)] == ["cpu", "cpu"]
    [line] = capsys.readouterr().err.splitlines()
    assert words in line
    assert line.endswith("so the CPU is used.")


def test_a_named_gpu_is_never_replaced(capsys):
    with NoKernels(), pytest.raises(AutomedError, match=r'no kernel.*compute\.device = "auto"'):
        Runtime.choose(Compute(device="mps"))
    with WrongGradients():
        assert Runtime.choose(Compute(device="mps")).device == "mps"
    assert "differed from the CPU by 21%" in capsys.readouterr().err


def test_a_gpu_that_fails_only_in_bfloat16_runs_in_float32(monkeypatch, capsys):
    class NoBfloat16(PretendDevice):
        def compute(self, name, func, args, kwargs):
            if torch.is_autocast_enabled("mps"):
                raise TypeError("BFloat16 is not supported")
            return func(*args, **kwargs)

    monkeypatch.setattr(devices, "_has_bfloat16", lambda device: True)
    with NoBfloat16():
        assert Runtime.choose(Compute()) == Runtime("mps", "float32")
    assert "so float32 is used" in capsys.readouterr().err


def test_honest_rounding_to_bfloat16_passes_the_trial():
    assert devices._fault(Runtime("cpu", "bfloat16"), instead="float32") is None


def test_a_gpu_that_torch_cannot_start_is_explained(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(AutomedError, match="driver may be too old"):
        Runtime.choose(Compute(device="cuda"))


def test_patches_from_the_gpu_give_the_cpus_answers(run, gpu):
    settings = {"pooling": {"use": "patches", "least_steps": 5, "epochs": 1}}
    on_cpu, result = run(settings), run(settings | ON_THE_GPU | {"report.images": True})
    assert gpu.ran
    expected = probabilities(on_cpu.predictions, on_cpu.classes)
    assert probabilities(result.predictions, result.classes) == pytest.approx(expected, abs=0.01)


def test_a_run_on_the_gpu_gives_the_cpus_answers_maps_and_model(run, gpu, scans):
    settings = {"train.epochs": 1, "train.stages": 1, "train.optimizer": "sgd"}
    on_cpu = run(settings)
    assert not gpu.ran
    result = run(settings | ON_THE_GPU | {"report.images": True})
    assert gpu.ran["backward"] and gpu.ran["grad"]  # training, and heat maps
    expected = probabilities(on_cpu.predictions, on_cpu.classes)
    assert probabilities(result.predictions, result.classes) == pytest.approx(expected, abs=0.01)
    gpu.ran.clear()
    model, files = automed.load(result.folder), sorted(scans.rglob("*.png"))[::20]
    expected = probabilities(model.predict(files, set={"compute.device": "cpu"}), model.classes)
    assert not gpu.ran
    assert probabilities(model.predict(files), model.classes) == pytest.approx(expected, abs=1e-4)
    assert gpu.ran["conv2d"]


@pytest.mark.parametrize(
    "settings",
    [
        {"pretraining": {"use": "autoencoder", "epochs": 1}, "train.components": 4},
        {
            "pretraining": {"use": "simclr", "epochs": 1},
            "augment": {"rotation": 10, "horizontal_flip": True, "contrast": 0.1},
            "classifier": "softmax",
        },
        {
            "backbone": {"use": "timm", "model": "test_vit", "weights": "none", "size": 32},
            "report.images": True,
        },
    ],
    ids=["autoencoder", "simclr", "transformer"],
)
def test_each_way_of_learning_keeps_to_the_gpu(run, gpu, settings):
    result = run(ON_THE_GPU | {"train.epochs": 1} | settings)
    assert gpu.ran["backward"] and result.test["n"] == 18


@pytest.mark.parametrize("task", TASKS)
def test_each_tasks_loss_keeps_to_the_gpu(run, gpu, tmp_path, task):
    settings = {"train.epochs": 1, "classifier": "softmax"}
    run(ON_THE_GPU | TASKS[task] | settings, write_study(tmp_path / "data", task))
    assert gpu.ran["backward"]


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    return write_hospital(tmp_path_factory.mktemp("hospital"), nifti=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": {"use": "attention", "steps": 2}, "report.images": True},
        {"pooling": {"use": "top_k", "of": "scores"}, "classifier": "softmax"},
        {"pooling": "max", "data.variables": ["age"]},
    ],
    ids=["attention", "top_k", "max"],
)
def test_pooled_cases_keep_to_the_gpu(run, gpu, hospital, settings):
    result = run(ON_THE_GPU | {"train.epochs": 1} | settings, hospital)
    assert gpu.ran["backward"]
    assert set(automed.load(result.folder).predict(hospital)["error"].to_pylist()) <= {None, ""}


@pytest.mark.parametrize("decoder", [{"use": "unet"}, {"use": "patches", "views": 20}])
def test_a_decoder_on_the_gpu_draws_the_cpus_outlines(run, gpu, tmp_path, decoder):
    variants = {"gpu": {"compute": {"device": "mps"}}}
    settings = {"decoder": decoder | {"width": 16, "steps": 50}, "variants": variants}
    result = run(settings, write_discs(tmp_path / "discs"))
    assert gpu.ran["backward"] and result.test["dice"]["value"] > 0.5
    assert abs(result.results["variants"]["gpu"]["difference"]["dice"]["value"]) < 0.05
