"""The base confirmation page: shows an action and its effects, and accepts an optional note."""

from abc import abstractmethod
from collections.abc import Callable
from datetime import date
from functools import partial

from pyscheduler.errors import PyschedError
from pyscheduler.runner.actions import ActionResult, get_rejection_reason
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.chart_base import OverlayPage
from pyscheduler.tui.rendering.lines import Line
from pyscheduler.tui.rendering.panels import wrap_paragraphs
from pyscheduler.tui.state import BackgroundAction, Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator

type ActionFunction = Callable[..., ActionResult]  # (config, store, job, note=...)


def build_note_prompt(note: str, set_note: Callable[[str], None]) -> Prompt:
    hint = "the reason, recorded with the action"
    return Prompt("note", hint, lambda text: set_note(text.strip()), text=note)


class ConfirmationPage(OverlayPage):
    kind: EventKind

    def __init__(self, ui_state: UiState, navigator: Navigator, job: str) -> None:
        """Raise `PyschedError` if the action on `job` would be rejected."""
        super().__init__(ui_state, navigator)
        self.job, self._note = job, ""
        self.entry = self._find_target_entry(navigator.find_action_entry(job))
        entry = self.entry
        self.check_action(*((entry.run_date, entry.firing) if entry else (None, None)))

    def check_action(self, run_date: date | None, firing: float | None) -> None:
        if reason := get_rejection_reason(
            self.kind, self.ui_state.monitor.forecaster, self.job, run_date=run_date, firing=firing
        ):
            raise PyschedError(reason)

    @property
    def title(self) -> str:
        return self.kind

    @abstractmethod
    def format_question(self) -> str: ...

    @abstractmethod
    def describe_effects(self) -> list[str]: ...

    @abstractmethod
    def build_action(self) -> ActionFunction: ...

    def bind_action(self, note: str) -> BackgroundAction:
        arguments = self.ui_state.monitor.config, self.ui_state.health.store_path, self.job
        perform_action = partial(self.build_action(), *arguments, note=note)
        return lambda: perform_action().sentence

    def get_option_hints(self) -> list[tuple[str, str]]:
        return []

    def render_pane(self, width: int, height: int) -> list[Line]:
        texts: list[Line] = [[(sanitize_text(self.format_question()), "title")]]
        texts += [[(sanitize_text(text), "text")] for text in self.describe_effects()]
        texts += [[("Note: ", "muted"), (self._note, "text")]] if self._note else []
        return [line for text in wrap_paragraphs(texts, width, height) for line in text]

    def get_hints(self) -> list[tuple[str, str]]:
        return [("y", "yes"), ("n", "no"), *self.get_option_hints(), ("e", "add a note")]

    def scroll_by(self, delta: int) -> None:
        """Do nothing: the selection stays on `job`."""

    @bind_key("y", "Yes")
    def _confirm_action(self) -> None:
        self.ui_state.pending_actions.append(self.bind_action(self._note))
        self.ui_state.notice = "Working…"
        self.navigator.unpin_entry()
        if self.navigator.reset_fitted_viewport():
            self.navigator.has_default_viewport = self.kind == "run"  # fit it to the new run
        self.go_back()

    @bind_key("n", "No")
    def _cancel_action(self) -> None:
        self.go_back()

    @bind_key("e", "Add a note")
    def _prompt_for_note(self) -> None:
        self.ui_state.prompt = build_note_prompt(self._note, partial(setattr, self, "_note"))

    def _find_target_entry(self, entry: Entry | None) -> Entry | None:
        """Return `entry`, or None for a future entry, so that the latest run is the target."""
        now = self.ui_state.monitor.now
        if entry is None or entry.run:
            return entry
        if entry.firing is None:
            return None if entry.state == "expected" else entry
        return entry if entry.firing <= now else None
