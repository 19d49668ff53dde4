"""Time detection on one core beside the peers, and every interface on small and large inputs."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import command, model_of, parser, row, table

from chainsdask import drawn
from chainsdask.io.frames import index_of, read_frame, read_frames
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.method import Scan
from chainsdask.pictorial.tracking.tracker import Settings, Tracker
from chainsdask.pipeline.clusters.tasks import call


@contextlib.contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    family = [0, *(child.pid for child in psutil.Process().children())]
    for pid in family:
        os.sched_setaffinity(pid, {min(cores)})
    yield
    for pid in family:
        os.sched_setaffinity(pid, cores)


def milliseconds(step, items):
    """The mean time of `step`, and of fetching the item, on one thread, after one to warm up."""

    def timed():
        remaining = iter(items)
        step(next(remaining))
        start = time.perf_counter()
        count = len([step(item) for item in remaining])
        return (time.perf_counter() - start) / count * 1e3

    return call(timed, ())


def peer(options, python, tool, frames, boxes=()):
    np.savez(options.work / "frames.npz", *frames, boxes=np.array(boxes))
    words = [python, Path(__file__).with_name("peers.py"), tool, options.work / "frames.npz"]
    return float(subprocess.run(words, capture_output=True, text=True, check=True).stdout.split()[-1])


def against_peers(options):
    data, faces = options.data, options.data / "youtube-pose/faces.json"
    mouse = model_of(options, "openfield", data / "openfield/train.json")
    people = model_of(options, "youtube-pose", data / "youtube-pose/train.json", reference=faces)
    finders = {
        name: model_of(options, f"pedestrians-{name}", data / "pedestrians/train.json", method=name)
        for name in ("hog", "dpm", "chains")
    }
    video, boxed = str(next(data.glob("openfield/videos/*.mp4"))), read_labels([faces]).frames
    shots = [
        (read_frame(frame), np.array([boxed[frame][0].box]))
        for frame in list(read_labels([data / "youtube-pose/test.json"]).frames)[::5]
    ]
    street = read_labels([data / "pedestrians/TUD-Campus/gt.txt"]).frames
    scenes, first = (
        [read_frame(frame) for frame in list(street)[:31]],
        np.array([one.box for one in next(iter(street.values()))]),
    )
    table("work", "ms a frame", "peer", "its ms", "our share")

    def compare(work, ours, name, theirs):
        row(work, ours, name, theirs, ours / theirs)

    with one_core():
        pose = peer(options, options.mediapipe, "mediapipe", [image for image, _ in shots])
        index = index_of(video)
        decoded = read_frames(video, index, range(index["count"]))
        compare(
            "parts, openfield video, with decoding",
            milliseconds(lambda one: mouse.rows(one.image, None, Scan()), decoded),
            "MediaPipe",
            pose,
        )
        compare(
            "parts from a given face, youtube-pose",
            milliseconds(lambda shot: people.rows(*shot, Scan()), shots),
            "MediaPipe",
            pose,
        )
        scan = peer(options, options.dlib, "fhog", scenes, first)
        for name, model in finders.items():
            # dlib starts from the image's own size, so the same pyramid starts where the window does.
            window = model.chosen.get("window") or 80
            like = Scan(1.2, 8 if name != "chains" else None, (window, 1e4))
            compare(
                f"{name}, 640 x 480, step 1.2, objects from {window} px",
                milliseconds(lambda image, m=model, s=like: m.rows(image, None, s), scenes),
                "dlib FHOG",
                scan,
            )
            compare(
                f"{name}, its own range, from {model.chosen['least_size']:.0f} px",
                milliseconds(lambda image, m=model: m.rows(image, None, Scan()), scenes),
                "dlib FHOG",
                scan,
            )
        tracker = Tracker.start(scenes[0], first, np.arange(len(first)), Settings())
        compare(
            f"tracker, {len(first)} objects",
            milliseconds(tracker.step, scenes[1:]),
            "CSRT",
            peer(options, options.dlib, "csrt", scenes, first),
        )


def interfaces(options):
    mouse, run = model_of(options, "openfield", options.data / "openfield/train.json"), options.work / "run"
    video, image = (
        next(options.data.glob("openfield/videos/*.mp4")),
        next(options.data.glob("openfield/labeled-data/*/*.png")),
    )
    frames = [one.image for one in read_frames(str(video), index_of(str(video)), range(100))]
    table("Python API, one core", "ms a frame")
    for width, height in ((320, 240), (640, 480), (1920, 1080)):
        sized = [
            cv2.copyMakeBorder(frame[:height, :width], 0, max(height - 480, 0), 0, max(width - 640, 0), cv2.BORDER_WRAP)
            for frame in frames
        ]
        row(f"predict, {width} x {height}", milliseconds(mouse.predict, sized))
    write_video(options.work / "1080p.mp4", sized * 6, 30, (1920, 1080))
    rng = np.random.default_rng(0)
    huge = drawn.save_scenes([drawn.objects(rng, 300, 8660, 5774)], options.work / "huge.json")
    finder = model_of(
        options,
        "drawn-objects",
        drawn.save_scenes([drawn.objects(rng) for _ in range(40)], options.work / "objects.json"),
    )
    table("command", "seconds", "driver MB", "worker MB")
    row("--help", *command("--help"))
    for name, model, source in (
        ("one image", mouse, image),
        ("openfield video", mouse, video),
        ("600 frames of 1080p", mouse, options.work / "1080p.mp4"),
        ("objects in 50 megapixels", finder, huge),
    ):
        shutil.rmtree(run, ignore_errors=True)
        row(f"detect, {name}", *command("detect", model.path, source, "--out", run, "--quiet"))
    shutil.rmtree(run)
    row("train, openfield", *command("train", options.data / "openfield/train.json", "--out", run, "--quiet"))


if __name__ == "__main__":
    sections = {"peers": against_peers, "interfaces": interfaces}
    words = parser(__doc__, list(sections))
    words.add_argument("--mediapipe", help="a Python that has mediapipe")
    words.add_argument("--dlib", help="a Python that has dlib and opencv-contrib-python-headless 4")
    given = words.parse_args()
    for section in given.only:
        sections[section](given)
