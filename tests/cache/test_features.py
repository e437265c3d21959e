import hashlib

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import automed
from automed.cache.features import FeatureStore, RecentShards
from automed.cache.shards import ShardStore
from automed.cache.store import Cache

NAME = "0" * 32
ROWS = np.arange(24).reshape(6, 4)


def filled(dtype=np.float32):
    rows, store = ROWS.astype(dtype), FeatureStore(Cache(), "features", NAME)
    store.add({"a": rows[:1], "b": rows[1:4]})
    store.add({"c": rows[4:]})
    return store


def test_a_runs_features_open_in_pandas_with_a_row_for_each_image(run, scans, cache):
    result = run({"split.test": "kfold"})
    [folder] = (cache / "features").iterdir()
    stored = pd.read_parquet(folder).set_index("digest")
    embedded = automed.embed(result, scans).to_pandas()
    files = [next(scans.rglob(path.rpartition("/")[2])) for path in embedded.path]
    digests = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
    assert len(stored) == len(files) == 60
    np.testing.assert_allclose(
        np.stack(stored.features[digests]), np.stack(embedded.features), atol=1e-6
    )


def test_a_folder_opens_in_pyarrow_while_a_shard_is_being_written(cache):
    def half_written(draft):
        (draft / "features.parquet").write_bytes(b"PAR1")
        found.update(pq.read_table(folder).sort_by("digest").to_pydict())

    filled()
    found, [folder] = {}, (cache / "features").iterdir()
    Cache().entry(f"features/{folder.name}", NAME, half_written)
    assert found == {
        "digest": list("abbbcc"),
        "slice": [0, 0, 1, 2, 0, 1],
        "features": ROWS.tolist(),
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_images_are_read_back_in_the_order_asked_for(dtype):
    filled(dtype)
    store, wanted = FeatureStore(Cache(), "features", NAME), ["c", "a", "b", "a"]
    assert store.missing([*wanted, "d"]) == ["d"]
    assert store.slices(wanted) == [2, 1, 3, 1]
    expected = ROWS[[4, 5, 0, 1, 2, 3, 0]].astype(dtype)
    np.testing.assert_array_equal(store.read(wanted), expected, strict=True)
    np.testing.assert_array_equal(dict(store.stream(wanted))["b"], ROWS[1:4])


def test_the_shards_read_last_are_not_decoded_again(cache):
    filled()
    store = FeatureStore(Cache(), "features", NAME, RecentShards(most_bytes=ROWS[:4].size * 4))
    assert not store.missing("abc")
    store.read(["c"])
    store.read(["a"])[:] = -1
    for file in cache.rglob("*.parquet"):
        pq.write_table(pq.read_table(file)[::-1], file)
    np.testing.assert_array_equal(store.read(["a"]), ROWS[:1])
    np.testing.assert_array_equal(store.read(["c"]), ROWS[:3:-1])


def test_features_stored_as_safetensors_are_passed_over_and_cleared(cache, cli):
    ShardStore(Cache(), "features", NAME).add({"old": {"features": ROWS}})
    assert filled().missing(["a", "old"]) == ["old"]
    assert ["features", "2"] in [line.split()[:2] for line in cli("cache").stdout.splitlines()]
    cli("cache", "--clear")
    assert not any((cache / "features").iterdir())
