"""The run command: a whole job from a TOML file, on one cluster."""

import os
from pathlib import Path
from typing import Any, Unpack

import msgspec

from chainsdask.commands.detect import detect
from chainsdask.commands.evaluate import evaluate
from chainsdask.commands.export import check_format, export
from chainsdask.commands.report import report
from chainsdask.commands.track import check_tracking, track
from chainsdask.commands.train import check_training, train
from chainsdask.core.catalogue import NETWORK
from chainsdask.core.errors import UsageError
from chainsdask.io.inputs import find_sources, parse_frames
from chainsdask.io.labels import read_labels
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.pipeline.clusters.cluster import Cluster, Where
from chainsdask.pipeline.clusters.profile import read_toml
from chainsdask.pipeline.forecast import forecast_detection, forecast_tracking, forecast_training
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import open_boxes
from chainsdask.pipeline.search import check_search
from chainsdask.store.folders import check_claim, read_header

_Paths = str | list[str]
_PATHS = ("labels", "inputs", "boxes", "model", "out")
_NAMES_OR_PATHS = ("reference", "cluster")


class _Table(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A table's keys are the arguments of the function of its name."""


class _Compute(_Table):
    workers: int | None = None
    scheduler: str | None = None
    cluster: str | None = None


class _Train(_Table):
    labels: _Paths
    out: str
    method: str = "chains"
    reference: str | None = None
    descriptor: str | None = None
    preset: str | None = None
    holdout: float = 0.0
    settings: dict[str, Any] | None = None


class _Detect(_Table):
    inputs: _Paths
    out: str
    model: str | None = None
    reference: str | None = None
    frames: str | None = None
    crop: list[int] | str | None = None
    scale_step: float | None = None
    stride: int | None = None
    sizes: list[float] | str | None = None
    part_boxes: bool = False
    link: bool = False


class _Track(_Table):
    inputs: _Paths
    boxes: _Paths
    out: str
    settings: dict[str, Any] | None = None


class _Evaluate(_Table):
    labels: _Paths


class _Export(_Table):
    format: str
    out: str
    source: str | None = None
    labels: str | None = None


class _Report(_Table):
    out: str | None = None


class Job(_Table):
    compute: _Compute | None = None
    train: _Train | None = None
    detect: _Detect | None = None
    track: _Track | None = None
    evaluate: _Evaluate | None = None
    export: list[_Export] | _Export | None = None
    report: _Report | None = None


def run(job: StrPath, *, dry_run: bool = False, **where: Unpack[Where]) -> dict[str, Any]:
    """Carry out a job file, and return each step's result by its name, or with `dry_run` a forecast of each.

    The whole job is checked first. Its paths count from its own folder. Calling again resumes. An argument that says
    where to compute replaces the file's [compute].
    """
    path = Path(job).absolute()
    steps = {
        name: _located(table, path.parent)
        for name, table in msgspec.to_builtins(read_toml(path, Job)).items()
        if table is not None
    }
    compute = steps.pop("compute", {})
    if not any(value for name, value in where.items() if name != "quiet"):
        where |= {name: value for name, value in compute.items() if value is not None}  # type: ignore[typeddict-item]
    try:
        labelled = _check(steps)
        out = Path(next(steps[name]["out"] for name in ("detect", "track", "train") if name in steps))
        # The cluster outlives each step, so its logs and keys go beside their folders.
        cluster = Cluster(out.with_name(f".{out.name}"), **where)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if dry_run:
        return _forecasts(steps, labelled, cluster.most_workers, where)
    results: dict[str, Any] = {}
    with cluster:
        shared: Where = {"cluster": cluster, "quiet": where.get("quiet", False)}
        for name, command in (("train", train), ("detect", detect), ("track", track)):
            if name in steps:
                results[name] = command(**steps[name], **shared)  # type: ignore[operator]
        found = (steps.get("detect") or steps.get("track") or {}).get("out", "")
        if "evaluate" in steps:
            results["evaluate"] = evaluate(found, **steps["evaluate"], **shared)
        if "export" in steps:
            results["export"] = [file for table in steps["export"] for file in export(found, **table, **shared)]
        if "report" in steps:
            results["report"] = report(found, **steps["report"], **shared)
    return results


def _located(table: Any, folder: Path) -> Any:
    """The table with its paths made absolute."""
    if isinstance(table, list):
        return [_located(one, folder) for one in table]
    for key, value in table.items():
        if key == "settings" and value and "backbone" in value and (folder / str(value["backbone"])).is_dir():
            value["backbone"] = str(folder / value["backbone"])
        if value and (key in _PATHS or (key in _NAMES_OR_PATHS and (folder / value).exists())):
            paths = [
                os.path.join(folder, os.path.expanduser(one)) for one in ([value] if isinstance(value, str) else value)
            ]
            table[key] = paths[0] if isinstance(value, str) else paths
    return table


def _check(steps: dict[str, Any]) -> int:
    """Refuse what any step would refuse, and return the number of labelled frames to train on."""
    taught, sought = steps.get("train"), steps.get("detect")
    if sought and "track" in steps:
        raise UsageError("a job has [detect] or [track], not both")
    if not (sought or "track" in steps) and set(steps) != {"train"}:
        raise UsageError("a job needs [train], [detect] or [track], and the later steps need one of the last two")
    outs = [
        (steps[name]["out"], "model" if name == "train" else "run")
        for name in ("train", "detect", "track")
        if name in steps
    ]
    if len({os.path.realpath(out) for out, _ in outs}) < len(outs):
        raise UsageError("the model and the run need different folders")
    for out, kind in outs:
        check_claim(Path(out), kind)
    finds, labelled = "tracks", 0
    if taught:
        request = check_training(taught["labels"], **{key: taught[key] for key in taught.keys() - {"labels", "out"}})
        finds, labelled = "parts" if request.lesson.parts else "objects", len(request.labels.frames)
    if sought:
        check_search(*(sought[key] for key in ("crop", "scale_step", "stride", "sizes", "part_boxes")))
        parse_frames(sought["frames"])
        sources = find_sources(as_paths(sought["inputs"])).sources
        if sought["reference"]:
            open_boxes(sought["reference"], list(sources))
        if taught and sought["model"] in (None, taught["out"]):
            sought["model"] = taught["out"]
            if request.reference is not None and not isinstance(request.reference, str) and not sought["reference"]:
                raise UsageError("[train] uses reference boxes, so [detect] needs a reference too")
        elif sought["model"]:
            model = Model(sought["model"])
            model.check_references(sought["reference"] is not None)
            finds = model.finds
        else:
            raise UsageError("[detect] needs a model, or a [train] to make one")
    if "track" in steps:
        check_tracking(steps["track"]["inputs"], steps["track"]["boxes"], steps["track"]["settings"])
    if "evaluate" in steps:
        read_labels(as_paths(steps["evaluate"]["labels"]))
    if isinstance(steps.get("export"), dict):
        steps["export"] = [steps["export"]]
    for table in steps.get("export", []):
        check_format(table["format"], finds)
    return labelled


def _forecasts(steps: dict[str, Any], labelled: int, workers: int, where: Where) -> dict[str, Any]:
    forecasts: dict[str, Any] = {"dry run": "The job is valid. Nothing has been started or written."}
    if "train" in steps:
        forecasts["training"] = forecast_training(labelled, workers, steps["train"]["descriptor"] == NETWORK)
    if sought := steps.get("detect"):
        if Path(sought["model"], "zarr.json").exists() and "arrays" in read_header(Path(sought["model"]), "model"):
            forecasts["detection"] = detect(**sought, dry_run=True, **where)
        else:
            sources, wanted = find_sources(as_paths(sought["inputs"])).sources, parse_frames(sought["frames"])
            forecasts["detection"] = forecast_detection(None, sources, wanted, None, None, Path(sought["out"]), where)
    if followed := steps.get("track"):
        starts = check_tracking(followed["inputs"], followed["boxes"], followed["settings"])[1]
        objects = sum(len(start.boxes) for start in starts.values()) / len(starts)
        forecasts["tracking"] = forecast_tracking(list(starts), objects, Path(followed["out"]), workers)
    return forecasts
