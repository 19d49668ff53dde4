"""MOTChallenge text, in which frames and pixels count from 1."""

import math
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from chainsdask.io.tables import open_text

# As in MOTChallenge's own files of detections.
_NO_IDENTITY = -1


def write_boxes(path: Path, pieces: Iterable[tuple[np.ndarray, np.ndarray]], has_identities: bool) -> None:
    """Each piece is some rows, led by the frame number of each."""
    with open_text(path) as file:
        for frames, rows in pieces:
            boxes = rows[["instance", "x", "y", "width", "height", "score"]].tolist()
            for frame, (instance, x, y, width, height, score) in zip(frames.tolist(), boxes):
                if math.isnan(x):
                    continue
                identity = instance if has_identities else _NO_IDENTITY
                box = f"{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f}"
                file.write(f"{frame + 1},{identity},{box},{score:.7g},-1,-1,-1\n")
