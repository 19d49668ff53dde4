"""Find object parts and whole objects in large image and video collections.

Each command is the function of its name. They are imported on first use, so that `--help` answers at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from chainsdask.commands import SUMMARIES
from chainsdask.core.errors import ChainsdaskError, UsageError
from chainsdask.core.version import __version__

if TYPE_CHECKING:
    from chainsdask.commands.correct import correct
    from chainsdask.commands.demo import demo
    from chainsdask.commands.detect import detect
    from chainsdask.commands.evaluate import evaluate
    from chainsdask.commands.explain import explain
    from chainsdask.commands.export import export
    from chainsdask.commands.label import label
    from chainsdask.commands.measure import measure
    from chainsdask.commands.overlay import overlay
    from chainsdask.commands.report import report
    from chainsdask.commands.review import review
    from chainsdask.commands.run import run
    from chainsdask.commands.status import status
    from chainsdask.commands.suggest import suggest
    from chainsdask.commands.track import track
    from chainsdask.commands.train import train
    from chainsdask.pipeline.model import Model, load_model
    from chainsdask.pipeline.results import Run, open_run

# The function takes the subpackage's name. Imported now, the subpackage will not take it back later.
importlib.import_module(f"{__name__}.report")
del globals()["report"]

_MODULES = {name: f"commands.{name}" for name in SUMMARIES} | {
    "Model": "pipeline.model",
    "load_model": "pipeline.model",
    "Run": "pipeline.results",
    "open_run": "pipeline.results",
}

__all__ = [
    "ChainsdaskError",
    "Model",
    "Run",
    "UsageError",
    "__version__",
    "correct",
    "demo",
    "detect",
    "evaluate",
    "explain",
    "export",
    "label",
    "load_model",
    "measure",
    "open_run",
    "overlay",
    "report",
    "review",
    "run",
    "status",
    "suggest",
    "track",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
