"""The critical path page: one run's upstreams, zoomed to fit, with the slack of each."""

from collections.abc import Callable
from math import inf

from rich.cells import cell_len

from pyscheduler.analysis.insights.critical_path import (
    MAX_PATH_NODES,
    PathEdge,
    PathNode,
    compute_critical_path,
    format_slack,
)
from pyscheduler.formatting.times import format_rounded_duration
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import NEVER_RUN_STATES, STUCK_STATES
from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.components.entry_details import build_entry_details
from pyscheduler.tui.components.entry_summary import get_via_chain, render_headline
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.pages.views.layout import (
    ListCursor,
    PaneStyle,
    merge_spans,
    render_list_row,
    render_table,
)
from pyscheduler.tui.rendering.glyphs import format_state, get_state_indicator
from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    indent_lines,
    join_parts,
    pad_line,
    truncate_middle,
    wrap_line,
)
from pyscheduler.tui.rendering.panels import render_labelled_lines
from pyscheduler.tui.state import UiState
from pyscheduler.tui.timeline.axis import build_axis
from pyscheduler.tui.timeline.cells import (
    CELL_STYLES,
    CellKind,
    Grid,
    compute_cell_ranges,
    rasterize_ranges,
)
from pyscheduler.tui.timeline.entry_lookup import find_current_entry
from pyscheduler.tui.timeline.viewport import Viewport

_SLACK_WIDTH = 7
_MAX_ROW_PITCH = 3
_MIN_DETAIL_HEIGHT = 6
_MAX_DEADLINE_DISTANCE_RATIO = 1.0  # to the path's span; a later deadline is off screen
_DEADLINE_KINDS = {"on_track": CellKind.DEADLINE, "at_risk": CellKind.DEADLINE_AT_RISK}
_LEGEND: Line = [("◆", "accent"), (" no slack  ", "muted"), ("╌", "muted"), (" slack", "muted")]


