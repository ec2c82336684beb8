"""Reads the properties of WordprocessingML elements, including those inherited from styles."""

from collections.abc import Iterator

from docx.oxml.ns import nsmap, qn

from app.providers.parsers.ooxml.package import COMPATIBILITY_NAMESPACE, Element, get_local_name

VALUE_ATTRIBUTE = qn("w:val")
# Deleted text, properties, phonetic guides, and the copy of a drawing for old versions of Word.
SKIPPED_TAGS = {
    *map(qn, ("w:del", "w:moveFrom", "w:pPr", "w:rPr", "w:sdtPr", "w:rt")),
    f"{COMPATIBILITY_NAMESPACE}Fallback",
}
_MAX_STYLE_DEPTH = 20

type Properties = dict[str, str]


def get_property(element: Element, path: str) -> str | None:
    """Return the `w:val` of the element at `path`: "" if it has none, None if there is no such element."""
    property_element = element.find(path, nsmap)
    return None if property_element is None else str(property_element.get(VALUE_ATTRIBUTE, ""))


def is_enabled(value: str | None) -> bool:
    return value in ("", "1", "true", "on")


def iter_outermost_elements(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the outermost descendants of `parent` that have one of `tags`, looking inside wrappers."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag not in SKIPPED_TAGS:
            yield from iter_outermost_elements(child, *tags)


def read_properties(container: Element | None) -> Properties:
    """Return the value of each child of `container`, a `w:pPr` or `w:rPr` element, keyed by local name."""
    properties: Properties = {}
    for child in () if container is None else container:
        match name := get_local_name(child):
            case "numPr":
                properties |= read_properties(child)
            case "rFonts":
                if font := child.get(qn("w:asciiTheme")) or child.get(qn("w:ascii")):
                    properties[name] = font
            case "ind":
                properties[name] = child.get(qn("w:left")) or child.get(qn("w:start")) or ""
            case _:
                properties[name] = child.get(VALUE_ATTRIBUTE, "")
    return properties


class StyleSheet:
    """The styles of a document."""

    def __init__(self, styles: Element) -> None:
        self._styles = {style.get(qn("w:styleId")): style for style in styles.iterfind(qn("w:style"))}
        self._cache: dict[str | None, Properties] = {None: {}}

    def get_properties(self, style_id: str | None) -> Properties:
        """Return the name and the paragraph and run properties of a style, including inherited ones."""
        if style_id not in self._cache:
            properties: Properties = {}
            style = self._styles.get(style_id)
            for _ in range(_MAX_STYLE_DEPTH):
                if style is None:
                    break
                # Built-in styles have English names in every localization of Word.
                properties = {
                    "name": (get_property(style, "w:name") or "").lower(),
                    **read_properties(style.find(qn("w:pPr"))),
                    **read_properties(style.find(qn("w:rPr"))),
                    **properties,
                }
                style = self._styles.get(get_property(style, "w:basedOn"))
            self._cache[style_id] = properties
        return self._cache[style_id]
