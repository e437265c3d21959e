"""The planner on a simulated machine, and `fit` on a real one."""

from types import SimpleNamespace

import numpy as np
import pytest

import automed
from automed import Cost, Search, Trial
from automed.recipe.loading import load_experiment, without_search
from automed.search.cost_model import CostModel
from automed.search.history import winner
from automed.search.trials import Record
from automed.targets.classes import Classes
from automed.testing import check_component
from scans import digests

AUTO = load_experiment("auto").recipe
PLANNER = AUTO.optimizer


def simulate(budget, slices=1, cases=100, loss=0.2, settings=None):
    """A network takes 50 s a slice at 224 pixels, MobileNet a tenth, and an epoch as long as that.

    Pooling patches takes a fifth as long as DINOv2's pass, and half that if it is hurried.
    """
    history, embedded, spent = [], set(), 0.0
    planner = load_experiment("auto", settings).recipe.optimizer if settings else PLANNER
    space = planner.search_space()
    space["pooling"] = automed.Range(choices=("mean", "patches"))  # as with no masks
    if slices == 1:
        del space["preprocess.slices"]

    def work(settings):
        most = settings.get("preprocess.slices")
        seen = min(slices, most) if isinstance(most, int) else slices
        return str(settings["backbone"]), seen * (settings["backbone.size"] / 224) ** 2

    def cost(settings):
        name, area = work(settings)
        one = (5 if "mobilenet" in name else 50) * area
        passes = (work(settings) not in embedded) + settings.get("train.epochs", 0)
        pooling = 10 * area * (settings["pooling"] == "patches")
        return Cost(1 + passes * one + pooling, 5 + one / 2 / slices)

    while True:
        rng = np.random.default_rng(0)
        proposal = planner.propose(Search(space, history, rng, 0, budget - spent, cost, cases))
        if proposal is None:
            return history
        trial, finish = cost(proposal.settings)
        assert spent + trial / (2 if proposal.stage == "pooling" else 1) + finish <= budget
        assert space.holds(proposal.settings)
        spent += trial
        embedded.add(work(proposal.settings))
        history.append(Trial(proposal.settings, "done", loss, loss, stage=proposal.stage))


def briefly(history):
    return [
        (s["backbone"]["use"], s["backbone.size"], s["pooling"])
        for s in (trial.settings for trial in history)
    ]


def trained(history):
    return [trial.settings for trial in history if trial.settings.get("train.epochs")]


@pytest.mark.parametrize("cases", [100, 2000])
@pytest.mark.parametrize("budget", [10, 20, 40, 90, 200, 600, 6000])
def test_the_planner_repeats_nothing_and_keeps_to_its_budget(budget, cases):
    history = simulate(budget, cases=cases)
    assert 0 < len({str(trial.settings) for trial in history}) == len(history)


@pytest.mark.parametrize(
    ("budget", "network", "size"),
    [(6000, "dinov2", 224), (96, "dinov2", 224), (60, "dinov2", 168), (25, "mobilenet", 224)],
)
def test_one_pass_at_the_largest_size_that_fits_feeds_both_poolings(budget, network, size):
    # DINOv2 needs 6 + 85 (size / 224)² seconds for both, and MobileNet 6 + 17.5 (size / 224)².
    assert briefly(simulate(budget)) == [(network, size, "mean"), (network, size, "patches")]


def test_more_time_buys_more_fine_tuning_and_never_at_the_cost_of_the_frozen_network():
    work = []
    for budget in (200, 600, 2400):
        history = simulate(budget, cases=2000)
        [tuned] = trained(history)
        work.append(tuned["train.epochs"] * tuned["backbone.size"] ** 2)
        assert history[:2] == simulate(budget, cases=100)
    assert 2 * work[0] < work[1] < work[2] / 2


def test_nothing_is_fine_tuned_without_cases_time_or_room_or_against_the_users_word():
    assert not trained(simulate(6000, cases=499))
    assert not trained(simulate(100, cases=2000))
    assert not trained(simulate(6000, cases=2000, loss=0.01))
    assert not trained(simulate(6000, cases=2000, settings={"train.epochs": 0}))
    assert not trained(simulate(6000, cases=2000, settings={"backbone.use": "dinov2"}))


