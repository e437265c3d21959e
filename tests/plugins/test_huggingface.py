import json
import shutil

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
import transformers
from PIL import Image

import automed
from automed import AutomedError, Backbone
from automed.cache import keys
from automed.encoders.encoder import build_network, weights_of
from automed.model.heat_maps import _effects
from automed_plugins.backbones import hub
from automed_plugins.backbones.huggingface import HuggingFace
from automed_plugins.backbones.timm_models import Timm
from scans import write_scans

PIXELS = torch.randint(256, (2, 32, 32, 3), generator=torch.Generator().manual_seed(0)).byte()
PIXELS[1] //= torch.tensor([1, 2, 4]).byte()
PICTURES = [Image.fromarray(each) for each in PIXELS.numpy()]
IMAGES = PIXELS.permute(0, 3, 1, 2).contiguous() / 255
OWN = {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.6, 0.7]}
MEAN, STD = (torch.tensor(each).view(3, 1, 1) for each in OWN.values())
NORMALISED = (IMAGES - MEAN) / STD
VIT = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
VIT |= {"image_size": 32, "patch_size": 8}
CONVOLUTIONAL = {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2}
SWIN = {"embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 2, "image_size": 32}
SWINV2 = SWIN | {"pretrained_window_sizes": [8]}
EFFICIENTNET = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128}
MOBILEVIT = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 7, "num_attention_heads": 1}
AS_THEY_ARE = {"size": {"height": 32, "width": 32}, "do_center_crop": False}


def trained(model):
    torch.manual_seed(0)
    for each in model.parameters():
        each.data += 0.1 * torch.randn_like(each)
    return model.eval()


def publish(folder, architecture, **options):
    config = transformers.AutoConfig.for_model(architecture, **options)
    model = trained(transformers.AutoModel.from_config(config))
    model.save_pretrained(folder)
    own = {"image_mean": OWN["mean"], "image_std": OWN["std"], "size": {"shortest_edge": 36}}
    (folder / "preprocessor_config.json").write_text(json.dumps(own | {"crop_size": 32}))
    return model


def network_of(backbone):
    [part] = backbone.parts()
    part.download()
    return build_network(part, 2, 0)


def class_and_mean(tokens, prefix=1):
    return torch.cat([tokens[:, 0], tokens[:, prefix:].mean(dim=1)], dim=1)


@pytest.mark.parametrize(
    ("architecture", "options", "stages", "expected"),
    [
        ("vit", VIT, 3, lambda out, _: class_and_mean(out.last_hidden_state)),
        ("dinov2", VIT, 3, lambda out, _: class_and_mean(out.last_hidden_state)),
        ("dinov2_with_registers", VIT, 3, lambda out, _: class_and_mean(out.last_hidden_state, 5)),
        ("clip_vision_model", VIT, 3, lambda out, m: class_and_mean(m.post_layernorm(out[0]))),
        ("siglip_vision_model", VIT, 3, lambda out, _: out.last_hidden_state.mean(dim=1)),
        ("resnet", CONVOLUTIONAL, 3, lambda out, _: out.pooler_output.flatten(1)),
        ("convnext", CONVOLUTIONAL, 3, lambda out, _: out.pooler_output),
        ("convnextv2", CONVOLUTIONAL, 3, lambda out, _: out.pooler_output),
        ("swin", SWIN, 1, lambda out, _: out.pooler_output),
    ],
)
def test_stages_give_the_librarys_own_output(tmp_path, architecture, options, stages, expected):
    model = publish(tmp_path, architecture, **options)
    network = network_of(HuggingFace(model=str(tmp_path)))
    assert (network.size, len(network.stages)) == (32, stages)
    torch.testing.assert_close(network.features(IMAGES), expected(model(NORMALISED), model))


def publish_with(processor, folder, architecture, options):
    """The library's own features of IMAGES, through its own processor."""
    model = publish(folder, architecture, **options)
    pixels = processor(PICTURES, return_tensors="pt")["pixel_values"].float()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
    torch.optim.swa_utils.update_bn([torch.randn(16, 3, 32, 32) * pixels.std()], model)
    model.save_pretrained(folder)  # with batch norm that lets the input through
    processor.save_pretrained(folder)
    hidden = model(pixels).last_hidden_state
    return hidden.mean(dim=(2, 3)) if hidden.ndim == 4 else hidden.mean(dim=1)


