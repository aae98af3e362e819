"""The timeline page: its content, key bindings and mouse handling."""

from collections.abc import Iterator

from msgspec.structs import replace

from pyscheduler.analysis.what_if_impact import get_current_or_next_ref
from pyscheduler.schedule.forecast.dependency_chain import find_via_entry, iter_downstream_entries
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.components import empty_state, entry_summary
from pyscheduler.tui.pages.action_bindings import ActionBindings
from pyscheduler.tui.pages.entry_list import EntryListItem, EntryListPage
from pyscheduler.tui.pages.view_bindings import ViewBindings
from pyscheduler.tui.rendering.lines import Line
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline import entry_lookup
from pyscheduler.tui.timeline.chart import render_chart
from pyscheduler.tui.timeline.detail_pane import render_detail_pane
from pyscheduler.tui.timeline.groups import GROUPINGS
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.tui.timeline.rows import ROW_ORDERS

_NO_GROUP_NOTICE = "The rows are not grouped; b groups them"


class TimelinePage(ViewBindings, ActionBindings):
    def __init__(self, ui_state: UiState, job: str = "") -> None:
        super().__init__(ui_state, Navigator(ui_state, job))

    def render_lines(self) -> list[Line]:
        ui_state, navigator = self.ui_state, self.navigator
        monitor, time_formatter = ui_state.monitor, ui_state.time_formatter
        if not monitor.job_names:
            return empty_state.render_empty_state(ui_state)
        entry = navigator.entry
        chain = entry_summary.get_via_chain(monitor.forecaster, entry)
        trail_entries = (
            entry_lookup.find_current_entry(monitor.forecaster, step.origin)
            for step in navigator.trail[-40:]
        )
        lines = render_chart(
            monitor, navigator, time_formatter, entry, [*filter(None, trail_entries), *chain]
        )
        return lines + render_detail_pane(monitor, navigator, time_formatter, entry, chain)

    def get_hints(self) -> list[tuple[str, str]]:
        navigator = self.navigator
        back_label = "back" if navigator.trail else "clear filter" if navigator.view.query else ""
        back_label = back_label or ("deselect" if navigator.marked_jobs else "")
        group = navigator.row and navigator.row.group
        fold_hint = ("f", "unfold" if group and navigator.row_list.is_folded(group) else "fold")
        problem_count = len(self.ui_state.monitor.get_problems())
        problems = [("!", format_count(problem_count, "cause"))] if problem_count else []
        return [
            *problems,
            *([fold_hint] if group else []),
            *([("enter", "log"), ("v", "upstream")] if self._is_single_job else []),
            *([("esc", back_label)] if back_label else []),
            *self._get_action_hints(),
            ("/", "filter"),
            ("i", "history"),
            ("space", "select"),
            ("u", "upcoming"),
            ("b", "group"),
            ("w", "what if"),
            ("c", "critical path"),
            ("W", "windows"),
            ("o", "handover"),
            ("+ -", "zoom"),
            ("←→", "bars"),
            ("d", "downstream"),
            ("t", "go to"),
            ("s", "sort"),
            ("^p", "palette"),
        ]

    @property
    def _is_single_job(self) -> bool:
        return self.navigator.job is not None and not self.navigator.marked_jobs

    @property
    def page_size(self) -> int:
        return self.navigator.layout.chart_height

    def scroll_by(self, delta: int) -> None:
        self.navigator.move_selection(delta)

    def go_back(self) -> None:
        self.navigator.go_back()

    def handle_click(self, x: int, y: int, count: int) -> None:
        navigator = self.navigator
        layout, grid = navigator.layout, navigator.grid
        if not 0 <= (index := y - layout.heading_height) < len(navigator.visible_rows):
            return
        row, cell = navigator.visible_rows[index], x - layout.label_width
        navigator.select_job(row.key)
        if (job := row.job) and 0 <= cell < grid.cell_count:
            forecaster = self.ui_state.monitor.forecaster
            if entry := entry_lookup.find_cell_entry(
                forecaster, job, grid.get_cell_time(cell), grid.get_cell_time(cell + 1)
            ):
                navigator.pin_entry(entry)
        if count > 1:
            self._open_run_detail()

    @bind_key("left h", "Previous bar of the job")
    def _select_previous_entry(self) -> None:
        self._select_adjacent_entry(forward=False)

    @bind_key("right l", "Next bar of the job")
    def _select_next_entry(self) -> None:
        self._select_adjacent_entry(forward=True)

    @bind_key("v", "Drill into via: the upstream run that sets this start")
    def _drill_into_via(self) -> None:
        if not (entry := self.navigator.entry):
            return
        forecaster = self.ui_state.monitor.forecaster
        blocker = entry.queue_wait and forecaster.find_entry(entry.queue_wait.behind)
        if via := blocker or find_via_entry(forecaster, entry):
            self.navigator.drill_into(entry, "←", via)
        elif entry.firing is not None:
            self.ui_state.notice = (
                f"{sanitize_text(entry.job)} is the root: its own schedule starts it"
            )
        else:
            self.ui_state.notice = (
                f"No upstream run set the start of this run of {sanitize_text(entry.job)}"
            )

    @bind_key("d", "Downstream: the runs that depend on this one")
    def _open_downstream_list(self) -> None:
        if not (origin := self.navigator.entry):
            return
        ui_state, name = self.ui_state, sanitize_text(origin.job)

        def iter_items() -> Iterator[EntryListItem]:
            forecaster = ui_state.monitor.forecaster
            entry = entry_lookup.find_current_entry(forecaster, origin.ref) or origin
            for depth, downstream_entry in iter_downstream_entries(forecaster, entry):
                yield depth - 1, downstream_entry

        if origin.job not in ui_state.monitor.config.graph.downstream:
            ui_state.notice = f"No job depends on {name}"
            return
        title = f"Downstream of {name}, {ui_state.time_formatter.format_time(origin.start)}"
        empty_message = (
            f"Nothing waits for this run. What depends on {name} waits for another of its runs."
        )
        ui_state.pages.append(
            EntryListPage(
                ui_state,
                title,
                empty_message,
                iter_items,
                lambda target: self.navigator.drill_into(origin, "→", target),
            )
        )

    @bind_key("enter", "Run details and log")
    def _handle_enter(self) -> None:
        self._open_run_detail()

    @bind_key("!", "Next problem: go to its root cause")
    def _select_next_problem(self) -> None:
        if not self.navigator.select_next_problem():
            is_complete = self.ui_state.monitor.status_cache.is_up_to_date
            self.ui_state.notice = "No problems" if is_complete else "No problems so far"

    @bind_key("w", "What if this run took longer, or failed")
    def _open_what_if(self) -> None:
        from pyscheduler.tui.pages.what_if import WhatIfPage

        navigator, forecaster = self.navigator, self.ui_state.monitor.forecaster
        if (job := navigator.job) is None:
            return
        entry = navigator.entry
        if not (entry and (entry.state in PENDING_STATES or entry.state == "running")):
            entry = forecaster.find_entry(get_current_or_next_ref(forecaster, job))
        if entry:
            navigator.show_entry(entry)
            self.ui_state.pages.append(WhatIfPage(self.ui_state, navigator, entry))

    @bind_key("o", "Handover note")
    def _open_handover(self) -> None:
        from pyscheduler.tui.pages.handover import HandoverPage

        self.ui_state.pages.append(HandoverPage(self.ui_state))

    @bind_key("u", "Upcoming starts")
    def _open_upcoming_list(self) -> None:
        ui_state, navigator = self.ui_state, self.navigator

        max_per_job = max(
            3, 60 // max(len(navigator.row_list.job_names), 1)
        )  # limits frequent jobs

        def iter_items() -> Iterator[EntryListItem]:
            cached_statuses = ui_state.monitor.status_cache.by_job
            statuses = [
                cached_statuses[name]
                for name in navigator.row_list.job_names
                if name in cached_statuses
            ]
            forecaster = ui_state.monitor.forecaster
            for entry in entry_lookup.iter_upcoming_entries(forecaster, statuses, max_per_job):
                yield 0, entry

        query = navigator.view.query
        filter_text = f" of /{sanitize_text(query)}" if query else ""
        title = f"Upcoming starts{filter_text}, up to {max_per_job} per job"
        ui_state.pages.append(
            EntryListPage(
                ui_state, title, "Nothing is scheduled to start.", iter_items, navigator.show_entry
            )
        )

    @bind_key("/", "Filter by name, tag, owner or state")
    def _prompt_for_filter(self) -> None:
        navigator, previous_view = self.navigator, self.navigator.view

        def restore_view() -> None:
            navigator.view = previous_view

        def apply_query(query: str) -> None:
            navigator.set_filter(query)
            if not (query and navigator.row_list.rows):
                navigator.view = replace(
                    navigator.view, selection=previous_view.selection, top=previous_view.top
                )

        hint = "name, tag, owner or state, such as: db failed"
        self.ui_state.prompt = Prompt("filter", hint, apply_query, apply_query, restore_view)

    @bind_key("space", "Select the row; r, x, p, m and a act on the selection")
    def _toggle_mark(self) -> None:
        self.navigator.toggle_mark()
        self.navigator.move_selection(1)

    @bind_key("b", "Group by source, DAG, tag or owner")
    def _cycle_grouping(self) -> None:
        grouping = GROUPINGS[(GROUPINGS.index(self.navigator.grouping) + 1) % len(GROUPINGS)]
        self.navigator.selected_grouping = grouping
        self.ui_state.notice = "Not grouped" if grouping == "none" else f"Grouped by {grouping}"

    @bind_key("f", "Fold or unfold the group")
    def _toggle_fold(self) -> None:
        if not self.navigator.toggle_fold():
            self.ui_state.notice = _NO_GROUP_NOTICE

    @bind_key("F", "Fold or unfold all groups")
    def _toggle_all_folds(self) -> None:
        if not self.navigator.toggle_all_folds():
            self.ui_state.notice = _NO_GROUP_NOTICE

    @bind_key("n", "Back to now")
    def _go_to_now(self) -> None:
        self.navigator.go_to_time(None)

    @bind_key("t", "Go to a time")
    def _prompt_for_time(self) -> None:
        def go_to_time(text: str) -> None:
            if text.strip():
                time_formatter = self.ui_state.time_formatter
                self.navigator.go_to_time(
                    parse_time_expression(text, time_formatter.now, time_formatter.zone)
                )

        hint = "18:30, yesterday 06:00, -2d or 2027-03-01"
        self.ui_state.prompt = Prompt("go to", hint, go_to_time)

    @bind_key("[", "Previous failure of the job")
    def _select_previous_failure(self) -> None:
        self._select_adjacent_failure(forward=False)

    @bind_key("]", "Next failure of the job")
    def _select_next_failure(self) -> None:
        self._select_adjacent_failure(forward=True)

    @bind_key("s", "Sort: dependency, problems, next start, name")
    def _cycle_sort_order(self) -> None:
        next_index = ROW_ORDERS.index(self.navigator.order) + 1
        self.navigator.order = ROW_ORDERS[next_index % len(ROW_ORDERS)]
        self.ui_state.notice = f"Sorted by {self.navigator.order}"

    def _select_adjacent_entry(self, *, forward: bool) -> None:
        if entry := self.navigator.entry:
            forecaster = self.ui_state.monitor.forecaster
            target = entry_lookup.find_adjacent_entry(forecaster, entry, forward=forward)
            self._show_entry_or_notice(target, forward, "bar")

    def _select_adjacent_failure(self, *, forward: bool) -> None:
        if entry := self.navigator.entry:
            forecaster = self.ui_state.monitor.forecaster
            target = entry_lookup.find_adjacent_failure(
                forecaster, entry.job, entry.start, forward=forward
            )
            self._show_entry_or_notice(target, forward, "failure")

    def _show_entry_or_notice(self, entry: Entry | None, forward: bool, noun: str) -> None:
        if entry:
            self.navigator.show_entry(entry)
        else:
            self.ui_state.notice = f"No {'later' if forward else 'earlier'} {noun}"

    def _open_run_detail(self) -> None:
        from pyscheduler.tui.pages.run_detail import RunDetailPage

        if (job := self.navigator.job) is not None:
            self.ui_state.pages.append(RunDetailPage(self.ui_state, job, self.navigator.entry))
        else:
            self.navigator.toggle_fold()
