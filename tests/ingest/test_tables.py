import csv
import gzip
import io
import random
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from automed.errors import AutomedError
from automed.ingest import make_manifest
from automed.recipe.data import Data

ROWS = [
    ["Image Path", "Diagnosis", "Patient ID", "Split", "site", "Patient Name"],
    ["img/1.png", "covid", "007", "Train", "Köln, Süd", "A"],
    ["img/2.png", "normal", "7", "training", "Oslo", "B"],
    ["img/3.png", "covid", "", "TEST", "", "C"],
]
EXPECTED = [
    ("img/1.png", "covid", "007", "train", {"site": "Köln, Süd"}),
    ("img/2.png", "normal", "7", "train", {"site": "Oslo"}),
    ("img/3.png", "covid", None, "test", {"site": ""}),
]


@pytest.fixture
def root(tree):
    return tree("img/1.png", "img/2.png", "img/3.png")


def find(source, **options):
    return make_manifest(Data(source=source, **options))


def table(root, text, name="labels.csv", **options):
    (root / name).write_bytes(text.encode())
    return find(root / name, **options)


def seen(dataset):
    return [(s.path, s.label, s.patient, s.part, s.columns) for s in dataset.samples]


def test_any_way_of_saving_a_table_gives_the_same_samples(root):
    rng = random.Random(0)
    for _ in range(60):
        order = rng.sample(range(6), 6)
        body = [list(row) for row in rng.sample(ROWS[1:], 3)]
        for row in body:
            row[0] = rng.choice(
                [row[0], row[0][4:], row[0][:-4], row[0].upper(), f"C:/old/{row[0]}", f" {row[0]} "]
            ).replace("/", rng.choice("/\\"))
        rows = [[row[at] for at in order] for row in (ROWS[0], *body)]
        rows.insert(rng.randrange(5), rng.choice([[], [""] * 6]))
        rows[:0] = rng.choice([[], [["Images"]], [["Export, by label", "", ""], []]])
        text = io.StringIO()
        csv.writer(
            text,
            delimiter=rng.choice(",;\t"),
            lineterminator=rng.choice(["\n", "\r\n"]),
            quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
        ).writerows(rows)
        assert seen(table(root, rng.choice(["", "\ufeff"]) + text.getvalue())) == EXPECTED


def test_a_workbook_gives_ids_as_excel_shows_them(root):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in (["Our cohort"], [], *ROWS):
        sheet.append(row)
    sheet["C4"], sheet["C5"] = 7, 7.0
    sheet["C4"].number_format = "000"
    book.save(root / "labels.xlsx")
    assert seen(find(root / "labels.xlsx")) == EXPECTED


def test_parquet_gives_the_same_samples(root):
    rows = [{k: v or None for k, v in zip(ROWS[0], row, strict=True)} for row in ROWS[1:]]
    pq.write_table(pa.Table.from_pylist(rows), root / "labels.parquet")
    assert seen(find(root / "labels.parquet")) == EXPECTED


