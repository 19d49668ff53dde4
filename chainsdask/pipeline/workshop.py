"""The workshop that methods train in: tasks on the cluster, and their results in Zarr under the hash of their job."""

import hashlib
import io
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from chainsdask.method import Bundle
from chainsdask.pipeline.session import Session
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import write_group
from chainsdask.version import __version__


def digest_of(value: Any) -> str:
    """Equal for equal values, in any process. The pickle is only hashed, never stored or loaded."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, protocol=4)
    pickler.fast = True  # Otherwise the bytes depend on which equal objects happen to be the same one.
    pickler.dump((__version__, value))
    return hashlib.sha256(buffer.getbuffer()).hexdigest()[:24]


class StoredWorkshop:
    def __init__(self, session: Session, folder: Path) -> None:
        self._session, self._folder = session, folder
        write_group(folder)

    def map(self, stage: str, task: Callable[..., Bundle], jobs: Sequence[tuple[Any, ...]]) -> list[Bundle]:
        progress = self._session.progress
        stored = [StoredBundle(self._folder / f"{task.__name__.strip('_')}-{digest_of((task, job))}") for job in jobs]
        undone = [(bundle.path, task, job) for bundle, job in zip(stored, jobs) if not bundle.is_whole()]
        progress.begin(stage, len(jobs), "tasks", resumed=len(jobs) - len(undone))
        name = f"{task.__module__}.{task.__name__}"
        for _ in self._session.cluster.run(progress, stage, _store, undone, len(undone), compiles=name):
            progress.advance()
        return [StoredBundle(bundle.path) for bundle in stored]

    def say(self, message: str) -> None:
        self._session.progress.say(message)


def _store(path: Path, task: Callable[..., Bundle], job: tuple[Any, ...]) -> None:
    write_bundle(path, task(*job))
