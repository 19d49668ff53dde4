"""DeepLabCut's labels: a CollectedData table, as CSV or HDF5, or a project or a folder of them.

DeepLabCut has no boxes. A project of boxes has the same folders, with a plain table in each.
"""

import dataclasses
import itertools
from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.io.labels import plain
from chainsdask.io.labels.deeplabcut.config import CONFIG, LABELLED_DATA, Config, find_config, is_config, read_config
from chainsdask.io.labels.deeplabcut.scorers import Scored, agree, by_scorer, settled
from chainsdask.io.labels.deeplabcut.tables import LABELS, PREDICTIONS, SCENE, is_table, load_table
from chainsdask.io.labels.merging import distinct, merged
from chainsdask.io.labels.refusals import nothing_labelled, only_predictions

BOXES = "boxes.csv"


@dataclasses.dataclass(frozen=True)
class ProjectColumns:
    """The columns of a project's tables. `individuals` is empty for a single-animal project."""

    scorer: str
    individuals: list[str]
    bodyparts: list[str]
    unique_bodyparts: list[str]


def claims(path: Path) -> bool:
    if path.is_dir():
        return bool(_tables(path, LABELS) or _tables(path, PREDICTIONS)) or is_config(path / CONFIG)
    return is_table(path) or is_config(path) or (path.name == CONFIG and bool(_tables(path.parent, LABELS)))


def read(path: Path) -> Labels:
    if not is_table(path) and (box_tables := _box_tables(path if path.is_dir() else path.parent)):
        return merged([(file, plain.read(file)) for file in box_tables])
    files = [path] if is_table(path) else _label_tables(path)
    notes = []
    config = Config()
    try:
        if config_path := find_config(path):
            config = read_config(config_path)
    except UsageError as error:
        notes.append(f"{error}. The labels are read without it")
    scored = []
    for _, in_folder in itertools.groupby(files, lambda file: file.parent):
        scored += settled([one for file in in_folder for one in _read_table(file)], config.scorer)
    labels = merged([(one.path, one.labels) for one in scored])
    labels.notes += notes
    labels.skeleton = config.skeleton
    labels.pairs = config.pairs
    for frame in labels.frames:
        if offset := config.offsets.get(Path(frame.source).parent.name):
            labels.offsets[frame] = offset
    return labels


def project_columns(project: Path, folder: str) -> ProjectColumns | None:
    """Every column of the config and of the labels in labeled-data/`folder`, or None if there is no project yet.

    DeepLabCut's labelling tool, when it saves predictions that were refined, deletes each column that they lack. So a
    config or a table that cannot be read is an error here.
    """
    has_config = (project / CONFIG).is_file()
    config = read_config(project / CONFIG) if has_config else Config()
    files = _tables(project / LABELLED_DATA / folder, LABELS)
    if not files and not config.bodyparts:
        files = _tables(project, LABELS)
    if not files and not has_config:
        return None
    points = [point for file in files for point in load_table(file).points]
    of_animals = [point for point in points if point.individual != SCENE]
    of_scene = [point for point in points if point.individual == SCENE]
    return ProjectColumns(
        scorer=config.scorer or next((point.scorer for point in points), ""),
        individuals=distinct([*config.individuals, *(point.individual for point in of_animals if point.individual)]),
        bodyparts=distinct([*config.bodyparts, *(point.part for point in of_animals)]),
        unique_bodyparts=distinct([*config.unique_bodyparts, *(point.part for point in of_scene)]),
    )


def _tables(folder: Path, prefix: str) -> list[Path]:
    for place in (f"{LABELLED_DATA}/*/", "", "*/"):
        files = sorted(file for file in folder.glob(f"{place}{prefix}*") if file.suffix.lower() in (".csv", ".h5"))
        if files:
            return files
    return []


def tables_in(folder: Path, prefix: str) -> list[Path]:
    """The tables of labels or of predictions in one folder of frames."""
    return _in_one_form(_tables(folder, prefix))


def _in_one_form(files: list[Path]) -> list[Path]:
    """Of a table that is there in both forms, the CSV, which is the one that people correct by hand."""
    return [file for file in files if file.suffix != ".h5" or not file.with_suffix(".csv").is_file()]


def _box_tables(project: Path) -> list[Path]:
    return [] if _tables(project, LABELS) else sorted(project.glob(f"{LABELLED_DATA}/*/{BOXES}"))


def _label_tables(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    files = _tables(folder, LABELS)
    if not files and _tables(folder, PREDICTIONS):
        raise only_predictions(path, f"{PREDICTIONS} that nobody has refined and saved yet")
    if not files:
        raise nothing_labelled(path)
    return _in_one_form(files)


def _read_table(path: Path) -> list[Scored]:
    table = load_table(path)
    if table.is_predictions:
        raise only_predictions(path, "DeepLabCut's machine labels, or its analysis of a video")
    scored = by_scorer(table)
    twin = path.with_suffix(".h5")
    if twin != path and twin.is_file():
        scored[0].labels.notes += _notes_on_twin(scored, twin)
    return scored


def _notes_on_twin(from_csv: list[Scored], twin: Path) -> list[str]:
    """DeepLabCut trains from the HDF5 file alone, so its users should hear if that says something else."""
    try:
        from_hdf = by_scorer(load_table(twin))
    except UsageError as error:
        return [f"{error}. The CSV beside it is used"]
    differing = set()
    for first, second in itertools.zip_longest(
        [one.labels for one in from_csv], [one.labels for one in from_hdf], fillvalue=Labels()
    ):
        differing |= {frame for frame in first.frames | second.frames if not agree(first, second, frame)}
    if not differing:
        return []
    return [
        f"{from_csv[0].path}: it differs from {twin.name} in {len(differing)} frames, such as {min(differing)}. "
        "The CSV is used; name the .h5 file to use that instead"
    ]
