import json
import os
import shutil

import numpy as np
import pytest
from distributed import Client

import chainsdask
from chainsdask import UsageError
from chainsdask.cli import main
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.pipeline import aggregation
from chainsdask.pipeline.examples import held_out
from chainsdask.training import synthetic
from tests.support import SMALL_PARTS, cli, rows_of, save_image, stored_batches, table_of

TINY = SMALL_PARTS | {"scale": 24, "views": 100, "steps": 100, "rows": 4000}


def test_a_video_gives_a_row_for_each_frame_and_part(film, film_run, plain_model):
    rows, table = rows_of(film_run.path / "detections.csv"), film_run.table()
    assert list(rows[0]) == ["source", "frame", "instance", "label", "x", "y", "width", "height", "score"]
    assert [(row["source"], int(row["frame"]), row["label"], row["width"]) for row in rows] == [
        (str(film[0]), n, part, "") for n in range(600) for part in synthetic.PARTS
    ]
    np.testing.assert_allclose([(float(row["x"]), float(row["y"])) for row in rows], film[1].reshape(-1, 2), atol=4)
    np.testing.assert_allclose(table["time"], table["frame"] / 25)
    alone = plain_model.predict(read_frame(Frame(str(film[0]), 411)))
    np.testing.assert_array_equal(table[table["frame"] == 411][["x", "y", "score"]], alone[["x", "y", "score"]])


def test_frames_and_crop_keep_true_numbers_and_places(film, plain_model, where, tmp_path):
    table = chainsdask.detect(
        plain_model, film[0], tmp_path, frames="100:400:100", crop="9,12,900,900", **where
    ).table()
    assert table["frame"].unique().tolist() == [100, 200, 300]
    np.testing.assert_allclose(table[["x", "y"]], film[1][100:400:100].reshape(-1, 2), atol=4)


def test_a_frame_with_no_reference_has_empty_rows(data, chains_model, where, tmp_path):
    inputs = [data / "people-test/0000.png", data / "alone-test/0000.png"]
    chainsdask.detect(chains_model, inputs, tmp_path, reference=data / "people-test.json", **where)
    assert [(bool(row["x"]), float(row["score"]) > 0) for row in rows_of(tmp_path / "detections.csv")] == [
        (False, False)
    ] * 2 + [(True, True)] * 2
    with pytest.raises(UsageError, match="needs them"):
        chainsdask.detect(chains_model, inputs, tmp_path / "other", **where)
    with pytest.raises(UsageError, match="names none of the inputs"):
        chainsdask.detect(chains_model, inputs, tmp_path / "other", reference=data / "people-train.json", **where)


def test_unreadable_inputs_are_listed_and_the_rest_completes(data, plain_model, film, tmp_path):
    folder = shutil.copytree(data / "alone-test", tmp_path / "in")
    (folder / "0003.png").write_bytes(b"")
    (folder / "cut.mp4").write_bytes(film[0].read_bytes()[:5000])
    os.mkfifo(folder / "stuck.png")
    shutil.copy(folder / "0000.png", folder / os.fsdecode(b'=caf\xe9, "1".png'))
    done = cli(
        "detect",
        plain_model.path,
        folder,
        "--out",
        tmp_path / "run",
        env=os.environ | {"CHAINSDASK_DECODE_TIMEOUT": "2"},
    )
    assert done.returncode == 3, done.stderr
    reasons = {os.path.basename(row["source"]): row["reason"] for row in rows_of(tmp_path / "run/failures.csv")}
    assert (reasons["0003.png"], reasons["stuck.png"]) == ("the file is empty", "the decoder hung for 2 s")
    assert set(reasons) == {"0003.png", "cut.mp4", "stuck.png"}
    assert len(rows_of(tmp_path / "run/detections.csv")) == 2 * 20
    assert "\x1b" not in done.stderr
    assert "detect: 22/22 frames" in done.stderr
    status = json.loads(cli("status", tmp_path / "run", "--json").stdout)
    assert (status["state"], status["failed"]) == ("finished", 3)


def test_only_new_and_changed_inputs_are_processed(data, plain_model, where, tmp_path):
    folder, run = shutil.copytree(data / "alone-test", tmp_path / "in"), tmp_path / "run"
    chainsdask.detect(plain_model, folder, run, **where)
    shutil.copy(data / "alone-train/0000.png", folder / "0005.png")
    shutil.copy(data / "alone-train/0001.png", folder / "0005b.png")
    (folder / "0009.png").unlink()
    chainsdask.detect(plain_model, folder, run, **where)
    stage = next(stage for stage in chainsdask.status(run)["stages"] if stage["name"] == "detect")
    assert (stage["total"], stage["resumed"]) == (20, 18)
    assert table_of(run) == table_of(chainsdask.detect(plain_model, folder, tmp_path / "fresh", **where).path)


def test_another_model_or_setting_never_mixes(film, film_run, plain_model, object_model, where):
    before = table_of(film_run.path)
    with pytest.raises(UsageError, match="another model"):
        chainsdask.detect(object_model, film[0], film_run.path, **where)
    with pytest.raises(UsageError, match="another crop"):
        chainsdask.detect(plain_model, film[0], film_run.path, crop="0,0,99,99", **where)
    assert table_of(film_run.path) == before
    assert chainsdask.status(film_run.path)["state"] == "finished"


