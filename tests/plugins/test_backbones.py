import pytest
import safetensors.torch
import timm
import torch
import torchvision

from automed import AutomedError
from automed.encoders.encoder import build_network
from automed_plugins.backbones.corona_net import CoronaNet
from automed_plugins.backbones.preact_resnet import PreactResNet
from automed_plugins.backbones.squeezenet import SqueezeNet
from automed_plugins.backbones.timm_models import DenseNet201, Timm
from automed_plugins.pretraining.decoder import Autoencoder, decoder
from scans import shared

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def normalised(network):
    return (IMAGES - network.mean) / network.std


@pytest.mark.parametrize(
    ("name", "stages"),
    [("resnet18", 5), ("densenet121", 5), ("convnext_atto", 5), ("mobilenetv3_small_050", 6),
     ("regnetx_002", 5), ("hrnet_w18_small", 1)],
)  # fmt: skip
def test_a_timm_model_cut_into_stages_gives_timms_own_features(tmp_path, name, stages):
    model = timm.create_model(name).eval()
    safetensors.torch.save_file(model.state_dict(), tmp_path / "w.safetensors")
    network = build_network(Timm(model=name, size=64, weights=tmp_path / "w.safetensors"), 2, 0)
    expected = model.forward_head(model.forward_features(normalised(network)), pre_logits=True)
    assert len(network.stages) == stages
    torch.testing.assert_close(network.features(IMAGES), expected)


def test_a_transformer_gives_its_class_token_and_its_mean_patch(tmp_path):
    model = timm.create_model("test_vit", img_size=64).eval()
    torch.save(model.state_dict(), tmp_path / "w.pth")
    network = build_network(Timm(model="test_vit", size=64, weights=tmp_path / "w.pth"), 2, 0)
    tokens = model.forward_features(normalised(network))
    expected = torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
    torch.testing.assert_close(network.features(IMAGES), expected)


def test_squeezenet_from_a_file_gives_torchvisions_thousand_outputs(tmp_path):
    model = torchvision.models.squeezenet1_1().eval()
    torch.save(model.state_dict(), tmp_path / "w.pth")
    network = build_network(SqueezeNet(size=64, weights=tmp_path / "w.pth"), 2, 0)
    torch.testing.assert_close(network.features(IMAGES), model(normalised(network)))


def test_weights_that_are_missing_or_unfit_are_refused(tmp_path, monkeypatch):
    def offline(*args, **options):
        raise OSError("no network")

    monkeypatch.setattr(torchvision.models.WeightsEnum, "get_state_dict", offline)
    with pytest.raises(AutomedError, match="could not be downloaded"):
        SqueezeNet().download()
    torch.save({"conv1.weight": torch.zeros(1)}, tmp_path / "w.pth")
    with pytest.raises(AutomedError, match="does not fit"):
        Timm(weights=tmp_path / "w.pth").build(2, True)
    with pytest.raises(AutomedError, match='Did you mean "resnet18"'):
        Timm(model="resnt18").download()


def test_the_decoder_has_the_papers_sizes_layer_by_layer():
    values, shapes = torch.zeros(2, 1, 1, 3), []
    for layer in decoder(3, 224, "tanh"):
        values = layer(values)
        shapes.append(tuple(values.shape[1:]))
    channels = [8, 10, 14, 16, 18, 20, 22, 24, 32, 3, 3]
    sides = [4, 8, 10, 40, 120, 122, 245, 239, 233, 227, 224]
    assert shapes == [(6, 2, 3), *zip(channels, sides, sides, strict=True)]


@pytest.mark.parametrize(
    ("activation", "classes", "size"),
    [("tanh", 2, 16), ("relu", 3, 64), ("leaky_relu", 4, 65), ("maxout", 8, 33), ("siren", 5, 96)],
)
def test_every_class_score_reaches_a_reconstruction_of_any_size(activation, classes, size):
    network = build_network(PreactResNet(size=size, blocks=[1], filters=4), classes, 0)
    autoencoder, images = Autoencoder(network, activation), torch.rand(2, 3, size, size)
    assert autoencoder.reconstruct(images).shape == images.shape
    autoencoder(images).backward()
    assert network.head.weight.grad.abs().sum(dim=1).min() > 0


def layers(network, kind):
    return [layer for layer in network.modules() if isinstance(layer, kind)]


def test_the_papers_networks_have_the_papers_shapes():
    corona = build_network(CoronaNet(weights="none"), 3, 0)
    assert [each.in_features for each in layers(corona, torch.nn.Linear)] == [4900, 50, 30, 20]
    assert len(layers(corona, torch.nn.Conv2d)) == 13 + 1
    resnet = build_network(PreactResNet(), 3, 0)
    assert len(layers(resnet, torch.nn.Conv2d)) == 32
    assert resnet.head.in_features == 25088


@pytest.mark.parametrize("backbone", [CoronaNet(weights="none"), PreactResNet()])
def test_the_full_size_networks_take_a_training_step(backbone):
    network, images = build_network(backbone, 3, 0).train(), torch.rand(2, 3, 224, 224)
    first = next(network.parameters())
    before, optimizer = first.clone(), torch.optim.SGD(network.parameters(), 0.01)
    torch.nn.functional.cross_entropy(network(images), torch.tensor([0, 2])).backward()
    optimizer.step()
    assert first.isfinite().all()
    assert not torch.equal(first, before)


def test_densenet201_ends_with_its_last_dense_block_and_1920_features():
    network = build_network(DenseNet201(weights="none", size=64), 2, 0)
    hidden, _ = network.frozen_forward(IMAGES, len(network.stages) - 1)
    assert hidden.shape[1:] == (896, 2, 2)
    assert network.features(IMAGES).shape == (2, 1920)


def test_real_weights_learn_real_x_rays(run):
    settings = {"backbone": {"use": "timm", "size": 96}, "compute.precision": "auto"}
    result = run(settings, shared("cxr-420"))
    assert result.test["n"] == 63
    assert result.results["development"]["accuracy"] > 0.85
    assert "shortcut" in {finding.kind for finding in result.findings}
