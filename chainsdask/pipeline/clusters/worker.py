"""The workers that this package starts. Their command line names the class."""

from typing import Any

import distributed


class Worker(distributed.Worker):
    """A worker with no HTTP server. Dask's has one even without a dashboard, and it answers anyone."""

    def start_http_server(self, *_arguments: Any, **_options: Any) -> None:
        pass
