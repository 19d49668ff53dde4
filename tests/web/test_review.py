"""The review page's server, with no browser."""

import contextlib
import shutil

import numpy as np
import pytest

from chainsdask import UsageError
from chainsdask.commands.review import explanation
from chainsdask.core.records import box_rows
from chainsdask.io.arenas import read_arenas
from chainsdask.io.frames import index_of, read_frames
from chainsdask.io.labelling.project import Project
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.io.video.skimming import skim_video
from chainsdask.store.runs import StoredRun
from chainsdask.web.pictures import Pictures, PicturesAhead, keyframe_near
from chainsdask.web.reviewing.page import ReviewPage
from chainsdask.web.reviewing.recordings import Recordings
from chainsdask.web.reviewing.timeline import KINDS, Timeline
from tests.known_runs import KnownRun, pose_frames, walking_poses
from tests.support import number_shown, write_numbered
from tests.web.runs import filmed


@pytest.fixture
def page_of(tmp_path):
    with contextlib.ExitStack() as pages:
        project = Project(tmp_path / "project")
        yield lambda run: pages.enter_context(contextlib.closing(ReviewPage(run, project, explanation)))


def events_of(page, recording):
    events = []
    while event := page.next_event(recording, events[-1].first if events else -1, False, list(KINDS)):
        events.append(event)
    return [(event.kind, event.first, event.last) for event in events]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("closed.mp4", "libx264", None),
        ("open.mkv", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}),
        ("stream.ts", "libx264", None),
        ("layers.mp4", "libx265", {"x265-params": "log-level=none"}),
        ("other.avi", "mpeg4", None),
    ],
)
def test_any_order_of_frames_gives_exactly_those_frames(tmp_path, rng, name, codec, options):
    video = str(write_numbered(tmp_path / name, 300, codec, options=options))
    pictures = Pictures()
    numbers = np.cumsum(rng.choice([1, 1, -1, -1, 10, 130], 120)) % 300
    assert [number_shown(pictures.image(video, int(number))) for number in numbers] == numbers.tolist()
    with pytest.raises(UsageError, match="no frame 300"):
        pictures.image(video, 300)


def test_going_ahead_or_to_a_keyframe_changes_no_frame(tmp_path):
    video = str(write_numbered(tmp_path / "numbered.mp4", 100))
    index = index_of(video)
    pictures = PicturesAhead()
    pictures.expect(video, 55, index)
    assert [number_shown(pictures.image(video, number, index)) for number in (3, 55, 56, 4)] == [3, 55, 56, 4]
    assert [keyframe_near(index, 55, slack) for slack in (4, 5, 90)] == [55, 60, 60]


def test_skimming_gives_the_frames_that_reading_does(tmp_path):
    filmed(tmp_path / "arena.mp4", 2, 60)
    video = str(tmp_path / "arena.mp4")
    skimmed = np.array(list(skim_video(video, index_of(video), range(37, 60))), int)
    read = [decoded.image for decoded in read_frames(video, index_of(video), range(37, 60))]
    np.testing.assert_allclose(skimmed, read, atol=12)
    assert np.abs(skimmed - read).mean() < 1.5


def test_the_timeline_of_a_sampled_video_holds_its_scores_and_gaps(page_of, tmp_path, rng):
    poses = walking_poses(100, 2)
    poses[70:75] = np.nan
    scores = rng.uniform(0.6, 1, (100, 2, 3))
    scores[[10, 11, 14], 1] = 0.2
    frames = dict(zip(range(500, 1500, 10), pose_frames(poses, scores)))
    videos = {tmp_path / "bad.mp4": frames, tmp_path / "a.mp4": pose_frames(poses[:20])}
    page = page_of(KnownRun().write(tmp_path / "run", videos))
    assert events_of(page, "bad.mp4") == [("low", 600, 640), ("gap", 1200, 1240)]
    details = page.details("bad.mp4")
    assert (details.first, details.last, details.stride) == (500, 1490, 10)
    expected = scores.mean(2).min(1)
    np.testing.assert_allclose(
        page.timeline("bad.mp4", 500, 1100, 30).lowest, expected[:60].reshape(30, 2).min(1), atol=1e-3
    )
    assert [frame.position for frame in page.poses("bad.mp4", 0, 521)] == [500, 510, 520]
    with pytest.raises(UsageError, match="not there any more"):
        page.frame("bad.mp4", 500)
    with pytest.raises(UsageError, match="no such recording"):
        page.frame(str(tmp_path / "run/zarr.json"), 0)


def test_a_run_that_goes_on_shows_what_it_has(page_of, tmp_path):
    videos = {tmp_path / "day1.mp4": pose_frames(walking_poses(60, 2))}
    run = KnownRun().write(tmp_path / "run", videos, finished=False)
    (linked,) = run.glob("sequences/*/linked")
    shutil.move(linked / "0-19", linked.parent)
    shutil.rmtree(linked)
    page = page_of(run)
    before = page.details("day1.mp4")
    assert not before.has_identities and not page.state().recordings[0].is_done
    assert len(page.poses("day1.mp4", 0, 60)) == 20
    with pytest.raises(UsageError, match="only a finished video"):
        page.correct("day1.mp4", "swap", [0, 1], 0, None)
    KnownRun().write(run, videos)
    assert page.details("day1.mp4").has_identities and page.details("day1.mp4").version != before.version
    assert len(page.poses("day1.mp4", 0, 60)) == 60
    assert page.state().activity == ""


