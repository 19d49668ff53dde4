"""How time, memory and files grow with workers, frames, videos and labels."""

import resource
import shutil
import time

import numpy as np
from common import command, model_of, parser, row, table

import chainsdask
from chainsdask import drawn
from chainsdask.index.exact import nearest
from chainsdask.index.search import Index
from chainsdask.index.shards import build_index
from chainsdask.index.vectors import quantised
from chainsdask.io.video import write_video
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.planning import plan_run
from chainsdask.pipeline.session import writing
from chainsdask.pipeline.workshop import StoredWorkshop
from chainsdask.store.bundles import write_bundle
from chainsdask.store.runs import batch_of, key_of

SIDE = 192


def film(options, frames):
    path, rng = options.work / f"film-{frames}.mp4", np.random.default_rng(0)
    if not path.exists():
        images = [drawn.people(rng, decoys=0, size=0.8, side=SIDE).image for _ in range(100)]
        write_video(path, (images[n // 10 % 100] for n in range(frames)), 30, (SIDE, SIDE))
    return path


def labels_of(options, count):
    path, rng = options.work / f"people-{count}.json", np.random.default_rng(1)
    return (
        path
        if path.exists()
        else drawn.save_scenes([drawn.people(rng, decoys=0, size=0.8, side=SIDE) for _ in range(count)], path)
    )


def fresh(options):
    shutil.rmtree(options.work / "run", ignore_errors=True)
    return options.work / "run"


def stage_of(run, name):
    return next(stage for stage in chainsdask.status(run)["stages"] if stage["name"] == name)


def workers(options):
    model, video = model_of(options, "people", labels_of(options, 100)), film(options, 10_000)
    table("one video of 10,000 frames, once started", "frames/s, 1 worker", "2 workers", "ratio")
    with Cluster(options.work, workers=1) as one, Cluster(options.work, workers=2) as two:

        def rate(cluster, frames=None):
            run = chainsdask.detect(model, video, fresh(options), frames=frames, cluster=cluster, quiet=True)
            return stage_of(run.path, "detect")["rate"]

        rate(one, ":1024"), rate(two, ":1024")
        for turn in (1, 2):
            alone, together = rate(one), rate(two)
            row(f"turn {turn}", alone, together, together / alone)


def frames(options):
    model = model_of(options, "people", labels_of(options, 100))
    table("frames", "ms a frame, start-up included", "driver and scheduler MB", "worker MB", "files")
    for count in (10_000, 100_000):
        seconds, *memory = command("detect", model.path, film(options, count), "--out", fresh(options), "--quiet")
        row(count, seconds / count * 1e3, *memory, sum(path.is_file() for path in (options.work / "run").rglob("*")))


def _trivial_index(folder, key):
    write_bundle(folder / "sequences" / key / "index", {"count": 108_000})


def _trivial_batch(folder, batch):
    """No decoding and no detection: only the batch's record that it is done."""
    if folder:
        write_bundle(folder / batch.name, batch_of([batch.sources[0].key], [], []))


def videos(options):
    """2,000 videos of 108,000 frames. Half of 100 of them are then done, to resume from."""
    inputs = dict.fromkeys(f"{options.work}/absent/{number:04d}.mp4" for number in range(2000))
    table("2,000 videos of 108,000 frames", "value")
    with writing("detect", fresh(options).absolute(), "run", {"quiet": True}, lambda header: None) as session:
        session.map("index", _trivial_index, [(session.folder, key_of(path, "missing", None, None)) for path in inputs])
        start = time.perf_counter()
        plan = plan_run(inputs, slice(None), None, session, session.folder)
        row(f"seconds to plan {len(plan.undone):,} batches", time.perf_counter() - start)
        start = time.process_time()
        session.map("feed", _trivial_batch, [(None, batch) for batch in plan.undone[:8000]])
        cost = (time.process_time() - start) / 8000
        row("CPU ms a task, in driver and scheduler together", cost * 1e3)
        row("workers that they can feed, at 10 ms a frame", plan.undone[0].frames * 0.01 / cost)
        session.map("store", _trivial_batch, [(session.folder, batch) for batch in plan.undone[:3200:2]])
        start = time.perf_counter()
        resumed = plan_run(inputs, slice(None), None, session, session.folder)
        row(
            f"seconds to resume, with {len(plan.undone) - len(resumed.undone):,} batches done",
            time.perf_counter() - start,
        )
    row("peak MB of driver and scheduler", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)


def training(options):
    table("labelled frames", "seconds to train", "driver MB", "worker MB")
    for count in (100, 1000):
        row(count, *command("train", labels_of(options, count), "--out", fresh(options), "--quiet"))


def _cloud(seed, rows):
    mixing = np.random.default_rng(0).normal(size=(10, 64))
    return {"vectors": quantised(np.tanh(np.random.default_rng(seed).normal(size=(rows, 10)) @ mixing / 3) / 5)}


def _same(arrays):
    return arrays


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def index(options):
    """A worker's memory is set by the size of a shard, not by that of the index."""
    table(
        "index rows",
        "shards",
        "MB on disk",
        "seconds to build",
        "peak worker MB",
        "recall of 25",
        "microseconds a query",
    )
    for rows in options.index_rows:
        with writing("train", fresh(options).absolute(), "model", {"quiet": True}, lambda header: None) as session:
            workshop = StoredWorkshop(session)
            pieces = workshop.map("draw", _cloud, [(seed + 1, 50_000) for seed in range(rows // 50_000)])
            start = time.perf_counter()
            (arrays,) = workshop.map("join", _same, [(build_index(pieces, workshop),)])
            built, peak = time.perf_counter() - start, max(session.map("measure", _peak, [()] * 8))
        searcher, queries = Index(arrays), _cloud(10**6, 2000)["vectors"]
        searcher.search(queries, 25)
        start = time.perf_counter()
        found = searcher.search(queries, 25)[0]
        each = (time.perf_counter() - start) / len(queries) * 1e6
        true = arrays["origin"][nearest(arrays["vectors"], queries[:100], 25)[0]]
        recall = float(np.mean([np.isin(theirs, ours).mean() for ours, theirs in zip(found, true)]))
        size = sum(path.stat().st_size for path in arrays.path.rglob("*")) / 1e6
        row(rows, len(arrays["shard_rows"]), size, built, peak, recall, each)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (workers, frames, videos, training, index)}
    words = parser(__doc__, list(sections))
    words.add_argument("--index-rows", type=int, nargs="+", default=[200_000, 6_000_000])
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        sections[name](given)
