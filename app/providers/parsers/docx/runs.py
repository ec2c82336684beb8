"""Reads the inline content of Word paragraphs: runs, symbols, equations, fields and form controls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from docx.oxml.ns import nsmap, qn

from app.providers.parsers.docx.properties import (
    SKIPPED_TAGS,
    VALUE_ATTRIBUTE,
    Properties,
    StyleSheet,
    get_property,
    is_enabled,
    read_properties,
)
from app.providers.parsers.inline_format import TextStyle, mark_text
from app.providers.parsers.ooxml.equations import EQUATION_TAG, format_equation
from app.providers.parsers.ooxml.package import Element
from app.providers.parsers.symbol_fonts import decode_symbols

NOTE_REFERENCE_TAGS = (qn("w:footnoteReference"), qn("w:endnoteReference"))
# Elements that are anchored in a paragraph, but whose content is outside its text.
_ANCHOR_TAGS = {qn("w:drawing"), qn("w:pict"), qn("w:object"), *NOTE_REFERENCE_TAGS}
_RUN_TAG, _RUN_PROPERTIES_TAG, _TEXT_TAG, _SYMBOL_TAG = map(qn, ("w:r", "w:rPr", "w:t", "w:sym"))
_FIELD_BOUNDARY_TAG, _FIELD_CODE_TAG, _SIMPLE_FIELD_TAG = map(qn, ("w:fldChar", "w:instrText", "w:fldSimple"))
_CHARACTER_BY_TAG = {
    qn("w:tab"): " ",
    qn("w:ptab"): " ",
    qn("w:br"): "\n",
    qn("w:cr"): "\n",
    qn("w:noBreakHyphen"): "-",
}
_STYLE_BY_ALIGNMENT = {"superscript": TextStyle.SUPERSCRIPT, "subscript": TextStyle.SUBSCRIPT}
_PAGE_FIELD_PATTERN = re.compile(r"\s*(?:PAGE|NUMPAGES|SECTIONPAGES)\b", re.I)
_SYMBOL_FIELD_PATTERN = re.compile(r'\s*SYMBOL\s+(\d{1,4})\b(?:.*?\\f\s*"([^"]+)")?', re.I)
_FRACTION_FIELD_PATTERN = re.compile(r"\s*EQ\s+\\f\s*\(([^,;()]+)[,;]([^,;()]+)\)\s*", re.I)
_MIN_SCRIPT_OFFSET_HALF_POINTS = 5
PAGE_NUMBER_PLACEHOLDER = "\ufffc"


@dataclass(slots=True)
class _Field:
    code: str = ""
    has_result: bool = False


class RunReader:
    """Reads paragraphs in document order. It is stateful, because a field can span paragraphs."""

    def __init__(self, styles: StyleSheet, *, mask_page_numbers: bool = False) -> None:
        """If `mask_page_numbers` is true, each page number is read as `PAGE_NUMBER_PLACEHOLDER`."""
        self.has_hidden_text = False
        self._styles = styles
        self._mask_page_numbers = mask_page_numbers
        self._open_fields: list[_Field] = []

    def iter_content(self, parent: Element, style: Properties) -> Iterator[str | Element]:
        """Yield the visible text of `parent` (for `resolve_marks`), its drawings and its note references.

        `style` holds the run properties that `parent` inherits.
        """
        for child in parent:
            tag = child.tag
            if tag == _RUN_TAG:
                yield from self._iter_run_content(child, style)
            elif tag == _TEXT_TAG:
                text = (child.text or "").replace("\xad", "")
                yield self._filter_field_text(decode_symbols(text, style.get("rFonts")))
            elif tag in _CHARACTER_BY_TAG:
                yield _CHARACTER_BY_TAG[tag]
            elif tag == _SYMBOL_TAG:
                yield decode_symbols(chr(int(child.get(qn("w:char"), "FFFD"), 16)), child.get(qn("w:font")))
            elif tag == EQUATION_TAG:
                yield format_equation(child)
            elif tag in _ANCHOR_TAGS:
                yield child
            elif tag == _FIELD_BOUNDARY_TAG:
                yield self._read_field_boundary(child)
            elif tag == _FIELD_CODE_TAG and self._open_fields:
                self._open_fields[-1].code += child.text or ""
            elif tag == _SIMPLE_FIELD_TAG:
                self._open_fields.append(_Field(child.get(qn("w:instr"), ""), has_result=len(child) > 0))
                yield from self.iter_content(child, style)
                yield self._close_field()
            elif tag not in SKIPPED_TAGS:
                yield from self.iter_content(child, style)

    def _iter_run_content(self, run: Element, style: Properties) -> Iterator[str | Element]:
        if direct_properties := read_properties(run.find(_RUN_PROPERTIES_TAG)):
            style = style | self._styles.get_properties(direct_properties.get("rStyle")) | direct_properties
        content = list(self.iter_content(run, style))  # Hidden runs also open and close fields.
        if is_enabled(style.get("vanish")):
            self.has_hidden_text |= any(isinstance(item, str) and item.strip() for item in content)
            return
        script_style = _get_script_style(style)
        is_struck = is_enabled(style.get("strike")) or is_enabled(style.get("dstrike"))
        for item in content:
            if isinstance(item, str):
                item = mark_text(item, script_style) if script_style else item
                item = mark_text(item, TextStyle.STRUCK) if is_struck else item
            yield item

    def _filter_field_text(self, text: str) -> str:
        """Return `text`, unless it is inside the code of a field or is a masked page number."""
        for field in self._open_fields:
            if not field.has_result:
                return ""
            if self._mask_page_numbers and _PAGE_FIELD_PATTERN.match(field.code):
                return PAGE_NUMBER_PLACEHOLDER
        return text

    def _read_field_boundary(self, boundary: Element) -> str:
        match boundary.get(qn("w:fldCharType")):
            case "begin":
                self._open_fields.append(_Field())
                return _read_form_control(boundary)
            case "separate" if self._open_fields:
                self._open_fields[-1].has_result = True
            case "end":
                return self._close_field()
        return ""

    def _close_field(self) -> str:
        """Close the innermost field. Return its text if it has no stored result but Word computes one."""
        if not self._open_fields or (field := self._open_fields.pop()).has_result:
            return ""
        if symbol := _SYMBOL_FIELD_PATTERN.match(field.code):
            return decode_symbols(chr(int(symbol[1])), symbol[2])
        if fraction := _FRACTION_FIELD_PATTERN.fullmatch(field.code):
            return f" {fraction[1].strip()}/{fraction[2].strip()}"
        return ""


def _get_script_style(style: Properties) -> TextStyle | None:
    # Converters from PDF raise a marker with `position` instead of `vertAlign`.
    offset = style.get("position", "")
    if offset.isdecimal() and int(offset) >= _MIN_SCRIPT_OFFSET_HALF_POINTS:
        return TextStyle.SUPERSCRIPT
    return _STYLE_BY_ALIGNMENT.get(style.get("vertAlign", ""))


def _read_form_control(boundary: Element) -> str:
    """Return the state of the legacy check box or drop-down list that starts at `boundary`, if any."""
    if (check_box := boundary.find("w:ffData/w:checkBox", nsmap)) is not None:
        state = get_property(check_box, "w:checked")
        return "☒" if is_enabled(get_property(check_box, "w:default") if state is None else state) else "☐"
    if (drop_down := boundary.find("w:ffData/w:ddList", nsmap)) is not None:
        index = int(get_property(drop_down, "w:result") or get_property(drop_down, "w:default") or 0)
        entries = drop_down.findall(qn("w:listEntry"))[index : index + 1]
        return "".join(entry.get(VALUE_ATTRIBUTE, "") for entry in entries)
    return ""
