"""What another user of the machine can reach of a local cluster: its ports, its command lines and its files."""

import contextlib
import json
import os
import socket
import ssl
import stat
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from distributed import Security

import chainsdask
from chainsdask.pipeline.clusters.keys import key_files
from chainsdask.pipeline.progress import Progress
from tests.support import wait_for

DRIVER = """
import sys
from pathlib import Path
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.progress import Progress
from chainsdask.store.lock import Lock

folder = Path(sys.argv[1])
with Lock(folder), Progress("detect", folder, quiet=False) as progress, Cluster(folder, workers=1) as cluster:
    assert sorted(cluster.run(progress, "negate", abs, [(-1,), (-2,)], 2)) == [(0, 1), (1, 2)]
    print(sys.path[0], flush=True)
    sys.stdin.read()
"""


class Driver:
    """A command that has used its local cluster, and waits to be told to end."""

    def __init__(self, process, folder):
        self.process = process
        self.folder = folder
        self.imports_from = Path(process.stdout.readline().strip())
        self.link = process.stderr.readline().removeprefix("dashboard: ").strip()
        self.token = parse_qs(urlsplit(self.link).query)["token"][0]
        self.family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        self.key = Path(next(word for word in self.family[1].cmdline() if word.endswith("/key")))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", DRIVER, folder], text=True, **pipes) as process:
        yield Driver(process, folder)


def greeting(port, keys=None):
    """The first bytes that a TLS port sends to a client with these keys; none if it turns the client away."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if keys:
        context.load_cert_chain(keys / "cert", keys / "key")
    with (
        contextlib.suppress(ssl.SSLError, ConnectionError),
        socket.create_connection(("127.0.0.1", port), timeout=60) as connection,
        context.wrap_socket(connection) as secure,
    ):
        return secure.recv(8)
    return b""


def test_every_port_needs_the_key_or_the_token(driver, tmp_path):
    connections = [connection for member in driver.family for connection in member.net_connections()]
    listening = {connection.laddr for connection in connections if connection.status == "LISTEN"}
    assert {address.ip for address in listening} == {"127.0.0.1"}
    dashboard = urlsplit(driver.link).port
    with pytest.raises(urllib.request.HTTPError, match="403"):
        urllib.request.urlopen(f"http://127.0.0.1:{dashboard}/status")
    others = {address.port for address in listening} - {dashboard}
    assert len(others) == 3  # The scheduler, the nanny and the worker.
    with key_files(Security.temporary(), tmp_path) as strangers:
        for port in others:
            assert greeting(port, driver.key.parent)
            assert not greeting(port)
            assert not greeting(port, strangers.key.parent)


def test_no_secret_is_in_a_command_line_or_in_a_file_that_others_can_read(driver):
    key = driver.key.read_text().splitlines()[1]
    for member in driver.family:
        assert not any(secret in word for word in member.cmdline() for secret in (key, driver.token))
    scratch = driver.key.parents[1]
    files = [path for folder in (driver.folder, scratch) for path in folder.rglob("*") if path.is_file()]
    holders = [path for path in files if key in path.read_text() or driver.token in path.read_text()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600, 0o600]
    assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
    assert scratch in driver.imports_from.parents


def test_status_gives_the_link_until_the_command_ends_and_removes_its_secrets(driver):
    assert chainsdask.status(driver.folder)["dashboard"] == driver.link
    with urllib.request.urlopen(driver.link) as response:
        assert b"chainsdask detect: running" in response.read()
    driver.process.stdin.close()
    assert driver.process.wait() == 0
    wait_for(lambda: not any(member.is_running() and member.status() != "zombie" for member in driver.family))
    assert chainsdask.status(driver.folder)["dashboard"] == ""
    assert not driver.key.parents[1].exists()
    assert sorted(os.listdir(driver.folder)) == ["status.json", "zarr.json"]


@pytest.mark.parametrize(("folder_mode", "log_mode"), [(0o755, 0o644), (0o750, 0o640), (0o755, 0o600), (0o700, 0o644)])
def test_the_link_goes_to_a_log_only_if_others_cannot_read_it(folder_mode, log_mode):
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(folder_mode)
        log = folder / "job.log"
        log.touch()
        log.chmod(log_mode)
        with log.open("w") as output, contextlib.redirect_stderr(output), Progress("detect", folder, False) as progress:
            progress.announce_dashboard("http://127.0.0.1:1/?token=secret")
        is_private = folder_mode == 0o700 or log_mode == 0o600
        assert ("secret" in log.read_text()) == is_private
        assert ("chainsdask status" in log.read_text()) != is_private
        assert "secret" not in json.dumps(chainsdask.status(folder))


def test_keys_are_not_written_where_modes_mean_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("chainsdask.pipeline.privacy.others_can_read", lambda path: True)
    with pytest.raises(chainsdask.UsageError, match="lets other users read"), key_files(Security.temporary(), tmp_path):
        pass
    assert os.listdir(tmp_path) == []
