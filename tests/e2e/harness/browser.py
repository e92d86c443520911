"""Report pages in headless Chromium."""

import contextlib
import shutil
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
OFFLINE += ["--disable-component-update", "--disable-sync"]


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is not on PATH; scripts/setup test installs it"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def opened(browser, path, view=None, **options):
    """Yields the page of a file, at a view. On exit, checks that it raised no error and requested nothing else."""
    page = browser.new_page(**{"viewport": {"width": 1440, "height": 860}, "offline": True, **options})
    problems = []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("dialog", lambda dialog: problems.append(dialog.message) or dialog.dismiss())
    page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
    try:
        page.goto(path.as_uri() + (f"#{urlencode(view)}" if view else ""))
        assert not problems, problems
        yield page
        assert not problems, problems
    finally:
        page.close()


def visit(page, **view):
    """Goes to another view, as a link does, and returns once it is shown."""
    page.evaluate(
        """(hash) => hash === location.hash.slice(1) || new Promise((shown) => {
            addEventListener("hashchange", () => shown(), { once: true });
            location.hash = hash;
        })""",
        urlencode(view),
    )
