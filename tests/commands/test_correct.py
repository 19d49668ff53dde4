"""Corrections reach every reader, change no stored result, and are neither lost nor misapplied."""

import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import chainsdask
from chainsdask import ChainsdaskError, UsageError
from chainsdask.cli import main
from chainsdask.linking.corrections import Correction
from chainsdask.pipeline import aggregation
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.correcting import add_correction
from chainsdask.store.batches import BatchReader
from chainsdask.store.lock import Lock
from chainsdask.store.runs import StoredRun
from tests.known_runs import KnownRun, pose_frames, walking_poses
from tests.store.test_format1 import unpacked
from tests.support import table_of

FLIES = KnownRun(individuals=("female", "male", "third"))
POSES = walking_poses(50, 3)
POSES[30:, 2] = np.nan


def videos_in(folder, poses=POSES):
    return {folder / name: pose_frames(poses) for name in ("a.mp4", "b.mp4")}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(Cluster, "_start", lambda _: pytest.fail("a small run needs no cluster"))
    return FLIES.write(tmp_path / "run", videos_in(tmp_path))


def lanes(table, instance, video="a.mp4"):
    """For each frame that has the instance, the lane of the walker that it is."""
    heads = table[table["source"].str.endswith(video) & (table["instance"] == instance) & (table["label"] == "head")]
    return dict(zip(heads["frame"], (heads["y"] // 60).astype(int)))


def csv_of(run):
    return pd.read_csv(run / "detections.csv")


def stored_files(run):
    return {path: path.read_bytes() for path in (run / "sequences").rglob("*") if path.is_file()}


def test_a_swap_reaches_every_reader_and_is_undone(run, tmp_path, capsys):
    before, stored = table_of(run), stored_files(run)
    opened_earlier = chainsdask.open_run(run)
    opened_earlier.table()
    assert main(["correct", str(run), "--source", "a.mp4", "--swap", "Female, 1", "--frames", "15:25"]) == 0
    assert "a.mp4: swap female and male in frames 15 to 24 (frames affected: 10)" in capsys.readouterr().out
    (exported,) = chainsdask.export(run, "csv", tmp_path / "all.csv")
    for table in (csv_of(run), opened_earlier.table(), pd.read_csv(exported)):
        assert lanes(table, 0) == {frame: int(15 <= frame < 25) for frame in range(50)}
        assert set(lanes(table, 0, "b.mp4").values()) == {0}
        assert set(zip(table["instance"], table["individual"])) == set(enumerate(FLIES.individuals))
    as_stored = BatchReader(run, as_stored=True).frames(StoredRun(run).sources[0], [20])[20].rows
    assert (as_stored["y"][0], stored_files(run) == stored) == (30, True)
    assert "Undone" in str(chainsdask.correct(run, undo=True))
    assert table_of(run) == before
    with pytest.raises(UsageError, match="no correction to undo"):
        chainsdask.correct(run, undo=True)


def test_corrections_build_on_each_other_and_are_undone_by_video(run):
    chainsdask.correct(run, source="a.mp4", delete="female", frames="0:10")
    merged = chainsdask.correct(run, source="a.mp4", merge=(0, "third"), frames=":12")
    assert "Both were in 2 of them" in str(merged)
    chainsdask.correct(run, source="b.mp4", delete=1)
    assert lanes(csv_of(run), 0) == {frame: 2 if frame < 10 else 0 for frame in range(50)}
    assert min(lanes(csv_of(run), 2)) == 12
    chainsdask.correct(run, source="a.mp4", undo=True)
    assert (min(lanes(csv_of(run), 0)), lanes(csv_of(run), 1, "b.mp4")) == (10, {})
    assert [one.action for one in chainsdask.correct(run, history=True).corrections] == ["delete", "delete"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"swap": "0,1", "source": None}, "it has 2 videos; say which"),
        ({"swap": "0,1", "source": "c.mp4"}, "no source matches"),
        ({"swap": "0,queen"}, "no individual is called 'queen'; they are female, male, third"),
        ({"swap": "0,7"}, "it has no individual 7"),
        ({"swap": "0,-1"}, "no individual is called"),
        ({"swap": "0"}, "expected two individuals"),
        ({"delete": "0,1"}, "expected one individual"),
        ({"merge": "male,1"}, "male with itself"),
        ({"merge": "male,third", "frames": "30:"}, "no sign of third from frame 30 on"),
        ({"delete": 0, "frames": "70:80"}, "no sign of female in frames 70 to 79"),
        ({"delete": 0, "frames": "0:20:2"}, "every frame from A up to B"),
        ({"delete": 0, "swap": "0,1"}, "give one of"),
        ({}, "give one of"),
        ({"undo": True, "frames": "1:2"}, "--frames goes with"),
    ],
)
def test_a_correction_that_makes_no_sense_is_refused(run, options, message):
    with pytest.raises(UsageError, match=message):
        chainsdask.correct(run, **{"source": "a.mp4"} | options)
    assert StoredRun(run).reader.log.entries() == []


