"""Computes the item numbers of an HTML list."""

import re

from app.providers.parsers.html.nodes import Node, get_attribute, get_child_elements
from app.providers.parsers.html.style_sheets import iter_matching_rules
from app.providers.parsers.list_numbers import format_list_number

_LIST_STYLE_PATTERN = re.compile(r"list-style(?:-type)?\s*:\s*([\w-]+)")
_SYSTEM_BY_LIST_STYLE = {
    **dict.fromkeys(("lower-alpha", "lower-latin"), "a"),
    **dict.fromkeys(("upper-alpha", "upper-latin"), "A"),
    "lower-roman": "i",
    "upper-roman": "I",
    "decimal-leading-zero": "01",
}
_INTEGER_PATTERN = re.compile(r"\s*(-?\d{1,9})")


def inline_list_styles(root: Node, css: str) -> None:
    """Copy the numbering rules of `css` to the `style` attributes of the lists in `root`."""
    if root.css_first("ol") is None:
        return
    # The first declaration in the attribute is used, so an inline one wins, followed by the last rule.
    for declarations, elements in reversed(
        list(iter_matching_rules(root, css, tuple(_SYSTEM_BY_LIST_STYLE)))
    ):
        for element in elements:
            if element.tag == "ol" and (style_match := _LIST_STYLE_PATTERN.search(declarations)):
                element.attrs["style"] = f"{get_attribute(element, 'style')};{style_match[0]}"


def compute_item_labels(element: Node) -> dict[Node, str]:
    """Return the label, such as "3." or "b.", of each item of the list `element` that displays a number."""
    style_match = _LIST_STYLE_PATTERN.search(get_attribute(element, "style"))
    list_style = style_match[1] if style_match else ""
    if element.tag != "ol" or list_style in ("none", "disc", "circle", "square"):
        return {}
    system = _SYSTEM_BY_LIST_STYLE.get(list_style) or get_attribute(element, "type")
    items = [
        child for child in get_child_elements(element) if child.tag == "li" and "hidden" not in child.attrs
    ]
    step = -1 if "reversed" in element.attrs else 1
    number = _get_integer(element, "start", len(items) if step < 0 else 1)
    labels = {}
    for item in items:
        number = _get_integer(item, "value", number)
        labels[item] = format_list_number(number, get_attribute(item, "type") or system) + "."
        number += step
    return labels


def _get_integer(element: Node, attribute: str, default: int) -> int:
    match = _INTEGER_PATTERN.match(get_attribute(element, attribute))
    return int(match[1]) if match else default
