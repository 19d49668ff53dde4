import pytest

from chainsdask.io.labels import read_labels
from tests.io.labels.samples import CVAT_TRACKS, boxes_of, points_of, read_text, write, write_clip, write_images

META = """<meta><task><labels><label><name>mouse</name>
<svg>&lt;line data-node-from="1" data-node-to="2"&gt;&lt;/line&gt;
&lt;circle data-node-id="1" data-label-name="nose"&gt;
&lt;circle data-node-id="2" data-label-name="tail"&gt;</svg></label>
<label><name>nose</name></label><label><name>tail</name></label></labels></task></meta>"""


def skeleton(x, frame=""):
    return f"""<skeleton label="mouse" {frame}><points label="tail" outside="{int(x > 5)}" points="{x},4"/>
    <points label="nose" occluded="1" points="{x},2"/></skeleton>"""


def test_skeletons_on_images(tmp_path):
    frame, blank = write_images(tmp_path / "images/Train", "a.png", "b.png")
    images = (
        f'<image name="a.png" subset="Train">{skeleton(1)}{skeleton(9)}</image><image name="b.png" subset="Train"/>'
    )
    write(tmp_path / "annotations.xml", f"<annotations>{META}{images}</annotations>")
    labels = read_labels([tmp_path])
    assert labels.parts == ["nose", "tail"]
    assert labels.classes == ["mouse"]
    assert labels.skeleton == [("nose", "tail")]
    assert points_of(labels, frame) == [{"nose": (1, 2), "tail": (1, 4)}, {"nose": (9, 2)}]
    assert labels.unlabelled == [blank]


def test_boxes_on_images(tmp_path):
    frame, blank = write_images(tmp_path, "a.png", "b.png")
    shapes = """<box label="a" xtl="10" ytl="20" xbr="50" ybr="40" rotation="90"/><tag label="blurred"/>
    <polygon label="b" points="1,2;9,3;5,8"/><ellipse label="c" cx="20" cy="20" rx="5" ry="2"/>"""
    labels = read_text(
        tmp_path, f'<annotations><image name="a.png">{shapes}</image><image name="b.png"/></annotations>', "a.xml"
    )
    assert boxes_of(labels, frame) == [("a", 20, 10, 20, 40), ("b", 1, 2, 8, 6), ("c", 15, 18, 10, 4)]
    assert labels.frames[blank] == []


@pytest.mark.parametrize("has_video", [True, False])
def test_tracks_of_boxes(tmp_path, has_video):
    if has_video:
        frames = write_clip(tmp_path / "clip.mp4", 4)
    else:
        frames = write_images(tmp_path / "images", *(f"frame_{number:06d}.PNG" for number in range(4)))
    labels = read_text(tmp_path, CVAT_TRACKS, "annotations.xml")
    assert [boxes_of(labels, frame) for frame in frames] == [
        [("cat", 10, 20, 40, 20)],
        [("cat", 12, 20, 40, 20)],
        [],
        [],
    ]
    assert [one.identity for one in labels.instances()] == [7, 7]


def test_tracks_of_skeletons_and_of_grouped_points(tmp_path):
    frames = write_clip(tmp_path / "clip.mp4", 4)
    pose = skeleton(1, 'frame="2"')
    tracks = f"""<track id="3" label="mouse">{pose}</track>
    <track id="4" label="nose" group_id="8"><points frame="2" points="5,6"/></track>
    <track id="5" label="tail" group_id="8"><points frame="2" points="7,8"/></track>"""
    labels = read_text(tmp_path, f"<annotations>{META}{tracks}</annotations>", "a.xml")
    assert list(labels.frames) == [frames[2]]
    assert points_of(labels, frames[2]) == [{"nose": (1, 2), "tail": (1, 4)}, {"nose": (5, 6), "tail": (7, 8)}]
    assert [one.identity for one in labels.instances()] == [3, 8]
