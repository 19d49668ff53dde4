"""Options are defined once, as the fields of a command's record.

The Python function's signature, the command line's arguments and the job file's table are all made from that record.
"""

import dataclasses
import enum
import functools
import inspect
import os
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, ParamSpec, TypeVar

from chainsdask.core.errors import UsageError

if TYPE_CHECKING:
    from chainsdask.pipeline.clusters.cluster import Where

StrPath = str | os.PathLike[str]  # As io.paths has it. Importing that would hold up --help.
StrPaths = StrPath | Sequence[StrPath]

_Arguments = ParamSpec("_Arguments")
_Options = TypeVar("_Options")
_Result = TypeVar("_Result")
# pathlib has already made one slash of a URL's two.
_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:/")


class Form(enum.Enum):
    """How an option's value is written."""

    PATH = enum.auto()
    PATHS = enum.auto()
    NAME_OR_PATH = enum.auto()
    TEXT = enum.auto()
    INTEGER = enum.auto()
    NUMBER = enum.auto()
    NUMBERS = enum.auto()
    """With commas between them, or in a job file as a list."""
    COUNT_OR_NAMES = enum.auto()
    """A number, or names with commas between them, or in a job file as a list."""
    FLAG = enum.auto()
    SETTINGS = enum.auto()
    """As --set NAME=VALUE, or in a job file as a table."""
    NAMED = enum.auto()
    """As --option NAME=VALUE, once for each name, or in a job file as a table."""


@dataclasses.dataclass(frozen=True)
class Option:
    form: Form
    metavar: str | None = None
    help: str | None = None
    positional: bool = False
    """Whether the command line takes it with no --name before it."""
    choices: Sequence[str] | None = None
    in_job: bool = True
    """Whether it is a key of the command's table in a job file."""
    negatable: bool = False
    """Whether a flag also has a form with --no- before its name."""


class Field(NamedTuple):
    name: str
    option: Option
    required: bool


def _where(form: Form, metavar: str | None, help: str) -> Option:
    return Option(form, metavar, help, in_job=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Computing:
    """The options of every command that computes. With none of them, it uses every core that it may."""

    workers: Annotated[
        int | None, _where(Form.INTEGER, "N", "local processes of one thread each (default: every core)")
    ] = None
    scheduler: Annotated[str | None, _where(Form.TEXT, "ADDRESS", "join a running Dask cluster")] = None
    cluster: Annotated[
        Any, _where(Form.NAME_OR_PATH, "PROFILE", "start workers through a queue: slurm, pbs, sge, lsf or a TOML file")
    ] = None
    client: Any = None
    """A `distributed.Client`."""
    quiet: Annotated[bool, _where(Form.FLAG, None, "print no progress")] = False

    @property
    def where(self) -> "Where":
        return {
            "workers": self.workers,
            "scheduler": self.scheduler,
            "cluster": self.cluster,
            "client": self.client,
            "quiet": self.quiet,
        }


Overwrite = Annotated[
    bool, Option(Form.FLAG, help="replace the file that --out names, unless it is an input or holds labels")
]
SourceGlob = Annotated[str | None, Option(Form.TEXT, "GLOB", "only the sources whose path or name matches")]
Port = Annotated[int | None, Option(Form.INTEGER, "N", "serve the page on this port of 127.0.0.1")]
NoBrowser = Annotated[bool, Option(Form.FLAG, help="only print the page's link")]
RunFolder = Annotated[StrPath, Option(Form.PATH, "RUN", positional=True, in_job=False)]


@functools.cache
def fields_of(record: Any) -> list[Field]:
    """Those that can be written down, with the command's own before those that say where it computes."""
    hints = typing.get_type_hints(record, include_extras=True)
    fields = []
    for field in dataclasses.fields(record):
        for option in getattr(hints[field.name], "__metadata__", ()):
            fields.append(Field(field.name, option, required=field.default is dataclasses.MISSING))
    return sorted(fields, key=lambda field: field.name in Computing.__annotations__)


def refuse_urls(record: Any, values: Mapping[str, Any]) -> None:
    """A URL would otherwise be taken for a path, and become a folder called s3: or https:."""
    for field in fields_of(record):
        if field.option.form not in (Form.PATH, Form.PATHS, Form.NAME_OR_PATH):
            continue
        value = values.get(field.name)
        for path in value if isinstance(value, list | tuple) else [value]:
            if isinstance(path, str | os.PathLike) and _URL.match(os.fspath(path)):
                raise UsageError(
                    f"{os.fspath(path)}: this is a URL, and chainsdask works on files and folders; "
                    "mount or copy the data, and give its path"
                )


def command(
    record: Callable[_Arguments, _Options],
) -> Callable[[Callable[[_Options], _Result]], Callable[_Arguments, _Result]]:
    """Turn a function of a record of options into one that takes those options as its arguments."""

    def decorate(carry_out: Callable[[_Options], _Result]) -> Callable[_Arguments, _Result]:
        @functools.wraps(carry_out)
        def function(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            options = record(*args, **kwargs)
            refuse_urls(record, vars(options))
            return carry_out(options)

        vars(function).update(options=record, __signature__=_signature(record, carry_out))
        return function

    return decorate


def _signature(record: Any, carry_out: Callable[..., Any]) -> inspect.Signature:
    """What `help` shows: plain types, and where to compute last."""
    hints = typing.get_type_hints(record)
    parameters = [one.replace(annotation=hints[one.name]) for one in inspect.signature(record).parameters.values()]
    parameters.sort(key=lambda parameter: parameter.name in Computing.__annotations__)
    return inspect.Signature(parameters, return_annotation=inspect.signature(carry_out).return_annotation)
