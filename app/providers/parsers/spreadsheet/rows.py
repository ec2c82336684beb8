"""The row model that table detection works on."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class SheetRow:
    """The displayed text of one row. `is_bold` and `indent` describe the style of its first value.

    `merge_origins` maps each column that a horizontal merge covers to the column that has the text.
    """

    cells: list[str]
    is_bold: bool = False
    indent: int = 0
    merge_origins: dict[int, int] | None = None
    follows_blank: bool = False
    value_count: int = field(init=False)

    def __post_init__(self) -> None:
        self.value_count = len(self.cells) - self.cells.count("")

    @property
    def values(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def used_columns(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell]

    def get_cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def slice_columns(self, start: int, stop: int) -> SheetRow:
        origins = {
            column - start: origin - start
            for column, origin in (self.merge_origins or {}).items()
            if start <= origin < column < stop
        }
        indent = 0 if any(self.cells[:start]) else self.indent
        return SheetRow(self.cells[start:stop], self.is_bold, indent, origins, self.follows_blank)


def create_row(cells: list[str], merge_origins: dict[int, int] | None = None) -> SheetRow:
    """Return a row of the stripped `cells`. Two leading spaces are one level of indentation."""
    indent = (len(cells[0]) - len(cells[0].lstrip())) // 2 if cells else 0
    return SheetRow([cell.strip() for cell in cells], False, indent, merge_origins)