class CriticalPathPage(Page):
    def __init__(
        self, ui_state: UiState, target: Entry, on_select: Callable[[Entry], None]
    ) -> None:
        super().__init__(ui_state)
        self._target, self._on_select = target, on_select
        self._forecaster = ui_state.monitor.forecaster
        self._nodes = compute_critical_path(self._forecaster, target)
        self._cursor = ListCursor()
        self._cursor.index = len(self._nodes) - 1
        self._first_row_y, self._row_pitch = 0, 1

    def render_lines(self) -> list[Line]:
        self._refresh_nodes()
        ui_state, style, nodes = self.ui_state, PaneStyle(self.ui_state), self._nodes
        width = ui_state.width - style.margin_width
        lines = indent_lines(self._render_summary(ui_state.width - 2))
        self._first_row_y = len(lines) + 2
        details = self._render_details(nodes[self._cursor.index], width)
        detail_height = max(_MIN_DETAIL_HEIGHT, 4 + max(len(node.parents) for node in nodes))
        detail_height = min(detail_height + style.margin_height, ui_state.page_height * 2 // 5)
        free_height = ui_state.page_height - len(lines)
        row_count = free_height - detail_height - style.margin_height - 1
        self._row_pitch = max(min(row_count // len(nodes), _MAX_ROW_PITCH), 1)
        chart = self._render_chart(width, row_count)
        chart_height = len(chart) + style.margin_height
        lines += style.render_pane("critical path", chart, (ui_state.width, chart_height), _LEGEND)
        free_height -= chart_height
        # A pane of its own, so that moving the cursor does not redraw it.
        target_height = free_height - detail_height
        target_height *= target_height > _MIN_DETAIL_HEIGHT
        detail_size = ui_state.width, free_height - target_height
        if len(details) > (max_lines := detail_size[1] - style.margin_height) > 1:
            more_text = f"and {len(details) - max_lines + 1} more, with no less slack"
            details[max_lines - 1 :] = [[(more_text, "muted")]]
        lines += style.render_pane("details", details, detail_size)
        if target_height:
            target_lines = self._render_target_details(width, target_height - style.margin_height)
            title = sanitize_text(self._target.job)
            lines += style.render_pane(title, target_lines, (ui_state.width, target_height))
        return lines

    def get_hints(self) -> list[tuple[str, str]]:
        return [
            ("esc", "back"),
            ("↑↓", "select"),
            ("enter", "log"),
            ("v", "show on the timeline"),
            ("i", "history"),
        ]

    def scroll_by(self, delta: int) -> None:
        self._cursor.move_by(delta, len(self._nodes))

    def handle_click(self, x: int, y: int, count: int) -> None:
        index = self._cursor.top_index + (y - self._first_row_y) // self._row_pitch
        if y >= self._first_row_y and index < len(self._nodes):
            self._cursor.index = index
            if count > 1:
                self._open_log()

    @bind_key("enter", "Run details and log")
    def _handle_enter(self) -> None:
        self._open_log()

    @bind_key("v", "Show the selected run on the timeline")
    def _show_on_timeline(self) -> None:
        self.go_back()
        self._on_select(self._selected_entry)

    @bind_key("i", "The selected job's history")
    def _open_history(self) -> None:
        from pyscheduler.tui.pages.views.history import HistoryPage

        entry = self._selected_entry
        self.ui_state.pages.append(HistoryPage(self.ui_state, entry.job, entry.run))

    @property
    def _selected_entry(self) -> Entry:
        return self._nodes[self._cursor.index].entry

    def _open_log(self) -> None:
        from pyscheduler.tui.pages.run_detail import RunDetailPage

        entry = self._selected_entry
        self.ui_state.pages.append(RunDetailPage(self.ui_state, entry.job, entry))

    def _refresh_nodes(self) -> None:
        if (forecaster := self.ui_state.monitor.forecaster) is self._forecaster:
            return
        selected_job, self._forecaster = self._selected_entry.job, forecaster
        self._target = find_current_entry(forecaster, self._target.ref) or self._target
        self._nodes = compute_critical_path(forecaster, self._target)
        jobs = [node.entry.job for node in self._nodes]
        self.scroll_by(0)
        if selected_job != jobs[self._cursor.index] and selected_job in jobs:
            self._cursor.index = jobs.index(selected_job)

    def _render_summary(self, width: int) -> list[Line]:
        target, nodes = self._target, self._nodes
        headline = render_headline(
            self._forecaster, target.job, target, self.ui_state.time_formatter
        )
        names = [sanitize_text(node.entry.job) for node in nodes[:-1] if node.is_critical]
        chain: Line = [("No upstream decides its start: each has slack.", "text")]
        if names:
            chain = [("No slack: ", "text"), (", ".join(names), "accent")]
        elif any(edge.entry is None for edge in nodes[-1].parents):
            chain = [("It waits for an upstream that has no expected run.", "warning")]
        if len(nodes) == MAX_PATH_NODES:
            chain = join_parts([[(f"The {len(nodes)} runs with the least slack", "muted")], chain])
        return [*wrap_line(headline, width, 2), *wrap_line(chain, width, 2)]

    def _render_chart(self, width: int, row_count: int) -> list[Line]:
        time_formatter, cursor = self.ui_state.time_formatter, self._cursor
        max_name_width = max(cell_len(node.entry.job) for node in self._nodes)
        name_width = max(min(max_name_width, width // 3), 6)
        header = f"     {'JOB':<{name_width}} {'SLACK':>{_SLACK_WIDTH}}  "
        grid = self._build_grid(max(width - len(header), 1))
        now_cell = grid.get_cell_index(time_formatter.now)
        lines = [[(header, "muted"), *build_axis(grid, time_formatter.zone, now_cell, 1).lines[0]]]
        background: list[Span] = [
            ("│", "now") if cell == now_cell else (" ", "text") for cell in range(grid.cell_count)
        ]
        for index in cursor.get_visible_indexes(len(self._nodes), row_count):
            node = self._nodes[index]
            name = truncate_middle(sanitize_text(node.entry.job), name_width)
            is_target = node is self._nodes[-1]
            slack_text = "" if is_target else format_slack(node.slack)
            role = "title" if is_target else "accent" if node.is_critical else "muted"
            row: Line = [
                ("◆ " if node.is_critical and not is_target else "  ", "accent"),
                get_state_indicator(node.entry.state),
                *pad_line([(f" {name}", role)], name_width + 2),
                (f"{slack_text:>{_SLACK_WIDTH}}  ", role),
                *self._render_lane(node, grid, background),
            ]
            lines.append(render_list_row(row, width, is_selected=index == cursor.index))
            lines += [[(" " * len(header), "text"), *merge_spans(background)]] * (
                self._row_pitch - 1
            )
        return lines

    def _build_grid(self, cell_count: int) -> Grid:
        entries = [node.entry for node in self._nodes]
        start, end = min(entry.start for entry in entries), max(entry.finish for entry in entries)
        status = self._forecaster.analyzer.get_deadline_status(self._target)
        if status and status.deadline - end < _MAX_DEADLINE_DISTANCE_RATIO * (end - start):
            end = max(end, status.deadline)
        span = (end - start) * cell_count / max(cell_count - 2, 1)
        time_formatter = self.ui_state.time_formatter
        viewport = Viewport(int(span) + 1, start, 0)
        return viewport.build_grid(time_formatter.now, cell_count, time_formatter.zone)

    def _render_lane(self, node: PathNode, grid: Grid, background: list[Span]) -> Line:
        entry, analyzer = node.entry, self._forecaster.analyzer
        ranges = compute_cell_ranges(entry, grid, self._forecaster.now)
        if status := analyzer.get_deadline_status(entry):
            kind = _DEADLINE_KINDS.get(status.state, CellKind.DEADLINE_MISSED)
            ranges.append((kind, grid.get_cell_span(status.deadline, status.deadline)))
        has_slack = 0 < node.slack < inf
        slack_cells = (
            grid.get_cell_span(entry.finish, entry.finish + node.slack) if has_slack else ()
        )
        cells = list(background)
        for cell, value in enumerate(rasterize_ranges(ranges, grid.cell_count)):
            if style := CELL_STYLES.get(CellKind(value)):
                is_marked = node.is_critical and value in (CellKind.SUCCESS, CellKind.GHOST)
                cells[cell] = style.glyph, "accent" if is_marked else style.role
            elif cell in slack_cells:
                cells[cell] = "╌", "muted"
        return merge_spans(cells)

    def _render_details(self, node: PathNode, width: int) -> list[Line]:
        entry, forecaster = node.entry, self._forecaster
        lines: list[Line] = []
        if node is not self._nodes[-1]:
            headline = render_headline(forecaster, entry.job, entry, self.ui_state.time_formatter)
            lines += wrap_line(headline, width, 2)
            lines += wrap_line([(sanitize_text(self._describe_slack(node)), "text")], width, 2)
        if not node.parents:
            return lines
        name, count_text = sanitize_text(entry.job), format_count(len(node.parents), "upstream")
        is_any = forecaster.config.get_job(entry.job).trigger == "any" and len(node.parents) > 1
        heading = f"{name} waits for {'one of ' * is_any}{count_text}:"
        rows = [self._render_parent(edge) for edge in node.parents]
        return [*lines, [(heading, "text")], *render_table([""] * 4, rows)[1:]]

    def _render_target_details(self, width: int, height: int) -> list[Line]:
        entry, forecaster = self._target, self._forecaster
        chain, time_formatter = get_via_chain(forecaster, entry), self.ui_state.time_formatter
        details = build_entry_details(forecaster, entry.job, entry, chain, time_formatter)
        return render_labelled_lines(details, width, height)

    def _describe_slack(self, node: PathNode) -> str:
        target_name = self._target.job
        if node.slack == inf:
            return f"Its finish does not affect {target_name}."
        if node.is_critical:
            return f"Any delay of it delays {target_name}."
        slack_text = format_rounded_duration(node.slack)
        verb = "could have ended" if node.entry.state == "success" else "can end"
        return f"It {verb} {slack_text} later without delaying {target_name}."

    def _render_parent(self, edge: PathEdge) -> list[Span]:
        entry, time_formatter = edge.entry, self.ui_state.time_formatter
        if entry is None:
            status_text = "has no expected run"
        elif entry.state in STUCK_STATES | NEVER_RUN_STATES:
            status_text = format_state(entry.state)
        else:
            verb = "ended " if entry.run and entry.run.finished else "ends ~"
            status_text = verb + time_formatter.format_time(entry.finish)
        effect: Span = "decides the start", "accent"
        if edge.slack:
            effect = f"{format_slack(edge.slack)} early" if edge.slack < inf else "", "muted"
        name = truncate_middle(sanitize_text(edge.job), self.ui_state.width // 2 - 6)
        indicator = get_state_indicator(entry.state if entry else "not reporting")
        return [indicator, (name, "text"), (status_text, "text"), effect]
