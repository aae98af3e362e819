"""Incremental reading of a run's log as sanitized lines."""

from codecs import getincrementaldecoder
from collections.abc import Callable

from pyscheduler.formatting.log_lines import apply_carriage_returns, clean_log_line

READ_CHUNK_BYTES = 256 * 1024
_MAX_BUFFER_BYTES = 32 * 2**20
_MAX_LINE_LENGTH = 1000  # longer lines are split


class LogBuffer:
    """The lines of a log. Past `_MAX_BUFFER_BYTES`, a marker replaces the oldest."""

    def __init__(self, read_data: Callable[[], bytes]) -> None:
        """`read_data` returns the next part of the log, or nothing if there is no more for now."""
        self._read_data = read_data
        self._decode = getincrementaldecoder("utf-8")("replace").decode
        self._raw_lines = [""]  # the last line is incomplete
        self._buffered_size = 0
        self.dropped_line_count = 0
        self.has_more = False

    def read_next_chunk(self) -> None:
        data = self._read_data()
        self.has_more = len(data) >= READ_CHUNK_BYTES
        if not data:
            return
        lines = (self._raw_lines.pop() + self._decode(data)).split("\n")
        if max(map(len, lines)) > _MAX_LINE_LENGTH:
            lines = [segment for line in lines for segment in _split_long_line(line)]
        self._raw_lines += lines
        self._buffered_size += len(data)
        if self._buffered_size > _MAX_BUFFER_BYTES:
            line_count = len(self._raw_lines) // 4
            del self._raw_lines[:line_count]
            self.dropped_line_count += line_count
            self._raw_lines[0] = (
                f"[pysched: {self.dropped_line_count + 1:,} earlier lines are in `pysched logs`]"
            )
            self._buffered_size = sum(map(len, self._raw_lines)) + len(self._raw_lines)

    def __len__(self) -> int:
        return len(self._raw_lines) - (not self._raw_lines[-1])

    def __getitem__(self, index: int) -> str:
        return clean_log_line(self._raw_lines[index])

    def line_contains(self, index: int, query: str) -> bool:
        """Return whether the line at `index` contains the lower-case `query`, ignoring case."""
        raw_line = self._raw_lines[index]
        return (query in raw_line.lower() or "\x1b" in raw_line) and query in self[index].lower()


def _split_long_line(line: str) -> list[str]:
    if len(line) > _MAX_LINE_LENGTH:
        line = apply_carriage_returns(line) + ("\r" if line.endswith("\r") else "")
    return [
        line[offset : offset + _MAX_LINE_LENGTH] for offset in range(0, len(line), _MAX_LINE_LENGTH)
    ] or [""]
