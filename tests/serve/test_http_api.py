"""The HTTP API of `automed serve`: its answers, its limits and its guards."""

import csv
import http.client
import io
import json
import zipfile
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import automed
from hospital import SLICES, write_hospital, write_nifti
from lesions import organ
from scans import ROOT, write_scans
from serving import STUDIES, TOKEN, served
from stored_studies import FORMAT_2

STORED = ROOT / "tests" / "stored"
OLDEST = STORED / "format_1"


def ask(client, files, details=None, **query):
    """`files` are paths, or pairs of a name and bytes."""
    pairs = [each if isinstance(each, tuple) else (each.name, each.read_bytes()) for each in files]
    form = {"details": json.dumps(details)} if details else None
    return client.post(
        "api/predict", files=[("files", each) for each in pairs], data=form, params=query
    )


def rows_of(reply):
    assert reply.status_code == 200, reply.text
    return [case["row"] for case in reply.json()["cases"]]


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def end(file):
    return "".join(file.suffixes)


def assert_same(rows, table):
    """But for the paths, and in any order."""
    mine, theirs = (
        sorted(({n: row[n] for n in table.column_names[1:]} for row in each), key=_numbers)
        for each in (rows, table.to_pylist())
    )
    for row, wanted in zip(mine, theirs, strict=True):
        assert _numbers(row) == pytest.approx(_numbers(wanted), rel=1e-4, abs=1e-6)
        assert all(row[n] == cell for n, cell in wanted.items() if not isinstance(cell, float))


def _numbers(row):
    return [cell for cell in row.values() if isinstance(cell, float)]


@pytest.fixture(scope="module")
def oldest():
    with served(OLDEST) as client:
        yield client


@pytest.fixture
def pictures(scans):
    return sorted(scans.rglob("*.png"))[::6]


@pytest.mark.parametrize("study", [None, *FORMAT_2])
def test_each_stored_run_answers_as_predict_does(study, tmp_path):
    run = STORED / "format_2" / study if study else OLDEST
    FORMAT_2.get(study, write_scans)(tmp_path)
    predictor, files, details = automed.load(run), [], []
    with predictor.opened([tmp_path], None) as (_, cases):
        expected = predictor.predict(tmp_path)[:4]
    for number, case in enumerate(cases[:4]):
        variables = {v.name: case.columns[v.name] for v in predictor.model.variables}
        for place, sample in enumerate(case.samples):
            name, series = f"scan{number}x{place}", {f.name: f.read_bytes() for f in sample.files}
            own = [(name + end(sample.file), sample.file.read_bytes())]
            own = [(f"{name}.zip", zipped(series))] if series else own
            files += own + [(f"{name}_mask{end(m)}", m.read_bytes()) for m in sample.masks]
            said = {"case": str(number), "view": sample.view, "variables": variables}
            details += [said] * (len(files) - len(details))
    with served(run) as client:
        reply = ask(client, files, details)
    assert_same(rows_of(reply), expected)
    assert all(case["pictures"]["frames"] for case in reply.json()["cases"])


def test_a_zipped_series_opens_at_its_deciding_slice(run, tmp_path):
    write_hospital(tmp_path / "study", 12)
    result, series = run({"preprocess.slices": "all"}, tmp_path / "study"), tmp_path / "study/P001"
    members = {
        f.relative_to(series).as_posix(): f.read_bytes() for f in series.rglob("*") if f.is_file()
    }
    with served(result) as client:
        [case] = ask(client, [("ct.zip", zipped(members))]).json()["cases"]
    assert_same([case["row"]], automed.load(result).predict(series))
    [explanation], shown = automed.explain(result, series), case["pictures"]
    assert (shown["key"], len(shown["frames"])) == (explanation.place + 1, SLICES)
    assert [each["number"] for each in shown["frames"] if each["marked"]] == [shown["key"]]


def test_the_masks_and_the_table_are_those_of_predict(run, tmp_path):
    write, settings = STUDIES["segmentation"]
    result, images = run(settings, write(tmp_path / "study")), tmp_path / "study" / "images"
    files = sorted(images.iterdir())[:3]
    expected = automed.load(result).predict(files, masks=tmp_path / "drawn")
    with served(result) as client:
        reply = ask(client, files).json()
    archive = zipfile.ZipFile(io.BytesIO(b64decode(reply["masks"])))
    for row, own in zip(
        csv.DictReader(io.StringIO(reply["table"])), expected.to_pylist(), strict=True
    ):
        assert float(row["size"]) == own["size"] > 0
        assert np.array_equal(Image.open(archive.open(row["mask"])), Image.open(own["mask"]))


