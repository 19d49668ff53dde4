"""How quickly the review page answers, in Chromium: from a key's press to the frame on the screen."""

import contextlib
import re
import shutil
import subprocess
import sys
import time

import av
import msgspec
import numpy as np
from common import parser, row, table
from playwright.sync_api import sync_playwright

from chainsdask.core.records import KEYS, VALUES, point_rows
from chainsdask.core.storable import flatten
from chainsdask.io.frames import index_of
from chainsdask.io.stamps import stamp_of
from chainsdask.store.batches import StoredBatch
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import write_header
from chainsdask.store.headers import ModelHeader, RunHeader
from chainsdask.store.runs import write_listing
from chainsdask.store.sources import Source
from chainsdask.training.arenas import PARTS, SKELETON, animals

FULL_HD, SMALL = (1920, 1080), (64, 48)
FRAMES_A_BATCH = 4096
# Resolves with the milliseconds from the next press of a key until the frame has been drawn.
TIMER = """([key, number]) => {
    window.timed = new Promise((resolve) => {
        let pressed;
        document.addEventListener("keydown", (event) => { if (event.key === key) pressed ??= event.timeStamp; }, true);
        const look = () => document.getElementById("caption").textContent.includes(`frame ${number} `)
            ? setTimeout(() => resolve(performance.now() - pressed))
            : requestAnimationFrame(look);
        look();
    });
}"""


def write_film(path, size, keyframe_interval, frames):
    """H.264 with B-frames, of a drifting, noisy scene. One group of pictures is encoded, and then repeated."""
    rng = np.random.default_rng(0)
    scene = animals(rng, 2, size[1] / 8, size).image
    noisy = [(scene + rng.normal(0, 2, scene.shape)).clip(0, 255).astype(np.uint8) for _ in range(3)]
    options = {
        "g": str(keyframe_interval),
        "preset": "superfast",
        "crf": "23" if size == FULL_HD else "45",
        "sc_threshold": "0",
    }
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, options=options)
        stream.codec_context.width, stream.codec_context.height = size
        images = (np.roll(noisy[number % 3], number, 1) for number in range(keyframe_interval))
        packets = [packet for image in images for packet in stream.encode(av.VideoFrame.from_ndarray(image))]
        group = [(bytes(one), one.pts, one.dts, one.is_keyframe, one.time_base) for one in packets + stream.encode()]
        for start in range(0, frames, keyframe_interval):
            for data, shown, decoded, is_keyframe, time_base in group:
                packet = av.Packet(data)
                packet.stream = stream
                packet.time_base = time_base
                packet.pts = start + shown
                packet.dts = start + decoded
                packet.is_keyframe = is_keyframe
                container.mux(packet)


def run_of(work, size, keyframe_interval, frames):
    """A linked run of two animals, written with no model."""
    folder = work / f"pages-{size[1]}p-{keyframe_interval}-{frames}"
    if (folder / "sources").exists():
        return folder
    video = folder.with_suffix(".mp4")
    write_film(video, size, keyframe_interval, frames)
    write_bundle(folder / "sequences/video/index", flatten(index_of(str(video))))
    model = ModelHeader(
        method="chains", finds="parts", names=PARTS, reference=None, several=True, settings={}, skeleton=SKELETON
    )
    header = RunHeader(identity={"linking": True}, finds="parts", names=PARTS, threshold=0.5, model=model)
    write_header(folder, "run", msgspec.structs.asdict(header))
    rng = np.random.default_rng(0)
    poses = animals(rng, 2, size[1] / 8, size).poses
    frame_rows = np.concatenate([point_rows(i, pose, np.ones(len(PARTS)), 4) for i, pose in enumerate(poses)])
    names = []
    for start in range(0, frames, FRAMES_A_BATCH):
        numbers = np.arange(start, min(start + FRAMES_A_BATCH, frames))
        rows = np.tile(frame_rows, len(numbers))
        rows["score"] = rng.beta(8, 2, len(rows))
        batch = StoredBatch(
            sources=["video"],
            faults=[],
            frames=np.column_stack(np.broadcast_arrays(0, numbers, *size)).astype(np.int32),
            times=numbers / 25,
            offsets=np.arange(len(numbers) + 1) * len(frame_rows),
            keys=np.column_stack([rows[name] for name in KEYS]),
            values=np.column_stack([rows[name] for name in VALUES]),
        )
        names.append(f"sequences/video/linked/{numbers[0]}-{numbers[-1]}")
        write_bundle(folder / names[-1], flatten(batch))
    write_listing(
        folder, [Source(str(video), "video", names, frames, still=False, stamp=stamp_of(str(video)))], "", True
    )
    return folder


@contextlib.contextmanager
def reviewing(run):
    words = [sys.executable, "-m", "chainsdask", "review", str(run), "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def open_page(page, link):
    page.goto(link)
    page.locator("#caption", has_text="frame 0 ").wait_for()


def milliseconds_to(page, key, number):
    page.evaluate(TIMER, [key, number])
    page.keyboard.press(key)
    taken = page.evaluate("window.timed")
    time.sleep(0.05)  # As when a key is tapped quickly.
    return taken


def jump(page, number):
    page.keyboard.type(f"g{number}")
    return milliseconds_to(page, "Enter", number)


def main():
    work = parser(__doc__).parse_args().work.absolute()
    work.mkdir(parents=True, exist_ok=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        table("1080p video", "Action", "Median, ms", "Longest, ms")
        for interval in (30, 250):
            with reviewing(run_of(work, FULL_HD, interval, 1500)) as link:
                open_page(page, link)
                targets = np.random.default_rng(0).integers(100, 1500, 10).tolist()
                timings = {
                    "next frame": [milliseconds_to(page, "ArrowRight", number) for number in range(1, 21)],
                    "previous frame": [milliseconds_to(page, "ArrowLeft", number) for number in range(19, 9, -1)],
                    "jump": [jump(page, number) for number in targets],
                }
            for action, taken in timings.items():
                row(f"a keyframe every {interval} frames", action, float(np.median(taken)), max(taken))
        run = run_of(work, SMALL, 250, 1_000_000)
        table("A run of a million frames", "Seconds")
        started = time.perf_counter()
        with reviewing(run) as link:
            linked = time.perf_counter()
            open_page(page, link)
            opened = time.perf_counter()
            with page.expect_response(
                lambda response: "timeline" in response.url and response.json()["share_read"] == 1
            ):
                pass
            read = time.perf_counter()
            row("from the command to its link", linked - started)
            row("from the link to the first frame", opened - linked)
            row("from the link to the whole timeline", read - linked)
            row("a jump to the middle", jump(page, 500_100) / 1000)


if __name__ == "__main__":
    main()
