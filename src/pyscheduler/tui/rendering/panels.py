"""Line layouts shared by several pages."""

from collections.abc import Mapping, Sequence

from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    get_line_width,
    join_parts,
    pad_line,
    pad_to_height,
    truncate_line,
    wrap_line,
)

PANEL_MARGIN_WIDTH = 4  # the side borders of a panel, and their padding

_LABEL_WIDTH = 12
_MIN_BORDERED_SIZE = 110, 34  # screen width and height


def has_borders(width: int, screen_height: int) -> bool:
    """Return whether the screen is large enough for `render_panel`; if not, use `render_rule`."""
    return width >= _MIN_BORDERED_SIZE[0] and screen_height >= _MIN_BORDERED_SIZE[1]


def render_panel(
    title: Line, lines: Sequence[Line], width: int, height: int, notes: Line | None = None
) -> list[Line]:
    """Render `lines` in a box of `width` by `height` cells, with `title` and `notes` at its top."""
    body = [
        [("│ ", "faint"), *pad_line(line, width - PANEL_MARGIN_WIDTH), (" │", "faint")]
        for line in pad_to_height(lines, height - 2)
    ]
    return [
        add_corners(render_rule(width - 2, title, notes or []), "╭╮"),
        *body,
        add_corners(render_rule(width - 2, [], []), "╰╯"),
    ]


def add_corners(rule: Line, corners: str) -> Line:
    return [(corners[0], "faint"), *rule, (corners[1], "faint")]


def join_panels(*panels: Sequence[Line]) -> list[Line]:
    """Place `panels` of equal height side by side."""
    return [[span for line in lines for span in line] for lines in zip(*panels, strict=True)]


def render_rule(
    width: int, left: Line, right: Line, pointer: tuple[int, Span] | None = None
) -> Line:
    """Render a horizontal rule with `left` and `right` at its ends, and `pointer` if it fits."""
    right = [(" ", "faint"), *truncate_line(right, width // 2), (" ─", "faint")] if right else []
    available_width = width - get_line_width(right) - 3
    left = [("─ ", "faint"), *truncate_line(left, available_width), (" ", "faint")] if left else []
    rule_width = width - get_line_width(left) - get_line_width(right)
    if (
        pointer
        and right
        and pointer[0] >= width - get_line_width(right) >= get_line_width(left + right)
    ):
        # `right` would hide it.
        return render_rule(width, join_parts([left[1:-1], right[1:-1]]), [], pointer)
    if pointer and 0 <= (pointer_offset := pointer[0] - get_line_width(left)) < rule_width:
        return [
            *left,
            ("─" * pointer_offset, "faint"),
            pointer[1],
            ("─" * (rule_width - pointer_offset - 1), "faint"),
            *right,
        ]
    return [*left, ("─" * rule_width, "faint"), *right]


def wrap_paragraphs(texts: Sequence[Line], width: int, height: int) -> list[list[Line]]:
    """Wrap `texts` into `height` lines: one line each, then free lines to the first that need them.

    `texts` are in priority order, so the last is dropped if the first would be truncated.
    """
    if len(texts) >= height > 3 and get_line_width(texts[0]) > width:
        texts = texts[: height - 1]
    free_lines = height - len(texts)
    result = []
    for text in texts[: max(height, 0)]:
        result.append(wrap_line(text, width, 1 + max(free_lines, 0)))
        free_lines -= len(result[-1]) - 1
    return result


def render_labelled_lines(details: Mapping[str, Line], width: int, height: int) -> list[Line]:
    texts = wrap_paragraphs(list(details.values()), width - _LABEL_WIDTH, height)
    return [
        [(f"{'' if number else label:<{_LABEL_WIDTH}}", "muted"), *line]
        for label, lines in zip(details, texts, strict=False)
        for number, line in enumerate(lines)
    ]
