"""A run, opened for reading."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chainsdask.io.paths import StrPath
from chainsdask.pipeline.aggregation import FAILURES
from chainsdask.pipeline.model import table_of
from chainsdask.records import DETECTION
from chainsdask.store.runs import Results, StoredRun

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """The results of `detect` or `track`. Each source can be read as soon as it is done."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._stored = StoredRun(self.path)

    def __repr__(self) -> str:
        return f"<run of {len(self.sources)} sources at {self.path}>"

    @property
    def sources(self) -> list[str]:
        return [source.path for source in self._stored.sources]

    @property
    def frames(self) -> int:
        return sum(source.frames for source in self._stored.sources)

    @property
    def failed(self) -> int:
        """How many inputs and frames could not be read, once the run has finished."""
        import csv

        with (self.path / FAILURES).open(encoding="utf-8", newline="") as file:
            return sum(1 for _ in csv.DictReader(file))

    def tables(self, source: str | None = None) -> Iterator["pd.DataFrame"]:
        """The table in pieces of a few thousand frames, for a run that is too large for memory."""
        for entry in self._stored.done_sources(source):
            for results in self._stored.reader.results(entry):
                yield results_table([(entry.path, results)], self._stored.names)

    def table(self, source: str | None = None) -> "pd.DataFrame":
        """The columns of detections.csv and each frame's `time`, for the finished sources that match the glob."""
        entries = self._stored.done_sources(source)
        pieces = [(entry.path, results) for entry in entries for results in self._stored.reader.results(entry)]
        return results_table(pieces, self._stored.names)


def results_table(pieces: list[tuple[str, Results]], names: list[str]) -> "pd.DataFrame":
    rows = np.concatenate([np.empty(0, DETECTION), *(results.rows for _, results in pieces)])
    frames = np.concatenate([np.empty(0, int), *(results.for_each_row(results.numbers) for _, results in pieces)])
    times = np.concatenate([np.empty(0), *(results.for_each_row(results.times) for _, results in pieces)])
    paths = np.array([path.encode(errors="backslashreplace").decode() for path, _ in pieces], object)
    sources = np.repeat(paths, [len(results.rows) for _, results in pieces])
    return table_of(rows, names, source=sources, frame=frames).assign(time=times)


def open_run(path: StrPath) -> Run:
    """Open a run, finished or not."""
    return Run(path)
