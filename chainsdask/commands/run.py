"""The run command: a whole job from a TOML file, on one cluster."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from chainsdask.commands.detect import DetectOptions, check_detection, detect
from chainsdask.commands.evaluate import evaluate
from chainsdask.commands.export import check_export, export
from chainsdask.commands.individuals import PROBED_STACKS
from chainsdask.commands.jobs import Job, read_job
from chainsdask.commands.measure import check_measure, measure
from chainsdask.commands.options import Computing, Form, Option, StrPath, command
from chainsdask.commands.report import check_report, report
from chainsdask.commands.track import check_tracking, track
from chainsdask.commands.train import check_training, train
from chainsdask.core.errors import UsageError
from chainsdask.io.frames import may_be_sequence
from chainsdask.io.labels import read_labels
from chainsdask.io.outputs import Outputs
from chainsdask.io.paths import as_paths, is_video
from chainsdask.pipeline.clusters.cluster import Cluster, Where
from chainsdask.pipeline.detection import ALL_STILLS, CheckedDetection
from chainsdask.pipeline.forecast import forecast_detection, forecast_tracking, forecast_training
from chainsdask.pipeline.judging import check_comparable
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.planning import plan_unstored
from chainsdask.pipeline.running import RunRequest, check_run_folder
from chainsdask.pipeline.session import reading
from chainsdask.pipeline.tracking import Tracking
from chainsdask.pipeline.training import TrainingRequest
from chainsdask.store.models import trained_header
from chainsdask.store.runs import FAILURES, TABLE, matching
from chainsdask.store.sources import Source


@dataclasses.dataclass(frozen=True)
class RunOptions(Computing):
    job: Annotated[StrPath, Option(Form.PATH, "JOB.toml", positional=True)]
    _: dataclasses.KW_ONLY
    dry_run: Annotated[bool, Option(Form.FLAG, help="only check it, and print what to expect")] = False


@dataclasses.dataclass
class _Checked:
    training: TrainingRequest | None = None
    detection: CheckedDetection | None = None
    tracking: Tracking | None = None
    run: RunRequest | None = None


@command(RunOptions)
def run(options: RunOptions) -> dict[str, Any]:
    """Carry out a job file, and return each step's result by its name, or with `dry_run` a forecast of each.

    The whole job is checked first. Its paths count from its own folder. Calling again resumes. An argument that says
    where to compute replaces the file's [compute].
    """
    path = Path(options.job).absolute()
    job = read_job(path)
    is_placed = any(
        value is not None for value in (options.workers, options.scheduler, options.cluster, options.client)
    )
    where = options.where if is_placed else dataclasses.replace(job.compute, quiet=options.quiet).where
    try:
        checked = _check(job)
        out = next(Path(step.out) for step in (job.detect, job.track, job.train) if step)
        # The cluster outlives each step, so its logs and keys go beside their folders.
        cluster = Cluster(out.with_name(f".{out.name}"), **where)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if options.dry_run:
        return _forecasts(job, checked, cluster.most_workers, where)
    with cluster:
        return _carry_out(job, {"cluster": cluster, "quiet": options.quiet})


def _carry_out(job: Job, where: Where) -> dict[str, Any]:
    def do(function: Callable[..., Any], step: Computing) -> Any:
        return function(**{**vars(step), **where})

    results: dict[str, Any] = {}
    if job.train:
        results["train"] = do(train, job.train)
    if job.detect:
        results["detect"] = do(detect, job.detect)
    if job.track:
        results["track"] = do(track, job.track)
    if job.evaluate:
        results["evaluate"] = do(evaluate, job.evaluate)
    if job.exports:
        results["export"] = [path for step in job.exports for path in do(export, step)]
    if job.measure:
        results["measure"] = do(measure, job.measure)
    if job.report:
        results["report"] = do(report, job.report)
    return results


def _check(job: Job) -> _Checked:
    """Refuse what any step would refuse, by that step's own check."""
    folders = [os.path.realpath(step.out) for step in (job.train, job.detect, job.track) if step]
    if len(set(folders)) < len(folders):
        raise UsageError("the model and the run need different folders")
    checked = _Checked(training=check_training(job.train) if job.train else None)
    if job.detect:
        checked.detection = _check_detection(job, job.detect, checked.training)
        checked.run = checked.detection.request
    if job.track:
        checked.run, checked.tracking = check_tracking(job.track)
        check_run_folder(checked.run.folder, checked.run.header)
    if checked.run:
        _check_later_steps(job, checked.run)
    return checked


def _check_detection(job: Job, step: DetectOptions, training: TrainingRequest | None) -> CheckedDetection:
    if job.train and training and os.path.realpath(step.model) == os.path.realpath(job.train.out):
        checked = check_detection(step, training.header, "")
        check_run_folder(checked.request.folder, checked.request.header, undecided=["model"])
        return checked
    model = Model(step.model)
    checked = check_detection(step, model.header, model.digest)
    check_run_folder(checked.request.folder, checked.request.header)
    return checked


def _check_later_steps(job: Job, run: RunRequest) -> None:
    sources = _expected_sources(run)
    if job.detect and job.detect.link and all(source.still for source in sources):
        raise UsageError(ALL_STILLS)
    for step in (job.evaluate, job.report):
        if step and step.labels:
            files = as_paths(step.labels)
            check_comparable(read_labels(files), ", ".join(map(str, files)), run.header, sources)
    inputs = [*run.inputs.sources, *run.header.inputs, *(str(run.folder / name) for name in (TABLE, FAILURES))]
    for one in job.exports:
        chosen = matching(sources, one.source, run.folder)
        check_export(one, run.header, chosen, sources, Outputs(one.out, one.overwrite, inputs))
    if job.measure:
        check_measure(job.measure, run.header, sources, inputs)
    if job.report:
        check_report(job.report, inputs)


def _expected_sources(run: RunRequest) -> list[Source]:
    """As far as can be told at once: videos are not opened, and only the first few files that could be stacks are."""
    paths = list(run.inputs.sources)
    sequences = {path for path in paths if is_video(path) or run.header.finds == "tracks"}
    possible = [path for path in paths if path not in sequences and may_be_sequence(path)]
    with reading("check", run.folder, {"quiet": True}) as session:
        planned = plan_unstored(dict.fromkeys(possible[:PROBED_STACKS]), slice(None), session).sources
    if stacks := [source.path for source in planned if not source.still]:
        # The unopened ones may well be stacks too, and a job must not be refused on a guess.
        sequences.update(stacks, possible[PROBED_STACKS:])
    return [Source(path, still=path not in sequences) for path in paths]


def _forecasts(job: Job, checked: _Checked, workers: int, where: Where) -> dict[str, Any]:
    forecasts: dict[str, Any] = {"dry run": "The job is valid. Nothing has been started or written."}
    if training := checked.training:
        forecasts["training"] = forecast_training(len(training.labels.frames), workers, training.header)
    if job.detect and (detection := checked.detection):
        folder = Path(job.detect.model)
        model = Model(folder) if (folder / "zarr.json").exists() and trained_header(folder) else None
        forecasts["detection"] = forecast_detection(detection.request, model, detection.search, detection.boxes, where)
    if checked.run and (tracking := checked.tracking):
        objects = sum(len(start.boxes) for start in tracking.starts.values()) / len(tracking.starts)
        forecasts["tracking"] = forecast_tracking(checked.run, objects, workers)
    return forecasts
