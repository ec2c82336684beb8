"""Converts HTML elements to blocks of the stored text format."""

import re
from collections.abc import Iterator

from app.providers.parsers import text_format
from app.providers.parsers.html.lists import compute_item_labels
from app.providers.parsers.html.main_content import MainContent
from app.providers.parsers.html.nodes import Node, get_attribute, get_child_elements, is_last_element
from app.providers.parsers.html.tables import format_table_blocks, get_data_rows
from app.providers.parsers.inline_format import resolve_marks

_HEADING_LEVELS = {f"h{level}": level for level in range(1, 7)}
_CONTAINER_TAGS = frozenset({"div", "ul", "ol", "dl", "section", "header", "aside", "article", "center"})
_BLOCK_TAGS = _CONTAINER_TAGS.union(
    _HEADING_LEVELS,
    {"address", "blockquote", "dd", "details", "dt", "fieldset", "figcaption", "figure", "footer", "form"},
    {"hgroup", "hr", "legend", "li", "main", "nav", "p", "pre", "summary"},
    {"table", "caption", "tbody", "td", "tfoot", "th", "thead", "tr"},
)
_LINE_BREAK_MARKER = "\0"  # Represents <br> in inline text. The HTML parser never emits NUL.
_PERMALINK_SYMBOLS = ("¶", "#", "§", "🔗")
_SPACING_STYLE_PATTERN = re.compile("margin|padding|display|float")
_MAX_TEASER_CHARACTERS = 500
_MAX_FRAGMENT_CHARACTERS = 80
_MAX_DEPTH = 120  # Deeper elements are read as plain text, to stay within Python's recursion limit.


def format_content(content: MainContent) -> str:
    """Return the text of `content` in the stored text format."""
    blocks = _BlockExtractor(content).extract_blocks(content.root)
    return text_format.join_blocks(_remove_leading_fragments(blocks) if content.is_article else blocks)


