"""Pooling by the model's own outline, and the variant of the lesion's measurements."""

import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import automed
from automed import AutomedError
from automed.encoders.embedding import Bags
from automed.pipeline import fit
from lesions import LESION, SIDE, picture, write_lesions, write_masks
from scans import kinds

NETWORK = {"use": "preact_resnet", "size": SIDE, "blocks": [1], "filters": 8}
BY_LESION = {"backbone": NETWORK, "pooling": "lesion", "decoder.steps": 60}
QUICK = BY_LESION | {"decoder.steps": 2}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """The last quarter of the cases have no mask."""
    return write_masks(write_lesions(tmp_path_factory.mktemp("marked")), cases=60)


def test_it_outlines_and_judges_new_pictures_with_no_mask_and_exports(run, marked, tmp_path):
    result = run(BY_LESION | {"report.images": True}, marked)
    assert result.test["auc"]["value"] > 0.95
    rng = np.random.default_rng(5)
    pictures, corners = zip(*(picture(rng, ill=True) for _ in range(8)), strict=True)
    assert set(automed.load(result).predict(list(pictures))["predicted"].to_pylist()) == {"ill"}
    for each, corner in zip(automed.explain(result, list(pictures)), corners, strict=True):
        centre = np.argwhere(each.outline).mean(axis=0) * SIDE / len(each.outline)
        assert centre == pytest.approx(corner + LESION / 2, abs=4)
    assert automed.load(result).export(tmp_path / "model.onnx") < 1e-4
    assert "outlined the cases that it had not seen" in (result.folder / "report.html").read_text()


def test_a_cases_own_mask_has_no_part_in_its_outline(run, marked, tmp_path, monkeypatch):
    outline, seen = fit.outline_out_of_fold, []

    def watched(work, recipe, dev, bags: Bags):
        localiser, bags = outline(work, recipe, dev, bags)
        seen.append({c.path: bags.patches[n][..., -1] for n, c in enumerate(dev.cases)})
        return localiser, bags

    monkeypatch.setattr(fit, "outline_out_of_fold", watched)
    table = shutil.copytree(marked.parent, tmp_path / "copy") / marked.name
    run(QUICK, table)
    name = next(path for path in seen[0] if path.endswith("1-0.png") and int(path[:-6]) < 60)
    mask = table.parent / name.replace(".", "_mask.")
    Image.open(mask).rotate(90).save(mask)
    run(QUICK, table)
    changed = {path for path in seen[0] if not np.allclose(seen[0][path], seen[1][path])}
    assert changed and name not in changed


def test_the_measurements_are_compared_on_the_test_cases_that_have_a_mask(run, marked):
    result = run({}, marked)
    tested = [int(path.split("-")[0]) for path in result.predictions["path"].to_pylist()]
    variant = result.results["variants"]["measurements_only"]
    said = pq.read_table(result.folder / "variant_predictions.parquet")
    assert variant["test"]["n"] == len(said) == sum(case < 60 for case in tested) < len(tested)
    assert variant["test"]["auc"]["value"] == 1  # since the healthy have empty masks
    assert variant["difference"]["auc"]["value"] >= 0
    assert "Over the lesion's size, shape and intensity" in str(result)


def test_masks_of_the_ill_alone_give_no_variant_and_a_bad_mask_stops_no_run(run, marked, tmp_path):
    table = shutil.copytree(marked.parent, tmp_path / "copy") / marked.name
    for case in range(0, 60, 2):
        (table.parent / f"{case}-0_mask.png").unlink()
    (table.parent / "1-0_mask.png").write_bytes(b"cut short")
    result = run(QUICK, table)
    assert not result.results["variants"]
    assert "unused_masks" in kinds(result)


def test_without_masks_it_is_refused_and_a_search_passes_it_over(run):
    with pytest.raises(AutomedError, match=r'there are 0.*use "patches"'):
        run(QUICK)
    search = {"use": "planner", "trials": 3, "space": {"pooling": ["mean", "lesion"]}}
    assert run({"optimizer": search}).results["search"]["trials"] == 1
    with pytest.raises(AutomedError, match="needs a decoder that takes patches"):
        run(QUICK | {"decoder": "unet"})
