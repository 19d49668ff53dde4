import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from tests.io.labels.samples import (
    COCO,
    CVAT,
    CVAT_TRACKS,
    DLC,
    LABEL_STUDIO,
    LABELME,
    MOT,
    PLAIN,
    VOC,
    assert_clean,
    read_text,
    write,
)
from tests.support import save_image


def test_box_formats_agree(tmp_path):
    for name in ("images/img0.png", "images/img1.png", "img1/1.png", "img1/2.png"):
        save_image(tmp_path / name, np.zeros((50, 100), np.uint8))
    files = {
        "annotations/img0.xml": VOC,
        "labels/img0.txt": "0 0.3 0.6 0.4 0.4\n",
        "data.yaml": "train: images\nnames: [cat]\n",
        "gt/gt.txt": MOT,
    }
    for name, text in (files | {"boxes.csv": "image,label,x,y,width,height\nimg0.png,cat,10,20,40,20\n"}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    read = {
        name: read_labels([tmp_path / name])
        for name in ("annotations", "data.yaml", "labels", "boxes.csv", "gt/gt.txt")
    }
    for name, labels in read.items():
        frame, (one,) = next(iter(labels.frames.items()))
        assert one.box == pytest.approx((10, 20, 40, 20)), name
        assert frame.source == str(tmp_path / ("img1/1.png" if "gt" in name else "images/img0.png"))
        assert (one.name, one.difficult, one.identity) == (
            ("person", False, 7) if "gt" in name else ("cat", name == "annotations", None)
        )
    assert read["data.yaml"].frames[Frame(str(tmp_path / "images/img1.png"))] == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", DLC.replace("30", "thirty"), "line 4: expected a number, found 'thirty'"),
        ("a.csv", DLC.replace("30,40", "30,"), "line 4: tail has only one of x and y"),
        ("a.csv", DLC.replace("30", '"1,030"'), "line 4: the comma in '1,030' could mark decimals or thousands"),
        ("a.csv", DLC.replace("2.25", "2,25"), "line 4: 6 cells, where the header has 5"),
        ("a.csv", DLC.replace("img1", "img0"), "line 5: .* labelled twice"),
        ("a.csv", PLAIN.replace("tail,30", "nose,30"), "line 3: a second nose"),
        ("a.csv", PLAIN.replace(",y", ",z"), "line 1: no column is called y"),
        ("a.csv", DLC.replace("bodyparts", "parts"), "rows that start with bodyparts"),
        ("a.csv", "a,b\n1,2\n", "not labels in a known form"),
        ("a.json", COCO[:-9], "not COCO JSON"),
        ("a.json", '{"images": [{"id": 1}]}', r"file_name.*images\[0\]"),
        ("a.json", '{"x":' + "[" * 200_000, "nested too deeply"),
        ("a.json", '[{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]', "only a model's predictions"),
        ("a.json", '[{"data": {"image": "a.png"}, "predictions": [{}]}]', "only a model's predictions"),
        ("a.json", '[{"data": {"image": "a.png"}, "annotations": []}]', "nothing is labelled there yet"),
        ("a.csv", "bodyparts,a,a,a\ncoords,x,y,likelihood\n0,1,2,0.5\n", "only a model's predictions"),
        ("a.txt", "n/a" + MOT[1:], "line 1: expected frame"),
        ("a.h5", "words", "not a readable DeepLabCut table"),
        ("a.xml", "<annotations><meta/></annotations>", "nothing is labelled there yet"),
        ("a.xml", CVAT.replace('"11,22"', '"11"'), "needs points as x,y"),
        ("a.xml", VOC.replace("<xmin>11", "<xmin>"), "four corners"),
        (
            "a.xml",
            "<!DOCTYPE a [<!ENTITY a0 'x'>"
            + "".join(f"<!ENTITY a{i + 1} '{f'&a{i};' * 10}'>" for i in range(10))
            + "]><a>&a10;</a>",
            "XML",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_labels_name_the_file_and_the_cause(folder, name, text, message):
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read_text(folder, text, name)


def test_a_folder_stands_for_its_only_label_file(folder):
    project = folder.parent.parent
    write(project / "annotations/train.json", COCO)
    assert_clean(read_labels([project]), folder)
    write(project / "annotations/test.json", COCO)
    with pytest.raises(UsageError, match=r"2 label files, such as annotations/test\.json"):
        read_labels([project])


SAMPLES = {
    "d.csv": DLC,
    "p.csv": PLAIN,
    "c.json": COCO,
    "v.xml": VOC,
    "m.txt": MOT,
    "lm.json": LABELME,
    "ls.json": LABEL_STUDIO,
    "images.xml": CVAT,
    "tracks.xml": CVAT_TRACKS,
    "config.yaml": "scorer: me\nskeleton: [[a, b]]\nvideo_sets: {v.mp4: {crop: '1, 9, 2, 9'}}\n",
    "y.yaml": "train: .\nnames: [a]\nkpt_shape: [1, 2]\nkpt_names: {0: [n]}\n",
}
SPLICES = st.sampled_from(
    [
        "",
        ",",
        ";",
        '"',
        "\n",
        "\0",
        "-",
        "1e999",
        "nan",
        "null",
        "[",
        "{",
        ":",
        "0",
        "9" * 400,
        "x",
        "/",
        "\r",
        " ",
        "\u00b2",
    ]
)


@pytest.mark.parametrize("name", SAMPLES)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), SPLICES), min_size=1, max_size=3))
def test_mangled_files_are_read_or_refused_and_never_crash(folder, name, edits):
    text = SAMPLES[name]
    for place, length, splice in edits:
        text = text[: int(place * len(text))] + splice + text[int(place * len(text)) + length :]
    with contextlib.suppress(UsageError):
        labels = read_text(folder, text, name)
        for one in (one for some in labels.frames.values() for one in some):
            assert one.box is None or np.isfinite(one.box).all()
            assert one.points is None or (one.points.shape == (len(labels.parts), 2) and not np.isinf(one.points).any())
