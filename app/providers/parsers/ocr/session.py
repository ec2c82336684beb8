"""Runs OCR on the pages of one document, and records which of them could not be read and why."""

import time
from collections.abc import Callable, Iterable
from hashlib import sha256
from itertools import groupby

lazy from PIL import Image

from app.config import ENV_PREFIX
from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers.context import get_parse_context
from app.providers.parsers.ocr.layout import ScannedPage, build_page
from app.providers.parsers.ocr.tesseract import (
    MIN_CONFIDENCE,
    OcrError,
    Recognition,
    recognize_image,
    select_languages,
)
lazy from app.providers.parsers.ocr.preprocessing import has_detail, remove_background

PAGE_TIMEOUT_SECONDS = 120
# A page's pictures are its content if they cover this fraction of it, and its text is no more than a caption.
MIN_PICTURE_FRACTION = 0.1
MAX_CAPTION_CHARACTERS = 200


class OcrSession:
    """The OCR state of one document. `page_noun` is "page" or "slide", for messages."""

    def __init__(self, page_noun: str) -> None:
        self.ocr_pages: set[int] = set()
        self.skipped_picture_pages: set[int] = set()
        self._page_noun = page_noun
        self._context = get_parse_context()
        self._failures: dict[int, str] = {}
        self._nonblank_pages: set[int] = set()
        self._pages_by_image_hash: dict[bytes, ScannedPage] = {}

    def recognize_page(
        self, number: int, load_image: Callable[[], Image.Image], long_side_points: float
    ) -> ScannedPage:
        """Return the text in the grayscale result of `load_image`. After a failure, it has no lines."""
        options, start_time = self._context.ocr_options, time.monotonic()
        remaining_seconds = options.max_seconds - self._context.ocr_seconds
        if self._context.ocr_page_count >= options.max_pages or remaining_seconds <= 0:
            self.record_failure(
                number, "OCR of a fetched file is limited to its first pages; upload it to read all."
            )
            return ScannedPage()
        image = load_image()
        if len(set(image.getextrema())) > 1:
            self._nonblank_pages.add(number)
        if not has_detail(image):
            return ScannedPage()
        image_hash = sha256(image.tobytes()).digest()  # Slides often share a background.
        try:
            languages = select_languages(options.languages)
            if image_hash not in self._pages_by_image_hash:
                deadline = start_time + min(PAGE_TIMEOUT_SECONDS, remaining_seconds)
                recognition, image = _recognize_upright(remove_background(image), languages, deadline)
                self._pages_by_image_hash[image_hash] = build_page(recognition, image, long_side_points)
        except OcrError as error:
            self.record_failure(number, str(error))
            return ScannedPage()
        finally:
            self._context.record_ocr_page(time.monotonic() - start_time)
        page = self._pages_by_image_hash[image_hash]
        if page.has_illegible_text:
            self.record_failure(
                number,
                f"OCR could not recognize some text: it is unclear, handwritten, or in a language other than "
                f"{', '.join(languages)} (see {ENV_PREFIX}OCR_LANGUAGES).",
            )
        return page

    def record_failure(self, number: int, reason: str) -> None:
        self._failures[number] = f"{reason} {self._failures.get(number, '')}".strip()

    def discard_failure(self, number: int) -> None:
        self._failures.pop(number, None)

    def has_unread_content(self, number: int) -> bool:
        """Return whether page `number`, which yielded no text, failed or has more than one color."""
        return number in self._failures or number in self._nonblank_pages

    def build_document(self, pages: list[str], title: str | None, empty_message: str) -> Document:
        """Return the document of `pages`. If none has text, raise `UnreadableFile` with `empty_message`."""
        pages_without_text = tuple(number for number, text in enumerate(pages, 1) if not text)
        if len(pages_without_text) == len(pages):
            raise UnreadableFile(
                f"{empty_message} {next(iter(self._failures.values()), 'It has no legible text.')}"
            )
        unread, notices = [], []
        for reason in dict.fromkeys(self._failures.values()):
            numbers = [number for number, failure in self._failures.items() if failure == reason]
            if partly_read := [number for number in numbers if pages[number - 1]]:
                unread.append(UnreadPart(self._format_page_numbers(partly_read), reason))
            if blank := [number for number in numbers if not pages[number - 1]]:
                notices.append(f"No text was read on {self._format_page_numbers(blank)}. {reason}")
        if self.skipped_picture_pages:
            names = self._format_page_numbers(self.skipped_picture_pages)
            notices.append(f"Pictures beside the text of {names} were not read by OCR.")
        if title is None and pages[0].startswith("# "):
            title = pages[0][2:].partition("\n")[0]
        return Document(
            "\n\f\n".join(pages),
            title,
            pages=len(pages),
            pages_without_text=pages_without_text,
            ocr_pages=tuple(sorted(self.ocr_pages.difference(pages_without_text))),
            unread=tuple(unread),
            notices=tuple(notices),
        )

    def _format_page_numbers(self, numbers: Iterable[int]) -> str:
        """Return a name such as "page 2" or "pages 2–5, 9"."""
        sorted_numbers = sorted(numbers)
        runs = [
            [number for _, number in run]
            for _, run in groupby(enumerate(sorted_numbers), lambda item: item[1] - item[0])
        ]
        ranges = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
        return f"{self._page_noun}{'s' * (len(sorted_numbers) > 1)} {ranges}"


def _recognize_upright(
    image: Image.Image, languages: tuple[str, ...], deadline: float
) -> tuple[Recognition, Image.Image]:
    """Return the best recognition of `image`, and the rotation of `image` that gave it.

    Other rotations are tried only after a poor result. tesseract's own orientation detection would cost time
    on every page, and fails on pages with little text.
    """
    results: list[tuple[Recognition, Image.Image]] = []
    rotations = [0]
    while rotations:
        rotated_image = image.rotate(rotations.pop(0), expand=True)
        recognition = recognize_image(rotated_image, languages, deadline - time.monotonic())
        results.append((recognition, rotated_image))
        character_count = recognition.count_characters()
        is_sideways = _is_sideways(recognition)
        if not is_sideways and recognition.count_characters(MIN_CONFIDENCE) >= 0.6 * character_count:
            break
        if len(results) == 1 and character_count >= 8:
            rotations = [270, 90] if is_sideways else [180]
    return max(
        results, key=lambda result: (not _is_sideways(result[0]), result[0].count_characters(MIN_CONFIDENCE))
    )


def _is_sideways(recognition: Recognition) -> bool:
    boxes = [word.box for line in recognition.lines for word in line.words if len(word.text) > 3]
    return 2 * sum(box.bottom - box.top > box.right - box.left for box in boxes) > len(boxes)
