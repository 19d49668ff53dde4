"""A child process to decode in, so that a file that crashes or hangs a decoder costs only itself.

The two processes take turns, so together they use one core.
"""

import atexit
import contextlib
import faulthandler
import math
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import IO, Any, Literal, NamedTuple, TypeVar, cast

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.io.children import child_environment

_Item = TypeVar("_Item")
_TIMEOUT = "CHAINSDASK_DECODE_TIMEOUT"
_WATCHDOG_STATUS = 1
_CHILD_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc then reuses one frame's memory for the next, and keeps up to 64 MB spare to do so.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
_idle: list[subprocess.Popen[bytes]] = []


class _Request(NamedTuple):
    """Starts a job. None in its place asks for the job's next item."""

    produce: Callable[..., Iterator[Any]]
    arguments: tuple[Any, ...]
    seconds: float


class _Reply(NamedTuple):
    kind: Literal["item", "end", "error"]
    value: Any = None


class DecoderDiedError(UnreadableError):
    """The decoder crashed or hung."""


def patience() -> float:
    """Seconds that one step of decoding may take."""
    given = os.environ.get(_TIMEOUT, "60")
    with contextlib.suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise UsageError(f"{_TIMEOUT} is {given!r}: give a number of seconds above 0")


def guarded(produce: Callable[..., Iterator[_Item]], *arguments: Any, seconds: float | None = None) -> Iterator[_Item]:
    """The items of `produce(*arguments)`, made in the child. Whatever goes wrong there is an UnreadableError."""
    seconds = seconds or patience()
    child = _take_child()
    requests = cast(IO[bytes], child.stdin)
    replies = cast(IO[bytes], child.stdout)
    request: _Request | None = _Request(produce, arguments, seconds)
    try:
        while True:
            asked = time.monotonic()
            try:
                _send(request, requests)
                reply: _Reply = pickle.load(replies)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                # A library that gives up, or an import that fails, ends with the watchdog's status too.
                hung = child.wait() == _WATCHDOG_STATUS and time.monotonic() - asked >= seconds
                cause = f"hung for {seconds:g} s" if hung else f"crashed (status {child.returncode})"
                raise DecoderDiedError(f"the decoder {cause}") from None
            if reply.kind != "item":
                break
            request = None
            yield reply.value
    except GeneratorExit:
        _idle.append(child)
        raise
    except BaseException:
        _end(child)
        raise
    _idle.append(child)
    if reply.kind == "error":
        raise UnreadableError(reply.value)


def _take_child() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        while (child := _idle.pop()).poll() is not None:
            _end(child)
        return child
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=child_environment() | _CHILD_ENVIRONMENT,
    )
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):  # A frame then crosses in one turn, not in fifteen.
            fcntl.fcntl(cast(IO[bytes], child.stdout), fcntl.F_SETPIPE_SZ, 1 << 20)
    return child


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with contextlib.suppress(OSError, ValueError):
        child.communicate()


@atexit.register
def _end_idle() -> None:
    while _idle:
        _end(_idle.pop())


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _serve() -> None:
    import cv2

    cv2.setNumThreads(1)
    # Ctrl-C and a queue's notice are the parent's to handle, and no fault of the file's. This ends when its pipe does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    requests = os.fdopen(0, "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Decoders print.
    while requests.peek():
        if request := pickle.load(requests):
            items = request.produce(*request.arguments)
            seconds = request.seconds
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = _Reply("item", next(items))
        except StopIteration:
            reply = _Reply("end")
        except Exception as error:
            reply = _Reply("error", getattr(error, "strerror", None) or str(error) or type(error).__name__)
        faulthandler.cancel_dump_traceback_later()
        _send(reply, replies)
