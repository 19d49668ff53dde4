"""The release number, and what tells one state of the code from another."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.1.0"

# These cannot change a stored number, so mending them must not make a long run start afresh.
_NO_BEARING_ON_RESULTS = ("cli.py", "web/", "report/", "pipeline/clusters/", "io/labels/")


@functools.cache
def code_digest() -> str:
    """Text that changes with any code that features and results depend on, also between releases."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if not path.relative_to(package).as_posix().startswith(_NO_BEARING_ON_RESULTS):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
