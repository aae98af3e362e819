"""CSV reader that detects the separator and skips title lines and blank rows."""

import csv
import re
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import TextIO

from pyscheduler.errors import PyschedError
from pyscheduler.text import format_suggestion

MAX_LINE_LENGTH = 2**20
MAX_LINES_BEFORE_HEADER = 100

_SEPARATORS = ",;\t|"


class CsvRowError(PyschedError):
    def __init__(self, source_name: str, line: int, error_message: str) -> None:
        super().__init__(f"{source_name}:{line}: {error_message}")


def normalize_name(name: str) -> str:
    """Normalize `name` so that `Started At`, `started-at` and `startedAt` equal `started_at`."""
    return re.sub(r"[\W_]+", "", name.casefold())


class CsvTable:
    """Iterable of `(line_number, cells)` for each data row, with cells in the order of `columns`.

    `columns` maps each column name to its aliases. The constructor reads the header. A missing
    optional column yields empty cells.
    """

    def __init__(
        self,
        file: TextIO,
        source_name: str,
        columns: Mapping[str, Sequence[str]],
        required_columns: Sequence[str],
    ) -> None:
        self._file = file
        self._source_name = source_name
        self._columns = columns
        self._line_number = 0
        self._lines = self._read_lines()
        self._separator, self._header, self._column_indexes = self._find_header(required_columns)

    def get_header(self, column: str) -> str:
        """Return the normalized name that `column` has in the file, or "" if it is missing."""
        index = self._column_indexes.get(column)
        return "" if index is None else normalize_name(self._header[index])

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        column_count = len(self._header)
        min_cell_count = max(self._column_indexes.values()) + 1
        select_cells = itemgetter(
            *(self._column_indexes.get(column, -1) for column in self._columns)
        )
        header = [cell.strip() for cell in select_cells([*self._header, ""])]
        rows = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True)
        next_line = self._line_number + 1
        try:
            for row in rows:
                line, next_line = next_line, self._line_number + 1
                if len(row) != column_count and not self._validate_row(row, min_cell_count, line):
                    continue
                if next_line > line + 1:
                    self._check_quotes(row, line)
                row.append("")
                cells = [*map(str.strip, select_cells(row))]
                # Concatenated exports repeat the header, possibly after a BOM.
                is_header = cells[1] == header[1] and cells[1:] == header[1:]
                if not is_header and (cells[0] or not _is_blank(row)):
                    yield line, cells
        except csv.Error as error:
            error_message = f"{error}; check for an unclosed quote"
            raise CsvRowError(self._source_name, next_line, error_message) from None

    def _validate_row(self, row: list[str], min_cell_count: int, line: int) -> bool:
        """Return False to skip `row`. Raise `CsvRowError` if its cells may be misaligned."""
        column_count = len(self._header)
        if _is_blank(row) or (len(row) < min_cell_count and row[0].startswith(("#", "```"))):
            return False
        if len(row) < min_cell_count or not _is_blank(row[column_count:]):
            hint = "check for an unclosed quote or a truncated file"
            if len(row) > column_count:
                hint = f"quote values that contain {self._separator!r}"
            error_message = (
                f"this row has {len(row)} of the header's {column_count} columns; {hint}"
            )
            raise CsvRowError(self._source_name, line, error_message)
        return True

    def _check_quotes(self, row: list[str], line: int) -> None:
        """Raise `CsvRowError` if a multi-line cell appears to contain further rows.

        A cell may span lines, but an unclosed quote would silently consume the following rows.
        """
        min_separator_count = max(self._column_indexes.values())
        for cell in row:
            if any(
                text.count(self._separator) >= min_separator_count for text in cell.splitlines()[1:]
            ):
                raise CsvRowError(
                    self._source_name, line, "an unclosed quote consumes the following rows"
                )

    def _read_lines(self) -> Iterator[str]:
        while text := self._file.readline(MAX_LINE_LENGTH):
            self._line_number += 1
            if len(text) == MAX_LINE_LENGTH:
                raise CsvRowError(
                    self._source_name, self._line_number, "this line exceeds the limit of 1 MB"
                )
            yield text

    def _find_header(
        self, required_columns: Sequence[str]
    ) -> tuple[str, list[str], dict[str, int]]:
        best_candidate: tuple[int, list[str], dict[str, int]] = (1, [], {})
        for text in self._lines:
            if "\0" in text:
                raise CsvRowError(
                    self._source_name,
                    self._line_number,
                    "the file is not UTF-8; save it as CSV UTF-8",
                )
            for separator in _SEPARATORS:
                cells = _split_cells(text, separator)
                column_indexes = self._find_column_indexes(cells)
                if all(column in column_indexes for column in required_columns):
                    self._check_duplicate_columns(cells, column_indexes)
                    return separator, cells, column_indexes
                if len(column_indexes) > len(best_candidate[2]):
                    best_candidate = (self._line_number, cells, column_indexes)
            if self._line_number > MAX_LINES_BEFORE_HEADER:
                break
        line, cells, column_indexes = best_candidate
        required_hint = f"the required columns are {', '.join(required_columns)}"
        if not column_indexes:
            error_message = "there is no header row" if self._line_number else "the file is empty"
            raise CsvRowError(self._source_name, line, f"{error_message}; {required_hint}")
        missing_column = next(column for column in required_columns if column not in column_indexes)
        unmatched_cells = [
            cell for index, cell in enumerate(cells) if index not in column_indexes.values()
        ]
        hint = format_suggestion(missing_column, unmatched_cells) or f"; {required_hint}"
        raise CsvRowError(
            self._source_name, line, f"the header has no column {missing_column!r}{hint}"
        )

    def _find_column_indexes(self, cells: list[str]) -> dict[str, int]:
        names = [normalize_name(cell) for cell in cells]
        column_indexes = {}
        for column, aliases in self._columns.items():
            for name in map(normalize_name, (column, *aliases)):
                if name in names:
                    column_indexes[column] = names.index(name)
                    break
        return column_indexes

    def _check_duplicate_columns(self, cells: list[str], column_indexes: dict[str, int]) -> None:
        names = [normalize_name(cell) for cell in cells]
        for index in column_indexes.values():
            if names.count(names[index]) > 1:
                error_message = f"the header has two columns named {cells[index]!r}; remove one"
                raise CsvRowError(self._source_name, self._line_number, error_message)


def _split_cells(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _is_blank(cells: list[str]) -> bool:
    return not any(cell.strip() for cell in cells)
