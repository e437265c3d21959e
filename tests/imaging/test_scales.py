"""Which values are black and white."""

import json
import shutil

import numpy as np
import pytest
from dicom_items import item
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scanned import AXIAL, placed, series, write_nifti, write_series

import automed
from automed.imaging.reading import read_sample
from automed.imaging.scales import Levels, with_scales
from automed.recipe.data import Preprocess
from automed.recipe.migration import migrated_preprocess
from hospital import write_hospital

RNG = np.random.default_rng(0)
MR = RNG.integers(0, 800, (8, 32, 32)).astype(np.int16)
LESION = np.s_[3:5, 12:16, 12:16]


def pet(bladder):
    suv = np.random.default_rng(0).normal(0, 0.03, (8, 32, 32))
    suv[:, 6:26, 6:26] += 1
    suv[LESION], suv[:2, 18:24, 14:20] = 8, bladder
    return suv


def write_pet(write_dicom, folder, values, **tags):
    """Each slice has a slope of its own."""
    slopes = np.abs(values).max(axis=(1, 2)) / 32000
    tags |= {"Modality": "PT", "SeriesInstanceUID": "1.2", "RescaleIntercept": 0}
    return [
        write_dicom(
            folder / str(n),
            (plane / slope).round().astype("i2"),
            RescaleSlope=f"{slope:.6g}",
            **placed(AXIAL, n),
            **tags,
        )
        for n, (plane, slope) in enumerate(zip(values, slopes, strict=True))
    ]


@pytest.mark.parametrize("stray", [30_000, -20])
def test_a_few_voxels_set_no_scale_but_a_small_lesion_does(tmp_path, stray):
    spiked = MR + 600
    spiked[2, 5, 5:8] = stray
    shown = automed.read_volume(write_nifti(tmp_path / "a.nii", spiked))
    assert_allclose(shown[3:], MR[3:] / 799, atol=1e-6)
    spiked[LESION] = 30_000
    assert np.median(automed.read_volume(write_nifti(tmp_path / "a.nii", spiked))) < 0.05


def test_a_hot_pixel_does_not_darken_a_picture(tmp_path):
    values = 5 * MR[0].astype(np.uint16)
    values[0, 0] = 65535
    Image.fromarray(values).save(tmp_path / "a.png")
    assert_allclose(automed.read_image(tmp_path / "a.png")[1:], values[1:] / 4095, atol=1e-6)


@pytest.mark.parametrize("units", [1, 5000])
def test_a_pets_lesion_has_one_grey_whatever_the_bladder(tmp_path, write_dicom, units):
    greys = []
    for bladder in (10, 100):
        write_pet(write_dicom, tmp_path / str(bladder), units * pet(bladder))
        greys.append(automed.read_volume(tmp_path / str(bladder), "lung")[LESION].mean())
    assert greys == pytest.approx([8 / 15] * 2, abs=0.01)


def test_activity_becomes_suv_and_takes_a_window_of_numbers(tmp_path, write_dicom):
    tracer = item(
        RadionuclideTotalDose=350e6,
        RadionuclideHalfLife=3600,
        RadiopharmaceuticalStartTime="233000",
    )
    tags = {
        "Units": "BQML",
        "DecayCorrection": "START",
        "SeriesTime": "003000",
        "PatientWeight": 70,
    }
    # After one half-life, 175 MBq in 70 kg are 2,500 Bq/ml.
    write_pet(
        write_dicom, tmp_path, 2500 * pet(50), RadiopharmaceuticalInformationSequence=tracer, **tags
    )
    assert_allclose(automed.read_volume(tmp_path, (5, 10))[LESION], 0.8, atol=1e-3)


@pytest.mark.parametrize("tags", [{"Modality": "MR"}, {"RescaleType": "MGML"}])
def test_only_hounsfield_units_take_a_ct_window_but_old_models_keep_theirs(
    tmp_path, write_dicom, tags
):
    files = write_series(write_dicom, tmp_path, MR - 200, **tags)
    assert_allclose(automed.read_volume(tmp_path, "brain"), MR / 799, atol=1e-6)
    old = Preprocess.model_validate(migrated_preprocess({"window": "brain"}, 2))
    assert_allclose(
        list(read_sample(series(files), old).slices), np.clip((MR - 200) / 80, 0, 1), atol=1e-6
    )


def test_a_pet_in_nifti_is_no_ct_for_its_negative_values(tmp_path):
    file = write_nifti(tmp_path / "a.nii", (5000 * pet(10)).astype("f4"))
    assert_array_equal(automed.read_volume(file, "lung"), automed.read_volume(file))


