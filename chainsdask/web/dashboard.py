"""The job's own page in Dask's dashboard. The scheduler serves it from the job's folder."""

import base64
import contextlib
from pathlib import Path
from typing import Any

from tornado.web import RequestHandler

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.progress import LATEST, duration
from chainsdask.pipeline.status import status
from chainsdask.report.pages import render

_ROUTE = "chainsdask"


def show_on_dashboard(client: Any, folder: Path | None) -> str:
    """Add the page for the job in `folder` to the client's dashboard, and return the link to open."""
    link = client.dashboard_link or ""
    if folder is None or not link:
        return link
    try:
        client.run_on_scheduler(_install, str(folder))
    except ImportError:  # A scheduler that was started elsewhere need not have this package.
        return link
    return f"{link.rpartition('/')[0]}/{_ROUTE}"


def _install(folder: str, dask_scheduler: Any) -> None:
    application = dask_scheduler.http_application
    if _ROUTE not in application.settings:
        application.add_handlers(".*", [(f"/(?:.*/)?{_ROUTE}", _Page)])
    application.settings[_ROUTE] = Path(folder)


class _Page(RequestHandler):
    def get(self) -> None:
        folder, pictures = self.settings[_ROUTE], []
        try:
            state = status(folder)
        except UsageError:
            self.send_error(404)
            return
        with contextlib.suppress(OSError):
            latest = sorted((folder / LATEST).glob("[0-9]*.jpg"), key=lambda path: -path.stat().st_mtime)
            pictures = [base64.b64encode(path.read_bytes()).decode() for path in latest]
        seconds = state["stages"][-1]["seconds_left"] if state["stages"] else None
        left = "not yet known" if seconds is None else duration(seconds)
        self.write(render("dashboard.html", folder=folder, status=state, left=left, pictures=pictures))
