import math
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import automed
from automed import AutomedError, Range, Search, Space, Trial
from automed.pipeline import fit
from automed.process.clock import Clock
from automed.recipe.layering import parse_assignments
from automed.search.cost_model import CostModel
from automed.search.history import near_ties
from automed.search.trials import Record
from automed.targets.classes import Classes
from automed_plugins.optimizers.baselines import RandomSearch
from automed_plugins.optimizers.three_step import ThreeStep
from automed_plugins.optimizers.tpe import Tpe
from scans import TINY, digests

GREEDY = """
import os, automed

class Greedy(automed.Selector):
    name = "greedy"
    keep: int = 1

    def select(self, task):
        if self.keep == 2:
            os.kill(os.getpid(), 9)
        return automed.Selection(columns=[0])

@automed.hookimpl
def automed_selectors():
    return [Greedy]
"""
PLANE = Space(x=Range(low=-5.0, high=5.0), y=Range(low=1e-3, high=1e3, log=True))
RATES = {"train.learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}


def bowl(at):
    return (at["x"] - 2) ** 2 + math.log10(at["y"]) ** 2


def drive(optimizer, loss, space=PLANE, limit=100):
    history = []
    while len(history) < limit:
        given = optimizer.propose(Search(space, history, np.random.default_rng(len(history))))
        if given is None:
            break
        at, stage = automed.Proposal(given) if isinstance(given, dict) else given
        status = "failed" if math.isnan(loss(at)) else "done"
        history.append(Trial(at, status, loss(at), stage=stage))
    return Search(space, history, np.random.default_rng(0))


@settings(derandomize=True, max_examples=100)
@given(st.integers(1, 50), st.integers(0, 900), st.booleans(), st.booleans(), st.floats(0, 1))
def test_a_range_gives_values_inside_it_that_it_can_place_again(low, width, whole, log, position):
    kind = int if whole else float
    each = Range(low=kind(low), high=kind(low + width), log=log)
    value = each.value(position)
    assert type(value) is kind
    assert low <= value <= low + width
    assert each.value(each.position(value)) == pytest.approx(value)


def test_a_conditional_range_is_drawn_only_with_its_choice():
    space = Space(use=Range(choices=["a", "b"]), c=Range(low=1, high=3, when={"use": "b"}))
    assert space.settings([0.2, 0.5]) == {"use": "a"}
    assert space.settings([0.8, 0.5]) == {"use": "b", "c": 2}


def test_the_first_step_opens_with_a_latin_hypercube():
    search = drive(ThreeStep(points=8), bowl, limit=8)
    cells = np.array([PLANE.point(trial.settings) for trial in search.history]) * 8
    assert (range(8) == np.sort(cells.astype(int), axis=0).T).all()


def test_bounds_narrow_around_the_best_points():
    optimizer = ThreeStep(points=6, iterations=3)
    search = drive(optimizer, bowl)
    spaces = [optimizer.space_of(step, search) for step in (1, 2, 3)]
    widths = [space["x"].high - space["x"].low for space in spaces]
    assert widths[0] > 1.5 * widths[1] > 1.5 * widths[2]
    assert spaces[1].holds(min(search.history[:9], key=lambda trial: trial.loss).settings)
    assert all(spaces[2].holds(t.settings) for t in search.history if t.stage == "step 3")
    assert search.done[0].loss < 0.02


def test_explicit_bounds_need_not_lie_inside_the_step_before():
    bounds = [{"x": {"low": -5.0, "high": -4.0}}, {"x": {"low": 4.0, "high": 9.0}}]
    search = drive(ThreeStep(points=3, iterations=0, bounds=bounds, space=PLANE), bowl)
    assert all(-5 <= trial.settings["x"] <= -4 for trial in search.history[3:6])
    assert all(4 <= trial.settings["x"] <= 9 for trial in search.history[6:])


def test_a_step_ends_when_a_proposal_repeats_the_one_before(monkeypatch):
    points = iter([{"x": x, "y": 1.0} for x in (1.0, 1.001, 1.001 + 1e-9)])
    monkeypatch.setattr(
        "automed_plugins.optimizers.three_step.most_promising", lambda *_: next(points)
    )
    search = drive(ThreeStep(points=4), bowl, limit=7)
    assert [trial.stage for trial in search.history] == ["step 1"] * 6 + ["step 2"]


def test_failed_trials_do_not_spoil_the_gaussian_process():
    optimizer = ThreeStep(steps=1, points=6, iterations=6)
    search = drive(optimizer, lambda at: math.nan if at["x"] < -2 else bowl(at))
    assert search.done[0].loss < min(t.loss for t in search.history[:6] if t.status == "done")


def test_tpe_closes_in_on_the_minimum():
    losses = [trial.loss for trial in drive(Tpe(), bowl, limit=50).history]
    assert np.median(losses[30:]) < np.median(losses[:10]) / 2


@pytest.mark.parametrize("optimizer", [RandomSearch(), Tpe(points=2), ThreeStep(points=2)])
def test_no_setting_is_proposed_twice(optimizer):
    space = Space(x=Range(choices=[0, 1, 2]), y=Range(choices=[1, 10]))
    tried = [str(trial.settings) for trial in drive(optimizer, bowl, space).history]
    assert len(set(tried)) == len(tried) >= 4


def searching(space, use="random", **options):
    return {"train.epochs": 1, "optimizer": {"use": use, "space": space, **options}}


def raising_in_trial(monkeypatch, number, error):
    calls, cross_validate = [], fit.cross_validate

    def perhaps(*arguments, **options):
        calls.append(None)
        if len(calls) == number:
            raise error
        return cross_validate(*arguments, **options)

    monkeypatch.setattr(fit, "cross_validate", perhaps)
    return calls


def test_a_resumed_search_equals_an_unbroken_one(run, monkeypatch, tmp_path):
    recipe = searching(RATES, "three_step", steps=2, points=2, iterations=1, metric="log_loss")
    unbroken = run(recipe)
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    calls = raising_in_trial(monkeypatch, 4, SystemExit)
    with pytest.raises(SystemExit):
        run(recipe)
    resumed = run(recipe)
    assert len(calls) == 6 + 1
    assert resumed.trials.drop_columns("seconds") == unbroken.trials.drop_columns("seconds")
    assert digests(resumed.folder / "model") == digests(unbroken.folder / "model")


def test_the_winner_has_the_lowest_loss_and_runs_again_without_a_search(run, cache):
    result = run(searching(RATES, trials=5, metric="log_loss"))
    [best] = (row for row in result.trials.to_pylist() if row["best"])
    assert best["loss"] == min(result.trials["loss"].to_pylist())
    assert len(list(cache.glob("training/*"))) == 1
    again = run(recipe=result.folder / "best.toml")
    assert again.trials is None
    assert again.predictions == result.predictions


def test_trials_share_their_training(run, built):
    run(searching({"classifier.c": [0.1, 1.0, 10.0]}, trials=3))
    assert built().count("training") == 1


def test_trial_settings_do_not_reach_the_final_fit(run):
    result = run(searching(RATES, trials=1, trial={"train.components": 4}))
    assert "components = 0" in (result.folder / "best.toml").read_text()


def test_failures_are_recorded_and_the_search_goes_on(run, monkeypatch):
    raising_in_trial(monkeypatch, 1, torch.OutOfMemoryError("out of memory"))
    rates = {"train.learning_rate": [0.01, 0.02, 1e30, 1e31]}
    trials = run(searching(rates, trials=4) | {"train.optimizer": "sgd"}).trials
    errors = " ".join(trials["error"].drop_null().to_pylist())
    assert len(trials) == 4
    assert "out of memory" in errors
    assert "diverged" in errors


def test_if_all_trials_fail_the_run_fails_with_the_cause(run):
    with pytest.raises(AutomedError, match=r"All 2 trials failed.*diverged"):
        run(searching({"train.learning_rate": [1e30, 1e31]}, trials=2) | {"train.optimizer": "sgd"})


def test_ctrl_c_finishes_with_the_best_so_far(run, monkeypatch):
    raising_in_trial(monkeypatch, 3, KeyboardInterrupt)
    result = run(searching(RATES, trials=9))
    assert len(result.trials) == 2
    assert result.results["search"]["interrupted"]


def test_a_budget_that_is_too_short_says_what_is_needed(run):
    with pytest.raises(AutomedError, match=r"too short.*--minutes 0\.\d"):
        run(searching(RATES, minutes=0.001))


def test_a_trial_that_runs_out_of_time_counts_in_no_fold(run, monkeypatch):
    clocks, cross_validate = [], fit.cross_validate

    def slow_in_the_fifth(work, dev, recipe):
        clocks.append(work.clock)
        work.clock._started -= 600 * (len(clocks) == 5)
        return cross_validate(work, dev, recipe)

    monkeypatch.setattr(fit, "cross_validate", slow_in_the_fifth)
    search = {"use": "random", "minutes": 5, "space": {"classifier.c": [0.1, 1.0, 10.0]}}
    result = run({"optimizer": search, "split.test": "kfold", "split.outer_folds": 2})
    assert result.trials["status"].to_pylist() == ["done", "failed"]
    assert "ran out of time" in result.trials["error"][1].as_py()
    assert [fold["search"]["best"] for fold in result.results["folds"]] == [1, 1]


@pytest.mark.parametrize(
    ("learning", "step"), [({"train.epochs": 50}, "training"), ({"pooling": "patches"}, "pooling")]
)
def test_learning_that_runs_late_gives_a_model_says_so_and_serves_no_later_run(
    run, monkeypatch, built, learning, step
):
    paced, steps = Clock.paced, []

    def with_a_minute_to_a_step(clock, *arguments, **options):
        for done in paced(clock, *arguments, **options):
            steps.append(done)
            yield done
            clock._started -= 60

    monkeypatch.setattr(Clock, "paced", with_a_minute_to_a_step)
    search = {"use": "random", "minutes": 30, "trials": 1, "space": {"classifier.c": [1.0]}}
    result = run({"optimizer": search} | learning)
    assert 20 < len(steps) <= 30 and steps[-1] > 0.9
    assert result.trials.select(["status", "cut_short"]).to_pylist() == [
        {"status": "done", "cut_short": True}
    ]
    assert "cut_short" in [each["kind"] for each in result.results["findings"]]
    monkeypatch.setattr(Clock, "paced", paced)
    built()
    again = run(recipe=result.folder / "best.toml")
    assert step in built() and again.predictions != result.predictions


def test_learning_that_keeps_pace_follows_its_own_schedule():
    clock = Clock()
    clock.time_to_learn = 600
    assert (list(clock.paced(4, first=1)), clock.hurries) == ([0.375, 0.625, 0.875], 0)


def test_a_trial_that_kills_its_process_is_passed_over_by_the_rerun(run, scans, tmp_path):
    (tmp_path / "greedy.py").write_text(GREEDY)
    search = '{use = "random", trials = 2, space = {"selector.keep" = [1, 2]}}'
    settings = [f'plugins=["{tmp_path / "greedy.py"}"]', "selector=greedy", f"optimizer={search}"]
    words = ["run", TINY, "--data", scans, "--out", tmp_path / "killed"]
    words += [word for each in settings for word in ("--set", each)]
    assert subprocess.run([sys.executable, "-m", "automed", *words], check=False).returncode == -9
    trials = run(parse_assignments(settings)).trials.sort_by("selector.keep")
    assert trials["status"].to_pylist() == ["done", "failed"]
    assert "killed" in trials["error"][1].as_py()


@pytest.mark.parametrize(("metric", "tied"), [("log_loss", True), ("accuracy", False)])
def test_a_near_tie_is_judged_on_the_metrics_own_scale(metric, tied):
    labels = np.arange(400) % 2
    dev = SimpleNamespace(labels=labels, groups=np.arange(400), target=Classes(["a", "b"]))

    def record(wrong):  # its mistakes are sure ones, so its log loss is far above 1
        called = np.where(np.arange(400) < wrong, 1 - labels, labels)
        raw = np.where(np.eye(2)[called], 1 - 1e-6, 1e-6)
        return Record({}, "", None, dev, rows=list(range(400)), raw=raw)

    records = [record(40), record(42 if tied else 46)]
    assert len(near_ties(records, metric, errors=0.5)) == 1 + tied


def test_a_trial_is_told_by_what_sets_it_apart_in_its_space():
    small, large = {"use": "net", "depth": 9, "width": 1}, {"use": "net", "depth": 9, "width": 2}
    ranges = {"backbone": [small, large], "train.stages": [4], "train.epochs": [1, 2]}
    space = Space({key: automed.Range(choices=each) for key, each in ranges.items()})
    both = {"use": "fused", "members": [small, large]}
    brief = space.in_brief({"backbone": both, "train.stages": 4, "train.epochs": 2})
    assert brief == "backbone = fused(members = [net, net(width = 2)]), train.epochs = 2"


def test_what_the_folds_choose_has_no_say_in_the_time_that_a_search_keeps(run, monkeypatch):
    priced, finish = [], CostModel.finish

    def noting(self, members, done=None):
        if done is None:
            priced.append(members[0].classifier.c)
        return finish(self, members, done or ())

    monkeypatch.setattr(CostModel, "finish", noting)
    monkeypatch.setattr("automed.search.history.winner", lambda records, _: records[0])
    space = {"classifier.c": {"low": 0.1, "high": 10.0}}
    search = {"use": "random", "trials": 3, "minutes": 60, "space": space}
    run({"optimizer": search, "split.test": "kfold", "split.outer_folds": 2})
    assert len(set(priced)) > 1  # though the first trial won in every fold
