"""A table detected on a PDF page, and its stored text."""

from dataclasses import dataclass, field
from typing import NamedTuple

from app.providers.parsers.tables import format_table


class Extent(NamedTuple):
    """A horizontal interval, in points."""

    left: float
    right: float

    @property
    def center(self) -> float:
        return (self.left + self.right) / 2

    @property
    def width(self) -> float:
        return self.right - self.left

    def compute_overlap(self, other: Extent) -> float:
        """Return the length of the intersection with `other`, or minus the gap between the two."""
        return min(self.right, other.right) - max(self.left, other.left)

    def union(self, other: Extent) -> Extent:
        return Extent(min(self.left, other.left), max(self.right, other.right))


@dataclass(slots=True)
class Table:
    """The cell texts of a table. A row's cells beyond the last of `columns` belong to no column."""

    columns: list[Extent]
    headers: list[str]  # One for each column, or empty if the table has no header.
    rows: list[list[str]]
    is_header_certain: bool = True  # If false, the header may be a row of a table from the previous page.
    caption: list[str] = field(default_factory=list)  # Text blocks to store directly above the first row.
    open_group: str = ""  # The label prefix of the row group that the last row belongs to.
    ungrouped_row_count: int = 0  # The number of first rows that a previous page's group may extend to.

    def format_text(self) -> str:
        rows = format_table([self.headers, *self.rows], 1) if self.headers else format_table(self.rows, 0)
        return "\n\n".join([*self.caption, rows])
