"""The jobs, runs and operator actions of a workspace, in the format of `pysched export`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from pyscheduler.analysis.checks.system_checks import check_runner
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.formatting.times import format_full_datetime
from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.sources import find_source_for_job
from pyscheduler.schedule.ticks import format_period
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.literals import WEEKDAYS
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.sources.host.export_format import (
    FORMAT_VERSION,
    RUN_ID_PREFIX,
    ExportedJob,
    ExportPage,
)
from pyscheduler.sources.records import SyncedRun
from pyscheduler.store.snapshots.export_snapshot import ExportSnapshot

PAGE_RUN_COUNT = 20_000
# The keys that describe when a job runs. Any other may hold a command or a secret.
_EXPORTED_KEYS = frozenset(
    {"schedule", "depends_on", "trigger", "enabled", "monitor", "grace", "jitter", "deadline"}
    | {"timeout", "overlap", "catch_up", "description", "owner", "tags", "fingerprint"}
)


class _Cursor(Struct):
    last_id: int = 0
    last_start: float | None = None  # of that run: a store that is replaced repeats the ids
    pending_ids: tuple[int, int] | None = None  # the range that is still to be sent
    open_ids: list[int] = []  # runs that may still change
    last_event_id: int = 0


def build_export_page(
    forecaster: StoreForecaster,
    job_nodes: Mapping[str, Sequence[Node]],
    since: float,
    cursor_text: str,
) -> ExportPage:
    """Return what has changed after `cursor_text`, omitting runs that started before `since`."""
    snapshot, cursor = ExportSnapshot(forecaster.snapshot), _Cursor()
    with suppress(msgspec.DecodeError):
        cursor = msgspec.json.decode(cursor_text, type=_Cursor)
    if cursor.last_id and snapshot.find_start_by_id(cursor.last_id) != cursor.last_start:
        cursor = _Cursor()
    runs = [run for id in cursor.open_ids for run in snapshot.get_own_runs(id, id, 0, 1)]
    if not cursor.pending_ids:
        cursor.pending_ids = cursor.last_id + 1, (last_id := snapshot.get_last_run_id())
        cursor.last_id, cursor.last_start = last_id, snapshot.find_start_by_id(last_id)
    first_id, last_id = cursor.pending_ids
    page = snapshot.get_own_runs(first_id, last_id, since, PAGE_RUN_COUNT)
    cursor.pending_ids = (first_id, page[-1].id - 1) if len(page) == PAGE_RUN_COUNT else None
    runs += page
    cursor.open_ids = [run.id for run in runs if _may_change(run, forecaster.now)]
    events = [event for event in snapshot.get_all_events() if event.id > cursor.last_event_id]
    cursor.last_event_id = max((event.id for event in events), default=cursor.last_event_id)
    return ExportPage(
        FORMAT_VERSION,
        list(_iter_jobs(forecaster.config, snapshot, job_nodes, since)),
        list(map(_convert_run, runs)),
        [event for event in events if event.at >= since or event.kind in ("hold", "release")],
        msgspec.json.encode(cursor).decode(),
        has_more=cursor.pending_ids is not None,
        runner_error=_find_runner_error(forecaster),
    )


def _may_change(run: Run, now: float) -> bool:
    """A result that arrives late replaces the state `lost`."""
    return run.finished is None or (run.state == "lost" and run.finished > now - DAY)


def _convert_run(run: Run) -> SyncedRun:
    return SyncedRun(
        f"{RUN_ID_PREFIX}{run.id}:{run.started:.3f}",
        run.job,
        run.state,
        run.started,
        run.finished,
        run.exit_code,
        run.scheduled_for,
        run.run_date,
        run.attempt,
        run.params,
        run.reason,
        run.host,
        retry_delay=run.retry_delay,
        cpu_seconds=run.cpu_seconds,
        peak_memory=run.peak_memory,
        log_reference=run.log and f"{RUN_ID_PREFIX}{run.id}",
    )


def _iter_jobs(
    config: Config, snapshot: ExportSnapshot, job_nodes: Mapping[str, Sequence[Node]], since: float
) -> Iterator[ExportedJob]:
    """Yield the config's jobs and those with recent runs, but not what its own sources list."""
    for name in dict.fromkeys([*job_nodes, *snapshot.get_job_names()]):
        if (source := find_source_for_job(config.sources, name)) and source.prefix:
            continue
        first_start = snapshot.find_first_own_start(name, since)
        if name in job_nodes:
            job = config.jobs[name]
            settings = _build_settings(job, job_nodes[name])
            yield ExportedJob(name, settings, job.location, job.external, first_start)
        elif first_start is not None:
            yield ExportedJob(name, first_start=first_start)


def _build_settings(job: Job, nodes: Sequence[Node]) -> dict[str, Any]:
    settings: dict[str, Any] = {} if job.origin else {"timezone": job.zone.key}
    for node in nodes[-1:] if job.origin else nodes:  # `defaults` skips a source's job
        items = node.value.items() if isinstance(node.value, dict) else ()
        values = {key.lower(): _convert_node(child) for key, (_, child) in items}
        settings |= {key: value for key, value in values.items() if key in _EXPORTED_KEYS}
    if (schedule := job.clock_schedule) and (calendar := schedule.calendar):
        name = calendar.name or "calendar"
        settings |= {"calendar": name, "calendars": {name: _convert_calendar(calendar)}}
    if schedule and (ticks := schedule.ticks):
        settings["ticks"] = [format_period(ticks.period), ticks.zone.key, ticks.offset]
    return settings


def _convert_node(node: Node) -> object:
    if isinstance(node.value, dict):
        return {key: _convert_node(child) for key, (_, child) in node.value.items()}
    if isinstance(node.value, list):
        return list(map(_convert_node, node.value))
    if node.is_null:
        return None
    # `params` tells 1 from "1".
    with suppress(msgspec.DecodeError):
        value = node.value if node.is_quoted else msgspec.json.decode(node.value)
        if str(value).lower() == node.value:
            return value
    return node.value


def _convert_calendar(calendar: Calendar) -> dict[str, list[str]]:
    return {
        "days": [WEEKDAYS[weekday] for weekday in sorted(calendar.weekdays)],
        "holidays": list(calendar.holidays),
        "except": [
            to_utc_datetime(day * DAY).date().isoformat() for day in sorted(calendar.excluded)
        ],
    }


def _find_runner_error(forecaster: StoreForecaster) -> str | None:
    zone = forecaster.config.zone
    for cause in check_runner(forecaster):
        return "".join(
            part if isinstance(part, str) else f"{format_full_datetime(part, zone)} ({zone})"
            for part in cause.message
        )
    return None
