"""Infers the columns of a PDF table from the horizontal extents of its cells."""

from itertools import pairwise

from app.providers.parsers.pdf.characters import PageCharacters
from app.providers.parsers.pdf.table import Extent
from app.providers.parsers.pdf.table_bands import Band, Fragment, join_words, split_words
from app.providers.parsers.pdf.table_values import is_value

_MIN_CELL_GAP_EM = 0.4


def find_overlapped_columns(extent: Extent, columns: list[Extent]) -> range:
    left, right = extent
    indexes = [index for index, column in enumerate(columns) if column.left < right and left < column.right]
    return range(indexes[0], indexes[-1] + 1) if indexes else range(0)


def find_nearest_column(extent: Extent, columns: list[Extent]) -> int:
    return max(range(len(columns)), key=lambda index: columns[index].compute_overlap(extent))


def infer_columns(bands: list[Band]) -> list[Extent]:
    """Return the disjoint extents of the columns of `bands`, from left to right.

    Bands with more cells are read first, so that a cell that spans two columns does not merge them.
    """
    columns: list[Extent] = []
    for band in sorted(bands, key=lambda band: -len(band.fragments)):
        overlaps = [find_overlapped_columns(fragment.extent, columns) for fragment in band.fragments]
        for fragment, indexes in zip(band.fragments, overlaps, strict=True):
            if not indexes:
                columns.append(fragment.extent)
            elif len(indexes) == 1 and overlaps.count(indexes) == 1:
                columns[indexes[0]] = columns[indexes[0]].union(fragment.extent)
        columns.sort()
    return _merge_misaligned_columns(columns, bands)


def _merge_misaligned_columns(columns: list[Extent], bands: list[Band]) -> list[Extent]:
    """Merge adjacent `columns` that no band uses together: indented labels, or centered dashes."""
    users: list[set[Band]] = [set() for _ in columns]
    has_values = [False] * len(columns)  # Dashes do not count.
    for band in bands:
        for fragment in band.fragments:
            if len(indexes := find_overlapped_columns(fragment.extent, columns)) == 1:
                users[indexes[0]].add(band)
                has_values[indexes[0]] |= fragment.is_value and any(map(str.isdigit, fragment.text))
    merged, merged_users = columns[:1], users[0]
    for index, column in enumerate(columns[1:], 1):
        gap_em = (column.left - merged[-1].right) / bands[0].font_size
        is_indentation = len(merged) == 1 and not has_values[index] and gap_em < 6
        is_misaligned = gap_em < 0.8 and not (has_values[index - 1] and has_values[index])
        if gap_em <= 0 or (merged_users.isdisjoint(users[index]) and (is_misaligned or is_indentation)):
            merged[-1], merged_users = merged[-1].union(column), merged_users | users[index]
        else:
            merged.append(column)
            merged_users = users[index]
    return merged


def split_at_columns(
    fragment: Fragment, columns: list[Extent], characters: PageCharacters | None
) -> list[Fragment]:
    """Split `fragment` at each word gap that is wider than a space and separates two of `columns`."""
    if len(find_overlapped_columns(fragment.extent, columns)) < 2:
        return [fragment]
    words = split_words(fragment, characters)
    parts = [[words[0]]]
    for previous, word in pairwise(words):
        is_wide_gap = word.extent.left - previous.extent.right > _MIN_CELL_GAP_EM * word.font_size
        if is_wide_gap or (is_value(word.text) and is_value(previous.text)):
            parts.append([])
        parts[-1].append(word)
    cells = [join_words(part) for part in parts]
    indexes = [find_nearest_column(cell.extent, columns) for cell in cells]
    return cells if len(set(indexes)) == len(cells) > 1 else [fragment]


def assign_columns(bands: list[Band], columns: list[Extent], characters: PageCharacters | None) -> None:
    """Set the `columns` of each fragment of `bands`, first splitting those that hold several cells."""
    for band in bands:
        fragments = []
        for fragment in band.fragments:
            for part in split_at_columns(fragment, columns, characters):
                part.columns = find_overlapped_columns(part.extent, columns)
                if not part.columns:
                    index = find_nearest_column(part.extent, columns)
                    part.columns = range(index, index + 1)
                fragments.append(part)
        band.fragments = fragments
