"""Drives the web UI in Chromium."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium")
# Playwright's own waits poll with backoff and its selectors traverse the whole page, which would both add to
# the measured time.
_WAIT_FOR_PAINT_SCRIPT = """async ([selector, count]) => {
    const frame = () => new Promise(requestAnimationFrame);
    const deadline = Date.now() + 120_000;
    while (document.querySelectorAll(selector).length < count) {
        if (Date.now() > deadline) throw new Error(`${selector} was not shown`);
        await frame();
    }
    await frame();
    await new Promise(setTimeout);
}"""


class Tab:
    """A browser tab whose actions return once `count` elements that match `selector` have been painted."""

    def __init__(self, page):
        self.page = page

    def wait_for_elements(self, selector, count=1):
        self.page.evaluate(_WAIT_FOR_PAINT_SCRIPT, [selector, count])

    def open_path(self, path, selector):
        self.page.goto(path.removeprefix("/v1"), wait_until="commit")
        self.wait_for_elements(selector)

    def click_and_wait(self, target_selector, selector, count=1):
        self.page.evaluate("target => document.querySelector(target).click()", target_selector)
        self.wait_for_elements(selector, count)


@contextmanager
def open_browser_tab(server):
    """Yield a `Tab` that has already loaded the UI, so that no measurement includes browser startup."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=["--disable-background-networking"]
        )
        tab = Tab(browser.new_page(base_url=server.url))
        tab.open_path("/", ".ask")
        yield tab
