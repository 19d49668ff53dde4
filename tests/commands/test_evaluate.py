"""Which frames are compared, and which of them the model has seen."""

import json
import shutil

import numpy as np
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.video import write_video
from chainsdask.training import synthetic
from tests.support import SMALL_PARTS, save_image

HEADER = ["scorer,me,me,me,me", "bodyparts,head,head,hand,hand", "coords,x,y,x,y"]


def write_labels(folder, poses):
    rows = [",".join([f"labeled-data/{folder.name}/{name}", *map(str, pose.ravel())]) for name, pose in poses.items()]
    (folder / "CollectedData_me.csv").write_text("\n".join([*HEADER, *rows]))


def test_suggested_frames_count_as_trained_on_in_their_video(where, tmp_path, rng):
    # The figure moves by a pixel a frame, so every frame is nearly its neighbour.
    scene, clip = synthetic.people(rng, decoys=0), tmp_path / "clip.mp4"
    write_video(clip, (np.roll(scene.image, n, 1) for n in range(24)), 25, (240, 240))
    poses = [scene.poses[0] + (n, 0) for n in range(24)]
    paths = chainsdask.suggest(clip, 14, tmp_path / "project", parts="head,hand", **where)
    write_labels(paths[0].parent, {path.name: poses[int(path.stem[3:])] for path in paths})
    settings = SMALL_PARTS | {"scale": 24, "views": 64, "steps": 20, "rows": 2000}
    model = chainsdask.train(tmp_path / "project", tmp_path / "model", settings=settings, **where)

    def counts(name, images):
        notes = [{"image_id": n, "keypoints": np.c_[poses[n], [2, 2]].ravel().tolist()} for n in range(24)]
        kinds = [{"id": 1, "name": "figure", "keypoints": synthetic.PARTS}]
        labels = tmp_path / f"{name}.json"
        labels.write_text(json.dumps({"images": images, "annotations": notes, "categories": kinds}))
        run = chainsdask.detect(model, labels, tmp_path / f"{name}-run", **where)
        figures = chainsdask.evaluate(run.path, labels, **where)
        return figures["trained"]["frames"], figures["unseen"]["frames"]

    for n in range(24):
        save_image(tmp_path / f"saved/{n}.jpg", read_frame(Frame(str(clip), n)))
    assert counts("jpeg", [{"id": n, "file_name": f"saved/{n}.jpg"} for n in range(24)]) == (14, 10)
    shutil.rmtree(tmp_path / "project")
    assert counts("video", [{"id": n, "file_name": "clip.mp4", "frame": n} for n in range(24)]) == (14, 10)


def test_frames_that_were_cut_by_the_config_s_crop(film, film_run, where, tmp_path):
    folder = tmp_path / "labeled-data/film"
    for n in (3, 8):
        save_image(folder / f"img{n:03d}.png", read_frame(Frame(str(film[0]), n))[9:230, 20:236])
    write_labels(folder, {f"img{n:03d}.png": film[1][n] - (20, 9) for n in (3, 8)})
    with pytest.raises(UsageError, match=r"img003\.png is named like frame 3 .* different pictures"):
        chainsdask.evaluate(film_run.path, tmp_path, **where)
    (tmp_path / "config.yaml").write_text("scorer: me\nvideo_sets:\n  C:\\mice\\film.mp4:\n    crop: 20, 236, 9, 230\n")
    figures = chainsdask.evaluate(film_run.path, tmp_path, **where)["unseen"]
    assert (figures["frames"], figures["pck"], figures["mean_px"] < 3) == (2, 1, True)
