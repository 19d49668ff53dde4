"""Frames to label, written as a DeepLabCut project. No file that is already there is ever changed."""

import datetime
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from chainsdask.core.records import Results
from chainsdask.io.exports import deeplabcut_table, write_deeplabcut


def image_path(project: Path, recording: str, number: int) -> Path:
    return project / "labeled-data" / recording / f"img{number:06d}.png"


def write_config(
    project: Path, parts: Sequence[str], recordings: Mapping[str, tuple[int, int]], individuals: int
) -> None:
    """`recordings` are the videos' paths, with their width and height."""
    config = {
        "Task": project.name,
        "scorer": "labeller",
        "date": datetime.date.today().strftime("%b%d"),
        "multianimalproject": individuals > 1,
        "project_path": str(project),
        "video_sets": {path: {"crop": f"0, {width}, 0, {height}"} for path, (width, height) in recordings.items()},
        "bodyparts": "MULTI!" if individuals > 1 else list(parts),
        "skeleton": [],
        "skeleton_color": "black",
        "pcutoff": 0.5,
        "dotsize": 8,
        "alphavalue": 0.7,
        "colormap": "rainbow",
        "iteration": 0,
    }
    if individuals > 1:
        names = [f"individual{i + 1}" for i in range(individuals)]
        config |= {"individuals": names, "multianimalbodyparts": list(parts), "uniquebodyparts": []}
    if not (project / "config.yaml").exists():
        (project / "config.yaml").write_text(
            yaml.safe_dump(config, sort_keys=False, allow_unicode=True), encoding="utf-8"
        )


def write_predictions(images: Mapping[Path, np.ndarray], parts: Sequence[str], several: bool) -> None:
    """Rows for the images of one folder, as `machinelabels`: DeepLabCut's name for points that await a person."""
    import pandas as pd

    folder, pieces = next(iter(images)).parent, []
    for path, rows in images.items():
        rows = rows.copy()
        rows["instance"] = np.unique(rows["instance"], return_inverse=True)[1]
        pieces.append(
            (path.name, Results(np.zeros(1, int), np.zeros(1), np.zeros((1, 2)), np.array([0, len(rows)]), rows, []))
        )
    table = deeplabcut_table(pieces, parts, stills=True, several=several)
    table.index = pd.MultiIndex.from_product([["labeled-data"], [folder.name], table.index])
    stems = (f"machinelabels-iter{i}" for i in itertools.count())
    stem = next(stem for stem in stems if not any(folder.glob(f"{stem}.*")))
    write_deeplabcut(table, folder / f"{stem}.csv", folder / f"{stem}.h5")
