"""Drawn paths, whose distances and times are known."""

import json

import numpy as np
import pandas as pd
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.cli import main
from chainsdask.io.frame_index import FrameIndex
from chainsdask.pipeline.measuring import timeline
from chainsdask.store.sources import Source
from tests.drawn_runs import SHAPE, DrawnRun, index_at, posed
from tests.support import rows_of

CENTRE = "zones.centre = [[160, 120], [480, 120], [480, 360], [160, 360]]\n"
ARENA = f'[[arena]]\nsources = "*.mp4"\npixels_per_cm = 10\n{CENTRE}'
approx = pytest.approx


def walk(*legs):
    """Through (place, frames to get there) legs, at 25 frames a second."""
    frames = np.cumsum([count for _, count in legs])
    return np.interp(np.arange(frames[-1]), frames, np.array([place for place, _ in legs], complex))


def jitter(rng, shape, spread):
    return rng.normal(0, spread, shape) + 1j * rng.normal(0, spread, shape)


CROSSING = walk((60 + 240j, 0), (60 + 240j, 50), (580 + 240j, 130), (580 + 240j, 70))
"""Still for 2 s, 52 cm at 10 cm/s of which 3.2 s are in the centre, and still for 2.8 s."""


@pytest.fixture
def measured(tmp_path, where):
    def measure(run, arena=ARENA, out="out", **options):
        (tmp_path / "arena.toml").write_text(arena or "")
        places = where if len(run.sources) > 1 else {"quiet": True}
        return chainsdask.measure(run, tmp_path / out, arena=arena and tmp_path / "arena.toml", **options, **places)

    return measure


@pytest.fixture
def run(tmp_path):
    return DrawnRun(tmp_path / "run")


def test_a_crossing_has_its_known_distance_and_times(run, measured, rng):
    poses = posed(CROSSING)
    result = measured(run.add("a.mp4", (poses + jitter(rng, poses.shape, 1))[:, None]), bin=4)
    (row,) = result.table().itertuples()
    assert (row.individual, row.seconds, row.tracked_share, row.centre_entries) == ("0", 10, 1, 1)
    assert (row.distance_cm, row.mean_speed_cm_s) == approx((52, 5.2), rel=0.015)
    assert (row.moving_s, row.still_s, row.centre_s, row.centre_latency_s) == approx((5.2, 4.8, 3.2, 3), abs=0.15)
    frames, bins = result.table("frames/a"), result.table("bins")
    np.testing.assert_allclose(frames.x_cm + 1j * frames.y_cm, CROSSING / 10, atol=0.25)
    assert frames.speed_cm_s[60:170].mean() == approx(10, rel=0.02)
    assert (bins.start_s.tolist(), bins.seconds.tolist()) == ([0, 4, 8], [4, 4, 2])
    assert bins.distance_cm.tolist() == approx([20, 32, 0], abs=0.9)
    assert frames.distance_cm.sum() == approx(row.distance_cm, abs=0.01) == bins.distance_cm.sum()
    assert not result.warnings
    assert "steps of at least 0.4 cm" in " ".join((result.path / "methods.txt").read_text().split())
    saved = json.loads((result.path / "settings.json").read_text())
    assert saved["settings"]["smoothing"]["max_gap"] == 0.5
    assert saved["arenas"][0]["pixels_per_cm"] == 10


