"""What cron and systemd do with a firing, whatever pysched's dependencies and holds say."""

from math import inf

from pyscheduler.schedule.clocks import OnCalendar, OnUnitActive, OnUnitInactive
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot

_TIMER_CLOCKS = (OnCalendar, OnUnitActive, OnUnitInactive)


def starts_at_firing(job: Job) -> bool:
    """Return whether another scheduler starts `job` at its firings, whatever its upstreams do."""
    return job.clock_schedule is not None and not has_runner(job) and not is_sensor(job)


def has_runner(job: Job) -> bool:
    """Return whether pysched starts `job`, here or on the host of its source."""
    return not job.external or bool(job.origin and job.origin.has_runner)


def is_sensor(job: Job) -> bool:
    return bool(job.origin and job.origin.workflow and job.origin.workflow.is_sensor)


def ends_with_upstream(job: Job, upstream_name: str) -> bool:
    """Return whether `job` is a sensor that only waits for `upstream_name`."""
    workflow = job.workflow
    return bool(
        workflow and workflow.is_sensor and not upstream_name.startswith(f"{workflow.name}/")
    )


def has_known_retries(job: Job) -> bool:
    """Return whether the `retry_delay` of a run of `job` means that a retry will start."""
    return has_runner(job) or job.workflow is not None


def is_hold_enforced(job: Job) -> bool:
    """Return whether a hold stops the firings of `job`."""
    return not starts_at_firing(job) or bool(job.origin and job.origin.enforces_hold)


def get_observed_until(snapshot: Snapshot, job: Job) -> float:
    """Return the time up to which every start and end of a run of `job` is in `snapshot`."""
    if not job.origin:
        return snapshot.now
    covered_until = snapshot.get_source_status(job.origin.source).covered_until
    return -inf if covered_until is None else min(covered_until, snapshot.now)


def is_timer(job: Job) -> bool:
    clocks = job.clock_schedule.clocks if job.clock_schedule and job.external else ()
    return any(isinstance(clock, _TIMER_CLOCKS) for clock in clocks)


def find_covering_run(snapshot: Snapshot, job: Job, firing: float) -> Run | None:
    """Return the run because of which `firing`, which has none of its own, is not missed.

    systemd starts no second instance of an active unit, nor does a CronJob that forbids it. And a
    random delay can carry a start past the next firing, whose run it then appears to be.
    """
    is_exclusive = is_timer(job) or (job.origin and job.overlap == "skip")
    if is_exclusive and (runs := snapshot.get_runs_in_progress(job.name, firing)):
        return runs[-1]
    if job.external and job.jitter and (run := snapshot.find_earliest_run(job.name, firing)):
        return run if run.started <= firing + job.jitter + job.grace else None
    return None
