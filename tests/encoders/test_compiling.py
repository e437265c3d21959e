import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import safetensors.torch
import torch

from automed.encoders import compiling, devices, training
from automed.encoders.devices import Runtime
from automed.encoders.encoder import build_network
from automed.encoders.forward import embed, embed_activations, run_frozen
from automed.process.clock import Clock
from automed.recipe.schema import Compute
from automed_plugins.backbones.preact_resnet import PreactResNet

FAST = Runtime.choose(Compute(device="cpu")).for_work(10_000, 224)
SAMPLES = list(np.random.default_rng(0).integers(256, size=(5, 1, 32, 32, 1), dtype=np.uint8))
pytestmark = pytest.mark.skipif(not FAST.openvino, reason="OpenVINO is for x86 processors")


@pytest.fixture
def network():
    return FAST.place(build_network(PreactResNet(size=32, blocks=[1, 1], filters=8), 2, 0))


def test_fast_features_keep_their_cosine_to_float32s(network):
    whole, front = compiling.fastest(network, FAST), compiling.fastest(network, FAST, stop=2)
    assert isinstance(whole, compiling.Compiled)
    assert isinstance(front, compiling.Compiled)
    exact = torch.tensor(np.vstack(embed(network, SAMPLES, Runtime())))
    halves = embed_activations(network, run_frozen(front, SAMPLES, 2, FAST), 2, FAST)
    for fast in (embed(whole, SAMPLES, FAST), halves, embed(network, SAMPLES, FAST)):
        assert torch.cosine_similarity(torch.tensor(np.vstack(fast)), exact).min() >= 0.995


def test_in_float32_it_gives_torchs_features(network):
    exact = FAST.exact
    assert isinstance(compiling.fastest(network, exact, patches=True), compiling.Compiled)
    whole, front = compiling.fastest(network, exact), compiling.fastest(network, exact, stop=2)
    assert isinstance(whole, compiling.Compiled)
    assert isinstance(front, compiling.Compiled)
    halves = embed_activations(network, run_frozen(front, SAMPLES, 2, exact), 2, exact)
    expected = np.vstack(embed(network, SAMPLES, Runtime()))
    for fast in (embed(whole, SAMPLES, exact), halves):
        np.testing.assert_allclose(np.vstack(fast), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("settings", [{"train.epochs": 0}, {"train.epochs": 1, "train.stages": 1}])
def test_development_and_test_cases_share_one_compiled_network(run, monkeypatch, settings):
    spy = Mock(wraps=compiling.fastest)
    monkeypatch.setattr(compiling, "fastest", spy)
    monkeypatch.setattr(devices, "_WORTH_COMPILING", 0)
    run(settings | {"compute.precision": "float32"})
    assert spy.call_count == 1


def test_a_graph_converted_for_one_precision_is_exact_in_float32(network):
    work, exact = SimpleNamespace(compiled={}, clock=Clock()), FAST.exact
    first, second = (
        compiling.fastest_in(work, SimpleNamespace(network=network, runtime=each, identities=["a"]))
        for each in (FAST, exact)
    )
    assert second.graph is first.graph
    given, expected = embed(second, SAMPLES, exact), embed(network, SAMPLES, Runtime())
    np.testing.assert_allclose(np.vstack(given), np.vstack(expected), atol=1e-5, rtol=1e-4)


def test_fine_tuning_ends_alike_with_its_frozen_stages_compiled(run, monkeypatch, tmp_path):
    settings = {"train.epochs": 2, "train.stages": 1, "train.optimizer": "sgd"}
    settings |= {"augment.rotation": 10, "compute.precision": "float32"}
    in_torch, compiled = run(settings), []

    def fastest(network, runtime, stop):
        compiled.append(compiling.fastest(network, runtime, stop))
        return compiled[-1]

    monkeypatch.setattr(training, "fastest", fastest)
    monkeypatch.setattr(devices, "_WORTH_COMPILING", 0)
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    weights = [
        safetensors.torch.load_file(each.folder / "model" / "network_0.safetensors")
        for each in (in_torch, run(settings))
    ]
    assert sum(isinstance(each, compiling.Compiled) for each in compiled) == 1  # not for a timing
    torch.testing.assert_close(*weights, atol=1e-4, rtol=1e-4)


def test_openvino_pins_no_thread_to_a_core(network):
    assert not compiling.fastest(network, FAST)._model.get_property("ENABLE_CPU_PINNING")


def test_an_unfaithful_network_stays_in_torch_and_says_so(network, monkeypatch, capsys):
    monkeypatch.setattr(compiling.Compiled, "run", lambda _, x: [-network.features(x)])
    assert compiling.fastest(network, FAST) is network
    assert "too inexact" in capsys.readouterr().err


def test_openvino_loads_without_its_telemetry():
    program = """
import sys
from automed.process.telemetry import import_openvino
import_openvino()
users = [m for name, m in sys.modules.items() if name.startswith("openvino.") and "tm" in vars(m)]
assert users and all(user.tm.__name__.endswith("telemetry_stub") for user in users)
assert not any(name.startswith("openvino_telemetry") for name in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
