"""The stored form of a report: blocks of plain text that refer to the result's claims by ID.

Trees are stored in the database and in bundles, and a bundle's Markdown must equal the rendering of its tree.
So add a block kind or an optional field freely, but never change how an existing tree is rendered.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from app.schemas.base import OMIT_IF_EMPTY, BaseSchema
from app.schemas.results import Result

type QuoteLineStyle = Literal["paragraph", "item", "subitem", "code"]
type ChartKind = Literal["bar", "line"]


class ReportLine(BaseSchema):
    """A sentence or list item. `text` is plain text, in which backticks delimit inline code."""

    text: str
    claim_id: NonNegativeInt | None = None
    """The zero-based index in the result's `claims`."""


class QuoteLine(ReportLine):
    style: QuoteLineStyle = "paragraph"


class TableRow(BaseSchema):
    cells: list[str]
    claim_id: NonNegativeInt | None = None


class TextBlock(BaseSchema):
    """A `label` is bold, and `uncited` is an italic comment on the report."""

    kind: Literal["heading", "paragraph", "label", "uncited"]
    lines: list[ReportLine]


class ListBlock(BaseSchema):
    kind: Literal["list", "numbered_list"]
    lines: list[ReportLine]
    offset: Annotated[int, Field(ge=0, le=1_000_000), OMIT_IF_EMPTY] = 0
    """For a numbered list that continues an earlier one: the number of the last item before it."""


class CodeBlock(BaseSchema):
    """The `text` of each line is one verbatim listing, which may contain line breaks."""

    kind: Literal["code"]
    lines: list[ReportLine]


class QuoteBlock(BaseSchema):
    kind: Literal["quote"]
    lines: list[QuoteLine]


class TableBlock(BaseSchema):
    kind: Literal["table"]
    columns: list[str] = Field(min_length=1)
    lines: list[TableRow]
    chart: Annotated[ChartKind | None, OMIT_IF_EMPTY] = None
    """The kind of chart to draw from the cells of the cited rows."""

    @model_validator(mode="after")
    def _validate_cell_counts(self) -> Self:
        if any(len(row.cells) != len(self.columns) for row in self.lines):
            raise ValueError(f"every row must have {len(self.columns)} cells, one per column")
        return self


ReportBlock = Annotated[
    TextBlock | ListBlock | CodeBlock | QuoteBlock | TableBlock, Field(discriminator="kind")
]


class ReportTree(BaseSchema):
    """A report without its source list, which is rendered from the result's `sources`."""

    version: Literal[1]
    title: str
    body: list[ReportBlock]
    method: list[ReportBlock]
    """The blocks after the source list."""
    flag_undated: bool = False
    """Whether the source list marks web sources that have no date."""
    is_converted: bool = False
    """Whether the tree was converted from the Markdown of Citewell 0.1.0."""
    marks_claim_kinds: Annotated[bool, OMIT_IF_EMPTY] = False
    """Whether computations and judgements are marked, and the calculations are listed after the sources."""
    cites_pages: Annotated[bool, OMIT_IF_EMPTY] = False
    """Whether the cited pages of a paged document follow its citation marker."""

    def iter_claim_ids(self) -> Iterator[int]:
        for block in (*self.body, *self.method):
            yield from (line.claim_id for line in block.lines if line.claim_id is not None)


@dataclass(frozen=True, slots=True)
class RunOutput[R: Result = Result]:
    """What a completed run stores: its public `result`, and the tree of `result.report`."""

    result: R
    report_tree: ReportTree
