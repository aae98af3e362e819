"""Lines of text, measured in terminal cells. A span's role names its style in the theme."""

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

type Span = tuple[str, str]  # (text, space-separated roles)
type Line = list[Span]

SEPARATOR: Span = (" · ", "faint")

_WORD_PATTERN = re.compile(r"[^ ]+ *| +")
_WORD_OR_PARENTHETICAL_PATTERN = re.compile(r"\([ -'*-~]{,36}\)[^ ]? *|[^ ]+ *| +")


def get_line_width(line: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in line)


def get_plain_text(line: Iterable[Span]) -> str:
    return "".join(text for text, _ in line)


def join_parts(parts: Iterable[Line], separator: Span = SEPARATOR) -> Line:
    return [span for part in parts if part for span in (separator, *part)][1:]


def truncate_line(line: Line, width: int) -> Line:
    """Truncate `line` to `width` cells, ending with an ellipsis if it was truncated."""
    if get_line_width(line) <= width:
        return line
    truncated: Line = []
    for text, role in line:
        if (span_width := cell_len(text)) >= width:
            return (
                [*truncated, (f"{set_cell_size(text, width - 1)}…", role)]
                if width > 0
                else truncated
            )
        truncated.append((text, role))
        width -= span_width
    return truncated


def pad_line(line: Line, width: int) -> Line:
    """Pad or truncate `line` to exactly `width` cells."""
    if (padding := width - get_line_width(line)) < 0:
        return truncate_line(line, width)
    return [*line, (" " * padding, "text")] if padding else line


def justify_line(left: Line, right: Line, width: int) -> Line:
    """Right-align `right` in `width` cells, and pad or truncate `left` to fill the remainder."""
    right = truncate_line(right, width)
    return [*pad_line(left, width - get_line_width(right)), *right]


def truncate_middle(text: str, width: int) -> str:
    """Truncate the middle of `text` to fit `width`, since related names often differ at the end."""
    if cell_len(text) <= width:
        return text
    if width < 6:
        return get_plain_text(truncate_line([(text, "")], width))
    head_width = (width - 1) // 2
    tail = set_cell_size(text[::-1], width - 1 - head_width)[::-1]
    return f"{set_cell_size(text, head_width)}…{tail}"


def wrap_line(line: Line, width: int, max_lines: int = 1000) -> list[Line]:
    """Wrap `line` at word boundaries into at most `max_lines` lines of `width` cells."""
    if get_line_width(line) <= width:
        return [line]
    width = max(width, 2)
    lines: list[Line] = [[]]
    available_width = width
    for text, role in line:
        for word in (_WORD_OR_PARENTHETICAL_PATTERN if width > 50 else _WORD_PATTERN).findall(text):
            for chunk in chop_cells(word, width) if cell_len(word.rstrip()) > width else [word]:
                if cell_len(chunk.rstrip()) > available_width and len(lines) < max_lines:
                    lines.append([])
                    available_width = width
                lines[-1].append((chunk, role))
                available_width -= cell_len(chunk)
    return [truncate_line(_strip_trailing_space(wrapped_line), width) for wrapped_line in lines]


def add_role(line: Line, role: str) -> Line:
    return [(text, f"{existing_roles} {role}") for text, existing_roles in line]


def indent_lines(lines: Iterable[Line], indent_width: int = 1) -> list[Line]:
    return [[(" " * indent_width, "text"), *line] for line in lines]


def pad_to_height(lines: Sequence[Line], height: int) -> list[Line]:
    return [*lines[: max(height, 0)], *([[]] * (height - len(lines)))]


def _strip_trailing_space(line: Line) -> Line:
    return [*line[:-1], (line[-1][0].rstrip(), line[-1][1])] if line else line