def test_the_recipe_can_name_the_columns_and_the_image_folder(root, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    names = {"path_column": "Bild", "label_column": "befund", "patient_column": "Wer"}
    text = "Titel\nBild;Befund;Wer;label;phase\n1;a;x;q;arterial\n2;b;y;q;venous\n"
    dataset = table(tmp_path / "elsewhere", text, images=root / "img", **names)
    assert seen(dataset)[0] == ("1.png", "a", "x", None, {"label": "q", "phase": "arterial"})


def test_covidx_lists_give_patients_with_spaces_and_their_own_split(tree):
    root = tree("train/COVID(70).png", "train/a.png", "test/a.png")
    (root / "test_COVIDx.txt").write_text("9 a.png normal\n")
    text = "COVID 70 COVID(70).png COVID-19 sirm\r\n\r\n8  a.png normal\r\n"
    assert seen(table(root, text, "train_COVIDx.txt")) == [
        ("train/COVID(70).png", "COVID-19", "COVID 70", None, {"source": "sirm"}),
        ("train/a.png", "normal", "8", None, {"source": ""}),
    ]
    parts = {sample.patient: (sample.path, sample.part) for sample in find(root).samples}
    assert (parts["8"], parts["9"]) == (("train/a.png", "train"), ("test/a.png", "test"))


def test_a_folder_is_read_through_the_table_that_it_holds(root):
    (root / "labels.csv").write_text("file,label\n1.png,a\n2.png,b\n")
    dataset = find(root.parent)
    assert [s.path for s in dataset.samples] == ["data/img/1.png", "data/img/2.png"]
    assert [finding.files for finding in dataset.findings] == [("data/img/3.png",)]


def test_a_table_without_labels_gives_patients_to_class_folders(tree):
    root = tree("a/1.png", "b/2.png")
    (root / "meta.csv").write_text("file,subject,sex\n1.png,P1,F\n2.png,P2,M\n")
    assert seen(find(root))[1] == ("b/2.png", "b", "P2", None, {"sex": "M"})


def test_a_table_that_covers_part_of_the_class_folders_is_ambiguous(tree):
    root = tree("a/1.png", "a/2.png", "b/3.png")
    (root / "some.csv").write_text("path,label\na/1.png,a\nb/3.png,b\n")
    with pytest.raises(AutomedError, match=r"leaves out .*a/2\.png"):
        find(root)
    assert len(find(root, exclude="some.csv").samples) == 3


def test_train_and_test_folders_split_a_table_that_gives_no_split(tree):
    dataset = table(tree("train/1.png", "test/2.png"), "id,label\n1,a\n2,b\n")
    assert [sample.part for sample in dataset.samples] == ["test", "train"]


def test_a_missing_image_is_not_replaced_by_a_namesake(tree):
    root = tree("a/1.png", "masks/2.png")
    dataset = table(root, "path,label\na/1.png,a\nb/1.png,b\n2.png,b\n")
    assert {s.path for s in dataset.samples if not s.file.exists()} == {"b/1.png", "2.png"}


def test_a_row_may_name_the_folder_of_a_series(tree):
    dataset = table(tree("s1/1.png", "s1/2.png", "s2/1.png"), "path,label,pid\ns1,a,x\ns2,b,y\n")
    assert [sample.patient for sample in dataset.samples] == ["x", "x", "y"]


def test_a_repeated_row_counts_once(root):
    dataset = table(root, "path,label\nimg/1.png,a\n./img\\1,A\nimg/2.png,b\n")
    assert len(dataset.samples) == 2
    assert [finding.kind for finding in dataset.findings] == ["repeated_rows"]


def test_one_label_may_be_typed_in_several_ways_or_hold_a_comma(root):
    text = 'path,label\n1,"Pneumonia, viral"\n2,"pneumonia,  Viral "\n3,Pneumonia\n'
    assert table(root, text).classes == ["Pneumonia", "Pneumonia, viral"]
    assert table(root, "path,label\n1,1.0\n2,1\n3,0\n").classes == ["0", "1"]


def test_an_id_that_every_row_shares_is_no_patient(root):
    dataset = table(root, "path,label,patient\n1,a,0\n2,b,0\n")
    assert {sample.patient for sample in dataset.samples} == {None}
    assert [finding.kind for finding in dataset.findings] == ["patients"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n1,a\n1.png,b\n", r"row 3: img/1\.png has two labels"),
        ("path,label\n1,a\n\n2,\n3,N/A\n", "blank label .* row 4, 5"),
        ("path,label\n1,a\n,b\n", "blank path .* row 3"),
        ("path,label,split\n1,a,train\n2,b,\n", "blank split .* row 3"),
        ("path,label,split\n1,a,train\n2,b,tset\n", 'row 3: the split "tset"'),
        ("path,label,split\n1,a,train\n1,a,test\n", "in two parts"),
        ("path,label,patient\n1,a,x\n1,a,y\n", "two patients"),
        ("path,Edema,Mass\n1,1.0,1.0\n2,,-1.0\n", r'label_column = \["Edema", "Mass"\]'),
        ("path,label\n1,a,b\n", "row 2 has more cells"),
        ('path,label\n1,"a\n2,b\n', "unclosed quote"),
        ("path,verdict,biopsy\n1,a,x\n2,b,y\n", r"data\.label_column"),
        ("path,target,diagnosis\n1,0,a\n2,0,b\n3,1,b\n", "several columns"),
        ("path,diagnosis,Final Diagnosis\n1,a,a\n2,a,b\n3,b,b\n", "several columns"),
        ("path,category,is_malignant\n1,a,0\n2,a,1\n3,b,1\n", "several columns"),
        ("path,finding,label_binary\n1,a,0\n2,a,1\n3,b,1\n", "several columns"),
        ("path,label\n", "no rows"),
        ("path,label\n8.png,a\n9.png,b\n", r"data\.images"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(root, text, cause):
    with pytest.raises(AutomedError, match=cause):
        table(root, text)


@pytest.mark.parametrize(
    "header", ["dx,dx_type", "diagnosis,smoker", "class,predicted_class", "label,final_diagnosis"]
)
def test_a_usual_name_wins_over_a_column_that_is_no_rival(root, header):
    assert table(root, f"path,{header}\n1,a,x\n2,a,y\n3,b,y\n").classes == ["a", "b"]


def test_a_name_that_fits_two_files_is_refused_unless_they_are_the_same(tree):
    root = tree("x/1.png", "y/1.png")
    assert [sample.path for sample in table(root, "path,label\n1.png,a\n").samples] == ["x/1.png"]
    (root / "y/1.png").write_bytes(b"another")
    with pytest.raises(AutomedError, match=r"any of x/1\.png, y/1\.png"):
        table(root, "path,label\n1.png,a\n")


@pytest.mark.parametrize(
    ("name", "encoding", "label"),
    [("a.csv", "cp1252", "Ödem – groß"), ("a.txt", "utf-16", "肺炎"), ("a.csv", "utf-8", "肺炎")],
)
def test_excels_own_text_files_keep_their_letters(root, name, encoding, label):
    (root / name).write_bytes(f"path\tlabel\r\n1\t{label}\r\n2\t0\r\n".encode(encoding))
    assert find(root / name).classes == find(root).classes == ["0", label]


def test_a_merged_cell_gives_its_value_to_each_of_its_rows(root):
    book = openpyxl.Workbook()
    for row in (["Cohort"], ["patient", "file", "label"], ["P", 1, "a"], [None, 2], ["Q", 3, "b"]):
        book.active.append(row)
    for cells in ("A1:C1", "A3:A4", "C3:C4"):
        book.active.merge_cells(cells)
    book.save(root / "labels.xlsx")
    assert [s.patient + s.label for s in find(root).samples] == ["Pa", "Pa", "Qb"]


def test_a_workbook_may_have_a_sheet_for_each_part(root):
    book = openpyxl.Workbook()
    for title, rows in {"Training": [[1, "a"], [2, "b"]], "Test": [[3, "a"]]}.items():
        sheet = book.create_sheet(title)
        for row in (["file", "label"], *rows):
            sheet.append(row)
    book.save(root / "labels.xlsx")
    assert [s.part for s in find(root / "labels.xlsx").samples] == ["train", "train", "test"]
    assert len(find(root / "labels.xlsx", exclude="labels.xlsx/Test").samples) == 2


def write_ods(file, rows, first_cell=""):
    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f"<table:table-row>{''.join(cell.format(first_cell, c) for c in row)}</table:table-row>"
        for row in rows
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return file


def test_an_ods_file_gives_the_same_samples_unless_its_cells_are_merged(root):
    assert seen(find(write_ods(root / "labels.ods", ROWS))) == EXPECTED
    with pytest.raises(AutomedError, match=r"merged.*\.xlsx"):
        find(write_ods(root / "labels.ods", ROWS, ' table:number-rows-spanned="2"'))


def test_an_xls_file_is_read_with_its_merged_cells(root):
    dataset = find(Path(__file__).with_name("merged.xls"), images=root)
    assert [s.patient + s.label for s in dataset.samples] == ["Pa", "Pa", "Qb"]


def test_too_many_rows_are_refused_before_they_are_parsed(root):
    with pytest.raises(AutomedError, match="limit of 1,000,000 rows"):
        table(root, "path,label\n" + "1,a\n" * 1_100_000)


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n1,0\n2,1\n3,1\nTotal,2\n",
        "file,label,age\n,,years\n1,0,40\n2,1,50\n3,1,60\n",
        "1,0.000e+00\n2,1.000e+00\n3,1.000e+00\n",
        "Our cohort\n1.png;0,0\n2.png;1,0\n3.png;1,0\n",
        "1.png 0\n2.png 1\n3.png 1\n",
        ",Scan,0,1\n0,1.png,TRUE,FALSE\n1,2.png,FALSE,TRUE\n2,3.png,,TRUE\n",
    ],
)
def test_what_surrounds_the_rows_makes_no_difference(root, text):
    assert [sample.label for sample in table(root, text).samples] == ["0", "1", "1"]


def test_naming_the_first_row_as_a_header_does_not_lose_it(root):
    with pytest.raises(AutomedError, match=r"no header.*column 2"):
        table(root, "1,0\n2,1\n3,1\n", path_column="1", label_column="0")
    assert len(find(root / "labels.csv", label_column="column 2").samples) == 3


def test_classes_that_are_numbers_may_head_one_hot_columns(root):
    dataset = table(root, "image,0,1,2\n1,1,0,0\n2,0,0,1\n3,0,1,0\n")
    assert [sample.label for sample in dataset.samples] == ["0", "2", "1"]


def test_a_gzipped_table_gives_the_same_samples(root):
    csv.writer(text := io.StringIO()).writerows(ROWS)
    (root / "labels.csv.gz").write_bytes(gzip.compress(text.getvalue().encode()))
    assert seen(find(root)) == EXPECTED


def test_patients_that_parquet_holds_as_bytes_are_read(root):
    table = {"path": ["1", "2"], "label": ["a", "b"], "patient": [b"P1", b"\xff\x01"]}
    pq.write_table(
        pa.table(table | {"photo": [bytes(range(256)) * 9 + b"a", b"b"]}), root / "t.parquet"
    )
    first, second = find(root).samples
    assert (first.patient, bool(second.patient), first.columns) == ("P1", True, {})


def test_an_ods_number_keeps_the_zeros_that_it_is_shown_with(root):
    with zipfile.ZipFile(file := write_ods(root / "labels.ods", ROWS)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["content.xml"] = parts["content.xml"].replace(
        b'"string"><text:p>007', b'"float" office:value="7"><text:p>007'
    )
    rezip(file, parts)
    assert seen(find(file)) == EXPECTED


def rezip(file, parts):
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)


def write_xlsx(file, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file)
    return file


def test_a_strict_open_xml_workbook_gives_the_same_samples(root):
    with zipfile.ZipFile(file := write_xlsx(root / "labels.xlsx", ROWS)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for usual, strict in (
        (b"spreadsheetml/2006/main", b"spreadsheetml/main"),
        (b"officeDocument/2006/relationships", b"officeDocument/relationships"),
    ):
        usual, strict = b"schemas.openxmlformats.org/" + usual, b"purl.oclc.org/ooxml/" + strict
        parts = {name: xml.replace(usual, strict) for name, xml in parts.items()}
    rezip(file, parts)
    assert seen(find(file)) == EXPECTED


def test_patients_that_are_formulas_with_no_result_are_refused(root):
    rows = [["path", "label", "patient"], ["1", "a", "=LEFT(A2,1)"], ["2", "b", "=LEFT(A3,1)"]]
    with pytest.raises(AutomedError, match="formulas that were saved without their results"):
        find(write_xlsx(root / "labels.xlsx", rows))


def test_a_last_row_of_a_class_called_total_is_no_sum(root):
    dataset = table(root, "label,path\npartial,img/1.png\npartial,img/2.png\ntotal,img/3.png\n")
    assert [sample.label for sample in dataset.samples] == ["partial", "partial", "total"]
