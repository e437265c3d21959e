"""What a run gives to someone with a paper to write."""

import csv
import io
import re

import numpy as np
import pytest
from rich.console import Console
from sklearn.metrics import cohen_kappa_score, roc_auc_score

import automed
from automed import AutomedError
from automed.ingest import make_manifest
from automed.recipe.data import Data
from automed.recipe.loading import default_recipe
from automed.report import caveats
from automed.report.pipeline_prose import Bibliography, pipeline_in_prose, preprocessing_in_prose
from automed.report.sections import show
from hospital import voxels, write_hospital, write_slice
from scans import save, write_scans, write_table
from studies import TASKS, WORDS, write_study

SCORES = ["2", "3", "4a", "4b", "5", ""]


def table(result, name):
    text = (result.folder / "tables" / f"{name}.csv").read_text("utf-8-sig")
    return {row[0]: row[1:] for row in csv.reader(io.StringIO(text))}


def page(result):
    return (result.folder / "report.html").read_text("utf-8")


@pytest.fixture
def study(tmp_path):
    """Rows 0 to 19 are normal and 20 to 39 tumours, two to a patient."""
    return write_table(
        write_scans(tmp_path / "data", (20, 20)),
        age=lambda n: "not available" if n < 2 else 30 + n // 2,
        sex=lambda n: "FM"[n // 2 % 2],
        view=lambda n: "LL" if n in (36, 37) else "PA",
        doctor=lambda n: f"Surname{n // 2 % 2}",
        score=lambda n: SCORES[n % 3 + 3 * (n >= 20)],
    )


def test_every_file_is_accounted_for_and_patients_are_counted_once(run, study):
    files = sorted(study.parent.rglob("*.png"))
    files[38].write_text("broken")
    save(np.zeros((64, 64)), files[39])
    save(np.eye(64), study.parent / "unlisted.png")
    settings = {"data.where.view": "PA", "data.skip_unreadable": True, "split.test": "kfold"}
    result = run(settings | {"split.outer_folds": 2}, study.parent)
    assert result.results["data"]["excluded"] == {
        "not chosen by data.where": 2,
        "without a label": 1,
        "as unreadable": 1,
        "as blank pictures": 1,
    }
    assert "Of 41 files or rows found" in page(result)
    rows = {name: cells[0] for name, cells in table(result, "characteristics").items()}
    assert (rows["cases"], rows["patients"], rows["tumour"]) == ("36", "18", "16 (44%)")
    assert rows["age, of patients"] == "39.0 (35.0 to 43.0)"  # of 31 to 47
    assert (rows["F"], rows["unknown"]) == ("9 (50%)", "1 (6%)")
    assert table(result, "subgroups")[""][-2:] == ["sensitivity", "specificity"]
    shared = [page(result), *(f.read_text("utf-8") for f in (result.folder / "tables").iterdir())]
    assert not re.search("Surname|case0x", "".join(shared))


def test_a_patient_of_the_table_who_has_no_image_is_counted(tmp_path):
    write_hospital(tmp_path, 8)
    [sheet] = tmp_path.glob("*.csv")
    rows = sheet.read_text().splitlines()
    sheet.write_text("\n".join([*rows, rows[-1].replace("P007", "P099")]))
    assert make_manifest(Data(source=tmp_path)).excluded == {"without an image": 1}


def test_a_readers_scores_are_compared_with_a_model_on_new_data(run, study, tmp_path):
    reader = {"evaluation.reader": "score", "evaluation.reader_cut": "4a"}
    trained = run(data=write_scans(tmp_path / "other", (12, 12), seed=1))
    result = automed.evaluate(trained.folder, study, out=tmp_path / "evaluation", set=reader)
    found = result.results["readers"]["score"]
    read = [n for n in range(40) if n < 20 or n % 3 < 2]
    expected = roc_auc_score([n >= 20 for n in read], [n % 3 + 3 * (n >= 20) for n in read])
    assert found["reader"]["n"] == found["model"]["n"] == len(read)
    assert found["reader"]["auc"]["value"] == expected
    assert found["reader"]["specificity"]["value"] == pytest.approx(14 / 20)
    least = min(found["difference"].values(), key=lambda each: each["p"])
    assert least["p_holm"] == pytest.approx(min(3 * least["p"], 1))
    assert "Results" in table(result, "claim_2024")["33"][1]
    assert not table(trained, "claim_2024")["33"][1]

    printed = io.StringIO()
    show(
        result.sections()[:-1], Console(file=printed, width=80, force_terminal=True, no_color=True)
    )
    assert len(printed.getvalue().splitlines()) < 30
    with pytest.raises(AutomedError, match=r'holds "2", .* reader_cut = "4a"'):
        run({"evaluation.reader": "score"}, study)


@pytest.mark.parametrize("task", TASKS)
def test_a_reader_writes_calls_as_the_labels_are_written(run, tmp_path, task):
    def call(row, label):
        wrong = {"multi_label": "none", "ordinal": "mild", "regression": "200"}[task]
        return label if row % 4 else wrong

    data = write_study(tmp_path / "data", task, second=call)
    result = run(TASKS[task] | {"classifier": "kernel_ridge", "evaluation.reader": "second"}, data)
    tested = result.predictions.to_pylist()
    pairs = [(row["label"], call(int(row["path"][4:7]), row["label"])) for row in tested]
    if task == "multi_label":
        found = [[name in said for true, said in pairs if name in true] for name in result.classes]
        metric, expected = "sensitivity", np.mean([np.mean(each) for each in found])
    elif task == "ordinal":
        grades = ([WORDS.index(each) for each in side] for side in zip(*pairs, strict=True))
        metric, expected = "kappa", cohen_kappa_score(*grades, weights="quadratic")
    else:
        metric, expected = "mae", np.mean([abs(true - float(said)) for true, said in pairs])
    assert result.results["readers"]["second"]["reader"][metric]["value"] == pytest.approx(expected)


def test_a_readers_whole_numbers_may_be_written_as_pandas_writes_them_beside_a_gap(run, tmp_path):
    scans = write_scans(tmp_path / "data", (12, 12), names=("0", "1"))
    data = write_table(scans, second=lambda n: f"{n // 12}.0" if n else "")
    found = run({"evaluation.reader": "second"}, data).results["readers"]["second"]["reader"]
    assert found["sensitivity"]["value"] == found["specificity"]["value"] == 1


def test_wrong_labels_lead_the_review_whatever_their_part_and_stay_as_they_are(run, tmp_path):
    data = write_scans(tmp_path / "data", (30, 30))
    moved = sorted((data / "tumour").iterdir())[:3]
    for file in moved:
        file.rename(data / "normal" / file.name)
    result = run({"data.patient_pattern": "none"}, data)
    with (result.folder / "labels_to_review.csv").open() as file:
        rows = list(csv.DictReader(file))
    first = {(row["path"], row["label"]) for row in rows[:6]}
    assert first >= {(f"normal/{file.name}", "normal") for file in moved}
    assert len(rows) == 60


def test_scanners_come_from_the_headers_unless_they_hold_a_name(run, tmp_path):
    rng = np.random.default_rng(0)
    for n in range(16):
        model = "Dr Who" if n < 4 else "Model 7"
        file = tmp_path / "data" / "ab"[n % 2] / f"{n}.dcm"
        tags = {"Manufacturer": "ACME", "ManufacturerModelName": model, "Modality": "CT"}
        write_slice(file, voxels(rng)[0], PatientID=f"P{n}", **tags)
    counts = {name: row[0] for name, row in table(run(data=tmp_path / "data"), "scanners").items()}
    assert counts == {"": "all", "ACME (CT)": "4 (25%)", "ACME Model 7 (CT)": "12 (75%)"}


def test_the_checklists_have_every_item(run):
    result = run()
    assert list(table(result, "claim_2024"))[1:] == [str(number) for number in range(1, 45)]
    items = list(table(result, "tripod_ai"))[1:]
    assert (len(items), len({item.rstrip("abcdefg") for item in items})) == (52, 27)


def test_findings_take_a_line_for_each_kind_with_the_weightiest_first():
    kinds = ["skipped", "imbalance", "shortcut", "duplicates", "shortcut", "look_alikes"]
    results = {
        "findings": [{"kind": kind, "message": "Very " * 40 + "long. More."} for kind in kinds],
        "shortcuts": [{"name": name, "found": True} for name in ("the border", "the size")],
    }
    lines, more = caveats.foremost(results)
    assert [each.kind for each in lines] == ["shortcut", "look_alikes", "imbalance", "duplicates"]
    assert (lines[0].line, more) == (
        "Shortcut: the label can be told from the border, and 1 more.",
        1,
    )
    assert max(len(each.line) for each in lines) <= 78


def test_a_pipeline_is_told_in_words_with_each_work_cited_once():
    recipe = default_recipe({
        "backbone": {"use": "fused", "members": ["dinov2", "convnext"], "size": 112},
        "classifier": "kernel_ridge",
        "preprocess.slices": 8,
        "train.epochs": 3,
        "augment.zoom": -0.1,
    })  # fmt: skip
    cited = Bibliography()
    words = pipeline_in_prose(recipe, cited, pools=False)
    assert re.findall(r"\[(.*?)\]", words) == ["1, 2", "2, 3", "4"]
    assert [work.split()[0] for work in cited.works] == ["Oquab", "Wightman", "Liu", "Saunders"]
    assert "112 × 112" in words and "zooms of up to 10%" in words
    assert not re.search("=|slices|kernel_ridge", words)
    assert not list(preprocessing_in_prose(recipe.preprocess, volumes=False))
    assert "8 evenly spaced slices" in next(preprocessing_in_prose(recipe.preprocess, volumes=True))


def test_each_member_of_an_ensemble_has_a_paragraph(run):
    html = page(run({"ensemble": [{"weight": 3}, {"classifier": "kernel_ridge"}]}))
    assert "with the weights 0.75 and 0.25" in html
    assert re.search(r"Member 1\..*logistic regression.*\n.*Member 2\..*kernel ridge", html)


@pytest.mark.parametrize(
    ("counts", "settings", "chief"),
    [((20, 20), {}, "accuracy"), ((30, 10), {}, "AUC"), ((20, 20), {"sensitivity": 0.9}, "AUC")],
)
def test_variants_lead_with_accuracy_only_where_it_cannot_mislead(
    run, tmp_path, counts, settings, chief
):
    study = write_table(write_scans(tmp_path / "data", counts), age=lambda n: 30 + n // 2 % 7)
    result = run({"evaluation": settings, "data.variables": "age"}, study)
    [variants] = [
        each for each in result.sections() if "Variants" in getattr(each, "name", "").title()
    ]
    assert variants.header[1] == chief
    p = result.results["variants"]["variables_only"]["difference"][chief.lower()]["p_holm"]
    said = re.search(rf"images to the variables: {chief} .*?, p \(Holm\) ([\d.]+);", page(result))
    assert float(said[1]) == pytest.approx(p, abs=0.005)


def test_no_patient_is_shown_twice_among_the_errors(run, tmp_path):
    data = write_scans(tmp_path / "data", (40, 40), slices=4)
    for file in sorted((data / "tumour").iterdir())[:12]:
        file.rename(data / "normal" / file.name)
    result = run({"data.patient_pattern": r"case(\w+)_", "split.test": "kfold"}, data)
    groups = result.splits["group"].to_pylist()
    shown = [groups[int(row)] for row in re.findall(r"Row (\d+): ", page(result))]
    assert len(shown) == len(set(shown)) >= 3
