"""Blocking request handlers, built on the same report functions as the CLI."""

import time
from collections.abc import Callable
from itertools import batched
from math import inf, isfinite
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec

from pyscheduler.api.queries import (
    MAX_WINDOW_DAYS,
    ForecastQuery,
    Query,
    RunsQuery,
    restore_plus_signs,
)
from pyscheduler.errors import InvalidValue
from pyscheduler.monitoring.monitor import JobMonitor, open_monitor
from pyscheduler.reports.forecast import (
    DEFAULT_SPAN_SECONDS,
    build_entry_report,
    compute_live_forecast,
    list_tag_names,
)
from pyscheduler.reports.run_history import RunCursor, RunReport, read_run_page
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.workspace.name_lookup import validate_job_names, validate_names
from pyscheduler.workspace.workspace import Workspace

_ENCODE_BATCH_SIZE = 5000
_MAX_IN_MEMORY_BYTES = 2**20


def handle_forecast(workspace: Workspace, query: ForecastQuery) -> IO[bytes]:
    """Return the forecast as a JSON file object, positioned at its end.

    A body over `_MAX_IN_MEMORY_BYTES` is spooled to disk, so a slow client holds neither memory nor
    a store connection.
    """
    validate_job_names(query.job, workspace)
    validate_names("tag", query.tag, list_tag_names(workspace.config))
    with workspace.open_forecaster(_parse_frozen_now(workspace, query)) as forecaster:
        start, end = _parse_window(
            workspace, query, forecaster.now, forecaster.now, DEFAULT_SPAN_SECONDS
        )
        if end - start > MAX_WINDOW_DAYS * DAY:
            raise InvalidValue(
                f"the window from start to end exceeds the limit of {MAX_WINDOW_DAYS} days"
            )
        entries = compute_live_forecast(forecaster, start, end, query.job, query.tag)
    body = SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES)  # noqa: SIM115
    body.write(b"[")
    batches = batched(map(build_entry_report, entries), _ENCODE_BATCH_SIZE, strict=False)
    for batch_index, batch in enumerate(batches):
        body.write(b"," * bool(batch_index) + msgspec.json.encode(batch)[1:-1])
    body.write(b"]")
    return body


def handle_runs(workspace: Workspace, query: RunsQuery) -> tuple[list[RunReport], str | None]:
    """Return one page of runs and the next page's cursor, which is None on the last page."""
    validate_job_names(query.job, workspace)
    cursor = _parse_cursor(query.cursor) if query.cursor else None
    with workspace.open_forecaster(_parse_frozen_now(workspace, query)) as forecaster:
        start, end = _parse_window(workspace, query, forecaster.now, -inf, inf)
        page, next_cursor = read_run_page(
            forecaster, query.job or None, start, end, query.limit, cursor
        )
    reports = [history_run.build_report() for history_run in page]
    return reports, _format_cursor(next_cursor) if next_cursor else None


def handle_monitor_report[T](
    build: Callable[[JobMonitor], T], workspace: Workspace, query: Query
) -> T:
    with open_monitor(workspace, _parse_frozen_now(workspace, query)) as monitor:
        return build(monitor)


def check_store(workspace: Workspace, _: Query) -> None:
    with workspace.open_forecaster():
        pass


def _parse_frozen_now(workspace: Workspace, query: Query) -> float | None:
    return _parse_time_parameter(workspace, "now", query.now, time.time()) if query.now else None


def _parse_window(
    workspace: Workspace,
    query: ForecastQuery | RunsQuery,
    now: float,
    default_start: float,
    default_span_seconds: float,
) -> tuple[float, float]:
    start = default_start
    if query.start:
        start = _parse_time_parameter(workspace, "start", query.start, now)
    if not query.end:
        return start, inf if default_span_seconds == inf else start + default_span_seconds
    if (end := _parse_time_parameter(workspace, "end", query.end, now)) < start:
        lower_bound = f"start ({query.start!r})" if query.start else "now"
        raise InvalidValue(f"end ({query.end!r}) is before {lower_bound}")
    return start, end


def _parse_time_parameter(
    workspace: Workspace, parameter_name: str, text: str, now: float
) -> float:
    try:
        return parse_time_expression(restore_plus_signs(text), now, workspace.config.zone)
    except InvalidValue as error:
        raise InvalidValue(f"{parameter_name}: {error}") from None


def _format_cursor(cursor: RunCursor) -> str:
    started_at, run_id = cursor
    return f"{started_at!r}_{run_id}"


def _parse_cursor(cursor: str) -> RunCursor:
    started_at, _, run_id = cursor.partition("_")
    try:
        if isfinite(float(started_at)):
            return float(started_at), int(run_id)
    except ValueError:
        pass
    raise InvalidValue(f"invalid cursor {cursor!r}; follow the Link header")
