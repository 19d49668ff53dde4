"""How project.tar.xz was made: `python make.py /lab/project`, in a clone at commit 37932ae, with its tests.

It holds drawn pictures, a tiny model of each method and kind of reference, runs of each kind, and what that release
detected and exported. It is never made again: later code must open it as it is.
"""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import cv2
import numpy as np
from safetensors.numpy import save_file

import chainsdask
from chainsdask import drawn
from chainsdask.index.shards import build_index
from chainsdask.io.video import write_video
from chainsdask.pipeline.clusters.cluster import Cluster
from tests.support import tiny_dinov2

SMALL = {"views": 300, "steps": 300, "rows": 1000, "width": 16}
PARTS = SMALL | {"scale": 1, "context": 0, "rotation": 180, "mirror": True}
UPRIGHT = PARTS | {"rotation": 5, "mirror": False}
BOXES = "boxes"
# Each model's scenes, reference and other arguments.
MODELS = {
    "chains": ("alone", None, {"settings": PARTS | {"scale": 24}}),
    "chains-scout": ("wide", None, {"settings": PARTS | {"scale": 18}}),
    "chains-links": ("people", BOXES, {"settings": PARTS | {"gain": 3, "limb_weight": 0, "rows": 4000}}),
    "chains-limbs": ("people", BOXES, {"settings": PARTS | {"gain": 0, "limb_weight": 0.7, "settle": True}}),
    "chains-paper": ("portraits", BOXES, {"preset": "paper", "settings": {"scale": 1, "radius": 4}}),
    "chains-part": ("alone", "head", {"settings": PARTS}),
    "chains-several": ("crowd", None, {"settings": PARTS | {"limb_weight": 0}}),
    "chains-face": ("portraits", "face", {"settings": UPRIGHT}),
    "chains-network": ("alone", BOXES, {"descriptor": "network", "settings": PARTS | {"tokens": 60, "backbone": "w"}}),
    "star": ("alone", BOXES, {"method": "star", "settings": PARTS}),
    "star-sharded": ("alone", BOXES, {"method": "star", "settings": PARTS}),
    "tree": ("alone", None, {"method": "tree", "settings": {"types": 4, "views": 100, "scale": 24}}),
    "tree-boxes": ("alone", BOXES, {"method": "tree", "settings": {"types": 4, "views": 100}}),
    "chains-objects": ("objects", None, {"settings": SMALL | {"rows": 3000}}),
    "hog": ("objects", None, {"method": "hog", "settings": {"rounds": 1}}),
    "dpm": ("objects", None, {"method": "dpm", "settings": {"rounds": 1, "parts": 3}}),
}
EXPORTS = {
    "plain": ["csv", "dlc"],
    "stills": ["csv", "coco"],
    "linked": ["csv", "dlc"],
    "linked-objects": ["csv", "mot"],
    "tracked": ["csv", "mot"],
}


def portrait(rng):
    """A face that the cascade takes for one, above a hand."""
    image, (x, y) = drawn.backdrop(rng, 110, 210), rng.integers(45, 60, 2).tolist()
    cv2.ellipse(image, (x, y - 4), (22, 26), 0, 0, 360, (50, 35, 25), -1)
    cv2.ellipse(image, (x, y), (18, 23), 0, 0, 360, (225, 185, 160), -1)
    for side in (-8, 8):
        cv2.ellipse(image, (x + side, y - 5), (5, 3), 0, 0, 360, (70, 50, 45), -1)
    cv2.ellipse(image, (x, y + 6), (4, 1), 0, 0, 360, (150, 110, 95), -1)
    cv2.ellipse(image, (x, y + 13), (7, 2), 0, 0, 360, (130, 70, 70), -1)
    cv2.circle(image, (x + 25, y + 135), 8, (240, 200, 170), -1)
    pose = np.array([[(x, y), (x + 25, y + 135)]], float)
    return drawn.Scene(cv2.GaussianBlur(image, (0, 0), 1.3), np.array([[x - 19.5, y - 19.5, 40, 40]]), pose)


def main(project):
    rng = np.random.default_rng(0)
    project.mkdir(parents=True)
    os.chdir(project)
    Path("w").mkdir()
    save_file(tiny_dinov2(rng, width=64, depth=1), "w/model.safetensors")
    kinds = {
        "alone": (16, lambda: drawn.people(rng, decoys=0)),
        "wide": (16, lambda: drawn.people(rng, decoys=0, size=0.6, side=400)),
        "people": (16, lambda: drawn.people(rng)),
        "crowd": (12, lambda: drawn.people(rng, count=2, decoys=0)),
        "portraits": (12, lambda: portrait(rng)),
        "objects": (20, lambda: drawn.objects(rng)),
    }
    for kind, (count, scene) in kinds.items():
        drawn.save_scenes([scene() for _ in range(count)], Path(f"train/{kind}.json"))
        drawn.save_scenes([scene() for _ in range(2)], Path(f"pictures/{kind}.json"))
    Path("videos").mkdir()
    for name, scene in (("alone", kinds["alone"][1]()), ("crowd", kinds["crowd"][1]()), ("carts", drawn.objects(rng))):
        frames = (np.roll(scene.image, n, 1) for n in range(12))
        write_video(f"videos/{name}.mp4", frames, 25, scene.image.shape[1::-1])
    lines = [f"1,{i + 1},{x + 1:.1f},{y + 1:.1f},{w:.1f},{h:.1f},1\n" for i, (x, y, w, h) in enumerate(scene.boxes)]
    Path("first-frame.txt").write_text("".join(lines))
    for path in project.rglob("*"):
        os.utime(path, (1_700_000_000, 1_700_000_000))  # Whole seconds survive an archive.
    predictions, usual = {}, build_index.__defaults__
    with Cluster(project, workers=2) as cluster:
        where = {"cluster": cluster, "quiet": True}
        for name, (kind, reference, options) in MODELS.items():
            labels, tested = f"train/{kind}.json", f"pictures/{kind}.json"
            build_index.__defaults__ = (800, 800) if name == "star-sharded" else usual
            given = labels if reference == BOXES else reference
            model = chainsdask.train(labels, f"models/{name}", reference=given, **options, **where)
            shutil.rmtree(model.path / "features", ignore_errors=True)
            boxes = tested if reference == BOXES else None
            table = chainsdask.detect(model, tested, f"scratch/{name}", reference=boxes, **where).table()
            rows = json.loads(table.drop(columns=["source", "time"]).to_json(orient="records"))
            predictions[name] = {"pictures": tested, "reference": boxes, "rows": rows}
        chainsdask.detect("models/chains", "videos/alone.mp4", "runs/plain", **where)
        chainsdask.detect("models/hog", "pictures/objects.json", "runs/stills", **where)
        chainsdask.evaluate("runs/stills", "pictures/objects.json", **where)
        chainsdask.detect("models/chains-several", "videos/crowd.mp4", "runs/linked", link=True, **where)
        chainsdask.detect("models/hog", "videos/carts.mp4", "runs/linked-objects", link=True, **where)
        chainsdask.track("videos/carts.mp4", "first-frame.txt", "runs/tracked", **where)
        for run, formats in EXPORTS.items():
            for form in formats:
                chainsdask.export(f"runs/{run}", form, f"exports/{run}/{form}", **where)
    Path("predictions.json").write_text(json.dumps(predictions))
    for folder in ("w", "train", "scratch"):
        shutil.rmtree(folder)
    with tarfile.open(Path(__file__).with_name("project.tar.xz"), "w:xz") as archive:
        archive.add(project, "project")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
