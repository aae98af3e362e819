"""Render the columns to the left of the lanes."""

from functools import lru_cache

from rich.cells import cell_len

from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.formatting.times import TimeFormatter, format_elapsed_short
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import HOUR, format_duration
from pyscheduler.text import sanitize_text
from pyscheduler.tui.rendering.glyphs import get_state_indicator, render_state_word
from pyscheduler.tui.rendering.lines import Line, Span, truncate_middle
from pyscheduler.tui.timeline.groups import sort_group_states
from pyscheduler.tui.timeline.layout import EXTRA_COLUMNS_WIDTH, Layout
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.tui.timeline.rows import Group, Row

_MARKED_INDICATOR: Span = ("◆", "key")
_MIN_NAME_WIDTH = 10  # the tree guides of a deep row are cut to leave this much


def render_column_headers(layout: Layout) -> Line:
    text = f"   {'JOB':<{layout.name_width + 1}}{'STATE':<{layout.state_width}}"
    text += f"{'NEXT':<{layout.next_width}}" * bool(layout.next_width)
    return [(text + f" {'LAST':<10}DURATION" * layout.has_extra_columns, "muted")]


def render_row_label(
    monitor: JobMonitor,
    navigator: Navigator,
    row: Row,
    time_formatter: TimeFormatter,
    name_role: str,
    empty_cell_count: int,
) -> tuple[Line, int]:
    """Return the label of `row`, and how many of the lane's leading empty cells its name takes."""
    layout, group = navigator.layout, row.group
    status = monitor.get_status(row.job) if row.job else None
    is_folded = bool(group and navigator.row_list.is_folded(group))
    if group and (is_folded or not status):
        state = _get_group_state(monitor, group)
        indicator, (state_text, state_role) = get_state_indicator(state), render_state_word(state)
    elif status:
        indicator, (state_text, state_role) = _render_job_state(
            monitor.config.get_job(row.job), status, layout, time_formatter
        )
    if navigator.is_marked(row):
        indicator = _MARKED_INDICATOR
    if name_role == "text":
        is_disabled = status and status.condition == "disabled"
        name_role = "heading" if group else "faint" if is_disabled else "text"

    guide, suffix = _format_guides(row, layout), ""
    if group:
        guide += "▸ " if is_folded else "▾ "
        suffix = f" {len(group.job_names) - bool(group.job):,}"
    name, width = sanitize_text(row.label), layout.name_width - len(guide) - len(suffix)
    overflow = cell_len(name) - width
    if overflow > 0:
        overflow = min(overflow, empty_cell_count)
        name = truncate_middle(name, width + overflow)
    padding = " " * (max(width - cell_len(name), 0) + 1)
    label = [
        indicator,
        (f" {guide}", "muted" if group else "faint"),
        (name, name_role),
        (suffix + padding, "muted"),
        (f"{state_text:<{layout.state_width}.{layout.state_width - 1}}", state_role),
    ]
    if layout.next_width:
        next_text, next_role = _render_next_start(status, time_formatter)
        label.append((f"{next_text:<{layout.next_width}}", next_role))
    if layout.has_extra_columns:
        last_start = median_duration = None
        if status:
            last_start = status.last_run.started if status.last_run else None
            entry = status.running[0] if status.running else status.next_entry
            median_duration = (
                entry.median_duration if entry else monitor.forecaster.get_median_duration(row.job)
            )
        label.append((_format_extra_columns(time_formatter, last_start, median_duration), "muted"))
    return label, max(overflow, 0)


def _get_group_state(monitor: JobMonitor, group: Group) -> str:
    if group.source and monitor.is_source_down(group.source):
        return "source_down"
    is_complete = group.state_counts.total() == len(group.job_names)
    states = sort_group_states(group)
    # Until every status is known, only a problem is certain.
    is_certain = states and (is_complete or get_state_indicator(states[0][0])[1] == "failed")
    return states[0][0] if is_certain else "…"


def _render_job_state(
    job: Job, status: JobStatus, layout: Layout, time_formatter: TimeFormatter
) -> tuple[Span, Span]:
    """Return the indicator and the word for `status`."""
    state = status.display_state
    (glyph, glyph_role), (text, role) = get_state_indicator(state), render_state_word(state)
    if state == "never run" and job.location and job.is_manual:
        text = "manual"
    if status.running and state in ("running", "overrunning"):
        elapsed_text = format_elapsed_short(time_formatter.now - status.running[0].start)
        text += f" {elapsed_text}" * (layout.state_width > 10)
    if status.acknowledged_issues and not status.issues:
        glyph_role = role = "muted"
    return (glyph, glyph_role), (text, role)


def _render_next_start(status: JobStatus | None, time_formatter: TimeFormatter) -> Span:
    entry = status.next_entry if status else None
    if entry is None or entry.state == "blocked" or entry.waiting_on or entry.conditional:
        return "", "text"
    if (seconds := entry.start - time_formatter.now) > 12 * HOUR:
        return f"in {format_elapsed_short(seconds)}"[:7], "muted"
    local_start = time_formatter.to_local_datetime(entry.start)
    return f"{'~' if entry.via or entry.queue_wait else ''}{local_start:%H:%M}", "text"


@lru_cache(maxsize=256)
def _format_extra_columns(
    time_formatter: TimeFormatter, last_start: float | None, median_duration: float | None
) -> str:
    last = "" if last_start is None else time_formatter.format_compact_time(last_start)
    duration_text = "" if median_duration is None else format_duration(median_duration)
    return f" {last:<10}{duration_text:<{EXTRA_COLUMNS_WIDTH - 11}}"


def _format_guides(row: Row, layout: Layout) -> str:
    levels = ["  "] * row.depth
    levels += ("│ " if has_sibling else "  " for has_sibling in row.branches[:-1])
    del levels[max(0, (layout.name_width - _MIN_NAME_WIDTH) // 2) :]
    return "".join(levels + ["├ " if has_sibling else "└ " for has_sibling in row.branches[-1:]])