def test_each_bad_file_is_one_named_error_and_none_is_kept(oldest, pictures, cache, tmp_path):
    good = pictures[0].read_bytes()
    outside = "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 8 8\nencoding: raw\n"
    outside += f"data file: {pictures[0]}\n\n"
    bad = {
        "cut.png": good[:200],
        "notes.txt": b"Some words.",
        "broken.zip": b"PK no archive",
        "empty.zip": zipped({}),
        "list.csv": f"path\n{pictures[1]}\n".encode(),
        "listed.zip": zipped({"list.csv": f"path\n{pictures[1]}\n"}),
        "pointer.nhdr": outside.encode(),
        "n" * 300 + ".png": good,
    }
    climbing = [("../up.png", good), ("up.zip", zipped({"../../out.png": good}))]
    rows = rows_of(ask(oldest, [*bad.items(), ("a.png", good), ("a.png", good), *climbing]))
    errors = {row["path"]: row["error"] for row in rows if row["error"]}
    assert errors.keys() == bad.keys()
    assert all(name in error and str(cache) not in error for name, error in errors.items())
    assert len(rows) == len(bad) + 4
    assert not [file for file in cache.rglob("*") if file.suffix == ".png"]
    assert [row["path"] for row in rows_of(ask(oldest, [("a.txt", b"a")]))] == ["a.txt"]


def test_a_name_stays_text_in_the_table(oldest, pictures):
    table = ask(oldest, [("=1+1.png", pictures[0].read_bytes())]).json()["table"]
    assert table.splitlines()[1].startswith("'=1+1.png,")


def test_ten_clients_at_once_each_get_their_own_answer(oldest, pictures):
    expected = automed.load(OLDEST).predict(pictures)
    with ThreadPoolExecutor(10) as clients:
        replies = list(
            clients.map(lambda file: ask(oldest, [("scan.png", file.read_bytes())]), pictures)
        )
    assert len(replies) == 10
    for place, reply in enumerate(replies):
        assert_same(rows_of(reply), expected[place : place + 1])


def test_what_is_past_a_limit_is_refused(oldest, pictures, monkeypatch):
    monkeypatch.setattr("automed.serve.uploads.MOST_UNPACKED", 2**20)
    monkeypatch.setattr("automed.serve.viewing.MOST_CASES", 3)
    for files in ([("big.zip", zipped({"a.dcm": bytes(2**20 + 1)}))], pictures):
        reply = ask(oldest, files)
        assert (reply.status_code, "the limit of" in reply.text) == (422, True)
    connection = http.client.HTTPConnection("127.0.0.1", oldest.base_url.port, timeout=30)
    connection.request("POST", f"/{TOKEN}/api/predict", headers={"Content-Length": str(2**31 + 1)})
    assert connection.getresponse().status == 413  # though no byte of it was sent
    assert oldest.post("api/predict", content=iter([b"a"])).status_code == 411


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        (f"/{TOKEN}/", {}, 200),
        (f"/{TOKEN}/api/model", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("/", {}, 403),
        ("/api/model", {}, 403),
        (f"/{TOKEN}x/api/model", {}, 403),
        (f"/{TOKEN}/api/model", {"Host": "127.0.0.1.example.org"}, 403),
        (f"/{TOKEN}/api/model", {"Origin": "http://127.0.0.1:1"}, 403),
        (f"/{TOKEN}/api/model", {"Origin": "null"}, 403),
        (f"/{TOKEN}/docs", {}, 404),
        (f"/{TOKEN}/run/splits.parquet", {}, 404),
        (f"/{TOKEN}/run/%2e%2e/format_2/series/results.json", {}, 404),
    ],
)
def test_only_its_own_page_with_the_token_is_answered(oldest, path, headers, status):
    reply = oldest.get(f"http://127.0.0.1:{oldest.base_url.port}{path}", headers=headers)
    assert reply.status_code == status
    assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_the_api_is_described(oldest):
    paths = oldest.get("openapi.json").json()["paths"]
    assert {"/api/model", "/api/predict", "/api/review/{number}"} <= paths.keys()


def test_a_misspelt_variable_is_not_taken_for_a_missing_one(pictures):
    with served(STORED / "format_2" / "fit_ordinal") as client:
        reply = ask(
            client, pictures[:1], [{"variables": {"Smoker": "y", "size": "", "birads": ""}}]
        )
    assert (reply.status_code, "'smoker'" in reply.text) == (422, True)


def test_a_volume_is_outlined_on_every_slice_that_has_the_organ(run, tmp_path):
    rng = np.random.default_rng(0)
    for case in range(10):
        for kind, values in zip(("images", "masks"), organ(rng), strict=True):
            write_nifti(tmp_path / "study" / kind / f"ct{case}.nii.gz", values)
    result = run({"decoder": {"use": "unet", "width": 8, "steps": 60}}, tmp_path / "study")
    file = tmp_path / "study" / "images" / "ct0.nii.gz"
    with served(result) as client:
        [case] = ask(client, [file]).json()["cases"]
    assert_same([case["row"]], automed.load(result).predict(file))
    marked = [frame["number"] for frame in case["pictures"]["frames"] if frame["marked"]]
    assert case["pictures"]["key"] in marked
    assert 1 < len(marked) < case["pictures"]["total"] == 10
