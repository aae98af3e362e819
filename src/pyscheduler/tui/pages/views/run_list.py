"""A scrollable list of a job's runs, newest first, that reads only the rows on screen."""

from math import inf

from pyscheduler.formatting.metrics import format_memory, format_precise_duration
from pyscheduler.formatting.times import format_time_of_day
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.history_queries import read_adjacent_runs
from pyscheduler.text import sanitize_text
from pyscheduler.tui.pages.views.layout import render_list_row, render_table
from pyscheduler.tui.rendering.glyphs import format_state, get_state_indicator
from pyscheduler.tui.rendering.lines import Line, Span
from pyscheduler.tui.state import UiState

_MAX_STEP = 1000  # a longer move goes to the end of the list
_MIN_FULL_WIDTH = 70


class RunList:
    def __init__(self, ui_state: UiState, job: str, selected_run: Run | None) -> None:
        self._ui_state, self._job = ui_state, job
        self.selected_run = selected_run or ui_state.monitor.forecaster.snapshot.find_latest_run(
            job
        )
        self._selected_row = _MAX_STEP
        self.visible_runs: list[Run] = []

    def move_by(self, delta: int) -> None:
        """Select the run that is `delta` runs older."""
        if not (run := self.selected_run):
            return
        if abs(delta) > _MAX_STEP:
            runs = self._read_runs((-inf if delta > 0 else inf, 0), 1, forward=delta > 0)
        else:
            runs = self._read_runs((run.started, run.id), abs(delta), forward=delta < 0)
        self.selected_run = runs[-1] if runs else run
        self._selected_row = max(self._selected_row + delta, 0)

    def render_lines(self, width: int, height: int) -> list[Line]:
        self._load_visible_runs(max(height - 1, 1))
        columns = {"STARTED": self._render_start, "STATE": _render_state}
        columns[">DURATION"] = self._render_duration
        if width >= _MIN_FULL_WIDTH:
            columns |= {">CPU": _render_cpu, ">MEMORY": _render_memory, "NOTES": _render_notes}
        rows = [[render(run) for render in columns.values()] for run in self.visible_runs]
        return [
            render_list_row(line, width, is_selected=index == self._selected_row)
            for index, line in enumerate(render_table(list(columns), rows), -1)
        ]

    def _load_visible_runs(self, count: int) -> None:
        snapshot, run = self._ui_state.monitor.forecaster.snapshot, self.selected_run
        run = (run and snapshot.find_run_by_id(self._job, run.id)) or snapshot.find_latest_run(
            self._job
        )
        self.selected_run, self.visible_runs = run, []
        if run:
            newer = self._read_runs((run.started, run.id), count - 1, forward=True)
            older = self._read_runs((run.started, run.id), count - 1, forward=False)
            row = min(max(self._selected_row, count - 1 - len(older)), len(newer))
            self._selected_row = row
            self.visible_runs = [*reversed(newer[:row]), run, *older][:count]

    def _read_runs(self, cursor: tuple[float, int], count: int, *, forward: bool) -> list[Run]:
        snapshot = self._ui_state.monitor.forecaster.snapshot
        return read_adjacent_runs(snapshot, self._job, cursor, count, forward=forward)

    def _render_start(self, run: Run) -> Span:
        time_formatter = self._ui_state.time_formatter
        start = time_formatter.to_local_datetime(run.started)
        return f"{start:%a} {start.day:>2} {start:%b} {format_time_of_day(start)}", "text"

    def _render_duration(self, run: Run) -> Span:
        if run.finished is None:
            return f"{self._ui_state.time_formatter.format_time_since(run.started)}+", "running"
        if run.has_unknown_end or run.is_manual_mark:
            return "", "text"
        return format_precise_duration(run.finished - run.started), "text"


def _render_state(run: Run) -> Span:
    glyph, role = get_state_indicator(run.state)
    return f"{glyph} {format_state(run.state)}", role


def _render_cpu(run: Run) -> Span:
    return "" if run.cpu_seconds is None else format_precise_duration(run.cpu_seconds), "muted"


def _render_memory(run: Run) -> Span:
    return "" if run.peak_memory is None else format_memory(run.peak_memory), "muted"


def _render_notes(run: Run) -> Span:
    notes = [
        run.reason or (f"exit {run.exit_code}" if run.exit_code else ""),
        f"attempt {run.attempt}" if (run.attempt or 1) > 1 else "",
    ]
    return sanitize_text("; ".join(filter(None, notes))), "muted"
