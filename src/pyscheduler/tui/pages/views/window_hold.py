"""The confirmation of a hold on several jobs for an idle window."""

from collections.abc import Sequence
from functools import partial

from pyscheduler.analysis.insights.idle_windows import IdleWindow
from pyscheduler.errors import PyschedError
from pyscheduler.text import format_count, format_name_list, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.pages.confirmation import build_note_prompt
from pyscheduler.tui.rendering.lines import Line, indent_lines, wrap_line
from pyscheduler.tui.rendering.panels import render_labelled_lines
from pyscheduler.tui.state import UiState
from pyscheduler.workspace.bulk_actions import ActionOptions, BulkAction

_MAX_LISTED_NAMES = 12


class WindowHoldPage(Page):
    def __init__(self, ui_state: UiState, job_names: Sequence[str], window: IdleWindow) -> None:
        """Raise `PyschedError` if none of `job_names` can be held."""
        super().__init__(ui_state)
        self._job_names, self._window = job_names, window
        self._period_text = ui_state.time_formatter.format_period(window.start, window.end)
        self._set_note("")
        if not self._action.accepted_jobs:
            reason = next(iter(self._action.rejection_reasons.values()))
            raise PyschedError(f"No job can be held: {reason}")

    def render_lines(self) -> list[Line]:
        ui_state, action = self.ui_state, self._action
        names, config = action.accepted_jobs, ui_state.monitor.config
        question = f"Hold {format_count(len(names), 'job')} from {self._period_text}?"
        details = {"jobs": (_format_names(names), "text")}
        if conflicts := self._window.conflicts:
            details["conflicts"] = (
                f"{_format_names(conflicts)} may run then. A start that is scheduled during "
                "the hold is skipped, and a run in progress is not stopped.",
                "warning",
            )
        else:
            details["conflicts"] = "None of them is expected to run then.", "success"
        if external_names := [name for name in names if config.get_job(name).external]:
            details["external"] = (
                f"A hold does not stop another scheduler from starting "
                f"{_format_names(external_names)}; disable them there too.",
                "warning",
            )
        if reasons := action.rejection_reasons:
            text = f"{_format_names(list(reasons))}: {next(iter(reasons.values()))}"
            details["not held"] = text, "warning"
        if self._note:
            details["note"] = self._note, "text"
        texts = {label: [(sanitize_text(text), role)] for label, (text, role) in details.items()}
        lines = [*wrap_line([(question, "title")], ui_state.width - 2), []]
        lines += render_labelled_lines(texts, ui_state.width - 2, ui_state.page_height - len(lines))
        return indent_lines(lines)

    def get_hints(self) -> list[tuple[str, str]]:
        return [("y", "yes"), ("n", "no"), ("e", "add a note")]

    def scroll_by(self, delta: int) -> None:
        """Do nothing: the text fits on the page."""

    @bind_key("y", "Yes")
    def _confirm_hold(self) -> None:
        ui_state = self.ui_state
        ui_state.pending_actions.append(partial(_perform_hold, self._action, self._period_text))
        ui_state.notice = "Working…"
        del ui_state.pages[1:]  # the timeline shows the hold

    @bind_key("n", "No")
    def _cancel_hold(self) -> None:
        self.go_back()

    @bind_key("e", "Add a note")
    def _prompt_for_note(self) -> None:
        self.ui_state.prompt = build_note_prompt(self._note, self._set_note)

    def _set_note(self, note: str) -> None:
        ui_state, window, self._note = self.ui_state, self._window, note
        options = ActionOptions(note, window.start, window.end - window.start)
        forecaster, store_path = ui_state.monitor.forecaster, ui_state.health.store_path
        self._action = BulkAction(forecaster, store_path, "hold", self._job_names, options)


def _format_names(names: Sequence[str]) -> str:
    return format_name_list(names, _MAX_LISTED_NAMES)


def _perform_hold(action: BulkAction, period_text: str) -> str:
    outcomes = list(action.perform_actions())
    if failures := [outcome for outcome in outcomes if outcome.has_failed]:
        job_names = format_name_list([outcome.job for outcome in failures])
        raise PyschedError(f"{job_names} could not be held: {failures[0].result.sentence}")
    return f"{format_name_list(action.accepted_jobs)} will be held from {period_text}"
