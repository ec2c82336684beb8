"""Formats the text frames and tables of a slide."""

from typing import Any

from pptx.enum.shapes import PP_PLACEHOLDER
from pptx.oxml.ns import qn

from app.providers.parsers import text_format
from app.providers.parsers.cell_grid import Cell, GridRow, format_cell_grid
from app.providers.parsers.list_numbers import format_list_number
from app.providers.parsers.ooxml.drawing_text import read_paragraph, read_paragraphs
from app.providers.parsers.ooxml.package import Element
from app.providers.parsers.tables import is_header_candidate, is_key_value_table

_BULLETED_PLACEHOLDERS = (PP_PLACEHOLDER.BODY, PP_PLACEHOLDER.OBJECT)
_BULLET_TAGS = tuple(map(qn, ("a:buNone", "a:buAutoNum", "a:buChar", "a:buBlip")))
# An automatic numbering scheme, such as "alphaLcParenBoth", is a system followed by its punctuation.
_SYSTEM_BY_PREFIX = {
    "alphaLc": "a",
    "alphaUc": "A",
    "romanLc": "i",
    "romanUc": "I",
    "circleNum": "①",
    "ea1": "一",
}
_TEMPLATE_BY_SUFFIX = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}


def format_text_frame(shape: Any) -> str:
    """Return the paragraphs of `shape`, one on each line, with their bullets or numbers."""
    list_styles = _find_list_styles(shape)
    paragraphs = []
    for paragraph in shape.element.txBody.iterfind(qn("a:p")):
        properties = paragraph.findall(qn("a:pPr"))
        depth = int(properties[0].get("lvl", 0)) if properties else 0
        level_styles = [
            level for style in list_styles for level in style.iterfind(qn(f"a:lvl{depth + 1}pPr"))
        ]
        if text := read_paragraph(paragraph, level_styles):
            bullets = (
                bullet for style in properties + level_styles for bullet in style.iterchildren(*_BULLET_TAGS)
            )
            paragraphs.append((text, depth, next(bullets, None)))
    has_default_bullets = (
        len(paragraphs) > 1
        and shape.is_placeholder
        and shape.placeholder_format.type in _BULLETED_PLACEHOLDERS
    )
    lines = []
    counters: dict[int, tuple[tuple[str, int], int]] = {}  # depth: ((scheme, start), last number)
    for text, depth, bullet in paragraphs:
        previous_sequence, number = counters.get(depth, (None, 0))
        counters = {outer_depth: counter for outer_depth, counter in counters.items() if outer_depth < depth}
        if bullet is not None and bullet.tag == qn("a:buAutoNum"):
            sequence = scheme, start = bullet.get("type", ""), int(bullet.get("startAt", 1))
            number = number + 1 if sequence == previous_sequence else start
            counters[depth] = sequence, number
            text = text_format.format_list_item(text, _format_label(number, scheme), depth)
        elif has_default_bullets if bullet is None else bullet.tag != qn("a:buNone"):
            text = text_format.format_list_item(text, depth=depth)
        lines.append(text)
    return "\n".join(lines)


def _find_list_styles(shape: Any) -> list[Element]:
    """Return the `a:lstStyle` elements of `shape` and of the layout placeholder that it inherits from."""
    elements = [shape.element]
    if (
        shape.is_placeholder
        and (base := shape.part.slide_layout.placeholders.get(shape.placeholder_format.idx)) is not None
    ):
        elements.append(base.element)
    return [style for element in elements for style in element.iter(qn("a:lstStyle"))]


def _format_label(number: int, scheme: str) -> str:
    system = next((system for prefix, system in _SYSTEM_BY_PREFIX.items() if scheme.startswith(prefix)), "1")
    template = next(
        (template for suffix, template in _TEMPLATE_BY_SUFFIX.items() if scheme.endswith(suffix)), "{}."
    )
    return template.format(format_list_number(number, system))


def format_slide_table(table: Any) -> str:
    grid: list[GridRow] = []
    for row in table.rows:
        cells: GridRow = []
        for element in row._tr.tc_lst:
            if element.vMerge and grid:
                cells.append(grid[-1][len(cells)])
            else:
                cells.append(cells[-1] if element.hMerge and cells else _build_cell(element))
        grid.append(cells)
    texts = [[cell.text for cell in row] for row in grid]
    # `first_row` is enabled by default in every new table, so it is not sufficient evidence of a header.
    has_header_row = (
        table.first_row
        and len(grid) > 1
        and is_header_candidate(texts[0], texts[1])
        and not is_key_value_table(texts)
    )
    return text_format.join_blocks(format_cell_grid(grid, 1 if has_header_row else None))


def _build_cell(element: Element) -> Cell:
    is_bold = element.find(f".//{qn('a:rPr')}[@b='1']") is not None
    properties = element.find(f".//{qn('a:pPr')}")
    indent = 0 if properties is None else int(properties.get("marL") or properties.get("lvl") or 0)
    return Cell(" ".join(read_paragraphs(element)), is_bold, indent)
