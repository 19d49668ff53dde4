"""The results of different models, files or code never mix, and moving a project costs nothing."""

import os
import shutil

import numpy as np
import pytest

import chainsdask
from chainsdask import ChainsdaskError, UsageError
from chainsdask.core import version
from chainsdask.core.records import point_rows
from chainsdask.io.video import write_video
from chainsdask.pipeline import batches, detection, links, model, planning, runner, running, sources
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.training import synthetic
from tests.store.test_format1 import unpacked
from tests.support import SMALL_PARTS, rows_of, table_of

TINY = SMALL_PARTS | {"scale": 24, "views": 64, "steps": 20, "rows": 2000}


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Tasks run one by one, so that a test can step in between them."""

    def run(_cluster, _progress, _stage, task, jobs, *_):
        return ((position, call(task, job)) for position, job in enumerate(jobs))

    monkeypatch.setattr(Cluster, "run", run)
    monkeypatch.setattr(planning, "_FEWEST_FRAMES", 4)
    monkeypatch.setattr(planning, "STRETCH", 4)


def write_clip(path, seed):
    rng = np.random.default_rng(seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, [synthetic.people(rng, decoys=0).image for _ in range(8)], 25, (240, 240))
    return path


def batches_of(run):
    """When each batch's results were written."""
    return {path.relative_to(run): path.stat().st_mtime_ns for path in run.rglob("values/c.0.0")}


def after_call(monkeypatch, module, name, count, action):
    original, calls = getattr(module, name), []

    def wrapper(*arguments):
        result = original(*arguments)
        calls.append(name)
        if len(calls) == count:
            action()
        return result

    monkeypatch.setattr(module, name, wrapper)


def pretend_upgrade(monkeypatch):
    for module in (batches, runner, running, sources):
        monkeypatch.setattr(module, "code_digest", lambda: "later")
    for module in (batches, links):
        monkeypatch.setattr(module, "require_same_code", lambda code: None)


@pytest.mark.parametrize("worker_has_it_open", [True, False])
def test_a_model_that_is_replaced_during_a_linked_run(
    plain_model, object_model, tmp_path, monkeypatch, worker_has_it_open
):
    clip, mine = write_clip(tmp_path / "clip.mp4", 0), shutil.copytree(plain_model.path, tmp_path / "model")
    expected = table_of(chainsdask.detect(plain_model, clip, tmp_path / "calm", link=True, quiet=True).path)

    def replace():
        shutil.rmtree(mine)
        shutil.copytree(object_model.path, mine)
        if not worker_has_it_open:
            model._opened_once.cache_clear()

    after_call(monkeypatch, detection, "_detect", 2, replace)
    if worker_has_it_open:
        assert table_of(chainsdask.detect(mine, clip, tmp_path / "run", link=True, quiet=True).path) == expected
    else:
        with pytest.raises(ChainsdaskError, match="trained again while this command was using it"):
            chainsdask.detect(mine, clip, tmp_path / "run", link=True, quiet=True)
        assert not (tmp_path / "run/detections.csv").exists()


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("after_batch", [1, 2])
def test_a_video_that_is_replaced_during_a_run(plain_model, tmp_path, monkeypatch, link, after_batch):
    clips = [write_clip(tmp_path / f"{name}.mp4", seed) for seed, name in enumerate("ab")]
    after_call(monkeypatch, detection, "_detect", after_batch, lambda: write_clip(clips[0], 7))
    run = chainsdask.detect(plain_model, clips, tmp_path / "run", link=link, quiet=True)
    assert set(run.table()["source"]) == {str(clips[1])}
    assert [(row["source"], row["reason"]) for row in rows_of(run.path / "failures.csv")] == [
        (str(clips[0]), sources.CHANGED)
    ]
    again, fresh = (
        chainsdask.detect(plain_model, clips, tmp_path / name, link=link, quiet=True) for name in ("run", "fresh")
    )
    assert (table_of(again.path), again.failed) == (table_of(fresh.path), 0)


