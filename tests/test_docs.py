"""The manual's examples, run as written. Only the networks and the searches are made tiny."""

import re
import runpy
import shlex

import pytest

from automed.recipe.loading import load_experiment
from automed_plugins.backbones.preact_resnet import PreactResNet
from automed_plugins.backbones.timm_models import Timm
from automed_plugins.optimizers.planner import Planner
from automed_plugins.selectors.aco import AntColony
from hospital import write_hospital
from lesions import write_discs
from scans import ROOT, write_scans
from studies import write_follow_up

BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in sorted((ROOT / "docs").rglob("*.md")) if BLOCK.search(page.read_text())]


@pytest.fixture
def tiny_world(tmp_path, monkeypatch):
    def tiny(self, classes, load_weights):
        return PreactResNet(size=self.size, blocks=[1] * 4, filters=1).build(classes, load_weights)

    select = AntColony.select
    monkeypatch.setattr(Timm, "build", tiny)
    monkeypatch.setattr(Timm, "download", lambda self: None)
    monkeypatch.setattr(Planner, "most_trials", lambda self: 2)
    monkeypatch.setattr(AntColony, "select", lambda _, task: select(AntColony(iterations=1), task))
    monkeypatch.setattr("automed.ingest.demo.PATIENTS", 8)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for seed, name in enumerate(("scans", "new_scans", "other_hospital")):
        write_scans(tmp_path / name, (12, 12), seed=seed, slices=2)
    files = sorted((tmp_path / "scans").rglob("*.png"))
    rows = [f"{f},{f.parent.name},{n // 2},{'ABC'[n // 2 % 3]}" for n, f in enumerate(files)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,patient,site", *rows]))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_examples_run(page, tiny_world, cli, tmp_path, monkeypatch):
    if page.stem in ("studies", "variables"):
        for seed, (name, patients) in enumerate({"study": 12, "new_patients": 2}.items()):
            write_hospital(tmp_path / name, patients, seed, series=("T1", "T2"), masks=True)
    if page.stem == "survival":
        write_follow_up(tmp_path / "followed", 40)
    if page.stem == "index":
        write_discs(tmp_path / "outlined")
        monkeypatch.setattr("automed.search.sizing.timed", lambda *_: 15)  # so, few steps
    for language, text in BLOCK.findall(page.read_text()):
        if language == "sh":
            for program, *words in map(shlex.split, text.splitlines()):
                result = cli(*words)
                assert (program, result.exit_code) == ("automed", 0), result.stderr
            continue
        named = re.match(r"# (\w+\.(py|toml))\n", text)
        file = tmp_path / (named[1] if named else f"example.{language}")
        file.write_text(text)
        assert load_experiment(file) if language == "toml" else runpy.run_path(str(file))


def test_the_reference_has_every_option():
    hooks = runpy.run_path(str(ROOT / "docs" / "hooks.py"))
    page = hooks["on_page_markdown"](hooks["MARK"])
    assert all(f"`{name}`" in page for name in (*AntColony.model_fields, "patient_pattern", "seed"))
