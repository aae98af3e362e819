"""Checks for the problems of sources, and of the jobs that depend on them."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from pyscheduler.analysis.causes import Cause, Message, SystemCause
from pyscheduler.analysis.source_causes import OUTCOME_ADVICE, build_unknown_job_cause, format_wait
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.model.sources import SourceConfig, SourceStatus
from pyscheduler.schedule.model.states import CANNOT_START_PREFIX

_KEY_PREFIX = "source:"
_MAX_MISSED_SYNCS = 3
# A sync has a duration of its own, which matters beside a short interval.
_MIN_STALE_SECONDS = 30


def get_source_key(source_name: str) -> str:
    """Return the key of the problem whose root cause is the source `source_name`."""
    return f"{_KEY_PREFIX}{source_name}"


def get_stale_seconds(config: Config, source: SourceConfig) -> float:
    """Return the time with no sync after which `source` is down."""
    period = max(source.interval, config.ticks.period if config.ticks else 0)
    return max(_MAX_MISSED_SYNCS * period, _MIN_STALE_SECONDS)


def check_sources(forecaster: StoreForecaster) -> Iterator[SystemCause]:
    config = forecaster.config
    for name, source in config.sources.items():
        status = forecaster.snapshot.get_source_status(name)
        if outage := _find_outage(status, get_stale_seconds(config, source), forecaster.now):
            details, since = outage
            message = f"source {name} ", *details
            job_names = config.jobs_by_source[name]
            yield SystemCause(get_source_key(name), "source_down", message, since, job_names)
        elif status.warnings:
            message = (f"source {name}: {'; '.join(status.warnings)}",)
            yield SystemCause(get_source_key(name), "source_warning", message)


def mark_syncing(causes: Iterable[SystemCause], snapshot: Snapshot) -> list[SystemCause]:
    """Return `causes`, in which a source that is stale, but has not failed, is `syncing`."""

    def mark_cause(cause: SystemCause) -> SystemCause:
        status = snapshot.get_source_status(cause.key.removeprefix(_KEY_PREFIX))
        if cause.kind != "source_down" or status.error:
            return cause
        age: Message = ("; last synced ", status.synced_at) if status.synced_at else ()
        return replace(cause, kind="syncing", message=(f"source {status.name} is syncing", *age))

    return list(map(mark_cause, causes))


def _find_outage(
    status: SourceStatus, stale_seconds: float, now: float
) -> tuple[Message, float] | None:
    """Return the description and the start of the outage at `now`, if there is one."""
    if status.error and status.error_since is not None and status.error_since <= now:
        age: Message = ("; last synced ", status.synced_at) if status.synced_at else ()
        return (f"is down: {status.error}", *age), status.error_since
    advice = "; run `pysched sync` or the daemon"
    if status.active_at is None:
        return (f"has not been synced yet{advice}",), float("-inf")
    if now >= (stale_at := status.active_at + stale_seconds):
        return ("has not been synced since ", status.active_at, advice), stale_at
    return None


def check_synced_job(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    """Yield a cause if `job` or an upstream is missing, or an upstream can never release it."""
    config = forecaster.config
    if not config.sources:
        return
    # Another scheduler starts its own scheduled jobs regardless of their upstreams.
    edges = () if not job.enabled or (job.external and job.clock_schedule) else job.depends_on
    for candidate in (job, *(config.jobs[edge.job] for edge in edges)):
        if candidate.origin and candidate.origin.status == "missing":
            yield build_unknown_job_cause(candidate)
    for upstream_name in _list_upstreams_without_outcome(config, job):
        message = (f"logs no exit status, which `on: success` needs; {OUTCOME_ADVICE}",)
        yield Cause(upstream_name, "unknown_outcome", None, message=message)


def check_pending_pod(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    """Yield a cause if a Kubernetes Job of `job` exists, but its pod cannot start.

    Such a Job may be ours, manual, or older than the first sync, and then no entry is late.
    """
    snapshot, source = forecaster.snapshot, forecaster.config.sources.get(job.source or "")
    if job.kubernetes:
        for run in snapshot.get_runs_in_progress(job.name, forecaster.now):
            if run.reason and run.finished is None:
                message = format_wait(run.reason.removeprefix(CANNOT_START_PREFIX), run.started)
                if not run.reason.startswith(CANNOT_START_PREFIX):
                    message = "started at ", run.started, f", and {run.reason}"
                entry = forecaster.build_run_entry(run)
                yield Cause(job.name, "late", entry, run.started + job.grace, message=message)
    elif source and source.type == "kubernetes":
        state = snapshot.get_synced_job_state(job.name)
        if state.wait_reason and (start := state.next_start) is not None:
            message = format_wait(state.wait_reason, start)
            yield Cause(job.name, "late", None, start + job.grace, message=message)


def list_outcome_warnings(config: Config, source_name: str) -> list[str]:
    """Return a warning for each job that waits for a success that `source_name` cannot report."""
    return [
        f"{job.name} waits for a success of {upstream_name}, which logs no exit status; "
        f"{OUTCOME_ADVICE}"
        for job in config.jobs.values()
        for upstream_name in _list_upstreams_without_outcome(config, job)
        if config.jobs[upstream_name].source == source_name
    ]


def _list_upstreams_without_outcome(config: Config, job: Job) -> list[str]:
    if job.external or not job.enabled:
        return []
    return [
        edge.job
        for edge in job.depends_on
        if edge.on == "success"
        and (origin := config.jobs[edge.job].origin)
        and not origin.logs_outcome
    ]