def test_old_results_are_not_paired_with_a_changed_video(plain_model, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4", 0)
    run = chainsdask.detect(plain_model, clip, tmp_path / "run", quiet=True).path
    (tmp_path / "labels.csv").write_text("image,frame,label,x,y\nclip.mp4,1,head,5,5\n")
    os.utime(clip, (1, 1))
    assert chainsdask.overlay(run, tmp_path / "touched.png")
    write_clip(clip, 1)
    for attempt in (
        lambda: chainsdask.overlay(run, tmp_path / "out/o.mp4"),
        lambda: chainsdask.suggest(run, 1, tmp_path / "out", quiet=True),
        lambda: chainsdask.report(run, out=tmp_path / "out", quiet=True),
        lambda: chainsdask.evaluate(run, tmp_path / "labels.csv", quiet=True),
    ):
        with pytest.raises(UsageError, match=r"clip\.mp4: it has changed since the run"):
            attempt()
    assert not (tmp_path / "out").exists()


def test_a_run_of_other_code_is_kept_whole_or_done_again(plain_model, tmp_path, monkeypatch, capsys):
    write_clip(tmp_path / "videos/a.mp4", 0)
    run = chainsdask.detect(plain_model, tmp_path / "videos", tmp_path / "run", quiet=True).path
    before = batches_of(run)
    pretend_upgrade(monkeypatch)
    chainsdask.detect(plain_model, tmp_path / "videos", run)
    assert (batches_of(run), "another version" in capsys.readouterr().err) == (before, False)
    write_clip(tmp_path / "videos/b.mp4", 1)
    assert chainsdask.detect(plain_model, tmp_path / "videos", run).frames == 16
    assert "another version" in capsys.readouterr().err
    assert len(batches_of(run).items() - before.items()) == 8  # Two videos of two batches, plain and linked.


def test_features_of_other_code_are_not_reused(data, tmp_path, monkeypatch):
    def features():
        chainsdask.train(data / "alone-test.json", tmp_path, settings=TINY, quiet=True)
        return set(tmp_path.glob("features/*/"))

    before = features()
    assert features() == before != set()
    pretend_upgrade(monkeypatch)
    assert features().isdisjoint(before)


def test_the_code_s_digest_follows_the_code(tmp_path, monkeypatch):
    package = tmp_path / "package"
    for name in ("core/version.py", "features/sift.py", "report/charts.py"):
        (package / name).parent.mkdir(parents=True)
        (package / name).write_text("A = 1")
    monkeypatch.setattr(version, "__file__", str(package / "core/version.py"))
    digests = []
    for name in ("report/charts.py", "report/charts.py", "features/sift.py"):
        (package / name).write_text(f"A = {len(digests) + 2}")
        digests.append(version.code_digest.__wrapped__())
    assert digests[0] == digests[1] != digests[2]
    with pytest.raises(ChainsdaskError, match="a worker has another version"):
        batches.require_same_code(digests[0])


def copy_without_times(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile)


@pytest.mark.parametrize("move", [os.rename, copy_without_times])
def test_a_moved_project_recomputes_nothing(data, tmp_path, move, monkeypatch, capsys):
    old, new = tmp_path / "old", tmp_path / "elsewhere/new"
    write_clip(old / "inputs/clip.mp4", 0)
    shutil.copytree(data / "alone-test", old / "alone-test")
    shutil.copy(data / "alone-test.json", old)

    def work(project):
        trained = chainsdask.train(project / "alone-test.json", project / "model", settings=TINY)
        inputs = [project / "inputs", project / "alone-test.json"]
        return chainsdask.detect(trained, inputs, project / "runs/first", link=True, quiet=True)

    table = table_of(work(old).path)
    chainsdask.evaluate(old / "runs/first", old / "alone-test.json", quiet=True)
    new.parent.mkdir()
    move(old, new)
    run, before = new / "runs/first", batches_of(new / "runs/first")
    assert all(source.startswith(str(new)) for source in chainsdask.open_run(run).sources)
    assert chainsdask.overlay(run, new / "clip.mp4", source="clip.mp4")
    assert "Worst frames" in chainsdask.report(run, quiet=True).read_text()
    assert chainsdask.evaluate(run, new / "alone-test.json", quiet=True)["trained"]["frames"] == 20
    capsys.readouterr()
    work(new)
    assert "already trained" in capsys.readouterr().err
    assert (batches_of(run), table_of(run)) == (before, table.replace(bytes(old), bytes(new)))


def test_a_run_that_moves_alone_keeps_its_own_video(plain_model, tmp_path):
    clip = write_clip(tmp_path / "a/clip.mp4", 0)
    write_clip(tmp_path / "b/clip.mp4", 1)
    chainsdask.detect(plain_model, clip, tmp_path / "a/run", quiet=True)
    assert chainsdask.open_run(shutil.move(tmp_path / "a/run", tmp_path / "b")).sources == [str(clip)]


def test_a_moved_run_of_format_1_goes_on(tmp_path):
    project = unpacked(tmp_path)
    run, clip = project / "runs/plain", project / "videos/alone.mp4"
    before = batches_of(run)
    assert chainsdask.overlay(run, tmp_path / "o.mp4")
    assert chainsdask.report(list(project.glob("runs/*")), out=tmp_path, quiet=True)
    assert chainsdask.detect(project / "models/chains", clip, run, quiet=True).sources == [str(clip)]
    assert (batches_of(run), rows_of(run / "detections.csv")[0]["source"]) == (before, str(clip))
    assert chainsdask.overlay(run, tmp_path / "o.mp4")
    assert chainsdask.detect(project / "models/chains", project / "videos", run, quiet=True).frames == 36


def test_the_dashboard_shows_no_runners_up():
    rows = point_rows(0, np.arange(12.0).reshape(6, 2), np.ones(6), 5)
    rows["label"] //= 3
    assert batches.without_runners_up(rows)["x"].tolist() == [0, 6]
