"""Finding published weights, against a mock of the hub and of its cache."""

import errno
import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from huggingface_hub import errors

from automed import AutomedError
from automed.auditing import likeness
from automed.recipe.files import locate
from automed_plugins.backbones.corona_net import CoronaNet
from automed_plugins.backbones.fused import Fused
from automed_plugins.backbones.hub import PINNED
from automed_plugins.backbones.huggingface import HuggingFace
from automed_plugins.backbones.preact_resnet import PreactResNet
from automed_plugins.backbones.squeezenet import SqueezeNet
from automed_plugins.backbones.timm_models import ConvNeXt, DenseNet201, DINOv2, MobileNet, Timm
from scans import TINY

OLD, NEW = "a" * 40, "b" * 40


class Hub:
    """A cache laid out as the client's is, and a hub that answers every download with `error`."""

    def __init__(self, folder):
        self.folder, self.asked, self.error = folder, [], OSError("no network")

    def add(self, repository, commit, content=b""):
        root = self.folder / f"models--{repository.replace('/', '--')}"
        for part in ("blobs", "refs", f"snapshots/{commit}"):
            (root / part).mkdir(parents=True, exist_ok=True)
        (root / "refs" / "main").write_text(commit)
        (root / "blobs" / commit).write_bytes(content)
        link = root / "snapshots" / commit / "model.safetensors"
        link.symlink_to(root / "blobs" / commit)
        return link

    def download(self, repository, file, revision):
        self.asked.append((repository, revision))
        raise self.error


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path / "hub")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(hub.folder))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hub.download)
    return hub


@pytest.mark.parametrize(
    "backbone",
    [Timm(), DenseNet201(), ConvNeXt(), DINOv2(), MobileNet(), CoronaNet(model="vgg16.tv_in1k")],
    ids=lambda backbone: backbone.name,
)
def test_a_recipes_weights_stay_the_same_when_the_hubs_change(hub, backbone):
    repository = f"timm/{backbone.model}"
    assert (backbone.weight_files(), hub.asked) == ([], [])
    with pytest.raises(AutomedError, match="Check the network"):
        backbone.download()
    [(_, commit)] = hub.asked
    assert re.fullmatch("[0-9a-f]{40}", commit)
    pinned = hub.add(repository, commit)
    hub.add(repository, NEW)
    assert backbone.weight_files() == [pinned]


@pytest.mark.parametrize("model", ["resnet26.bt_in1k", "timm/resnet26.bt_in1k", "resnet26"])
def test_another_model_follows_main_unless_it_is_given_a_revision(hub, model):
    old, new = (hub.add("timm/resnet26.bt_in1k", commit) for commit in (OLD, NEW))
    assert Timm(model=model).weight_files() == [new]
    assert Timm(model=model, revision=OLD).weight_files() == [old]
    assert Timm(model=model, weights="none").weight_files() == []
    assert Fused(members=[Timm(model=model), PreactResNet()]).weight_files() == [new]


def test_the_file_that_keys_the_cache_is_the_one_that_is_read(hub):
    models = {commit: timm.create_model("test_resnet") for commit in (OLD, NEW)}
    for commit, model in models.items():
        hub.add("timm/test_resnet.r160_in1k", commit, safetensors.torch.save(model.state_dict()))
    backbone = Timm(model="test_resnet.r160_in1k", size=32, revision=OLD)
    [file] = backbone.weight_files()
    for each in (backbone, Timm(model="test_resnet", size=32, weights=file)):
        first = next(each.build(2, True).stages[0].parameters())
        assert torch.equal(first, next(models[OLD].parameters()))


def test_a_machine_with_only_another_revision_is_told_how_to_use_it(hub):
    other = hub.add("timm/densenet201.tv_in1k", NEW)
    with pytest.raises(AutomedError, match=r'backbone\.revision = "main"'):
        DenseNet201().download()
    DenseNet201(revision="main").download()
    assert DenseNet201(revision="main").weight_files() == [other]


def answer(kind, status):
    error = kind.__new__(kind)  # its arguments differ between the client's versions
    error.response = SimpleNamespace(status_code=status)
    return error


def not_in_cache(cause):
    error = errors.LocalEntryNotFoundError("not in the cache")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (answer(errors.GatedRepoError, 403), "is gated.*hf auth login"),
        (answer(errors.RepositoryNotFoundError, 401), "another backbone.model"),
        (answer(errors.RevisionNotFoundError, 404), 'no revision "v2"'),
        (not_in_cache(answer(errors.HfHubHTTPError, 403)), "HTTP 403"),
        (not_in_cache(ConnectionError()), "Check the network"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space.*HF_HOME"),
    ],
)
def test_a_failed_download_names_its_cause(hub, error, advice):
    hub.error = error
    with pytest.raises(AutomedError, match=advice):
        Timm(revision="v2").download()


