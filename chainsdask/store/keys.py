"""Names for stored things, from the facts that decide their content."""

import hashlib
import json
from typing import Any


def key_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:24]
