"""Exports for SLEAP, NWB and DeepLabCut, read back by sleap-io, pynwb and pandas."""

import pickle

import numpy as np
import pandas as pd
import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.io.labels import read_labels
from tests import known_runs
from tests.known_runs import PARTS, SKELETON, KnownRun, box_frames, pose_frames, walking_poses
from tests.store.test_format1 import unpacked
from tests.support import number_shown, rows_of, write_numbered

sleap = pytest.importorskip("sleap_io")
pynwb = pytest.importorskip("pynwb")

NAMES = ("female", "=male/2")
SCORER = "DLC_resnet50_fliesJan2shuffle1_1000"
POSES = walking_poses(50, 2)
POSES[10:13, 1] = POSES[18:45, 0] = POSES[20:40, 1] = POSES[5, 0, 2] = np.nan


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("videos") / "flies #1.mp4", 50)


@pytest.fixture(scope="module")
def run(video):
    """It is stored with a swap, which a correction has mended."""
    swapped = np.concatenate([POSES[:15], POSES[15:, ::-1]])
    folder = KnownRun(individuals=NAMES).write(video.with_name("run"), {video: pose_frames(swapped)})
    chainsdask.correct(folder, swap=NAMES, frames="15:", quiet=True)
    return folder


def exported(run, form, out, **options):
    return chainsdask.export(run, form, out, quiet=True, **options)


def test_names_are_the_last_column_of_each_table(run, tmp_path):
    columns = ["source", "frame", "instance", "label", "x", "y", "width", "height", "score"]
    rows = rows_of(run / "detections.csv")
    assert (list(rows[0]), rows[3]["individual"]) == ([*columns, "individual"], "'=male/2")
    table = pd.read_parquet(exported(run, "parquet", tmp_path)[0])
    assert list(table) == [*columns, "time", "individual"] == list(rows_of(exported(run, "csv", tmp_path)[0])[0])
    assert table["individual"].tolist() == [NAMES[instance] for instance in table["instance"]]


def test_sleap_opens_the_video_the_skeleton_and_the_tracks(run, tmp_path):
    (path,) = exported(run, "slp", tmp_path)
    labels = sleap.load_slp(str(path))
    assert (labels.skeleton.node_names, labels.skeleton.edge_names) == (PARTS, SKELETON)
    assert tuple(track.name for track in labels.tracks) == NAMES
    np.testing.assert_array_equal(labels.numpy(), POSES)
    assert [frame.frame_idx for frame in labels] == [*range(20), *range(40, 50)]
    assert number_shown(labels[-1].image) == 49
    instance = labels[5].predicted_instances[0]
    assert instance.points["visible"].tolist() == [True, True, False]
    assert (instance.score, instance.points["score"][0]) == pytest.approx((0.6, 0.9))


def test_sleap_opens_several_videos_and_gives_ranks_no_tracks(video, tmp_path):
    videos = {video: pose_frames(POSES), tmp_path / "gone.avi": {7: pose_frames(POSES)[7]}}
    run = KnownRun(linked=False).write(tmp_path / "run", videos)
    labels = sleap.load_slp(str(exported(run, "slp", tmp_path / "all.slp")[0]))
    assert (labels.tracks, {one.filename for one in labels.videos}) == ([], set(map(str, videos)))
    (frame,) = (frame for frame in labels if frame.video.filename.endswith("gone.avi"))
    assert (frame.frame_idx, frame.numpy().tolist()) == (7, POSES[7].tolist())


def test_sleap_opens_still_images(tmp_path):
    pictures = unpacked(tmp_path) / "pictures/crowd.json"
    run = chainsdask.detect(pictures.parents[1] / "models/star", pictures, tmp_path / "run", reference=pictures)
    labels = sleap.load_slp(str(exported(run, "slp", tmp_path / "stills.slp")[0]))
    table = run.table().dropna(subset="x")
    assert [frame.video.filename[frame.frame_idx] for frame in labels] == table["source"].unique().tolist()
    np.testing.assert_allclose(np.vstack([one.numpy() for frame in labels for one in frame]), table[["x", "y"]])
    assert labels[0].image.ndim == 3
    for form, options in (("nwb", {}), ("csv", {"smooth": True}), ("dlc", {"scorer": SCORER})):
        with pytest.raises(UsageError, match="is for videos, and this is a still image"):
            exported(run, form, tmp_path / "out", **options)


def test_proofread_predictions_are_labels_only_when_asked(run, video, tmp_path):
    (path,) = exported(run, "slp", tmp_path)
    with pytest.raises(UsageError, match=r"only a model's predictions.*--proofread all"):
        read_labels([path])
    project = sleap.load_slp(str(path))
    wrong = project[3].instances[0]
    mended = sleap.Instance.from_numpy(wrong.numpy() + 2, project.skeleton, track=wrong.track, from_predicted=wrong)
    project[3].instances.append(mended)
    sleap.save_slp(project, str(path), verbose=False)

    assert [len(instances) for instances in read_labels([path]).frames.values()] == [1]
    edited = read_labels([path], proofread="edited")
    assert (list(edited.frames), tuple(edited.individuals)) == ([(str(video), 3)], NAMES)
    np.testing.assert_array_equal([one.points for one in edited.instances()], [POSES[3, 0] + 2, POSES[3, 1]])
    everything = read_labels([path], proofread="all")
    assert len(list(everything.instances())) == np.isfinite(POSES).any((2, 3)).sum()
    assert everything.skeleton == SKELETON
    with pytest.raises(UsageError, match="it holds labels, so it is never replaced"):
        exported(run, "slp", path, overwrite=True)
    with pytest.raises(UsageError, match="--proofread is for"):
        read_labels([run / "detections.csv"], proofread="all")


