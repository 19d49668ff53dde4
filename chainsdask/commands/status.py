"""The status command."""

import dataclasses
from typing import Any

from chainsdask.commands.options import RunFolder, command
from chainsdask.pipeline import status as saved


@dataclasses.dataclass(frozen=True)
class StatusOptions:
    run: RunFolder


@command(StatusOptions)
def status(options: StatusOptions) -> dict[str, Any]:
    """The `state` of the last command on a run or a model, with its `stages`, `inputs`, `failures` and `warnings`.

    The state is running, finished, failed, interrupted, or stopped (killed, with no chance to say so). While it runs,
    its owner is also given the link to its `dashboard`.
    """
    return saved.status(options.run)
