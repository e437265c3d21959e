"""A manifest says what was read, and is obeyed when it comes back."""

import csv
import json
import re

import numpy as np
import openpyxl
import pyarrow.parquet as pq
import pytest

import automed
from automed.ingest import make_manifest
from automed.ingest.manifest_file import COLUMNS
from automed.recipe.data import Data
from automed.text.spreadsheets import as_csv, as_typed, kept_as_typed
from hospital import voxels, write_hospital, write_series
from layouts import advised, labels, read, refusal
from scans import save, write_scans

IDS = [
    "007",
    "7",
    "1-2",
    "1E5",
    "12345678901234567",
    "=1+1",
    "Mar 3",
    "'t Hart",
    "Müller",
    "1.10",
    "1.1",
    "P",
]


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def saved(file, rows, encoding="utf-8", **dialect):
    with file.open("w", encoding=encoding, newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return file


def through_a_spreadsheet(cell):
    """What a spreadsheet saves of a cell that it opened from a CSV file."""
    if cell.startswith("="):
        return "#NAME?"
    if re.fullmatch(r"\d+-\d+|Mar \d", cell):
        return "02-Jan"
    return f"{float(cell):.11g}" if re.fullmatch(r"[\d.]+(E\d)?", cell) and cell != "." else cell


@pytest.fixture
def data(tmp_path):
    root = write_scans(tmp_path / "data", (12, 12))
    files = sorted(root.rglob("*.png"))
    rows = [
        {
            "file": f.relative_to(root),
            "dx": f.parent.name,
            "patient": IDS[n // 2],
            "view": "PA",
            "centre": "AB"[n // 2 % 2],
        }
        for n, f in enumerate(files)
    ]
    saved(root / "labels.csv", rows)
    save(np.tri(64), files[0].with_name(f"{files[0].stem}_mask.png"))
    save(np.tri(64), root / "logo.png")
    (root / "notes.pdf").write_text("Some words.")
    return root


@pytest.fixture
def manifest(data, tmp_path):
    automed.audit(data, manifest=tmp_path / "manifest.csv")
    return tmp_path / "manifest.csv"


def test_it_has_every_file_with_what_was_read_or_why_not(data, manifest):
    rows = rows_of(manifest)
    assert tuple(rows[0])[: len(COLUMNS)] == COLUMNS
    assert {data / row["path"] for row in rows} == {f for f in data.rglob("*") if f.is_file()}
    assert sorted(row["excluded"] for row in rows[24:]) == [
        "as masks",
        "as no image",
        "as no image",
        "without a label",
    ]
    first = rows[0]
    assert (first["patient"], first["site"], first["view (own)"]) == ("'007", "A", "PA")
    assert first["mask"] == first["path"].replace(".png", "_mask.png")


@pytest.mark.parametrize(
    "form", ["as written", "spreadsheet", "semicolons", "unicode", "xlsx", "sorted"]
)
def test_it_reads_as_its_folder_however_it_is_saved(data, manifest, form):
    rows = [
        {name: through_a_spreadsheet(cell) for name, cell in row.items()}
        for row in rows_of(manifest)
    ]
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in (rows[0], *(each.values() for each in rows)):
            book.active.append([int(cell) if cell.isdecimal() else cell or None for cell in row])
        book.save(manifest := manifest.with_suffix(".xlsx"))
    elif form == "semicolons":
        saved(manifest, rows, "cp1252", delimiter=";")
    elif form == "unicode":
        manifest = saved(manifest.with_suffix(".txt"), rows, "utf-16", delimiter="\t")
    elif form != "as written":
        saved(manifest, rows[:: -1 if form == "sorted" else 1], "utf-8-sig")

    def seen(dataset):
        samples = [
            (s.file, s.path, s.label, s.patient, s.columns, s.masks) for s in dataset.samples
        ]
        return samples, dataset.excluded, dataset.site_column

    assert seen(read(manifest)) == seen(read(data))
    assert {sample.patient for sample in read(manifest).samples} == set(IDS)


def test_any_cell_comes_back_as_it_was_typed():
    rng = np.random.default_rng(0)
    for _ in range(2000):
        cell = "".join(rng.choice(list("0017.-E='+a"), rng.integers(1, 6)))
        [[written]] = csv.reader([as_csv([[kept_as_typed(cell, is_id=True)]])])
        assert as_typed(written) == cell
        if re.fullmatch(r"\d+(\.\d*)?(E\d)?|\d+-\d+|=.*", written):
            assert through_a_spreadsheet(written) == written


def test_corrections_are_obeyed_and_nothing_is_guessed_again(data, manifest, monkeypatch):
    rows = rows_of(manifest)
    rows[0] |= {"label": "other"}
    rows[1] |= {"excluded": "Mrs Smith withdrew"}
    rows[2] |= {"case": rows[3]["case"]}
    for row in rows:
        row |= {"patient": "", "site": ""}
        if row["path"].endswith("_mask.png"):
            row |= {"excluded": "", "label": "other"}
    with monkeypatch.context() as patch:
        patch.setattr("os.scandir", None)
        dataset = read(saved(manifest, rows))
    assert labels(dataset) == {row["path"]: row["label"] for row in rows if not row["excluded"]}
    assert dataset.excluded == {"in the manifest": 1, "without a label": 1}
    audit = automed.audit(manifest)
    assert (audit.images, audit.cases, audit.patients) == (24, 23, 0)


def test_a_case_that_is_given_two_labels_is_refused(manifest):
    rows = rows_of(manifest)
    rows[1] |= {"case": rows[0]["case"], "label": "other"}
    with pytest.raises(automed.AutomedError, match="One case has two labels"):
        automed.audit(saved(manifest, rows))


@pytest.mark.parametrize("kind", ["table", "folders", "series", "views", "lesions", "renamed"])
def test_a_folder_and_its_runs_manifest_give_the_same_splits_and_scores(run, tmp_path, data, kind):
    settings = {
        "views": {"data.path_column": ["T1", "T2"]},
        "lesions": {"preprocess.crop": "mask"},
        "renamed": {"data.labels": {"normal": "tumour", "tumour": "normal"}},
    }.get(kind, {})
    if kind == "folders":
        data = write_scans(tmp_path / "other", (18, 18), slices=3)
    elif kind in ("series", "views", "lesions"):
        write_hospital(data := tmp_path / "other", 12, series=("T1", "T2"), masks=True)
    first = run(settings, data)
    second = run(settings, first.folder / "manifest.csv")
    assert first.test == second.test
    for name in ("splits.parquet", "predictions.parquet"):
        assert pq.read_table(first.folder / name) == pq.read_table(second.folder / name)


def test_a_model_keeps_the_plan_and_replays_it_but_holds_no_patient(run, data, tmp_path):
    result = run(data=data)
    about = json.loads((result.folder / "model/model.json").read_text("utf-8"))
    assert {"join": {"file": "file"}, "label_column": "dx"}.items() <= about["data"].items()
    assert about["guessed"].keys() == {"join", "label_column", "patient_column", "site_column"}
    for name in ("report.html", "model/model.json", "model/README.md"):
        assert "12345678901234567" not in (result.folder / name).read_text("utf-8")
    other = write_scans(tmp_path / "other", (3, 3), seed=1)
    rows = [
        {"file": f.name, "dx": f.parent.name, "label": "x", "in": f.parent.name}
        for f in other.rglob("*.png")
    ]
    table = saved(other / "t.csv", rows)
    assert automed.evaluate(result, table, out=tmp_path / "out").test["n"] == 6
    assert automed.load(result).predict(tmp_path / "out/manifest.csv")["error"].null_count == 6


def test_a_layout_that_is_refused_gives_a_manifest_to_complete(tmp_path, cli):
    root = write_scans(tmp_path / "data", (6, 6))
    truth = {f"{file.parent.name[0]}{file.name}": file for file in root.rglob("*.png")}
    for name, file in truth.items():
        file.rename(root / name)
    result = cli("audit", root, "--manifest", file := tmp_path / "m.csv")
    assert result.exit_code and "complete" in result.stderr
    assert "blank label" in refusal(file)
    saved(file, [row | {"label": row["path"][0]} for row in rows_of(file)])
    assert automed.audit(file).counts == {"n": 6, "t": 6}
    with pytest.raises(automed.AutomedError, match="is there already"):
        automed.audit(root, manifest=file)


def test_one_in_the_studys_folder_speaks_for_it_and_moves_with_it(data, tmp_path):
    automed.audit(data, manifest=data / "manifest.csv")
    rows = rows_of(data / "manifest.csv")
    rows[0]["label"] = "other"
    saved(data / "manifest.csv", rows)
    moved = data.rename(tmp_path / "moved")
    assert "other" in read(moved).classes
    save(np.tri(64), moved / "new.png")
    assert "other" not in read(moved, **advised(refusal(moved))).classes


def test_images_that_have_moved_are_found_as_advised(data, manifest, tmp_path):
    moved = data.rename(tmp_path / "moved")
    assert "data.images" in refusal(manifest)
    assert len(read(manifest, images=moved).samples) == 24


def test_an_array_file_has_a_manifest_too(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(12, 16, 16), dtype=np.uint8)
    np.savez(file := tmp_path / "a.npz", train_images=images, train_labels=np.arange(12) % 2)
    automed.audit(file, manifest=tmp_path / "m.csv")
    assert [(s.item, s.label) for s in read(tmp_path / "m.csv").samples] == [
        (("train_images", n), str(n % 2)) for n in range(12)
    ]


def test_a_draft_keeps_the_patients_parts_and_cases_of_a_table_whose_labels_are_in_doubt(tmp_path):
    root = write_scans(tmp_path / "data", (8, 8), slices=2)
    names = sorted({file.stem[:-2] for file in root.rglob("*.png")})
    rows = [
        {"patient": name, "split": ("train", "test")[n % 2], "dx": n // 4, "final_dx": n // 3}
        for n, name in enumerate(names)
    ]
    saved(root / "t.csv", rows)
    with pytest.raises(automed.AutomedError, match="several columns"):
        automed.audit(root, manifest=(file := tmp_path / "m.csv"))
    audit = automed.audit(saved(file, [row | {"label": row["dx"]} for row in rows_of(file)]))
    assert (audit.patients, audit.cases, audit.parts) == (8, 8, {"train": 8, "test": 8})


def test_a_models_label_column_does_not_outrank_the_manifests_labels(manifest):
    saved(manifest, [row | {"verdict": "outdated"} for row in rows_of(manifest)])
    data = Data(source=manifest, label_column="verdict")
    assert make_manifest(data, remembered={"label_column"}).classes == ["normal", "tumour"]
    assert make_manifest(data).classes == ["outdated"]


def test_views_that_a_model_needs_are_asked_for(manifest):
    assert "nothing says which" in refusal(manifest, path_column=["left", "right"])


def test_settings_are_not_applied_twice_and_stay_with_the_manifest(data, tmp_path):
    settings = {
        "labels": {"normal": "tumour", "tumour": "normal"},
        "where": {"dx": ["normal", "tumour"]},
    }
    given = {f"data.{key}": value for key, value in settings.items()}
    automed.audit(data, set=given, manifest=tmp_path / "1.csv")
    automed.audit(tmp_path / "1.csv", set=given, manifest=tmp_path / "2.csv")
    assert labels(read(tmp_path / "2.csv", **settings)) == labels(read(data, **settings))


def test_each_slice_keeps_its_own_mask(tmp_path):
    for patient, label in (("P1", "a"), ("P2", "b")):
        write_series(
            folder := tmp_path / f"data/{label}/{patient}/images",
            voxels(np.random.default_rng(ord(label))),
            patient,
        )
        for file in folder.iterdir():
            save(np.tri(32), folder.with_name("masks") / f"{file.stem}.png")
    automed.audit(tmp_path / "data", manifest=tmp_path / "m.csv")
    for row in (each for each in rows_of(tmp_path / "m.csv") if not each["excluded"]):
        assert row["mask"] == row["path"].replace("images", "masks").replace(".dcm", ".png")


def test_a_patient_who_is_retyped_in_other_capitals_stays_one_patient(manifest):
    rows = rows_of(manifest)
    rows[0]["patient"], rows[1]["patient"] = "Ab 1", "AB1"
    first, second = read(saved(manifest, rows)).samples[:2]
    assert first.patient == second.patient


def test_labels_from_several_columns_keep_their_order_and_their_split(run, tmp_path):
    files = sorted(write_scans(tmp_path / "data", (15, 15)).rglob("*.png"))
    rows = [{"path": f, "mass": n % 2, "edema": n // 3 % 2} for n, f in enumerate(files)]
    first = run({"data.label_column": ["mass", "edema"]}, saved(tmp_path / "t.csv", rows))
    again = run({}, first.folder / "manifest.csv")
    assert again.results["classes"] == first.results["classes"] == ["mass", "edema"]
    assert again.test == first.test


@pytest.mark.parametrize(("typed", "patients"), [("'0042", 12), ("'42", 13)])
def test_a_patient_who_may_have_lost_their_zeros_is_asked_about(manifest, typed, patients):
    first, second, *rest = rows_of(manifest)
    rows = [first | {"patient": "42"}, second | {"patient": "'0042"}, *rest]
    assert f" {typed} for " in refusal(saved(manifest, rows))
    rows[0]["patient"] = typed
    assert len({each.patient for each in read(saved(manifest, rows)).samples}) == patients
