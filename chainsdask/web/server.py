"""Serving a page to its owner alone, until they stop it."""

import asyncio
import contextlib
import html
import os
import socket
import sys
import tempfile
import threading
import webbrowser
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Protocol

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from chainsdask.core.errors import UsageError
from chainsdask.pipeline.clusters.commands import LOOPBACK
from chainsdask.pipeline.clusters.dashboard import tunnel_command
from chainsdask.pipeline.privacy import is_public_log, write_private
from chainsdask.web.application import page_application
from chainsdask.web.guard import LoopbackGuard
from chainsdask.web.pictures import start_decoder

# Below the ports that systems hand out by themselves.
_USUAL_PORTS = range(20_000, 30_000)
_MOST_REQUEST_BYTES = 16 << 20


class Page(Protocol):
    html: str
    folder: Path
    """The project or the run."""

    @property
    def actions(self) -> Sequence[Callable[..., Any]]: ...

    @property
    def pictures(self) -> Sequence[Callable[..., bytes]]: ...

    def close(self) -> None: ...


def serve(page: Page, port: int | None, open_browser: bool) -> None:
    """Print the page's link, and serve it until Ctrl-C."""
    with serving(page, port) as link, tempfile.TemporaryDirectory() as private:
        start_decoder()
        if is_public_log(sys.stdout):
            os.fchmod(sys.stdout.fileno(), 0o600)
            print("The link is secret, so this log has been made readable by you alone.")
        print(f"Open this link in a browser: {link}")
        print(f"If this is a cluster's login node, first run this on your own computer: {tunnel_command(link)}")
        print("Press Ctrl-C here when you have finished.", flush=True)
        if open_browser and _has_desktop():
            _open_in_browser(link, Path(private))
        with contextlib.suppress(KeyboardInterrupt):
            wait_until_stopped()


def wait_until_stopped() -> None:
    threading.Event().wait()


@contextlib.contextmanager
def serving(page: Page, port: int | None = None) -> Iterator[str]:
    """Serve from a thread, which also suits a notebook that has its own event loop. Gives the link."""
    with contextlib.closing(page):
        sockets = _listen(port, page.folder)
        guard = LoopbackGuard()
        router = guard.around(page_application(page.html, page.actions, page.pictures, guard))
        stop: Future[None] = Future()

        async def run() -> None:
            server = HTTPServer(router, max_body_size=_MOST_REQUEST_BYTES)
            server.add_sockets(sockets)
            await asyncio.wrap_future(stop)
            server.stop()
            await server.close_all_connections()

        link = f"http://{LOOPBACK}:{sockets[0].getsockname()[1]}{guard.link('')}"
        thread = threading.Thread(target=asyncio.run, args=[run()])  # It ends only once any save in progress has.
        thread.start()
        try:
            yield link
        finally:
            stop.set_result(None)
            thread.join()


def _listen(port: int | None, folder: Path) -> list[socket.socket]:
    if port is None:
        # A browser keeps unsaved edits under the page's port, so a folder gets the same one each time if it can.
        with contextlib.suppress(OSError):
            return bind_sockets(_USUAL_PORTS[zlib.crc32(os.fsencode(folder)) % len(_USUAL_PORTS)], LOOPBACK)
        return bind_sockets(0, LOOPBACK)
    if not 0 <= port < 2**16:
        raise UsageError(f"--port {port}: give a number from 1024 to 65535")
    try:
        return bind_sockets(port, LOOPBACK)
    except OSError as error:
        raise UsageError(f"--port {port}: {error.strerror}; choose another, or leave --port out") from None


def _has_desktop() -> bool:
    """With none, Python would start a text browser in this terminal."""
    return sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ


def _open_in_browser(link: str, private: Path) -> None:
    """By way of a private file, since any user can see the words that a browser is started with."""
    start = private / "open.html"
    write_private(start, f'<meta http-equiv="refresh" content="0;url={html.escape(link)}">')
    threading.Thread(target=webbrowser.open, args=[start.as_uri()], daemon=True).start()
