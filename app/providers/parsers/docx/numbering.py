"""Computes the list and clause numbers that Word displays, which the file does not store."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from docx.oxml.ns import qn

from app.providers.parsers.docx.properties import Properties, get_property, is_enabled, read_properties
from app.providers.parsers.list_numbers import format_list_number
from app.providers.parsers.ooxml.package import Element
from app.providers.parsers.symbol_fonts import decode_symbols

_SYSTEM_BY_NUMBER_FORMAT = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
    "russianLower": "а",
    "russianUpper": "А",
    **dict.fromkeys(("decimalEnclosedCircle", "decimalEnclosedCircleChinese"), "①"),
    **dict.fromkeys(
        ("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand"), "一"
    ),
}
_PLACEHOLDER_PATTERN = re.compile(r"%([1-9])")
_STATUS_BULLETS = ("✓", "✔", "✗", "✘", "☑", "☒")


class ListLabel(NamedTuple):
    """The displayed number of a paragraph, such as "3.2" or "(b)". `text` is None for a bullet."""

    text: str | None
    depth: int


@dataclass(slots=True)
class _ListInstance:
    """A `w:num` element. Instances of one abstract definition share `counters`, which is keyed by depth."""

    levels: dict[int, Properties]
    counters: dict[int, int]
    pending_restarts: set[int] = field(default_factory=set)


class Numbering:
    """The lists of a document and their current counters."""

    def __init__(self, numbering: Element | None) -> None:
        self._instances = {} if numbering is None else _read_list_instances(numbering)

    def advance_counter(self, paragraph: Properties) -> ListLabel | None:
        """Count the paragraph with the properties `paragraph`, and return its label if it is in a list."""
        if (instance := self._instances.get(paragraph.get("numId", ""))) is None:
            return None
        levels, counters = instance.levels, instance.counters
        style_id = paragraph.get("pStyle", "")
        linked_depth = next((depth for depth, level in levels.items() if level.get("pStyle") == style_id), 0)
        depth = int(paragraph.get("ilvl") or linked_depth)
        if (level := levels.get(depth)) is None:
            return None
        if depth in instance.pending_restarts:
            instance.pending_restarts.remove(depth)
            counters.pop(depth, None)
        for other_depth, other_level in levels.items():
            start = int(other_level.get("start") or 0)
            if other_depth == depth:
                counters[depth] = counters.get(depth, start - 1) + 1
            elif other_depth < depth:
                counters.setdefault(other_depth, start)
            # `lvlRestart` is the deepest level, counted from 1, that restarts this one.
            elif depth < int(other_level.get("lvlRestart") or other_depth):
                counters.pop(other_depth, None)
        return ListLabel(_format_label(instance, level), depth)


def _format_label(instance: _ListInstance, level: Properties) -> str | None:
    def format_counter(placeholder: re.Match[str]) -> str:
        depth = int(placeholder[1]) - 1
        number_format = instance.levels.get(depth, {}).get("numFmt", "decimal")
        if number_format in ("none", "bullet") or depth not in instance.counters:
            return ""
        is_decimal = is_enabled(level.get("isLgl")) and number_format != "decimalZero"
        system = "1" if is_decimal else _SYSTEM_BY_NUMBER_FORMAT.get(number_format, "1")
        return format_list_number(instance.counters[depth], system)

    template = level.get("lvlText", "")
    if level.get("numFmt") == "bullet":
        bullet = decode_symbols(template, level.get("rFonts"))
        return f"- {bullet}" if bullet in _STATUS_BULLETS else None
    return _PLACEHOLDER_PATTERN.sub(format_counter, template).strip()


def _read_levels(parent: Element) -> dict[int, Properties]:
    return {
        int(level.get(qn("w:ilvl"), 0)): read_properties(level) | read_properties(level.find(qn("w:rPr")))
        for level in parent.iter(qn("w:lvl"))
    }


def _read_list_instances(numbering: Element) -> dict[str, _ListInstance]:
    definitions = {
        definition.get(qn("w:abstractNumId")): definition
        for definition in numbering.iterfind(qn("w:abstractNum"))
    }
    id_by_list_style = {
        style: definition_id
        for definition_id, definition in definitions.items()
        if (style := get_property(definition, "w:styleLink"))
    }
    levels_by_id = {
        definition_id: _read_levels(definition) for definition_id, definition in definitions.items()
    }
    counters_by_id: dict[str | None, dict[int, int]] = {}
    instances = {}
    for entry in numbering.iterfind(qn("w:num")):
        if (definition_id := get_property(entry, "w:abstractNumId")) not in definitions:
            continue
        list_style = get_property(definitions[definition_id], "w:numStyleLink") or ""
        definition_id = id_by_list_style.get(list_style, definition_id)
        instance = _ListInstance(
            levels_by_id[definition_id] | _read_levels(entry), counters_by_id.setdefault(definition_id, {})
        )
        for override in entry.iterfind(qn("w:lvlOverride")):
            depth = int(override.get(qn("w:ilvl"), 0))
            if (start := get_property(override, "w:startOverride")) and depth in instance.levels:
                instance.levels[depth] = instance.levels[depth] | {"start": start}
                instance.pending_restarts.add(depth)
        instances[entry.get(qn("w:numId"))] = instance
    return instances
