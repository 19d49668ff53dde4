"""The runner that methods train in: tasks on the cluster, and their results in Zarr under the hash of their job."""

import hashlib
import io
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast, get_type_hints

from chainsdask.core.method import Arguments, Result
from chainsdask.core.storable import Record, flatten, restore
from chainsdask.core.version import __version__
from chainsdask.pipeline.clusters.tasks import Compiles
from chainsdask.pipeline.session import Session
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.store.models import FEATURES, WORK


def digest_of(value: Any) -> str:
    """Equal for equal values, in any process. The pickle is only hashed, never stored or loaded."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=4)
    pickler.fast = True  # Otherwise the bytes depend on which equal objects happen to be the same one.
    pickler.dump((__version__, value))
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:24]


class StoredRunner:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.kept: set[Path] = set()

    def map(
        self, stage: str, task: Callable[[*Arguments], Result], jobs: Sequence[tuple[*Arguments]], keep: bool = False
    ) -> list[Result]:
        progress, folder = self._session.progress, self._session.folder / (FEATURES if keep else WORK)
        write_group(folder)
        stored = [StoredBundle(folder / f"{task.__name__.strip('_')}-{digest_of((task, job))}") for job in jobs]
        self.kept |= {bundle.path for bundle in stored if keep}
        undone = [(bundle.path, task, job) for bundle, job in zip(stored, jobs) if not bundle.is_whole()]
        progress.begin(stage, len(jobs), "tasks", resumed=len(jobs) - len(undone))
        compiles = Compiles(f"{task.__module__}.{task.__name__}", getattr(task, "compiles", Compiles.what))
        for _ in self._session.cluster.run(progress, stage, _store, undone, len(undone), compiles):
            progress.advance()
        kind = get_type_hints(task)["return"]
        results = [StoredBundle(bundle.path) for bundle in stored]
        if isinstance(kind, type) and issubclass(kind, Record):
            return [cast(Result, restore(kind, bundle)) for bundle in results]
        return cast(list[Result], results)

    def say(self, message: str) -> None:
        self._session.progress.say(message)


def _store(path: Path, task: Callable[..., Any], job: tuple[Any, ...]) -> None:
    result = task(*job)
    write_bundle(path, flatten(result) if isinstance(result, Record) else result)
