import base64
import re
from xml.etree import ElementTree

import numpy as np
import pydicom
import pytest
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

import automed
from automed.cohort.cases import Case
from automed.imaging.rendering import Rendered
from automed.model.heat_maps import KeyImage
from automed.report.curves import most_common
from automed.targets.classes import Classes
from automed.targets.predictions import Predictions
from scans import scan, write_scans, write_table

HOSTILE = ("<script>alert(1)<script>", "$x^$ & [red]{{7}}")


def page(result):
    return (result.folder / "report.html").read_text()


@pytest.mark.figures
def test_the_report_is_one_file_in_which_names_stay_text_and_no_path_appears(run, tmp_path):
    data = write_scans(tmp_path / "data", (20, 20), names=HOSTILE, slices=2)
    settings = {
        "title": HOSTILE[0],
        "data.positive": HOSTILE[1],
        "selector": {"use": "aco", "iterations": 2},
        "report.images": "auto",
    }
    result = run(settings | {"variants": {HOSTILE[0]: {"selector.use": "none"}}}, data)
    html = page(result)
    assert "<script" not in html + result._repr_html_()
    assert "&lt;script&gt;" in html
    assert HOSTILE[1] in repr(result)
    assert not any(word in html for word in ("case0x", str(tmp_path), "://"))
    assert all(source.startswith("data:") for source in re.findall('src="(.*?)"', html))
    assert "Ant-colony convergence" in html
    scans = (result.folder / "scans.html").read_text("utf-8")
    assert "image/jpeg" in scans and "image/jpeg" not in html and "<script" not in scans
    saved = {file.read_bytes() for file in (result.folder / "figures").glob("*.svg")}
    assert saved == {base64.b64decode(each) for each in re.findall(r'svg\+xml;base64,(.*?)"', html)}
    assert len(saved) == 7
    printed = [file.with_suffix(".pdf") for file in (result.folder / "figures").glob("*.svg")]
    assert all(file.read_bytes().startswith(b"%PDF") for file in printed)
    assert set(re.findall('href="#(.*?)"', html)) <= set(re.findall('id="(.*?)"', html))
    confusion = ElementTree.parse(result.folder / "figures" / "confusion.svg")
    assert HOSTILE[1] in list(confusion.getroot().itertext())


@pytest.mark.parametrize(("images", "shown"), [("auto", False), (True, True)])
def test_pictures_from_dicom_need_asking_for_and_names_never_appear(run, tmp_path, images, shown):
    rng = np.random.default_rng(0)
    for number in range(16):
        file = pydicom.Dataset()
        file.PatientName, file.PatientID = "Doe^Jane", f"MRN77{number}"
        file.SOPClassUID, file.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
        file.set_pixel_data(
            (scan(rng, number % 2).clip(0, 1) * 255).astype(np.uint8), "MONOCHROME2", 8
        )
        (folder := tmp_path / "data" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        file.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    settings = {"report.images": images, "pretraining": {"use": "autoencoder", "epochs": 1}}
    result = run(settings, tmp_path / "data")
    assert not re.search("image/jpeg|Reconstructions|Doe\\^|MRN77", page(result))
    assert (scans := result.folder / "scans.html").exists() == shown
    assert not shown or "Reconstructions" in scans.read_text("utf-8")


@pytest.mark.parametrize("classifier", ["softmax", "cubic_svm", "weighted_knn"])
def test_the_heat_lies_on_the_planted_square(run, classifier):
    model = automed.load(run({"classifier.use": classifier, "train.epochs": 8}).folder).model
    rng, heats, case = np.random.default_rng(1), [], Case("", (), (), ())
    for _ in range(5):
        view = scan(rng, 1).astype(np.float32)
        chosen = KeyImage.of(model, model.embed([model.pixels(Rendered([view]))], [case]), case)
        heats.append(chosen.heat(model, view, 64))
    heat = np.mean(heats, axis=0)
    assert heat[14:30, 14:30].mean() > 3 * heat.mean()


def test_any_option_may_be_called_members(run, tmp_path):
    (tmp_path / "vote.py").write_text(
        "import automed\nfrom automed_plugins.classifiers.logistic import Logistic\n"
        "class Vote(Logistic):\n    name = 'vote'\n    members: int = 3\n"
        "@automed.hookimpl\ndef automed_classifiers():\n    return [Vote]\n"
    )
    assert "logistic regression" in page(
        run({"plugins": [tmp_path / "vote.py"], "classifier": "vote"})
    )


@pytest.mark.figures
def test_no_control_character_of_a_label_reaches_what_is_sent_on(run, tmp_path):
    names = ("well\x1b[31m", "ill\u202e\x07")
    data = write_scans(tmp_path / "data", (12, 12), names=names)
    folder = run({"report.images": True, "title": names[0]}, data).folder
    for file in (*folder.glob("*.html"), *folder.glob("tables/*"), *folder.glob("figures/*.svg")):
        assert not re.search("[\x1b\x07\u202e]", file.read_text("utf-8")), file.name
    assert "well\\x1b[31m" in (folder / "report.html").read_text("utf-8")


def test_of_very_many_classes_only_the_most_common_get_curves():
    labels = np.repeat(np.arange(40), np.arange(40) % 20 + 1)
    predictions = Predictions(labels, np.eye(40)[labels], labels, labels)
    binaries = Classes([str(k) for k in range(40)]).scorer.binary(predictions)
    assert list(most_common(binaries)) == [str(k) for k in range(40) if k % 20 >= 12]


def test_ids_that_name_the_test_set_reach_nothing_that_is_sent_on(run, tmp_path):
    study = write_table(write_scans(tmp_path / "data", (20, 20)), chart=lambda n: f"ZQ{n // 2}")
    folder = run({"split.hold_out.chart": ["ZQ0", "ZQ1", "ZQ18", "ZQ19"]}, study).folder
    sent = [folder / "report.html", *folder.glob("tables/*"), *folder.glob("model/*.[jm]*")]
    assert not re.search(r"ZQ\d", "".join(file.read_text("utf-8") for file in sent))
    with pytest.raises(automed.AutomedError, match='"chart" tells single patients apart'):
        run({"evaluation.by": "chart"}, study)


def test_no_patients_own_category_or_site_reaches_what_is_sent_on(run, tmp_path):
    study = write_table(
        write_scans(tmp_path / "data", (16, 16)),
        patient=lambda n: f"p{n // 2}",
        site=lambda n: "ZQ home" if n < 2 else ("North", "South")[n // 2 % 2],
        histology=lambda n: f"ZQ{n // 2} Lee" if n % 16 < 2 else ("ductal", "lobular")[n // 4 % 2],
    )
    settings = {"split.test": "sites", "train.epochs": 0, "classifier": "kernel_ridge"}
    result = run(settings | {"data.variables": "histology"}, study)
    sent = [*result.folder.glob("tables/*"), *result.folder.glob("model/*.[jm]*")]
    text = "".join(file.read_text("utf-8") for file in sent) + page(result)
    assert not re.search("zq[ \\d]", text, re.IGNORECASE)
    assert "lobular" in text
    assert [fold["site"] for fold in result.results["folds"]] == ["North", "South", None]
