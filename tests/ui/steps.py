"""User actions on the page."""


def click_button(container, name):
    container.get_by_role("button", name=name, exact=True).click()


def choose_files(page, button, files):
    """Click `button` and select `files`, a mapping from filenames to text or bytes."""
    with page.expect_file_chooser() as chooser:
        click_button(page, button)
    chooser.value.set_files(
        [
            {"name": name, "mimeType": "", "buffer": data.encode() if isinstance(data, str) else data}
            for name, data in files.items()
        ]
    )


def drop_file(target, name, text):
    target.evaluate(
        """(target, [name, text]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
        }""",
        [name, text],
    )


def download_export(page, label):
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        click_button(page, label)
    return download.value


def get_page_path(run):
    """Return the path of the page that displays `run`, which is an API path."""
    return run.removeprefix("/v1")


def get_displayed_result(service, page):
    """Wait until `page` displays a report, and return that run's result from the API."""
    page.locator(".report").wait_for()
    return service.get_result("/v1" + page.url.removeprefix(service.url).partition("?")[0])
