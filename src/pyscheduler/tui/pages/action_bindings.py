"""Timeline bindings that act on the selected jobs. Each opens a confirmation page."""

from functools import partial
from typing import TYPE_CHECKING

from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.chart_base import ChartPage

if TYPE_CHECKING:
    from pyscheduler.tui.pages.confirmation import ConfirmationPage


class ActionBindings(ChartPage):
    def _get_action_hints(self) -> list[tuple[str, str]]:
        """Return hints for the actions that are relevant to the selected job's condition."""
        monitor, job = self.ui_state.monitor, self.navigator.job or ""
        if self.navigator.marked_jobs and not self.ui_state.get_actions_disabled_reason():
            return [("r", "run"), ("p", "hold"), ("a", "ack"), ("x", "kill"), ("m", "mark")]
        status = monitor.status_cache.by_job.get(job)
        if status is None or self.ui_state.get_actions_disabled_reason():
            return []
        source = monitor.config.sources.get(monitor.config.get_job(job).source or "")
        if source and source.prefix and not source.actions:
            return [("a", "ack")] if status.issues else []
        if status.condition == "held":
            return [("p", "release")]
        if status.condition in FAILURE_STATES or status.condition == "missed":
            is_external = monitor.config.get_job(job).external
            recovery_hint = ("m", "mark") if is_external else ("r", "rerun")
            return [recovery_hint, ("a", "ack")] if status.issues else [recovery_hint]
        return []

    @bind_key("r", "Run or rerun")
    def _confirm_run(self) -> None:
        self._open_confirmation("run")

    @bind_key("x", "Kill the run in progress")
    def _confirm_kill(self) -> None:
        self._open_confirmation("kill")

    @bind_key("p", "Hold, or release")
    def _confirm_hold_or_release(self) -> None:
        is_held = all(map(self._is_held, self.navigator.action_jobs))
        self._open_confirmation("release" if is_held else "hold")

    @bind_key("m", "Mark as a success, or as failed")
    def _confirm_mark(self) -> None:
        self._open_confirmation("mark")

    @bind_key("a", "Acknowledge the problem")
    def _confirm_ack(self) -> None:
        self._open_confirmation("ack")

    def _is_held(self, job: str) -> bool:
        """Return whether a hold is in force on `job`, or is scheduled over its selected entry."""
        snapshot, entry = self.ui_state.monitor.forecaster.snapshot, self.navigator.entry
        instants = (
            [entry.start] if entry and entry.job == job and entry.start > snapshot.now else []
        )
        return any(snapshot.find_hold_at(job, instant) for instant in (snapshot.now, *instants))

    @bind_key("B", "Backfill: rerun failed or past dates, or show progress")
    def _open_backfill(self) -> None:
        from pyscheduler.tui.pages.backfill import build_backfill_page

        ui_state, navigator = self.ui_state, self.navigator
        if reason := ui_state.get_actions_disabled_reason():
            ui_state.notice = reason
        elif navigator.job:
            ui_state.pages.append(build_backfill_page(ui_state, navigator, navigator.job))
        else:
            ui_state.notice = "Select a job to backfill"

    def _open_confirmation(self, kind: EventKind) -> None:
        from pyscheduler.tui.pages.bulk_confirmation import BulkConfirmationPage

        ui_state, navigator = self.ui_state, self.navigator
        build_page = partial(self._build_confirmation_page, kind)
        if reason := ui_state.get_actions_disabled_reason():
            ui_state.notice = reason
        elif navigator.job and not navigator.marked_jobs:
            ui_state.pages.append(build_page(navigator.job))
        elif jobs := navigator.action_jobs:
            ui_state.pages.append(BulkConfirmationPage(ui_state, navigator, kind, jobs, build_page))

    def _build_confirmation_page(self, kind: EventKind, job: str) -> ConfirmationPage:
        from pyscheduler.tui.pages.action_confirmations import CONFIRMATION_PAGES

        forecaster = self.ui_state.monitor.forecaster
        if forecaster.config.get_job(job).origin:
            from pyscheduler.tui.pages.source_confirmation import SourceConfirmationPage
            from pyscheduler.workspace.action_router import is_source_action

            if is_source_action(forecaster, kind, job):
                return SourceConfirmationPage(self.ui_state, self.navigator, job, kind)
        return CONFIRMATION_PAGES[kind](self.ui_state, self.navigator, job)
