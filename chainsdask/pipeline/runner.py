"""The runner that methods train on: tasks on the cluster, and their results in Zarr under the hash of their job."""

import contextlib
import hashlib
import io
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast, get_type_hints

from chainsdask.core.method import Arguments, Result
from chainsdask.core.storable import Record, flatten, restore
from chainsdask.core.version import code_digest
from chainsdask.io.children import child_environment
from chainsdask.pipeline.batches import require_same_code
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.examples import FrameReader
from chainsdask.pipeline.session import Session
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.models import FEATURES, WORK

# These count by what they hold and not by where they are, so that a project that has moved keeps its features.
_BY_CONTENT = {
    FrameReader: lambda reader: (str, (reader.picture,)),
    StoredBundle: lambda bundle: (str, (bundle.path.name,)),
}
# Work that goes this much faster than usual was stored already, and says nothing of the pace.
_STORED_RATIO = 0.1
# The pace starts as if so much work had taken its usual time. More makes it steadier, and slower to fit the cluster.
_PRIOR_SECONDS = 20.0
_SECONDS_BETWEEN_POLLS = 0.2


def digest_of(value: Any) -> str:
    """Equal for equal values under the same code, in any process. The pickle is only hashed, never stored or loaded."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=4)
    pickler.fast = True  # Otherwise the bytes depend on which equal objects happen to be the same one.
    pickler.dispatch_table = cast(Any, _BY_CONTENT)
    pickler.dump((code_digest(), value))
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:24]


class Pace:
    """How long this cluster takes, against what is usual, from one estimate of the work that is left to the next."""

    def __init__(self) -> None:
        self._taken = self._usual = _PRIOR_SECONDS
        self._last: tuple[float, float] | None = None

    def seconds_left(self, usual_left: float, now: float) -> float:
        if self._last is not None:
            usual_left_before, then = self._last
            if now - then > _STORED_RATIO * (usual_left_before - usual_left) > 0:
                self._taken += now - then
                self._usual += usual_left_before - usual_left
        self._last = (usual_left, now)
        return usual_left * self._taken / self._usual


class StoredRunner(contextlib.ExitStack):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._pace = Pace()
        self._warming_up: dict[Compiles, subprocess.Popen[bytes]] = {}
        self.kept: set[Path] = set()

    def map(
        self, stage: str, task: Callable[[*Arguments], Result], jobs: Sequence[tuple[*Arguments]], keep: bool = False
    ) -> list[Result]:
        kind = get_type_hints(task)["return"]
        return [restore(kind, bundle) for bundle in self.store(stage, task, jobs, keep)]

    def store(
        self, stage: str, task: Callable[..., Record], jobs: Sequence[tuple[Any, ...]], keep: bool = False
    ) -> list[StoredBundle]:
        """Where each job's result is, once those that were not stored yet have been done."""
        progress = self._session.progress
        folder = self._session.folder / (FEATURES if keep else WORK)
        write_group(folder)
        paths = [folder / f"{task.__name__.strip('_')}-{digest_of((task, job))}" for job in jobs]
        if keep:
            self.kept.update(paths)
        undone = [
            (path, task, job, code_digest()) for path, job in zip(paths, jobs) if not StoredBundle(path).is_whole()
        ]
        progress.begin(stage, len(jobs), "tasks", resumed=len(jobs) - len(undone))
        compiles = _compiles(task)
        while undone and compiles in self._warming_up and self._warming_up[compiles].poll() is None:
            time.sleep(_SECONDS_BETWEEN_POLLS)
            progress.tick()
        for _ in self._session.cluster.run(progress, stage, _store, undone, len(undone), compiles):
            progress.advance()
        return [StoredBundle(path) for path in paths]

    def compile_meanwhile(self, task: Callable[..., Record]) -> None:
        """In a process of its own. A cluster's nodes may have another kind of CPU, and so compile for themselves."""
        from chainsdask.core.jit import compiled_mark

        compiles = _compiles(task)
        cluster = self._session.cluster
        mark = compiled_mark(compiles.name)
        if not cluster.is_local or cluster.most_workers < 2 or compiles in self._warming_up or mark.exists():
            return
        self.say(f"compiling {compiles.what}; this happens once, and training goes on meanwhile")
        warm_up = vars(task)["compilation"].warm_up
        script = f"from {warm_up.__module__} import {warm_up.__name__} as f; f(); open({str(mark)!r}, 'w')"
        command = [sys.executable, "-P", "-c", script]
        process = self.enter_context(subprocess.Popen(command, env=child_environment(), stderr=subprocess.DEVNULL))
        self.callback(process.kill)
        self._warming_up[compiles] = process

    def expect(self, seconds: float) -> None:
        self._session.progress.expect(self._pace.seconds_left(seconds, time.monotonic()))

    def say(self, message: str) -> None:
        self._session.progress.say(message)


def _compiles(task: Callable[..., Record]) -> Compiles:
    slow = vars(task).get("compilation")
    return Compiles(f"{task.__module__}.{task.__name__}", slow.what if slow else Compiles.what)


def _store(path: Path, task: Callable[..., Record], job: tuple[Any, ...], code: str) -> None:
    require_same_code(code)
    write_bundle(path, flatten(task(*job)))