class _BlockExtractor:
    """Traverses the elements of a `MainContent` and collects text blocks, omitting menus and teasers."""

    def __init__(self, content: MainContent) -> None:
        self._content = content
        self._depth = 0
        self._list_depth = 0
        self._in_cell = False
        # Running totals. Their increase across an element gives its link density.
        self._text_length = self._link_text_length = self._link_count = 0

    def extract_blocks(self, element: Node) -> list[str]:
        blocks: list[str] = []
        inline_parts: list[str] = []
        self._visit_children(element, blocks, inline_parts)
        _flush_inline_text(blocks, inline_parts)
        return blocks

    def _visit_children(self, parent: Node, blocks: list[str], inline_parts: list[str]) -> None:
        """Append completed blocks to `blocks`, and the text of the current block to `inline_parts`."""
        node = parent.first_child
        if node is None:
            inline_parts.append("")  # An empty element, such as an icon, separates the words around it.
            return
        if self._depth > _MAX_DEPTH:
            inline_parts += _iter_descendant_text(parent)
            return
        self._depth += 1
        follows_element, should_exclude = False, self._content.should_exclude
        while node is not None:
            if (text := node.text_content) is not None:
                inline_parts.append(text)
                self._text_length += len(text.strip())
                follows_element = False
            elif node.is_element_node:
                tag = node.tag or ""
                if tag in _BLOCK_TAGS:
                    _flush_inline_text(blocks, inline_parts)
                    if not should_exclude(node, tag):
                        self._visit_block(node, tag, blocks)
                elif tag == "br":
                    inline_parts.append(_LINE_BREAK_MARKER)
                elif tag != "img" and not should_exclude(node, tag):
                    if inline_parts and follows_element and inline_parts[-1][-1:].isalnum():
                        inline_parts.append(_get_inline_separator(node, tag))
                    if tag == "a":
                        self._visit_link(node, blocks, inline_parts)
                    else:
                        self._visit_children(node, blocks, inline_parts)
                follows_element = True
            node = node.next
        self._depth -= 1

    def _visit_link(self, element: Node, blocks: list[str], inline_parts: list[str]) -> None:
        href = get_attribute(element, "href")
        if not href or href.startswith(("mailto:", "tel:")):
            self._visit_children(element, blocks, inline_parts)
        elif "#" not in href or element.text().strip() not in _PERMALINK_SYMBOLS:
            text_length, link_text_length, start_index = (
                self._text_length,
                self._link_text_length,
                len(blocks),
            )
            self._visit_children(element, blocks, inline_parts)
            # A linked card is content if it starts with a name, and a teaser if it starts with a headline.
            if len(blocks) - start_index < 2 or blocks[start_index].count(" ") > 4:
                self._link_text_length = link_text_length + self._text_length - text_length
                self._link_count += 1

    def _visit_block(self, element: Node, tag: str, blocks: list[str]) -> None:
        """Append the blocks of `element` to `blocks`, unless it is a menu or a teaser for another article."""
        text_length, link_text_length, link_count = (
            self._text_length,
            self._link_text_length,
            self._link_count,
        )
        element_blocks = self._format_block(element, tag)
        if element_blocks and self._link_text_length > link_text_length and not self._in_cell:
            length = self._text_length - text_length
            link_density = (self._link_text_length - link_text_length) / length
            previous_block = blocks[-1] if blocks else ""
            follows_heading = previous_block.startswith("##")
            if _is_link_content(element, tag, element_blocks[-1], previous_block, link_density) or (
                follows_heading and tag == "ul" and not self._content.is_article  # E.g. a list of investors.
            ):
                self._link_text_length = link_text_length
            elif self._is_menu(element, tag, link_density, self._link_count - link_count) or (
                self._content.is_article
                and tag in _CONTAINER_TAGS
                and _is_teaser(element, element_blocks, length)
            ):
                self._text_length, self._link_text_length, self._link_count = (
                    text_length,
                    link_text_length,
                    link_count,
                )
                element_blocks = [block for block in element_blocks if block.startswith("# ")]
                if follows_heading and is_last_element(element):
                    blocks.pop()  # Remove the menu's heading.
        blocks += element_blocks

    def _is_menu(self, element: Node, tag: str, link_density: float, link_count: int) -> bool:
        if not self._content.is_article:
            return tag in _CONTAINER_TAGS and link_density > 0.9 and link_count > 2
        can_be_menu = tag in _CONTAINER_TAGS or (tag == "p" and not self._list_depth)
        return can_be_menu and link_density > 0.7 and element not in self._content.main_containers

    def _format_block(self, element: Node, tag: str) -> list[str]:
        if tag == "pre":
            return self._format_code(element)
        if self._depth <= _MAX_DEPTH and not self._in_cell:
            if tag in ("ul", "ol"):
                return self._format_list(element)
            if tag == "dl":
                return self._format_definitions(element)
            if tag == "table" and (rows := get_data_rows(element)):
                return self._format_table(element, rows)
        blocks = self.extract_blocks(element)
        if tag in _HEADING_LEVELS and blocks and not self._in_cell:
            return [text_format.format_heading(_HEADING_LEVELS[tag], " ".join(blocks))]
        return blocks

    def _format_code(self, element: Node) -> list[str]:
        for line_break in element.css("br"):
            line_break.replace_with("\n")
        code = resolve_marks(element.text()).rstrip().lstrip("\n")
        self._text_length += len(code)
        return [code if self._in_cell else text_format.format_code_block(code)] if code else []

    def _iter_list_entries(self, parent: Node) -> Iterator[tuple[Node, str]]:
        """Yield each non-empty child of the list `parent` and its text."""
        self._depth += 1
        self._list_depth += 1
        for node in parent.iter(include_text=True):
            tag, text = node.tag or "", ""
            if node.is_text_node:
                text = text_format.collapse_whitespace(resolve_marks(node.text()))
            elif node.is_element_node and not self._content.should_exclude(node, tag):
                # HTML allows a <div> around a term and its definition.
                text = text_format.join_blocks(
                    self._format_block(node, "dl" if tag == "div" and parent.tag == "dl" else tag)
                )
            if text:
                yield node, text
        self._list_depth -= 1
        self._depth -= 1

    def _format_list(self, element: Node) -> list[str]:
        labels = compute_item_labels(element)
        items = [
            text_format.format_list_item(text, labels.get(node))
            if node.tag == "li" and not text.startswith(("#", "```"))
            else text
            for node, text in self._iter_list_entries(element)
        ]
        return ["\n".join(items)] if items and not any("\n" in item for item in items) else items

    def _format_definitions(self, element: Node) -> list[str]:
        blocks: list[str] = []
        terms: list[str] = []
        for node, text in self._iter_list_entries(element):
            tag = node.tag
            if tag == "dt":
                terms.append(text_format.collapse_whitespace(text))
            else:
                blocks.append(
                    "\n".join(
                        [*terms, "  " + text_format.indent_continuation_lines(text) if tag == "dd" else text]
                    )
                )
                terms = []
        return blocks + terms

    def _format_table(self, element: Node, rows: list[Node]) -> list[str]:
        self._in_cell = True
        captions = [
            self._extract_cell_text(child) for child in get_child_elements(element) if child.tag == "caption"
        ]
        blocks = format_table_blocks(
            [row for row in rows if not self._content.should_exclude(row, "tr")], self._extract_cell_text
        )
        self._in_cell = False
        return [*filter(None, captions), *blocks]

    def _extract_cell_text(self, cell: Node) -> str:
        if text := " ".join(self.extract_blocks(cell)):
            return text
        # A check mark in a comparison table is often an icon with a label.
        icons = (
            child.css_first("img[alt], [aria-label], .sr-only, svg title")
            for child in get_child_elements(cell)
        )
        icon = next(filter(None, icons), None)
        return (
            ""
            if icon is None
            else get_attribute(icon, "alt") or get_attribute(icon, "aria-label") or resolve_marks(icon.text())
        )


