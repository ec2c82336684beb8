"""Prepares images for tesseract, and measures their ink."""

import math
import re

from PIL import Image, ImageChops, ImageFilter, ImageOps

from app.providers.parsers.ocr.tesseract import PixelBox

_MIN_PIXELS = 5_000_000  # A smaller image is enlarged: tesseract misses the points of small decimal numbers.
_MAX_PIXELS = 16_000_000
_MAX_SIDE_PIXELS = 30_000  # tesseract's coordinates have 16 bits.
_MAX_ENLARGEMENT = 3
_MAX_PAPER_CONTRAST = 25  # A smaller difference from the background is texture or shading.
_GAMMA = 1.7  # Darkens thin strokes, such as commas and decimal points.
_MIN_EDGE_CONTRAST = 30
_MIN_EDGE_PIXELS = 50


def convert_to_grayscale(image: Image.Image) -> Image.Image:
    """Return `image` as a viewer shows it, in 8-bit gray and at a size that suits tesseract."""
    # A fax has half as many rows as columns per inch.
    x_dpi, y_dpi = image.info.get("dpi", (1, 1))
    aspect_ratio = float(x_dpi / y_dpi) if y_dpi and 1.5 < x_dpi / y_dpi < 2.5 else 1
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = image.convert("I").point(lambda value: value / 257)
    if image.has_transparency_data:
        gray, alpha = image.convert("RGBA").convert("LA").split()
        histogram = gray.histogram(alpha)
        # Light text on a transparent background is meant for a dark one.
        image = Image.new("L", image.size, 0 if not sum(histogram[:160]) else 255)
        image.paste(gray, mask=alpha)
    pixel_count = image.width * image.height * aspect_ratio
    scale = min(
        math.sqrt(min(max(pixel_count, _MIN_PIXELS), _MAX_PIXELS) / pixel_count),
        _MAX_ENLARGEMENT,
        _MAX_SIDE_PIXELS / max(image.size),
    )
    size = math.ceil(image.width * scale), math.ceil(image.height * scale * aspect_ratio)
    return image.convert("L").resize(size, Image.Resampling.BICUBIC)


def has_detail(image: Image.Image) -> bool:
    """Return whether `image` has sharp edges in both directions. A blank page or a gradient has none."""
    small = image.reduce(4)
    diagonal_edges = small.filter(ImageFilter.Kernel((3, 3), (0, 0, 0, 0, 1, -1, 0, -1, 1), scale=1))
    inner_edges = ImageOps.crop(diagonal_edges, 1) if min(small.size) > 2 else diagonal_edges
    return sum(inner_edges.histogram()[_MIN_EDGE_CONTRAST:]) >= _MIN_EDGE_PIXELS


def remove_background(image: Image.Image) -> Image.Image:
    """Return `image` as dark text on white, without shadows or colored panels.

    tesseract applies one threshold to the whole image, so it would lose the text in a shadow.
    """
    background = image.reduce(24).filter(ImageFilter.MedianFilter(9))
    difference = ImageChops.difference(image, background.resize(image.size, Image.Resampling.BILINEAR))
    return ImageOps.autocontrast(difference).point(
        lambda value: 255 * min((255 - value) / (255 - _MAX_PAPER_CONTRAST), 1) ** _GAMMA
    )


def measure_stroke_width(image: Image.Image, box: PixelBox) -> float:
    """Return the mean horizontal width of the strokes in `box`, in pixels."""
    ink = image.crop(box).point(lambda value: 255 * (value < 128))
    edge_count = ImageChops.difference(ink, ImageChops.offset(ink, 1, 0)).histogram()[255]
    return 2 * ink.histogram()[255] / max(edge_count, 1)


def restore_separators(text: str, image: Image.Image, box: PixelBox) -> str:
    """Return the number `text` with any decimal point or comma that `image` shows between two of its digits.

    tesseract sometimes reads 4.69 as 469, with full confidence.
    """
    ink = image.crop(box._replace(bottom=box.bottom + (box.bottom - box.top) // 4))
    ink = ink.point(lambda value: 255 * (value < 128))
    glyph_boxes = [
        PixelBox(*glyph_box)
        for run in re.finditer(b"\1+", bytes(ink.getprojection()[0]))
        if (glyph_box := ink.crop((run.start(), 0, run.end(), ink.height)).getbbox())
    ]
    height = max((glyph.bottom - glyph.top for glyph in glyph_boxes), default=0)
    baseline = min(
        (glyph.bottom for glyph in glyph_boxes if glyph.bottom - glyph.top > 0.6 * height), default=0
    )
    characters, restored_text = list(re.sub("[.,]", "", text)), ""
    for glyph in glyph_boxes:
        if glyph.top > baseline - 0.3 * height and glyph.bottom - glyph.top > 0.1 * height:
            restored_text += "," if glyph.bottom > baseline + 0.12 * height else "."
        else:
            restored_text += characters.pop(0) if characters else "?"
    is_consistent = not characters and re.fullmatch(r"[$€£(]*\d+(?:[.,]\d+)+\)?", restored_text)
    return restored_text if is_consistent and len(restored_text) > len(text) else text
