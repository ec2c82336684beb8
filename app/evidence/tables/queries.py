"""Runs read-only SQL on a temporary copy of a table from a stored text."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date

from app.evidence.passage import Passage
from app.evidence.tables.cells import Cell, Row, Table, parse_tables
from app.evidence.text.tokenizer import build_word_set

TABLE_NAME = "data"
MAX_RESULT_ROWS = 200
MAX_SQL_CHARACTERS = 2000
# Work is limited by a count of SQLite instructions, not by time, so that a replay gets the same outcome.
_BASE_INSTRUCTIONS, _INSTRUCTIONS_PER_ROW, _INSTRUCTIONS_PER_CHECK = 5_000_000, 1000, 10_000
_MAX_VALUE_BYTES = 100_000
_MAX_EXAMPLE_VALUES = 8
_MAX_EXAMPLE_CHARACTERS = 40
_ALLOWED_FUNCTIONS = build_word_set(
    "abs avg coalesce count date dense_rank glob group_concat ifnull iif instr julianday lag lead length "
    "like lower ltrim max min nullif rank replace round row_number rtrim strftime substr substring sum total "
    "trim upper"
)
_TOTAL_LABELS = {"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "合计", "总计"}


class InvalidQuery(ValueError):
    """The SQL is invalid, is not allowed, or exceeds a limit. The message is fit for an LLM."""


@dataclass(frozen=True, slots=True, kw_only=True)
class QueryResult(Passage):
    """The rows that `sql` returned, formatted as a passage. Unlike other passages, `text` is not a span.

    `first_row` is the span that a claim cites for it, and it identifies the table.
    """

    sql: str
    first_row: Passage


class SqlTable:
    """A table of `source`, a passage that spans a whole stored text, with named and typed columns."""

    def __init__(self, source: Passage, table: Table) -> None:
        self.title = table.title
        self.start, self.end = table.start, table.end
        # A sheet's own totals would be counted twice by a sum.
        self.rows = [
            row for row in table.rows if (row.label or "").casefold().rstrip(":") not in _TOTAL_LABELS
        ]
        self._total_row_count = len(table.rows) - len(self.rows)
        page = source.page and source.page + source.text.count("\f", 0, table.start)
        self.first_row = replace(source.slice_text(table.rows[0].start, table.rows[0].end), page=page)
        self._records = list(map(_name_cells, self.rows))
        type_counts: dict[str, Counter[str]] = {}
        for record in self._records:
            for name, cell in record.items():
                type_counts.setdefault(name, Counter())[cell.type] += 1
        self._types = {name: counts.most_common(1)[0][0] for name, counts in type_counts.items()}
        self._was_read = False

    def describe_schema(self) -> str:
        """Return the row count and each column's name, type and examples, for an LLM that writes SQL."""
        columns = []
        for name, column_type in self._types.items():
            cells = [record[name] for record in self._records if name in record]
            values = Counter(self._convert_cell(name, cell) for cell in cells)
            unparsed_count = values.pop(None, 0)
            limit = _MAX_EXAMPLE_VALUES if column_type == "text" and len(values) <= _MAX_EXAMPLE_VALUES else 2
            examples = ", ".join(
                repr(value)[:_MAX_EXAMPLE_CHARACTERS] for value, _ in values.most_common(limit)
            )
            details = [
                column_type,
                *sorted({cell.unit for cell in cells if cell.unit}),
                f"such as {examples}",
            ]
            details += [f"{unparsed_count} other values are NULL"] if unparsed_count else []
            columns.append(f"{_quote_identifier(name)} ({'; '.join(details)})")
        return f"{len(self.rows):,} rows{self._describe_omissions()}. Columns: {', '.join(columns)}"

    def run_query(self, sql: str) -> QueryResult:
        """Run the SELECT statement `sql`, in which this table is named `TABLE_NAME`."""
        if len(sql) > MAX_SQL_CHARACTERS or "'now'" in sql.lower():
            raise InvalidQuery(
                f"the SQL must have at most {MAX_SQL_CHARACTERS} characters, and not use 'now'"
            )
        try:
            with closing(self._open_copy()) as database:
                cursor = database.execute(sql)
                rows = cursor.fetchmany(MAX_RESULT_ROWS + 1)
                names = [column[0].replace(":", " ") for column in cursor.description or ()]
        except (sqlite3.Error, ValueError, OverflowError) as error:
            raise InvalidQuery(str(error)) from error
        if len(rows) > MAX_RESULT_ROWS:
            raise InvalidQuery(f"it returned more than {MAX_RESULT_ROWS} rows; aggregate them, or add LIMIT")
        if not self._was_read:
            raise InvalidQuery(f"it must select from the table {TABLE_NAME}")
        lines = [
            "| "
            + " | ".join(f"{name}: {_format_value(value)}" for name, value in zip(names, row, strict=True))
            + " |"
            for row in rows
        ]
        row_count = f"{len(self.rows):,} rows{self._describe_omissions()}"
        section = f"{len(rows)} result rows of SQL over all {row_count}: {sql}"
        row = self.first_row
        text = "\n".join(lines) or "No rows match."
        return QueryResult(
            row.source_id, row.start, row.end, text, row.title, section, row.page, sql=sql, first_row=row
        )

    def _describe_omissions(self) -> str:
        return f", without {self._total_row_count} rows of totals" if self._total_row_count else ""

    def _convert_cell(self, name: str, cell: Cell) -> float | str | None:
        if self._types[name] == "number":
            if not isinstance(cell.value, float):
                return None
            value = cell.value * cell.scale
            return int(value) if value.is_integer() and abs(value) < 2**53 else value
        return cell.value.isoformat() if isinstance(cell.value, date) else cell.text

    def _open_copy(self) -> sqlite3.Connection:
        """Return an in-memory copy that permits only reading, within the limits."""
        database = sqlite3.connect(":memory:")
        # A name in double quotes that matches no column must be an error, not a string.
        database.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
        # REAL, because SQLite's division of integers truncates.
        columns = (
            f"{_quote_identifier(name)} {'REAL' if column_type == 'number' else 'TEXT COLLATE NOCASE'}"
            for name, column_type in self._types.items()
        )
        database.execute(f"CREATE TABLE {TABLE_NAME} ({', '.join(columns)})")
        database.executemany(
            f"INSERT INTO {TABLE_NAME} VALUES ({', '.join('?' * len(self._types))})",
            (
                [self._convert_cell(name, record[name]) if name in record else None for name in self._types]
                for record in self._records
            ),
        )
        self._was_read = False

        def authorize_action(action: int, table: str | None, name: str | None, *_: str | None) -> int:
            self._was_read |= action == sqlite3.SQLITE_READ and table == TABLE_NAME
            is_allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ) or (
                action == sqlite3.SQLITE_FUNCTION and name in _ALLOWED_FUNCTIONS
            )
            return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY

        max_checks = (_BASE_INSTRUCTIONS + _INSTRUCTIONS_PER_ROW * len(self.rows)) // _INSTRUCTIONS_PER_CHECK
        remaining_checks = iter(range(max_checks, 0, -1))
        database.set_authorizer(authorize_action)
        database.set_progress_handler(lambda: not next(remaining_checks, 0), _INSTRUCTIONS_PER_CHECK)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        return database


