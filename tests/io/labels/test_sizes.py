import struct

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from tests.io.labels.samples import (
    CVAT,
    CVAT_TRACKS,
    LABEL_STUDIO,
    LABELME,
    MOT,
    VOC,
    read_text,
    write,
    write_clip,
    write_images,
)


def coco_file(name, point, size=(100, 50)):
    x, y = point
    return {
        "images": [{"id": 1, "file_name": name, "width": size[0], "height": size[1]}],
        "categories": [{"id": 1, "name": "cat", "keypoints": ["nose"]}],
        "annotations": [{"image_id": 1, "keypoints": [x, y, 2], "bbox": [x, y, 1, 1], "area": 1}],
    }


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_turn_with_their_image(tmp_path, orientation):
    picture = Image.new("L", (100, 50))
    picture.putpixel((80, 10), 255)
    exif = Image.Exif()
    exif[274] = orientation
    picture.save(tmp_path / "a.png", exif=exif)
    with Image.open(tmp_path / "a.png") as saved:
        ((y, x),) = np.argwhere(ImageOps.exif_transpose(saved))
    labels = read_text(tmp_path, coco_file("a.png", (80, 10)), "a.json")
    (instance,) = labels.instances()
    assert instance.points[0] == pytest.approx((x, y))
    assert instance.box == pytest.approx((x, y, 1, 1))
    assert "turned" in labels.notes[0]

    # A tool may show the picture upright, and yet record the size in its header.
    upright = read_text(tmp_path, coco_file("a.png", (10, 80)), "a.json")
    assert next(upright.instances()).points.tolist() == [[10, 80]]
    with pytest.raises(UsageError, match="is 50 x 100 pixels, but its labels say 100 x 50"):
        read_text(tmp_path, coco_file("a.png", (10, 10)), "a.json")


@pytest.mark.parametrize(
    ("actual", "point", "expected"),
    [
        ((300, 150), (80, 10), (241, 31)),
        ((50, 25), (80.5, 10.5), (40, 5)),
        ((300, 150), (280, 10), (280, 10)),
        ((101, 50), (80, 10), (80, 10)),
    ],
    ids=["enlarged", "shrunk", "wrongly stated", "rounded"],
)
def test_labels_are_resized_with_their_image(tmp_path, actual, point, expected):
    write_images(tmp_path, "a.png", size=actual)
    (instance,) = read_text(tmp_path, coco_file("a.png", point), "a.json").instances()
    assert instance.points[0] == pytest.approx(expected)
    assert instance.area == pytest.approx(np.prod(instance.box[2:]))


@pytest.mark.parametrize("actual", [(50, 100), (100, 100), (80, 40)])
def test_a_doubtful_change_is_refused_with_both_sizes(tmp_path, actual):
    write_images(tmp_path, "a.png", size=actual)
    with pytest.raises(UsageError, match=f"is {actual[0]} x {actual[1]} pixels, but its labels say 100 x 50"):
        read_text(tmp_path, coco_file("a.png", (10, 10)), "a.json")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("img0.xml", VOC.replace("<object>", "<size><width>100</width><height>50</height></size><object>")),
        ("a.xml", CVAT),
        ("a.xml", CVAT_TRACKS),
        ("a.json", LABEL_STUDIO),
        ("img0.json", LABELME.replace("[[0, 0], [9, 9]]", "[[10, 20], [50, 40]]")),
        ("gt.txt", MOT),
    ],
    ids=["VOC", "CVAT", "CVAT video", "Label Studio", "LabelMe", "MOT"],
)
def test_every_format_that_states_a_size(tmp_path, name, text):
    write_images(tmp_path, "img0.png", size=(200, 100))
    write_clip(tmp_path / "clip.mp4", 4, size=(200, 100))
    write(tmp_path / "seqinfo.ini", "[Sequence]\nimWidth=100\nimHeight=50\n")
    labels = read_text(tmp_path, text, name)
    assert next(one.box for one in labels.instances() if one.box) == pytest.approx((20, 40, 80, 40))
    assert "is 200 x 100 pixels, but its labels say 100 x 50" in labels.notes[-1]


def test_labels_turn_with_their_video(tmp_path):
    pixels = np.zeros((50, 100, 3), np.uint8)
    pixels[8:13, 78:83] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("mpeg4", rate=30, width=100, height=50)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(pixels)), *stream.encode()])
    # The matrix of the track's header comes after that of the movie's, and is the one that phones set.
    level = struct.pack(">5i", 1 << 16, 0, 0, 0, 1 << 16)
    before, track = (tmp_path / "a.mp4").read_bytes().split(b"tkhd")
    turned = track.replace(level, struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0), 1)
    (tmp_path / "a.mp4").write_bytes(before + b"tkhd" + turned)
    labels = read_text(tmp_path, coco_file("a.mp4", (80, 10)), "a.json")
    ((frame, (instance,)),) = labels.frames.items()
    assert instance.points[0, ::-1] == pytest.approx(np.argwhere(read_frame(frame)[..., 0] > 128).mean(0))
    assert "turned" in labels.notes[0]


def test_an_unreadable_source_keeps_its_labels(tmp_path):
    for name in ("a.mp4", "a.png"):
        write(tmp_path / name, "damaged")
        assert next(read_text(tmp_path, coco_file(name, (80, 10)), "a.json").instances()).points.tolist() == [[80, 10]]


def with_exif_after_the_pixels(path, picture):
    exif = Image.Exif()
    exif[274] = 6
    picture.save(path, exif=exif)
    raw = path.read_bytes()
    start, end, last = (raw.index(kind) - 4 for kind in (b"eXIf", b"IDAT", b"IEND"))
    path.write_bytes(raw[:start] + raw[end:last] + raw[start:end] + raw[last:])


def with_orientation_in_xmp(path, picture):
    picture.save(path, xmp=b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>')


@pytest.mark.parametrize(("name", "save"), [("a.png", with_exif_after_the_pixels), ("a.jpg", with_orientation_in_xmp)])
def test_labels_are_placed_on_the_picture_as_it_is_decoded(tmp_path, name, save):
    save(tmp_path / name, Image.new("L", (100, 50)))
    height, width, _ = read_frame(Frame(str(tmp_path / name))).shape
    write(tmp_path / "a.txt", "0 0.5 0.5 1 1\n")
    assert next(read_labels([tmp_path]).instances()).box == (0, 0, width, height)
    assert read_text(tmp_path, coco_file(name, (10, 10), (width, height)), "a.json").notes == []
