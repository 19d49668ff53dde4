"""The command line: each command parses its words, calls the function of its name, and prints what that returns."""

import argparse
import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import chainsdask
from chainsdask.core.catalogue import METHODS
from chainsdask.core.errors import ChainsdaskError
from chainsdask.report.text import evaluation_text, model_text, status_text

SOME_UNREADABLE = 3
_Show = Callable[[Any], int | None]


def main(words: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(words))
    command, show, as_json = arguments.pop("command"), arguments.pop("show"), arguments.pop("json", False)
    # A queue ends a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        result = getattr(chainsdask, command)(**arguments)
        return (print(json.dumps(result, indent=1)) if as_json else show(result)) or 0
    except ChainsdaskError as error:
        print(f"chainsdask {command}: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"chainsdask {command}: {error}. Mend that, and the same command resumes", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"chainsdask {command}: interrupted; the same command resumes", file=sys.stderr)
        return 128 + signal.SIGINT


def _show_model(model: Any) -> int:
    print(f"{model_text(model.header)}\nModel: {model.path}")
    return _failures(len(model.failures), model.path)


def _show_paths(paths: Any) -> None:
    print(*paths[:10], *[f"and {len(paths) - 10} more"] * (len(paths) > 10), sep="\n")


def _show_job(results: dict[str, Any]) -> int:
    shows: dict[str, _Show] = {
        "train": _show_model,
        "detect": _show_run,
        "track": _show_run,
        "evaluate": lambda found: print(evaluation_text(found)),
        "export": _show_paths,
    }
    return max(shows.get(step, print)(result) or 0 for step, result in results.items())


def _show_run(run: Any) -> int:
    if not hasattr(run, "path"):
        print(run)
        return 0
    table = run.path / "detections.csv"
    print(f"{run.frames:,} frame{'s' * (run.frames != 1)}: {table if table.exists() else run.path}")
    return _failures(run.failed, run.path)


def _failures(count: int, folder: Any) -> int:
    if count:
        print(f"{count:,} inputs or frames could not be read: {folder / 'failures.csv'}", file=sys.stderr)
    return SOME_UNREADABLE if count else 0


class _Setting(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, word: Any, option: str | None = None) -> None:
        name, equals, value = word.partition("=")
        if not equals:
            parser.error(f"--set {word}: expected NAME=VALUE")
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | {name.replace("-", "_"): value})


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="chainsdask",
        description="Find object parts and whole objects in images and video.",
        epilog="Exit status: 0 done; 1 failed; 2 wrong call or unreadable labels; 3 done, some inputs unreadable.",
    )
    parser.add_argument("--version", action="version", version=f"chainsdask {chainsdask.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, show: _Show, computes: bool = True) -> Callable[..., Any]:
        # Options that are not given are not passed, so the functions' defaults are the only ones.
        own = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        own.set_defaults(show=show)
        if computes:
            where = own.add_argument_group("where to compute").add_argument
            where("--workers", type=int, metavar="N", help="local processes of one thread each (default: every core)")
            where("--scheduler", metavar="ADDRESS", help="join a running Dask cluster")
            where(
                "--cluster",
                metavar="PROFILE",
                help="start workers through a queue: slurm, pbs, sge, lsf or a TOML file",
            )
            where("--quiet", action="store_true", help="print no progress")
        return own.add_argument

    add = command("demo", "Draw some figures, train on them, and show what the chains find.", print)
    add("--out", metavar="DIR", help="default: chainsdask-demo")

    add = command("train", "Train a model on labelled frames.", _show_model)
    add("labels", nargs="+", metavar="LABELS", help="DeepLabCut, COCO, VOC, YOLO, MOT, SLEAP or plain CSV labels")
    add("--out", required=True, metavar="MODEL")
    add("--method", choices=METHODS, help="default: chains")
    add("--reference", metavar="REF", help="where chains start: a file or run of boxes, a labelled part, or face")
    add("--descriptor", metavar="NAME", help="sift (the default), or network, which adds a pretrained backbone")
    add("--preset", choices=["paper"], help="follow the paper wherever it fixes a choice")
    add("--holdout", type=float, metavar="SHARE", help="keep this share of the frames aside, in whole videos or runs")
    add("--set", dest="settings", action=_Setting, metavar="NAME=VALUE", help="fix one of training's choices")

    add = command("detect", "Run a model over images and videos.", _show_run)
    add("model", metavar="MODEL")
    add("inputs", nargs="+", metavar="INPUT", help="an image, video, folder, glob, text file of paths, or label file")
    add("--out", required=True, metavar="RUN")
    add("--reference", metavar="BOXES", help="a label file or an object run")
    add("--frames", metavar="A:B:STEP", help="only these frames of each video, and these of the still images")
    add("--crop", metavar="X,Y,W,H", help="search only this part of each frame")
    add("--scale-step", type=float, metavar="RATIO", help="objects: between the levels of the pyramid")
    add("--stride", type=int, metavar="PIXELS", help="objects: between the places tried on a level")
    add("--sizes", metavar="LEAST,MOST", help="objects: the square root of a box's area, in pixels")
    add("--part-boxes", action="store_true", help="dpm: add a row for each part of each object")
    add("--link", action="store_true", help="follow videos over time: smooth paths, and lasting identities")
    add("--dry-run", action="store_true", help="only print the frames, tasks, time, memory and disk to expect")

    add = command("track", "Follow objects from their boxes in a first frame.", _show_run)
    add("inputs", nargs="+", metavar="INPUT", help="a video, or a folder of frames")
    add(
        "--boxes",
        nargs="+",
        required=True,
        metavar="FILE",
        help="MOT text or any box labels: one, or one for each input",
    )
    add("--out", required=True, metavar="RUN")
    add("--set", dest="settings", action=_Setting, metavar="NAME=VALUE", help="change one of the tracker's settings")

    add = command("evaluate", "Compare a run with labels.", lambda found: print(evaluation_text(found)))
    add("run", metavar="RUN")
    add("labels", nargs="+", metavar="LABELS")
    add("--json", action="store_true")

    add = command("export", "Write a run's results for other tools.", _show_paths)
    add("run", metavar="RUN")
    add("--format", required=True, choices=["csv", "dlc", "coco", "mot", "parquet"])
    add("--out", required=True, metavar="PATH", help="a file, or a folder for one file a source")
    add("--source", metavar="GLOB", help="only the sources whose path or name matches")
    add("--labels", metavar="COCO", help="coco: the file whose image and category ids to use")

    add = command("suggest", "Write frames worth labelling as a DeepLabCut project.", _show_paths)
    add("inputs", nargs="+", metavar="RUN|INPUT", help="a run, for its unsure frames, or videos, for varied ones")
    add("--count", type=int, required=True, metavar="N")
    add("--out", required=True, metavar="DIR")
    add("--parts", metavar="A,B", help="the parts to label; for a run, those to be unsure of")

    add = command("overlay", "Draw a run's detections on its frames.", _show_paths, False)
    add("run", metavar="RUN")
    add("--out", required=True, metavar="PATH", help="a video (.mp4), one sheet of pictures (.png, .jpg), or a folder")
    add("--source", metavar="GLOB", help="only the sources whose path or name matches")
    add("--frames", metavar="A:B:STEP")

    add = command("report", "Write one self-contained HTML page about a run, or comparing several.", print)
    add("runs", nargs="+", metavar="RUN")
    add("--labels", nargs="+", metavar="LABELS", help="default: those that the run was last evaluated against")
    add("--out", metavar="HTML", help="default: report.html in the first run")

    add = command("explain", "Draw why a model answers as it does for one image.", print, False)
    add("model", metavar="MODEL")
    add("image", metavar="IMAGE", help="an image, or a video with --frame")
    add("--out", required=True, metavar="PICTURE")
    add("--reference", metavar="BOXES")
    add("--frame", type=int, metavar="N")
    add("--part", metavar="NAME", help="default: the part that the model is least sure of")

    add = command("run", "Carry out a job file: train, detect, evaluate, export and report.", _show_job)
    add("job", metavar="JOB.toml")
    add("--dry-run", action="store_true", help="only check it, and print what to expect")

    add = command("status", "Show how far a run or a model has got.", lambda found: print(status_text(found)), False)
    add("run", metavar="RUN")
    add("--json", action="store_true")
    return parser
