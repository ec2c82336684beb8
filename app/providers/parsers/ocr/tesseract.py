"""Runs the tesseract program on an image and parses its hOCR output."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import NamedTuple
lazy from xml.etree import ElementTree

lazy from PIL import Image

from app.config import ENV_PREFIX

MIN_CONFIDENCE = 75  # tesseract scores words from 0 to 100. Noise seldom reaches this score.
_MAX_DEFAULT_LANGUAGES = 4  # Each further language slows OCR and adds look-alike letters.
_NON_LANGUAGE_MODELS = {"osd", "equ", "snum"}
_INSTALL_COMMANDS = {"darwin": "brew install tesseract", "win32": "winget install UB-Mannheim.TesseractOCR"}
_LINE_CLASSES = {"ocr_line", "ocr_header", "ocr_caption", "ocr_textfloat"}


class OcrError(Exception):
    """OCR of a page failed. The message is a complete sentence for the user."""


class PixelBox(NamedTuple):
    """A rectangle in image coordinates, whose y axis points down."""

    left: int
    top: int
    right: int
    bottom: int


class Word(NamedTuple):
    text: str
    box: PixelBox
    confidence: float


@dataclass(frozen=True, slots=True)
class TextLine:
    """Words that share a baseline, which passes through (`box.left`, `baseline`). Lengths are in pixels."""

    words: list[Word]
    box: PixelBox
    baseline: float
    slope: float
    height: float
    block_index: int


@dataclass(frozen=True, slots=True)
class Recognition:
    """The text lines of an image in tesseract's reading order, and its ruling lines."""

    lines: list[TextLine]
    separators: list[PixelBox]

    def count_characters(self, min_confidence: float = 0) -> int:
        """Return the number of letters and digits in the words that reach `min_confidence`."""
        words = (word for line in self.lines for word in line.words if word.confidence >= min_confidence)
        return sum(character.isalnum() for word in words for character in word.text)


def select_languages(requested_languages: tuple[str, ...]) -> tuple[str, ...]:
    """Return the languages to recognize. Raise `OcrError` if tesseract or a requested language is missing."""
    if not (program := shutil.which("tesseract")):
        command = _INSTALL_COMMANDS.get(sys.platform, "apt-get install tesseract-ocr")
        raise OcrError(f"OCR requires tesseract, which is not installed; run `{command}`.")
    installed_languages = _list_languages(program)
    if not installed_languages or not set(requested_languages) <= set(installed_languages):
        _list_languages.cache_clear()  # The language may be installed before the next call.
        language = next((name for name in requested_languages if name not in installed_languages), "eng")
        raise OcrError(
            f"tesseract has no data for the language {language}; run `apt-get install "
            f"tesseract-ocr-{language.replace('_', '-')}`, or change {ENV_PREFIX}OCR_LANGUAGES."
        )
    default_count = len(installed_languages) if len(installed_languages) <= _MAX_DEFAULT_LANGUAGES else 1
    return requested_languages or installed_languages[:default_count]


@cache
def _list_languages(program: str) -> tuple[str, ...]:
    """Return the installed languages, with English first."""
    names = set(_run_program([program, "--list-langs"], b"", 30).decode().splitlines()[1:])
    return tuple(sorted(names - _NON_LANGUAGE_MODELS, key=lambda name: (name != "eng", name)))


def recognize_image(image: Image.Image, languages: tuple[str, ...], timeout_seconds: float) -> Recognition:
    buffer = BytesIO()
    image.save(buffer, "PPM")
    options = ["-l", "+".join(languages), "--dpi", "300", "-c", "tessedit_create_hocr=1"]
    return _parse_hocr(
        _run_program(["tesseract", "stdin", "stdout", *options], buffer.getvalue(), timeout_seconds)
    )


def _run_program(command: list[str], stdin: bytes, timeout_seconds: float) -> bytes:
    # tesseract's OpenMP threads multiply its CPU time and save almost no wall time.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    try:
        return subprocess.run(
            command, input=stdin, capture_output=True, timeout=timeout_seconds, env=environment, check=True
        ).stdout
    except subprocess.TimeoutExpired:
        raise OcrError("OCR exceeded its timeout.") from None
    except subprocess.CalledProcessError as error:
        raise OcrError(f"tesseract failed with exit status {error.returncode}.") from None
    except OSError as error:
        raise OcrError(f"tesseract could not be started: {error.strerror}.") from None


def _parse_hocr(hocr: bytes) -> Recognition:
    lines, separators, block_index = [], [], 0
    for element in ElementTree.fromstring(hocr).iter():
        element_class = element.get("class")
        if element_class == "ocr_carea":
            block_index += 1
        elif element_class == "ocr_separator":
            separators.append(_get_box(_parse_properties(element)))
        elif element_class in _LINE_CLASSES and (
            words := [word for word in map(_parse_word, element) if word.text]
        ):
            properties = _parse_properties(element)
            box, (slope, offset) = _get_box(properties), properties.get("baseline", [0, 0])
            height = properties.get("x_size", [box.bottom - box.top])[0]
            lines.append(TextLine(words, box, box.bottom + offset, slope, height, block_index))
    return Recognition(lines, separators)


def _parse_word(element: ElementTree.Element) -> Word:
    properties = _parse_properties(element)
    text = "".join(element.itertext()).strip().strip("\u200e\u200f")
    return Word(text, _get_box(properties), properties["x_wconf"][0])


def _parse_properties(element: ElementTree.Element) -> dict[str, list[float]]:
    """Parse a `title` attribute such as "bbox 52 220 440 236; x_wconf 96"."""
    properties = map(str.split, element.attrib["title"].split(";"))
    return {name: [float(value) for value in values] for name, *values in properties}


def _get_box(properties: dict[str, list[float]]) -> PixelBox:
    return PixelBox(*map(int, properties["bbox"]))
