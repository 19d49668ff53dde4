"""Time detection on one core beside the peers, and every interface on small and large inputs."""

import contextlib
import functools
import os
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import command, model_of, parser, row, some_labels, table

import chainsdask
from chainsdask.core.method import Scan
from chainsdask.core.sequences import evenly
from chainsdask.io.frames import index_of, read_frame, read_frames
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.pictorial.tracker import Settings, Tracker
from chainsdask.pipeline.clusters.cluster import Cluster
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
    unrefined = model_of(options, "openfield-first-stage", data / "openfield/train.json", settings={"refine": False})
    people = model_of(options, "youtube-pose", data / "youtube-pose/train.json", reference=faces)
    finders = {
        name: model_of(
            options, f"pedestrians-{name}", data / "pedestrians/train.json", method=method, settings=settings
        )
        for name, method, settings in (
            ("hog", "hog", {}),
            ("dpm-2", "dpm", {"components": 2}),
            ("chains", "chains", {}),
        )
    }
    video, boxed = str(next(data.glob("openfield/videos/*.mp4"))), read_labels([faces]).frames
    shots = [
        (read_frame(frame), np.array([boxed[frame][0].box]))
        for frame in list(read_labels([data / "youtube-pose/test.json"]).frames)[::5]
    ]
    street = read_labels([data / "pedestrians/TUD-Campus/gt.txt"]).frames
    scenes = [read_frame(frame) for frame in list(street)[:31]]
    first = np.array([one.box for one in next(iter(street.values()))])
    table("work", "ms a frame", "peer", "its ms", "our share")

    def compare(work, ours, name, theirs):
        row(work, ours, name, theirs, ours / theirs)

    with one_core():
        pose = peer(options, options.mediapipe, "mediapipe", [image for image, _ in shots])
        index = index_of(video)
        for work, model in (("parts, openfield video, with decoding", mouse), ("the same, refine=no", unrefined)):
            decoded = read_frames(video, index, range(index.count))
            ours = milliseconds(lambda one, m=model: m.rows(one.image, None, Scan()), decoded)
            compare(work, ours, "MediaPipe", pose)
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
            zoom = 80 / model.chosen["least_size"]
            enlarged = [cv2.resize(image, None, fx=zoom, fy=zoom) for image in scenes]
            compare(
                f"{name}, its own range, from {model.chosen['least_size']:.0f} px",
                milliseconds(lambda image, m=model: m.rows(image, None, Scan()), scenes),
                "dlib FHOG, enlarged to match",
                peer(options, options.dlib, "fhog", enlarged, first * zoom),
            )
        tracker = Tracker.start(scenes[0], first, np.arange(len(first)), Settings())
        compare(
            f"tracker, {len(first)} objects",
            milliseconds(tracker.step, scenes[1:]),
            "CSRT",
            peer(options, options.dlib, "csrt", scenes, first),
        )


def against_deeplabcut(options):
    """Each on the same whole frames."""
    table("--descriptor network", "ms a frame", "DeepLabCut's ResNet-50", "our share")
    for name in options.network_sets:
        folder = options.data / name
        faces = folder / "faces.json" if (folder / "faces.json").exists() else None
        model = model_of(options, f"{name}-network", folder / "train.json", reference=faces, descriptor="network")
        frames, boxed = evenly(list(read_labels([folder / "test.json"]).frames), 16), faces and read_labels([faces])
        shots = [(read_frame(frame), boxed and np.array([boxed.frames[frame][0].box])) for frame in frames]
        with one_core():
            theirs = peer(options, options.deeplabcut, "deeplabcut", [image for image, _ in shots])
            ours = milliseconds(lambda shot, m=model: m.rows(*shot, Scan()), shots)
        row(name, ours, theirs, ours / theirs)


def first_frames(options, name, count):
    return some_labels(options.data / name / "train.json", slice(count), options.work / f"{name}-{count}.json")


def padded(image, width, height):
    """Cut or padded, so that the subject keeps its size."""
    image = image[:height, :width]
    return cv2.copyMakeBorder(image, 0, height - len(image), 0, width - image.shape[1], cv2.BORDER_REPLICATE)


def interfaces(options):
    """Every method, by the command, by `predict`, and on a cluster that is already running."""
    mouse, street = first_frames(options, "openfield", 50), first_frames(options, "pedestrians", 50)
    people, faces = options.data / "youtube-pose/strangers.json", options.data / "youtube-pose/faces.json"
    jobs = {
        "chains, 4 parts, 50 frames": (mouse, "chains", None),
        "star, the same": (mouse, "star", None),
        "tree, the same": (mouse, "tree", None),
        "chains, 17 parts, 50 frames": (first_frames(options, "mirror-mouse", 50), "chains", None),
        "chains, 7 parts from faces, 1,000 frames": (people, "chains", faces),
        "chains, objects, 50 frames": (street, "chains", None),
        "hog, the same": (street, "hog", None),
        "dpm, the same": (street, "dpm", None),
    }
    folder, run = options.work / "timed-model", options.work / "run"
    commands = "train, s", "detect one image, s", "detect its frames, s"
    table("method", *commands, "the same on a running cluster, s", "predict 320 x 240, ms", "predict 1080p, ms")
    with Cluster(options.work) as cluster:
        for name, (labels, method, reference) in jobs.items():
            shutil.rmtree(folder, ignore_errors=True)
            given, frames = ["--reference", reference] if reference else [], list(read_labels([labels]).frames)
            times = [command("train", labels, "--method", method, "--out", folder, "--quiet", *given)[0]]
            for inputs in (frames[0].source, labels):
                shutil.rmtree(run, ignore_errors=True)
                times.append(command("detect", folder, inputs, "--out", run, "--quiet", *given)[0])
            for _ in ("warm", "timed"):
                shutil.rmtree(run)
                start = time.perf_counter()
                chainsdask.detect(folder, labels, run, reference=reference, cluster=cluster, quiet=True)
            times.append(time.perf_counter() - start)
            model, box = chainsdask.load_model(folder), reference and read_labels([reference]).frames[frames[0]][0].box
            for size, count in (((320, 240), 12), ((1920, 1080), 3)):
                images = [padded(read_frame(frames[0]), *size)] * count
                times.append(milliseconds(functools.partial(model.predict, reference=box), images))
            row(name, *times)


def large_inputs(options):
    mouse, run = model_of(options, "openfield", options.data / "openfield/train.json"), options.work / "run"
    video = str(next(options.data.glob("openfield/videos/*.mp4")))
    frames = (padded(one.image, 1920, 1080) for one in read_frames(video, index_of(video), range(600)))
    write_video(options.work / "1080p.mp4", frames, 30, (1920, 1080))
    table("command", "seconds", "driver MB", "worker MB")
    row("--help", *command("--help"))
    for name, source in (("2,330 frames of 640 x 480", video), ("600 frames of 1080p", options.work / "1080p.mp4")):
        shutil.rmtree(run, ignore_errors=True)
        row(f"detect, {name}", *command("detect", mouse.path, source, "--out", run, "--quiet"))


if __name__ == "__main__":
    sections = {"peers": against_peers, "network": against_deeplabcut, "interfaces": interfaces, "large": large_inputs}
    words = parser(__doc__, list(sections))
    words.add_argument("--mediapipe", help="a Python that has mediapipe")
    words.add_argument("--dlib", help="a Python that has dlib and opencv-contrib-python-headless 4")
    words.add_argument("--deeplabcut", help="a Python that has deeplabcut 3")
    words.add_argument("--network-sets", nargs="+", default=["openfield", "buffy", "youtube-pose"])
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for section in given.only:
        sections[section](given)
