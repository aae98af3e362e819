"""A calendar heat map of a job's outcomes: a column for each week, and a row for each weekday."""

from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta

from pyscheduler.analysis.insights.job_history import count_failures
from pyscheduler.schedule.model.states import RunState
from pyscheduler.tui.rendering.lines import Line, Span, get_line_width

CALENDAR_HEIGHT = 8

_WEEKDAY_LABELS = ("Mon ", "    ", "Wed ", "    ", "Fri ", "    ", "Sun ")
_LABEL_WIDTH = 4
_MIN_DENSE_WEEKS = 30


def render_legend(max_width: int) -> Line:
    success: Line = [("■", "success"), (" ok ", "muted")]
    failure: Line = [("✖", "failed"), (" failed", "muted")]
    legends = [*success, ("◆", "warning"), (" mixed ", "muted"), *failure], success + failure
    return next((legend for legend in legends if get_line_width(legend) <= max_width), [])


def compute_calendar_width(first_day: date, last_day: date) -> int:
    """Return the width that shows every week, with two cells for each."""
    return _LABEL_WIDTH + 2 * _count_weeks(first_day, last_day)


def count_spaced_weeks(width: int) -> int:
    return (width - _LABEL_WIDTH) // 2


def render_calendar(
    states_by_day: Mapping[date, Counter[RunState]],
    first_day: date,
    last_day: date,
    selected_day: date | None,
    width: int,
) -> list[Line]:
    """Render the latest weeks that fit in `width`, or the page of them with `selected_day`."""
    total_weeks = _count_weeks(first_day, last_day)
    # Adjacent cells are harder to read, so they are used only to show a whole year.
    pitch = 1 if _MIN_DENSE_WEEKS <= total_weeks <= width - _LABEL_WIDTH < 2 * total_weeks else 2
    week_count = max(min((width - _LABEL_WIDTH) // pitch, total_weeks), 1)
    later_weeks = _count_weeks(min(selected_day or last_day, last_day), last_day) - 1
    first_week = max(total_weeks - (later_weeks // week_count + 1) * week_count, 0)
    first_monday = first_day + timedelta(7 * first_week - first_day.weekday())
    mondays = [first_monday + timedelta(weeks=week) for week in range(week_count)]
    lines: list[Line] = [[(" " * _LABEL_WIDTH + _format_months(mondays, pitch), "muted")]]
    for weekday, label in enumerate(_WEEKDAY_LABELS):
        line: Line = [(label, "muted")]
        for day in (monday + timedelta(weekday) for monday in mondays):
            glyph, role = _get_day_glyph(states_by_day.get(day))
            if not first_day <= day <= last_day:
                glyph = " "
            line.append((glyph.ljust(pitch), "selected row" if day == selected_day else role))
        lines.append(line)
    return lines


def _count_weeks(first_day: date, last_day: date) -> int:
    return ((last_day - first_day).days + first_day.weekday()) // 7 + 1


def _format_months(mondays: list[date], pitch: int) -> str:
    text = ""
    for week, monday in enumerate(mondays):
        sunday = monday + timedelta(6)
        if sunday.day <= 7 or (not week and sunday.day <= 14 + 7 * (pitch - 1)):
            text = text.ljust(week * pitch) + f"{sunday:%b}" if len(text) <= week * pitch else text
    return text


def _get_day_glyph(states: Counter[RunState] | None) -> Span:
    if not states:
        return "·", "faint"
    if failure_count := count_failures(states):
        return ("✖", "failed") if failure_count > states["success"] else ("◆", "warning")
    if states["success"]:
        return "■", "success"
    if states["running"]:
        return "▶", "running"
    return ("•", "muted") if states["unknown"] else ("»", "muted")
