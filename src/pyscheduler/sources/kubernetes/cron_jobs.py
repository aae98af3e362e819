"""A CronJob as a job, and the check that its controller is alive."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.config.yaml_nodes import MAX_JOBS
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.sources.kubernetes.resources import CronJob, Job, Metadata
from pyscheduler.sources.records import SyncedJob

SCHEDULED_TIME_ANNOTATION = "batch.kubernetes.io/cronjob-scheduled-timestamp"
INSTANTIATE_ANNOTATION = "cronjob.kubernetes.io/instantiate"

_UNIT_SECONDS = {"h": HOUR, "m": MINUTE, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DURATION_TERM = r"([0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)(h|ms|m|s|us|µs|ns)"
_MAX_CONTROLLER_DELAY_SECONDS = 60
# One overdue CronJob is a problem of its own, such as a quota, and is reported as that.
_MIN_OVERDUE_COUNT = 2


class _Timing(Struct, frozen=True, gc=False):
    expression: str
    zone_name: str | None
    period: int = 0  # of `@every`
    anchor: int = 0  # a firing of `@every`, or the creation


def build_job_name(metadata: Metadata, name: str = "") -> str:
    return f"{metadata.namespace}/{name or metadata.name}"


def _get_timing(cron_job: CronJob) -> _Timing:
    expression, zone_name = cron_job.spec.schedule.strip(), cron_job.spec.time_zone
    if expression.startswith(("TZ=", "CRON_TZ=")):  # only new CronJobs may not have this
        zone_name, _, expression = expression.partition("=")[2].partition(" ")
    if not (expression.startswith("@") and re.fullmatch(f"@every ({_DURATION_TERM})+", expression)):
        return _Timing(expression, zone_name)
    terms = re.findall(_DURATION_TERM, expression)
    period = max(int(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in terms)), 1)
    if period < MINUTE:  # a Job is named after its minute
        return _Timing("* * * * *", "UTC", period)
    # It counts from the last firing. The earliest time with that phase is a stable definition.
    created_at, last_firing = int(cron_job.metadata.created_at), cron_job.status.last_schedule_time
    phase = (int(last_firing.timestamp()) - created_at) % period if last_firing else 0
    return _Timing("", "UTC", period, created_at + (phase or period))


def _build_timing_settings(timing: _Timing, default_zone: ZoneInfo | None) -> dict[str, Any]:
    schedule = {"cron": timing.expression, "dialect": "kubernetes"}
    if timing.anchor:
        start = datetime.fromtimestamp(timing.anchor, UTC).isoformat()
        schedule = {"every": f"{timing.period}s", "start": start}
    return {"schedule": schedule, "timezone": timing.zone_name or (default_zone or UTC_ZONE).key}


def build_synced_job(cron_job: CronJob, default_zone: ZoneInfo | None) -> SyncedJob:
    """Return `cron_job` as a job. `default_zone` is the controller's, if the config gives it."""
    spec, timing, name = cron_job.spec, _get_timing(cron_job), build_job_name(cron_job.metadata)
    settings, notes = _build_timing_settings(timing, default_zone), []
    if not (timing.zone_name or default_zone):
        notes.append("It has no timeZone, so UTC is assumed; else set `timezone` on the source.")
    if spec.concurrency_policy == "Forbid":
        settings["overlap"] = "skip"
    elif spec.concurrency_policy == "Allow":
        settings["overlap"] = "allow"
    return SyncedJob(
        name,
        settings,
        location=f"CronJob {name}",
        notes=tuple(notes),
        hold_reason="suspended" if spec.suspend else None,
    )


def find_firing(job: Job, cron_job: CronJob | None) -> float | None:
    """Return the firing that `job` was created for, or None if it was created manually."""
    metadata, timing = job.metadata, _get_timing(cron_job) if cron_job else _Timing("", None)
    try:
        firing = datetime.fromisoformat(metadata.get_annotation(SCHEDULED_TIME_ANNOTATION))
    except ValueError:
        # Before Kubernetes 1.28, only the name has the firing, in minutes.
        match = re.search(r"-([0-9]{8})$", metadata.name)
        if not match or metadata.get_annotation(INSTANTIATE_ANNOTATION):
            return None
        minute = int(match[1]) * MINUTE
        offset = (timing.anchor - minute) % timing.period if timing.anchor else 0
        is_plausible = offset < MINUTE and minute <= metadata.created_at + DAY
        return minute + offset if is_plausible else None
    seconds = firing.timestamp()
    return seconds - seconds % MINUTE if 0 < timing.period < MINUTE else seconds


@lru_cache(maxsize=MAX_JOBS)
def _build_schedule(timing: _Timing, default_zone: ZoneInfo | None) -> Schedule | None:
    settings = _build_timing_settings(timing, default_zone)
    return build_external_job("CronJob", settings, UTC_ZONE, []).clock_schedule


def check_controller(
    cron_jobs: Iterable[CronJob], default_zone: ZoneInfo | None, now: float
) -> str | None:
    """Return an error if several CronJobs are overdue, and none has been scheduled since.

    The controller's lease would tell directly, but few users may read it.
    """
    cron_jobs, cutoff = list(cron_jobs), now - _MAX_CONTROLLER_DELAY_SECONDS
    times = (cron_job.status.last_schedule_time for cron_job in cron_jobs)
    last_activity = max((time.timestamp() for time in times if time), default=-inf)
    overdue_count = 0
    for cron_job in cron_jobs:
        spec, after = cron_job.spec, max(last_activity, cron_job.metadata.created_at)
        # A live controller skips the firings of these too.
        is_blocked = spec.concurrency_policy == "Forbid" and cron_job.status.active
        if after >= cutoff or spec.suspend or is_blocked or spec.starting_deadline_seconds:
            continue
        schedule = _build_schedule(_get_timing(cron_job), default_zone)
        overdue_count += bool(schedule and (schedule.first_after(after) or inf) <= cutoff)
    if overdue_count < _MIN_OVERDUE_COUNT:
        return None
    return "the CronJob controller creates no Jobs, although several are overdue"
