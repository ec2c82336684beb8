"""Trims a table row with many columns to the cells that a question asks for."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from app.evidence.chunking.passage_size import ROW_CELL_PATTERN
from app.evidence.passage import Passage
from app.evidence.tables.captions import add_row_label, has_row_label
from app.evidence.text.tokenizer import tokenize_text

_MIN_WIDE_ROW_CELLS = 15


def trim_wide_row(passage: Passage, query_terms: Collection[str]) -> Passage:
    """Return the cells of a single wide row whose headers have `query_terms`, or else `passage` unchanged.

    The row's first cell identifies it, so it is added to the section label if it is trimmed off.
    """
    if not passage.text.startswith("|") or "\n" in passage.text:
        return passage
    cells = list(ROW_CELL_PATTERN.finditer(passage.text))
    if len(cells) < _MIN_WIDE_ROW_CELLS:
        return passage
    header_terms = [
        set(tokenize_text(cell[0].rpartition(": ")[0])).intersection(query_terms) for cell in cells
    ]
    term_counts = Counter(term for terms in header_terms for term in terms)
    # The first column is usually named to identify the row, and a term of most headers selects no column.
    selected_cells = [
        cell
        for cell, terms in zip(cells, header_terms, strict=True)
        if any(2 * term_counts[term] < len(cells) for term in terms)
    ]
    if not (selected_cells := [cell for cell in selected_cells if cell.start()] or selected_cells):
        return passage
    trimmed_passage = passage.slice_text(selected_cells[0].start(), selected_cells[-1].end())
    # The splitter has labelled a passage that starts inside its row.
    if not selected_cells[0].start() or has_row_label(passage.section):
        return trimmed_passage
    return replace(trimmed_passage, section=add_row_label(passage.section, cells[0][0]))