def test_runners_up_do_not_lower_the_scores_of_a_video_that_waits_to_be_linked(page_of, tmp_path):
    frames = [np.repeat(rows, 3) for rows in pose_frames(walking_poses(40, 2))]
    for rows in frames:
        rows["score"].reshape(-1, 3)[:, 1:] = 0.01
    run = KnownRun().write(tmp_path / "run", {tmp_path / "day1.mp4": frames}, finished=False)
    (linked,) = run.glob("sequences/*/linked")
    shutil.move(linked / "0-19", linked.parent)
    shutil.rmtree(linked)
    page = page_of(run)
    assert events_of(page, "day1.mp4") == []
    assert page.timeline("day1.mp4", 0, 40, 2).means == [0.9, None]
    assert [subject.scores for subject in page.poses("day1.mp4", 0, 1)[0].subjects] == [[0.9] * 3] * 2


def test_scores_that_are_read_while_events_are_listed_are_not_missed(tmp_path, monkeypatch):
    run = KnownRun().write(tmp_path / "run", {tmp_path / "day1.mp4": pose_frames(walking_poses(10, 1), 0.2)})
    timeline = Timeline(Recordings(run).named("day1.mp4"))
    stretches = timeline._stretches

    def overtaken_by_the_reader(kind, flags):
        timeline.read_more()
        return stretches(kind, flags)

    monkeypatch.setattr(timeline, "_stretches", overtaken_by_the_reader)
    assert timeline.events() == []
    assert [(event.kind, event.first, event.last) for event in timeline.events()] == [("low", 0, 9)]


def test_boxes_go_to_a_new_project_and_namesakes_stay_apart(page_of, tmp_path):
    rows = box_rows(np.array([[10.0, 10, 30, 20], [50, 10, 9, 9]]), np.array([0.9, 0.1]))
    for day, grey in (("day1", 60), ("day2", 180)):
        (tmp_path / day).mkdir()
        write_video(
            tmp_path / day / "cam.mp4",
            [np.pad(np.full((32, 64, 3), grey, np.uint8), [[16], [16], [0]])] * 5,
            25,
            (96, 64),
        )
    videos = {tmp_path / day / "cam.mp4": [rows] * 5 for day in ("day1", "day2")}
    page = page_of(KnownRun("objects", linked=False).write(tmp_path / "run", videos))
    for name in ("day1/cam.mp4", "day2/cam.mp4", "day1/cam.mp4"):
        page.send_fix(name, 3, page.start_fix(name, 3).proposals)
    labelled = read_labels([tmp_path / "project"]).frames.values()
    assert [[one.box for one in boxes] for boxes in labelled] == [[(10, 10, 30, 20)]] * 2


def test_still_images_are_one_recording(page_of, object_run):
    page = page_of(object_run.path)
    (listed,) = page.state().recordings
    frames = page.poses(listed.name, 0, 100)
    assert [frame.caption for frame in frames] == [source.caption(0) for source in StoredRun(object_run.path).sources]
    assert page.frame(listed.name, frames[-1].position).startswith(b"\xff\xd8")
    events_of(page, listed.name)
    assert None not in page.timeline(listed.name, 0, len(frames), 500).means


def test_a_model_with_no_skeleton_is_drawn_with_one(page_of, film_run):
    assert [set(ends) for ends in page_of(film_run.path).details("film.mp4").skeleton] == [{"head", "hand"}]


def test_an_arena_is_saved_beside_the_other_rigs(page_of, tmp_path):
    videos = {tmp_path / name: pose_frames(walking_poses(2, 1)) for name in ("a1.mp4", "a2.mp4", "b1.mp4")}
    page = page_of(KnownRun().write(tmp_path / "run", videos))
    file = tmp_path / "project/arena.toml"
    file.parent.mkdir()
    file.write_text(text := '# Measured in May\n[[arena]]\nsources = "a*"\npixels_per_cm = 10\nframe_rate = 30\n')
    zones = {"zones": {"nest": [[0, 0], [9, 0], [9, 9]]}}
    shared = page.arena("a2.mp4")
    page.save_arena("a2.mp4", shared.table | zones | {"sources": shared.own_sources}, shared.version)
    with pytest.raises(UsageError, match="changed in another tab"):
        page.save_arena("a1.mp4", shared.table | zones, shared.version)
    other = page.arena("b1.mp4")
    page.save_arena("b1.mp4", other.table | zones, other.version)
    saved = [(arena.sources, arena.frame_rate, list(arena.zones)) for arena in read_arenas(file)]
    assert saved == [("a2.mp4", 30, ["nest"]), ("a*", 30, []), ("*", None, ["nest"])]
    assert [path.read_text() for path in file.parent.glob("backup*")] == [text]