def test_ranks_cannot_be_corrected(tmp_path):
    run = KnownRun(linked=False).write(tmp_path / "run", videos_in(tmp_path))
    with pytest.raises(UsageError, match="no identities to correct"):
        chainsdask.correct(run, source="*", swap="0,1")


def test_an_edited_table_is_not_replaced(run):
    (run / "detections.csv").write_bytes(table_of(run) + b"mine\n")
    with pytest.raises(UsageError, match="it has been edited"):
        chainsdask.correct(run, source="a.mp4", delete=0)
    (run / "detections.csv").rename(run / "mine.csv")
    chainsdask.correct(run, source="a.mp4", delete=0)
    assert lanes(csv_of(run), 0) == {}


def test_corrections_outlast_the_same_results_and_are_set_aside_for_others(run, tmp_path, capsys):
    chainsdask.correct(run, source="*.mp4", swap="0,1", frames="25:")
    corrected = table_of(run)
    dataclasses.replace(FLIES, version="2").write(run, videos_in(tmp_path), quiet=False)
    assert (table_of(run) == corrected, "set aside" in capsys.readouterr().err) == (True, False)

    relinked = videos_in(tmp_path) | {tmp_path / "a.mp4": pose_frames(POSES[:, [1, 0, 2]])}
    dataclasses.replace(FLIES, version="3").write(run, relinked, quiet=False)
    assert "a.mp4: 1 correction is set aside" in capsys.readouterr().err
    assert set(lanes(csv_of(run), 0).values()) == {1}
    assert set(lanes(csv_of(run), 0, "b.mp4").values()) == {0, 1}
    assert str(chainsdask.correct(run, history=True)).count("(set aside)") == 1
    chainsdask.export(run, "csv", tmp_path / "all.csv")
    assert capsys.readouterr().err.count("a.mp4: 1 correction is set aside") == 2


def test_corrections_travel_with_a_copy_that_lacks_hidden_files(run, tmp_path):
    chainsdask.correct(run, source="a.mp4", swap="0,1")
    copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert set(lanes(chainsdask.open_run(copy).table(), 0).values()) == {1}
    chainsdask.correct(copy, undo=True)
    assert set(lanes(csv_of(copy), 0).values()) == {0}


def test_writers_at_once_lose_nothing(run):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: chainsdask.correct(run, source="a.mp4", delete=0, frames=str(n), quiet=True), range(8)))
    assert min(lanes(csv_of(run), 0)) == 8


def test_a_run_that_goes_on_takes_corrections_up_to_its_last_moment(tmp_path, monkeypatch):
    run = FLIES.write(tmp_path / "run", videos_in(tmp_path), finished=False)
    with Lock(run):
        chainsdask.correct(run, source="a.mp4", delete=0, frames=":5")
    assert not (run / "detections.csv").exists()
    join, late = aggregation._join, [Correction("delete", (0,), 5, 9)]

    def join_while_someone_corrects(*arguments):
        stored = StoredRun(run)
        if late:
            add_correction(stored, stored.sources[:1], late.pop())
        join(*arguments)

    monkeypatch.setattr(aggregation, "_join", join_while_someone_corrects)
    FLIES.write(run, videos_in(tmp_path))
    assert min(lanes(csv_of(run), 0)) == 9


def test_a_line_that_was_cut_short_never_counted_and_a_damaged_one_is_named(run):
    chainsdask.correct(run, source="a.mp4", delete=0, frames=":5")
    log = run / "corrections/log.jsonl"
    log.write_bytes(log.read_bytes() + log.read_bytes()[:40])
    chainsdask.correct(run, source="a.mp4", delete=0, frames=":7")
    assert min(lanes(csv_of(run), 0)) == 7
    log.write_bytes(log.read_bytes()[1:])
    with pytest.raises(ChainsdaskError, match=r"log\.jsonl, line 1: damaged"):
        chainsdask.open_run(run).table()


def test_a_correction_survives_the_same_detect_command(where, tmp_path):
    project = unpacked(tmp_path)
    arguments = (project / "models/chains-several", project / "videos/crowd.mp4", tmp_path / "run")
    run = chainsdask.detect(*arguments, frames="0:4", link=True, **where).path
    before = table_of(run)
    chainsdask.correct(run, swap="0,1", frames="2:", **where)
    corrected = table_of(run)
    chainsdask.detect(*arguments, frames="0:4", link=True, **where)
    assert before != corrected == table_of(run)


def test_a_run_of_format_1_is_corrected(tmp_path):
    run = unpacked(tmp_path) / "runs/linked"
    chainsdask.correct(run, delete=0, frames=":2")
    assert csv_of(run).query("instance == 0")["frame"].min() == 2
