"""The job's own page in Dask's dashboard, which the scheduler serves from the job's folder.

The driver does not import this module: it has the scheduler load `GuardedScheduler` and `show_job` by name.
"""

import base64
import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from distributed import Scheduler
from distributed.http.scheduler import info
from tornado.web import RequestHandler

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.progress import LATEST, duration
from chainsdask.pipeline.status import read_status
from chainsdask.report.pages import render
from chainsdask.store.bundles import refresh
from chainsdask.web.guard import Guard, refuse

_PAGE = "chainsdask"


class GuardedScheduler(Scheduler):
    """A scheduler whose whole dashboard is behind a token: pages, JSON and websockets."""

    def __init__(self, **options: Any) -> None:
        self.guard = Guard()
        super().__init__(**options)
        # The port is open, but this thread is the one that accepts requests, so none has been served.
        self.http_server.request_callback = self.guard.around(self.http_application)
        # Dask's tables look for their scripts one folder too high, which is outside the guard's.
        info.rel_path_statics["rel_path_statics"] = "../.."


@dataclasses.dataclass(frozen=True)
class _Job:
    guard: Guard
    folder: Path | None
    is_guest: bool
    """Whether someone else started the scheduler. Their pages are then left as they are."""


def show_job(scheduler: Scheduler, driver: str, folder: Path | None) -> str:
    """Serve the page for what the driver is now doing in `folder`. Returns its link, after the dashboard's address."""
    application = scheduler.http_application
    if _PAGE not in application.settings:
        application.settings[_PAGE] = {}
        application.add_handlers(".*", [(f"/(?:.*/)?{_PAGE}", _JobPage)])
    jobs: dict[str, _Job] = application.settings[_PAGE]
    if isinstance(scheduler, GuardedScheduler):
        jobs[driver] = _Job(scheduler.guard, folder, is_guest=False)
        return scheduler.guard.link(_PAGE)
    # Several drivers may share this scheduler, and each one's token opens its page alone.
    guard = jobs[driver].guard if driver in jobs else Guard()
    jobs[driver] = _Job(guard, folder, is_guest=True)
    return f"/{_PAGE}?token={guard.token}"


class _JobPage(RequestHandler):
    def get(self) -> None:
        jobs: dict[str, _Job] = self.settings[_PAGE]
        job = next((job for job in jobs.values() if job.guard.admits(self.request)), None)
        if job is None:
            refuse(self)
            return
        self.set_header("Referrer-Policy", "no-referrer")
        self.set_header("Cache-Control", "no-store")
        if not job.is_guest:
            job.guard.remember(self)
        if job.folder is None:
            self.redirect("status")
            return
        try:
            self.write(_page(job.folder))
        except UsageError:
            self.send_error(404)

    def _request_summary(self) -> str:
        """What Tornado logs, less the token: other users of the scheduler can read its log."""
        return f"{self.request.method} /{_PAGE}"


def _page(folder: Path) -> bytes:
    status = read_status(folder)
    seconds_left = status.stages[-1].seconds_left if status.stages else None
    return render(
        "dashboard.html",
        package="chainsdask.web",
        folder=folder,
        status=status,
        time_left="not yet known" if seconds_left is None else duration(seconds_left),
        pictures=_latest_pictures(folder / LATEST),
    )


def _latest_pictures(folder: Path) -> list[str]:
    """As base64, the newest first."""
    refresh(folder)
    with contextlib.suppress(OSError):  # Workers replace them all the time.
        paths = sorted(folder.glob("[0-9]*.jpg"), key=lambda path: path.stat().st_mtime, reverse=True)
        return [base64.b64encode(path.read_bytes()).decode() for path in paths]
    return []
