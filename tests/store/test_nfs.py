"""Under a stand-in for NFS, in which this process is one host and remembers each name that it did not find."""

import builtins
import errno
import io
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import chainsdask
from chainsdask.core.errors import DamagedError, UsageError
from chainsdask.pipeline.progress import Progress
from chainsdask.store import bundles
from chainsdask.store.bundles import StoredBundle, refresh, write_bundle
from chainsdask.store.folders import write_header
from chainsdask.store.lock import Lock
from tests.support import rows_of, table_of


class Host:
    """A name stays missing until its folder is listed, or this host itself makes it."""

    def __init__(self, root, monkeypatch):
        self._root = root
        self._missing = set()
        self._lstat = os.lstat
        for module, name in ((os, "stat"), (os, "lstat"), (io, "open"), (builtins, "open")):
            monkeypatch.setattr(module, name, self._reading(getattr(module, name)))
        for name in ("scandir", "listdir"):
            monkeypatch.setattr(os, name, self._listing(getattr(os, name)))
        for name in ("rename", "replace"):
            monkeypatch.setattr(os, name, self._moving(getattr(os, name)))
        monkeypatch.setattr(os, "mkdir", self._making(os.mkdir))
        monkeypatch.setattr(os, "open", self._opening(os.open))

    def _shared(self, path):
        if isinstance(path, str | os.PathLike) and Path(path).is_relative_to(self._root):
            return Path(path)
        return None

    def _look_up(self, path):
        for step in [*reversed(path.parents), path]:
            if step not in self._missing:
                try:
                    self._lstat(step)
                    continue
                except FileNotFoundError:
                    self._missing.add(step)
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))

    def _make(self, path, make):
        self._look_up(path.parent)
        made = make()
        self._missing = {name for name in self._missing if not name.is_relative_to(path)}
        return made

    def _reading(self, function):
        def read(path, *arguments, **options):
            if shared := self._shared(path):
                if set(options.get("mode", arguments[0] if arguments else "")) & set("wax"):
                    return self._make(shared, lambda: function(path, *arguments, **options))
                self._look_up(shared)
            return function(path, *arguments, **options)

        return read

    def _opening(self, function):
        def open_descriptor(path, flags, *arguments, **options):
            return (self._making(function) if flags & os.O_CREAT else function)(path, flags, *arguments, **options)

        return open_descriptor

    def _listing(self, function):
        def list_folder(path="."):
            if shared := self._shared(path):
                self._look_up(shared)
                self._missing = {name for name in self._missing if name.parent != shared}
            return function(path)

        return list_folder

    def _making(self, function):
        def make(path, *arguments, **options):
            if shared := self._shared(path):
                return self._make(shared, lambda: function(path, *arguments, **options))
            return function(path, *arguments, **options)

        return make

    def _moving(self, function):
        def move(source, target, **options):
            if self._shared(source):
                self._look_up(Path(source))
            return self._making(lambda path: function(source, path, **options))(target)

        return move


@pytest.fixture
def nfs(tmp_path, monkeypatch):
    """A shared folder. Other processes are other hosts."""
    root = tmp_path / "nfs"
    root.mkdir()
    Host(root, monkeypatch)
    return root


@pytest.fixture
def elsewhere(tmp_path):
    """Has another host write a bundle of three zeros."""
    local = write_bundle(tmp_path / "local", {"zeros": np.zeros(3)}).path
    script = 'mkdir -p "$(dirname "$1")"; rm -rf "$1"; cp -r "$0" "$1"'
    return lambda path: subprocess.run(["sh", "-c", script, local, path], check=True)


@pytest.mark.parametrize("name", ["bundle", "sequences/key/bundle"])
def test_refresh_shows_what_was_looked_for_too_soon(nfs, elsewhere, name):
    assert not (nfs / name).exists()
    elsewhere(nfs / name)
    assert not (nfs / name).exists()
    refresh(nfs / name)
    assert (nfs / name).exists()


@pytest.mark.parametrize("lost", ["", "zarr.json", "zeros", "zeros/c.0"])
def test_a_bundle_is_read_once_another_host_has_written_it(nfs, elsewhere, monkeypatch, lost):
    path = nfs / "work/bundle"
    elsewhere(path)
    subprocess.run(["rm", "-r", path / lost], check=True)
    assert not StoredBundle(path).is_whole()
    elsewhere(path)
    with monkeypatch.context() as uncured, pytest.raises(DamagedError):
        uncured.setattr(bundles, "refresh", lambda path: None)
        StoredBundle(path)["zeros"]
    assert StoredBundle(path)["zeros"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("name", ["bundle", "another"])
def test_a_bundle_is_written_where_another_host_has_just_been(nfs, elsewhere, name):
    assert not (nfs / "sequences").exists()
    elsewhere(nfs / "sequences/key/bundle")
    assert write_bundle(nfs / "sequences/key" / name, {"zeros": np.zeros(3)}).is_whole()
    assert set(os.listdir(nfs / "sequences/key")) == {"bundle", name}


def test_a_command_on_another_host_is_seen_and_its_lock_respected(nfs, tmp_path):
    write_header(nfs, "run", {})
    assert not (nfs / ".lock").exists()
    with pytest.raises(UsageError):
        chainsdask.status(nfs)
    with Lock(tmp_path), Progress("detect", tmp_path, quiet=True):
        subprocess.run(["cp", tmp_path / ".lock", tmp_path / "status.json", nfs], check=True)
        assert chainsdask.status(nfs)["state"] == "running"
        with pytest.raises(UsageError, match=f"in use by process {os.getpid()}"), Lock(nfs):
            pass


def test_training_detection_and_export(nfs, tmp_path, data, film, where):
    settings = {"views": 64, "steps": 100, "rows": 3000, "width": 64, "scale": 24, "context": 0, "rotation": 0}
    model = chainsdask.train(data / "alone-train.json", nfs / "model", settings=settings, **where)
    inputs = [film[0], data / "alone-test.json"]
    chainsdask.detect(model, inputs, nfs / "run", frames="0:600:20", link=True, **where)
    chainsdask.detect(model, inputs, tmp_path / "run", frames="0:600:20", link=True, **where)
    assert table_of(nfs / "run") == table_of(tmp_path / "run")
    paths = chainsdask.export(nfs / "run", "csv", nfs / "tables", **where)
    assert sum(len(rows_of(path)) for path in paths) == len(rows_of(nfs / "run/detections.csv")) > 0