@pytest.mark.parametrize(
    ("architecture", "options", "processor", "settings"),
    [
        ("efficientnet", EFFICIENTNET, "EfficientNet", {"include_top": True}),
        ("efficientnet", EFFICIENTNET, "EfficientNet", {"rescale_offset": True}),
        ("mobilevit", MOBILEVIT, "MobileViT", {}),
        ("swinv2", SWINV2, "ViT", {}),
        ("swin", SWIN, "ViT", {"do_normalize": False, "do_rescale": False}),
    ],
)
def test_a_network_gets_the_input_that_its_own_processor_gives(
    tmp_path, architecture, options, processor, settings
):
    kind = getattr(transformers, f"{processor}ImageProcessor")
    expected = publish_with(
        kind(**AS_THEY_ARE, **settings), tmp_path / "net", architecture, options
    )
    assert expected.std(dim=0).max() > 0.01
    [part] = HuggingFace(model=str(tmp_path / "net")).parts()
    safetensors.torch.save_file(weights_of(network_of(part)), tmp_path / "saved")
    stored = Backbone.model_validate(part.stored().table(path=lambda _: "omitted"))
    shutil.rmtree(tmp_path / "net")
    features = build_network(stored, 2, 0, tmp_path / "saved").features(IMAGES)
    torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)


def test_a_processor_that_automed_cannot_imitate_is_refused(tmp_path, monkeypatch):
    def with_gamma(self, images, *_, **__):
        return (images / 255) ** 0.5

    publish(tmp_path, "vit", **VIT)
    monkeypatch.setattr(transformers.ViTImageProcessor, "rescale_and_normalize", with_gamma)
    with pytest.raises(AutomedError, match="does more to colours"):
        network_of(HuggingFace(model=str(tmp_path)))


def test_a_model_that_learned_from_other_input_keeps_that_input(tmp_path):
    options = SWINV2 | {"pretrained_window_sizes": [0]}
    model = publish(tmp_path / "net", "swinv2", **options)
    weights = weights_of(network_of(HuggingFace(model=str(tmp_path / "net"))))
    weights |= {"mean": torch.zeros(1, 1, 1), "std": torch.full((1, 1, 1), 2.0)}
    safetensors.torch.save_file(weights, tmp_path / "saved")
    config = {"library": "transformers", "architecture": "swinv2", "mean": [0], "std": [2]}
    stored = HuggingFace(model="net", size=32, config=config | {"arguments": SWIN})
    features = build_network(stored, 2, 0, tmp_path / "saved").features(IMAGES)
    torch.testing.assert_close(features, model(IMAGES / 2).pooler_output)


@pytest.mark.parametrize("nested", [True, False])
def test_the_image_processor_may_lie_within_a_processors_settings(tmp_path, nested):
    model, file = publish(tmp_path, "vit", **VIT), tmp_path / "preprocessor_config.json"
    settings = {"image_processor": json.loads(file.read_text())} if nested else {"patch_size": 8}
    (tmp_path / "processor_config.json").write_text(json.dumps(settings))
    if nested:
        file.unlink()
    features = network_of(HuggingFace(model=str(tmp_path))).features(IMAGES)
    torch.testing.assert_close(features, class_and_mean(model(NORMALISED).last_hidden_state))


def test_a_network_for_images_and_text_gives_its_image_tower(tmp_path):
    text = {key: VIT[key] for key in list(VIT)[:4]}
    model = publish(tmp_path, "clip", vision_config=VIT, text_config=text)
    features = network_of(HuggingFace(model=str(tmp_path))).features(IMAGES)
    torch.testing.assert_close(features[:, :8], model.vision_model(NORMALISED).pooler_output)


def test_the_stored_options_rebuild_the_network_without_its_folder(tmp_path):
    publish(folder := tmp_path / "vit", "vit", **VIT)
    [part] = HuggingFace(model=str(folder), size=20, layers=2).parts()
    network, images = build_network(part, 2, 0), IMAGES[..., :20, :20]
    text = json.dumps(part.stored().table(path=lambda _: "omitted"))
    shutil.rmtree(folder)
    safetensors.torch.save_file(network.state_dict(), tmp_path / "saved")
    again = build_network(Backbone.model_validate(json.loads(text)), 2, 1, tmp_path / "saved")
    assert str(tmp_path) not in text
    torch.testing.assert_close(again(images), network(images))


def test_an_architecture_that_needs_a_repositorys_code_is_refused(tmp_path):
    publish(tmp_path, "vit", **VIT)
    config = {"model_type": "own", "auto_map": {"AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(AutomedError, match="runs no code from a repository"):
        network_of(HuggingFace(model=str(tmp_path)))


def test_a_network_within_a_network_is_not_looked_up_on_the_hub(tmp_path, monkeypatch):
    publish(tmp_path, "vit", **VIT)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "detr", "backbone": "a/b"}))
    monkeypatch.setattr(huggingface_hub.HfApi, "repo_exists", lambda *_: pytest.fail("It asked."))
    with pytest.raises(AutomedError, match="no encoder"):
        network_of(HuggingFace(model=str(tmp_path)))


