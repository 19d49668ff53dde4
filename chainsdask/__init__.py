"""Find object parts and whole objects in large image and video collections.

Each command is the function of its name. They are imported on first use, so that `--help` answers at once.
"""

import importlib
from typing import TYPE_CHECKING, Any

from chainsdask.errors import ChainsdaskError, UsageError
from chainsdask.version import __version__

if TYPE_CHECKING:
    from chainsdask.pipeline.demo import demo
    from chainsdask.pipeline.detection import detect
    from chainsdask.pipeline.evaluating import evaluate
    from chainsdask.pipeline.explaining import explain
    from chainsdask.pipeline.exporting import export
    from chainsdask.pipeline.jobs import run
    from chainsdask.pipeline.model import Model, load_model
    from chainsdask.pipeline.overlaying import overlay
    from chainsdask.pipeline.reporting import report
    from chainsdask.pipeline.results import Run, open_run
    from chainsdask.pipeline.status import status
    from chainsdask.pipeline.suggesting import suggest
    from chainsdask.pipeline.tracking import track
    from chainsdask.pipeline.training import train

# The function takes the subpackage's name. Imported now, the subpackage will not take it back later.
importlib.import_module(f"{__name__}.report")
del globals()["report"]

_MODULES = {
    "explain": "explaining",
    "export": "exporting",
    "overlay": "overlaying",
    "report": "reporting",
    "run": "jobs",
    "suggest": "suggesting",
    "track": "tracking",
    "Model": "model",
    "Run": "results",
    "demo": "demo",
    "detect": "detection",
    "evaluate": "evaluating",
    "load_model": "model",
    "open_run": "results",
    "status": "status",
    "train": "training",
}

__all__ = [
    "ChainsdaskError",
    "Model",
    "Run",
    "UsageError",
    "__version__",
    "demo",
    "detect",
    "evaluate",
    "explain",
    "export",
    "load_model",
    "open_run",
    "overlay",
    "report",
    "run",
    "status",
    "suggest",
    "track",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.pipeline.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
