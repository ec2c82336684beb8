"""Parser for PowerPoint decks: one page per slide, including tables, charts and speaker notes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pptx
from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.oxml.ns import qn
from pptx.shapes.group import GroupShape

from app.providers.document import Document, UnreadPart
from app.providers.parsers import text_format
from app.providers.parsers.limits import MAX_PAGES, check_limit
from app.providers.parsers.ocr.slides import build_deck_document
from app.providers.parsers.ooxml.drawing_text import read_paragraphs
from app.providers.parsers.ooxml.graphics import find_unread_graphic, read_graphic
from app.providers.parsers.ooxml.package import COMPATIBILITY_NAMESPACE, convert_to_transitional
from app.providers.parsers.ooxml.slide_text import format_slide_table, format_text_frame

# python-pptx shape classes have different attributes, and few of them have type annotations.
Shape = Any

_FOOTER_PLACEHOLDERS = (PP_PLACEHOLDER.FOOTER, PP_PLACEHOLDER.DATE, PP_PLACEHOLDER.SLIDE_NUMBER)
_TITLE_PLACEHOLDERS = (PP_PLACEHOLDER.TITLE, PP_PLACEHOLDER.CENTER_TITLE, PP_PLACEHOLDER.VERTICAL_TITLE)
_ROW_HEIGHT_EMU = 180_000  # 0.5 cm.


def read_pptx(data: bytes) -> Document:
    deck = pptx.Presentation(convert_to_transitional(data))
    check_limit(len(deck.slides), MAX_PAGES, "slides")
    seen_footers: set[str] = set()
    pages = [_format_slide(slide, seen_footers) for slide in deck.slides]
    first_heading = text_format.find_leading_heading(pages[0]) if pages else None
    # Prefer the first heading: the metadata title is often inherited from the deck's template.
    title = first_heading or text_format.clean_title(deck.core_properties.title)
    document = build_deck_document(deck, pages, title)
    return replace(document, unread=(*document.unread, *_find_unread_parts(deck)))


def _format_slide(slide: Any, seen_footers: set[str]) -> str:
    """Return the text of `slide`, with its footer unless that is in `seen_footers`, to which it is added."""
    _unwrap_alternate_content(slide)
    blocks = list(filter(None, _iter_shape_blocks(slide.shapes)))
    for shape in slide.placeholders:
        if blocks and _get_placeholder_type(shape) == PP_PLACEHOLDER.FOOTER:
            footer = " ".join(read_paragraphs(shape.element))
            if footer not in seen_footers:
                seen_footers.add(footer)
                blocks.append(footer)
    notes = slide.notes_slide.notes_placeholder if slide.has_notes_slide else None
    if notes is not None and (paragraphs := read_paragraphs(notes.element)):
        blocks.append("Speaker notes: " + text_format.join_blocks(paragraphs))
    return text_format.join_blocks(blocks)


def _unwrap_alternate_content(slide: Any) -> None:
    """Expose the shapes inside `mc:AlternateContent`, such as equations, which python-pptx skips."""
    for wrapper in list(slide.element.iter(f"{COMPATIBILITY_NAMESPACE}AlternateContent")):
        if wrapper.getparent().tag in (qn("p:spTree"), qn("p:grpSp")):
            for shape in wrapper.findall(f"{COMPATIBILITY_NAMESPACE}Choice[1]/*"):
                wrapper.addprevious(shape)
            wrapper.getparent().remove(wrapper)


def _find_unread_parts(deck: Any) -> tuple[UnreadPart, ...]:
    return tuple(
        unread_part
        for number, slide in enumerate(deck.slides, 1)
        for graphic_data in slide.element.iter(qn("a:graphicData"))
        if (unread_part := find_unread_graphic(graphic_data, f"on slide {number}"))
    )


def _is_hidden(shape: Shape) -> bool:
    properties = shape.element.find(f"*/{qn('p:cNvPr')}")
    return properties is None or properties.get("hidden") in ("1", "true")


def _get_placeholder_type(shape: Shape) -> PP_PLACEHOLDER | None:
    return shape.placeholder_format.type if shape.is_placeholder else None


def _iter_shape_blocks(shapes: Any) -> Iterator[str]:
    for shape in _iter_in_reading_order(
        [
            shape
            for shape in shapes
            if not _is_hidden(shape) and _get_placeholder_type(shape) not in _FOOTER_PLACEHOLDERS
        ]
    ):
        if isinstance(shape, GroupShape):
            yield from _iter_shape_blocks(shape.shapes)
        elif _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS:
            title = " ".join(read_paragraphs(shape.element))
            yield title and text_format.format_heading(1, title)
        elif shape.has_text_frame:
            yield format_text_frame(shape)
        elif getattr(shape, "has_table", False):
            yield format_slide_table(shape.table)
        else:
            for graphic_data in shape.element.iter(qn("a:graphicData")):
                yield from read_graphic(graphic_data, shape.part)


class _ShapeBox(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int
    shape: Shape


def _iter_in_reading_order(shapes: list[Shape]) -> Iterator[Shape]:
    """Yield the title, then the other shapes grouped into vertical stacks.

    The grouping keeps a name adjacent to the job title below it. Empty text shapes are skipped.
    """
    boxes = []
    for shape in shapes:
        if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS:
            yield shape
        elif not shape.has_text_frame or "".join(shape.element.xpath(".//text()")).strip():
            top, left = shape.top or 0, shape.left or 0
            boxes.append(_ShapeBox(top, left, top + (shape.height or 0), left + (shape.width or 0), shape))
    stacks: list[list[_ShapeBox]] = []
    for box in sorted(boxes, key=lambda box: (box.top // _ROW_HEIGHT_EMU, box.left)):
        stack = next((stack for stack in stacks[:-20:-1] if _is_directly_below(box, stack[-1])), None)
        if stack is None:
            stacks.append([box])
        else:
            stack.append(box)
    yield from (box.shape for stack in stacks for box in stack)


def _is_directly_below(box: _ShapeBox, upper_box: _ShapeBox) -> bool:
    overlap = min(box.right, upper_box.right) - max(box.left, upper_box.left)
    max_width = max(box.right - box.left, upper_box.right - upper_box.left)
    return overlap > 0.6 * max_width and box.top - upper_box.bottom < 2 * _ROW_HEIGHT_EMU
