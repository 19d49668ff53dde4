"""`detect` on videos: linking by default, --individuals, and --arena."""

import json

import numpy as np
import pandas as pd
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.cli import main
from chainsdask.core.method import Trained
from chainsdask.core.records import no_guess, point_rows
from chainsdask.core.storable import Packed
from chainsdask.io.video import write_video
from chainsdask.linking.gallery import Likeness
from chainsdask.pipeline import batches, bridging, planning, training
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.pipeline.methods import Fitted
from chainsdask.pipeline.model import Model
from chainsdask.store.encounters import read_encounters
from chainsdask.store.runs import StoredRun
from chainsdask.training import arenas, synthetic
from tests.linking.films import LENGTH, SIDE, picture
from tests.linking.test_identities import hiding_together
from tests.store.test_format1 import unpacked
from tests.support import number_shown, numbered_frame, save_image, table_of

NAMES = ["female", "male"]
LIVES = hiding_together([1, 24], frames=40)


@pytest.fixture(scope="module", autouse=True)
def in_this_process():
    def run(_cluster, _progress, _stage, task, jobs, *_):
        return ((position, call(task, job)) for position, job in enumerate(jobs))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "run", run)
        yield


@pytest.fixture(scope="module")
def pair(tmp_path_factory, in_this_process):
    """A video of a marked pair, and a model that has learned their looks from labels, but has no detector."""
    folder, rng = tmp_path_factory.mktemp("pair"), np.random.default_rng(0)
    images = [picture(bodies, rng) for bodies in zip(*LIVES)]
    for number, image in enumerate(images):
        image[-16:, :96] = numbered_frame(number)[:16]
    write_video(folder / "pair.mp4", images, 25, (SIDE, SIDE))
    numbers = range(0, 120, 8)
    notes = [
        {
            "image_id": n,
            "category_id": 1,
            "track_id": name,
            "keypoints": np.insert(life[n].pose, 2, 2, 1).ravel().tolist(),
        }
        for n in numbers
        for name, life in zip(NAMES, LIVES)
    ]
    coco = {
        "images": [{"id": n, "file_name": "pair.mp4", "frame": n} for n in numbers],
        "annotations": notes,
        "categories": [{"id": 1, "name": "mouse", "keypoints": arenas.PARTS}],
    }
    (folder / "labels.json").write_text(json.dumps(coco))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "fit", lambda *_: Fitted(Trained(Packed.of(Likeness(None, None)), {}, {})))
        return chainsdask.train(folder / "labels.json", folder / "model", quiet=True), folder / "pair.mp4"


@pytest.fixture
def true_poses(monkeypatch):
    """A model finds the true poses of the frame whose number the image shows, in an order that changes."""

    def rows(_model, image, _references, _scan, _follower):
        number = number_shown(image[-40:, :96])
        bodies = [life[number] for life in LIVES if life[number]][:: 1 if number % 3 else -1]
        poses = [point_rows(i, body.pose, np.full(5, 0.9), LENGTH / 10) for i, body in enumerate(bodies)]
        return np.concatenate(poses) if poses else no_guess(5)

    monkeypatch.setattr(Model, "rows", rows)
    monkeypatch.setattr(Model, "follower", lambda _model: None)


def backs(run, name):
    table = pd.read_csv(run / "detections.csv").query("label == 'back' and individual == @name").dropna(subset="x")
    return table["x"] + 1j * table["y"]


def test_a_video_is_linked_and_named_by_default_however_it_is_split(pair, true_poses, tmp_path, monkeypatch, capsys):
    run = chainsdask.detect(*pair, tmp_path / "run").path
    assert capsys.readouterr().err.endswith("identities: 2 individuals; 0 of 2 encounters and gaps are doubtful\n")
    for name, life in zip(NAMES, LIVES):
        np.testing.assert_allclose(backs(run, name), [body.place for body in life if body], atol=0.02)
    encounters = list(read_encounters(run, StoredRun(run).sources[0]))
    assert sorted(one[:4] for one in encounters) == [(148, 187, (0,), "gap"), (148, 187, (1,), "gap")]

    written = (run / "detections.csv").stat().st_mtime_ns
    chainsdask.detect(*pair, run)
    assert "0 of 2 encounters" in capsys.readouterr().err
    assert (run / "detections.csv").stat().st_mtime_ns == written
    next(run.glob("sequences/*/linked/encounters/certainties/c.0")).write_bytes(b"")
    chainsdask.detect(*pair, run, quiet=True)
    assert list(read_encounters(run, StoredRun(run).sources[0])) == encounters

    monkeypatch.setattr(planning, "_FEWEST_FRAMES", 70)
    split = chainsdask.detect(*pair, tmp_path / "split", quiet=True).path
    assert table_of(split) == table_of(run)
    assert list(read_encounters(split, StoredRun(split).sources[0])) == encounters


