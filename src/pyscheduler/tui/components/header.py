"""The header line: the time, problem counts, and whether the data is live."""

from collections import Counter
from functools import lru_cache

from msgspec import Struct

from pyscheduler.formatting.times import TimeFormatter, format_elapsed
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.text import sanitize_text
from pyscheduler.tui.rendering.glyphs import format_state, get_state_indicator
from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    get_line_width,
    join_parts,
    justify_line,
    truncate_middle,
)
from pyscheduler.tui.state import UiState

_GAP = ("  ", "text")
_ROLES_WITH_BACKGROUND = ("alarm", "match")
_MAX_RUNNING_NAMES = 2


class _HeaderState(Struct, frozen=True):
    problem_counts: tuple[tuple[str, int], ...]  # (kind, count), most severe first
    running_count: int
    running_names: tuple[str, ...]
    is_complete: bool
    no_problems_text: str  # shown if `problem_counts` is empty
    runner_status: Span | None
    liveness: Span


def render_header(ui_state: UiState) -> Line:
    monitor, statuses = ui_state.monitor, ui_state.monitor.status_cache
    no_problems_text = "no new problems" if statuses.acknowledged_jobs else "no problems"
    header_state = _HeaderState(
        tuple(monitor.get_problem_counts().items()),
        len(statuses.running_jobs),
        tuple(statuses.running_jobs) if len(statuses.running_jobs) <= _MAX_RUNNING_NAMES else (),
        len(statuses.by_job) >= len(monitor.job_names),
        no_problems_text if monitor.job_names else "",
        _render_runner_status(monitor),
        _render_liveness(ui_state),
    )
    title = f" · {sanitize_text(monitor.config.path.parent.name)}" if monitor.config.path else ""
    return _render_fitting_header(ui_state.time_formatter, title, header_state, ui_state.width)


@lru_cache(maxsize=1)  # navigation changes none of the arguments
def _render_fitting_header(
    time_formatter: TimeFormatter, title: str, header_state: _HeaderState, width: int
) -> Line:
    local_datetime = time_formatter.to_local_datetime(time_formatter.now)
    # The clock is first because a changed line is repainted from its left edge.
    clock_text = f" {time_formatter.format_day(local_datetime.date())} {local_datetime:%H:%M:%S %Z}"
    for time_text, name, detail_level in (
        (clock_text, title, 2),
        (clock_text, "", 2),
        (clock_text, title, 1),
        (clock_text, "", 1),
        (f" {local_datetime:%a %H:%M %Z}", "", 1),
        (f" {local_datetime:%H:%M %Z}", "", 1),
        (clock_text, "", 0),
        (f" {local_datetime:%H:%M}", "", 0),
    ):
        left: Line = [(time_text, "title"), (name, "muted")]
        status = join_parts(_render_status_parts(header_state, detail_level), _GAP)
        right = [_GAP, *status, (" ", "text")]
        if get_line_width(left + right) <= width:
            break
    line = justify_line(left, right, width)
    return [
        (text, role if role in _ROLES_WITH_BACKGROUND else f"{role} panel") for text, role in line
    ]


def _render_status_parts(header_state: _HeaderState, detail_level: int) -> list[Line]:
    """Render the counts. `detail_level` 1 omits job names, and 0 also omits state labels."""
    counts = Counter[str]()
    kind_by_indicator = {
        get_state_indicator(kind): kind
        for kind, _ in header_state.problem_counts
        if kind != "silent"
    }
    for kind, count in header_state.problem_counts:
        # Without labels, kinds that share an indicator are counted together.
        is_separate = detail_level or kind == "silent"
        counts[kind if is_separate else kind_by_indicator[get_state_indicator(kind)]] += count
    runner = header_state.runner_status
    if runner and runner[1] != "muted":
        del counts["silent"]  # `runner` reports it
    parts = [_render_count(kind, count, detail_level) for kind, count in counts.items()]
    if header_state.running_count:
        parts.append(_render_count("running", header_state.running_count, detail_level))
        if detail_level > 1 and header_state.running_names:
            names = ", ".join(
                truncate_middle(sanitize_text(name), 24) for name in header_state.running_names
            )
            parts[-1].append((f": {names}", "text"))
    if not header_state.is_complete:
        parts.append([("…", "muted")])
    elif header_state.no_problems_text and not header_state.problem_counts:
        parts.insert(0, [(header_state.no_problems_text, "success")])
    if runner and (detail_level or runner[1] != "muted"):
        parts.append([runner])
    return [*parts, [header_state.liveness]]


def _render_count(kind: str, count: int, detail_level: int) -> Line:
    glyph, role = get_state_indicator(kind)
    return [(f"{glyph} {count:,}" + (f" {format_state(kind)}" if detail_level else ""), role)]


def _render_runner_status(monitor: JobMonitor) -> Span | None:
    """Render the runner's status, or return None if no runner is alive and no job needs one."""
    heartbeat = monitor.heartbeat
    if heartbeat and heartbeat.is_alive(monitor.now):
        return f"{heartbeat.kind} up", "muted"
    if not monitor.needs_runner:
        return None
    if heartbeat is None:
        return "no runner", "warning"
    return f" {heartbeat.kind} {'stopped' if heartbeat.stopped else 'down'} ", "alarm"


def _render_liveness(ui_state: UiState) -> Span:
    health = ui_state.health
    if health.store_error:
        age = "" if health.stale_seconds is None else f" {format_elapsed(health.stale_seconds)}"
        return f" stale{age} ", "alarm"
    if ui_state.monitor.what_if:
        return " WHAT IF ", "match"
    if health.is_replay:
        return "‖ replay", "warning"
    return ("● live", "success") if health.has_store else ("no store yet", "muted")
