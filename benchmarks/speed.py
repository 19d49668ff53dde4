"""Time detection on one core beside the peers, and every interface on small and large inputs."""

import contextlib
import functools
import itertools
import os
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import command, fresh_run, model_of, parser, row, some_labels, table
from yardstick import CROP, small_pose_network

import chainsdask
from chainsdask.core.method import Scan
from chainsdask.core.records import Frame
from chainsdask.core.sequences import evenly
from chainsdask.io.frames import index_of, read_frame, read_frames
from chainsdask.io.labels import read_labels
from chainsdask.io.video import write_video
from chainsdask.pictorial.tracker import Settings, Tracker
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.clusters.tasks import call

PART_SETS = ("openfield", "treadmill", "flies", "bees")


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


def through_detect(options, cluster, model, inputs, **how):
    """The milliseconds a frame of a whole `detect` on a running cluster: counting, decoding, linking and the table."""
    chainsdask.detect(model, inputs, fresh_run(options), frames="0:288", cluster=cluster, quiet=True, **how)
    start = time.perf_counter()
    run = chainsdask.detect(model, inputs, fresh_run(options), cluster=cluster, quiet=True, **how)
    return (time.perf_counter() - start) / run.frames * 1e3


def against_mediapipe(options):
    data = options.data
    mouse, rat, flies, bees = (model_of(options, name, data / name / "train.json") for name in PART_SETS)
    people = model_of(options, "youtube-pose-reference-face", data / "youtube-pose/train.json", reference="face")
    shots = [read_frame(frame) for frame in list(read_labels([data / "youtube-pose/test.json"]).frames)[::5]]
    video = next(data.glob("openfield/videos/*.mp4"))
    jobs = {
        "one mouse, openfield's video": (mouse, video, {}),
        "the same with --no-link": (mouse, video, {"link": False}),
        "two flies, pair.mp4": (flies, data / "flies/pair.mp4", {}),
        "a dozen bees, 1280 x 720 stills": (bees, [data / "bees/train.json", data / "bees/test.json"], {}),
        "a rat in new recordings, stills": (rat, data / "treadmill/test.json", {}),
        "people with --reference face, stills": (people, data / "youtube-pose/test.json", {}),
    }
    network, parameters = small_pose_network()
    with one_core(), Cluster(options.work, workers=1) as cluster:
        pose = peer(options, options.mediapipe, "mediapipe", shots)
        small = milliseconds(network, [np.ones(CROP, np.float32)] * 100)
        table("work", "ms a frame", f"share of MediaPipe's {pose:.1f}", f"of {small:.1f} for {parameters:,} parameters")
        for work, (model, inputs, how) in jobs.items():
            ours = through_detect(options, cluster, model, inputs, **how)
            row(work, ours, ours / pose, ours / small)


def against_dlib(options):
    data = options.data
    finders = {
        name: model_of(options, name, data / "pedestrians/train.json", method=method, settings=settings)
        for name, method, settings in (
            ("pedestrians-method-hog", "hog", {}),
            ("pedestrians-method-dpm", "dpm", {}),
            ("pedestrians-method-dpm-components-2", "dpm", {"components": 2}),
            ("pedestrians", "chains", {}),
        )
    }
    street = read_labels([data / "pedestrians/TUD-Campus/gt.txt"]).frames
    scenes = [read_frame(frame) for frame in list(street)[:31]]
    first = np.array([one.box for one in next(iter(street.values()))])
    table("work", "ms a frame", "peer", "its ms", "our share")

    def compare(work, ours, name, theirs):
        row(work, ours, name, theirs, ours / theirs)

    with one_core():
        scan = peer(options, options.dlib, "fhog", scenes, first)
        for name, model in finders.items():
            ours = milliseconds(lambda image, m=model: m.rows(image, None, Scan()), scenes)
            compare(f"{name}, 640 x 480, objects from {model.chosen['least_size']:.0f} px", ours, "dlib FHOG", scan)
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
        "chains, 7 parts from faces, 500 frames": (people, "chains", faces),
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
    """Through the command, with its start-up, on both cores."""
    data, work = options.data, options.work
    mouse, flies, legs = (
        model_of(options, name, data / name / "train.json") for name in ("openfield", "flies", "fly-legs")
    )
    video, pair = str(next(data.glob("openfield/videos/*.mp4"))), str(data / "flies/pair.mp4")

    def filmed(name, source, count, changed):
        frames = (changed(one.image) for one in read_frames(source, index_of(source), range(count)))
        first = next(frames)
        write_video(work / name, itertools.chain([first], frames), 30, first.shape[1::-1])
        return work / name

    empty = np.median([one.image for one in read_frames(video, index_of(video), range(0, 2000, 100))], 0)
    middle = np.nanmean(flies.predict(read_frame(Frame(pair)))[["x", "y"]], 0).astype(int)[::-1]
    around_the_pair = tuple(slice(max(place - 170, 0), place + 170) for place in middle)
    cv2.imwrite(work / "one.png", read_frame(Frame(video)))
    jobs = {
        "one image of a mouse": (mouse, work / "one.png"),
        "its 2,330 frames of 640 x 480": (mouse, video),
        "600 of its empty arena": (mouse, filmed("empty.mp4", video, 600, lambda _: empty.astype(np.uint8))),
        "300 padded to 4K": (mouse, filmed("4k.mp4", video, 300, lambda image: padded(image, 3840, 2160))),
        "1,100 of two flies with 24 parts": (legs, data / "fly-legs/pair.mp4"),
        "100 of 50 flies": (
            flies,
            filmed("50.mp4", pair, 100, lambda image: np.tile(image[around_the_pair], (5, 5, 1))),
        ),
    }
    table("input", "detect, s", "driver MB", "worker MB", "measure, s", "report, s", "export --format dlc, s")
    row("--help", *command("--help"))
    for name, (model, source) in jobs.items():
        run = fresh_run(options)
        cells = [*command("detect", model.path, source, "--out", run, "--quiet")]
        if Path(source).suffix == ".mp4":
            cells += [command("measure", run, "--out", run / "measures", "--quiet")[0], command("report", run)[0]]
            cells.append(command("export", run, "--format", "dlc", "--out", run / "poses", "--quiet")[0])
        row(name, *cells)


if __name__ == "__main__":
    sections = {
        "mediapipe": against_mediapipe,
        "dlib": against_dlib,
        "network": against_deeplabcut,
        "interfaces": interfaces,
        "large": large_inputs,
    }
    words = parser(__doc__, list(sections))
    words.add_argument("--mediapipe", help="a Python that has mediapipe")
    words.add_argument("--dlib", help="a Python that has dlib and opencv-contrib-python-headless 4")
    words.add_argument("--deeplabcut", help="a Python that has deeplabcut 3")
    words.add_argument("--network-sets", nargs="+", default=["openfield", "buffy", "youtube-pose"])
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for section in given.only:
        sections[section](given)
