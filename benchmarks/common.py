"""What the benchmarks share."""

import argparse
import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from scipy.optimize import linear_sum_assignment

import chainsdask


def parser(description, sections=()):
    own = argparse.ArgumentParser(description=description)
    own.add_argument("--data", type=Path, help="the folder of labelled sets that docs/benchmarks.md describes")
    own.add_argument("--work", type=Path, required=True, help="a folder for models, which later runs reuse")
    if sections:
        own.add_argument("--only", nargs="+", choices=sections, default=sections)
    return own


def model_of(options, name, labels, **how):
    return chainsdask.train(labels, options.work / name, quiet=True, **how)


def fresh_run(options):
    shutil.rmtree(options.work / "run", ignore_errors=True)
    return options.work / "run"


def errors_of(truths, found):
    """(individuals, parts) in pixels, once the poses are paired. One that is missed is infinitely far off."""
    errors = np.where(np.isnan(truths[..., 0]), np.nan, np.inf)
    if len(found):
        gaps = np.linalg.norm(truths[:, None] - np.nan_to_num(found, nan=1e6), axis=-1)
        labelled, paired = linear_sum_assignment(np.nanmean(np.log1p(gaps), -1))
        errors[labelled] = gaps[labelled, paired]
    return errors


def some_labels(labels, which, out):
    """Write a COCO file of some of another's images: a slice of them, or those with these ids."""
    coco = json.loads(labels.read_text())
    images = (
        coco["images"][which] if isinstance(which, slice) else [one for one in coco["images"] if one["id"] in which]
    )
    kept = {one["id"]: one | {"file_name": str(labels.parent.resolve() / one["file_name"])} for one in images}
    notes = [note for note in coco["annotations"] if note["image_id"] in kept]
    out.write_text(json.dumps(coco | {"images": list(kept.values()), "annotations": notes}))
    return out


def command(*words):
    """The seconds that a command takes, and the peak resident megabytes of its driver and of its largest worker.

    The driver's process holds the scheduler. A worker is counted with its decoder.
    """
    start, peaks = time.perf_counter(), [0.0, 0.0]
    started = subprocess.Popen([sys.executable, "-m", "chainsdask", *map(str, words)], stdout=subprocess.DEVNULL)
    process = psutil.Process(started.pid)

    def watch():
        while started.poll() is None:
            try:
                decoders = [child for child in process.children(recursive=True) if "_serve" in child.cmdline()[-1]]
                pairs = [
                    one.memory_info().rss + one.parent().memory_info().rss
                    for one in decoders
                    if one.ppid() != process.pid
                ]
                peaks[:] = (
                    max(peaks[0], process.memory_info().rss / 1e6),
                    max([peaks[1], *(size / 1e6 for size in pairs)]),
                )
            except (psutil.Error, IndexError, AttributeError):
                pass
            time.sleep(0.5)

    threading.Thread(target=watch, daemon=True).start()
    if started.wait():
        raise SystemExit(f"failed: chainsdask {' '.join(map(str, words))}")
    return time.perf_counter() - start, *peaks


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}", flush=True)


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 100
            else f"{cell:,.0f}"
            if isinstance(cell, float | int)
            else str(cell)
            for cell in cells
        )
        + " |",
        flush=True,
    )
