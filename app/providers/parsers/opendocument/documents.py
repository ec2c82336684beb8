"""Parsers for ODT and ODP files. anydoc reads a copy that is rewritten to expose what it would lose."""

import posixpath
from collections.abc import Callable
from io import BytesIO
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, tostring
from zipfile import ZipFile

from app.providers.document import Document, UnreadPart
from app.providers.parsers.anydoc_blocks import BlockFormatter, parse_document
from app.providers.parsers.inline_format import TextStyle
from app.providers.parsers.limits import MAX_PAGES, check_limit
from app.providers.parsers.opendocument.package import (
    DRAW,
    FO,
    OFFICE,
    PRESENTATION,
    STYLE,
    TABLE,
    TEXT,
    XLINK,
    check_not_encrypted,
    get_font_name,
    get_line_through,
    parse_part,
    parse_script,
    read_title,
)
from app.providers.parsers.slides import SPEAKER_NOTES_PREFIX, build_deck
from app.providers.parsers.text_format import find_leading_heading, join_blocks

# anydoc does not report slides or their notes, so paragraphs of one Unicode noncharacter delimit them.
_SLIDE_MARKER, _NOTES_MARKER = "\ufdee", "\ufdef"
_FOOTER_CLASSES = ("header", "footer", "date-time", "page-number")


def read_odt(data: bytes) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        check_not_encrypted(archive)
        blocks, unread = _read_blocks(archive, parse_part(archive, "content.xml"), "odt")
        text = join_blocks(blocks)
        return Document(text, read_title(archive) or find_leading_heading(text), unread=unread)


def read_odp(data: bytes) -> Document:
    with ZipFile(BytesIO(data)) as archive:
        check_not_encrypted(archive)
        content = parse_part(archive, "content.xml")
        _remove_elements(content, lambda element: element.get(f"{PRESENTATION}class") in _FOOTER_CLASSES)
        pages = list(content.iter(f"{DRAW}page"))
        check_limit(len(pages), MAX_PAGES, "slides")
        for page in pages:
            for notes in page.iterfind(f"{PRESENTATION}notes"):
                notes.insert(0, _create_text_frame(_NOTES_MARKER))
        # anydoc moves a slide's title to the front, so the marker needs a slide of its own.
        for presentation in content.iter(f"{OFFICE}presentation"):
            marker_page = Element(f"{DRAW}page")
            marker_page.append(_create_text_frame(_SLIDE_MARKER))
            presentation[:] = [element for page in pages for element in (marker_page, page)]
        blocks, unread = _read_blocks(archive, content, "odp")
        # anydoc's slide titles are level-2 headings.
        text = join_blocks(block[1:] if block.startswith("## ") else block for block in blocks)
        return build_deck(
            [_format_slide(slide) for slide in text.split(_SLIDE_MARKER)[1:]], read_title(archive), unread
        )


def _format_slide(text: str) -> str:
    body, _, notes = (part.strip() for part in text.partition(_NOTES_MARKER))
    return join_blocks([body, notes and SPEAKER_NOTES_PREFIX + notes])


def _create_text_frame(text: str) -> Element:
    frame = Element(f"{DRAW}frame")
    SubElement(SubElement(frame, f"{DRAW}text-box"), f"{TEXT}p").text = text
    return frame


def _read_blocks(
    archive: ZipFile, content: Element, file_format: Literal["odt", "odp"]
) -> tuple[list[str], tuple[UnreadPart, ...]]:
    styles = parse_part(archive, "styles.xml")
    _remove_hidden_text(content, styles)
    # anydoc would join a comment's date and text to the sentence that it annotates.
    _remove_elements(content, lambda element: element.tag.endswith("}annotation"))
    unread = _inline_embedded_objects(archive, content)
    buffer = BytesIO()
    with ZipFile(buffer, "w") as copy:
        for path, root in ("content.xml", content), ("styles.xml", styles):
            for properties in root.iter(f"{STYLE}text-properties"):
                _rewrite_text_properties(properties.attrib)
            copy.writestr(path, tostring(root, "utf-8"))
        for path in archive.namelist():
            if path.endswith("/content.xml") or path in ("mimetype", "META-INF/manifest.xml"):
                copy.writestr(path, archive.read(path))
    return BlockFormatter(parse_document(buffer.getvalue(), file_format)).format_document(), unread


def _rewrite_text_properties(properties: dict[str, str]) -> None:
    """Make italic mean superscript and bold mean the Symbol font, as `anydoc_blocks` expects."""
    for name in [name for name in properties if "}font-style" in name or "}font-weight" in name]:
        del properties[name]
    if position := properties.get(f"{STYLE}text-position"):
        properties[f"{FO}font-style"] = (
            "italic" if parse_script(position) is TextStyle.SUPERSCRIPT else "normal"
        )
    if line_through := get_line_through(properties):
        properties[f"{STYLE}text-line-through-style"] = "none" if line_through == "none" else "solid"
    if font := get_font_name(properties):
        properties[f"{FO}font-weight"] = "bold" if font == "Symbol" else "normal"


def _remove_hidden_text(content: Element, styles: Element) -> None:
    # The automatic styles of styles.xml are for page headers, and reuse the names of those in `content`.
    hidden_styles = {
        style.get(f"{STYLE}name")
        for style in (*content.iter(f"{STYLE}style"), *styles.iterfind(f"{OFFICE}styles/{STYLE}style"))
        if style.find(f"{STYLE}text-properties[@{TEXT}display='none']") is not None
    }
    _remove_elements(
        content,
        lambda element: (
            element.get(f"{TEXT}style-name", "") in hidden_styles
            or (element.tag == f"{TEXT}section" and element.get(f"{TEXT}display") == "none")
        ),
    )


def _remove_elements(root: Element, predicate: Callable[[Element], bool]) -> None:
    """Replace each element under `root` that satisfies `predicate` with an empty span, keeping its tail."""
    for element in list(filter(predicate, root.iter())):
        tail = element.tail
        element.clear()
        element.tag, element.tail = f"{TEXT}span", tail


def _inline_embedded_objects(archive: ZipFile, content: Element) -> tuple[UnreadPart, ...]:
    """Replace each chart with its titles and data table. Return the objects that cannot be read."""
    unread: list[UnreadPart] = []
    for frame in list(content.iter(f"{DRAW}frame")):
        for embedded in (*frame.findall(f"{DRAW}object"), *frame.findall(f"{DRAW}object-ole")):
            path = posixpath.normpath(posixpath.join(embedded.get(f"{XLINK}href", ""), "content.xml"))
            root = parse_part(archive, path) if path != "content.xml" else embedded
            if (chart := root.find(f".//{OFFICE}chart")) is not None:
                frame[:] = [text_box := Element(f"{DRAW}text-box")]
                text_box.extend(chart.iterfind(f".//{{*}}title/{TEXT}p"))
                text_box.extend(chart.iter(f"{TABLE}table"))
            elif not any(element.tag.endswith("}math") for element in root.iter()):
                reason = "Embedded objects are not read; upload the object as a file."
                unread.append(UnreadPart(f"embedded object {len(unread) + 1}", reason))
    return tuple(unread)
