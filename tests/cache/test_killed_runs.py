"""What a killed process had written of patients' data does not stay."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import pytest

from automed.cache.store import Cache

A_TABLE = """
import numpy as np, pyarrow as pa
from automed.api.inputs import as_source
image = np.zeros((8, 8), np.uint8).tolist()
with as_source(pa.table({"image": [image], "patient": ["Erika Mustermann"]})):
    print(flush=True)
    input()
"""
SCRATCH = """
from automed.files.drafts import scratch_folder
with scratch_folder() as folder:
    (folder / "table").write_text("Erika Mustermann")
    print(flush=True)
    input()
"""


@contextmanager
def live(program, **environment):
    """A process that is killed when the block ends."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    words = [sys.executable, "-c", program]
    with subprocess.Popen(words, env=os.environ | environment, **pipes) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def names_the_patient(folder):
    return any(b"Erika" in file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("way", ["clearing", "another run"])
def test_a_table_in_memory_goes_after_a_kill_and_not_before(cache, cli, way):
    def tidy():
        if way == "clearing":
            return cli("cache", "--clear")
        with Cache().in_use():
            pass

    with live(A_TABLE):
        tidy()
        assert names_the_patient(cache)
    tidy()
    assert not list(cache.glob(".automed-*"))


def test_so_does_one_that_the_cache_could_not_take(tmp_path, cli, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with live(SCRATCH, AUTOMED_CACHE=str(tmp_path / "file" / "cache"), TMPDIR=str(tmp_path)):
        cli("cache", "--clear")
        assert names_the_patient(tmp_path)
    cli("cache", "--clear")
    assert not names_the_patient(tmp_path)
