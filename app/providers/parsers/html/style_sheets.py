"""Finds the elements to which selected rules of a page's `<style>` elements apply."""

import re
from collections.abc import Iterator

from selectolax.lexbor import SelectolaxError

from app.providers.parsers.html.nodes import Node

_COMMENT_PATTERN = re.compile(r"/\*.*?(?:\*/|\Z)", re.S)
_MAX_RULES = 50  # Each rule costs one traversal of the page.


def iter_matching_rules(root: Node, css: str, keywords: tuple[str, ...]) -> Iterator[tuple[str, list[Node]]]:
    """Yield the declarations of each rule in `css` that has one of `keywords`, and its elements in `root`."""
    if not (keywords := tuple(keyword for keyword in keywords if keyword in css)):
        return
    css = _COMMENT_PATTERN.sub("", css)
    rules = {rule: None for rule in css.split("}") for keyword in keywords if keyword in rule}
    for rule in list(rules)[:_MAX_RULES]:
        prelude, _, declarations = rule.rpartition("{")
        selector = prelude.rpartition("{")[2].rpartition(";")[2].strip()  # Without preceding at-rules.
        try:
            elements = root.css(selector)
        except SelectolaxError:  # A browser also ignores a rule with an unsupported selector.
            continue
        yield declarations, elements