def test_squeezenets_weights_are_found_where_torchvision_keeps_them(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    assert SqueezeNet().weight_files() == []
    name = torchvision.models.SqueezeNet1_1_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
    file = tmp_path / "hub" / "checkpoints" / name
    file.parent.mkdir(parents=True)
    torch.save({}, file)
    assert SqueezeNet().weight_files() == [file]
    assert SqueezeNet(weights="none").weight_files() == []


def test_looking_for_a_recipes_weights_imports_neither_timm_nor_torch():
    code = (
        "import sys; from automed_plugins.backbones.timm_models import DINOv2;"
        "DINOv2().weight_files(); print({'timm', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def moved_to_another_machine(hub, folder, monkeypatch):
    """As HF_HOME and TORCH_HOME would have it, with nothing left of the first machine's cache."""
    shutil.rmtree(hub.folder)
    assert not any(file.is_symlink() for file in folder.rglob("*"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setenv("TORCH_HOME", str(folder))


def test_download_gathers_all_that_a_search_could_need(hub, cli, tmp_path, monkeypatch):
    for repository, commit in PINNED.items():
        hub.add(repository, commit, repository.encode())
    (tmp_path / "mine.toml").write_text(
        'backbone = "mobilenet"\nvariants.other.backbone = "dinov2"\n'
        'optimizer = {use = "random", trials = 2, space.backbone = ["convnext", "densenet201"]}'
    )
    assert cli("download", tmp_path / "mine.toml", "--out", tmp_path / "out").exit_code == 0
    moved_to_another_machine(hub, tmp_path / "out", monkeypatch)
    for backbone in (MobileNet(), DINOv2(), ConvNeXt(), DenseNet201()):
        backbone.download()
        assert [file.read_text() for file in backbone.weight_files()] == [f"timm/{backbone.model}"]
    assert CoronaNet(model="vgg16.tv_in1k").weight_files() == []
    recipes = {name: locate(name) for name in ("aco_densenet", "aco_squeezenet")}
    monkeypatch.setattr("automed.api.diagnosing.shipped_recipes", lambda: recipes)
    report = cli("doctor").stdout
    assert re.search(r"densenet201.tv_in1k +at hand, for aco_densenet", report)
    assert re.search(r"squeezenet +not downloaded, for aco_squeezenet", report)
    assert hub.asked == []


def test_download_adds_named_networks_and_the_one_for_look_alikes(hub, cli, tmp_path, monkeypatch):
    hub.add(f"timm/{likeness.MODEL}", likeness.REVISION)
    own = {"mean": [0.5] * 3, "std": [0.5] * 3, "input_size": [3, 48, 48]}
    config = hub.add("lab/net", NEW).with_name("config.json")
    config.write_text(json.dumps({"architecture": "test_vit", "pretrained_cfg": own}))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    name = torchvision.models.SqueezeNet1_1_Weights.IMAGENET1K_V1.url.rpartition("/")[2]
    (tmp_path / "torch/hub/checkpoints").mkdir(parents=True)
    torch.save({}, tmp_path / "torch/hub/checkpoints" / name)
    for backbone in ('{use = "huggingface", model = "lab/net"}', "squeezenet"):
        result = cli("download", TINY, "--set", f"backbone={backbone}", "--out", tmp_path / "out")
        assert result.exit_code == 0, result.stderr
    moved_to_another_machine(hub, tmp_path / "out", monkeypatch)
    [part] = HuggingFace(model="lab/net").parts()
    assert (part.revision, part.size, len(part.weight_files())) == (NEW, 48, 1)
    assert SqueezeNet().weight_files() and likeness.weights_at_hand()
    assert hub.asked == []


def test_a_download_that_fails_leaves_no_folder_to_trust(hub, cli, tmp_path):
    result = cli("download", "aco_densenet", "--out", tmp_path / "out")
    assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
    assert "Check the network" in result.stderr


def test_weights_at_a_url_are_fetched_once(hub, tmp_path, monkeypatch):
    def download(url, file):
        asked.append(url)
        torch.save(model.state_dict(), file)

    asked, model = [], timm.create_model("legacy_seresnet18")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    backbone = Timm(model="legacy_seresnet18", size=32)
    assert backbone.weight_files() == []
    backbone.download()
    first = next(backbone.build(2, True).stages[0].parameters())
    assert torch.equal(first, next(model.parameters()))
    assert asked == [model.pretrained_cfg["url"]]
    assert backbone.weight_files() == list((tmp_path / "hub" / "checkpoints").iterdir())
