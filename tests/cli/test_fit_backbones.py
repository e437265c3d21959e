from automed.api import running
from automed.recipe.loading import load_experiment, with_data


def test_named_backbones_are_tried_first(tmp_path, monkeypatch):
    def candidates(recipe, data, *, set, **_):
        space = load_experiment(recipe, with_data(set, data)).recipe.optimizer.space
        return list(space["backbone"].choices)

    monkeypatch.setattr(running, "run", candidates)
    usual = running.fit(tmp_path)
    assert running.fit(tmp_path, backbones=["squeezenet", "resnet50", "owkin/phikon"]) == [
        {"use": "squeezenet"},
        {"use": "timm", "model": "resnet50"},
        {"use": "huggingface", "model": "owkin/phikon"},
        *usual,
    ]
    assert running.fit(tmp_path, backbones="efficientnet") == ["efficientnet", *usual]
    assert running.fit(tmp_path, backbones="mobilenet") == ["mobilenet", *usual]
