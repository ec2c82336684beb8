"""The tables of a document, as typed cells."""

from datetime import date
from typing import Literal

from app.schemas.base import BaseSchema


class DocumentCell(BaseSchema):
    """`text[start:end]` of the document is this cell's `text`."""

    header: str | None
    text: str
    start: int
    end: int
    type: Literal["number", "date", "text"]
    value: float | date | None
    """A number as displayed, negative if it is in parentheses, or a complete and unambiguous date."""
    scale: float
    """Multiply a number by this. It comes from the cell, its row, its column or the table's `units`."""
    unit: str | None
    """An ISO currency code, `%` or another unit. A bare `$` is `USD`."""


class DocumentRow(BaseSchema):
    start: int
    end: int
    label: str | None
    cells: list[DocumentCell]


class DocumentTable(BaseSchema):
    start: int
    end: int
    page: int | None
    title: str | None
    units: str | None
    """The table's statement of scale and currency, as written."""
    rows: list[DocumentRow]


class TablePage(BaseSchema):
    items: list[DocumentTable]
    """A table that is longer than a page appears on each page, with the same `start` and the next rows."""
    next_cursor: int | None
