"""The command line: each command parses its words, calls the function of its name, and prints what that returns."""

import argparse
import io
import json
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import chainsdask
from chainsdask.commands import SUMMARIES
from chainsdask.commands.options import Computing, Field, Form, fields_of
from chainsdask.core.errors import ChainsdaskError
from chainsdask.report.text import evaluation_text, status_text, unfamiliar_text

SOME_UNREADABLE = 3
_MOST_PATHS_SHOWN = 10
_WITH_JSON = ("evaluate", "status")
_WITH_VERBOSE = ("train", "run")


def main(words: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    arguments = vars(_parser(words[0] if words else "").parse_args(words))
    command = arguments.pop("command")
    as_json = arguments.pop("json", False)
    verbose = arguments.pop("verbose", False)
    # A queue ends a job with SIGTERM, which should tidy up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        result = getattr(chainsdask, command)(**arguments)
        if as_json:
            print(json.dumps(result, indent=1))
            return 0
        return _show(command, result, verbose)
    except ChainsdaskError as error:
        print(f"chainsdask {command}: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"chainsdask {command}: {error}. Mend that, and the same command resumes", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"chainsdask {command}: interrupted; the same command resumes", file=sys.stderr)
        return 128 + signal.SIGINT


def _show(command: str, result: Any, verbose: bool) -> int:
    """Print a command's result, and return the exit status."""
    if command == "run":
        return max(_show(step, outcome, verbose) for step, outcome in result.items())
    if command == "train":
        from chainsdask.report.verdict import verdict_text  # It would slow --help.

        print(f"{verdict_text(result.header, verbose)}\nModel: {result.path}")
        return _show_failures(len(result.failures), result.path)
    if command in ("detect", "track") and isinstance(result, chainsdask.Run):
        table = result.path / "detections.csv"
        frames = "1 frame" if result.frames == 1 else f"{result.frames:,} frames"
        print(f"{frames}: {table if table.exists() else result.path}")
        if result.unfamiliar:
            print(unfamiliar_text(result.unfamiliar))
        return _show_failures(result.failed, result.path)
    texts: dict[str, Callable[[Any], str]] = {"evaluate": evaluation_text, "status": status_text}
    print(_paths_text(result) if isinstance(result, list) else texts.get(command, str)(result))
    return 0


def _paths_text(paths: Sequence[Path]) -> str:
    lines = [str(path) for path in paths[:_MOST_PATHS_SHOWN]]
    if len(paths) > len(lines):
        lines.append(f"and {len(paths) - len(lines)} more")
    return "\n".join(lines)


def _show_failures(count: int, folder: Path) -> int:
    if not count:
        return 0
    print(f"{count:,} inputs or frames could not be read: {folder / 'failures.csv'}", file=sys.stderr)
    return SOME_UNREADABLE


def _parser(chosen: str) -> argparse.ArgumentParser:
    """Only the `chosen` command is given its options, since finding them means importing it."""
    parser = argparse.ArgumentParser(
        prog="chainsdask",
        description="Find object parts and whole objects in images and video.",
        epilog="Exit status: 0 done; 1 failed; 2 wrong call or unreadable labels; 3 done, some inputs unreadable.",
    )
    parser.add_argument("--version", action="version", version=f"chainsdask {chainsdask.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in SUMMARIES.items():
        # Options that are not given are not passed, so the records' defaults are the only ones.
        command = commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        if name != chosen:
            continue
        where = command.add_argument_group("where to compute")
        for field in fields_of(getattr(chainsdask, name).options):
            _add_argument(where if field in fields_of(Computing) else command, field)
        if name in _WITH_JSON:
            command.add_argument("--json", action="store_true")
        if name in _WITH_VERBOSE:
            command.add_argument("--verbose", action="store_true", help="also print the settings that training chose")
    return parser


def _add_argument(parser: Any, field: Field) -> None:
    option = field.option
    flag = "--" + field.name.replace("_", "-")
    if option.form is Form.FLAG:
        action = argparse.BooleanOptionalAction if option.negatable else "store_true"
        parser.add_argument(flag, action=action, help=option.help)
    elif option.form is Form.SETTINGS:
        parser.add_argument("--set", dest=field.name, action=_Setting, metavar="NAME=VALUE", help=option.help)
    elif option.form is Form.NAMED:
        parser.add_argument(flag, action=_Named, metavar=option.metavar, help=option.help)
    else:
        details = {
            "type": {Form.INTEGER: int, Form.NUMBER: float}.get(option.form, str),
            "nargs": "+" if option.form is Form.PATHS else None,
            "metavar": option.metavar,
            "choices": option.choices,
            "help": option.help,
        }
        if option.positional:
            parser.add_argument(field.name, **details)
        else:
            parser.add_argument(flag, required=field.required, **details)


class _Setting(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, word: Any, option: str | None = None) -> None:
        name, equals, value = word.partition("=")
        if not equals:
            parser.error(f"--set {word}: expected NAME=VALUE")
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | {name.replace("-", "_"): value})


class _Named(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, word: Any, option: str | None = None) -> None:
        name, equals, value = word.partition("=")
        given = getattr(namespace, self.dest, {})
        if not equals or name in given:
            parser.error(f"{option} {word}: expected {self.metavar}, with another name each time")
        setattr(namespace, self.dest, given | {name: value})
