"""A page as a web application: its files, and the functions that its scripts call.

POST api/NAME, with the arguments as JSON, calls an action and answers in JSON. GET picture/NAME?ARGUMENT=... answers
with a JPEG. Both run in threads, so that a slow one holds up no other.
"""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from tornado.web import Application, HTTPError, RequestHandler, StaticFileHandler

from chainsdask.core.errors import ChainsdaskError
from chainsdask.io.labelling.marks import ConflictError
from chainsdask.web.guard import Guard

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def page_application(
    page: str, actions: Sequence[Callable[..., Any]], pictures: Sequence[Callable[..., bytes]], guard: Guard
) -> Application:
    """`page` is an HTML file in static/. The functions go by their names, and their annotations check the arguments."""
    routes: list[Any] = [
        ("/", _Page, {"page": page, "guard": guard}),
        ("/static/(.*)", _Static, {"path": str(_STATIC)}),
        *((f"/api/{action.__name__}", _Action, {"function": action}) for action in actions),
        *((f"/picture/{picture.__name__}", _Picture, {"function": picture}) for picture in pictures),
    ]
    return Application(routes, log_function=lambda _handler: None)


class _Private(RequestHandler):
    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)


class _Static(_Private, StaticFileHandler):
    def get_content_type(self) -> str:
        """Browsers run a module only under this type, which some systems' tables lack."""
        return "text/javascript" if self.path.endswith(".js") else super().get_content_type()


class _Page(_Private):
    def initialize(self, page: str, guard: Guard) -> None:
        self._page = page
        self._guard = guard

    def get(self) -> None:
        self._guard.remember(self)
        self.write((_STATIC / self._page).read_bytes())


class _Call(_Private):
    def initialize(self, function: Callable[..., Any]) -> None:
        self._function = function

    async def answer(self, given: Any, send: Callable[[Any], None]) -> None:
        try:
            arguments = msgspec.convert(given, _arguments_of(self._function), strict=False)
        except msgspec.ValidationError as error:
            self.fail(400, f"the page sent a wrong request: {error}")
            return
        try:
            send(await asyncio.to_thread(self._function, **msgspec.structs.asdict(arguments)))
        except ChainsdaskError as error:
            self.fail(409 if isinstance(error, ConflictError) else 400, str(error))
        except OSError as error:
            self.fail(507, error.strerror or str(error))

    def fail(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.write({"error": reason})


class _Action(_Call):
    async def post(self) -> None:
        try:
            given = json.loads(self.request.body)
        except ValueError:
            raise HTTPError(400) from None
        await self.answer(given, self._send)

    def _send(self, result: Any) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(msgspec.to_builtins(result), allow_nan=False, separators=(",", ":")))


class _Picture(_Call):
    async def get(self) -> None:
        given = {name: self.get_query_argument(name, strip=False) for name in self.request.query_arguments}
        await self.answer(given, self._send)

    def _send(self, jpeg: bytes) -> None:
        self.set_header("Content-Type", "image/jpeg")
        self.write(jpeg)

    def compute_etag(self) -> None:
        """Nothing is cached, so hashing each frame would be wasted."""


@functools.lru_cache(maxsize=64)
def _arguments_of(function: Callable[..., Any]) -> Any:
    hints = get_type_hints(function)
    fields: list[Any] = [
        (name, hints[name]) if parameter.default is parameter.empty else (name, hints[name], parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
    ]
    return msgspec.defstruct("Arguments", fields)
