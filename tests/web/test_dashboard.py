import asyncio
import base64
import contextlib
import http.client
import json
import re
import urllib.request
from urllib.parse import urljoin, urlsplit

import pytest
from distributed import Client, LocalCluster
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import chainsdask
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.progress import LATEST, Progress
from chainsdask.store.lock import Lock
from tests.support import wait_for

DASKS_PAGES = ["status", "workers", "info/main/workers.html", "json/counts.json", "health"]
SCRIPTS = ["statics/css/base.css", "static/js/bokeh.min.js"]


@contextlib.contextmanager
def job_in(folder, cluster):
    """The dashboard's link, while a command works in `folder`. Its latest picture holds the folder's name."""
    (folder / LATEST).mkdir(parents=True)
    (folder / LATEST / "0.jpg").write_bytes(folder.name.encode())
    with Lock(folder), Progress("detect", folder, quiet=True) as progress:
        progress.inputs["<b>day 1.mp4"] = [3, 9]
        progress.fail("day 2.mp4", 0, "<i>cut short")
        assert len(list(cluster.run(progress, "negate", abs, [(-1,), (-2,)], 2))) == 2
        wait_for(lambda: progress.tick() or chainsdask.status(folder)["failed"])  # It is saved once a second.
        yield chainsdask.status(folder)["dashboard"]


def shows_frames_of(folder, page):
    return base64.b64encode(folder.name.encode()).decode() in page


def get(url, **headers):
    """The response's status and text, with no cookie kept and no redirect followed."""
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc, timeout=60)) as connection:
        connection.request("GET", f"{parts.path}?{parts.query}", headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def cookie_of(link):
    return "chainsdask-token=" + link.partition("token=")[2]


@pytest.fixture(scope="module")
def link(tmp_path_factory, where):
    with job_in(tmp_path_factory.mktemp("run"), where["cluster"]) as link:
        yield link


def test_the_link_opens_the_jobs_page(link):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\S*token=\w{32,}", link)
    status, page = get(link)
    assert status == 200
    assert all(text in page for text in ("&lt;b&gt;day 1.mp4", "3/9", "&lt;i&gt;cut short", "data:image/jpeg"))


@pytest.mark.parametrize("page", ["chainsdask", "", "no-such-page", *DASKS_PAGES, *SCRIPTS])
def test_nothing_is_served_without_the_token(link, page):
    token = link.partition("token=")[2]
    for url in (urljoin(link, f"./{page}"), urljoin(link, f"/{page}")):
        for wrong in ("", token[:-1], token + "0", token.upper(), "%ff"):
            status, text = get(f"{url}?token={wrong}", Cookie=f"chainsdask-token={wrong}")
            assert status == 403
            assert urlsplit(link).path.split("/")[1] not in text


def test_a_browser_follows_links_and_gives_its_cookie_to_no_other_server(link):
    cookies = urllib.request.HTTPCookieProcessor()
    browser = urllib.request.build_opener(cookies)
    browser.open(link).close()
    for page in ("chainsdask", *DASKS_PAGES, *SCRIPTS):
        with browser.open(urljoin(link, page)) as response:
            text = response.read().decode()
        if page in ("status", "info/main/workers.html"):
            scripts = re.findall(r'<script[^>]* src="([^"]+)"', text)
            assert scripts
            for script in scripts:
                browser.open(urljoin(response.url, script)).close()
    for elsewhere in ("http://127.0.0.1:1/", "http://127.0.0.1:1/chainsdask", "http://127.0.0.1:1/status"):
        request = urllib.request.Request(elsewhere)
        cookies.cookiejar.add_cookie_header(request)
        assert not request.has_header("Cookie")


def test_a_script_can_give_the_token_in_any_address(link):
    status, text = get(urljoin(link, "/json/counts.json?" + urlsplit(link).query))
    assert (status, "workers" in json.loads(text)) == (200, True)


def test_websockets_need_the_token_and_a_page_of_our_own(link):
    session = re.search(r'"token":\s*"([^"]+)"', get(urljoin(link, "status"), Cookie=cookie_of(link))[1])[1]

    async def first_message(**headers):
        request = HTTPRequest(urljoin(link, "status/ws").replace("http", "ws", 1), headers=headers)
        connection = await websocket_connect(request, subprotocols=["bokeh", session])
        message = await connection.read_message()
        connection.close()
        return message

    origin = f"http://{urlsplit(link).netloc}"
    assert "ACK" in asyncio.run(first_message(Cookie=cookie_of(link), Origin=origin))
    for headers in ({"Origin": origin}, {"Cookie": cookie_of(link), "Origin": "http://127.0.0.1:1"}):
        with pytest.raises(HTTPClientError, match="403"):
            asyncio.run(first_message(**headers))


def test_on_someone_elses_scheduler_each_job_has_its_own_token(tmp_path):
    place = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        LocalCluster(n_workers=1, processes=False, **place) as theirs,
        Client(theirs, set_as_default=False) as client,
        Cluster(tmp_path, client=client) as first,
        Cluster(tmp_path, scheduler=theirs.scheduler_address) as second,
        job_in(tmp_path / "mice", first) as mice,
        job_in(tmp_path / "zebrafish", second) as zebrafish,
    ):
        assert shows_frames_of(tmp_path / "mice", get(mice)[1])
        assert shows_frames_of(tmp_path / "zebrafish", get(zebrafish)[1])
        assert not shows_frames_of(tmp_path / "zebrafish", get(mice)[1])
        for without in (mice.partition("?")[0], mice[:-1], urljoin(mice, "/any/chainsdask")):
            assert get(without)[0] == 403
        assert [get(urljoin(mice, page))[0] for page in ("status", "json/counts.json")] == [200, 200]
