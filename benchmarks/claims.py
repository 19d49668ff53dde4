"""The chains paper's claims: links against none, their length, inference, selection, unseen poses and small hands."""

import dataclasses
import os

import numpy as np
from common import model_of, parser, row, some_labels, table

from chainsdask.chains.keypoints.estimate import estimate_of
from chainsdask.core import boxes
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pipeline.clusters.tasks import call
from chainsdask.training import synthetic

FIRST_STAGE = {"refine": False}
# Left to itself, validation would switch off the very links that are under test. These start chains at the face.
SETTINGS = {"default": FIRST_STAGE | {"gain": 100, "leak": 1e-3, "limb_weight": 0}, "paper": {}}
LIMBS = FIRST_STAGE | {"gain": 0, "limb_weight": 0.7}
VARIANTS = {
    **{f"M = {length}": {"length": length} for length in (1, 2, 3, 4)},
    **{f"M = 4, {name}": {"inference": name} for name in ("marginal", "map", "mixed")},
}


def hits(model, shots, variants):
    """(variants, shots) shares of the wrists or hands that are within half a face. Each shot is searched once."""
    trained = model.detector.model
    found = []
    hands = [i for i, name in enumerate(model.names) if "wrist" in name or "hand" in name]
    for image, face, pose in shots:
        features, evidence, as_trained = model.detector.examine(image, face)
        errors = []
        for changes in variants:
            estimate = as_trained
            if changes:
                params = dataclasses.replace(trained.params, **changes)
                estimate = estimate_of(evidence, trained.bank, trained.springs, params, referenced=True)
            errors.append(np.linalg.norm(features.to_image(estimate.pose) - pose, axis=1)[hands])
        found.append((np.array(errors) <= boxes.widths(face) / 2).mean(1))
    return np.transpose(found)


def interval(values, groups, sign=""):
    """The mean, and its 95% bootstrap interval over the groups."""
    members = np.unique(groups, return_inverse=True)[1]
    sums, counts = np.bincount(members, values), np.bincount(members)
    draws = np.random.default_rng(0).integers(len(sums), size=(4000, len(sums)))
    low, high = np.quantile(sums[draws].sum(1) / counts[draws].sum(1), [0.025, 0.975])
    return f"{values.mean():{sign}.2f} ({low:{sign}.2f} to {high:{sign}.2f})"


def thinned(options, labels):
    out = options.work / f"{options.set}-{options.every}-{labels.name}"
    return some_labels(labels, slice(None, None, options.every), out)


def real(options):
    folder = options.data.resolve() / options.set
    faces = read_labels([folder / "faces.json"]).frames
    test = read_labels([thinned(options, folder / "test.json")])
    shots = [
        (read_frame(frame), np.array(faces[frame][0].box), truth.points) for frame, (truth, *_) in test.frames.items()
    ]
    videos = [os.path.dirname(frame.source) for frame in test.frames]
    videos = videos if len(set(videos)) > 1 else range(len(videos))

    def tried(name, variants=({},), **how):
        labels = thinned(options, folder / "train.json")
        name = f"claims-{options.set}-{options.every}-{name}"
        return call(hits, (model_of(options, name, labels, reference=folder / "faces.json", **how), shots, variants))

    for choice in options.presets:
        preset = "paper" if choice == "paper" else None
        settings = SETTINGS[choice]
        table(f"{options.set}, {choice}", "within half a face", "gain over star")
        results = dict(zip(VARIANTS, tried(f"{preset}-links", VARIANTS.values(), preset=preset, settings=settings)))
        # The preset's widths are chosen with no links, so its chains of one feature are its star model.
        star = results["M = 1"] if preset else tried("star", method="star", settings=FIRST_STAGE)[0]
        # With all of the preset's dense features on the object, joining them takes seconds a frame.
        name, how = ("star", {"method": "star"}) if preset else ("M = 4", {})
        unselected = settings | {"selection": "all"}
        results[f"{name}, no selection"] = tried(f"{preset}-all", preset=preset, settings=unselected, **how)[0]
        if not preset:
            results["limbs in place of those links"] = tried("limbs", settings=LIMBS)[0]
        row("star", interval(star, videos), "")
        for name, found in results.items():
            row(name, interval(found, videos), interval(found - star, videos, "+"))


def composed(options):
    """Training shows nearly straight arms and whole hands. Both models see local patches, as in the paper."""
    rng = np.random.default_rng(0)
    straight = (-0.3, 0.3)
    labels = options.work / "straight-arms.json"
    if not labels.exists():
        synthetic.save_scenes([synthetic.people(rng, bends=straight) for _ in range(100)], labels)
    settings = {"scale": 1, "context": 0, "rotation": 180, "mirror": True, "radius": 4.3, "views": 1000, "steps": 1500}
    settings |= FIRST_STAGE
    models = [
        model_of(options, f"straight-{method}", labels, reference=labels, method=method, settings=settings)
        for method in ("star", "chains")
    ]
    tests = {"as in training": {}, "elbows bent 35 to 60 degrees": {"bends": (0.6, 1.05)}}
    tests |= {"elbows bent 60 to 90 degrees": {"bends": (1.05, 1.57)}}
    tests |= {f"hands at {share:.0%}": {"hand": share} for share in (0.6, 0.3, 0.0)}
    table("drawn figures with two decoys", "star", "chains")
    for name, how in tests.items():
        rng = np.random.default_rng(1)
        scenes = [synthetic.people(rng, **{"bends": straight} | how) for _ in range(150)]
        shots = [(scene.image, scene.boxes[0], scene.poses[0]) for scene in scenes]
        row(name, *(interval(call(hits, (model, shots, [{}]))[0], range(len(shots))) for model in models))


if __name__ == "__main__":
    sections = {"real": real, "drawn": composed}
    words = parser(__doc__, list(sections))
    words.add_argument("--set", default="youtube-pose")
    words.add_argument("--every", type=int, default=1, help="use one frame in this many, to save time")
    words.add_argument("--presets", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    given = words.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for name in given.only:
        sections[name](given)