def test_damaged_chunks_are_never_read_and_are_redone(film, film_run, plain_model, where, tmp_path):
    run = shutil.copytree(film_run.path, tmp_path / "run")
    before = stored_batches(run)
    first, second, third = sorted(before)
    (first / "values/c.0.0").unlink()
    os.truncate(second / "values/c.0.0", 100)
    (first.parent / "linked" / first.name / "values/c.0.0").unlink()
    with pytest.raises(chainsdask.ChainsdaskError, match="missing"):
        chainsdask.open_run(run).table()
    chainsdask.detect(plain_model, film[0], run, **where)
    assert table_of(run) == table_of(film_run.path)
    assert [batch for batch, written in stored_batches(run).items() if written == before[batch]] == [third]


def test_a_run_of_too_many_rows_is_left_to_export(film, film_run, plain_model, where, tmp_path, monkeypatch):
    monkeypatch.setattr(aggregation, "MOST_TABLE_ROWS", 1000)
    run = shutil.copytree(film_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("detections.csv"))
    chainsdask.detect(plain_model, film[0], run, **where)
    assert not (run / "detections.csv").exists()
    assert [len(rows_of(path)) for path in chainsdask.export(run, "csv", tmp_path / "tables", **where)] == [1200]


def test_evaluation_keeps_trained_frames_apart_even_when_copied(data, where, tmp_path):
    labels = data / "alone-train.json"
    model = chainsdask.train(labels, tmp_path / "model", holdout=0.2, settings=TINY, **where)
    shutil.copytree(data / "alone-train", tmp_path / "alone-train")
    run = chainsdask.detect(model, shutil.copy(labels, tmp_path), tmp_path / "run", **where)
    figures = chainsdask.evaluate(run.path, tmp_path / labels.name, **where)
    assert (figures["unseen"]["frames"], figures["trained"]["frames"]) == (12, 48)
    with pytest.raises(UsageError, match="never by name alone"):
        chainsdask.evaluate(run.path, labels, **where)


def test_holdout_takes_whole_videos_or_the_end_of_each():
    frames = [Frame(f"/v{video}/{i}.png") for video in range(5) for i in range(10)]
    assert held_out(frames, 0.2) == set(frames[20:30])
    assert held_out(frames[:20], 0.2) == {*frames[8:10], *frames[18:20]}


def test_deeplabcut_images_match_a_video_s_frames_only_if_they_show_them(film, film_run, where, tmp_path):
    lines = ["bodyparts,head,head,hand,hand", "coords,x,y,x,y"]
    for name, number in (("img007.png", 7), ("img320.png", 320), ("img021.png", 22)):
        save_image(tmp_path / "labeled-data/film" / name, read_frame(Frame(str(film[0]), number)))
        lines.append(",".join([f"labeled-data/film/{name}", *map(str, film[1][number].ravel())]))
    (tmp_path / "labeled-data/film/CollectedData_a.csv").write_text("\n".join(lines))
    figures = chainsdask.evaluate(film_run.path, tmp_path, **where)
    assert (figures["unseen"]["frames"], figures["not_in_run"], figures["unseen"]["pck"]) == (2, 1, 1)


def test_training_reports_odd_labels_and_learns_from_video_frames(film, where, tmp_path, capsys):
    rows = [f"{film[0]},{n},{part},{x},{y}" for n in range(30) for part, (x, y) in zip(synthetic.PARTS, film[1][n])]
    rows += [rows[0], f"{film[0]},40,hand,900,5", f"{film[0]},41,hand,,", "gone.png,0,head,1,1"]
    (tmp_path / "labels.csv").write_text("\n".join(["image,frame,label,x,y", *rows]))
    model = chainsdask.train(tmp_path / "labels.csv", tmp_path / "model", settings=TINY, **where | {"quiet": False})
    before_training = capsys.readouterr().err.partition("extract features")[0]
    for note in ("skipped 1 empty rows", "is a duplicate", "hand at (900, 5) is outside", "gone.png: No such file"):
        assert note in before_training
    assert [os.path.basename(row["source"]) for row in rows_of(model.path / "failures.csv")] == ["gone.png"]
    assert model.validation["median_px"] < 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train missing.json --out m", "no such file"),
        ("train alone-train.json --out m --set colours=3", "no setting is called colours"),
        ("train alone-train.json --out m --set scale=-1", "wrong setting"),
        ("train alone-train.json --out m --reference elbow", "not one of the parts: head, hand"),
        ("train objects-train.json --out m --method tree", "needs labels with keypoints"),
        ("train alone-train.json --out alone-test", "left alone"),
        ("train alone-train.json --out m --workers 0", "give 1 or more"),
        ("detect alone-test alone-test --out m", "not a chainsdask model"),
        ("status alone-test", "not a run"),
    ],
)
def test_wrong_calls_exit_2_and_write_nothing(data, words, message, monkeypatch, capsys):
    monkeypatch.chdir(data)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (data / "m").exists()


def test_a_caller_s_client_is_used_and_left_open(data, plain_model, where, tmp_path):
    with Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0", set_as_default=False
    ) as client:
        run = chainsdask.detect(plain_model, data / "alone-test", tmp_path / "theirs", client=client, quiet=True)
        spans = client.run_on_scheduler(
            lambda dask_scheduler: list(dask_scheduler.extensions["spans"].spans_search_by_name)
        )
        assert {("chainsdask", "detect"), ("chainsdask", "aggregate")} <= set(map(tuple, spans))
    assert table_of(run.path) == table_of(
        chainsdask.detect(plain_model, data / "alone-test", tmp_path / "ours", **where).path
    )
