import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import automed
from automed.cache.workspace import Workspace
from automed.cohort.grouping import group
from automed.experiment.cohort import Cohort
from automed.recipe.data import Data, Preprocess
from hospital import write_nifti
from scans import anatomy, kinds, save, scan, write_scans, write_split_scans, write_table

ALARMS = {"duplicates", "label_conflict", "split_overlap", "look_alikes", "shortcut"}


def finding(audit, kind):
    return next(each for each in audit.findings if each.kind == kind)


@pytest.mark.parametrize(("count", "seed"), [(5, 0), (12, 1), (30, 2), (30, 3), (100, 4)])
def test_clean_data_raises_no_alarm(tmp_path, count, seed):
    assert not kinds(automed.audit(write_scans(tmp_path, (count,) * 3, seed=seed))) & ALARMS


def test_one_phantom_under_fresh_noise_is_not_a_set_of_copies(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(40):
        phantom = np.pad(
            np.ones((24, 24 + 8 * (number % 2))), ((20, 20), (20, 20 - 8 * (number % 2)))
        )
        save(
            0.1 + 0.8 * phantom + rng.normal(0, 0.02, (64, 64)),
            tmp_path / "ab"[number % 2] / f"{number}.png",
        )
    assert "duplicates" not in kinds(automed.audit(tmp_path))


def test_planted_duplicates_are_found_and_no_others(tmp_path):
    originals = sorted((write_scans(tmp_path) / "normal").iterdir())[:5]
    images = [Image.open(file) for file in originals]
    shutil.copy(originals[0], tmp_path / "normal" / "same.png")
    images[1].save(tmp_path / "normal" / "saved.jpg", quality=75)
    images[2].resize((48, 48)).save(tmp_path / "normal" / "smaller.png")
    ImageEnhance.Brightness(images[3]).enhance(1.15).save(tmp_path / "normal" / "brighter.png")
    images[4].resize((100, 90)).convert("RGB").save(tmp_path / "tumour" / "conflict.png")
    audit = automed.audit(tmp_path)
    files = finding(audit, "duplicates").files
    assert set(files[::2]) | set(files[1::2]) >= {f"normal/{file.name}" for file in originals}
    assert len(files) == 10
    conflict = {f"normal/{originals[4].name}", "tumour/conflict.png"}
    assert set(finding(audit, "label_conflict").files) == conflict


def test_images_that_differ_only_in_colour_are_not_copies(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        grey = anatomy(rng)[..., None]
        save(grey * [1.2, 0.6, 0.8], tmp_path / "pink" / f"{number}.png")
        save(grey * [0.6, 0.8, 1.2], tmp_path / "blue" / f"{number}.png")
    assert "duplicates" not in kinds(automed.audit(tmp_path))


def test_a_planted_corner_mark_is_found(tmp_path):
    for file in (write_scans(tmp_path) / "tumour").iterdir():
        image = np.array(Image.open(file)) / 255
        image[2:6, 58:62] = 1
        save(image, file)
    assert "border" in finding(automed.audit(tmp_path), "shortcut").message


def test_a_file_format_that_gives_the_label_away_is_found(tmp_path):
    for file in list((write_scans(tmp_path) / "tumour").iterdir()):
        Image.open(file).save(file.with_suffix(".bmp"))
        file.unlink()
    assert "file format" in finding(automed.audit(tmp_path), "shortcut").message


def test_a_site_that_gives_the_label_away_is_found(tmp_path):
    files = sorted(write_scans(tmp_path).rglob("*.png"))
    lines = [
        f"{f.relative_to(tmp_path)},{f.parent.name},{'AB'[n // 28 > 0]},{'FM'[n % 2]}"
        for n, f in enumerate(files)
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,site,sex", *lines]))
    messages = [
        f.message for f in automed.audit(tmp_path / "labels.csv").findings if f.kind == "shortcut"
    ]
    assert len(messages) == 1
    assert '"site"' in messages[0]


def test_a_planted_patient_leak_is_found_and_closed(run, tmp_path):
    rng = np.random.default_rng(0)
    for patient in range(40):  # the label has nothing to do with the image
        base = anatomy(rng)
        for number in range(5):
            save(
                scan(rng, 0, base),
                tmp_path / "data" / "ab"[patient % 2] / f"{patient}_{number}.png",
            )
    settings = {"classifier.use": "fine_knn", "data.patient_pattern": "none"}
    leaky, honest = (
        run(settings | {"split.by": by}, tmp_path / "data") for by in ("image", "auto")
    )
    assert "may still be optimistic" in finding(honest, "look_alikes").message
    assert leaky.test["accuracy"]["value"] > 0.9
    assert honest.test["accuracy"]["low"] < 0.5
    sides = {(row["path"].partition("_")[0], row["part"]) for row in honest.splits.to_pylist()}
    assert len(sides) == 40


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTOMED_CACHE", str(tmp_path_factory.mktemp("cache")))
        return Cohort.read(Workspace(), Data(), Preprocess())


@pytest.mark.parametrize("patients", [8, 20, 60])
def test_look_alikes_keep_the_demos_patients_whole(demo, patients):
    cohort = demo.only(np.arange(5 * patients))
    unknown = [replace(sample, patient=None) for sample in cohort.manifest.samples]
    groups = group(unknown, cohort.similar, look_alikes=True).reshape(patients, 5)
    assert np.mean((groups == groups[:, :1]).all(axis=1)) >= 0.9
    assert len(np.unique(groups)) >= patients / 2


def test_a_given_split_that_divides_look_alikes_gets_a_score_without_them(run, tmp_path):
    data, rng = write_split_scans(tmp_path / "data"), np.random.default_rng(5)
    for number in range(3):
        base = anatomy(rng)
        for part in ("train", "test"):
            save(scan(rng, 0, base), data / part / "normal" / f"twin{number}.png")
    result = run(data=data)
    assert (result.test["n"], result.test["without_look_alikes"]["n"]) == (19, 16)
    assert "split_overlap" not in kinds(result)
    assert "look_alikes" in kinds(result)


def test_a_patient_on_both_sides_of_a_given_split_is_dropped_from_training(run, tmp_path):
    data = write_split_scans(tmp_path / "data")
    save(scan(np.random.default_rng(5), 0), data / "train" / "normal" / "case3x0x000_9.png")
    result = run({"data.patient_pattern": r"case(\w+)_"}, data)
    assert result.results["data"]["parts"]["dropped"] == {"normal": 1, "tumour": 0}
    assert len(finding(result, "split_overlap").files) == 2


@pytest.mark.parametrize(
    ("counts", "kind"),
    [((9,), "single_class"), ((9, 2), "too_few_patients"), ((30, 5), "imbalance")],
)
def test_audit_exits_0_whatever_it_finds(cli, tmp_path, counts, kind):
    result = cli("audit", write_scans(tmp_path, counts), "--json")
    printed = json.loads(result.stdout)
    assert result.exit_code == 0
    assert (printed["images"], len(printed["classes"])) == (sum(counts), len(counts))
    assert kind in {each["kind"] for each in printed["findings"]}


def test_an_audit_of_known_patients_loads_no_network_library(tmp_path):
    table = write_table(write_scans(tmp_path, (8, 8)))
    program = "import automed, sys; automed.audit(sys.argv[1]); assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", program, table], check=False).returncode == 0


@pytest.mark.parametrize(("scale", "is_a_shortcut"), [("study", False), ("image", True)])
def test_a_dense_lesion_shows_in_the_border_only_on_each_images_own_scale(
    tmp_path, scale, is_a_shortcut
):
    rng = np.random.default_rng(0)
    for number in range(40):
        voxels = rng.normal(0, 30, (8, 32, 32)).astype(np.int16)
        voxels[:, 20:26, 8:24] = -1000
        voxels[3:5, 12:16, 12:16] += 900 * (number % 2)
        write_nifti(tmp_path / ("plain", "dense")[number % 2] / f"sub-{number:02}.nii", voxels)
    found = automed.audit(tmp_path, set={"preprocess.scale": scale}).findings
    assert any("border" in each.message for each in found) == is_a_shortcut