def test_weights_that_leave_layers_random_are_refused(tmp_path):
    publish(tmp_path, "vit", **VIT)
    transformers.ViTConfig(**VIT | {"num_hidden_layers": 3}).save_pretrained(tmp_path)
    with pytest.raises(AutomedError, match="lacks 16 of"):
        network_of(HuggingFace(model=str(tmp_path)))


@pytest.mark.parametrize(
    "tower",
    [
        {"layers": 2, "width": 16, "head_width": 8, "patch_size": 8},
        {"timm_model_name": "test_vit", "timm_pool": "", "timm_model_kwargs": {"img_size": 32}},
    ],
)
def test_an_open_clip_tower_gives_what_open_clip_projects(tmp_path, tower):
    import open_clip

    text = {"vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
    config = {"embed_dim": 4, "vision_cfg": tower | {"image_size": 32}, "text_cfg": text}
    model = trained(open_clip.CLIP(**config, quick_gelu=True))
    whole = {"model_cfg": config | {"quick_gelu": True}, "preprocess_cfg": OWN}
    (tmp_path / "open_clip_config.json").write_text(json.dumps(whole))
    torch.save(model.state_dict(), tmp_path / "open_clip_pytorch_model.bin")
    token, _ = network_of(HuggingFace(model=str(tmp_path))).features(IMAGES).chunk(2, dim=1)
    visual = model.visual
    projected = token @ visual.proj if "layers" in tower else visual.head(visual.trunk.head(token))
    torch.testing.assert_close(projected, model.encode_image(NORMALISED))


def test_timm_reads_a_hub_name_at_one_commit(tmp_path, monkeypatch):
    (snapshot := tmp_path / "c0ffee").mkdir()
    model = trained(timm.create_model("test_vit", img_size=32, depth=1, init_values=1.0))
    safetensors.torch.save_file(model.state_dict(), snapshot / "model.safetensors")
    config = {"architecture": "test_vit", "pretrained_cfg": OWN | {"input_size": [3, 32, 32]}}

    def cached(repository, revision, names):
        assert (repository, revision) in [("lab/net", "v1"), ("lab/net", "c0ffee")]
        return next(snapshot / name for name in names if (snapshot / name).exists())

    def configured(**arguments):
        (snapshot / "config.json").write_text(json.dumps(config | {"model_args": arguments}))
        return Timm(model="hf-hub:lab/net@v1", size=32)

    monkeypatch.setattr(hub, "cached", cached)
    backbone = configured(depth=1, init_values=1.0)
    assert backbone.parts()[0].revision == "c0ffee"
    expected = class_and_mean(model.forward_features(NORMALISED))
    torch.testing.assert_close(network_of(backbone).features(IMAGES), expected)
    with pytest.raises(AutomedError, match="gives no layer for"):
        network_of(configured(depth=1))


def test_a_heat_map_has_a_value_for_each_patch(tmp_path):
    publish(tmp_path, "dinov2_with_registers", **VIT)
    network = network_of(HuggingFace(model=str(tmp_path)))
    grid, *_ = _effects(network, IMAGES[:1].clone(), torch.linspace(-1, 1, 16).numpy())
    assert grid.shape == (4, 4) and grid.std() > 0


def test_another_version_of_transformers_gives_another_key(monkeypatch):
    backbone = HuggingFace(model="owner/name")
    before = keys.key(backbone)
    monkeypatch.setattr(keys, "installed_versions", lambda names: dict.fromkeys(names, "0.1"))
    assert keys.key(backbone) != before


def test_a_model_records_transformers_and_prints_no_configuration(run, tmp_path):
    publish(folder := tmp_path / "vit", "vit", **VIT)
    model = run({"backbone": {"use": "huggingface", "model": str(folder)}}).folder / "model"
    description = json.loads((model / "model.json").read_text())
    assert description["versions"]["transformers"] == transformers.__version__
    assert "hidden_size" in str(description["backbones"])
    assert "hidden_size" not in (model / "README.md").read_text()
    other = write_scans(tmp_path / "other", seed=5)
    report = automed.evaluate(model, other, out=tmp_path / "evaluation").folder / "report.html"
    assert "hidden_size" not in report.read_text()
