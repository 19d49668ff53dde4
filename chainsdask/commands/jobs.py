"""A job file, read into the records of its steps' options. Each table's keys are those of its command."""

import dataclasses
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from chainsdask.commands.detect import DetectOptions
from chainsdask.commands.evaluate import EvaluateOptions
from chainsdask.commands.export import ExportOptions
from chainsdask.commands.measure import MeasureOptions
from chainsdask.commands.options import Computing, Field, Form, fields_of, refuse_urls
from chainsdask.commands.report import ReportOptions
from chainsdask.commands.track import TrackOptions
from chainsdask.commands.train import TrainOptions
from chainsdask.core.errors import UsageError
from chainsdask.pipeline.clusters.profile import read_toml

_Options = TypeVar("_Options")
_TYPES: dict[Form, Any] = {
    Form.PATH: str,
    Form.PATHS: str | list[str],
    Form.NAME_OR_PATH: str,
    Form.TEXT: str,
    Form.INTEGER: int,
    Form.NUMBER: float,
    Form.NUMBERS: str | list[float],
    Form.COUNT_OR_NAMES: int | str | list[str],
    Form.FLAG: bool,
    Form.SETTINGS: dict[str, Any],
    Form.NAMED: dict[str, str | list[str]],
}


@dataclasses.dataclass(frozen=True)
class Job:
    compute: Computing
    train: TrainOptions | None
    detect: DetectOptions | None
    track: TrackOptions | None
    evaluate: EvaluateOptions | None
    exports: list[ExportOptions]
    measure: MeasureOptions | None
    report: ReportOptions | None


def _table(record: Any, fields: list[Field], optional: tuple[str, ...] = ()) -> Any:
    """The type that checks a table. Keys that are left out keep the record's defaults."""
    members: list[Any] = []
    for name, option, required in fields:
        kind = _TYPES[option.form]
        members.append((name, kind) if required and name not in optional else (name, kind | None, None))
    return msgspec.defstruct(record.__name__, members, kw_only=True, forbid_unknown_fields=True, omit_defaults=True)


def _step(record: Any, optional: tuple[str, ...] = ()) -> Any:
    return _table(record, [field for field in fields_of(record) if field.option.in_job], optional)


_EXPORT = _step(ExportOptions)
_TABLES = {
    "compute": _table(Computing, [field for field in fields_of(Computing) if field.name != "quiet"]),
    "train": _step(TrainOptions),
    "detect": _step(DetectOptions, optional=("model",)),
    "track": _step(TrackOptions),
    "evaluate": _step(EvaluateOptions),
    "export": list[_EXPORT] | _EXPORT,  # type: ignore[valid-type]
    "measure": _step(MeasureOptions),
    "report": _step(ReportOptions),
}
_File = msgspec.defstruct(
    "Job", [(name, kind | None, None) for name, kind in _TABLES.items()], forbid_unknown_fields=True, omit_defaults=True
)


def read_job(path: Path) -> Job:
    """Its paths count from its own folder. Later steps work on the model and the run of earlier ones."""
    tables = msgspec.to_builtins(read_toml(path, _File))
    try:
        return _job(tables, path.parent)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _job(tables: dict[str, Any], folder: Path) -> Job:
    def step(name: str, record: type[_Options], **implied: Any) -> _Options | None:
        return record(**implied | _located(record, tables[name], folder)) if name in tables else None

    if "detect" in tables and "track" in tables:
        raise UsageError("a job has [detect] or [track], not both")
    if "detect" not in tables and "track" not in tables and set(tables) - {"compute"} != {"train"}:
        raise UsageError("a job needs [train], [detect] or [track], and the later steps need one of the last two")
    if "detect" in tables and "model" not in tables["detect"] and "train" not in tables:
        raise UsageError("[detect] needs a model, or a [train] to make one")
    train = step("train", TrainOptions)
    detect = step("detect", DetectOptions, model=train and train.out)
    track = step("track", TrackOptions)
    run = next((options.out for options in (detect, track) if options), "")
    measure = step("measure", MeasureOptions, run=run)
    exports = tables.get("export", [])
    return Job(
        compute=step("compute", Computing) or Computing(),
        train=train,
        detect=detect,
        track=track,
        evaluate=step("evaluate", EvaluateOptions, run=run),
        exports=[
            ExportOptions(run, **_located(ExportOptions, table, folder))
            for table in ([exports] if isinstance(exports, dict) else exports)
        ],
        measure=measure,
        report=step("report", ReportOptions, runs=run, arena=measure and measure.arena),
    )


def _located(record: Any, table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The table with its paths made absolute."""
    refuse_urls(record, table)

    def absolute(path: str) -> str:
        return os.path.join(folder, os.path.expanduser(path))

    located = dict(table)
    for name, option, _ in (field for field in fields_of(record) if field.name in table):
        value = table[name]
        if option.form in (Form.PATH, Form.PATHS):
            located[name] = absolute(value) if isinstance(value, str) else [absolute(path) for path in value]
        elif option.form is Form.NAME_OR_PATH and os.path.exists(absolute(value)):
            located[name] = absolute(value)
        elif option.form is Form.SETTINGS and "backbone" in value and os.path.isdir(absolute(str(value["backbone"]))):
            located[name] = value | {"backbone": absolute(str(value["backbone"]))}
    return located
