"""The driver's side of the dashboard. The page belongs to the web layer, and the scheduler loads it by name."""

import getpass
import pkgutil
import socket
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chainsdask.pipeline.clusters.commands import LOOPBACK

GUARDED_SCHEDULER = "chainsdask.web.dashboard.GuardedScheduler"
_SHOW_JOB = "chainsdask.web.dashboard:show_job"


def page_link(client: Any, dashboard: str, driver: str, folder: Path | None) -> str:
    """Put the page for the job in `folder` on the dashboard at that address, and return the link that opens it."""
    return dashboard + client.run_on_scheduler(_show_job, driver, folder and folder.absolute())


def joined_page_link(client: Any, driver: str, folder: Path | None) -> str:
    """The same on a scheduler that someone else started. Without a page, their own link, which may be empty."""
    their_link = client.dashboard_link or ""
    if folder is None or not their_link:
        return their_link
    try:
        return page_link(client, their_link.rpartition("/")[0], driver, folder)
    except ImportError:  # Their scheduler need not have this package.
        return their_link


def tunnel_command(link: str) -> str | None:
    """What makes a link work on another machine, if it does not as it is."""
    parts = urlsplit(link)
    if parts.hostname != LOOPBACK:
        return None
    return f"ssh -N -L {parts.port}:{LOOPBACK}:{parts.port} {getpass.getuser()}@{socket.gethostname()}"


def _show_job(driver: str, folder: Path | None, dask_scheduler: Any) -> str:
    return pkgutil.resolve_name(_SHOW_JOB)(dask_scheduler, driver, folder)
