"""The confirmation page of an action that a job's source performs."""

from datetime import date

from pyscheduler.errors import PyschedError
from pyscheduler.runner.actions import ActionResult
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.timeutils.durations import parse_duration
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.confirmation import ActionFunction, ConfirmationPage
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.workspace.action_router import SourceAction


class SourceConfirmationPage(ConfirmationPage):
    def __init__(self, ui_state: UiState, navigator: Navigator, job: str, kind: EventKind) -> None:
        self.kind = kind
        super().__init__(ui_state, navigator, job)

    def check_action(self, run_date: date | None, firing: float | None) -> None:
        forecaster, store_path = self.ui_state.monitor.forecaster, self.ui_state.health.store_path
        self._action = SourceAction(forecaster, store_path, self.kind, self.job, run_date, firing)
        self._set_options(outcome="success" if self.kind == "mark" else None)

    def format_question(self) -> str:
        return self._question

    def describe_effects(self) -> list[str]:
        return [f"This acts on {self.job} in its own scheduler."]

    def build_action(self) -> ActionFunction:
        def perform_action(*_: object, note: str) -> ActionResult:
            self._action.set_options(note=note)
            return self._action.perform_action()

        return perform_action

    def get_option_hints(self) -> list[tuple[str, str]]:
        request = self._action.request
        downstream_text = (
            "do not rerun downstream" if request.downstream else "rerun downstream too"
        )
        hints = {
            "run": ("d", downstream_text),
            "mark": ("f", "as failed") if request.outcome == "success" else ("s", "as a success"),
            "hold": ("t", "set duration"),
        }
        return [hints[self.kind]] if self.kind in hints else []

    @bind_key("d", "Run: toggle rerunning downstream jobs")
    def _toggle_downstream(self) -> None:
        if self.kind == "run":
            self._set_options(downstream=not self._action.request.downstream)

    @bind_key("s", "Mark: as a success")
    def _select_success(self) -> None:
        if self.kind == "mark":
            self._set_options(outcome="success")

    @bind_key("f", "Mark: as failed")
    def _select_failed(self) -> None:
        if self.kind == "mark":
            self._set_options(outcome="failed")

    @bind_key("t", "Hold: set the duration")
    def _prompt_for_duration(self) -> None:
        def set_duration(text: str) -> None:
            self._set_options(seconds=parse_duration(text or "0") or None)

        if self.kind == "hold":
            hint = "2h or 1d; empty to hold until released"
            self.ui_state.prompt = Prompt("hold for", hint, set_duration)

    def _set_options(self, **options: object) -> None:
        """Apply `options`, unless the source refuses them: `y` performs what the page shows."""
        previous_request = self._action.request
        self._action.set_options(**options)
        try:
            self._question = self._action.format_question()
        except PyschedError:
            self._action.request = previous_request
            raise
