import itertools
import json

import numpy as np
import pandas as pd
import pytest
import yaml

import chainsdask
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.video import write_video
from chainsdask.pipeline import planning
from chainsdask.training import synthetic
from tests.support import save_image, table_of, write_numbered


def test_linking_carries_references_however_the_video_is_split(chains_model, where, tmp_path, rng, monkeypatch):
    scene = synthetic.people(rng)
    write_video(tmp_path / "slide.mp4", (np.roll(scene.image, n // 4, 1) for n in range(60)), 25, (240, 240))
    boxed = [n for n in range(60) if not 17 <= n < 24]
    images = [{"id": n, "file_name": "slide.mp4", "frame": n} for n in boxed]
    notes = [{"image_id": n, "bbox": (scene.boxes[0] + (n // 4, 0, 0, 0)).tolist()} for n in boxed]
    (tmp_path / "faces.json").write_text(json.dumps({"images": images, "annotations": notes}))

    def run(name, **options):
        return chainsdask.detect(
            chains_model, tmp_path / "slide.mp4", tmp_path / name, reference=tmp_path / "faces.json", **options, **where
        )

    assert run("plain", link=False).table()["x"].isna().sum() == 7 * 2
    whole = run("whole", link=True)
    expected = scene.poses[0] + np.array([[(n // 4, 0)] for n in range(60)])
    np.testing.assert_allclose(whole.table()[["x", "y"]], expected.reshape(-1, 2), atol=4)
    monkeypatch.setattr(planning, "_FEWEST_FRAMES", 20)
    monkeypatch.setattr(planning, "STRETCH", 4)  # A model with a reference follows nothing.
    assert table_of(run("split", link=True).path) == table_of(whole.path)
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("split/sequences/*/linked/*-*/values/c.0.0")}
    assert len(written) == 3
    run("split", link=True)
    assert {path: path.stat().st_mtime_ns for path in written} == written
    min(written).write_bytes(b"")
    assert table_of(run("split", link=True).path) == table_of(whole.path)


def test_suggest_writes_varied_frames_as_a_project(film, where, tmp_path):
    paths = chainsdask.suggest(film[0], 6, tmp_path, parts="head,hand", **where)
    numbers = [int(path.stem[3:]) for path in paths]
    assert len({number % 30 for number in numbers}) == 6
    np.testing.assert_array_equal(read_frame(Frame(str(paths[2]))), read_frame(Frame(str(film[0]), numbers[2])))
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["bodyparts"] == ["head", "hand"]


@pytest.mark.parametrize("place", ["videos/day1.mp4", "day1.mp4"])
def test_a_folder_that_holds_only_videos_becomes_the_project(where, tmp_path, place):
    (tmp_path / place).parent.mkdir(exist_ok=True)
    write_numbered(tmp_path / place, 20)
    paths = chainsdask.suggest(tmp_path, 2, tmp_path, parts="head", **where)
    assert [path.parent for path in paths] == [tmp_path / "labeled-data/day1"] * 2


def test_suggest_from_a_run_marks_predictions_and_overwrites_nothing(film_run, where, tmp_path):
    first = chainsdask.suggest(film_run.path, 3, tmp_path, **where)
    with pytest.raises(chainsdask.UsageError):
        chainsdask.train(tmp_path, tmp_path / "model", **where)
    (first[0].parent / "CollectedData_me.csv").write_text("bodyparts,head,head,hand,hand\ncoords,x,y,x,y\n")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    second = chainsdask.suggest(film_run.path, 3, tmp_path, **where)
    assert all(path.read_bytes() == content for path, content in before.items())
    predictions = pd.read_hdf(first[0].parent / "machinelabels-iter1.h5")
    assert [name for *_, name in predictions.index] == [path.name for path in second]


def test_predictions_have_exactly_the_project_s_columns(film_run, where, tmp_path):
    config = {"scorer": "me", "multianimalproject": True, "individuals": ["ada", "bo"], "bodyparts": "MULTI!"}
    config |= {"multianimalbodyparts": ["tail", "hand", "head"], "uniquebodyparts": ["feeder"]}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    (path,) = chainsdask.suggest(film_run.path, 1, tmp_path, **where)
    predictions = pd.read_hdf(path.with_name("machinelabels-iter0.h5")).iloc[0]["chainsdask"]
    points = [(individual, part) for individual, part, coord in predictions.index if coord == "x"]
    assert points == [*itertools.product(["ada", "bo"], ["tail", "hand", "head"]), ("single", "feeder")]
    table = film_run.table().set_index(["frame", "label"])
    assert predictions["ada", "head", "x"] == table["x"][int(path.stem[3:]), "head"]
    assert predictions.xs("x", level="coords").notna().tolist() == [False, True, True] + [False] * 4


def test_a_still_keeps_its_name(data, plain_model, where, tmp_path):
    stills = tmp_path / "day 1.5"
    for number, name in enumerate(["mouse7_a.png", "mouse7_b.JPG", "mouse8.bmp"]):
        save_image(stills / name, read_frame(Frame(str(data / f"alone-test/000{number}.png"))))
    run = chainsdask.detect(plain_model, stills, tmp_path / "run", **where)
    paths = chainsdask.suggest(run.path, 3, tmp_path / "project", **where)
    folder = tmp_path / "project/labeled-data/day 1.5"
    assert paths == [folder / name for name in ("mouse7_a.png", "mouse7_b.JPG", "mouse8.png")]
    assert paths[1].read_bytes() == (stills / "mouse7_b.JPG").read_bytes()
    assert [name for *_, name in pd.read_hdf(folder / "machinelabels-iter0.h5").index] == [p.name for p in paths]
    with pytest.raises(chainsdask.UsageError, match="no readable frame left"):
        chainsdask.suggest(stills, 3, tmp_path / "project", **where)
