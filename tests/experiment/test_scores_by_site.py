"""Several hospitals in one study."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import automed
from automed.auditing.findings import site_findings
from automed.cohort.development import Development
from automed.cohort.sites import sites_in_turn
from automed.pipeline.site_removal import gains_by_removal, site_axes
from automed.targets.classes import Classes
from scans import kinds
from studies import write_site

SMALL = {"backbone.blocks": [1], "backbone.size": 16}


def blind(level):
    """It hides the tumour, and marks the site."""

    def look(image):
        image[10:34, 10:34] = level
        return image

    return look


@pytest.mark.figures
def test_scores_and_the_cohort_come_by_site_and_each_site_is_left_out(run, tmp_path):
    sites = [write_site(tmp_path / name, (15, 15), n) for n, name in enumerate(("york", "leeds"))]
    result = run(SMALL, sites)
    results, rows = result.results, result.predictions.to_pandas()
    for name, own in rows.groupby(rows["path"].str.split("/").str[0]):
        right = np.mean(own["label"] == own["predicted"])
        assert results["sites"][name]["accuracy"]["value"] == pytest.approx(right)
        assert results["sites"][name].keys() >= {"auc", "brier", "confusion"}
        assert results["sites_left_out"][name]["n"] == 30 - len(own)  # no test case is among them
    assert results["subgroups"]["age"]
    assert results["data"]["characteristics_by_site"][0]["n"] == {"leeds": 30, "york": 30}
    assert "each site left out" in repr(result)
    assert (result.folder / "figures" / "forest.svg").exists()
    assert "site_outcome" not in kinds(result)

    alone = run(SMALL | {"split.leave_out_sites": False}, sites)
    assert not alone.results["sites_left_out"]
    assert alone.predictions == result.predictions


def test_a_score_that_is_owed_to_the_site_is_shown_up(run, tmp_path):
    sites = [
        write_site(tmp_path / "clinic", (45, 9), 0, look=blind(0.1)),
        write_site(tmp_path / "ward", (9, 45), 1, look=blind(0.9)),
    ]
    result = run(SMALL | {"split.test": "kfold", "split.outer_folds": 2}, sites)
    assert "site_outcome" in kinds(result)
    assert "The site alone predicts the outcome. Within sites, AUC is" in repr(result)
    assert result.test["auc"]["value"] > 0.75
    for key in ("within_sites", "site_left_out"):
        assert result.test[key]["auc"]["low"] < 0.5 < result.test[key]["auc"]["high"]


def test_a_site_that_holds_all_of_a_class_is_not_left_out(run, tmp_path):
    sites = [write_site(tmp_path / "both", (15, 15)), write_site(tmp_path / "one", (15, 0), 1)]
    assert list(run(SMALL, sites).results["sites_left_out"]) == ["one"]


def test_many_sites_take_a_few_turns_and_each_is_left_out_once():
    sites = np.array(["", *(f"site {n % 20}" for n in range(99))])
    turns = np.array(sites_in_turn(sites))
    assert (len(turns), turns.sum(axis=0).tolist()) == (8, [0] + [1] * 99)
    assert all(len(np.unique(turns[:, sites == name], axis=1).T) == 1 for name in sites)


def study(shift):
    """Four sites, whose features differ along the one direction `shift`."""
    rng, places = np.random.default_rng(0), np.arange(600) % 4
    labels = (rng.random(600) < np.array([0.1, 0.3, 0.7, 0.9])[places]).astype(int)
    rows = rng.normal(size=(600, 12)) + np.outer(labels, np.eye(12)[0]) * 1.5
    rows += np.outer(np.array([-3, -1, 1, 3])[places], shift)
    dev = Development((), Classes(["a", "b"], 1), labels, np.arange(600), np.zeros(600, bool))
    return rows.astype(np.float32), replace(dev, sites=places.astype(str))


def test_removing_the_site_keeps_the_label_though_the_two_go_together():
    rows, dev = study(np.r_[0, np.full(11, 0.2)])
    finding, adding = site_axes(rows, dev, np.arange(600))
    left = rows - rows @ finding.T @ adding
    assert np.abs(np.corrcoef(left[:, 1:].sum(axis=1), dev.sites.astype(int))[0, 1]) < 0.5
    assert gains_by_removal(rows, dev, seed=0)
    assert not gains_by_removal(*study(np.zeros(12)), seed=0)
    assert roc_auc_score(dev.labels, left[:, 0]) > 0.7


def test_a_model_without_its_site_is_saved_and_needs_none(run, tmp_path, monkeypatch):
    monkeypatch.setattr("automed.pipeline.cross_fitting.gains_by_removal", lambda *_: True)
    looks = [lambda image, n=n: image + 0.1 * n for n in range(3)]
    sites = [write_site(tmp_path / f"s{n}", (12, 12), n, look=own) for n, own in enumerate(looks)]
    result = run(SMALL, sites)
    assert result.results["development"]["site_axes"] > 0
    files = [tmp_path / path for path in result.predictions["path"].to_pylist()]
    said = automed.load(result).predict(files)["tumour"].to_numpy()
    assert said == pytest.approx(result.predictions["tumour"].to_numpy(), abs=1e-3)


def test_a_slight_difference_between_large_sites_is_no_finding():
    places, target = np.arange(20_000), Classes(["a", "b"], 1)
    for shares, count in (((50, 54), 0), ((30, 70), 1)):
        labels = (places // 2 % 100 < np.array(shares)[places % 2]).astype(int)
        assert (
            len(site_findings(target, labels, groups=places, sites=(places % 2).astype(str)))
            == count
        )


def test_sources_at_different_depths_go_by_their_own_names(run, tmp_path):
    sites = [write_site(tmp_path / at, (15, 15), n) for n, at in enumerate(("a/b/york", "c/leeds"))]
    assert run(SMALL, sites).results["sites"].keys() == {"york", "leeds"}
