"""The what-if page: simulate a delay or failure of one entry without writing to the store."""

from msgspec.structs import replace

from pyscheduler.analysis.what_if_impact import EntryChange, compute_impact
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import NEVER_RUN_STATES
from pyscheduler.schedule.timeutils.durations import MINUTE, WEEK, format_duration, parse_duration
from pyscheduler.text import format_name_list, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.chart_base import OverlayPage
from pyscheduler.tui.rendering.glyphs import get_state_indicator
from pyscheduler.tui.rendering.lines import Line, join_parts
from pyscheduler.tui.rendering.panels import wrap_paragraphs
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline.navigator import Navigator

_SLIP_STEPS_SECONDS = [minutes * MINUTE for minutes in (1, 5, 10, 15, 30, 60, 180, 360)]
_MAX_SLIP_SECONDS = WEEK
_MAX_LISTED_NAMES = 8


class WhatIfPage(OverlayPage):
    title = "what if"
    what_if: WhatIf

    def __init__(self, ui_state: UiState, navigator: Navigator, entry: Entry) -> None:
        super().__init__(ui_state, navigator)
        self.what_if = WhatIf(entry.ref)
        self._remaining_seconds = entry.finish - max(entry.start, ui_state.monitor.now)

    def render_pane(self, width: int, height: int) -> list[Line]:
        what_if, time_formatter = self.what_if, self.ui_state.time_formatter
        name = what_if.ref.job
        if not (what_if.slip or what_if.fails):
            texts: list[Line] = [
                [(sanitize_text(name), "title"), (" as it is forecast", "text")],
                [("Press → to delay its finish and see the effect. Nothing is written.", "muted")],
            ]
        else:
            impact = compute_impact(self.ui_state.monitor.forecaster)
            other_changes = [change for change in impact.changes if change.after.job != name]
            target_entry = next(
                (change.after for change in impact.changes if change.after.job == name), None
            )
            deadline_lines = [
                [(sanitize_text(text), "failed")]
                for text in impact.format_broken_deadlines(time_formatter.zone)
            ]
            texts = [
                self._render_what_if(target_entry, time_formatter),
                *(
                    deadline_lines[: max(height - 2, 1)]
                    or [[("No deadline status gets worse.", "success")]]
                ),
                *_render_changes(other_changes, time_formatter),
            ]
        return [line for text in wrap_paragraphs(texts, width, height) for line in text]

    def get_hints(self) -> list[tuple[str, str]]:
        return [
            ("←→", format_duration(self._step_seconds)),
            ("f", "fails"),
            ("t", "type a delay"),
            ("esc", "back"),
            ("↑↓", "scroll"),
            ("+ -", "zoom"),
        ]

    def scroll_by(self, delta: int) -> None:
        self.navigator.move_selection(delta)

    @bind_key("right l", "Finish later")
    def _increase_slip(self) -> None:
        self._set_slip(self.what_if.slip + self._step_seconds)

    @bind_key("left h", "Finish sooner")
    def _decrease_slip(self) -> None:
        self._set_slip(self.what_if.slip - self._step_seconds)

    @bind_key("t", "Type a delay")
    def _prompt_for_slip(self) -> None:
        hint = "40m or 2h"
        self.ui_state.prompt = Prompt(
            "later by", hint, lambda text: self._set_slip(parse_duration(text))
        )

    @bind_key("f", "Toggle failure")
    def _toggle_failure(self) -> None:
        self.what_if = replace(self.what_if, fails=not self.what_if.fails)

    @bind_key("w", "Close the what-if")
    def _close_what_if(self) -> None:
        self.go_back()

    @property
    def _step_seconds(self) -> int:
        """The slip per key press: about one cell, so that each press is visible."""
        cell_seconds = self.navigator.grid.cell_seconds
        return next(
            (step for step in _SLIP_STEPS_SECONDS if step >= 0.75 * cell_seconds),
            _SLIP_STEPS_SECONDS[-1],
        )

    def _set_slip(self, seconds: float) -> None:
        min_slip = -(self._remaining_seconds // MINUTE) * MINUTE
        self.what_if = replace(self.what_if, slip=min(max(seconds, min_slip), _MAX_SLIP_SECONDS))

    def _render_what_if(self, entry: Entry | None, time_formatter: TimeFormatter) -> Line:
        what_if = self.what_if
        name: Line = [("If ", "text"), (sanitize_text(what_if.ref.job), "title")]
        if entry is None:
            return [*name, (" had not ended already", "text")]
        text = " fails" if what_if.fails else " ends"
        if what_if.slip:
            direction = "later" if what_if.slip > 0 else "sooner"
            text += f" {format_duration(abs(what_if.slip))} {direction},"
        return [*name, (f"{text} at {time_formatter.format_time(entry.finish)}", "text")]


def _render_changes(changes: list[EntryChange], time_formatter: TimeFormatter) -> list[Line]:
    groups: dict[str, list[EntryChange]] = {"blocks": [], "triggers": [], "drops": [], "moves": []}
    for change in changes:
        if change.after.state == "blocked" and change.before.state != "blocked":
            groups["blocks"].append(change)
        elif change.after.state in NEVER_RUN_STATES:
            groups["drops"].append(change)
        elif change.before.conditional and not change.after.conditional:
            groups["triggers"].append(change)
        else:
            groups["moves"].append(change)
    rescheduled = groups.pop("moves")
    lines: list[Line] = [
        [
            (f"{verb} ", "muted"),
            (_format_job_names(group), get_state_indicator(group[0].after.state)[1]),
        ]
        for verb, group in groups.items()
        if group
    ]
    if rescheduled:
        items: list[Line] = [
            [
                (sanitize_text(change.after.job), "text"),
                (f" to ~{time_formatter.format_time(change.after.start)}", "muted"),
            ]
            for change in rescheduled[:_MAX_LISTED_NAMES]
        ]
        omitted_count = len(rescheduled) - _MAX_LISTED_NAMES
        items += [[(f"{omitted_count:,} more", "muted")]] if omitted_count > 0 else []
        lines.append([("moves ", "muted"), *join_parts(items)])
    return lines or [[("Nothing else moves.", "muted")]]


def _format_job_names(changes: list[EntryChange]) -> str:
    return sanitize_text(
        format_name_list([change.after.job for change in changes], _MAX_LISTED_NAMES)
    )