@pytest.mark.parametrize(("centre", "white"), [(400, 4 * 799), (1600, 3199)])
def test_an_mr_window_is_rescaled_only_if_it_fits_the_stored_values(
    tmp_path, write_dicom, centre, white
):
    tags = {"Modality": "MR", "RescaleSlope": 4, "WindowCenter": centre, "WindowWidth": 2 * centre}
    assert_allclose(
        automed.read_image(write_dicom(tmp_path / "a", MR[0], **tags)), 4 * MR[0] / white, atol=1e-6
    )


def deep_pictures(folder, test_brightness=1, seed=0):
    """Classes that differ only in brightness."""
    rng = np.random.default_rng(seed)
    for number in range(36):
        part, gain = ("train", 1) if number < 24 else ("test", test_brightness)
        file = folder / part / ("dim", "bright")[number % 2] / f"patient{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        values = rng.uniform(0, 1, (32, 32)) * (6000, 12000)[number % 2] * gain
        Image.fromarray(values.astype(np.uint16)).save(file)
    return folder


def stored_scales(result):
    return json.loads((result.folder / "model/model.json").read_text())["preprocess"]["scales"]


def test_a_studys_deep_pictures_share_a_scale_that_no_test_case_shapes(run, tmp_path):
    result = run({}, data := deep_pictures(tmp_path / "data"))
    assert stored_scales(result) == {"picture": [0, 12288]}
    assert result.test["auc"]["value"] == 1
    predicted = automed.load(result).predict(data / "test/dim/patient24.png")
    assert predicted["predicted"].to_pylist() == ["dim"]
    assert stored_scales(run({}, deep_pictures(tmp_path / "other", 5))) == stored_scales(result)
    assert stored_scales(run({"preprocess.scale": "image"}, data)) == {}


def test_no_outer_folds_scale_is_shaped_by_its_test_cases(run, tmp_path):
    """One site is five times as bright, so it is all but white on the other's scale."""
    for site, gain in (("a", 1), ("b", 5)):
        shutil.move(
            deep_pictures(tmp_path / f"all {site}", gain, len(site) + gain) / "test",
            tmp_path / site,
        )
    rows = [f"{f},{f.parent.name},{f.parts[-3]}" for f in sorted(tmp_path.glob("?/*/*.png"))]
    (table := tmp_path / "t.csv").write_text("\n".join(["path,label,site", *rows]))
    settings = {"data.patient_pattern": "none", "split.by": "image"}
    folds = run(settings | {"split.test": "sites"}, table).predictions.to_pylist()
    for site, white in (("a", 61440), ("b", 12288)):
        alone = run(settings | {"split.hold_out": {"site": site}}, table)
        assert stored_scales(alone)["picture"][1] in (white, 65535 * (site == "a"))
        expected = {row["path"]: row["bright"] for row in alone.predictions.to_pylist()}
        own = {row["path"]: row["bright"] for row in folds if row["path"] in expected}
        assert own == pytest.approx(expected, abs=1e-4)


def test_each_view_has_its_own_window_under_any_name(run, tmp_path):
    study = write_hospital(tmp_path / "study", 12, series=("A", "B"))
    table = study / "patients.csv"
    for folder in study.glob("P*"):  # one scan, shown in two ways
        shutil.copytree(folder / "A", folder / "B", dirs_exist_ok=True)
    settings = {"data.path_column": ["A", "B"], "preprocess.window": {"B": [2000, 10]}}
    result = run(settings, table)
    assert list(stored_scales(result)) == ["A: CT"]
    features = np.array(automed.embed(result, table)["features"].to_pylist()).reshape(12, 2, -1)
    assert np.ptp(features[:, 0], axis=0).max() > 1e-4 > np.ptp(features[:, 1], axis=0).max()
    table.write_text(table.read_text().replace(",A,B", ",C,D"))
    renamed = automed.embed(result, table, set={"data.path_column": ["C", "D"]})
    assert_allclose(renamed["features"].to_pylist(), features.reshape(12, -1), atol=1e-5)
    with pytest.raises(automed.AutomedError, match='names the view "B"'):
        run(settings | {"data.path_column": ["C", "D"]}, table)


@pytest.mark.parametrize(
    ("whites", "white"), [((600, 700, 3071), 1024), ((1100, 1500, 1600), 2048), ((3071,) * 3, 3071)]
)
def test_the_white_of_a_studys_ct_is_the_median_rounded_up(whites, white):
    images = [("", [Levels("CT", -1024, each)]) for each in whites]
    assert with_scales(Preprocess(), images).scales == {"CT": (-1024, white)}
