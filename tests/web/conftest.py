import os
import shutil
from pathlib import Path

import pytest

from tests.web.tabs import Tab


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, which other modules' tests must not find there."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("the tests of the pages need Chromium; install it, as with apt-get install chromium")
    playwright = pytest.importorskip("playwright.sync_api", reason="the tests of the pages need Playwright")
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=60_000)
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_tab(browser, tmp_path):
    """Tabs of one window, of a laptop's size. CHAINSDASK_SCREENSHOTS names a folder to keep their screenshots in."""
    screenshots = Path(os.environ.get("CHAINSDASK_SCREENSHOTS", tmp_path / "screenshots"))
    errors = []
    with browser.new_context(viewport={"width": 1366, "height": 768}) as window:
        window.on("weberror", lambda failure: errors.append(failure.error.stack))

        def open_tab(link):
            page = window.new_page()
            page.on("dialog", lambda dialog: dialog.accept())
            page.goto(link)
            return Tab(page, screenshots)

        yield open_tab
        assert errors == []
