"""Which blanks of a DeepLabCut table are hidden parts, and which are not labelled yet.

The table has one kind of blank. So the labelling page keeps a file beside it that lists the hidden points of each image
that it has edited. In those images, any other blank is not labelled yet. In the rest, a blank is hidden, as usual.
"""

from pathlib import Path

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.deeplabcut.tables import LABELS
from chainsdask.io.labels.text import read_text

HiddenParts = dict[str, list[tuple[str, str]]]
"""The individual and the part of each hidden point, by the image's file name."""


def hidden_path(table: Path) -> Path:
    return table.with_name(f"HiddenParts{table.stem.removeprefix(LABELS)}.json")


def read_hidden(table: Path) -> HiddenParts:
    path = hidden_path(table)
    if not path.exists():
        return {}
    try:
        return msgspec.json.decode(read_text(path), type=HiddenParts)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"{path}: this list of hidden parts is damaged ({error}). If you delete it, every blank counts as hidden"
        ) from None
