import json
import os
import socket
import time

import numpy as np
import pytest
import zarr

from chainsdask.core.errors import ChainsdaskError, DamagedError, UsageError
from chainsdask.core.storable import Stacked
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import check_claim, read_header, write_group, write_header
from chainsdask.store.lock import Lock


def test_a_bundle_is_plain_zarr(tmp_path, rng):
    big, pieces = rng.random((600, 300)), [({"a": np.arange(3)}, "a"), ({"a": np.arange(2)}, "a")]
    bundle = write_bundle(
        tmp_path / "b",
        {"big": big, "none": np.zeros((0, 2), bool), "joined": Stacked(pieces), "note": {"k": [np.float32(1)]}},
    )
    for reader in (bundle.verify(), zarr.open_group(tmp_path / "b", mode="r")):
        np.testing.assert_array_equal(reader["big"][:], big)
        assert (reader["joined"][:].tolist(), reader["none"].shape) == ([0, 1, 2, 0, 1], (0, 2))
    assert bundle["note"] == {"k": [1]}


@pytest.mark.parametrize("name", ["zeros/c.0", "zarr.json"])
@pytest.mark.parametrize(
    "spoil",
    [
        os.remove,
        lambda path: os.truncate(path, 9),
        lambda path: path.write_bytes(path.read_bytes().replace(b"\0", b"\1", 1).replace(b"50", b"51")),
    ],
    ids=["missing", "half written", "changed"],
)
def test_damage_is_noticed_and_written_over(tmp_path, name, spoil):
    write_bundle(tmp_path / "b", {"zeros": np.zeros(50)})
    spoil(tmp_path / "b" / name)
    with pytest.raises(DamagedError):
        StoredBundle(tmp_path / "b").verify()
    assert write_bundle(tmp_path / "b", {"zeros": np.zeros(50)}).is_whole()


def test_other_folders_and_later_formats_are_refused(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(UsageError, match="left alone"):
        check_claim(tmp_path, "run")
    write_group(tmp_path, {"chainsdask": "model", "format": 99})
    with pytest.raises(UsageError, match="is a model, not a run"):
        check_claim(tmp_path, "run")
    with pytest.raises(UsageError, match="upgrade"):
        read_header(tmp_path, "model")


@pytest.mark.parametrize(
    ("host", "silence", "taken"), [("elsewhere", 30, False), ("elsewhere", 70, True), (socket.gethostname(), 0, True)]
)
def test_a_lock_is_taken_only_from_the_dead_or_the_silent(tmp_path, host, silence, taken):
    write_header(tmp_path, "run", {})
    (tmp_path / ".lock").write_text(json.dumps({"host": host, "pid": os.getpid(), "born": -1}))
    os.utime(tmp_path / ".lock", (time.time() - silence,) * 2)
    if taken:
        with Lock(tmp_path) as lock:
            assert lock.held()
    else:
        with pytest.raises(UsageError, match=r"in use by process \d+ on elsewhere"), Lock(tmp_path):
            pass


def test_a_holder_that_lost_the_lock_stops_and_leaves_it(tmp_path):
    write_header(tmp_path, "run", {})
    with Lock(tmp_path) as lock:
        (tmp_path / ".lock").write_text("theirs")
        with pytest.raises(ChainsdaskError, match="taken the lock"):
            lock.check()
    assert (tmp_path / ".lock").read_text() == "theirs"
