"""How far a model or a run has got, as seen from any shell."""

import json
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UsageError
from chainsdask.io.paths import StrPath
from chainsdask.pipeline.progress import STATUS
from chainsdask.store.lock import holder_of


def status(run: StrPath) -> dict[str, Any]:
    """The `state` of the last command on a run or a model, with its `stages`, `inputs` and `failures`.

    The state is running, finished, failed, interrupted, or stopped (killed, with no chance to say so).
    """
    try:
        saved = json.loads(Path(run, STATUS).read_bytes())
    except (OSError, ValueError):
        raise UsageError(f"{run}: not a run or a model that a command has worked on") from None
    holder = holder_of(Path(run))
    if saved["state"] == "running" and holder is None:
        # It may have finished between the two readings.
        saved = json.loads(Path(run, STATUS).read_bytes())
        return saved | ({"state": "stopped", "dashboard": ""} if saved["state"] == "running" else {})
    return saved | ({"host": holder["host"], "pid": holder["pid"]} if holder else {})
