"""A run, opened for reading."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from chainsdask.io.paths import StrPath
from chainsdask.io.tables import results_table
from chainsdask.store.runs import FAILURES, StoredRun, naming_of

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """The results of `detect` or `track`. Each source can be read as soon as it is done."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._stored = StoredRun(self.path)

    def __repr__(self) -> str:
        return f"<run of {len(self.sources)} sources at {self.path}>"

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def sources(self) -> list[str]:
        return [source.path for source in self._stored.sources]

    @property
    def individuals(self) -> list[str]:
        """The name of each `instance` of a linked video, from 0. Empty if they have only their numbers."""
        return list(self._stored.header.individuals)

    @property
    def frames(self) -> int:
        return sum(source.frames for source in self._stored.sources)

    @property
    def failed(self) -> int:
        """How many inputs and frames could not be read, once the run has finished."""
        with (self.path / FAILURES).open(encoding="utf-8", newline="") as file:
            return sum(1 for _ in csv.DictReader(file))

    @property
    def unfamiliar(self) -> dict[str, float]:
        """The recordings in which a model of parts is far less sure than usual, with their mean scores."""
        return self._stored.unfamiliar

    def tables(self, source: str | None = None) -> Iterator["pd.DataFrame"]:
        """The table in pieces of a few thousand frames, for a run that is too large for memory."""
        for entry in self._stored.done_sources(source):
            for results in self._stored.reader.results(entry):
                yield results_table([(entry.path, results)], naming_of(self._stored.header, [entry]))

    def table(self, source: str | None = None) -> "pd.DataFrame":
        """The columns of detections.csv and each frame's `time`, for the finished sources that match the glob."""
        entries = self._stored.done_sources(source)
        pieces = [(entry.path, results) for entry in entries for results in self._stored.reader.results(entry)]
        return results_table(pieces, naming_of(self._stored.header, entries))


def open_run(path: StrPath) -> Run:
    """Open a run, finished or not."""
    return Run(path)
