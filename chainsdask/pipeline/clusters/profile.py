"""Profiles: how to start workers at a site."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec

from chainsdask.core.errors import UsageError
from chainsdask.io.labels.text import read_text
from chainsdask.io.paths import StrPath

_Table = TypeVar("_Table")
# These go into directives, which no shell reads and so no quoting protects.
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[\w.,@:/+=-]+\Z")]
_Count = Annotated[int, msgspec.Meta(ge=1)]


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    scheduler: Literal["local", "slurm", "pbs", "sge", "lsf", "allocation"]
    most_workers: _Count | None = None
    cores: _Count = 1
    """Workers in one job."""
    memory_gb: Annotated[float, msgspec.Meta(gt=0)] = 2
    """For each worker."""
    memory_resource: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]*\Z")] = "mem_free"
    """On Grid Engine, the resource by which memory is asked for; empty for none. Every installation has this one."""
    walltime: Annotated[str, msgspec.Meta(pattern=r"\A\d+:\d\d:\d\d\Z")] = "01:00:00"
    account: _Word | None = None
    queue: _Word | None = None
    interface: _Word | None = None
    environment: list[str] = msgspec.field(default_factory=list)
    """Shell lines that run before a worker starts."""
    directives: list[Annotated[str, msgspec.Meta(pattern=r"\A[^\n\r]*\Z")]] = msgspec.field(default_factory=list)
    python: str | None = None
    scratch: str | None = None
    compile_cache: str | None = None
    launch: list[str] = msgspec.field(default_factory=lambda: ["srun"])
    """In an allocation, the command that runs its argument once for each worker."""

    @property
    def seconds(self) -> int:
        hours, minutes, seconds = map(int, self.walltime.split(":"))
        return 3600 * hours + 60 * minutes + seconds


def read_toml(path: Path, kind: type[_Table]) -> _Table:
    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None


def read_profile(name: StrPath) -> Profile:
    """The profile in a file, or one of the package's by name."""
    path = Path(name) if Path(name).is_file() else _built_in(str(name))
    profile = read_toml(path, Profile)
    cache = profile.compile_cache
    if cache is None or cache.startswith(("/", "$")):
        return profile
    return msgspec.structs.replace(profile, compile_cache=str(path.absolute().parent / Path(cache).expanduser()))


def _built_in(name: str) -> Path:
    paths = {path.stem: path for path in Path(__file__).with_name("profiles").glob("*.toml")}
    if name not in paths:
        raise UsageError(f"{name}: no such profile; give a TOML file, or one of {', '.join(sorted(paths))}")
    return paths[name]
