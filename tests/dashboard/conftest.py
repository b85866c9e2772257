import pytest
from playwright.sync_api import expect, sync_playwright

from tests.system import chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # No name resolves, so whatever a page needs has to come from the service.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=chromium(), args=[offline, "--no-proxy-server", "--disable-gpu"]
        )


@pytest.fixture
def page(browser):
    """It fails its test on a script's error, on a call to another host, or on what the security policy stops."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    page, problems = context.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    yield page
    context.close()
    assert problems == []
