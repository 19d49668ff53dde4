"""Keeping a server to its owner. Every user of a machine can reach its loopback ports, so each request needs a secret.

The secret is a token in the link that a command prints. The page at that link puts it in a cookie, for the pages,
scripts and websockets that follow. A browser sends a host's cookies to all its ports, and so to other users' servers
too. The link therefore starts with a random folder, and the cookie is sent only to addresses inside it.

    guard = Guard()
    server = HTTPServer(guard.around(application))
    print(f"http://127.0.0.1:{port}{guard.link('page')}")    # whose handler calls guard.remember(self)

The application does not see the random folder. Its pages must link to each other by relative addresses.
"""

import secrets
from typing import Any
from urllib.parse import urlsplit

from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.routing import Router
from tornado.web import Application, RequestHandler

_COOKIE = "chainsdask-token"
_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")


class Guard:
    def __init__(self) -> None:
        self.token = secrets.token_hex(24)
        self.folder = f"/{secrets.token_hex(8)}"

    def link(self, page: str) -> str:
        """What follows the host and port, in a link that opens `page`."""
        return f"{self.folder}/{page}?token={self.token}"

    def admits(self, request: HTTPServerRequest) -> bool:
        if any(self._is_token(given) for given in request.query_arguments.get("token", [])):
            return True
        cookie = request.cookies.get(_COOKIE)
        return cookie is not None and self._is_token(cookie.value.encode()) and not _is_from_another_site(request)

    def remember(self, handler: RequestHandler) -> None:
        """Let the browser that made an admitted request come back without the token in the address."""
        handler.set_cookie(_COOKIE, self.token, path=f"{self.folder}/", httponly=True, samesite="Lax")

    def around(self, application: Application) -> Router:
        """What to serve in place of `application`, so that it gets only the requests that are admitted."""
        return _GuardedRouter(self, application)

    def _is_token(self, given: bytes) -> bool:
        return secrets.compare_digest(given, self.token.encode())


class LoopbackGuard(Guard):
    """For a server that changes files. Even with the token, a request must name this machine and be from its own page.

    Any port will do, since an SSH tunnel may change it.
    """

    def admits(self, request: HTTPServerRequest) -> bool:
        is_local = request.host_name in _LOOPBACK_NAMES
        return is_local and not _is_from_another_site(request) and super().admits(request)


def refuse(handler: RequestHandler) -> None:
    handler.set_status(403)
    handler.set_header("Content-Type", "text/plain; charset=utf-8")
    handler.finish("This page is private. Open the whole link that chainsdask printed, with its token.\n")


def _is_from_another_site(request: HTTPServerRequest) -> bool:
    """Browsers attach cookies to the websockets and forms of other sites' pages too, but say whose page it is."""
    return "Origin" in request.headers and urlsplit(request.headers["Origin"]).netloc != request.host


class _GuardedRouter(Router):
    def __init__(self, guard: Guard, application: Application) -> None:
        self._guard = guard
        self._application = application
        self._refusing = Application(default_handler_class=_Refusal)

    def find_handler(self, request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate | None:
        if not self._guard.admits(request):
            return self._refusing.find_handler(request, **options)
        request.path = request.path.removeprefix(self._guard.folder)
        # A request that fails is logged by its address, and logs are seldom private.
        request.uri = (request.uri or "").replace(self._guard.token, "")
        return self._application.find_handler(request, **options)


class _Refusal(RequestHandler):
    def prepare(self) -> None:
        refuse(self)
