"""Small label files, and ways to write and look at them."""

import json

import av
import numpy as np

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
LABELME = json.dumps(
    {
        "shapes": [
            {"label": "nose", "points": [[1, 2]], "shape_type": "point", "group_id": 1},
            {"label": "cat", "points": [[0, 0], [9, 9]], "shape_type": "rectangle"},
        ],
        "imagePath": "img0.png",
        "imageWidth": 100,
        "imageHeight": 50,
    }
)
LABEL_STUDIO = json.dumps(
    [
        {
            "data": {"image": "img0.png"},
            "annotations": [
                {
                    "result": [
                        {
                            "type": "rectanglelabels",
                            "original_width": 100,
                            "original_height": 50,
                            "value": {"x": 10, "y": 40, "width": 40, "height": 40, "rectanglelabels": ["cat"]},
                        }
                    ]
                }
            ],
        }
    ]
)
CVAT = """<annotations><image id="0" name="img0.png" width="100" height="50">
<box label="cat" xtl="10" ytl="20" xbr="50" ybr="40"/><points label="nose" points="11,22"/></image></annotations>"""
CVAT_TRACKS = """<annotations><meta><task><start_frame>0</start_frame><stop_frame>3</stop_frame>
<source>clip.mp4</source><original_size><width>100</width><height>50</height></original_size></task></meta>
<track id="7" label="cat"><box frame="0" outside="0" xtl="10" ytl="20" xbr="50" ybr="40"/>
<box frame="1" outside="0" keyframe="0" xtl="12" ytl="20" xbr="52" ybr="40"/>
<box frame="2" outside="1" xtl="12" ytl="20" xbr="52" ybr="40"/></track></annotations>"""


def write(path, content):
    """Text as it is, and anything else as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def write_images(folder, *names, size=(100, 50)):
    """Gives their frames."""
    return [Frame(str(save_image(folder / name, np.zeros(size[::-1], np.uint8)))) for name in names]


def write_clip(path, length, size=(100, 50)):
    """Gives its frames, whose grey level is 20 times their number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", rate=30)
        stream.codec_context.width, stream.codec_context.height = size
        for number in range(length):
            pixels = np.full((*size[::-1], 3), 20 * number, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return [Frame(str(path), number) for number in range(length)]


def read_text(folder, content, name="CollectedData_me.csv"):
    return read_labels([write(folder / name, content)])


def points_of(labels, frame):
    """Each instance's visible points, by part."""
    return [
        {part: tuple(point) for part, point in zip(labels.parts, one.points.tolist()) if not np.isnan(point).any()}
        for one in labels.frames[frame]
    ]


def boxes_of(labels, frame):
    return [(one.name, *np.round(one.box, 6).tolist()) for one in labels.frames[frame]]


def assert_clean(labels, folder):
    assert labels.parts == ["nose", "tail"]
    assert labels.unlabelled == [Frame(str(folder / "img2.png"))]
    found = {frame.source: [one.points for one in some] for frame, some in labels.frames.items()}
    np.testing.assert_equal(found, {str(folder / name): np.array(poses) for name, poses in POSES.items()})
