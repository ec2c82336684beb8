"""Helpers for selectolax nodes. Note that selectolax's CSS queries also match the starting node."""

from collections.abc import Container

from selectolax.lexbor import LexborNode as Node

__all__ = [
    "Node",
    "get_attribute",
    "get_child_elements",
    "has_ancestor",
    "is_last_element",
    "matches_selector",
]


def get_attribute(element: Node, name: str) -> str:
    return element.attributes.get(name) or ""


def get_child_elements(parent: Node) -> list[Node]:
    return [node for node in parent.iter() if node.is_element_node]


def matches_selector(element: Node, selector: str) -> bool:
    first_match = element.css_first(selector)
    return first_match is not None and first_match.mem_id == element.mem_id  # `==` would compare their markup


def has_ancestor(element: Node, tags: Container[str | None]) -> bool:
    ancestor = element.parent
    while ancestor is not None and ancestor.tag not in tags:
        ancestor = ancestor.parent
    return ancestor is not None


def is_last_element(element: Node) -> bool:
    sibling = element.next
    while sibling is not None and not sibling.is_element_node:
        sibling = sibling.next
    return sibling is None
