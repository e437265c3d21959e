import pytest
import timm
import torch
from torch.nn import functional

from automed import AutomedError
from automed.encoders.encoder import build_network
from automed_plugins.backbones.timm_models import Timm

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
ALL = ["mean", "max", "min", "std"]


def beside_timm(tmp_path, model, name, **options):
    torch.save(model.eval().state_dict(), tmp_path / "w.pth")
    network = build_network(Timm(model=name, size=64, weights=tmp_path / "w.pth", **options), 2, 0)
    return network.features(IMAGES), (IMAGES - network.mean) / network.std


def statistics(grid):
    places = grid.flatten(2)
    return [places.mean(2), places.amax(2), places.amin(2), places.std(2, correction=0)]


def test_a_transformer_stopped_early_gives_its_class_token_and_statistics_at_each_depth(tmp_path):
    model = timm.create_model("test_vit", img_size=64)
    torch.nn.init.uniform_(model.norm.weight, 0.5, 2)  # near 0, the floor under a variance shows
    options = {"statistics": ALL, "blocks": 4, "layers": 2, "stride": 2}
    features, images = beside_timm(tmp_path, model, "test_vit", **options)
    depths = model.forward_intermediates(
        images, [1, 3], norm=True, return_prefix_tokens=True, intermediates_only=True
    )
    expected = [each for grid, prefix in depths for each in (prefix[:, 0], *statistics(grid))]
    torch.testing.assert_close(features, torch.cat(expected, dim=1))


@pytest.mark.parametrize(("names", "count"), [(ALL, 4), (None, 1)])
def test_a_convolutional_network_gives_statistics_of_unit_size(tmp_path, names, count):
    model = timm.create_model("test_resnet")
    options = {"statistics": names, "blocks": 3, "layers": 2}
    features, images = beside_timm(tmp_path, model, "test_resnet", **options)
    depths = model.forward_intermediates(images, [2, 3], intermediates_only=True)
    found = [each for grid in depths for each in statistics(grid)[:count]]
    expected = torch.cat([functional.layer_norm(each, each.shape[1:]) for each in found], dim=1)
    torch.testing.assert_close(features, expected, atol=1e-2, rtol=1e-3)


def test_more_blocks_than_there_are_is_refused():
    with pytest.raises(AutomedError, match="is cut into 6 blocks"):
        Timm(model="test_vit", size=32, weights="none", blocks=7).build(2, False)
