"""The points of one folder of frames: read from everyone's tables, and saved in the table of the project's scorer."""

import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from chainsdask.core.errors import UsageError
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.saving import backup_of, replace_files, version_of
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.io.labelling.sheet import Sheet, sheet_of
from chainsdask.io.labels.deeplabcut import tables_in
from chainsdask.io.labels.deeplabcut.config import LABELLED_DATA
from chainsdask.io.labels.deeplabcut.hidden import HiddenParts, hidden_path, read_hidden
from chainsdask.io.labels.deeplabcut.scorers import SAME_PLACE, owner_of
from chainsdask.io.labels.deeplabcut.tables import LABELS, Point, Table, load_table
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import distinct
from chainsdask.io.labels.text import read_text

# Programs that save both forms of a table do so within this many seconds.
_SAVED_TOGETHER = 2


class PointFolder:
    """The folder's labels, as they are on the disk at this moment."""

    def __init__(self, folder: Path, scorer: str) -> None:
        self._folder = folder
        self._scorer = scorer
        self._csv = folder / f"{LABELS}_{scorer}.csv"
        self._hdf = self._csv.with_suffix(".h5")
        self._read_at = {path: version_of(path) for path in (self._csv, self._hdf, hidden_path(self._csv))}
        self.notes: list[str] = []
        self._overruled: Path | None = None
        """The CSV or the HDF5 file, if it says something else than the one that is used."""
        self._table = self._own_table()
        self._hidden = read_hidden(self._csv)
        self.marks: dict[str, list[Mark]] = {}
        """By the image's file name."""
        others = [load_table(path) for path in tables_in(folder, LABELS) if path not in (self._csv, self._hdf)]
        tables = [*others, self._table] if self._table else others
        self.slots = [(point.individual, point.part) for table in tables for point in table.points]
        for table in tables:  # Later ones win, as the project's scorer does in training.
            for one in sorted(distinct(point.scorer for point in table.points), key=lambda one: one == scorer):
                self.marks |= _marks_in(table, one, read_hidden(table.path) if one == owner_of(table) else {})

    def save(self, image: str, marks: Sequence[Mark], scheme: Scheme) -> None:
        sheet = sheet_of(self._table) if self._table else Sheet(has_individuals=bool(scheme.individuals))
        if sheet.has_individuals != bool(scheme.individuals):
            raise UsageError(
                f"{self._csv}: it and config.yaml disagree on whether there are several animals. Convert the table in "
                "DeepLabCut, or mend config.yaml"
            )
        files = self._backups(sheet)
        scorer = owner_of(self._table) if self._table else self._scorer
        hidden = dict(self._hidden)
        points = {slot: Point(scorer, *slot) for slot in scheme.slots}
        if new_points := [point for point in points.values() if point not in sheet.places]:
            # Nobody has looked for these in the earlier rows, so their blanks must not count as hidden.
            earlier = _marks_in(self._table, scorer, self._hidden) if self._table else {}
            hidden |= {name: _hidden_among(some) for name, some in earlier.items()}
            sheet.add_points(new_points)
        hidden[image] = _hidden_among(marks)
        names = image_names(self._table) if self._table else []
        rows = [row for row, name in zip(sheet.rows, names) if name == image] or [sheet.add_row(self._folder / image)]
        by_slot = {mark.slot: mark for mark in marks}
        for row in rows:
            for slot, point in points.items():
                mark = by_slot.get(slot, Mark(""))
                sheet.put(row, point, mark.x, mark.y)
        # In this order, a crash between two files leaves a point as it was or unlabelled, and never wrongly hidden.
        files[hidden_path(self._csv)] = msgspec.json.encode(hidden)
        files[self._csv] = sheet.csv().encode()
        files[self._hdf] = sheet.hdf()
        replace_files(files, self._read_at)

    def _backups(self, sheet: Sheet) -> dict[Path, bytes]:
        """Copies of the files that hold anything which saving would drop, such as a title row."""
        backups = backup_of(self._overruled) if self._overruled else {}
        if self._table and self._table.path == self._csv and read_text(self._csv) != sheet.csv():
            backups |= backup_of(self._csv)
        return backups

    def _own_table(self) -> Table | None:
        """The CSV, as in training, unless only the HDF5 file has been changed since the two were saved."""
        if not self._csv.exists():
            return load_table(self._hdf) if self._hdf.exists() else None
        from_csv = load_table(self._csv)
        if not self._hdf.exists():
            return from_csv
        try:
            from_hdf = load_table(self._hdf)
        except UsageError:
            self._overruled = self._hdf
            return from_csv
        if _same_points(from_csv, from_hdf):
            return from_csv
        is_hdf_newer = self._hdf.stat().st_mtime > self._csv.stat().st_mtime + _SAVED_TOGETHER
        used = from_hdf if is_hdf_newer else from_csv
        self._overruled = self._csv if is_hdf_newer else self._hdf
        self.notes.append(
            f"In {self._folder.name}, {self._csv.name} and {self._hdf.name} differ. The page shows {used.path.name}. "
            "Your next edit there updates both, and keeps a backup of the other."
        )
        return used


def image_names(table: Table) -> list[str]:
    """Each row's file name in the table's own folder. It is empty for a row whose image is in another."""
    folder = table.path.parent
    locate = Locator(table.path)
    paths = {image: PureWindowsPath(image) for image in table.images}
    usual = {image: path.name for image, path in paths.items() if path.parts[:-1] == (LABELLED_DATA, folder.name)}
    # A path that is out of date is guessed at, but never taken for an image that has a row of its own.
    taken = set(usual.values())
    guessed = {image: name_in(folder, image, locate) for image in paths if image not in usual}
    names = usual | {image: name for image, name in guessed.items() if name not in taken}
    return [names.get(image, "") for image in table.images]


def name_in(folder: Path, image: str, locate: Locator) -> str:
    found = locate.find(image)
    return found.name if found and os.path.samefile(found.parent, folder) else ""


def _marks_in(table: Table, scorer: str, hidden: HiddenParts) -> dict[str, list[Mark]]:
    """For each image that the scorer has labelled."""
    marks = {}
    for name, values in zip(image_names(table), table.values):
        places = [(point, place) for point, place in zip(table.points, values.tolist()) if point.scorer == scorer]
        placed = [Mark(point.part, point.individual, *place) for point, place in places if np.isfinite(place).all()]
        blank = [Mark(point.part, point.individual) for point, place in places if not np.isfinite(place).all()]
        if name in hidden:
            blank = [mark for mark in blank if mark.slot in hidden[name]]
        if name and (placed or name in hidden):
            marks[name] = [*placed, *blank]
    return marks


def _hidden_among(marks: Sequence[Mark]) -> list[tuple[str, str]]:
    return [(mark.individual, mark.name) for mark in marks if not mark.is_placed]


def _same_points(first: Table, second: Table) -> bool:
    if first.images != second.images or first.points != second.points:
        return False
    return np.allclose(first.values, second.values, rtol=0, atol=SAME_PLACE, equal_nan=True)
