"""The demo command: everything, end to end, on scenes that it draws."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from chainsdask.commands.detect import detect
from chainsdask.commands.evaluate import evaluate
from chainsdask.commands.options import Computing, Form, Option, StrPath, command
from chainsdask.commands.overlay import overlay
from chainsdask.commands.train import train
from chainsdask.core.errors import UsageError
from chainsdask.io.outputs import Outputs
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
    "refine": False,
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


@dataclasses.dataclass(frozen=True)
class DemoOptions(Computing):
    out: Annotated[StrPath, Option(Form.PATH, "DIR", "default: chainsdask-demo")] = "chainsdask-demo"


@command(DemoOptions)
def demo(options: DemoOptions) -> Demo:
    """Draw figures with decoy hands, and compare chains with the star model on them; then find drawn objects."""
    folder = Path(options.out).absolute()
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists()):
        raise UsageError(f"{folder}: the demo did not make it, so it is left alone; choose another --out")
    for name in ("chains.png", "objects.png"):
        Outputs().check(folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    shown = _draw_scenes(folder)["people-test"][:_SHOWN]
    figures, panels = {}, []
    with Cluster(folder, **options.where) as cluster:
        where: Where = {"cluster": cluster, "quiet": options.quiet}
        for method in ("chains", "star"):
            labels, tested = folder / "people-train.json", folder / "people-test.json"
            model = train(labels, folder / f"{method}-model", method=method, reference=labels, settings=_PARTS, **where)
            detect(model, tested, folder / f"{method}-run", reference=tested, **where)
            figures[method] = evaluate(folder / f"{method}-run", tested, **where)["unseen"]
            for scene in shown:
                canvas = winning_chains(scene.image, model.graph(scene.image, scene.boxes), model.names, _SIDE)
                canvas.caption(method)
                panels.append(canvas.pixels)
        model = train(folder / "objects-train.json", folder / "objects-model", settings=_OBJECTS, **where)
        detect(model, folder / "objects-test.json", folder / "objects-run", **where)
        figures["objects"] = evaluate(folder / "objects-run", folder / "objects-test.json", **where)["unseen"]
    with Outputs() as outputs:
        chains = save_picture(sheet(panels, _SHOWN), folder / "chains.png", outputs)
    return Demo(figures, [chains, *overlay(folder / "objects-run", folder / "objects.png")])


def _draw_scenes(folder: Path) -> dict[str, list[synthetic.Scene]]:
    """Each set of scenes, which is saved under its name unless it is there already."""
    rng = np.random.default_rng(0)
    scenes = {
        "people-train": [synthetic.people(rng) for _ in range(80)],
        "people-test": [synthetic.people(rng) for _ in range(40)],
        "objects-train": [synthetic.objects(rng) for _ in range(32)],
        "objects-test": [synthetic.objects(rng) for _ in range(12)],
    }
    for name, some in scenes.items():
        if not (folder / f"{name}.json").exists():
            synthetic.save_scenes(some, folder / f"{name}.json")
    return scenes
