"""A real Chromium."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import require

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@contextmanager
def chromium():
    path = require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def watched_page(browser, **options):
    """Fails if a page complains on its console, opens a dialog, or loads anything but itself."""
    surprises = []
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda message: surprises.append(message.text))
        page.on("dialog", lambda dialog: surprises.append(dialog.message) or dialog.dismiss())
        page.on("request", lambda r: r.is_navigation_request() or surprises.append(r.url))
        yield page
    assert not surprises
