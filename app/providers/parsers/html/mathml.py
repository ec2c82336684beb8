"""Converts a MathML equation to linear notation, such as `(a+b)/2` or `x^2`."""

from app.providers.parsers.html.nodes import Node, get_attribute, get_child_elements
from app.providers.parsers.inline_format import format_fraction, format_root, format_scripts
from app.providers.parsers.text_format import collapse_whitespace

_INVISIBLE_OPERATORS = dict.fromkeys(range(0x2061, 0x2065), " ")
_MAX_DEPTH = 50


def format_math(element: Node) -> str:
    """Return the text of the `math` element `element`."""
    text = collapse_whitespace(_format_element(element, 0).translate(_INVISIBLE_OPERATORS))
    follows_digit = element.prev is not None and (element.prev.text_content or "")[-1:].isdigit()
    return " " * follows_digit + text


def _format_element(element: Node, depth: int) -> str:
    if element.tag in ("annotation", "annotation-xml", "mphantom"):
        return ""
    children = get_child_elements(element)
    if not children or depth > _MAX_DEPTH:
        return element.text() if element.tag == "mtext" else element.text().strip() or " "
    arguments = [_format_element(child, depth + 1) for child in children]
    match element.tag, arguments:
        case "mfrac", [upper, lower] if get_attribute(element, "linethickness") in ("0", "0px", "0em"):
            return f"{upper}; {lower}"
        case "mfrac", [numerator, denominator]:
            return format_fraction(numerator, denominator)
        case "msup" | "mover", [base, superscript]:
            return format_scripts(base, superscript=superscript) + " "
        case "msub" | "munder", [base, subscript]:
            return format_scripts(base, subscript) + " "
        case "msubsup" | "munderover", [base, subscript, superscript]:
            return format_scripts(base, subscript, superscript) + " "
        case "mroot", [radicand, degree]:
            return format_root(radicand, degree)
        case "msqrt", _:
            return format_root("".join(arguments))
        case "mfenced", _:
            return f"({', '.join(arguments)})"
        case "mtable", _:
            return "; ".join(arguments)
        case "mtr", _:
            return ", ".join(arguments)
    return "".join(arguments)
