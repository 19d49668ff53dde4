"""What a Python child process needs to import the same code as its parent."""

import os
import sys


def child_environment() -> dict[str, str]:
    """This process's environment, with its import path. Start the child with -P, so that it adds no folder to that."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