def test_nothing_else_starts_while_the_pass_that_it_needs_is_running():
    [first, *_] = simulate(600)
    running = [Trial(first.settings, "running", stage=first.stage)]
    space = PLANNER.search_space()
    del space["preprocess.slices"]
    assert PLANNER.propose(Search(space, running, np.random.default_rng(0))) is None


def test_a_limit_on_the_models_speed_holds_from_the_first_trial(scans, tmp_path, monkeypatch):
    def rate(costs, members):
        return 1000 / max(each.backbone.size for each in members)

    monkeypatch.setattr(CostModel, "images_per_second", rate)
    space = {"backbone": [{"use": "preact_resnet", "blocks": [1]}], "backbone.size": [32, 16]}
    settings = {"optimizer.space": space, "optimizer.images_per_second": 50, "split.test": 0.3}
    trials = automed.fit(scans, 5, out=tmp_path / "fit", set=settings).trials
    assert trials.select(["backbone.size", "pooling"]).to_pydict() == {
        "backbone.size": [16, 16],
        "pooling": ["mean", "patches"],
    }


def test_several_backbones_share_the_time():
    choices = [{"use": "convnext"}, {"use": "dinov2"}]
    tried = briefly(simulate(110, settings={"optimizer.space.backbone": choices}))
    assert [network for network, *_ in tried] == ["convnext"] * 2 + ["dinov2"] * 2


def test_the_planner_keeps_to_the_space_of_fit():
    check_component(PLANNER)


@pytest.mark.parametrize(
    ("budget", "slices"), [(20, 8), (60, 32), (120, 64), (140, "all"), (900, "all"), (1e5, "all")]
)
def test_slices_are_skipped_only_as_far_as_the_cheapest_network_needs(budget, slices):
    history = simulate(budget, slices=100)  # for which MobileNet at 112 pixels takes 125 s
    assert {trial.settings["preprocess.slices"] for trial in history} == {slices}


def test_fit_gives_a_leaderboard_and_a_recipe_that_repeats_the_winner(scans, tmp_path):
    tiny = [{"use": "preact_resnet", "blocks": [1], "filters": n} for n in (6, 4)]
    space = {"backbone": tiny, "backbone.size": [32, 16]}
    space["train.epochs"] = {"choices": [0, 2, 1], "when": {"backbone": tiny[1]}}
    settings = {"optimizer.space": space, "optimizer.least_cases": 0, "optimizer.least_loss": 0}
    result = automed.fit(scans, 5, out=tmp_path / "fit", set=settings | {"split.test": 0.3})
    assert {"train.epochs", "pooling"} <= set(result.trials["stage"].to_pylist())
    assert sum(result.trials["weight"].to_pylist()) == pytest.approx(1, abs=1e-3)
    assert "Leaderboard" in (result.folder / "report.html").read_text()
    assert result.test["balanced_accuracy"]["value"] > 0.85
    again = automed.run(result.folder / "best.toml", out=tmp_path / "again")
    assert again.splits == result.splits
    assert digests(again.folder / "model") == digests(result.folder / "model")


def record(wrong, rows, sureness=0.9, **settings):
    labels = np.arange(rows) % 2
    called = np.where(np.arange(rows) < wrong, 1 - labels, labels)
    said = np.where(np.eye(2)[called], sureness, 1 - sureness)
    dev = SimpleNamespace(
        labels=np.arange(400) % 2, groups=np.arange(400), target=Classes(["a", "b"])
    )
    return Record(
        settings, "", without_search(AUTO, settings), dev, rows=list(range(rows)), raw=said
    )


@pytest.mark.parametrize(
    ("simple", "elaborate", "simple_wins"),
    [
        (record(40, 400), record(39, 400, **{"preprocess.flips": True}), True),
        (record(40, 400), record(25, 400, **{"preprocess.flips": True}), False),
        (record(4, 400), record(2, 64, **{"train.epochs": 1}), True),
        (record(14, 400), record(2, 64, **{"train.epochs": 1}), False),
    ],
)
def test_the_simpler_trial_wins_a_near_tie_and_only_that(simple, elaborate, simple_wins):
    options = PLANNER.model_copy(update={"metric": "balanced_accuracy", "prefer_simple": True})
    assert winner([elaborate, simple], options) is (simple if simple_wins else elaborate)
