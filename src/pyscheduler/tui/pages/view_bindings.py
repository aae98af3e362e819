"""The timeline's keys that open a view. Each view is imported on first use."""

from functools import partial

from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.chart_base import ChartPage


class ViewBindings(ChartPage):
    @bind_key("i", "History of the job: durations, trend, outcomes")
    def _open_history(self) -> None:
        from pyscheduler.tui.pages.views.history import HistoryPage

        if (job := self.navigator.job) is None:
            self.ui_state.notice = "Select a job to see its history"
            return
        entry = self.navigator.entry
        self.ui_state.pages.append(HistoryPage(self.ui_state, job, entry.run if entry else None))

    @bind_key("I", "Jobs that are getting slower, and their deadlines")
    def _open_slowing_jobs(self) -> None:
        from pyscheduler.tui.pages.views.slowing_jobs import SlowingJobsPage

        self.ui_state.pages.append(SlowingJobsPage(self.ui_state))

    @bind_key("c", "Critical path: this run's upstreams and their slack")
    def _open_critical_path(self) -> None:
        from pyscheduler.tui.pages.views.critical_path import CriticalPathPage

        ui_state, navigator = self.ui_state, self.navigator
        if not (entry := navigator.entry):
            ui_state.notice = "Select a run to see its critical path"
        elif not ui_state.monitor.config.get_job(entry.job).depends_on:
            ui_state.notice = f"{sanitize_text(entry.job)} has no upstream"
        else:
            ui_state.pages.append(
                CriticalPathPage(ui_state, entry, partial(navigator.drill_into, entry, "←"))
            )

    @bind_key("W", "Idle windows: find a gap, and hold the jobs for it")
    def _open_idle_windows(self) -> None:
        from pyscheduler.tui.pages.views.idle_windows import IdleWindowsPage

        self.ui_state.pages.append(IdleWindowsPage(self.ui_state, self.navigator))
