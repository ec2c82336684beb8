"""Options and state of the parse in progress, shared by a file's parser and those of its attachments."""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

type ProgressCallback = Callable[[int, int], None]
"""Receives the number of pages that have been parsed, and the page count."""


@dataclass(frozen=True, slots=True)
class OcrOptions:
    """The languages and limits of OCR for one file. Empty `languages` selects the installed ones."""

    languages: tuple[str, ...] = ()
    max_pages: float = math.inf
    max_seconds: float = math.inf


@dataclass(slots=True)
class ParseContext:
    """Counts the pages and the OCR time of one file, and calls `on_change` after each page."""

    ocr_options: OcrOptions = OcrOptions()
    on_change: Callable[[ParseContext], None] | None = None
    pages_done: int = 0
    page_count: int = 0
    ocr_page_count: int = 0
    ocr_seconds: float = 0

    def report_progress(self, pages_done: int, page_count: int) -> None:
        self.pages_done, self.page_count = pages_done, page_count
        self._notify_change()

    def record_ocr_page(self, seconds: float) -> None:
        self.ocr_page_count += 1
        self.ocr_seconds += seconds
        self._notify_change()

    def _notify_change(self) -> None:
        if self.on_change:
            self.on_change(self)


CURRENT_CONTEXT: ContextVar[ParseContext] = ContextVar("parse_context")


def get_parse_context() -> ParseContext:
    """Return the context that the caller of the parser has set, or a new one with default options."""
    return CURRENT_CONTEXT.get(None) or ParseContext()
