"""Results in other tools' formats. Each writer takes a stream of pieces."""

from typing import NamedTuple

from chainsdask.core.records import Results


class Piece(NamedTuple):
    """Some frames of one source."""

    source: str
    results: Results
