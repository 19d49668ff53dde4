import json
import shutil
from html.parser import HTMLParser

import cv2
import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import chainsdask
from chainsdask import UsageError
from chainsdask.core.records import Frame, Results, point_rows
from chainsdask.io.exports.deeplabcut import results_table
from chainsdask.io.frames import index_of, read_frame
from chainsdask.report.drawing import colour_of
from tests.support import SMALL_PARTS, rows_of

SLY = '=1+1<script>alert("$x^$")</script>'


def test_csv_and_parquet_have_each_frame_s_time(film_run, where, tmp_path):
    for form, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        (path,) = chainsdask.export(film_run.path, form, tmp_path / f"all.{form}", **where)
        pd.testing.assert_frame_equal(read(path), film_run.table(), check_dtype=False, atol=0.006)


def test_deeplabcut_files_for_videos_of_one_name(film, plain_model, where, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        shutil.copy(film[0], tmp_path / folder)
    run = chainsdask.detect(plain_model, f"{tmp_path}/*/film.mp4", tmp_path / "run", frames="2:12", **where)
    paths = chainsdask.export(run.path, "dlc", tmp_path / "dlc", **where)
    assert len(set(paths)) == 4
    for table in (pd.read_csv(paths[0], header=[0, 1, 2], index_col=0), pd.read_hdf(paths[1])):
        assert table.columns.names == ["scorer", "bodyparts", "coords"]
        np.testing.assert_allclose(
            table["chainsdask"]["hand"][["x", "y"]], [[np.nan] * 2] * 2 + film[1][2:12, 1].tolist(), atol=4
        )
    assert chainsdask.export(run.path, "dlc", tmp_path / "one", source="a/*.mp4", **where)[0].name == paths[0].name
    with pytest.raises(UsageError, match="a file for each"):
        chainsdask.export(run.path, "dlc", tmp_path / "both.csv", **where)


def test_a_deeplabcut_table_of_countless_identities_is_refused():
    rows = point_rows(5000, np.zeros((1, 2)), np.ones(1), 5.0)
    results = Results(np.array([99_999]), np.zeros(1), np.ones((1, 2), int), np.array([0, 1]), rows, [])
    with pytest.raises(UsageError, match=r"film\.mp4: 100,000 frames of 5,001 individuals"):
        results_table([("film.mp4", results)], ["head"], stills=False, several=True)


@pytest.mark.parametrize("kind", ["bbox", "keypoints"])
def test_coco_results_score_alike_in_pycocotools(data, object_run, plain_model, where, tmp_path, kind):
    labels = data / ("objects-test.json" if kind == "bbox" else "alone-test.json")
    run = object_run if kind == "bbox" else chainsdask.detect(plain_model, labels, tmp_path / "run", **where)
    truth = COCO(labels)
    truth.dataset["info"] = {}
    for note in truth.anns.values():
        note["num_keypoints"] = 2
    evaluation = COCOeval(
        truth, truth.loadRes(str(chainsdask.export(run.path, "coco", tmp_path / "out.json", **where)[0])), kind
    )
    evaluation.params.kpt_oks_sigmas = np.full(2, 0.072)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert chainsdask.evaluate(run.path, labels, **where)["unseen"][
        "ap" if kind == "bbox" else "oks_ap"
    ] == pytest.approx(evaluation.stats[0], abs=0.005)
    with pytest.raises(UsageError, match="one of the inputs"):
        chainsdask.export(run.path, "coco", labels, **where)


def test_overlays_draw_on_the_right_frames(film, film_run, tmp_path):
    (movie,) = chainsdask.overlay(film_run.path, tmp_path / "o.mp4", frames="190:210")
    assert index_of(str(movie)).count == 20
    x, y = np.rint(film[1][205, 1]).astype(int)
    np.testing.assert_allclose(read_frame(Frame(str(movie), 15))[y, x], colour_of(1), atol=70)
    assert [path.name for path in chainsdask.overlay(film_run.path, tmp_path / "o", frames="3:5")] == [
        "film-000003-overlay.jpg",
        "film-000004-overlay.jpg",
    ]
    with pytest.raises(UsageError, match="one of the inputs"):
        chainsdask.overlay(film_run.path, film[0])


def test_explain_draws_each_panel(data, chains_model, object_model, tmp_path):
    parts = chainsdask.explain(
        chains_model,
        data / "people-test/0001.png",
        tmp_path / "a.png",
        reference=data / "people-test.json",
        part="hand",
    )
    objects = chainsdask.explain(object_model, data / "objects-test/0001.png", tmp_path / "b.png")
    assert [cv2.imread(str(path)).shape[1] for path in (parts, objects)] == [1448, 1448]
    assert cv2.imread(str(objects)).shape[0] == 360 < 960 < cv2.imread(str(parts)).shape[0]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_a_report_is_self_contained_and_compares_runs(data, film_run, object_run, where, tmp_path):
    chainsdask.evaluate(object_run.path, data / "objects-test.json", **where)
    page = Page(chainsdask.report([film_run.path, object_run.path], out=tmp_path / "both.html", **where))
    assert len(page.links) > 20
    assert all(link.startswith("data:image/") for link in page.links)
    for heading in (
        "Comparison",
        "AP50",
        "Worst frames",
        "Over time",
        "Least certain frames",
        "Failures",
        "Timings",
        "Settings",
    ):
        assert heading in page.text


def test_names_stay_text(data, where, tmp_path):
    coco = json.loads((data / "alone-test.json").read_text())
    coco["categories"][0]["keypoints"][0] = SLY
    (data / "sly.json").write_text(json.dumps(coco))
    model = chainsdask.train(
        data / "sly.json",
        tmp_path / "model",
        settings=SMALL_PARTS | {"scale": 24, "views": 64, "steps": 20, "rows": 2000},
        **where,
    )
    run = chainsdask.detect(model, data / "sly.json", tmp_path / "run", **where)
    assert (rows_of(run.path / "detections.csv")[0]["label"], run.table()["label"][0]) == (f"'{SLY}", SLY)
    assert "\"'=1+1" in chainsdask.export(run.path, "dlc", tmp_path / "dlc", **where)[0].read_text()
    page = Page(chainsdask.report(run.path, labels=data / "sly.json", **where))
    assert (SLY in page.text, "script" in page.tags) == (True, False)