@pytest.mark.parametrize("part", [None, "left"])
def test_a_still_animal_on_a_zones_edge_goes_nowhere(run, measured, rng, part):
    poses = posed(np.full(9000, 160 + 240j - (SHAPE[1] if part else 0)))
    poses += jitter(rng, poses.shape, 1.2)
    poses[rng.choice(9000, 40), rng.choice(4, 40)] += 150
    scores = np.where(rng.random(poses.shape) < 0.05, 0.1, 0.9)
    scores[np.arange(9000) // 40 % 2 == 0, 3] = 0.1
    poses[scores < 0.5] = 0
    (row,) = measured(run.add("a.mp4", poses[:, None], scores[:, None]), part=part).table().itertuples()
    assert (row.distance_cm, row.centre_entries) == (0, 0)
    assert row.tracked_share > 0.999
    assert row.moving_s < (0.1 if part else 0.02) * row.seconds


def test_a_slow_walk_along_a_zones_edge_counts_in_full_and_never_enters(run, measured, rng):
    poses = posed(walk((159.5 + 130j, 0), (159.5 + 350j, 4000)))
    (row,) = measured(run.add("a.mp4", (poses + jitter(rng, poses.shape, 1))[:, None])).table().itertuples()
    assert row.distance_cm == approx(22, rel=0.04)
    assert row.centre_entries == 0


def test_hidden_parts_do_not_move_the_centre_of_a_turning_animal(run, measured):
    turns = np.linspace(0, 4 * np.pi, 500)
    path = 320 + 240j + 100 * np.exp(1j * turns)
    poses = posed(path, turns + np.pi / 2)
    poses[100:200, 3] = poses[150:300, 0] = np.nan
    result = measured(run.add("a.mp4", poses[:, None]))
    frames = result.table("frames/a")
    np.testing.assert_allclose(frames.x_cm + 1j * frames.y_cm, path / 10, atol=0.01)
    assert result.table().distance_cm[0] == approx(40 * np.pi, rel=0.005)


def test_short_gaps_count_and_long_ones_do_not(run, measured):
    poses = posed(walk((20 + 50j, 0), (620 + 50j, 100)))
    poses[10:20] = np.nan
    result = measured(run.add("a.mp4", poses[:, None], unreadable=range(50, 75)))
    (row,) = result.table().itertuples()
    assert (row.seconds, row.tracked_share, row.bridged_share) == (4, 0.75, 0.1)
    assert row.distance_cm == approx(0.6 * (49 + 24))
    assert row.warning == "frames that could not be read: 25; tracked for only 75% of the time"
    assert result.table("frames/a").x_cm.isna().tolist() == [50 <= frame < 75 for frame in range(100)]


def test_true_times_oblong_pixels_and_a_step_between_frames(run, measured):
    times = np.concatenate([np.arange(200) / 50, 4 + np.arange(12)])
    numbers = np.arange(0, 212, 2)
    path = 10 + 10j + times[numbers] * (15 + 40j)
    run.add("a.mp4", posed(path)[:, None], index=index_at(times, pixel_aspect=2), numbers=numbers)
    result = measured(run)
    assert (result.table().seconds[0], result.table().distance_cm[0]) == approx((16, 70), abs=0.4)
    np.testing.assert_allclose(result.table("frames/a").speed_cm_s, 5, atol=1e-3)
    np.testing.assert_allclose(result.table("frames/a").time_s, times[numbers])


def test_a_recording_with_no_times_needs_a_frame_rate(run, measured):
    run.add("a.mp4", posed(CROSSING)[:, None], index=FrameIndex(250))
    with pytest.raises(UsageError, match=r"a\.mp4: it does not say when.*frame_rate"):
        measured(run)
    assert measured(run, ARENA + "frame_rate = 50").table().seconds[0] == 5


def test_named_distances_and_angles_from_the_command_line(run, tmp_path, capsys):
    poses = posed(np.full(100, 300 + 200j))
    poses[:, 0] = poses[:, 1] + 30 * np.exp(1j * np.linspace(0, np.pi / 2, 100))
    words = ["--distance", "ears=left,right", "--distance", "snout=nose,left", "--angle", "neck=nose,left,right"]
    run.add("a.mp4", poses[:, None])
    assert main(["measure", str(run.folder), "--out", str(tmp_path / "out"), *words]) == 0
    assert "distance_px" in capsys.readouterr().out
    row = pd.read_csv(tmp_path / "out/summary.csv").iloc[0]
    assert (row.mean_ears_px, row.max_snout_px, row.ears_tracked_share) == approx((16, 30, 1), abs=1e-3)
    assert (row.min_neck_deg, row.mean_neck_deg, row.max_neck_deg) == approx((0, 45, 90), abs=0.01)


def test_pairs_are_named_and_corrections_apply(tmp_path, measured):
    run = DrawnRun(tmp_path / "run", individuals=["female", "=male"])
    poses = np.stack([posed(np.full(250, 580 + 270j)), posed(CROSSING)], axis=1)
    poses[100:] = poses[100:, ::-1]
    run.add("a.mp4", poses)
    chainsdask.correct(run, swap="0,1", frames="100:")
    (tmp_path / "animals.csv").write_text("video,individual,mouse,dose\nA,Female,007,-1\nA,=male,=1+1,2\n")
    result = measured(run, near=5, bin=5, animals=tmp_path / "animals.csv")
    assert result.table().distance_cm.tolist() == approx([0, 52], abs=0.1)
    (pair,) = rows_of(result.path / "pairs.csv")
    texts = [pair[name] for name in ("individual", "other", "mouse", "other_mouse", "dose")]
    assert texts == ["female", "'=male", "007", "'=1+1", "-1"]
    distances = np.abs(CROSSING - (580 + 270j)) / 10
    assert float(pair["mean_distance_cm"]) == approx(distances.mean(), abs=0.01)
    assert float(pair["near_s"]) == approx(3.2, abs=0.05)
    np.testing.assert_allclose(result.table("pair-frames/a").distance_cm, distances, atol=0.3)
    assert result.table("pair-bins").near_s.tolist() == approx([0, 3.2], abs=0.05)
    assert "corrected" in (result.path / "methods.txt").read_text()


def test_a_lone_animal_takes_its_row_whatever_the_sheet_calls_it(run, measured, tmp_path):
    (tmp_path / "animals.csv").write_text("video,individual,group\na,M07,wt\n")
    result = measured(run.add("a.mp4", posed(CROSSING)[:, None]), animals=tmp_path / "animals.csv")
    assert (result.table().sheet_individual[0], result.table().group[0], result.warnings) == ("M07", "wt", [])


def test_an_ear_tag_is_not_taken_for_another_animal_s_number(measured, tmp_path):
    (tmp_path / "animals.csv").write_text("video,individual,group\na,1,wt\n")
    poses = np.stack([posed(CROSSING), posed(CROSSING + 100j)], 1)
    run = DrawnRun(tmp_path / "run", individuals=["1", "2"], several=True).add("a.mp4", poses)
    table = measured(run, animals=tmp_path / "animals.csv").table()
    assert table.group.fillna("").tolist() == ["wt", ""]
    assert "the sheet has no row" in table.warning[1]


@pytest.mark.parametrize("individuals", [2, 10])
def test_neither_batches_nor_stretches_change_the_result(tmp_path, measured, rng, monkeypatch, individuals):
    paths = 320 + 240j + jitter(rng, (700, individuals), 0.3).cumsum(0).cumsum(0) / 10
    poses = paths[..., None] + SHAPE + jitter(rng, (700, individuals, 4), 1)
    scores = np.repeat(rng.random((100, individuals, 4)) + 0.2, 7, axis=0).clip(max=1)
    poses[:300, 1] = poses[450:, 0] = np.nan
    results = []
    for batch, stretch in ((700, 4096), (333, 4096), (700, 150)):
        monkeypatch.setattr(timeline, "STRETCH", stretch)
        run = DrawnRun(tmp_path / f"{batch}-{stretch}").add("a.mp4", poses, scores, batch=batch)
        results.append(measured(run, out=f"out-{batch}-{stretch}", near=9, bin=7, angle={"a": "nose,left,tail"}))
    for path in (path.relative_to(results[0].path) for path in results[0].files if path.suffix == ".csv"):
        assert (results[0].path / path).read_bytes() == (results[1].path / path).read_bytes()
        pd.testing.assert_frame_equal(*(results[i].table(path.with_suffix("")) for i in (0, 2)), atol=2e-4)
    assert len(results[0].table("pairs")) == individuals * (individuals - 1) // 2
    assert (results[0].path / "pair-frames").exists() == (individuals == 2)


@pytest.mark.parametrize("finds", ["objects", "tracks"])
def test_boxes_are_followed_by_their_centres(tmp_path, measured, finds):
    run = DrawnRun(tmp_path / "run", ["fish"], finds=finds).add("a.mp4", CROSSING[:, None, None])
    result = measured(run)
    assert (result.table().distance_cm[0], result.table().centre_s[0]) == approx((52, 3.2), abs=0.1)
    assert result.table("frames/a").x_cm[0] == 6
    with pytest.raises(UsageError, match="for runs of parts"):
        measured(run, part="fish")


def test_a_reflection_outside_the_outline_is_not_the_animal(run, measured):
    result = measured(run.add("a.mp4", posed(CROSSING)[:, None]), ARENA + "outline = {centre = [0, 240], radius = 290}")
    assert result.table().tracked_share[0] == approx(115 / 250, abs=0.01)


def test_every_recording_has_a_row_and_units_never_mix(run, measured, tmp_path):
    run.add("a.mp4", posed(CROSSING)[:, None]).add("b.avi", posed(CROSSING)[:, None])
    run.add("empty.mp4", posed(CROSSING)[:, None], 0.1)
    run.list(Source(str(tmp_path / "torn.mp4"), frames=0, fault="it is not a video", still=False))
    (tmp_path / "animals.csv").write_text("File;Group;Seconds\na.mp4;wt;600\ntorn;ko;1\ngone;ko;1\n")
    result = measured(run, animals=tmp_path / "animals.csv")
    table = result.table()
    assert table.distance_cm.tolist() == approx([52, np.nan, np.nan, np.nan], abs=0.1, nan_ok=True)
    assert table.distance_px.tolist() == approx([np.nan, 520, np.nan, np.nan], abs=1, nan_ok=True)
    assert table.tracked_share.tolist() == [1, 1, 0, 0]
    assert (table.Group.fillna("").tolist(), table.sheet_Seconds[0]) == (["wt", "", "", "ko"], 600)
    for words in ("b.avi: no arena matches", "b.avi: the sheet has no row", "torn.mp4: it is not a", "line 4, gone"):
        assert words in str(result)
    with pytest.raises(UsageError, match=r"--near would mean centimetres in .* but pixels in .*b\.avi"):
        measured(run, near=3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arena": ARENA.replace("mp4", "avi")}, r"arena\.toml: sources: none of its patterns"),
        ({"arena": ARENA.replace("centre", "moving")}, "two columns would be called moving_s"),
        ({"arena": ARENA + "zones.far = [[700, 0], [800, 0], [800, 90]]"}, "zones.far: it lies outside the 640 x 480"),
        ({"arena": ARENA + "zones.z = [[0.2, 0.2], [0.8, 0.2], [0.8, 0.8]]"}, "zones.z: it is no larger than a pixel"),
        ({"distance": {"x": "nose,tail"}}, "two columns would be called x_cm"),
        ({"angle": {"knee": "nose,paw,tail"}}, "3 different parts .* nose, left"),
        ({"part": "paw"}, "--part paw"),
        ({"smooth": float("nan")}, "--smooth nan"),
        ({"bin": 0}, "--bin 0"),
    ],
)
def test_a_wrong_call_is_refused_and_writes_nothing(run, measured, tmp_path, options, words):
    with pytest.raises(UsageError, match=words):
        measured(run.add("a.mp4", posed(CROSSING)[:, None]), **options)
    assert not (tmp_path / "out").exists()


