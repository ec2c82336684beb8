"""Extracts a report's cited sentences, quotes and table rows for comparison with its claims."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from app.reports.citations import SourceNumbersByClaim
from app.reports.export import strip_unprintable
from app.schemas.report_tree import ReportLine, ReportTree

MAX_ATTRIBUTION_SPLITS = 10


@dataclass(frozen=True, slots=True)
class Statement:
    """Report text and the source numbers that it cites.

    A table row has `cells`, and its `text` prefixes each cell with its column name, as a row's claim does.
    """

    text: str
    claim_id: int
    source_numbers: frozenset[int]
    columns: Sequence[str] = ()
    cells: Sequence[str] = ()
    is_code: bool = False

    def list_candidate_texts(self) -> list[str]:
        """Return each text that could be the text of this statement's claim."""
        return [self.text, *self.cells, *self.split_attributions()]

    def split_attributions(self) -> dict[str, str]:
        """Map quoted text to title for each way to read `text` as a memo's `Title: “quoted text”`.

        Either part may contain the separator, so there can be several splits.
        """
        separators = re.finditer(": “", self.text) if self.text.endswith("”") else iter([])
        return {
            self.text[match.end() : -1]: self.text[: match.start()]
            for match in islice(separators, MAX_ATTRIBUTION_SPLITS)
        }

    def extract_claim_cells(self, claim_text: str) -> list[str]:
        """Return the row's cells as written in `claim_text`, or an empty list if it is not the whole row."""
        cells = []
        remainder = f"; {claim_text}"
        for column in self.columns:
            cell, separator, remainder = remainder.partition(f"; {column}: ")
            if not separator:
                return []
            cells.append(cell)
        return [*cells[1:], remainder] if cells and not cells[0] else []


def normalize_for_comparison(text: str) -> str:
    """Remove what rendering changes: control characters, backticks, and whitespace not between two digits."""
    words = " ".join(strip_unprintable(" ".join(text.split())).replace("`", " ").split())
    return re.sub(r"(?<!\d) | (?!\d)", "", words)


def iter_statements(tree: ReportTree, source_numbers: SourceNumbersByClaim) -> Iterator[Statement]:
    for block in (*tree.body, *tree.method):
        if block.kind == "table":
            for row in block.lines:
                if row.claim_id is not None:
                    text = "; ".join(map("{}: {}".format, block.columns, row.cells, strict=True))
                    numbers = frozenset(source_numbers[row.claim_id])
                    yield Statement(text, row.claim_id, numbers, block.columns, row.cells)
        elif block.kind == "code":
            for line in block.lines:
                if line.claim_id is not None:
                    yield Statement(
                        line.text, line.claim_id, frozenset(source_numbers[line.claim_id]), is_code=True
                    )
        elif block.kind in ("list", "numbered_list"):
            for line in block.lines:
                yield from _iter_line_statements([line], source_numbers)
        else:
            yield from _iter_line_statements(block.lines, source_numbers)


def _iter_line_statements(
    lines: Iterable[ReportLine], source_numbers: SourceNumbersByClaim
) -> Iterator[Statement]:
    """Yield a statement for each cited line. It includes the preceding uncited lines, because a reader
    attributes them to the same markers.
    """
    texts = []
    for line in lines:
        texts.append(line.text)
        if line.claim_id is not None:
            yield Statement(" ".join(texts).strip(), line.claim_id, frozenset(source_numbers[line.claim_id]))
            texts = []
