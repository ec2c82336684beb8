"""Rewrites the DOM so that its text nodes include the effects of CSS, MathML and form controls."""

import re
from collections.abc import Iterator

from app.providers.parsers.html.mathml import format_math
from app.providers.parsers.html.nodes import Node, get_attribute
from app.providers.parsers.html.style_sheets import iter_matching_rules
from app.providers.parsers.inline_format import TextStyle, mark_text
from app.providers.parsers.symbol_fonts import decode_symbols

_STYLE_BY_TAG = {
    **dict.fromkeys(("del", "s", "strike"), TextStyle.STRUCK),
    "sup": TextStyle.SUPERSCRIPT,
    "sub": TextStyle.SUBSCRIPT,
}
# External style sheets are not loaded, but utility classes are named after the CSS that they apply.
_STRUCK_CLASS_PATTERN = re.compile(r"(?:^|\s)[\w-]*(?:line-through|strike-?through)(?:\s|$)")
_DECLARATION_PATTERN = re.compile(
    r"(?<![\w-])(?:text-decoration(?:-line)?\s*:[^;}]{0,80}?(line-through|none)"
    r"|vertical-align\s*:\s*(super|sub))"
)
_STYLE_BY_KEYWORD = {
    "line-through": TextStyle.STRUCK,
    "super": TextStyle.SUPERSCRIPT,
    "sub": TextStyle.SUBSCRIPT,
}
# Filing software raises a marker with a relative offset.
_RAISED_PATTERN = re.compile(r"(?=.*position\s*:\s*relative)(?=.*font-size).*(?<![\w-])top\s*:\s*-", re.S)
_RULE_KEYWORDS = ("line-through", "-align:su", "-align: su")
_FONT_FAMILY_PATTERN = re.compile(r"font-family\s*:\s*[\"']?([\w ]+)")
_CANDIDATE_SELECTOR = (
    "del, s, strike, sup, sub, math, input, select, font[face], "
    "[class*=through], span[style], [style*=through i]"
)


def rewrite_inline_content(root: Node, css: str) -> None:
    """Mark struck-out, raised and lowered text below `root`, and replace equations and controls with text."""
    elements_by_style: dict[TextStyle, list[Node]] = {style: [] for style in reversed(TextStyle)}
    for declarations, elements in iter_matching_rules(root, css, _RULE_KEYWORDS):
        for style in filter(None, map(_STYLE_BY_KEYWORD.get, _find_keywords(declarations))):
            elements_by_style[style] += [
                element
                for element in elements
                if "none" not in _find_keywords(get_attribute(element, "style"))
            ]
    replacements = []
    for element in dict.fromkeys(root.css(_CANDIDATE_SELECTOR)):
        if element.tag in ("math", "input", "select"):
            replacements.append(element)
            continue
        for style in _iter_element_styles(element):
            elements_by_style[style].append(element)
        _decode_symbol_font(element)
    for element in replacements:
        _replace_with_text(element)
    for style, elements in elements_by_style.items():
        for node in _find_text_nodes(elements):
            node.replace_with(mark_text(node.text_content or "", style))


def _find_keywords(declarations: str) -> list[str]:
    """Return the values of `text-decoration` and `vertical-align` in `declarations` that affect meaning."""
    return [match[1] or match[2] for match in _DECLARATION_PATTERN.finditer(declarations.lower())]


def _iter_element_styles(element: Node) -> Iterator[TextStyle]:
    if tag_style := _STYLE_BY_TAG.get(element.tag or ""):
        yield tag_style
    yield from filter(None, map(_STYLE_BY_KEYWORD.get, _find_keywords(get_attribute(element, "style"))))
    if _STRUCK_CLASS_PATTERN.search(get_attribute(element, "class")):
        yield TextStyle.STRUCK
    if _RAISED_PATTERN.match(get_attribute(element, "style")):
        yield TextStyle.SUPERSCRIPT


def _decode_symbol_font(element: Node) -> None:
    font_match = _FONT_FAMILY_PATTERN.search(get_attribute(element, "style"))
    if font := font_match[1].strip() if font_match else get_attribute(element, "face"):
        for node in list(element.iter(include_text=True)):
            if (text := node.text_content) and (decoded_text := decode_symbols(text, font)) != text:
                node.replace_with(decoded_text)


def _find_text_nodes(elements: list[Node]) -> list[Node]:
    """Return the distinct text nodes below `elements`, visiting nested elements once."""
    text_nodes, visited_ids, stack = [], set(), list(elements)
    while stack:
        if (node := stack.pop()).mem_id not in visited_ids:
            visited_ids.add(node.mem_id)
            if not node.is_text_node:
                stack += node.iter(include_text=True)
            elif node.text_content and not node.text_content.isspace():
                text_nodes.append(node)
    return text_nodes


def _replace_with_text(element: Node) -> None:
    if element.tag == "math":
        _replace_equation(element)
    elif element.tag == "select":
        # Without a `selected` option, the list is an unanswered control, such as a language menu.
        if options := element.css("option[selected]"):
            element.insert_before(f" {', '.join(option.text() for option in options)} ")
    elif (input_type := get_attribute(element, "type").lower()) in ("checkbox", "radio"):
        # A check box with a class or an id but no name is usually a hidden toggle for a menu or a tab.
        if "name" in element.attrs or "disabled" in element.attrs or "id" not in element.attrs:
            _insert_control_text(element, "☒" if "checked" in element.attrs else "☐")
    elif input_type in ("", "text", "number", "date"):
        _insert_control_text(element, get_attribute(element, "value"))


def _insert_control_text(element: Node, text: str) -> None:
    """Make `text` the content of the `input` element, so that it is omitted if the element is hidden."""
    if text:
        element.insert_child(f" {text} ")


def _replace_equation(element: Node) -> None:
    """Replace `element` with its text. If it is the hidden twin of a rendered equation, replace both."""
    text, parent = format_math(element), element.parent
    if parent is not None and "mathml" in get_attribute(parent, "class"):  # KaTeX and MediaWiki.
        if parent.next is not None and get_attribute(parent.next, "class") == "katex-html":
            parent.next.attrs["hidden"] = ""
        element = parent
    element.insert_before(text)
    element.attrs["hidden"] = ""
