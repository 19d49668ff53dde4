"""The methods, by name. Each is a module that fits `method`, and is imported only when used."""

import importlib
from typing import TYPE_CHECKING, NamedTuple

from chainsdask.core.errors import UsageError

if TYPE_CHECKING:
    from chainsdask.core.method import Method

FACE = "face"
"""The reference that an off-the-shelf detector finds."""
SIFT, NETWORK = "sift", "network"


class Entry(NamedTuple):
    module: str
    finds: tuple[str, ...]
    presets: tuple[str, ...] = ()
    takes_backbone: bool = False


METHODS = {
    "chains": Entry("chainsdask.chains.method", ("parts", "objects"), ("paper",), takes_backbone=True),
    "star": Entry("chainsdask.chains.method", ("parts", "objects"), ("paper",), takes_backbone=True),
    "tree": Entry("chainsdask.pictorial.mixture.method", ("parts",)),
    "hog": Entry("chainsdask.pictorial.dpm.method", ("objects",)),
    "dpm": Entry("chainsdask.pictorial.dpm.method", ("objects",)),
}


def method_named(name: str) -> "Method":
    if name not in METHODS:
        raise UsageError(f"no method is called {name!r}; the methods are {', '.join(METHODS)}")
    return importlib.import_module(METHODS[name].module)
