"""Parser for delimited text, with delimiter detection."""

import csv
import re
from collections import Counter
from io import StringIO
from itertools import groupby, islice

from app.errors import UnreadableFile
from app.providers.document import Document
from app.providers.parsers.limits import MAX_CELLS, MAX_CHARACTERS, check_limit
from app.providers.parsers.spreadsheet.rows import create_row
from app.providers.parsers.spreadsheet.table_detection import format_sheet

_DELIMITERS = "\t;,|"
_EXCEL_SEP_PATTERN = re.compile(r'"?sep=(.)"?\n', re.I)

csv.field_size_limit(MAX_CHARACTERS)


def read_csv(text: str) -> Document:
    if hint := _EXCEL_SEP_PATTERN.match(text):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        sample = text[:100_000]
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(sample, candidate))
    check_limit(text.count(delimiter) + text.count("\n"), MAX_CELLS, "cells")
    reader = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, line_number = [], 1
    for row in reader:
        # An unclosed quote makes the rest of the file a single cell.
        if row and row[-1].endswith("\n") and text.count('"') % 2 and row[-1].count("\n") > 1:
            raise UnreadableFile(
                f"The CSV file is damaged: the quote that opens on line {line_number} never closes."
            )
        # Drop the code fences around rows pasted from a chat: they would make the stored table a code block.
        if len(row) != 1 or not row[0].startswith("```"):
            rows.append(row)
        line_number = reader.line_num + 1
    return Document(format_sheet(map(create_row, rows)))


def _score_delimiter(sample: str, delimiter: str) -> tuple[int, int]:
    """Return a sort key for how well `delimiter` splits the rows of `sample`.

    The key is the longest run of consecutive split rows, then the largest number of split rows with the same
    cell count. A wrong delimiter, such as a decimal comma, does not split the header. `csv.Sniffer` is not
    used because decimal commas and title rows mislead it.
    """
    rows = csv.reader(StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    widths = [len(row) for row in islice(filter(None, rows), 200)]
    run_lengths = [
        len(list(run)) for is_split, run in groupby(widths, key=lambda width: width > 1) if is_split
    ]
    return max(run_lengths, default=0), max(
        Counter(width for width in widths if width > 1).values(), default=0
    )
