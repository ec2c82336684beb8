"""Reads DrawingML paragraphs: the text of slides, chart titles and SmartArt."""

from collections.abc import Sequence

from app.providers.parsers.inline_format import TextStyle, mark_text, resolve_marks
from app.providers.parsers.ooxml.equations import EQUATION_TAG, format_equation
from app.providers.parsers.ooxml.package import Element, get_local_name
from app.providers.parsers.symbol_fonts import decode_symbols
from app.providers.parsers.text_format import collapse_whitespace

DRAWING_NAMESPACE = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_MIN_SCRIPT_OFFSET_PERCENT = 10  # Converters from PDF align ordinary text with smaller offsets.


def read_paragraphs(parent: Element) -> list[str]:
    """Return the text of each non-empty paragraph below `parent`."""
    return list(filter(None, map(read_paragraph, parent.iter(f"{DRAWING_NAMESPACE}p"))))


def read_paragraph(paragraph: Element, level_styles: Sequence[Element] = ()) -> str:
    """Return the text of the `a:p` element `paragraph` on one line.

    `level_styles` are the `a:lvlNpPr` elements that it inherits from, in order of precedence.
    """
    defaults = [
        properties for style in level_styles for properties in style.iterfind(f"{DRAWING_NAMESPACE}defRPr")
    ]
    fragments = []
    for child in paragraph:
        match get_local_name(child):
            case "r" | "fld":
                fragments.append(_read_run(child, [*child.iterfind(f"{DRAWING_NAMESPACE}rPr"), *defaults]))
            case "br":
                fragments.append(" ")
            case "m" | "AlternateContent":
                fragments += map(format_equation, child.iter(EQUATION_TAG))
    return collapse_whitespace(resolve_marks("".join(fragments)))


def _read_run(run: Element, properties: list[Element]) -> str:
    def get_attribute(name: str, default: str) -> str:
        return next((element.get(name) for element in properties if name in element.attrib), default)

    def get_font(tag: str) -> str | None:
        fonts = (font for element in properties for font in element.iterfind(DRAWING_NAMESPACE + tag))
        return next((font.get("typeface") for font in fonts), None)

    text = (run.findtext(f"{DRAWING_NAMESPACE}t") or "").replace("\xad", "")
    text = decode_symbols(decode_symbols(text, get_font("sym"), private_use_only=True), get_font("latin"))
    offset = get_attribute("baseline", "0")  # In thousandths of a percent, unless it has a percent sign.
    baseline = float(offset[:-1]) if offset.endswith("%") else float(offset) / 1000
    if abs(baseline) >= _MIN_SCRIPT_OFFSET_PERCENT:
        text = mark_text(text, TextStyle.SUPERSCRIPT if baseline > 0 else TextStyle.SUBSCRIPT)
    return text if get_attribute("strike", "noStrike") == "noStrike" else mark_text(text, TextStyle.STRUCK)
