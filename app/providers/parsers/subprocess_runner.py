"""Parses files in child processes, so that a parser that hangs or crashes fails only the current file."""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path
from struct import Struct
from tempfile import NamedTemporaryFile
lazy import ctypes
lazy import resource

from anyio import BrokenWorkerProcess, CancelScope, CapacityLimiter, WouldBlock, to_process
from anyio.lowlevel import RunVar

from app.concurrency import run_cpu_bound
from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers import read_file
from app.providers.parsers.context import CURRENT_CONTEXT, OcrOptions, ParseContext, ProgressCallback
from app.providers.parsers.formats import (
    IMAGE_SIGNATURE_PATTERN,
    OLE_SIGNATURE,
    RTF_SIGNATURE,
    ZIP_SIGNATURE,
    Format,
    detect_format,
    is_declared_email,
)
from app.providers.parsers.limits import MAX_FILE_BYTES, check_limit

READ_TIMEOUT_SECONDS = 300
MAX_MEMORY_BYTES = 4_000_000_000
MAX_READER_PROCESSES = 4
MAX_LONG_SCAN_PROCESSES = 2
MIN_LONG_SCAN_PAGES = 10
MAX_SMALL_TEXT_BYTES = 1_000_000
MAX_FETCHED_OCR_PAGES = 4
MAX_FETCHED_OCR_SECONDS = 12
PROGRESS_INTERVAL_SECONDS = 0.2
_DEFAULT_OCR_OPTIONS = OcrOptions()
_PROGRESS_RECORD = Struct("3I")  # Pages done, page count, and pages of OCR.
_PR_SET_PDEATHSIG = 1
_LONG_SCAN_LIMITER = RunVar[CapacityLimiter]("long_scan_limiter")


async def read_file_in_subprocess(
    data: bytes,
    name: str,
    media_type: str | None,
    *,
    ocr_options: OcrOptions = _DEFAULT_OCR_OPTIONS,
    on_progress: ProgressCallback | None = None,
) -> Document:
    return await run_parser_in_subprocess(
        read_file, data, name, media_type, ocr_options=ocr_options, on_progress=on_progress
    )


async def run_parser_in_subprocess[T](
    parser: Callable[[bytes, str, str | None], T],
    data: bytes,
    name: str,
    media_type: str | None,
    *,
    ocr_options: OcrOptions = _DEFAULT_OCR_OPTIONS,
    on_progress: ProgressCallback | None = None,
) -> T:
    """Run the module-level function `parser` in a child process, with a timeout and a memory limit.

    The timeout restarts after each page of OCR. `on_progress` is called on the event loop while the pages of
    a PDF, a deck or an image are parsed; a file that takes under `PROGRESS_INTERVAL_SECONDS` may report none.
    Child processes start on demand and are reused. Cancellation kills the child process.

    At most `MAX_LONG_SCAN_PROCESSES` parse long scans, so that other files need not wait for those. A scan is
    recognized only after its first pages; one that exceeds the limit is stopped, queued and parsed again.
    """
    check_limit(len(data), MAX_FILE_BYTES, "bytes")
    run_parser = partial(_run_in_child, partial(parser, data, name, media_type), ocr_options, on_progress)
    if ocr_options.max_pages < MIN_LONG_SCAN_PAGES:
        return await run_parser(None)
    scan_limiter, borrower, has_token = _get_long_scan_limiter(), object(), False

    def acquire_token_or_cancel() -> None:
        nonlocal has_token
        if not (has_token or first_attempt.cancel_called):
            try:
                scan_limiter.acquire_on_behalf_of_nowait(borrower)
                has_token = True
            except WouldBlock:
                first_attempt.cancel()

    try:
        with CancelScope() as first_attempt:
            return await run_parser(acquire_token_or_cancel)
    finally:
        if has_token:
            scan_limiter.release_on_behalf_of(borrower)
    async with scan_limiter:
        return await run_parser(None)


def _get_long_scan_limiter() -> CapacityLimiter:
    """Return the running event loop's limiter for long scans."""
    if _LONG_SCAN_LIMITER.get(None) is None:
        _LONG_SCAN_LIMITER.set(CapacityLimiter(MAX_LONG_SCAN_PROCESSES))
    return _LONG_SCAN_LIMITER.get()


async def _run_in_child[T](
    parse: Callable[[], T],
    ocr_options: OcrOptions,
    on_progress: ProgressCallback | None,
    on_long_scan: Callable[[], None] | None,
) -> T:
    _enable_safe_path()
    process_limiter = to_process.current_default_process_limiter()
    process_limiter.total_tokens = MAX_READER_PROCESSES
    try:
        # Acquire the limiter first, so that time spent waiting for it does not count toward the timeout.
        async with (
            process_limiter,
            asyncio.timeout(READ_TIMEOUT_SECONDS) as read_timeout,
            _monitor_progress(read_timeout, on_progress, on_long_scan) as progress_path,
        ):
            limits = READ_TIMEOUT_SECONDS, MAX_MEMORY_BYTES
            read = partial(_run_with_limits, parse, ocr_options, progress_path, *limits)
            return await to_process.run_sync(read, cancellable=True, limiter=CapacityLimiter(1))
    except TimeoutError:
        raise UnreadableFile(
            f"The file took more than {READ_TIMEOUT_SECONDS} seconds to read; split it into smaller files."
        ) from None
    except BrokenWorkerProcess, MemoryError:
        raise UnreadableFile(
            f"The file crashed its reader or needs more than {MAX_MEMORY_BYTES / 1e9:g} GB of memory; "
            "save it again, or split it into smaller files."
        ) from None


