import contextlib
import json
import os
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.core.errors import UsageError
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from tests.support import save_image

DLC = """scorer,me,me,me,me
bodyparts,nose,nose,tail,tail
coords,x,y,x,y
labeled-data/v/img0.png,1.5,2.25,30,40
labeled-data/v/img1.png,5.5,6,,
labeled-data/v/img2.png,,,,
"""
POSES = {"img0.png": [[[1.5, 2.25], [30, 40]]], "img1.png": [[[5.5, 6], [np.nan, np.nan]]]}
PLAIN = """image,label,x,y
img0.png,nose,1.5,2.25
img0.png,tail,30,40
img1.png,nose,5.5,6
img1.png,tail,,
img2.png,nose,,
"""
VOC = """<annotation><filename>old-name.png</filename><path>C:\\gone\\img0.png</path>
<object><name>cat</name>
<difficult>1</difficult>
<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>40</ymax></bndbox></object></annotation>"""
MOT = "1,7,11,21,40,20,1,-1,-1,-1\n2,7,12,21,40,20,1,-1,-1,-1\n"
COCO = json.dumps(
    {
        "images": [{"id": i, "file_name": f"/old/home/labeled-data/v/img{i}.png"} for i in range(3)],
        "categories": [{"id": 1, "name": "mouse", "keypoints": ["nose", "tail"]}],
        "annotations": [
            {"image_id": i, "category_id": 1, "keypoints": points}
            for i, points in enumerate(([1.5, 2.25, 2, 30, 40, 1], [5.5, 6, 2, 0, 0, 0], [0] * 6))
        ],
    }
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "labeled-data/v"
    for i in range(3):
        save_image(folder / f"img{i}.png", np.zeros((50, 100), np.uint8))
    return folder


def read_text(folder, text, name="CollectedData_me.csv"):
    (folder / name).write_bytes(text.encode())
    return read_labels([folder / name])


def assert_clean(labels, folder):
    assert labels.parts == ["nose", "tail"]
    assert labels.unlabelled == [Frame(str(folder / "img2.png"))]
    found = {frame.source: [one.points for one in some] for frame, some in labels.frames.items()}
    np.testing.assert_equal(found, {str(folder / name): np.array(poses) for name, poses in POSES.items()})


SAVED_AS = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
    "tabs": lambda text: text.replace(",", "\t"),
    "german": lambda text: "sep=;\n" + re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "quoted decimal commas": lambda text: re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', text),
    "title and empty rows": lambda text: "Mice, 2026\n\n" + text.replace("\n", "\n,,,,\n\n"),
    "spaces": lambda text: text.replace(",", " , "),
    "capitals": lambda text: re.sub(
        r"\b(scorer|bodyparts|coords|image|label|x|y)\b", lambda word: word[0].upper(), text
    ),
    "empty columns": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "short rows and NaN": lambda text: text.replace(",,\n", "\n", 1).replace(",,\n", ",NaN,nan\n"),
}


@pytest.mark.parametrize("text", [DLC, PLAIN], ids=["deeplabcut", "plain"])
@pytest.mark.parametrize("way", SAVED_AS)
def test_tables_as_people_save_them(folder, text, way):
    assert_clean(read_text(folder, SAVED_AS[way](text)), folder)


def test_deeplabcut_paths_in_three_columns_and_a_whole_project(folder):
    assert_clean(read_text(folder, re.sub(r"(?m)^(scorer|bodyparts|coords)", r"\1,,", DLC).replace("/", ",")), folder)
    project = folder.parent.parent
    (project / "config.yaml").write_text("project_path: /stale\nbodyparts: [old]\n")
    (folder.parent / "unlabelled").mkdir()
    for path in (project, project / "config.yaml", folder):
        assert_clean(read_labels([path]), folder)


def test_a_name_typed_in_two_ways_is_one_part(folder):
    labels = read_text(folder, PLAIN.replace("img1.png,nose", "img1.png,Nose."))
    assert_clean(labels, folder)
    assert "'Nose.' is read as 'nose'" in labels.notes[0]


def test_deeplabcut_individuals(folder):
    text = "individuals,a,a,b,b,single,single\nbodyparts,nose,nose,nose,nose,cup,cup\ncoords,x,y,x,y,x,y\n"
    labels = read_text(folder, text + "img0.png,1,2,3,4,9,9\nimg1.png,,,5,6,9,9\n")
    assert [[one.points.tolist() for one in some] for some in labels.frames.values()] == [
        [[[1, 2]], [[3, 4]]],
        [[[5, 6]]],
    ]
    assert "unique body parts" in labels.notes[0]


def test_a_moved_coco_project(folder):
    assert_clean(read_text(folder.parent.parent, COCO, "labels.json"), folder)


def test_stale_paths_that_end_alike_are_not_one_image(folder):
    labels = read_text(folder, "image,label,x,y\n/a/img0.png,nose,1,2\n/b/img0.png,nose,3,4\n")
    assert [frame.source for frame in labels.frames] == [str(folder / "img0.png"), "/b/img0.png"]


def test_files_merge_by_part_name(folder):
    (folder / "other.csv").write_text("image,label,x,y\nimg2.png,tail,7,8\nimg2.png,ear,1,1\n")
    read_text(folder, DLC + DLC.splitlines()[3])
    labels = read_labels([folder / "CollectedData_me.csv", folder / "other.csv"])
    np.testing.assert_equal(labels.frames[Frame(str(folder / "img2.png"))][0].points, [[np.nan] * 2, [7, 8], [1, 1]])
    assert not labels.unlabelled
    assert "line 7" in labels.notes[0]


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


def test_sleap(folder, tmp_path):
    sleap = pytest.importorskip("sleap_io")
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


def test_an_oversized_or_non_utf8_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(DLC.encode("utf-16"))
    with pytest.raises(UsageError, match="not UTF-8"):
        read_labels([tmp_path / "a.csv"])
    os.truncate(tmp_path / "a.csv", 1 << 34)
    with pytest.raises(UsageError, match="limit of 512 MB"):
        read_labels([tmp_path / "a.csv"])


SAMPLES = {
    "d.csv": DLC,
    "p.csv": PLAIN,
    "c.json": COCO,
    "v.xml": VOC,
    "m.txt": MOT,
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
