import io
import stat
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from automed.errors import AutomedError
from automed.files.folders import cache_folder
from automed.ingest import downloads, make_manifest
from automed.recipe.data import Data

NAME = "sars-cov-2-ct"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
FILES = {"Dataset/COVID/1.png": PNG, "Dataset/non-COVID/2.png": PNG, "static/logo.png": PNG}


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(f"repository-commit/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.fixture
def host(monkeypatch):
    state = SimpleNamespace(body=archive(FILES), status=200, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.body)

        def log_message(self, *_):
            pass

    small = replace(downloads.SETS[NAME], counts={"COVID": 1, "non-COVID": 1})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setitem(downloads.SETS, NAME, small)
        yield state
        server.shutdown()


def test_a_set_is_downloaded_once_and_credited(host, capsys):
    first, second = make_manifest(Data(source=NAME)), make_manifest(Data(source=NAME))
    assert first == second
    assert [sample.path for sample in first.samples] == ["COVID/1.png", "non-COVID/2.png"]
    assert host.asked == [
        "/dwaipayan05/CovCNN-WebApp/tar.gz/1b912a4ba27b4548103a598b169e939d0b933806"
    ]
    assert "CC BY-NC-SA 4.0" in capsys.readouterr().err
    assert stat.S_IMODE((cache_folder() / "downloads").stat().st_mode) == 0o700


def test_a_member_outside_the_sets_folders_is_not_written(host):
    host.body = archive(FILES | {"Dataset/COVID/../../../stray.png": PNG})
    make_manifest(Data(source=NAME))
    assert not list(cache_folder().rglob("stray.png"))


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (404, b"", "could not be downloaded.*404"),
        (200, archive(FILES)[:200], "could not be downloaded|0 images"),
        (200, archive(FILES | {"Dataset/COVID/3.png": PNG}), "COVID has 2 images, not 1"),
        (200, archive(FILES | {"Dataset/COVID/1.png": b"version 1"}), "COVID has 0 images"),
    ],
    ids=["absent", "cut", "miscounted", "pointer"],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(host, status, body, cause):
    host.status, host.body = status, body
    with pytest.raises(AutomedError, match=cause):
        make_manifest(Data(source=NAME))
    assert not list(cache_folder().rglob("*.png"))
    host.status, host.body = 200, archive(FILES)
    assert len(make_manifest(Data(source=NAME)).samples) == 2


def test_a_kept_set_that_has_lost_an_image_is_refused(host):
    make_manifest(Data(source=NAME)).samples[0].file.unlink()
    with pytest.raises(AutomedError, match="Delete it"):
        make_manifest(Data(source=NAME))
