import shutil

import cv2
import numpy as np
import pytest

import chainsdask
from chainsdask.core import boxes
from chainsdask.core.method import Scan
from chainsdask.core.records import boxes_of
from chainsdask.report.drawing import colour_of
from chainsdask.training import synthetic
from tests.support import rows_of, save_image, stored_batches, table_of


def shows(picture, colour):
    return (cv2.imread(str(picture))[..., ::-1] == colour).all(-1).any()


@pytest.fixture(scope="module", params=["hog", "dpm"])
def template_model(request, data, where):
    return chainsdask.train(
        data / "objects-train.json", data / request.param, method=request.param, settings={"rounds": 1}, **where
    )


def test_templates_find_objects(template_model, data, where, tmp_path):
    has_parts = template_model.method == "dpm"
    run = chainsdask.detect(template_model, data / "objects-test.json", tmp_path / "run", part_boxes=has_parts, **where)
    assert chainsdask.evaluate(run.path, data / "objects-test.json", **where)["unseen"]["ap50"] > 0.85
    counts = run.table().groupby(["source", "instance"]).size()
    assert set(counts) == {1 + template_model.chosen["parts"]}
    picture = chainsdask.explain(template_model, data / "objects-test/0000.png", tmp_path / "why.png")
    assert shows(picture, colour_of(0))


@pytest.mark.parametrize(
    ("size", "box", "scan"),
    [
        ((50, 30), (2, 3, 46, 23), Scan(sizes=(30, 40))),
        ((200, 150), (-20, 50, 120, 60), Scan()),
        ((200, 150), (43, 50, 120, 60), Scan(stride=4, scale_step=1.3)),
    ],
    ids=["smaller than the window", "cut by the border", "fine stride"],
)
def test_awkward_objects(template_model, rng, size, box, scan):
    image = synthetic.backdrop(rng, *size)
    synthetic.draw_object(image, 0, box, (60, 40, 90))
    best = boxes_of(template_model.rows(image, None, scan)[:1])
    assert boxes.overlaps(best, boxes.clipped(np.array([box], float), image.shape)) > 0.6
    assert not len(template_model.predict(np.zeros((3, 3), np.uint8)).query("score > 0.5"))


def test_a_crowd_of_one_size_is_found_whole(template_model, rng):
    image = synthetic.backdrop(rng, 720, 480)
    crowd = np.array([(10 + 100 * x, 10 + 58 * y, 80, 40) for x, y in np.ndindex(7, 8)], float)
    for box in crowd.tolist():
        synthetic.draw_object(image, 0, box, (60, 40, 90))
    found = boxes_of(template_model.rows(image, None, Scan())[: len(crowd)])
    assert (boxes.overlaps(crowd, found).max(1) > 0.5).mean() > 0.95


@pytest.mark.parametrize("structure", ["spanning", "star"])
def test_a_tree_finds_parts(data, where, tmp_path, structure):
    labels, tested = data / "alone-train.json", data / "alone-test.json"
    model = chainsdask.train(
        labels,
        tmp_path / "model",
        method="tree",
        reference=labels,
        settings={"structure": structure, "views": 120, "types": 8},
        **where,
    )
    run = chainsdask.detect(model, tested, tmp_path / "run", reference=tested, **where)
    assert chainsdask.evaluate(run.path, tested, **where)["unseen"]["pck"] > 0.9
    picture = chainsdask.explain(model, data / "alone-test/0000.png", tmp_path / "why.png", reference=tested)
    assert shows(picture, colour_of(1))


def save_sequence(folder, scenes):
    for number, scene in enumerate(scenes, 1):
        save_image(folder / "img1" / f"{number}.png", scene.image)
    lines = [
        f"{n},{i + 1},{x + 1},{y + 1},{w},{h},1,-1,-1,-1\n"
        for n, s in enumerate(scenes, 1)
        for i, (x, y, w, h) in enumerate(s.boxes)
    ]
    (folder / "gt.txt").write_text("".join(lines))
    return folder / "img1", folder / "gt.txt"


def test_springs_prevent_the_switches_of_independent_trackers(tmp_path, where):
    frames, truths = zip(
        *(save_sequence(tmp_path / str(seed), synthetic.crossing(np.random.default_rng(seed))) for seed in range(4))
    )
    figures = {}
    for name, settings in (("springs", {}), ("independent", {"springs": 0})):
        run = chainsdask.track(frames, truths, tmp_path / name, settings=settings, **where)
        figures[name] = chainsdask.evaluate(run.path, truths, **where)["unseen"]
    assert figures["springs"]["overlap_50"] > max(0.85, figures["independent"]["overlap_50"])
    assert figures["springs"]["identity_switches"] == 0 < figures["independent"]["identity_switches"]


def test_tracking_follows_growth_hiding_and_leaving_and_resumes(tmp_path, where, rng):
    world, scenes = synthetic.backdrop(rng, 260, 200), []
    for n in range(270):
        image = world.copy()
        found = np.array([[20 + 0.3 * n, 20, 50 + 0.1 * n, 25 + 0.05 * n], [10 + 1.5 * n, 120, 30, 54]])
        synthetic.draw_object(image, 0, found[0].tolist(), (40, 40, 90))
        if not 40 <= n < 50:
            synthetic.draw_object(image, 1, found[1].tolist(), (90, 40, 40))
        scenes.append(synthetic.Scene(image, found))
    frames, truth = save_sequence(tmp_path, scenes)
    table = chainsdask.track(frames, truth, tmp_path / "run", **where).table().set_index(["instance", "frame"])
    for instance, number in ((1, 269), (2, 100)):
        found = table.loc[[(instance, number)], ["x", "y", "width", "height"]].to_numpy()
        assert boxes.overlaps(found, scenes[number].boxes[instance - 1 : instance]) > 0.7
    assert table.loc[(2, 45), "score"] < 0.4 < table.loc[(2, 100), "score"]
    assert rows_of(tmp_path / "run/detections.csv")[-1]["x"] == ""
    whole, (first, second) = table_of(tmp_path / "run"), sorted(stored_batches(tmp_path / "run").items())
    shutil.rmtree(second[0])
    chainsdask.track(frames, truth, tmp_path / "run", **where)
    assert table_of(tmp_path / "run") == whole
    assert first in stored_batches(tmp_path / "run").items()
    (exported,) = chainsdask.export(tmp_path / "run", "mot", tmp_path / "tracks.txt", **where)
    assert exported.read_text().startswith("1,1,21.00,21.00,50.00,25.00,1,")
