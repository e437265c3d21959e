"""The planner on a simulated machine, and `fit` on a real one."""

from types import SimpleNamespace

import numpy as np
import pytest

import automed
from automed import Cost, Search, Trial
from automed.recipe.loading import load_experiment, without_search
from automed.search.ranking import winner
from automed.search.trials import Record
from automed.targets.classes.target import Classes
from automed.testing import check_component
from scans import digests

AUTO = load_experiment("auto").recipe
PLANNER = AUTO.optimizer


def members(settings):
    backbone = settings["backbone"]
    return [
        each | {"size": settings["backbone.size"]} for each in backbone.get("members", [backbone])
    ]


def simulate(budget):
    """A network takes 50 s at 224 pixels, MobileNet a tenth, and more networks do better."""
    history, embedded, spent = [], set(), 0.0

    def seconds(member):
        return (5 if member["use"] == "mobilenet" else 50) * (member["size"] / 224) ** 2

    def passes(settings):
        sides = range(1 + settings["preprocess.flips"])
        return {(str(m), side): seconds(m) for m in members(settings) for side in sides}

    def cost(settings):
        every = passes(settings)
        fresh = sum(each for name, each in every.items() if name not in embedded)
        training = settings["train.epochs"] * sum(every.values())
        return Cost(1 + fresh + training, 5 + sum(every.values()) / 2)

    while True:
        rng = np.random.default_rng(0)
        proposal = PLANNER.propose(
            Search(PLANNER.search_space(), history, rng, 0, budget - spent, cost)
        )
        if proposal is None:
            return history
        assert spent + sum(cost(proposal.settings)) <= budget
        spent += cost(proposal.settings).trial
        embedded |= set(passes(proposal.settings))
        loss = 1 / sum(passes(proposal.settings).values())
        history.append(Trial(proposal.settings, "done", loss, loss, stage=proposal.stage))


@pytest.mark.parametrize("budget", [10, 20, 40, 90, 200, 600, 6000])
def test_the_planner_starts_cheap_repeats_nothing_and_keeps_to_its_budget(budget):
    history = simulate(budget)
    assert members(history[0].settings) == [{"use": "mobilenet", "size": 112}]
    assert len({str(trial.settings) for trial in history}) == len(history)


def test_the_planner_keeps_to_the_space_of_fit():
    check_component(PLANNER)


def test_with_less_time_the_planner_fuses_smaller_images():
    def fused_size(budget):
        fusion = next(trial for trial in simulate(budget) if trial.stage == "fusion")
        return members(fusion.settings)[0]["size"]

    assert fused_size(90) < fused_size(600) == 224


def test_with_time_to_spare_the_planner_tries_every_ingredient():
    stages = {trial.stage for trial in simulate(6000)}
    assert stages >= {"fusion", "classifier", "preprocess.flips", "selector", "train.epochs"}


def test_fit_gives_a_leaderboard_and_a_recipe_that_repeats_the_winner(scans, tmp_path):
    tiny = [{"use": "preact_resnet", "blocks": [1], "filters": n} for n in (2, 4, 6)]
    space = {"backbone": tiny, "backbone.size": [32, 16], "train.epochs": [0, 1]}
    result = automed.fit(scans, 5, out=tmp_path / "fit", set={"optimizer.space": space})
    assert "fusion" in result.trials["stage"].to_pylist()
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
    assert winner([elaborate, simple], PLANNER) is (simple if simple_wins else elaborate)
