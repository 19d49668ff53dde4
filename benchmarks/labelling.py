"""Error against the number of labelled frames, and frames from `suggest` against random ones.

A set's training frames are the pool. To "label" one is to reveal its published label.
"""

import json
import shutil
import time

import numpy as np
from common import parser, row, some_labels, table

import chainsdask
from chainsdask.pipeline.clusters.cluster import Cluster

ROUND = 15


class Pool:
    def __init__(self, options, name, cluster):
        self.folder, self.work = options.data.resolve() / name, options.work / f"labelling-{name}"
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)
        coco = json.loads((self.folder / "train.json").read_text())
        self.paths = {one["id"]: self.folder / one["file_name"] for one in coco["images"]}
        faces = self.folder / "faces.json"
        self.where = {"cluster": cluster, "quiet": True}
        self.how = {"reference": faces if faces.exists() else None, **self.where}

    def labels(self, ids):
        return some_labels(self.folder / "train.json", ids, self.work / "labels.json")

    def train(self, labels, effort):
        shutil.rmtree(self.work / "model", ignore_errors=True)
        chainsdask.train(labels, self.work / "model", effort=effort, **self.how)

    def detected(self, inputs):
        shutil.rmtree(self.work / "run", ignore_errors=True)
        return chainsdask.detect(self.work / "model", inputs, self.work / "run", **self.how).path

    def figures(self):
        test = self.folder / "test.json"
        return chainsdask.evaluate(self.detected(test), test, **self.where)["unseen"]

    def suggested(self, inputs, **how):
        """`suggest` keeps a still image's name, and that of its folder."""
        shutil.rmtree(self.work / "project", ignore_errors=True)
        written = chainsdask.suggest(inputs, ROUND, self.work / "project", **self.where, **how)
        ids = {(path.parent.name, path.stem): number for number, path in self.paths.items()}
        return {ids[path.parent.name, path.stem] for path in written}


def counts(options, cluster):
    """Every count is drawn from one pool, half of which shows the test's ten people, and half ten others."""
    pool = Pool(options, "youtube-pose", cluster)
    files = [pool.folder / "train.json", pool.folder / "strangers.json"]
    rng = np.random.default_rng(0)
    shuffled = [rng.permutation([one["id"] for one in json.loads(file.read_text())["images"]]) for file in files]
    table("labelled frames of youtube-pose", "mean px", "median px", "within half a face", "seconds to train")
    for count in (20, 50, 200, 1000):
        labels = [
            some_labels(file, set(ids[: count // 2].tolist()), pool.work / file.name)
            for file, ids in zip(files, shuffled)
        ]
        start = time.perf_counter()
        pool.train(labels, "normal")
        seconds, figures = time.perf_counter() - start, pool.figures()
        row(count, figures["mean_px"], figures["median_px"], figures["pck"], seconds)


def suggest(options, cluster):
    """Two rounds: from the images, and from a quick model's run. Each draw offers another four fifths of the pool."""
    table("set", "draw", "random: mean px", "median px", "suggested: mean px", "median px")
    for name in options.sets:
        pool = Pool(options, name, cluster)
        for draw in range(options.draws):
            offered = np.random.default_rng(draw).permutation(list(pool.paths))[: len(pool.paths) * 4 // 5].tolist()
            pool.train(pool.labels(set(offered[: 2 * ROUND])), "quick")
            random = pool.figures()
            frames = some_labels(pool.folder / "train.json", set(offered), pool.work / "offered.json")
            chosen = pool.suggested(frames, parts="any")
            pool.train(pool.labels(chosen), "quick")
            pool.train(pool.labels(chosen | pool.suggested(pool.detected(frames))), "quick")
            suggested = pool.figures()
            row(name, draw, random["mean_px"], random["median_px"], suggested["mean_px"], suggested["median_px"])


def newcomers(options, cluster):
    """A model of some recordings meets others. Its next frames are drawn from all, or suggested from its run."""
    table("set", "draw", "before: mean px", "random: mean px", "median px", "suggested: mean px", "median px")
    for name in options.sets:
        pool = Pool(options, name, cluster)
        recordings = sorted({path.parent for path in pool.paths.values()})
        for draw in range(options.draws):
            rng = np.random.default_rng(draw)
            known = set(rng.permutation(recordings)[: len(recordings) // 2])
            shuffled = rng.permutation(list(pool.paths)).tolist()
            first = set([number for number in shuffled if pool.paths[number].parent in known][: 2 * ROUND])
            pool.train(pool.labels(first), "quick")
            figures = [pool.figures()["mean_px"]]
            suggested = pool.suggested(pool.detected(pool.folder / "train.json"))
            for more in (rng.permutation(sorted(pool.paths.keys() - first))[:ROUND].tolist(), suggested):
                pool.train(pool.labels({*first, *more}), "quick")
                after = pool.figures()
                figures += [after["mean_px"], after["median_px"]]
            row(name, draw, *figures)


if __name__ == "__main__":
    sections = {"counts": counts, "suggest": suggest, "newcomers": newcomers}
    words = parser(__doc__, list(sections))
    words.add_argument("--sets", nargs="+", default=["youtube-pose", "treadmill", "lips"])
    words.add_argument("--draws", type=int, default=3)
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    with Cluster(given.work) as running:
        for section in given.only:
            sections[section](given, running)
