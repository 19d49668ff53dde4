"""The time and memory of `measure`, on runs that are built from drawn paths: python benchmarks/measuring.py --work DIR.

Each length of recording is measured in a process of its own, so that the peaks can be compared.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import parser, row, table

sys.path.append(str(Path(__file__).parents[1]))
from tests.drawn_runs import DrawnRun

CASES = [(1, 4, 27_000), (1, 4, 108_000), (1, 4, 432_000), (2, 24, 27_000), (10, 5, 27_000)]
"""Individuals, parts and frames. At 30 a second, 108,000 frames are an hour."""
ARENA = """[[arena]]
sources = "*"
pixels_per_cm = 10
zones.centre = [[160, 120], [480, 120], [480, 360], [160, 360]]
zones.cup = { centre = [100, 100], radius = 50 }
"""
MEASURE = """
import json, time
from chainsdask import measure
start = time.process_time()
measure("run", "out", arena="arena.toml", bin=60, near=5, quiet=True)
with open("/proc/self/status") as status:
    peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
print(json.dumps([time.process_time() - start, peak / 1e3]))
"""


def draw_run(folder, individuals, parts, frames):
    rng = np.random.default_rng(0)
    turns = np.arange(frames)[:, None] * rng.uniform(0.01, 0.03, individuals)
    paths = 320 + 240j + 150 * np.exp(1j * turns) + 60 * np.exp(0.37j * turns)
    shape = rng.normal(0, 15, (parts, 2)) @ [1, 1j]
    poses = paths[..., None] + np.exp(1j * turns)[..., None] * shape
    poses += rng.normal(0, 1, (*poses.shape, 2)) @ [1, 1j]
    scores = np.where(rng.random(poses.shape) < 0.05, 0.2, 0.9)
    DrawnRun(folder / "run", [f"part{part}" for part in range(parts)]).add("a.mp4", poses, scores, batch=3375)
    (folder / "arena.toml").write_text(ARENA)


def main():
    work = parser(__doc__).parse_args().work / "measuring"
    table("individuals", "parts", "frames", "CPU ms a frame", "peak MB")
    for individuals, parts, frames in CASES:
        shutil.rmtree(work, ignore_errors=True)
        draw_run(work, individuals, parts, frames)
        seconds, peak = json.loads(subprocess.check_output([sys.executable, "-c", MEASURE], cwd=work))
        row(individuals, parts, frames, 1000 * seconds / frames, peak)
    shutil.rmtree(work)


if __name__ == "__main__":
    main()
