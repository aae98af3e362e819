"""Timeline navigation: updates the view state and renders nothing."""

from collections.abc import Sequence
from math import inf

from msgspec.structs import replace

from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.timeutils.durations import HOUR
from pyscheduler.tui.state import UiState
from pyscheduler.tui.timeline import entry_lookup, fitting
from pyscheduler.tui.timeline.aggregates import Load
from pyscheduler.tui.timeline.cells import Grid
from pyscheduler.tui.timeline.groups import Grouping
from pyscheduler.tui.timeline.lane_cache import LaneCache
from pyscheduler.tui.timeline.layout import Layout, compute_layout
from pyscheduler.tui.timeline.row_list import RowList
from pyscheduler.tui.timeline.rows import Row, RowOrder
from pyscheduler.tui.timeline.view_state import (
    Selection,
    Trail,
    TrailStep,
    ViewState,
    compute_top_index,
)
from pyscheduler.tui.timeline.viewport import Viewport


class Navigator:
    layout: Layout

    def __init__(self, ui_state: UiState, job: str = "") -> None:
        self._ui_state = ui_state
        self.view = ViewState(selection=Selection(job))
        self.trail: Trail = ()
        self.order: RowOrder = "dependency"
        self.selected_grouping: Grouping | None = None
        self.marked_jobs: dict[str, None] = {}  # the selection that actions apply to
        self.row_list = RowList()
        self._lane_cache = LaneCache(ui_state.monitor)
        self._synced_view: ViewState | None = None
        self._last_problem_key: str | None = None
        self._problem_selection_job: str | None = None
        self._fitted_viewport: Viewport | None = None
        self.has_default_viewport = True  # until the first input

    @property
    def grid(self) -> Grid:
        time_formatter = self._ui_state.time_formatter
        return self.view.viewport.build_grid(
            time_formatter.now, self.layout.cell_count, time_formatter.zone
        )

    @property
    def grouping(self) -> Grouping:
        has_prefixes = any(
            source.prefix for source in self._ui_state.monitor.config.sources.values()
        )
        return self.selected_grouping or ("source" if has_prefixes else "none")

    @property
    def row(self) -> Row | None:
        index = self.row_list.index_by_key.get(self.view.selection.job)
        return None if index is None else self.row_list.rows[index]

    @property
    def job(self) -> str | None:
        """The selected job; None if the selected row is a group with no job of its own."""
        return (row.job or None) if (row := self.row) else None

    @property
    def visible_rows(self) -> list[Row]:
        return self.row_list.rows[self.view.top : self.view.top + self.layout.chart_height]

    @property
    def entry(self) -> Entry | None:
        """The selected entry."""
        monitor, selection = self._ui_state.monitor, self.view.selection
        if self.job is None:
            return None
        if selection.ref and (
            entry := entry_lookup.find_current_entry(monitor.forecaster, selection.ref)
        ):
            return entry
        if selection.anchor_time is not None:
            return entry_lookup.find_nearest_entry(
                monitor.forecaster, selection.job, selection.anchor_time
            )
        return entry_lookup.select_default_entry(
            monitor.forecaster, monitor.get_status(selection.job), self.grid.end
        )

    @property
    def lane_cache(self) -> LaneCache:
        """The current monitor's cache. A new config or store file replaces the monitor."""
        if self._lane_cache.monitor is not self._ui_state.monitor:
            self._lane_cache = LaneCache(self._ui_state.monitor)
        return self._lane_cache

    def get_visible_lanes(self) -> list[bytes]:
        """Return the cells of each visible row."""
        rows, grid, lane_cache = self.visible_rows, self.grid, self.lane_cache
        groups = [row.group for row in rows if row.group and self.row_list.is_folded(row.group)]
        group_lanes = zip(groups, lane_cache.get_group_lanes(groups, grid), strict=True)
        cells = {group.key: bytes(lane.values) for group, lane in group_lanes}
        job_names = [row.job for row in rows if row.job and row.job not in cells]
        cells |= {lane.job_name: lane.cells for lane in lane_cache.get_lanes(job_names, grid)}
        return [cells.get(row.key) or bytes(grid.cell_count) for row in rows]

    @property
    def action_jobs(self) -> Sequence[str]:
        """The jobs that an action applies to: the marked ones, or else the selected row's."""
        if self.marked_jobs or not (row := self.row):
            return list(self.marked_jobs)
        return [row.job] if row.job else _get_job_names(row)

    def find_action_entry(self, job: str) -> Entry | None:
        """Return the selected entry or, for one of several jobs, the one behind its state."""
        if job == self.job and not self.marked_jobs:
            return self.entry
        monitor = self._ui_state.monitor
        return entry_lookup.select_default_entry(monitor.forecaster, monitor.get_status(job), inf)

    def get_load(self) -> Load:
        return self.lane_cache.get_load(self.row_list.job_names, self.grid)

    def sync_view(self) -> None:
        """Update the view for the current jobs, filter and screen size."""
        ui_state, row_list, key = self._ui_state, self.row_list, self.view.selection.job
        monitor = ui_state.monitor
        ui_state.selected_problem_key = (
            self._last_problem_key if key == self._problem_selection_job else None
        )
        rows, previous_index = row_list.rows, row_list.index_by_key.get(key)
        arrangement = self.grouping, self.order
        row_list.update_rows(monitor, arrangement, self.view.query, self.view.revealed)
        if key not in row_list.index_by_key:
            row_list.set_folded(row_list.tree.iter_ancestors(key), False)
        self.layout = compute_layout(
            ui_state.width,
            ui_state.page_height,
            ui_state.screen_height,
            row_list.max_name_width,
            len(row_list.rows),
            bool(monitor.config.jobs),
        )
        if self.has_default_viewport:
            self._set_fitted_viewport(
                fitting.compute_opening_viewport(
                    monitor, row_list.job_names, self.layout.cell_count
                )
            )
        if not row_list.rows:
            return
        if key not in row_list.index_by_key:
            row = row_list.rows[min(previous_index or 0, len(row_list.rows) - 1)]
            if not key and row.group and not row_list.is_folded(row.group):
                row = row.group.rows[0]  # open on a job, not on the heading of its source
            self.select_job(key := row.key)
        index, top = row_list.index_by_key[key], self.view.top
        has_new_rows = row_list.rows is not rows
        if has_new_rows and previous_index is not None and self.view == self._synced_view:
            top += index - previous_index  # rows changed without input: keep the cursor's line
        self._update_view(
            top=compute_top_index(index, top, self.layout.chart_height, len(row_list.rows))
        )
        self._synced_view = self.view

    def move_selection(self, delta: int) -> None:
        if row := self.row:
            rows, index = self.row_list.rows, self.row_list.index_by_key[row.key]
            self.select_job(rows[max(0, min(index + delta, len(rows) - 1))].key)
            if abs(delta) > 1:
                self._update_view(top=self.view.top + delta)

    def toggle_fold(self) -> bool:
        """Fold or unfold the selected row's group. Return False if it has none."""
        row, row_list = self.row, self.row_list
        if group := row and (row.group or row_list.tree.parents.get(row.key)):
            self.select_job(group.key)
            row_list.set_folded([group], not row_list.is_folded(group))
        return bool(group)

    def toggle_all_folds(self) -> bool:
        """Fold every group, or unfold them if all are folded. Return False if there are none."""
        row_list, tree = self.row_list, self.row_list.tree
        should_fold = any(row.group and not row_list.is_folded(row.group) for row in tree.rows)
        for group in tree.iter_ancestors(self.view.selection.job):
            self.select_job(group.key)
        row_list.set_folded(tree.groups.values(), should_fold)
        return bool(tree.groups)

    def is_marked(self, row: Row) -> bool:
        marked_jobs = self.marked_jobs
        return bool(marked_jobs) and all(name in marked_jobs for name in _get_job_names(row))

    def toggle_mark(self) -> None:
        """Add the selected row's jobs to `marked_jobs`, or remove them."""
        if (row := self.row) and self.is_marked(row):
            for name in _get_job_names(row):
                del self.marked_jobs[name]
        elif row:
            self.marked_jobs |= dict.fromkeys(_get_job_names(row))

    def select_job(self, job: str) -> None:
        if job != self.view.selection.job:
            self._update_view(selection=Selection(job, anchor_time=self.view.selection.anchor_time))

    def show_entry(self, entry: Entry) -> None:
        """Select `entry` and scroll to it, even if the filter excludes its job."""
        view, grid, now = self.view, self.grid, self._ui_state.monitor.now
        viewport = view.viewport
        if not (entry.start < grid.start and grid.get_cell_time(2) < min(entry.finish, now)):
            viewport = viewport.reveal_time(entry.start, grid)
        self._update_view(viewport=viewport)
        self.pin_entry(entry)
        self._reveal_job(entry.job)

    def pin_entry(self, entry: Entry) -> None:
        self._update_view(selection=Selection(entry.job, entry.ref, entry.start))

    def unpin_entry(self) -> None:
        """Revert to the selected job's default entry."""
        self._update_view(selection=Selection(self.view.selection.job))

    def reset_fitted_viewport(self) -> bool:
        """Return to the default viewport if the current one was fitted to a past pipeline."""
        viewport = self.view.viewport
        if is_fitted := viewport == self._fitted_viewport and not viewport.follows_now:
            self._update_view(viewport=Viewport(fitting.get_default_span(self.layout.cell_count)))
        return is_fitted

    def show_job(self, job: str) -> None:
        """Select `job` and scroll to its default entry."""
        self._update_view(selection=Selection(job))
        self._reveal_job(job)
        self.sync_view()
        if (entry := self.entry) and entry.state != "running":
            self._update_view(viewport=self.view.viewport.reveal_time(entry.start, self.grid))

    def drill_into(self, origin: Entry, arrow: str, target: Entry) -> None:
        previous_view = self.view
        self.show_entry(target)
        self.trail += (TrailStep(previous_view, origin.ref, arrow, target.ref),)

    def go_back(self) -> None:
        if self.trail:
            self.view, self.trail = self.trail[-1].previous_view, self.trail[:-1]
        elif self.view.query:
            self.set_filter("")
        else:
            self.marked_jobs = {}

    def pan_by(self, cells: int) -> None:
        viewport = self.view.viewport.pan_by(cells, self.grid)
        self._update_view(viewport=viewport)
        entry, grid = self.entry, self.grid
        if entry and entry.start < grid.end and entry.finish >= grid.start:
            self.pin_entry(entry)
        else:
            self._update_view(
                selection=Selection(self.view.selection.job, anchor_time=viewport.anchor)
            )

    def zoom_by(self, steps: int, anchor: float | None = None) -> None:
        view, grid = self.view, self.grid
        is_default_view = view.viewport.follows_now and view.selection.anchor_time is None
        if anchor is None and not is_default_view and (entry := self.entry):
            is_on_screen = 0 <= grid.get_cell_index(entry.start) < grid.cell_count
            is_now = view.viewport.follows_now and entry.state == "running"
            anchor = entry.start if is_on_screen and not is_now else None
        self._update_view(viewport=view.viewport.zoom_by(steps, anchor, grid))

    def go_to_time(self, instant: float | None) -> None:
        """Centre the viewport on `instant`. With None, follow the current time."""
        if self.view.viewport.span < HOUR:
            self.reset_fitted_viewport()
        viewport = self.view.viewport
        self._update_view(
            viewport=Viewport(viewport.span) if instant is None else viewport.centre_on(instant),
            selection=Selection(self.view.selection.job, anchor_time=instant),
        )

    def set_filter(self, query: str) -> None:
        if query != self.view.query:
            self._update_view(query=query, revealed=frozenset())
            self.sync_view()
        if query and (best_match := self.row_list.find_best_match()):
            self.select_job(best_match)

    def select_next_problem(self) -> bool:
        """Select the next problem's root entry, most severe first.

        Return False if there is none.
        """
        problems = self._ui_state.monitor.get_problems()
        if not problems:
            return False
        keys, last_key = [problem.key for problem in problems], self._last_problem_key
        next_index = keys.index(last_key) + 1 if last_key in keys else 0
        problem = problems[next_index % len(problems)]
        forecaster = self._ui_state.monitor.forecaster
        if entry := problem.entry and entry_lookup.find_current_entry(
            forecaster, problem.entry.ref
        ):
            self._set_fitted_viewport(
                fitting.fit_problem(forecaster, entry, self.view.viewport, self.layout.cell_count)
            )
            self.show_entry(entry)
        elif job := problem.root_job or next(iter(problem.affected_jobs), None):
            self.show_job(job)
        self._last_problem_key = problem.key
        self._problem_selection_job = self.view.selection.job
        return True

    def _reveal_job(self, job: str) -> None:
        if not self.row_list.has_job(job):
            self._update_view(revealed=self.view.revealed | {job})

    def _set_fitted_viewport(self, viewport: Viewport) -> None:
        if viewport != self.view.viewport:
            self._fitted_viewport = viewport
            self._update_view(viewport=viewport)

    def _update_view(self, **changes: object) -> None:
        self.view = replace(self.view, **changes)


def _get_job_names(row: Row) -> Sequence[str]:
    return row.group.job_names if row.group else [row.job]
