"""Error against the number of labelled frames, and frames from `suggest` against random ones.

A set's training frames are the pool. To "label" one is to reveal its published label.
"""

import json
import shutil
import time

import numpy as np
from common import parser, row, some_labels, table

import chainsdask


class Pool:
    def __init__(self, options):
        self.folder, self.work = options.data.resolve() / options.set, options.work / f"labelling-{options.set}"
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(parents=True)
        coco = json.loads((self.folder / "train.json").read_text())
        self.paths = {one["id"]: self.folder / one["file_name"] for one in coco["images"]}
        faces = self.folder / "faces.json"
        self.how = {"reference": faces if faces.exists() else None, "quiet": True}
        self.settings = {"refine": False} if options.first_stage else {}

    def tried(self, name, ids, again=False):
        """Train on these frames, and print the errors on the test frames."""
        some_labels(self.folder / "train.json", ids, self.work / "labels.json")
        if not again:
            shutil.rmtree(self.work / "model", ignore_errors=True)
        start = time.perf_counter()
        chainsdask.train(self.work / "labels.json", self.work / "model", settings=self.settings, **self.how)
        seconds, test = time.perf_counter() - start, self.folder / "test.json"
        figures = chainsdask.evaluate(self.detected(test), test, quiet=True)["unseen"]
        row(name, len(ids), figures["mean_px"], figures["median_px"], figures["pck"], seconds)

    def detected(self, inputs):
        shutil.rmtree(self.work / "run", ignore_errors=True)
        return chainsdask.detect(self.work / "model", inputs, self.work / "run", **self.how).path

    def suggested(self, inputs, count, **how):
        """`suggest` keeps a still image's name, and that of its folder."""
        shutil.rmtree(self.work / "project", ignore_errors=True)
        written = chainsdask.suggest(inputs, count, self.work / "project", quiet=True, **how)
        ids = {(path.parent.name, path.stem): number for number, path in self.paths.items()}
        return {ids[path.parent.name, path.stem] for path in written}


def main(options):
    pool = Pool(options)
    shuffled = np.random.default_rng(0).permutation(list(pool.paths)).tolist()
    table(options.set, "labelled frames", "mean px", "median px", "within tolerance", "seconds to train")
    for count in (10, 20, 50, 200):
        if count <= len(shuffled):
            pool.tried("random", set(shuffled[:count]))
    varied = pool.suggested(pool.folder / "train.json", 20, parts="any")
    pool.tried("suggested from the images", varied)
    grown = varied | pool.suggested(pool.detected(pool.folder / "train.json"), 30)
    pool.tried("those, and 30 suggested from their run", grown, again=True)
    grown |= pool.suggested(pool.detected(pool.folder / "train.json"), 10)
    pool.tried("10 more, reusing the stored features", grown, again=True)


if __name__ == "__main__":
    words = parser(__doc__)
    words.add_argument("--set", default="youtube-pose")
    words.add_argument("--first-stage", action="store_true", help="train no refiner")
    main(words.parse_args())