def _is_link_content(element: Node, tag: str, text: str, previous_block: str, link_density: float) -> bool:
    """Return whether the links in a block are content rather than navigation.

    They are content in a heading, a defined term, a sentence, a list of code names, or after a colon.
    """
    if tag in _HEADING_LEVELS:
        return tag == "h1" or element.css_first("a[href^='#']") is not None
    if tag == "dt" or (tag == "p" and link_density < 1 and text.endswith((".", "。"))):
        return True
    if tag == "ul" and link_density > 0.7 and element.css_first("code") is not None:
        return True
    return tag in ("p", "ul", "ol") and previous_block.endswith((":", "："))


def _is_teaser(element: Node, blocks: list[str], text_length: int) -> bool:
    """Return whether `element` is a short text under a headline that links to another page."""
    if text_length > _MAX_TEASER_CHARACTERS or not any(block.startswith("##") for block in blocks[:2]):
        return False
    link = element.css_first(":is(h2, h3, h4, h5) a[href]:not([href*='#']), a[href]:has(h2, h3, h4, h5)")
    return link is not None and len(link.text().split()) > 4


def _remove_leading_fragments(blocks: list[str]) -> list[str]:
    """Remove the short blocks before an article's headline, unless several longer blocks precede it too."""
    start = next((index for index, block in enumerate(blocks) if block.startswith("# ")), 0)
    leading_blocks = [
        block for block in blocks[:start] if len(block) > _MAX_FRAGMENT_CHARACTERS or block.startswith("|")
    ]
    return blocks if len(leading_blocks) > 1 else leading_blocks + blocks[start:]


def _flush_inline_text(blocks: list[str], inline_parts: list[str]) -> None:
    """Append the text in `inline_parts` to `blocks` as paragraphs, and clear `inline_parts`."""
    if not inline_parts:
        return
    text = "".join(inline_parts)
    inline_parts.clear()
    if text.isspace():  # The common case between blocks.
        return
    # Zero-width spaces and soft hyphens would prevent a search from matching the word.
    text = resolve_marks(text).replace("\ufeff", "").replace("\u200b", "").replace("\xad", "")
    if _LINE_BREAK_MARKER in text:
        lines = "\n".join(map(text_format.collapse_whitespace, text.split(_LINE_BREAK_MARKER)))
        blocks += filter(None, (paragraph.strip() for paragraph in lines.split("\n\n")))
    elif text := text_format.collapse_whitespace(text):
        blocks.append(text)


def _get_inline_separator(element: Node, tag: str) -> str:
    """Return the separator before `element` if only CSS separates it from the previous one: "Ada CTO"."""
    # Word processors split words and numbers into elements that only set the font.
    style = get_attribute(element, "style")
    if tag == "font" or ("font" in style and not _SPACING_STYLE_PATTERN.search(style)):
        return ""
    text = element.text()
    return " " if text[:1].isupper() or text[:1].isdigit() or text[:1] in ("$", "€", "£") else ""


def _iter_descendant_text(element: Node) -> Iterator[str]:
    """Yield the text below `element` without recursion, for subtrees deeper than `_MAX_DEPTH`."""
    stack = [*element.iter(include_text=True)][::-1]
    while stack:
        node = stack.pop()
        if node.is_text_node:
            yield node.text()
        elif node.tag not in ("script", "style"):
            yield _LINE_BREAK_MARKER * 2 if node.tag in _BLOCK_TAGS else ""
            stack += [*node.iter(include_text=True)][::-1]
