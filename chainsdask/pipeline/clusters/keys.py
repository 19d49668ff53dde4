"""The keys for mutual TLS, without which nobody can connect to a scheduler, a nanny or a worker."""

import contextlib
import dataclasses
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.privacy import write_private

_PREFIX = "keys-"


@dataclasses.dataclass(frozen=True)
class KeyFiles:
    """Workers are given these paths, and never the key itself: every user can see a command line."""

    certificate: Path
    key: Path

    def worker_options(self) -> list[str]:
        """The certificate is signed by its own key, so it is the authority too."""
        files = ["--tls-ca-file", self.certificate, "--tls-cert", self.certificate, "--tls-key", self.key]
        return ["--protocol", "tls", *map(str, files)]


@contextlib.contextmanager
def key_files(security: Any, parent: Path) -> Iterator[KeyFiles]:
    """The keys of a temporary `distributed.Security`, in a folder of `parent` that its owner alone can open."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder:
        files = KeyFiles(Path(folder, "cert"), Path(folder, "key"))
        try:
            write_private(files.certificate, security.tls_worker_cert)
            write_private(files.key, security.tls_worker_key)
        except PermissionError as error:
            raise UsageError(f"{parent}: the cluster's keys cannot be kept here: {error.strerror}") from None
        yield files


def remove_stale_keys(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        shutil.rmtree(folder, ignore_errors=True)