def test_given_individuals_have_rows_in_every_frame(pair, true_poses, tmp_path):
    run = chainsdask.detect(*pair, tmp_path, individuals="male, female", frames="::5", quiet=True)
    table = run.table()
    assert table.query("label == 'back'")["instance"].tolist() == [0, 1] * run.frames
    np.testing.assert_allclose(backs(tmp_path, "male"), [body.place for body in LIVES[1][::5] if body], atol=0.02)
    with pytest.raises(UsageError, match="another choice of individuals"):
        chainsdask.detect(*pair, tmp_path, individuals=3, frames="::5", quiet=True)


def test_too_few_individuals_are_told_of_and_stills_keep_the_surest(pair, true_poses, tmp_path, capsys):
    still = save_image(tmp_path / "still.png", np.zeros((SIDE, SIDE, 3), np.uint8))
    table = chainsdask.detect(pair[0], [pair[1], still], tmp_path / "run", individuals=1, frames=":40").table()
    assert (set(table["instance"]), len(table)) == ({0}, 41 * 5)
    assert "in pair.mp4, 40 likely detections belong to none of the individuals" in capsys.readouterr().err


def test_a_resumed_run_keeps_its_choice(pair, true_poses, tmp_path):
    model, video = pair
    words = ["detect", str(model.path), str(video), "--frames", ":9", "--quiet", "--out", str(tmp_path / "run")]
    assert main([*words, "--no-link"]) == main(words) == 0
    assert not StoredRun(tmp_path / "run").header.follows_videos
    assert main([*words, "--link"]) == 2

    still = save_image(tmp_path / "still.png", np.zeros((SIDE, SIDE, 3), np.uint8))
    for inputs in (still, [still, video]):
        chainsdask.detect(model, inputs, tmp_path / "stills-first", frames=":9", quiet=True)
    assert StoredRun(tmp_path / "stills-first").header.follows_videos


def test_runs_of_format_1_keep_their_choice(tmp_path):
    project = unpacked(tmp_path)
    for run, model, video in (("plain", "chains", "alone"), ("linked-objects", "hog", "carts")):
        chainsdask.detect(
            project / "models" / model, project / f"videos/{video}.mp4", project / "runs" / run, quiet=True
        )
        assert StoredRun(project / "runs" / run).header.follows_videos == (run != "plain")
    for model, video in (("chains-several", "crowd"), ("hog", "carts")):
        run = chainsdask.detect(
            project / "models" / model, project / f"videos/{video}.mp4", tmp_path / model, individuals=2, quiet=True
        )
        assert set(run.table().dropna(subset="x")["instance"]) == {0, 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"individuals": "0"}, "from 1 to 200"),
        ({"individuals": "2.5"}, "whole number"),
        ({"individuals": -1}, "from 1 to 200"),
        ({"individuals": "a,,b"}, "their names"),
        ({"individuals": ["a", "a"]}, "a name of its own"),
        ({"individuals": 1, "link": False}, "only one of"),
        ({"individuals": 2}, "finds only one"),
    ],
)
def test_wrong_individuals_are_refused(plain_model, film, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        chainsdask.detect(plain_model, film[0], tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_lone_subject_s_frames_are_decoded_once(plain_model, film, tmp_path, monkeypatch):
    decoded = []
    read_frames = batches.read_frames

    def counted(path, index, numbers):
        decoded.extend(numbers)
        return read_frames(path, index, numbers)

    for module in (batches, bridging):
        monkeypatch.setattr(module, "read_frames", counted)
    run = chainsdask.detect(plain_model, film[0], tmp_path, frames=":20", quiet=True)
    assert (StoredRun(run.path).header.follows_videos, decoded) == (True, list(range(20)))


def test_the_search_stays_inside_the_arena(plain_model, tmp_path, capsys):
    rng = np.random.default_rng(3)
    inner, outer = (synthetic.people(rng, decoys=0) for _ in range(2))
    image = np.hstack([inner.image, outer.image])
    write_video(tmp_path / "left.mp4", [image] * 3, 25, (480, 240))
    for name in ("right", "other"):
        save_image(tmp_path / f"{name}.png", image)
    arena = tmp_path / "arena.toml"

    def places(left, right):
        arena.write_text(
            f'[[arena]]\nsources = "left*"\noutline = {left}\n[[arena]]\nsources = "right*"\noutline = {right}\n'
        )
        inputs = [tmp_path / name for name in ("left.mp4", "right.png", "other.png")]
        table = chainsdask.detect(plain_model, inputs, tmp_path / "run", arena=arena).table()
        return table[["x", "y"]].to_numpy().reshape(-1, 2, 2)[[0, -1]]

    # This outline's bounding box is the whole frame, so only the outline itself keeps the other person out.
    left = "[[0, 0], [479, 0], [479, 3], [240, 3], [240, 239], [0, 239]]"
    right = "{ centre = [360, 120], radius = 119 }"
    expected = np.array([inner.poses[0], outer.poses[0] + (240, 0)])
    np.testing.assert_allclose(places(left, right), expected, atol=4)
    assert "other.png: no arena with an outline matches it" in capsys.readouterr().err
    np.testing.assert_allclose(places(right, left), expected[::-1], atol=4)
    with pytest.raises(UsageError, match=r"arena\.toml: no arena with an outline matches any"):
        chainsdask.detect(plain_model, tmp_path / "other.png", tmp_path / "none", arena=arena)
