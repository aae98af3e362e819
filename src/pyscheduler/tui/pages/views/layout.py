"""Tables and titled panes that the views share."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    add_role,
    get_line_width,
    pad_line,
    pad_to_height,
)
from pyscheduler.tui.rendering.panels import (
    PANEL_MARGIN_WIDTH,
    has_borders,
    render_panel,
    render_rule,
)
from pyscheduler.tui.state import UiState

_COLUMN_GAP: Span = ("  ", "text")


class PaneStyle:
    """Panes with a border on a large screen, and with only a titled rule on a small one."""

    def __init__(self, ui_state: UiState) -> None:
        self.has_borders = has_borders(ui_state.width, ui_state.screen_height)
        self.margin_width = PANEL_MARGIN_WIDTH if self.has_borders else 2
        self.margin_height = 2 if self.has_borders else 1

    def render_pane(
        self, title: str, lines: Sequence[Line], size: tuple[int, int], notes: Line | None = None
    ) -> list[Line]:
        """Render `lines` in a pane of `size`, a width and a height that include the margins."""
        (width, height), title_line = size, [(title, "heading")]
        if self.has_borders:
            return render_panel(title_line, lines, width, height, notes)
        body = [
            pad_line([(" ", "text"), *line], width) for line in pad_to_height(lines, height - 1)
        ]
        return [render_rule(width, title_line, notes or []), *body]


def render_table(titles: Sequence[str], rows: Sequence[Sequence[Span]]) -> list[Line]:
    """Render a header and `rows` in aligned columns. A title that starts with `>` aligns right."""
    all_rows = [[(title.lstrip(">"), "muted") for title in titles], *rows]
    widths = [
        max(get_line_width([cell]) for cell in cells) for cells in zip(*all_rows, strict=True)
    ]
    lines = []
    for row in all_rows:
        line: Line = []
        for title, width, cell in zip(titles, widths, row, strict=True):
            padding = " " * (width - get_line_width([cell])), "text"
            line += [padding, cell] if title.startswith(">") else [cell, padding]
            line.append(_COLUMN_GAP)
        lines.append(line[:-2] if not titles[-1].startswith(">") else line[:-1])
    return lines


def render_list_row(line: Line, width: int, *, is_selected: bool) -> Line:
    """Render `line` after a one-cell gutter, which holds the cursor if `is_selected`."""
    if is_selected:
        return [("▌", "accent row"), *add_role(pad_line(line, width - 1), "row")]
    return [(" ", "text"), *line]


def merge_spans(cells: Iterable[Span]) -> Line:
    """Join adjacent `cells` with the same role."""
    return [
        ("".join(text for text, _ in group), role)
        for role, group in groupby(cells, key=lambda cell: cell[1])
    ]


class ListCursor:
    """The selected index of a list, and the first index on screen."""

    def __init__(self) -> None:
        self.index = self.top_index = 0

    def move_by(self, delta: int, item_count: int) -> None:
        self.index = max(0, min(self.index + delta, item_count - 1))

    def get_visible_indexes(self, item_count: int, height: int) -> range:
        self.move_by(0, item_count)
        height = max(height, 1)
        top_index = min(max(self.top_index, self.index + 1 - height), self.index)
        self.top_index = max(0, min(top_index, item_count - height))
        return range(self.top_index, min(self.top_index + height, item_count))
