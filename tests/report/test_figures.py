import matplotlib
import numpy as np
import pytest

from automed.cache.store import Cache
from automed.report.files import Files
from automed.targets.presenter import Plot

pytestmark = pytest.mark.figures
X = np.linspace(0, 1, 1500)


def drawn(folder, series, synthetic=False):
    return Files(folder, synthetic, Cache()).save(Plot("plot", "", "x", "y", series)).source


def test_a_cached_figure_serves_only_the_same_points_order_and_stamp(tmp_path):
    moved = np.where(np.arange(len(X)) == 700, 0, X)
    same = {"a": (X, X), "b": (X, -X)}
    others = [
        drawn(tmp_path, {"a": (X, moved), "b": (X, -X)}),
        drawn(tmp_path, {"b": (X, -X), "a": (X, X)}),
        drawn(tmp_path, same, synthetic=True),
    ]
    assert drawn(tmp_path, same) == drawn(tmp_path, same) not in others


def test_a_notebooks_style_does_not_reach_the_report(tmp_path, monkeypatch):
    plain = drawn(tmp_path, {"a": (X, X)})
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "cold"))
    with matplotlib.rc_context({"text.color": "white", "axes.facecolor": "black"}):
        assert drawn(tmp_path, {"a": (X, X)}) == plain
