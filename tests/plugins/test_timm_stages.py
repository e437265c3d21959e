"""How timm's models are cut and tapped, against timm's own outputs."""

import pytest
import safetensors.torch
import timm
import torch
from torch.nn.functional import interpolate, layer_norm

from automed import AutomedError
from automed.plugin.network import Network
from automed_plugins.backbones.timm_models import Timm


def images(size):
    return torch.rand(2, 3, size, size, generator=torch.Generator().manual_seed(0))


def trained(name, file, **options):
    """A timm model, saved in the file, none of whose layers is the identity that it began as."""
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=0, **options).eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    safetensors.torch.save_file(model.state_dict(), file)
    return model


def built(backbone, load_weights=True):
    return Network(backbone.build(2, load_weights), backbone.size, 2).eval().requires_grad_(False)


def normalised(network, size):
    return (images(size) - network.mean) / network.std


@pytest.fixture
def file(tmp_path):
    return tmp_path / "w.safetensors"


@pytest.mark.parametrize(
    ("name", "layers", "stride", "indices"),
    [
        ("test_vit", 3, 1, [3, 4]),  # of six blocks
        ("test_vit", 3, 2, [1, 3]),
        ("convnext_atto", 2, 1, [2]),  # of four stages
        ("convnext_atto", 2, 3, [0]),
        ("test_resnet", 3, 1, [2, 3]),  # of the stem and four stages
    ],
)
def test_layers_and_stride_add_timms_own_intermediate_outputs(file, name, layers, stride, indices):
    model = trained(name, file, **{"img_size": 64} if "vit" in name else {})
    last = built(Timm(model=name, size=64, weights=file))
    network = built(Timm(model=name, size=64, weights=file, layers=layers, stride=stride))
    given = normalised(network, 64)
    if "vit" in name:
        options = {"output_fmt": "NLC", "return_prefix_tokens": True}
        outputs = model.forward_intermediates(given, indices, **options)[1]
        means = [torch.cat(tokens, dim=1).mean(dim=1) for tokens in outputs]
    else:
        means = [each.mean(dim=(2, 3)) for each in model.forward_intermediates(given, indices)[1]]
    expected = [*(layer_norm(mean, mean.shape[1:]) for mean in means), last.features(images(64))]
    torch.testing.assert_close(network.features(images(64)), torch.cat(expected, dim=1))


def test_more_layers_than_there_are_stages_are_refused():
    with pytest.raises(AutomedError, match="too few for these layers and stride"):
        Timm(model="test_resnet", size=32, weights="none", layers=3, stride=3).build(2, True)


@pytest.mark.parametrize(("name", "size"), [("test_vit", 40), ("convnext_atto", 35)])
def test_every_pixel_counts_at_a_size_that_is_no_multiple_of_the_patch(name, size):
    network, given = built(Timm(model=name, size=size, weights="none")), images(size)
    network.features(given.requires_grad_())[:, 0].sum().backward()
    assert given.grad.abs().sum(dim=(0, 1)).min() > 0


def test_a_transformer_sees_the_image_enlarged_to_whole_patches(file):
    model = trained("test_vit", file, img_size=48)
    network = built(Timm(model="test_vit", size=40, weights=file))
    token = model.forward_features(interpolate(normalised(network, 40), 48, mode="bicubic"))[:, 0]
    torch.testing.assert_close(network.features(images(40))[:, :64], token)


def test_a_transformer_of_format_1_still_drops_the_edge_that_it_was_fitted_without(file):
    name = "vit_tiny_patch16_224"
    model = trained(name, file, img_size=40)
    stored = built(Timm(model=name, size=32, weights=file)).state_dict()
    table = {"model": name, "size": 40, "weights": "pretrained", "layers": 1, "stride": 1}
    network = built(Timm(**Timm.upgrade(table)), load_weights=False)
    network.load_state_dict(stored)
    token = model.forward_features(normalised(network, 40))[:, 0]
    torch.testing.assert_close(network.features(images(40))[:, :192], token)


def test_a_model_whose_last_layer_begins_as_the_identity_loads_once_saved(file):
    model = trained("resmlp_12_224", file, img_size=32)
    backbone = Timm(model="resmlp_12_224", size=32, weights=file)
    network = built(backbone, load_weights=False)
    network.load_state_dict(built(backbone).state_dict())
    torch.testing.assert_close(network.features(images(32)), model(normalised(network, 32)))


def test_weights_that_fit_one_size_name_that_size(file):
    trained("resmlp_12_224", file)
    with pytest.raises(AutomedError, match=r"Set backbone\.size = 224"):
        Timm(model="resmlp_12_224", size=32, weights=file).build(2, True)
    assert built(Timm(model="resmlp_12_224", size=224, weights=file)).head.in_features == 384
