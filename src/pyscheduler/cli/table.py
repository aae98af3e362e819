"""Streaming tables. Rich's `Table` holds every row in memory before it prints the first."""

import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, chain
from operator import add

from rich.cells import cell_len, chop_cells

from pyscheduler.cli.output import (
    BATCH_SIZE,
    apply_style,
    print_line,
    supports_colour,
    write_stdout,
)
from pyscheduler.text import sanitize_text

type Cell = tuple[str, str]  # text, style
type Row = Sequence[Cell]

_GAP = "  "
_MIN_NOTES_WIDTH = 20
_MAX_CACHED_CELLS = 10_000


class Table:
    """A text table. On a terminal the last column wraps; in a pipe each row is one line.

    A title that starts with `>` right-aligns its column. With `by_day`, the first column is a date,
    which a terminal shows as a heading above its rows.
    """

    def __init__(self, *titles: str, by_day: bool = False) -> None:
        self._is_terminal = sys.stdout.isatty()
        self._has_colour = supports_colour(sys.stdout)
        self._screen_width = shutil.get_terminal_size().columns
        self._first_column = 1 if by_day and self._is_terminal else 0
        self._header: Row = [(title.lstrip(">"), "dim") for title in titles]
        self._is_right_aligned = [title.startswith(">") for title in titles]
        self._widths = [0] * (len(titles) - 1)
        self._cell_caches: list[dict[Cell, str]] = [{} for _ in self._widths]
        self._current_day = ""

    def print_rows(self, rows: Iterable[Row]) -> None:
        """Print the header and `rows` in batches. A later batch may widen the columns."""
        for batch in batched(chain([self._header], rows), BATCH_SIZE, strict=False):
            *columns, notes = zip(*batch, strict=True)
            padded = [
                self._pad_column(index, cells)
                for index, cells in enumerate(columns)
                if index >= self._first_column
            ]
            prefixes = map("".join, zip(*padded, strict=True))
            lines: Iterable[str]
            if self._is_terminal:
                lines = chain.from_iterable(
                    map(self._iter_terminal_lines, batch, prefixes, strict=True)
                )
            else:
                texts = {cell: sanitize_text(cell[0]) for cell in set(notes)}
                suffixes = map(texts.__getitem__, notes)
                lines = map(str.rstrip, map(add, prefixes, suffixes, strict=True))
            write_stdout("\n".join(lines) + "\n")

    def _pad_column(self, column: int, cells: Sequence[Cell]) -> Iterator[str]:
        """Return `cells` padded and styled. Cells repeat often, so the results are cached."""
        cache, width = self._cell_caches[column], self._widths[column]
        texts = {cell: sanitize_text(cell[0]) for cell in set(cells).difference(cache)}
        max_width = max(map(_measure_width, texts.values()), default=0)
        if max_width > width or len(cache) > _MAX_CACHED_CELLS:
            self._widths[column] = width = max(width, max_width)
            cache.clear()
            texts = {cell: sanitize_text(cell[0]) for cell in set(cells)}
        for cell, text in texts.items():
            padding, text = " " * (width - _measure_width(text)), self._apply_style(text, cell[1])
            aligned = padding + text if self._is_right_aligned[column] else text + padding
            cache[cell] = aligned + _GAP
        return map(cache.__getitem__, cells)

    def _iter_terminal_lines(self, row: Row, prefix: str) -> Iterator[str]:
        """Yield the lines of `row`. `prefix` holds every column but the last, already padded."""
        line = _GAP * self._first_column + prefix
        if self._first_column and row != self._header and row[0][0] != self._current_day:
            self._current_day = row[0][0]
            yield self._apply_style(self._current_day, "bold")
        notes, style = sanitize_text(row[-1][0]), row[-1][1]
        if not notes:
            yield line.rstrip()
            return
        indent = sum(self._widths[self._first_column :]) + len(_GAP) * len(self._widths)
        if self._screen_width - indent < min(_MIN_NOTES_WIDTH, _measure_width(notes)):
            yield line.rstrip()
            if self._first_column and row == self._header:
                return
            indent = 3 * len(_GAP)
            line = " " * indent
        for part in _wrap_text(notes, max(self._screen_width - indent, 2)):
            yield line + self._apply_style(part, style)
            line = " " * indent

    def _apply_style(self, text: str, style: str) -> str:
        return apply_style(text, style) if self._has_colour else text


def print_wrapped(text: str, style: str = "", indent: str = "") -> None:
    """Print `text`, wrapped with a two-column hanging indent if stdout is a terminal."""
    text = sanitize_text(text)
    width = max(shutil.get_terminal_size().columns - len(indent) - len(_GAP), 2)
    fits = not sys.stdout.isatty() or _measure_width(text) <= width + len(_GAP)
    for index, part in enumerate([text] if fits else _wrap_text(text, width)):
        print_line(indent + (_GAP if index else "") + part, style)


def _measure_width(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _wrap_text(text: str, width: int) -> Iterator[str]:
    """Wrap `text` to `width`, breaking at semicolons, else at spaces, else within a word."""
    if _measure_width(text) <= width:
        yield text
        return
    line = ""
    for clause in text.replace("; ", ";\n").splitlines():
        words = [clause] if _measure_width(clause) <= width else clause.split()
        for word in chain.from_iterable(chop_cells(word, width) for word in words):
            if line and _measure_width(line) + 1 + _measure_width(word) > width:
                yield line
                line = ""
            line = f"{line} {word}" if line else word
    yield line
