"""What several test files use."""

import csv
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np

SMALL_PARTS = {"views": 400, "steps": 400, "rows": 24_000, "width": 128}
SMALL_PARTS |= {"scale": 1, "context": 0, "rotation": 180, "mirror": True, "refine": False}
SMALL_OBJECTS = {"views": 400, "steps": 600, "rows": 20_000}
COMMAND = [sys.executable, "-m", "chainsdask"]


def cli(*words, **options):
    return subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=300, **options)


def start_cli(*words, **options):
    return subprocess.Popen(
        [*COMMAND, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def table_of(run):
    return (run / "detections.csv").read_bytes()


def stored_batches(run):
    """Each finished batch, and when it was written."""
    return {path.parent: path.stat().st_mtime_ns for path in run.glob("sequences/*/[0-9]*-*/zarr.json")}


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes())
    return path


def numbered_frame(number):
    """Shows its number in binary, in stripes that survive compression."""
    bits = (number >> np.arange(12) & 1).astype(np.uint8) * 255
    return np.ascontiguousarray(np.broadcast_to(np.repeat(bits, 8)[None, :, None], (64, 96, 3)))


def number_shown(frame):
    return int(((frame[32, 4::8, 0] > 128) << np.arange(12)).sum())


def write_numbered(path, count, codec="libx264", gaps=None, options=None):
    """`gaps` are the frames' durations in hundredths of a second."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            codec,
            25,
            options={"g": "20", "bf": "2", "sc_threshold": "1000000000" if "mpeg" in codec else "0"} | (options or {}),
        )
        stream.codec_context.width, stream.codec_context.height, stream.codec_context.pix_fmt = 96, 64, "yuv420p"
        if gaps is not None:
            stream.codec_context.time_base = Fraction(1, 100)
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number), format="rgb24")
            if gaps is not None:
                frame.pts, frame.time_base = int(np.sum(gaps[:number])), Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def tiny_dinov2(rng, width=128, depth=2):
    """Random weights, laid out as the published ones are."""
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.position_embeddings": (1, 37, width)}
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 14, 14), "layernorm": (width,)}
    for block in (f"encoder.layer.{i}" for i in range(depth)):
        layers |= {f"{block}.attention.attention.{name}": (width, width) for name in ("query", "key", "value")}
        layers |= {f"{block}.attention.output.dense": (width, width), f"{block}.norm1": (width,)}
        layers |= {f"{block}.norm2": (width,), f"{block}.mlp.fc1": (256, width), f"{block}.mlp.fc2": (width, 256)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    shapes |= {f"{name}.weight": shape for name, shape in layers.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    return {name: rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype("f4") for name, shape in shapes.items()}
