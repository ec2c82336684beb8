"""Converts a Word document to text blocks: headings, paragraphs, lists, tables, notes, headers and footers.

It traverses the XML directly, because python-docx's paragraph lists omit tracked insertions, content controls
and text boxes.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml.ns import qn
from docx.oxml.parser import parse_xml

from app.errors import UnreadableFile
from app.providers.document import Document, UnreadPart
from app.providers.parsers import text_format
from app.providers.parsers.docx.numbering import ListLabel, Numbering
from app.providers.parsers.docx.properties import (
    Properties,
    StyleSheet,
    get_property,
    is_enabled,
    iter_outermost_elements,
    read_properties,
)
from app.providers.parsers.docx.runs import NOTE_REFERENCE_TAGS, PAGE_NUMBER_PLACEHOLDER, RunReader
from app.providers.parsers.docx.tables import format_table_rows, get_table_rows
from app.providers.parsers.inline_format import TextStyle, mark_text, resolve_marks
from app.providers.parsers.list_numbers import format_list_number
from app.providers.parsers.ooxml.graphics import describe_embedded_object, find_unread_graphic, read_graphic
from app.providers.parsers.ooxml.package import Element, convert_to_transitional

_PARAGRAPH_TAG, _PARAGRAPH_PROPERTIES_TAG, _TABLE_TAG, _ALT_CHUNK_TAG = map(
    qn, ("w:p", "w:pPr", "w:tbl", "w:altChunk")
)
_TEXT_BOX_TAG, _GRAPHIC_DATA_TAG, _ID_ATTRIBUTE = map(qn, ("w:txbxContent", "a:graphicData", "w:id"))
_OLE_OBJECT_TAG = "{urn:schemas-microsoft-com:office:office}OLEObject"
_WORD_ART_TAG = "{urn:schemas-microsoft-com:vml}textpath"
_NOTE_RELATIONSHIPS = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)
_NOTICE_BY_TAG = {
    **dict.fromkeys(map(qn, ("w:ins", "w:del", "w:moveTo")), "Tracked changes are read as accepted."),
    qn("w:commentReference"): "Comments are omitted.",
    qn("pic:pic"): "Text in pictures is not read.",
}
_HEADING_STYLE_PATTERN = re.compile(r"heading (\d)")
_CODE_STYLES = ("code", "source code", "html preformatted", "preformatted text")
_BODY_OUTLINE_LEVEL = 9
_MAX_HEADING_CHARACTERS = 120
# A page number, with its label and the page count: "Page 1 of 9".
_PAGE_NUMBER_PATTERN = re.compile(
    rf"(?:\b(?:page|p\.|seite|p[aá]gina) ?)?{PAGE_NUMBER_PLACEHOLDER}+"
    rf"(?: ?\S{{1,4}} ?{PAGE_NUMBER_PLACEHOLDER}+)?",
    re.I,
)


def read_docx(data: bytes) -> Document:
    document = docx.Document(convert_to_transitional(data))
    reader = _DocxReader(document)
    body = list(reader.iter_blocks(document.element.body))
    headers, footers = (reader.read_margin_blocks(tag) for tag in ("w:headerReference", "w:footerReference"))
    text = text_format.join_blocks((*headers, *body, *footers))
    if not text and reader.unread:
        raise UnreadableFile(f"The document has no readable text. {reader.unread[0].reason}")
    return Document(
        text,
        reader.title or text_format.clean_title(document.core_properties.title),
        unread=tuple(reader.unread),
        notices=reader.list_notices(),
    )


class _DocxReader:
    """Converts the elements of one document to text blocks, tracking its title, notes and list numbering."""

    def __init__(self, document: Any) -> None:
        self.title: str | None = None
        self.unread: list[UnreadPart] = []
        self._document = document
        self._part = document.part  # The part that is being read, which resolves relationship ids.
        self._styles = StyleSheet(document.styles.element)
        self._body_runs = self._runs = RunReader(self._styles)
        parts = {
            relationship.reltype: relationship.target_part
            for relationship in document.part.rels.values()
            if not relationship.is_external
        }
        self._notes = {
            (tag, note.get(_ID_ATTRIBUTE)): (note, parts[relationship_type])
            for tag, relationship_type in zip(NOTE_REFERENCE_TAGS, _NOTE_RELATIONSHIPS, strict=True)
            if relationship_type in parts
            for note in parse_xml(parts[relationship_type].blob)
        }
        self._note_counts: Counter[str] = Counter()
        self._table_notes: list[str] | None = None  # Set while a table is being read.
        numbering = parts.get(RELATIONSHIP_TYPE.NUMBERING)
        self._numbering = Numbering(None if numbering is None else numbering.element)
        self._heading = ""

    def list_notices(self) -> tuple[str, ...]:
        notices = [_NOTICE_BY_TAG[element.tag] for element in self._document.element.iter(*_NOTICE_BY_TAG)]
        return tuple(dict.fromkeys(notices + ["Hidden text is omitted."] * self._body_runs.has_hidden_text))

    def read_margin_blocks(self, reference_tag: str) -> list[str]:
        """Return the distinct blocks of the displayed headers or footers, without page numbers."""
        self._runs = RunReader(self._styles, mask_page_numbers=True)
        self._heading = ""
        has_even_pages = is_enabled(get_property(self._document.settings.element, "w:evenAndOddHeaders"))
        blocks = []
        for reference in self._document.element.iter(qn(reference_tag)):
            has_title_page = is_enabled(get_property(reference.getparent(), "w:titlePg"))
            relationship = self._document.part.rels.get(reference.get(qn("r:id")))
            is_displayed = {"first": has_title_page, "even": has_even_pages}.get(
                reference.get(qn("w:type")), True
            )
            if is_displayed and relationship is not None:
                for block in self._read_part_blocks(
                    relationship.target_part.element, relationship.target_part
                ):
                    if PAGE_NUMBER_PLACEHOLDER in block:
                        block = re.sub(" +", " ", _PAGE_NUMBER_PATTERN.sub("", block)).strip()
                    blocks.append(block)
        return [block for block in dict.fromkeys(blocks) if any(map(str.isalnum, block))]

    def iter_blocks(self, parent: Element) -> Iterator[str]:
        text = ""
        anchored_blocks: list[str] = []
        for child in iter_outermost_elements(parent, _PARAGRAPH_TAG, _TABLE_TAG, _ALT_CHUNK_TAG):
            if child.tag == _TABLE_TAG:
                yield from self._iter_table_blocks(child)
                continue
            if child.tag == _ALT_CHUNK_TAG:
                reason = (
                    "Imported content (altChunk) is not read; open the document in Word and save it again."
                )
                self.unread.append(UnreadPart(f"imported content {self._describe_location()}", reason))
                continue
            properties = read_properties(child.find(_PARAGRAPH_PROPERTIES_TAG))
            style = self._styles.get_properties(properties.get("pStyle"))
            for item in self._runs.iter_content(child, style):
                text += item if isinstance(item, str) else self._read_anchor(item, anchored_blocks)
            if "rPr" in properties and _is_joined_to_next(child):
                continue
            # An empty paragraph also takes a number, unless it only holds a section break.
            is_counted = text or "sectPr" not in properties
            label = self._numbering.advance_counter(style | properties) if is_counted else None
            if text := resolve_marks(text).rstrip():
                yield self._format_paragraph(text, style | properties, label)
            # Emit text boxes and notes directly after their paragraph, so that they are retrieved with it.
            yield from anchored_blocks
            text, anchored_blocks = "", []

    def _describe_location(self) -> str:
        return f'under "{self._heading}"' if self._heading else "in the document"

    def _read_part_blocks(self, element: Element, part: Any) -> list[str]:
        outer_part, self._part = self._part, part
        blocks = list(self.iter_blocks(element))
        self._part = outer_part
        return blocks

    def _read_anchor(self, anchor: Element, blocks: list[str]) -> str:
        """Append the content of a drawing or note reference to `blocks`, and return its inline marker."""
        if anchor.tag not in NOTE_REFERENCE_TAGS:
            blocks += self._iter_drawing_blocks(anchor)
            return ""
        if (note := self._notes.pop((anchor.tag, anchor.get(_ID_ATTRIBUTE)), None)) is None:
            return ""
        self._note_counts[anchor.tag] += 1
        note_blocks = self._read_part_blocks(*note)
        if self._table_notes is None:
            blocks += note_blocks
            return ""
        # A note on a cell follows the whole table, so a marker has to connect the two.
        system = "1" if anchor.tag == NOTE_REFERENCE_TAGS[0] else "i"
        marker = format_list_number(self._note_counts[anchor.tag], system)
        self._table_notes.append(f"^{marker} {text_format.join_blocks(note_blocks)}")
        return mark_text(marker, TextStyle.SUPERSCRIPT)

    def _iter_drawing_blocks(self, drawing: Element) -> Iterator[str]:
        tags = (_TEXT_BOX_TAG, _GRAPHIC_DATA_TAG, _OLE_OBJECT_TAG, _WORD_ART_TAG)
        for element in iter_outermost_elements(drawing, *tags):
            if element.tag == _TEXT_BOX_TAG:
                yield from self.iter_blocks(element)
            elif element.tag == _WORD_ART_TAG:  # Also a watermark, such as "DRAFT".
                yield text_format.collapse_whitespace(element.get("string", ""))
            elif element.tag == _OLE_OBJECT_TAG:
                self.unread.append(describe_embedded_object(element.get("ProgID"), self._describe_location()))
            elif unread_part := find_unread_graphic(element, self._describe_location()):
                self.unread.append(unread_part)
            else:
                yield from read_graphic(element, self._part) or self._iter_drawing_blocks(element)

    def _format_paragraph(self, raw_text: str, properties: Properties, label: ListLabel | None) -> str:
        style_name = properties.get("name", "")
        if style_name in _CODE_STYLES:
            return text_format.format_code_block(raw_text)
        if style_name.startswith("toc "):
            return ""
        text = "\n".join(filter(None, map(text_format.collapse_whitespace, raw_text.split("\n"))))
        if style_name == "title":
            self.title = self.title or text
        if (level := _get_heading_level(properties, text)) and self._table_notes is None:
            self._heading = text_format.collapse_whitespace(f"{label.text or '' if label else ''} {text}")
            return text_format.format_heading(level, self._heading)
        if label is None or label.text == "":
            return text
        return text_format.format_list_item(text, label.text, label.depth)

    def _iter_table_blocks(self, table: Element) -> Iterator[str]:
        rows = get_table_rows(table)
        # A layout table, used as a text frame.
        if len(rows) == 1 or all(len(cells) < 2 for cells in rows.values()):
            yield from (
                block for cells in rows.values() for cell in cells for block in self.iter_blocks(cell)
            )
            return
        outer_notes = self._table_notes
        notes = self._table_notes = []
        blocks = format_table_rows(rows, lambda cell: " ".join(self.iter_blocks(cell)))
        self._table_notes = outer_notes
        yield from blocks + notes


def _get_heading_level(properties: Properties, text: str) -> int | None:
    style_name = properties.get("name", "")
    if style_name == "title":
        return 1
    if heading_match := _HEADING_STYLE_PATTERN.fullmatch(style_name):
        # Contracts use heading styles to number whole clauses, which have to remain quotable body text.
        is_clause = "numId" in properties and (
            len(text) >= _MAX_HEADING_CHARACTERS or (text.endswith((".", ";")) and text.count(" ") > 4)
        )
        return None if is_clause else int(heading_match[1])
    outline_level = int(properties.get("outlineLvl") or _BODY_OUTLINE_LEVEL)
    is_heading = outline_level < _BODY_OUTLINE_LEVEL and len(text) < _MAX_HEADING_CHARACTERS
    return outline_level + 1 if is_heading else None


def _is_joined_to_next(paragraph: Element) -> bool:
    """Return whether a tracked change removes the mark that separates `paragraph` from the next one."""
    mark_properties = read_properties(paragraph.find(f"{_PARAGRAPH_PROPERTIES_TAG}/{qn('w:rPr')}"))
    next_element = paragraph.getnext()
    is_removed = "del" in mark_properties or "moveFrom" in mark_properties
    return is_removed and next_element is not None and next_element.tag == _PARAGRAPH_TAG
