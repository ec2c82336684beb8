"""Sends upload requests with a progress bar, and prints what could not be read."""

from typing import Any

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    SpinnerColumn,
    TextColumn,
    TimeElapsedColumn,
)

from app.cli.client import ApiClient, build_api_error
from app.cli.output import print_stderr, strip_control_characters
from app.errors import CitewellError
from app.schemas.collections import (
    Added,
    FileResult,
    UploadEvent,
    UploadFailure,
    UploadProgress,
    UploadResult,
)
from app.schemas.page_ranges import format_pages


class ProgressBar(Progress):
    """A bar on standard error that counts files. It is shown only on a terminal, and only if `total` > 0."""

    def __init__(self, label: str, total: int) -> None:
        console = Console(stderr=True)
        super().__init__(
            SpinnerColumn(),
            label,
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            disable=not (total and console.is_terminal),
        )
        self._task_id = self.add_task("", total=total)
        self._file_count = total
        self._files_done = 0

    def advance_files(self, file_count: int) -> None:
        self._files_done += file_count
        self.update(self._task_id, completed=self._files_done, description="")

    def show_request_progress(self, progress: UploadProgress) -> None:
        pages = f", page {progress.pages_done} of {progress.page_count}" if progress.page_count else ""
        description = f"{progress.filename or ''}{pages}" if progress.stage == "parsing" else progress.stage
        self.update(
            self._task_id,
            total=max(self._file_count, progress.file_count),
            completed=self._files_done + progress.files_done,
            description=" ".join(strip_control_characters(description).split()),
        )


async def send_upload(
    client: ApiClient, path: str, progress_bar: ProgressBar, **options: Any
) -> list[FileResult]:
    """POST to `path`, and return the outcome of each file, even if all were rejected."""
    results: list[FileResult] = []
    is_complete = False
    async for line in client.iter_ndjson_lines("POST", path, **options):
        match event := UploadEvent.model_validate_json(line).root:
            case UploadProgress():
                progress_bar.show_request_progress(event)
            case FileResult():
                results.append(event)
            case UploadFailure() if event.error.code != "nothing_added":
                raise build_api_error(event.error.model_dump())
            case UploadResult() | UploadFailure():
                is_complete = True
    if not is_complete:
        raise CitewellError("server_unreachable", "The server closed the connection before the upload ended.")
    return results


def print_document_notes(name: str, document: Added) -> None:
    """Print what the stored text of `document`, whose file is `name`, lacks or has from OCR."""
    notes = [f"{part.name} was not read. {part.reason}" for part in document.unread] + document.notices
    if document.pages_without_text:
        notes.insert(0, f"no text on {format_pages(document.pages_without_text)}.")
    if document.ocr_pages:
        notes.append(f"text from OCR on {format_pages(document.ocr_pages)}.")
    for note in notes:
        print_stderr(f"note: {document.filename or name}: {note}")
