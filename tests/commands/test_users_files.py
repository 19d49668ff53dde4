"""A command replaces only what chainsdask wrote and nobody has edited since, and leaves nothing half written."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.cli import main
from tests.support import COMMAND, start_cli, table_of, wait_for

LABELS = "scorer,me,me\nbodyparts,head,head\ncoords,x,y\nlabeled-data/a/img1.png,1,2\n"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def writers(film, film_run, plain_model, where):
    """Each way to write one file, under a name for it."""
    run = film_run.path
    return {
        "a.csv": lambda out, **options: chainsdask.export(run, "csv", out, **options, **where),
        "a.parquet": lambda out, **options: chainsdask.export(run, "parquet", out, **options, **where),
        "a.h5": lambda out, **options: chainsdask.export(run, "dlc", out, **options, **where),
        "a.mp4": lambda out, **options: chainsdask.overlay(run, out, frames="0:3", **options),
        "a.jpg": lambda out, **options: chainsdask.overlay(run, out, frames="0:3", **options),
        "a.html": lambda out, **options: chainsdask.report(run, out=out, **options, **where),
        "a.png": lambda out, **options: chainsdask.explain(plain_model, film[0], out, **options),
    }


@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.h5", "a.mp4", "a.jpg", "a.html", "a.png"])
def test_only_our_own_unedited_file_is_replaced(writers, name, tmp_path):
    write, out = writers[name], tmp_path / name
    out.write_bytes(b"mine")
    with pytest.raises(UsageError, match=f"{name}: chainsdask has no record"):
        write(out)
    assert contents(tmp_path) == {out: b"mine"}
    out.unlink()
    write(out)
    write(out)
    edited = out.read_bytes()[:-1] + b"\x07"
    out.write_bytes(edited)
    with pytest.raises(UsageError, match=f"{name}: it has been changed since"):
        write(out)
    assert out.read_bytes() == edited


def test_overwrite_replaces_only_the_file_that_is_named(writers, film_run, where, tmp_path):
    for name in ("a.mp4", "a.h5", "a.csv", "film.csv", "film-000001-overlay.jpg"):
        (tmp_path / name).write_bytes(b"mine")
    writers["a.mp4"](tmp_path / "a.mp4", overwrite=True)
    before = contents(tmp_path)
    assert before[tmp_path / "a.mp4"] != b"mine"
    for attempt, name in (
        (lambda: writers["a.h5"](tmp_path / "a.h5", overwrite=True), "a.csv"),
        (lambda: chainsdask.export(film_run.path, "csv", tmp_path, overwrite=True, **where), "film.csv"),
        (lambda: chainsdask.overlay(film_run.path, tmp_path, frames="0:3", overwrite=True), "film-000001-overlay.jpg"),
    ):
        with pytest.raises(UsageError, match=f"{name}: .*move it away"):
            attempt()
    assert contents(tmp_path) == before


def test_overwrite_never_replaces_labels_or_inputs(writers, data, film, film_run, tmp_path):
    for name in ("CollectedData_me.csv", "labels.csv"):
        (tmp_path / name).write_text(LABELS)
    (tmp_path / "link.mp4").symlink_to(film[0])
    before = contents(tmp_path) | contents(film_run.path)
    for writer, out, cause in (
        ("a.h5", tmp_path / "CollectedData_me.h5", "holds labels"),
        ("a.h5", tmp_path / "CollectedData_new.h5", "for labels"),
        ("a.csv", tmp_path / "labels.csv", "holds labels"),
        ("a.csv", film_run.path / "detections.csv", "one of the inputs"),
        ("a.mp4", film[0], "one of the inputs"),
        ("a.mp4", tmp_path / "link.mp4", "one of the inputs"),
        ("a.png", data / "alone-train/0000.png", "one of the inputs"),
    ):
        with pytest.raises(UsageError, match=cause):
            writers[writer](out, overwrite=True)
    assert contents(tmp_path) | contents(film_run.path) == before


@pytest.mark.parametrize("keeps_hidden_files", [True, False])
def test_edits_to_the_table_are_never_dropped(film, film_run, plain_model, where, tmp_path, keeps_hidden_files):
    ignored = None if keeps_hidden_files else shutil.ignore_patterns(".*")
    run = shutil.copytree(film_run.path, tmp_path / "run", ignore=ignored)
    assert chainsdask.export(run, "csv", tmp_path / "before.csv", **where)
    edited = table_of(run).replace(b",hand,", b",paws,", 1)
    (run / "detections.csv").write_bytes(edited)
    with pytest.raises(UsageError, match=r"detections\.csv: it has been edited, and an export"):
        chainsdask.export(run, "csv", tmp_path / "after.csv", **where)
    with pytest.raises(UsageError, match="would replace it"):
        chainsdask.detect(plain_model, film[0], run, **where)
    (run / "detections.csv").rename(run / "corrected.csv")
    chainsdask.detect(plain_model, film[0], run, **where)
    assert (table_of(run), (run / "corrected.csv").read_bytes()) == (table_of(film_run.path), edited)


@pytest.mark.parametrize(
    "words",
    ["overlay --out o.mp4", "overlay --out o.png", "export --format dlc --out o.h5", "suggest --count 2 --out ."],
)
def test_a_full_disk_leaves_nothing_behind(film_run, tmp_path, words):
    command, *options = words.split()
    limited = ["bash", "-c", 'ulimit -f 6 && exec "$@"', "bash", *COMMAND, command, film_run.path, *options]
    done = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_kill_leaves_nothing_behind(film_run, tmp_path):
    with start_cli("overlay", film_run.path, "--out", tmp_path, start_new_session=True) as process:
        wait_for(lambda: any(tmp_path.glob(".*/*.jpg")))
        os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: not any(tmp_path.iterdir()), seconds=20)


@pytest.mark.parametrize(
    "words",
    [
        "export RUN --format csv --out s3://bucket/table.csv",
        "overlay RUN --out gs://bucket/o.mp4",
        "suggest RUN --count 1 --out s3://bucket",
        "detect MODEL https://example.org/a.mp4 --out run",
        "demo --out file:///demo",
        "run job.toml",
    ],
)
def test_a_url_is_not_a_path(film_run, plain_model, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text('[train]\nlabels = "."\nout = "s3://bucket/model"')
    assert main([{"RUN": str(film_run.path), "MODEL": str(plain_model.path)}.get(w, w) for w in words.split()]) == 2
    assert "this is a URL" in capsys.readouterr().err
    assert os.listdir() == ["job.toml"]
    with pytest.raises(UsageError, match="this is a URL"):
        chainsdask.overlay(film_run.path, Path("s3://bucket/o.mp4"))