def list_sql_tables(source: Passage) -> list[SqlTable]:
    """Return the tables of `source`, joining those that continue with the same headers after a page break."""
    tables: list[Table] = []
    for table in parse_tables(source.text):
        if not table.rows:
            continue
        if tables and _is_continuation(source.text, tables[-1], table):
            tables[-1].rows.extend(table.rows)
            tables[-1] = replace(tables[-1], end=table.end)
        else:
            tables.append(table)
    return [SqlTable(source, table) for table in tables]


def _is_continuation(text: str, previous: Table, table: Table) -> bool:
    def list_headers(rows: list[Row]) -> set[str | None]:
        return {cell.header for row in rows[:20] for cell in row.cells}

    has_page_break = "\f" in text[previous.end : table.start]
    return (
        has_page_break
        and previous.title == table.title
        and list_headers(previous.rows) == list_headers(table.rows)
    )


def _name_cells(row: Row) -> dict[str, Cell]:
    """Map column names to the cells of `row`. A missing or repeated header is numbered."""
    record: dict[str, Cell] = {}
    used_names: Counter[str] = Counter()
    for cell in row.cells:
        name = cell.header or "column"
        used_names[name.lower()] += 1
        count = used_names[name.lower()]
        record[name if cell.header and count == 1 else f"{name} {count}"] = cell
    return record


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _format_value(value: object) -> str:
    if isinstance(value, float) and abs(value) < 1e15:
        is_small = 0 < abs(value) < 0.01
        return f"{value:,.{10 if is_small else 4}f}".rstrip("0").rstrip(".")
    return "NULL" if value is None else " ".join(str(value).split()).replace("|", "\\|")
