"""The demo command: everything, end to end, on scenes that it draws."""

import dataclasses
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from chainsdask.commands.detect import detect
from chainsdask.commands.evaluate import evaluate
from chainsdask.commands.overlay import overlay
from chainsdask.commands.train import train
from chainsdask.core.errors import UsageError
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.clusters.cluster import Cluster, Where
from chainsdask.report.chains import winning_chains
from chainsdask.report.drawing import save_picture, sheet
from chainsdask.report.text import aligned
from chainsdask.training import synthetic

_MARK = ".chainsdask-demo"
_SHOWN, _SIDE = 4, 300
# Small enough to be searched exactly, and with the choices that take longest to validate made already.
_PARTS = {
    "views": 400,
    "steps": 400,
    "rows": 30_000,
    "scale": 1,
    "context": 0,
    "rotation": 180,
    "mirror": True,
    "radius": 4.3,
}
_OBJECTS = {"views": 400, "steps": 600, "rows": 20_000}


@dataclasses.dataclass(frozen=True)
class Demo:
    """The figures on unseen scenes of the `chains`, `star` and `objects` models, and the pictures saved."""

    figures: dict[str, dict[str, Any]]
    pictures: list[Path]

    def __str__(self) -> str:
        hands = {name: self.figures[name]["parts"]["hand"] for name in ("chains", "star")}
        rows = [[name, f"{found['pck']:.0%}", f"{found['median_px']:.1f}"] for name, found in hands.items()]
        return "\n".join(
            [
                "Each figure has three hands that look alike, and only one is joined to its face.",
                aligned([["", "right hand found", "median px"], *rows]),
                f"Whole objects (carts and lamps): AP50 {self.figures['objects']['ap50']:.2f}",
                *(f"Picture: {path}" for path in self.pictures),
            ]
        )


def demo(out: StrPath = "chainsdask-demo", **where: Unpack[Where]) -> Demo:
    """Draw figures with decoy hands, and compare chains with the star model on them; then find drawn objects."""
    folder, rng = Path(out).absolute(), np.random.default_rng(0)
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists()):
        raise UsageError(f"{folder}: the demo did not make it, so it is left alone; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    scenes = {
        "people-train": [synthetic.people(rng) for _ in range(80)],
        "people-test": [synthetic.people(rng) for _ in range(40)],
        "objects-train": [synthetic.objects(rng) for _ in range(32)],
        "objects-test": [synthetic.objects(rng) for _ in range(12)],
    }
    files = {name: folder / f"{name}.json" for name in scenes}
    for name, path in files.items():
        if not path.exists():
            synthetic.save_scenes(scenes[name], path)
    figures, panels = {}, []
    with Cluster(folder, **where) as cluster:
        shared: Where = {"cluster": cluster, "quiet": where.get("quiet", False)}
        for name, kind in (("chains", "people"), ("star", "people"), ("objects", "objects")):
            taught, tested, of_parts = files[f"{kind}-train"], files[f"{kind}-test"], kind == "people"
            model = train(
                taught,
                folder / f"{name}-model",
                method="star" if name == "star" else "chains",
                reference=taught if of_parts else None,
                settings=_PARTS if of_parts else _OBJECTS,
                **shared,
            )
            detect(model, tested, folder / f"{name}-run", reference=tested if of_parts else None, **shared)
            figures[name] = evaluate(folder / f"{name}-run", tested, **shared)["unseen"]
            for scene in scenes["people-test"][: _SHOWN * of_parts]:
                canvas = winning_chains(scene.image, model.graph(scene.image, scene.boxes), model.names, _SIDE)
                canvas.caption(name)
                panels.append(canvas.pixels)
    pictures = [
        save_picture(sheet(panels, _SHOWN), folder / "chains.png"),
        *overlay(folder / "objects-run", folder / "objects.png"),
    ]
    return Demo(figures, pictures)
