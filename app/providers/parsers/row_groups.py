"""Prefixes the label of each table row with the headings of its row groups: `Group > Label`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

GROUP_SEPARATOR = " > "
TOTAL_PATTERN = re.compile(r"(?:sub-?|grand )?total(?:s|e|es)?\b|summe\b|gesamt|合计|小计|合計", re.I)
_MAX_HEADING_CHARACTERS = 120
_MAX_GROUP_DEPTH = 4


class LabeledRow(NamedTuple):
    """A body row. `values[0]` is its label, which `indent` and `is_emphasized` describe."""

    values: list[str]
    indent: float
    is_emphasized: bool


@dataclass(slots=True)
class _Group:
    heading: str
    indent: float
    has_indented_rows: bool


def apply_row_groups(rows: list[LabeledRow]) -> list[list[str]]:
    """Return the values of the non-empty `rows`, with each group heading moved into the labels below it.

    A group ends at the next heading, at its total, and where its indentation ends. A group without
    indentation also ends at an empty row.
    """
    indexes = [index for index, row in enumerate(rows) if any(row.values)]
    # Rows with only a label below the last value are notes.
    last_value_index = max((index for index in indexes if any(rows[index].values[1:])), default=-1)
    groups: list[_Group] = []
    output: list[list[str]] = []
    follows_heading = has_subtotal = False
    heading_count = 0
    for position, index in enumerate(indexes):
        row = rows[index]
        next_row = rows[indexes[position + 1]] if position + 1 < len(indexes) else None
        label = row.values[0]
        if index > last_value_index:
            output.append(row.values)
            continue
        is_heading = next_row is not None and _is_group_heading(row, next_row)
        is_total = is_total_label(label)
        if not follows_heading:
            follows_empty_row = index > 0 and not any(rows[index - 1].values)
            while groups and groups[-1].has_indented_rows and row.indent <= groups[-1].indent:
                groups.pop()
                is_total = False  # The total belongs to the group that was just closed.
            if groups and not groups[-1].has_indented_rows:
                is_grand_total = (
                    is_total and index == last_value_index and heading_count > 1 and not has_subtotal
                )
                if is_heading or is_grand_total or (follows_empty_row and not is_total):
                    groups.pop()
        follows_heading = is_heading and len(groups) < _MAX_GROUP_DEPTH
        if follows_heading and next_row is not None:
            groups.append(_Group(label.rstrip(":： "), row.indent, next_row.indent > row.indent))
            heading_count += 1
            continue
        output.append(
            [
                GROUP_SEPARATOR.join(filter(None, [*(group.heading for group in groups), label])),
                *row.values[1:],
            ]
        )
        if is_total and groups:
            groups.pop()
            has_subtotal = True
    return output


def _is_group_heading(row: LabeledRow, next_row: LabeledRow) -> bool:
    label = row.values[0]
    if any(row.values[1:]) or len(label) > _MAX_HEADING_CHARACTERS or label.endswith((".", "。")):
        return False
    return label.endswith((":", "：")) or row.is_emphasized or next_row.indent > row.indent


def is_total_label(label: str) -> bool:
    return TOTAL_PATTERN.match(label) is not None or label.lower().startswith("net cash")
