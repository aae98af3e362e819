"""Banners between the header and the page: errors, notices and problems."""

from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.components import empty_state
from pyscheduler.tui.components.problem_list import render_problem_list
from pyscheduler.tui.rendering.lines import Line, indent_lines, wrap_line
from pyscheduler.tui.state import UiState


def render_banners(ui_state: UiState) -> list[Line]:
    """Render the lines between the header and the page."""
    monitor, health, width = ui_state.monitor, ui_state.health, ui_state.width
    lines: list[Line] = []
    if error_message := health.store_error:
        cause = error_message.replace(str(health.store_path), health.store_path.name)
        lines += _render_banner(cause[0].upper() + cause[1:], "failed", width)
    if error_message := health.config_error:
        first_error, *other_errors = error_message.splitlines()
        path = monitor.config.path
        first_error = first_error.removeprefix(f"{path.parent}/") if path else first_error
        suffix = f" (and {format_count(len(other_errors), 'more error')})" if other_errors else ""
        text = f"Using the last valid config. {first_error}{suffix}"
        lines += _render_banner(text, "warning", width)
    if health.notice:
        lines += _render_banner(health.notice, "muted", width)
    if not lines and monitor.job_names and not monitor.forecaster.snapshot.max_durations:
        lines += indent_lines([empty_state.render_no_runs_hint()])
    return lines + render_problem_list(ui_state) if ui_state.pages[-1].shows_timeline else lines


def _render_banner(text: str, role: str, width: int) -> list[Line]:
    return indent_lines(wrap_line([(sanitize_text(text), role)], width - 2, 2))
