import errno
import os
import subprocess
import sys

import pytest

from automed.experiment.run_folder import choose_folder, drafted
from automed.files.drafts import replacing

WRITING = """
import time
from pathlib import Path
from automed.cli import main
from automed.files.drafts import draft_folder

@main.command()
def write():
    with draft_folder(Path.cwd(), of=Path("run")) as draft:
        (draft / "splits.parquet").write_text("patients")
        print(flush=True)
        for _ in range(1200):  # Python misses a signal that comes just before one long wait
            time.sleep(0.05)

main(["write"])
"""


def writing_in(folder):
    process = subprocess.Popen([sys.executable, "-c", WRITING], cwd=folder, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_the_next_run_removes_a_killed_runs_draft_but_not_a_live_ones(tmp_path):
    with writing_in(tmp_path) as process:
        with drafted(choose_folder(tmp_path / "other", "run", ())):
            pass
        assert len(list(tmp_path.rglob("splits.parquet"))) == 1
        process.kill()
    choose_folder(tmp_path / "again", "run", ())
    assert [each.name for each in tmp_path.iterdir()] == ["other"]


@pytest.mark.skipif(sys.platform == "win32", reason="there a process cannot catch its termination")
def test_a_terminated_command_removes_its_own_draft(tmp_path):
    with writing_in(tmp_path) as process:
        process.terminate()
        assert process.wait() == 128 + 15
    assert not list(tmp_path.iterdir())


def test_a_draft_with_no_lock_is_removed_only_when_old_and_a_users_folder_never(tmp_path):
    for name in (".automed-abcd1234", ".automed-recent12", ".automed-notes"):
        (tmp_path / name / "run").mkdir(parents=True)
        if "recent" not in name:
            os.utime(tmp_path / name, (0, 0))
    choose_folder(tmp_path / "out", "run", ())
    assert {each.name for each in tmp_path.iterdir()} == {".automed-recent12", ".automed-notes"}


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_is_written_on_a_file_system_without_locks(tmp_path, monkeypatch, exists):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    if exists:
        (tmp_path / "out").mkdir()
    with drafted(tmp_path / "out") as draft:
        (draft / "results.json").write_text("{}")
    assert [each.name for each in tmp_path.rglob("*")] == ["out", "results.json"]


@pytest.mark.skipif(sys.platform == "win32", reason="links and modes differ there")
def test_replacing_a_file_keeps_its_link_and_its_privacy(tmp_path):
    (file := tmp_path / "file").touch(0o600)
    (link := tmp_path / "link").symlink_to(file)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)