def test_ranks_are_not_taken_for_identities(tmp_path, measured):
    run = DrawnRun(tmp_path / "run", linked=False).add("a.mp4", np.stack([posed(CROSSING)] * 2, axis=1))
    with pytest.raises(UsageError, match="not linked over time"):
        measured(run)


def test_measuring_again_leaves_no_outdated_table_and_replaces_no_edit(run, measured):
    out = measured(run.add("a.mp4", posed(CROSSING)[:, None]), bin=1).path
    measured(run, summary_only=True)
    assert [path.name for path in out.rglob("*.csv")] == ["summary.csv"]
    (out / "summary.csv").write_text("mine")
    with pytest.raises(UsageError, match="has been changed"):
        measured(run)


def test_a_job_measures_what_it_detects(plain_model, film, tmp_path, where):
    (tmp_path / "arena.toml").write_text(ARENA)
    job = f'[detect]\nmodel = "{plain_model.path}"\ninputs = "{film[0]}"\nframes = "0:50"\nout = "run"\n'
    job += '[measure]\narena = "arena.toml"\nout = "measures"\nsmooth = 0\nmin_score = 0\n'
    (tmp_path / "job.toml").write_text(job + 'distance.arm = ["head", "paw"]')
    with pytest.raises(UsageError, match="arm=head,paw"):
        chainsdask.run(tmp_path / "job.toml", **where)
    assert not (tmp_path / "run").exists()
    (tmp_path / "job.toml").write_text(job + f"distance.arm = {json.dumps(plain_model.names)}")
    lengths = chainsdask.run(tmp_path / "job.toml", **where)["measure"].table("frames/film").arm_cm
    truth = np.linalg.norm(film[1][:50, 0] - film[1][:50, 1], axis=1) / 10
    assert np.nanmedian(np.abs(lengths - truth)) < 0.4
