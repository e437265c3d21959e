import pytest
import safetensors.torch
import torch
from torchvision.models import vgg

from automed.encoders.encoder import build_network
from automed_plugins.backbones.batch_norm import with_batch_norm
from automed_plugins.backbones.corona_net import CoronaNet

PLAIN = {"model": "vgg16.tv_in1k", "size": 32, "weights": "none"}


@pytest.mark.parametrize("training", [False, True])
def test_added_batch_norm_starts_as_the_identity_and_then_normalises(training):
    plain, images = vgg.make_layers([4, "M", 6]), 5 + torch.randn(8, 3, 16, 16)
    added = with_batch_norm(plain).train(training)
    for _ in range(2):
        torch.testing.assert_close(added(images), plain(images), atol=1e-3, rtol=1e-3)
    before = added.train()(images)
    plain[0].bias.data += 3
    torch.testing.assert_close(added(images), before, atol=1e-3, rtol=1e-3)


def test_weights_learned_without_batch_norm_give_the_same_features_with_it(tmp_path):
    body, file = vgg.make_layers(vgg.cfgs["D"]).eval(), tmp_path / "vgg.safetensors"
    for layer in body:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    safetensors.torch.save_file(body.state_dict(prefix="features."), file)
    network, images = (
        build_network(CoronaNet(**PLAIN | {"weights": file}), 3, 0),
        torch.rand(2, 3, 32, 32),
    )
    assert sum(isinstance(each, torch.nn.BatchNorm2d) for each in network.modules()) == 13
    expected = network.stages[-1][-1](body((images - network.mean) / network.std)).flatten(1)
    torch.testing.assert_close(network.features(images), expected, atol=1e-3, rtol=1e-3)


def test_a_model_of_format_1_keeps_its_layers():
    network = build_network(CoronaNet(**CoronaNet.upgrade(PLAIN)), 3, 0)
    last = [name for name in network.state_dict() if name.startswith("stages.4")]
    assert last == [f"stages.4.{n}.{part}" for n in (0, 2, 4, 7) for part in ("weight", "bias")]
