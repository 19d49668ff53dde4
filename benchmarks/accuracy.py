"""The accuracy tables: train on each set, detect in its test frames, and compare with their labels."""

import time
from typing import NamedTuple

import numpy as np
from common import errors_of, fresh_run, model_of, parser, row, table

import chainsdask
from chainsdask.core import poses
from chainsdask.io.labels import read_labels

FACES = {"reference": "faces.json"}
FIRST_STAGE = {"settings": {"refine": False}}
NETWORK = {"descriptor": "network"}


class Trial(NamedTuple):
    set: str
    how: dict | None = None
    train: str = "train.json"
    test: str = "test.json"

    @property
    def options(self):
        """As the command line has them."""
        words = [f"--{key} {value}" for key, value in (self.how or {}).items() if key != "settings"]
        if "settings" in (self.how or {}):
            words.append("--set refine=no")
        words += [name for name in (self.train, self.test) if name not in ("train.json", "test.json")]
        return " ".join(words)

    def run(self, options):
        """The finished run, and the seconds that training took. Those are few if the model was there already."""
        folder = options.data / self.set
        how = dict(self.how or {})
        boxes = folder / "faces.json" if how.get("reference") == "faces.json" else None
        name = "-".join([self.set, *self.options.replace(self.test, "").replace("--", "").split()])
        start = time.perf_counter()
        model = model_of(options, name, folder / self.train, **how | ({"reference": boxes} if boxes else {}))
        seconds = time.perf_counter() - start
        return chainsdask.detect(model, folder / self.test, fresh_run(options), reference=boxes, quiet=True), seconds


def paired_errors(run, labels):
    """For each labelled frame: itself, its (individuals, parts, 2) labels, and their errors."""
    found = dict(iter(run.table().groupby(["source", "frame"])))
    for frame, instances in read_labels([labels]).frames.items():
        truths = np.array(poses.posed(instances))
        yield frame, truths, errors_of(truths, found[frame][["x", "y"]].to_numpy().reshape(-1, *truths.shape[1:]))


def within_a_tenth(run, labels):
    hits = [
        (errors <= np.nanmax(poses.distances(truths), (1, 2))[:, None] / 10)[~np.isnan(errors)]
        for _, truths, errors in paired_errors(run, labels)
    ]
    return float(np.concatenate(hits).mean())


def animals(options):
    trials = [Trial(name) for name in ("openfield", "mirror-mouse", "treadmill", "pupil", "lips")]
    trials += [
        Trial("openfield", test="moved.json"),
        *(Trial("treadmill", {"effort": e}) for e in ("quick", "thorough")),
    ]
    table("set", "options", "mean px", "median px", "within a tenth of the body", "seconds to train")
    for trial in trials:
        run, seconds = trial.run(options)
        labels = options.data / trial.set / trial.test
        figures = chainsdask.evaluate(run.path, labels, quiet=True)["unseen"]
        row(trial.set, trial.options, figures["mean_px"], figures["median_px"], within_a_tenth(run, labels), seconds)


def groups(options):
    trials = [Trial("flies"), Trial("flies", train="one-way.json"), Trial("fly-legs"), Trial("bees")]
    table("set", "options", "within a tenth", "median px", "extra for each", "identity switches", "seconds to train")
    for trial in trials:
        run, seconds = trial.run(options)
        labels = options.data / trial.set / trial.test
        figures = chainsdask.evaluate(run.path, labels, quiet=True)["unseen"]
        extra, switches = figures["extra"] / figures["individuals"], figures.get("identity_switches", "")
        row(trial.set, trial.options, within_a_tenth(run, labels), figures["median_px"], extra, switches, seconds)


def wrists(options, trials):
    table("set", "options", "wrists within half a face", "seconds to train")
    for trial in trials:
        run, seconds = trial.run(options)
        labels = options.data / trial.set / trial.test
        faces = read_labels([labels.with_name("faces.json")]).frames
        are_wrists = ["wrist" in part or "hand" in part for part in read_labels([labels]).parts]
        shares = np.array(
            [errors[0, are_wrists] / faces[frame][0].box[2] for frame, _, errors in paired_errors(run, labels)]
        )
        row(trial.set, trial.options, float((shares[~np.isnan(shares)] <= 0.5).mean()), seconds)


def people(options):
    ways = [
        None,
        {"reference": "head"},
        {"reference": "face"},
        FACES,
        FACES | {"preset": "paper"},
        FACES | {"method": "tree"},
    ]
    trials = [Trial("youtube-pose", how) for how in ways]
    for name in ("buffy", "decoys"):
        trials += [Trial(name, how) for how in (FACES, FACES | FIRST_STAGE, FACES | FIRST_STAGE | {"method": "star"})]
    wrists(options, trials)


def network(options):
    trials = [Trial(name, FACES | NETWORK) for name in ("youtube-pose", "buffy")]
    wrists(options, [*trials, Trial("youtube-pose", FACES | NETWORK, train="strangers.json")])


def objects(options):
    hog, dpm = {"method": "hog"}, {"method": "dpm"}
    trials = [Trial("uiuc-cars"), *(Trial("uiuc-cars", how, test="test-scales.json") for how in (None, hog))]
    trials += [*(Trial("raccoon", how) for how in (None, hog, dpm)), Trial("pedestrians"), Trial("pedestrians", dpm)]
    table("set", "options", "AP50", "seconds to train")
    for trial in trials:
        run, seconds = trial.run(options)
        figures = chainsdask.evaluate(run.path, options.data / trial.set / trial.test, quiet=True)["unseen"]
        row(trial.set, trial.options, figures["ap50"], seconds)


def tracks(options):
    table("sequence", "boxes held at an IoU of 0.5")
    for name in ("TUD-Campus", "TUD-Stadtmitte"):
        folder = options.data / "pedestrians" / name
        run = chainsdask.track(folder / "img1", folder / "first-frame.txt", fresh_run(options), quiet=True)
        row(name, chainsdask.evaluate(run.path, folder / "gt.txt", quiet=True)["unseen"]["overlap_50"])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (animals, groups, people, network, objects, tracks)}
    given = parser(__doc__, list(sections)).parse_args()
    given.data = given.data.resolve()
    for chosen in given.only:
        sections[chosen](given)
