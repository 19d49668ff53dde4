"""How time, memory and files grow with workers, frames, videos and labels."""

import os
import resource
import shutil
import time

import numpy as np
import psutil
from common import command, model_of, parser, row, table

import chainsdask
from chainsdask.core.method import Scan
from chainsdask.core.storable import flatten, in_memory, restore
from chainsdask.features.quantisation import quantise
from chainsdask.index.exact import nearest
from chainsdask.index.search import Index
from chainsdask.index.shards import VectorChunk, index_chunks
from chainsdask.index.vectors import STEPS
from chainsdask.io.frames import FrameIndex
from chainsdask.io.stamps import MISSING
from chainsdask.io.video import write_video
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.planning import plan_run
from chainsdask.pipeline.runner import StoredRunner
from chainsdask.pipeline.session import reading, writing
from chainsdask.store.batches import batch_of
from chainsdask.store.bundles import write_bundle
from chainsdask.store.keys import key_of
from chainsdask.store.sources import Source
from chainsdask.training import synthetic

SIDE = 192


def film(options, frames):
    path, rng = options.work / f"film-{frames}.mp4", np.random.default_rng(0)
    if not path.exists():
        images = [synthetic.people(rng, decoys=0, size=0.8, side=SIDE).image for _ in range(100)]
        write_video(path, (images[n // 10 % 100] for n in range(frames)), 30, (SIDE, SIDE))
    return path


def labels_of(options, count):
    path, rng = options.work / f"people-{count}.json", np.random.default_rng(1)
    return (
        path
        if path.exists()
        else synthetic.save_scenes([synthetic.people(rng, decoys=0, size=0.8, side=SIDE) for _ in range(count)], path)
    )


def fresh(options):
    shutil.rmtree(options.work / "run", ignore_errors=True)
    return options.work / "run"


def stage_of(run, name):
    return next(stage for stage in chainsdask.status(run)["stages"] if stage["name"] == name)


def _bare_rate(path):
    model, image = chainsdask.load_model(path), synthetic.people(np.random.default_rng(0), 1, 0, 0.8, SIDE).image
    model.rows(image, None, Scan())
    start = time.perf_counter()
    return len([model.rows(image, None, Scan()) for _ in range(1500)]) / (time.perf_counter() - start)


def quick_model(options):
    return model_of(options, "people", labels_of(options, 100), settings={"scale": 20, "refine": False})


def workers(options):
    """The control is the detector alone, in a loop on each worker: all that this machine's second core can add."""
    model, video = quick_model(options), film(options, 8192)
    table("one video of 8,192 frames, once started", "frames/s, 1 worker", "2 workers", "ratio", "control's ratio")

    def rates(count):
        with Cluster(options.work, workers=count) as cluster:
            where = {"cluster": cluster, "quiet": True}
            chainsdask.detect(model, video, fresh(options), frames=":512", **where)
            run = chainsdask.detect(model, video, fresh(options), **where)
            with reading("control", options.work, where) as session:
                control = session.map("control", _bare_rate, [(model.path,)] * count)
        return stage_of(run.path, "detect")["rate"], sum(control)

    turns = np.array([(rates(1), rates(2)) for _ in range(3)])
    for name, (alone, together) in [*zip(("turn 1", "turn 2", "turn 3"), turns), ("mean", turns.mean(0))]:
        row(name, alone[0], together[0], *(together / alone))


def frames(options):
    model = quick_model(options)
    table("frames", "ms a frame, start-up included", "driver and scheduler MB", "worker MB", "files")
    for count in (10_000, 100_000):
        seconds, *memory = command(
            "detect", model.path, film(options, count), "--out", fresh(options), "--no-link", "--quiet"
        )
        row(count, seconds / count * 1e3, *memory, sum(path.is_file() for path in (options.work / "run").rglob("*")))


def million(options):
    """The commands that follow a run, on one long video. Its frames are small, and most are empty, to save time."""
    video, run, rng = options.work / "million.mp4", fresh(options), np.random.default_rng(0)
    if not video.exists():
        shown = [synthetic.people(rng, decoys=0, size=0.3, side=64).image for _ in range(10)]
        images = shown + [np.zeros_like(shown[0])] * 90
        write_video(video, (images[n // 10 % 100] for n in range(1_000_000)), 30, (64, 64))
    table("one video of 1,000,000 frames", "seconds", "driver MB", "worker MB", "MB written")
    for name, out, *words in (
        ("detect --link", run, "detect", quick_model(options).path, video, "--link"),
        ("report", run / "report.html", "report", run),
        ("export --format dlc", run / "poses", "export", run, "--format", "dlc"),
    ):
        figures = command(*words, "--out", out, "--quiet")
        row(name, *figures, sum(path.stat().st_size for path in (out, *out.rglob("*"))) / 1e6)


def _trivial_index(folder, key):
    write_bundle(folder / "sequences" / key / "index", flatten(FrameIndex(108_000)))


def _trivial_batches(folder, batches):
    """No decoding and no detection: only each batch's record that it is done."""
    if folder:
        first = write_bundle(folder / batches[0].name, flatten(batch_of([batches[0].sources[0].key], [], [])))
        for batch in batches[1:]:
            shutil.copytree(first.path, folder / batch.name, copy_function=os.link)


def videos(options):
    """2,000 videos of 108,000 frames. Every other batch is then done, to resume from."""
    inputs = dict.fromkeys(f"{options.work}/absent/{number:04d}.mp4" for number in range(2000))
    sources = [Source(path, key_of(path), stamp=MISSING) for path in inputs]
    table("2,000 videos of 108,000 frames", "value")
    with writing("detect", fresh(options).absolute(), "run", {"quiet": True}, lambda: None) as session:
        session.map("index", _trivial_index, [(session.folder, source.key) for source in sources])
        start = time.perf_counter()
        plan = plan_run(sources, inputs, slice(None), session, session.folder)
        row(f"seconds to plan {len(plan.undone):,} batches", time.perf_counter() - start)
        start = time.process_time()
        session.map("feed", _trivial_batches, [(None, [batch]) for batch in plan.undone[:4000]])
        cost = (time.process_time() - start) / 4000
        row("CPU ms a task, in driver and scheduler together", cost * 1e3)
        row("workers that they can feed, at 10 ms a frame", plan.undone[0].frames * 0.01 / cost)
        session.map("store", _trivial_batches, [(session.folder, own[::2]) for own in plan.by_sequence])
        start = time.perf_counter()
        done = len(plan.undone) - len(plan_run(sources, inputs, slice(None), session, session.folder).undone)
        row(f"seconds to resume, with {done:,} batches done", time.perf_counter() - start)
    row("peak MB of driver and scheduler", _peak())


def training(options):
    table("labelled frames", "seconds to train", "driver MB", "worker MB")
    for count in (100, 1000):
        labels = labels_of(options, count)
        row(count, *command("train", labels, "--set", "refine=no", "--out", fresh(options), "--quiet"))


def _cloud(seed, rows) -> VectorChunk:
    mixing = np.random.default_rng(0).normal(size=(10, 64))
    return VectorChunk(quantise(np.tanh(np.random.default_rng(seed).normal(size=(rows, 10)) @ mixing / 3) / 5, STEPS))


def _same(arrays):
    return arrays


def _peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def _answer(arrays):
    """Recall, microseconds a query, and the worker's own megabytes, without mapped pages that the system can drop."""
    searcher, queries = in_memory(restore(Index, arrays)), _cloud(10**6, 2000).vectors
    searcher.search(queries, 25)
    start = time.perf_counter()
    found = searcher.search(queries, 25)[0]
    each, memory = (time.perf_counter() - start) / len(queries) * 1e6, psutil.Process().memory_info()
    true = searcher.graph.rows[nearest(searcher.vectors, queries[:100], 25)[0]]
    recall = float(np.mean([np.isin(theirs, ours).mean() for ours, theirs in zip(found, true)]))
    return recall, each, (memory.rss - memory.shared) / 1e6


def index(options):
    """A worker's memory is set by the size of a shard, not by that of the index."""
    figures = "seconds to build", "peak worker MB", "recall of 25", "microseconds a query", "worker MB answering"
    table("index rows", "shards", "MB on disk", *figures)
    for rows in options.index_rows:
        with writing("train", fresh(options).absolute(), "model", {"quiet": True}, lambda: None) as session:
            runner = StoredRunner(session)
            pieces = runner.map("draw", _cloud, [(seed + 1, 50_000) for seed in range(rows // 50_000)])
            start = time.perf_counter()
            (arrays,) = runner.store("join", _same, [(index_chunks(pieces, runner),)])
            built, peak = time.perf_counter() - start, max(session.map("measure", _peak, [()] * 8))
            size = sum(path.stat().st_size for path in arrays.path.rglob("*")) / 1e6
            row(
                rows,
                len(arrays["graph.shard_sizes"]),
                size,
                built,
                peak,
                *session.map("answer", _answer, [(arrays,)])[0],
            )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (workers, frames, million, videos, training, index)}
    words = parser(__doc__, list(sections))
    words.add_argument("--index-rows", type=int, nargs="+", default=[200_000, 6_000_000])
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        sections[name](given)
