import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"width": 1440, "height": 900}
# Generous, since other tests may be filling the cores.
PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser(need):
    chromium = shutil.which("chromium")
    need(chromium, "needs Chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--no-proxy-server"])


@pytest.fixture
def open_console(browser):
    """Opens a station's page. The test fails on a script error, or a request to another host."""
    contexts, faults = [], []

    def open_page(station, place="", **options):
        contexts.append(browser.new_context(**{"viewport": DESKTOP} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)

        def check_host(request):
            if urlsplit(request.url.removeprefix("blob:")).netloc != station.address:
                faults.append(request.url)

        def check_policy(message):
            if "Content Security Policy" in message.text:
                faults.append(message.text)

        page.on("request", check_host)
        page.on("websocket", check_host)
        page.on("console", check_policy)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.goto(f"http://{station.address}/{place}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults
