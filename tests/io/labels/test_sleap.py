import numpy as np
import pytest

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from chainsdask.io.sleap_packages import read_embedded
from tests.io.labels.samples import POSES, assert_clean, points_of, write_clip

sleap = pytest.importorskip("sleap_io")


def pose(skeleton, *points, **fields):
    return sleap.Instance.from_numpy(np.array(points, float), skeleton, **fields)


def saved(path, frames, embed=False, **fields):
    sleap.save_slp(sleap.Labels(frames, **fields), str(path), embed=embed, verbose=False)
    return path


def test_a_list_of_images(folder, tmp_path):
    skeleton = sleap.Skeleton(["nose", "tail"])
    video = sleap.load_video([str(folder / name) for name in POSES])
    frames = [
        sleap.LabeledFrame(video, i, [sleap.Instance.from_numpy(np.array(pose[0]), skeleton)])
        for i, pose in enumerate(POSES.values())
    ]
    sleap.save_slp(sleap.Labels(frames), str(tmp_path / "labels.slp"))
    labels = read_labels([tmp_path / "labels.slp"])
    labels.unlabelled.append(Frame(str(folder / "img2.png")))
    assert_clean(labels, folder)


def test_a_moved_project_with_tracks_a_negative_frame_and_a_spare_skeleton(tmp_path):
    write_clip(tmp_path / "old/clip.mp4", 4)
    video = sleap.load_video(str(tmp_path / "old/clip.mp4"))
    skeleton = sleap.Skeleton(["port", "star"], edges=[("port", "star")], symmetries=[("port", "star")])
    predicted = sleap.PredictedInstance.from_numpy(np.ones((2, 2)), skeleton, score=1.0, track=sleap.Track("track_9"))
    labelled = [
        sleap.LabeledFrame(video, 0, [pose(skeleton, (1, 2), (3, 4), track=sleap.Track("Ada"))]),
        sleap.LabeledFrame(video, 1, [predicted]),
        sleap.LabeledFrame(video, 2, is_negative=True),
        sleap.LabeledFrame(video, 3),
    ]
    path = saved(tmp_path / "a.slp", labelled, skeletons=[sleap.Skeleton(["old"]), skeleton])
    (tmp_path / "old").rename(tmp_path / "videos")
    labels = read_labels([path])
    first, negative = (Frame(str(tmp_path / "videos/clip.mp4"), number) for number in (0, 2))
    assert list(labels.frames) == [first, negative]
    assert points_of(labels, first) == [{"port": (1, 2), "star": (3, 4)}]
    assert labels.frames[negative] == []
    assert labels.pairs == labels.skeleton == [("port", "star")]
    assert labels.individuals == ["Ada"]
    assert labels.frames[first][0].identity == 0

    with pytest.raises(UsageError, match="only a model's predictions"):
        read_labels([saved(path, labelled[1:2])])
    with pytest.raises(UsageError, match="nothing is labelled there yet"):
        read_labels([saved(path, labelled[3:])])


@pytest.mark.parametrize("embed", [False, "user"])
def test_labels_in_crops_go_to_the_whole_frame(tmp_path, embed):
    write_clip(tmp_path / "clip.mp4", 2)
    video = sleap.load_video(str(tmp_path / "clip.mp4"))
    skeleton = sleap.Skeleton(["nose"])
    crops = [video.crop((10, 6, 50, 46)), video.crop((50, 0, 90, 40))]
    path = saved(tmp_path / "a.slp", [sleap.LabeledFrame(crop, 1, [pose(skeleton, (1, 2))]) for crop in crops], embed)
    labels = read_labels([path])
    assert [one.points.tolist() for one in labels.instances()] == [[[11, 8]], [[51, 2]]]
    assert len(labels.frames) == 1


def test_a_packages_frames_are_its_own(tmp_path):
    skeleton = sleap.Skeleton(["nose"])
    labelled = []
    for name, numbers in {"a.mp4": (5, 2), "b.mp4": (7,)}.items():
        write_clip(tmp_path / name, 8)
        video = sleap.load_video(str(tmp_path / name))
        labelled += [sleap.LabeledFrame(video, number, [pose(skeleton, (number, 1))]) for number in numbers]
    package = saved(tmp_path / "a.pkg.slp", labelled, embed="user").rename(tmp_path / "renamed.slp")
    labels = read_labels([package])
    assert sorted(labels.frames) == [Frame(str(package), number) for number in range(3)]
    for frame, (instance,) in labels.frames.items():
        (pixels,) = read_embedded(frame.source, [frame.number])
        assert round(pixels.mean() / 20) == instance.points[0, 0]


def test_a_video_that_was_enlarged(tmp_path):
    write_clip(tmp_path / "clip.mp4", 2)
    video = sleap.load_video(str(tmp_path / "clip.mp4"))
    path = saved(tmp_path / "a.slp", [sleap.LabeledFrame(video, 1, [pose(sleap.Skeleton(["nose"]), (1, 2))])])
    write_clip(tmp_path / "clip.mp4", 2, size=(300, 150))
    assert next(read_labels([path]).instances()).points[0] == pytest.approx((4, 7))
