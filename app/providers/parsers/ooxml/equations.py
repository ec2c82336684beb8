"""Converts an Office Math (OMML) equation to linear notation, such as `(a+b)/2` or `x^2`."""

from app.providers.parsers.inline_format import format_fraction, format_root, format_scripts
from app.providers.parsers.ooxml.package import Element, get_local_name
from app.providers.parsers.text_format import collapse_whitespace

_MATH_NAMESPACE = "{http://schemas.openxmlformats.org/officeDocument/2006/math}"
EQUATION_TAG = f"{_MATH_NAMESPACE}oMath"


def format_equation(equation: Element) -> str:
    """Return the text of the `m:oMath` element `equation`."""
    text = collapse_whitespace(_format_element(equation))
    # A leading fraction must not join a preceding digit, and consecutive equations must not join each other.
    previous_element = equation.getprevious()
    needs_space = previous_element is not None and (
        previous_element.tag == EQUATION_TAG or "".join(previous_element.itertext())[-1:].isdigit()
    )
    return " " * needs_space + text


def _format_element(element: Element) -> str:
    def format_arguments(name: str) -> list[str]:
        return [_format_element(child) for child in element.iterfind(_MATH_NAMESPACE + name)]

    def format_argument(name: str) -> str:
        return "".join(format_arguments(name))

    def get_option(name: str, default: str) -> str:
        option = element.find(f"{element.tag}Pr/{_MATH_NAMESPACE}{name}")
        return default if option is None else str(option.get(f"{_MATH_NAMESPACE}val", default))

    match get_local_name(element):
        case "t":
            return element.text or ""
        case "del" | "moveFrom":
            return ""
        case "f" if get_option("type", "bar") == "noBar":
            return f"{format_argument('num')}; {format_argument('den')}"
        case "f":
            return format_fraction(format_argument("num"), format_argument("den"))
        case "sSub" | "sSup" | "sSubSup":
            return format_scripts(*map(format_argument, ("e", "sub", "sup"))) + " "
        case "sPre":
            scripts = format_scripts("", format_argument("sub"), format_argument("sup"))
            return f" {scripts} {format_argument('e')}"
        case "limLow":
            return format_scripts(format_argument("e"), subscript=format_argument("lim"))
        case "limUpp":
            return format_scripts(format_argument("e"), superscript=format_argument("lim"))
        case "rad":
            return format_root(format_argument("e"), format_argument("deg"))
        case "nary":
            operator = format_scripts(get_option("chr", "∫"), format_argument("sub"), format_argument("sup"))
            return f"{operator} {format_argument('e')}"
        case "d":
            content = get_option("sepChr", "|").join(format_arguments("e")).strip()
            return get_option("begChr", "(") + content + get_option("endChr", ")")
        case "func":
            return f"{format_argument('fName')} {format_argument('e')}"
        case "acc":
            return format_argument("e") + get_option("chr", "\u0302")
        case "bar":
            return format_argument("e") + "\u0305"
        case "m":
            return "; ".join(format_arguments("mr"))
        case "mr":
            return ", ".join(format_arguments("e"))
        case "eqArr":
            return "; ".join(format_arguments("e"))
    return "".join(map(_format_element, element))