def test_nwb_has_each_individual_s_series_in_seconds(run, video, tmp_path):
    (path,) = exported(run, "nwb", tmp_path)
    assert pynwb.validate(path=path) == []
    with pynwb.NWBHDF5IO(path, load_namespaces=True) as reader:
        behaviour = reader.read().processing["behavior"]
        for instance, name in enumerate(["female", "=male_2"]):
            poses = behaviour[name]
            assert (poses.nodes[:].tolist(), poses.edges[:].tolist()) == (PARTS, [[0, 1], [1, 2]])
            assert poses.source_video.external_file[0] == str(video)
            for label, part in enumerate(PARTS):
                true = POSES[:, instance, label]
                np.testing.assert_array_equal(poses[part].data, true)
                np.testing.assert_allclose(poses[part].confidence, 0.9 * np.isfinite(true[:, 0]))
                np.testing.assert_allclose(poses[part].timestamps, np.arange(50) / 25)


def test_nwb_of_a_lone_animal_in_some_frames(tmp_path):
    frames = dict(list(enumerate(pose_frames(POSES[:, :1])))[3::4])
    run = KnownRun(linked=False, several=False).write(tmp_path / "run", {tmp_path / "mouse.mp4": frames})
    with pynwb.NWBHDF5IO(exported(run, "nwb", tmp_path / "mouse.nwb")[0], load_namespaces=True) as reader:
        head = reader.read().processing["behavior"]["PoseEstimation"]["head"]
        np.testing.assert_array_equal(head.data, POSES[3::4, 0, 0])
        np.testing.assert_allclose(head.timestamps, np.arange(3, 50, 4) / 25)


def test_deeplabcut_s_own_names(run, tmp_path):
    paths = exported(run, "dlc", tmp_path, scorer=SCORER)
    assert [path.name for path in paths] == [f"flies #1{SCORER}{end}" for end in ("_el.csv", "_el.h5", "_meta.pickle")]
    table = pd.read_hdf(paths[1], "df_with_missing")
    assert tuple(table.columns.unique("individuals")) == NAMES
    np.testing.assert_array_equal(table[SCORER].to_numpy().reshape(50, 2, 3, 3)[..., :2], POSES)
    metadata = pickle.loads(paths[2].read_bytes())["data"]
    assert (metadata["cropping"], metadata["cropping_parameters"], metadata["fps"]) == (False, [0, 320, 0, 240], 25)
    assert exported(run, "dlc", tmp_path, scorer=SCORER, smooth=True)[1].name.endswith("_el_filtered.h5")


def test_a_smoothed_export_bridges_only_the_short_gaps(run, tmp_path):
    expected = walking_poses(50, 2)
    expected[18:45, 0] = expected[20:40, 1] = np.nan
    labels = sleap.load_slp(str(exported(run, "slp", tmp_path, smooth=True)[0]))
    np.testing.assert_allclose(labels.numpy(), expected, atol=1e-3)


def test_smoothed_boxes_keep_what_bridges_a_gap(tmp_path):
    found = np.concatenate([walking_poses(30, 1)[:, :, 0], np.full((30, 1, 2), 20)], -1)
    found[10:12] = np.nan
    run = KnownRun("objects").write(tmp_path / "run", {tmp_path / "a.mp4": box_frames(found)})
    lines = np.loadtxt(exported(run, "mot", tmp_path / "a.txt", smooth=True)[0], delimiter=",")
    np.testing.assert_allclose(lines[:, 2], 61 + np.arange(30))


@pytest.mark.parametrize(
    ("kind", "form", "out", "options", "message"),
    [
        (KnownRun(linked=False), "nwb", "out", {}, "not linked over time"),
        (KnownRun(linked=False), "csv", "out", {"smooth": True}, "not linked over time"),
        (KnownRun(linked=False, several=False), "csv", "all.csv", {"smooth": True}, "not linked over time"),
        (KnownRun("objects"), "slp", "out", {}, "cannot hold objects"),
        (KnownRun(), "nwb", "all.nwb", {}, "a file for each of the 2 sources"),
        (KnownRun(), "dlc", "out", {"scorer": SCORER}, "could not tell its files from"),
        (KnownRun(), "dlc", "a.h5", {"scorer": SCORER}, "give --out a folder"),
        (KnownRun(), "dlc", "out", {"scorer": "/../up"}, "expected a name such as"),
        (KnownRun(), "slp", "out", {"scorer": SCORER}, "has no scorer"),
    ],
)
def test_an_export_that_would_mislead_is_refused(tmp_path, kind, form, out, options, message):
    frames = pose_frames(POSES[:3]) if kind.finds == "parts" else box_frames(np.ones((3, 2, 4)))
    run = kind.write(tmp_path / "run", {tmp_path / day / "a.mp4": frames for day in ("mon", "tue")})
    with pytest.raises(UsageError, match=message):
        exported(run, form, tmp_path / out, **options)
    assert not (tmp_path / out).exists()


def test_frames_with_no_times_are_not_given_any(tmp_path, monkeypatch):
    monkeypatch.setattr(known_runs, "FRAMES_A_SECOND", np.nan)
    run = KnownRun().write(tmp_path / "run", {tmp_path / "stack.tif": pose_frames(POSES[:3])})
    for form, options in (("nwb", {}), ("csv", {"smooth": True})):
        with pytest.raises(UsageError, match=r"stack\.tif: it does not say when its frames were taken"):
            exported(run, form, tmp_path / "out", **options)
