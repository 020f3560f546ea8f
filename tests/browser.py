"""Chromium for any suite. In its conftest.py: `from tests.browser import browser, visit  # noqa: F401`."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
PATIENCE = 60_000  # ms, since the machine may be busy

both_widths = pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, because playwright keeps an event loop running in the main thread."""
    if CHROMIUM is None:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """`visit(URL or file, screen, **options of a context)` opens a page that can reach no other server.

    An uncaught error in a file's scripts fails the test.
    """
    contexts, errors = [], []

    def open_page(address, screen=DESKTOP, **options):
        url = address.resolve().as_uri() if isinstance(address, Path) else address
        allowed = ("file:" if url.startswith("file:") else "/".join(url.split("/")[:3]), "blob:", "data:")
        contexts.append(context := browser.new_context(**screen | options))
        context.set_default_timeout(PATIENCE)
        context.route(lambda each: not each.startswith(allowed), lambda route: route.abort())
        page = context.new_page()
        if url.startswith("file:"):
            page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


def overflows_sideways(page):
    """A phone widens its layout to hold what is too wide, so the screen's own width is the measure."""
    return page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]
