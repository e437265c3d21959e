import errno
import subprocess
import sys

import pytest

from automed.cache.store import Cache
from automed.errors import AutomedError, Diverged
from automed.process.clock import OutOfTime

NAME = "0" * 32
DYING = f"""
import os
from automed.cache.store import Cache
Cache().entry("search", "{NAME}", lambda draft: os._exit(9))
"""


def test_an_entry_was_killed_from_its_builders_death_until_it_is_built_again():
    store = Cache()
    assert not store.was_killed("search", NAME)
    assert subprocess.run([sys.executable, "-c", DYING]).returncode == 9
    assert store.was_killed("search", NAME)
    assert store.value("search", NAME, lambda: Cache().was_killed("search", NAME)) is False
    assert not store.was_killed("search", NAME)
    assert Cache().has("search", NAME)


@pytest.mark.parametrize(
    ("error", "left"),
    [
        (KeyboardInterrupt(), ["resume"]),
        (SystemExit(), ["resume"]),
        (OutOfTime(), ["resume"]),
        (OSError(errno.ENOSPC, "No space left on device"), ["resume"]),
        (Diverged(), []),
        (ValueError(), []),
    ],
)
def test_a_build_that_raises_was_not_killed_and_keeps_its_checkpoint_if_that_helps(error, left):
    def failing(draft):
        (draft / "resume").write_text("epoch 3")
        (draft / "half").write_text("...")
        raise error

    store, found = Cache(), []
    with pytest.raises(type(error)):
        store.entry("training", NAME, failing)
    assert not store.was_killed("training", NAME)
    entry = store.entry("training", NAME, lambda draft: found.extend(draft.glob("[a-z]*")))
    assert [file.name for file in found] == left
    assert [file.name for file in entry.iterdir()] == ["_manifest.json"]


def test_entries_are_discarded_only_while_no_other_run_is_live():
    store = Cache()
    with store.in_use():
        entry = store.entry("training", NAME, lambda draft: None)
        with Cache().in_use():
            assert not store.discard_unless_shared([entry])
        assert entry.exists()
        assert store.discard_unless_shared([entry])
        assert not entry.exists()


def test_a_cache_that_cannot_be_made_names_the_setting_that_moves_it(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("")
    monkeypatch.setenv("AUTOMED_CACHE", str(tmp_path / "home" / "cache"))
    with pytest.raises(AutomedError, match=r"home.*Set AUTOMED_CACHE"):
        Cache()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_names_the_setting_that_moves_the_cache(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with pytest.raises(AutomedError, match=r"no locks\. Set AUTOMED_CACHE"), Cache().in_use():
        pass
