import ctypes
import os

import pytest

from chainsdask.core.errors import UnreadableError, UsageError
from chainsdask.core.records import Frame
from chainsdask.io.frames import read_frame
from chainsdask.io.guard import guarded
from tests.support import number_shown, numbered_frame, save_image


def crash():
    yield 1
    ctypes.string_at(0)


def give_up():
    yield 1
    os._exit(1)


def test_a_decoder_that_exits_at_once_has_not_hung():
    with pytest.raises(UnreadableError, match=r"crashed \(status 1\)"):
        list(guarded(give_up))


@pytest.mark.parametrize("given", ["0", "soon", "nan"])
def test_a_timeout_that_is_no_time_is_refused(monkeypatch, given):
    monkeypatch.setenv("CHAINSDASK_DECODE_TIMEOUT", given)
    with pytest.raises(UsageError, match="CHAINSDASK_DECODE_TIMEOUT"):
        list(guarded(give_up))


def test_a_crash_or_a_hang_costs_only_its_file(tmp_path, monkeypatch):
    items = guarded(crash)
    assert next(items) == 1
    with pytest.raises(UnreadableError, match="crashed"):
        next(items)
    monkeypatch.setenv("CHAINSDASK_DECODE_TIMEOUT", "1")
    os.mkfifo(tmp_path / "stuck.png")
    with pytest.raises(UnreadableError, match="hung for 1 s"):
        read_frame(Frame(str(tmp_path / "stuck.png")))
    assert number_shown(read_frame(Frame(str(save_image(tmp_path / "fine.png", numbered_frame(5)))))) == 5
