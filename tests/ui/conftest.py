"""Fixtures for the browser tests."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.fake_debate_services import FakeDebateServices

TIMEOUT_MILLISECONDS = 20_000
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


# Module scope: Playwright runs an event loop in this thread, which must stop before other modules' tests.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def fake_debate_services():
    with FakeDebateServices() as services:
        yield services


@pytest.fixture
def open_page(browser):
    """Return a function that opens a service's page.

    The test fails on a console error, a dialog or a cross-origin request. Chromium logs every error response
    as a console error, so a test lists the `error_statuses` that it expects.
    """
    errors, contexts = [], []

    def create_page(service, path="/", error_statuses=(), **options):
        def record_console_error(message):
            status = re.match(r"Failed to load resource: .* status of (\d+)", message.text)
            if message.type == "error" and not (status and int(status[1]) in error_statuses):
                errors.append(message.text)

        def abort_request(route):
            errors.append(f"a request to {route.request.url}")
            route.abort()

        context = browser.new_context(base_url=service.url, **options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        context.route(re.compile(f"^(?!{re.escape(service.url)}/)"), abort_request)
        page = context.new_page()
        page.on("console", record_console_error)
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.goto(path)
        return page

    yield create_page
    for context in contexts:
        context.close()
    assert errors == []
