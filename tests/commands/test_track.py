"""The track command on a few drawn frames, which are one batch and so need no cluster."""

import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.pipeline import aggregation
from chainsdask.training import synthetic
from tests.support import save_image


@pytest.fixture
def scenes(tmp_path, rng):
    scenes = synthetic.crossing(rng)[:6]
    for number, scene in enumerate(scenes):
        save_image(tmp_path / f"frames/{number}.png", scene.image)
    return scenes


def write_boxes(path, scenes, first=0):
    """As MOT text, which counts frames, identities and pixels from 1."""
    lines = [
        f"{number + 1},{identity + 1},{left + 1},{top + 1},{width},{height},1,-1,-1,-1\n"
        for number in range(first, len(scenes))
        for identity, (left, top, width, height) in enumerate(scenes[number].boxes)
    ]
    path.write_text("".join(lines))
    return path


def test_only_the_frames_after_the_given_boxes_are_evaluated(scenes, tmp_path):
    given = write_boxes(tmp_path / "given.txt", scenes, first=3)
    run = chainsdask.track(tmp_path / "frames", given, tmp_path / "run", quiet=True)
    for labels in (given, write_boxes(tmp_path / "all.txt", scenes)):
        figures = chainsdask.evaluate(run, labels, quiet=True)["unseen"]
        assert (figures["frames"], figures["overlap_50"]) == (2, 1)


def test_a_tiff_of_one_page_is_refused(scenes, tmp_path):
    image = save_image(tmp_path / "one.tif", scenes[0].image)
    with pytest.raises(UsageError, match=r"one\.tif: .*single image"):
        chainsdask.track(image, write_boxes(tmp_path / "boxes.txt", scenes), tmp_path / "run", quiet=True)


def test_a_finished_run_with_too_many_rows_for_a_table_is_not_read_again(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(aggregation, "MOST_TABLE_ROWS", 10)
    arguments = (tmp_path / "frames", write_boxes(tmp_path / "boxes.txt", scenes), tmp_path / "run")

    def stages():
        return [stage["name"] for stage in chainsdask.status(chainsdask.track(*arguments, quiet=True))["stages"]]

    assert "aggregate" in stages()
    assert not (tmp_path / "run/detections.csv").exists()
    assert "aggregate" not in stages()