@asynccontextmanager
async def _monitor_progress(
    read_timeout: asyncio.Timeout,
    on_progress: ProgressCallback | None,
    on_long_scan: Callable[[], None] | None,
) -> AsyncIterator[str]:
    """Yield the path of a file for the child's `_PROGRESS_RECORD`, and poll it until the block exits.

    A file is used because anyio's pipe to the child carries only the result. `on_long_scan` is called
    while the share of OCR in the pages so far predicts at least `MIN_LONG_SCAN_PAGES` more pages of it.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def poll_progress(previous_record: tuple[int, ...]) -> None:
        nonlocal timer
        file.seek(0)
        record = _PROGRESS_RECORD.unpack(file.read().ljust(_PROGRESS_RECORD.size, b"\0"))
        timer = loop.call_later(PROGRESS_INTERVAL_SECONDS, poll_progress, record)
        pages_done, page_count, ocr_page_count = record
        if ocr_page_count != previous_record[2] and not read_timeout.expired():
            read_timeout.reschedule(loop.time() + READ_TIMEOUT_SECONDS)
        if on_progress and record[:2] != previous_record[:2]:
            on_progress(pages_done, page_count)
        predicted_ocr_pages = ocr_page_count * (page_count - pages_done) / max(pages_done, 1)
        # A single page of OCR is often only the cover.
        if on_long_scan and ocr_page_count > 1 and predicted_ocr_pages >= MIN_LONG_SCAN_PAGES:
            on_long_scan()

    with NamedTemporaryFile(buffering=0, prefix="citewell-progress-", delete_on_close=False) as file:
        timer = loop.call_later(PROGRESS_INTERVAL_SECONDS, poll_progress, (0, 0, 0))
        try:
            yield file.name
        finally:
            timer.cancel()


def is_small_text_file(data: bytes, name: str, media_type: str | None) -> bool:
    """Return whether `data` is text or Markdown of at most `MAX_SMALL_TEXT_BYTES`.

    Such a file needs no parser library, and reading it is faster than a round trip to a child process.
    """
    return (
        len(data) <= MAX_SMALL_TEXT_BYTES
        and not _is_binary_format(data)
        and detect_format(data, name, media_type) in (Format.TEXT, Format.MARKDOWN)
    )


def _is_binary_format(data: bytes) -> bool:
    return (
        b"%PDF-" in data[:1024]
        or data.startswith((ZIP_SIGNATURE, OLE_SIGNATURE, RTF_SIGNATURE))
        or bool(IMAGE_SIGNATURE_PATTERN.match(data))
    )


async def read_fetched_page(
    data: bytes, name: str, media_type: str | None, ocr_languages: tuple[str, ...]
) -> Document:
    """Parse a downloaded page, using a child process only for binary formats and email.

    HTML and text are parsed in this process, because they are most of the pages and are small. OCR is
    limited, so that a long scan cannot delay a run.
    """
    if _is_binary_format(data) or is_declared_email(name, media_type):
        ocr_options = OcrOptions(ocr_languages, MAX_FETCHED_OCR_PAGES, MAX_FETCHED_OCR_SECONDS)
        return await read_file_in_subprocess(data, name, media_type, ocr_options=ocr_options)
    return await run_cpu_bound(read_file, data, name, media_type)


@cache
def _enable_safe_path() -> None:
    """Keep the working directory out of `sys.path` in child processes.

    Otherwise a child would import a `random.py` in the user's directory instead of the standard module.
    """
    with suppress(FileNotFoundError):
        if str(Path.cwd()) not in sys.path:
            os.environ["PYTHONSAFEPATH"] = "1"


def _run_with_limits[T](
    parse: Callable[[], T],
    ocr_options: OcrOptions,
    progress_path: str,
    timeout_seconds: int,
    max_memory_bytes: int,
) -> T:
    """Run `parse` under resource limits. This is the entry point in the child process."""
    # Ctrl-C and service managers signal every process. Ignore them: the parent handles the shutdown.
    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    if sys.platform == "linux":
        _apply_process_limits(max_memory_bytes)

    def write_progress(context: ParseContext) -> None:
        _set_alarm(2 * timeout_seconds)
        progress_file.seek(0)
        progress_file.write(
            _PROGRESS_RECORD.pack(context.pages_done, context.page_count, context.ocr_page_count)
        )

    _set_alarm(2 * timeout_seconds)
    try:
        with (
            Path(progress_path).open("r+b", buffering=0) as progress_file,
            CURRENT_CONTEXT.set(ParseContext(ocr_options, write_progress)),
        ):
            return parse()
    except UnreadableFile as error:
        if isinstance(error.__cause__, MemoryError):
            raise MemoryError from None
        raise
    finally:
        _set_alarm(0)


def _set_alarm(seconds: int) -> None:
    """Terminate this process after `seconds`, in case its parent can no longer kill it. 0 cancels that."""
    if sys.platform != "win32":
        signal.alarm(seconds)


@cache
def _apply_process_limits(max_memory_bytes: int) -> None:
    """Limit this process's address space, disable core dumps, and request SIGKILL when the parent exits."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS,
        (max_memory_bytes if soft_limit < 0 else min(max_memory_bytes, soft_limit), hard_limit),
    )
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump would contain the user's document
