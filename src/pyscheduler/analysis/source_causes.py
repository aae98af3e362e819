"""Why a synced job has not started, or blocks its followers."""

from pyscheduler.analysis.causes import Cause, Message
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job

OUTCOME_ADVICE = "use `on: done`, run cron with -L 15, or wrap the job in `pysched exec`"


def build_unknown_job_cause(job: Job) -> Cause:
    message = (f"is not a job of the source {job.source}; check its name in the config",)
    return Cause(job.name, "unknown_job", None, message=message)


def describe_wait(forecaster: Forecaster, job: Job, entry: Entry) -> Message:
    """Return why the overdue `entry` has not started, if the source of `job` reports it."""
    reason = forecaster.snapshot.get_synced_job_state(job.name).wait_reason if job.origin else ""
    return format_wait(reason, entry.start) if reason else ()


def format_wait(reason: str, start: float) -> Message:
    return f"cannot start ({reason}), scheduled ", start


def find_source_blocker_cause(job: Job, entry: Entry | None) -> Cause | None:
    """Return why `job` blocks a follower; `entry` is the one that the follower requires."""
    message: Message
    if entry and entry.run and entry.state == "unknown":
        if entry.run.has_unknown_end:
            details = ", but its end was not logged; wrap the job in `pysched exec`"
        else:
            details = f", but its outcome was not logged; {OUTCOME_ADVICE}"
        message = "ran at ", entry.start, details
        return Cause(job.name, "unknown", entry, entry.finish, message=message)
    if not job.origin:
        return None
    if job.origin.status == "missing":
        return build_unknown_job_cause(job)
    if job.origin.status == "pending":
        return Cause(job.name, "unsynced", None, message=("has not been synced yet",))
    if entry and entry.state == "assumed":
        message = "has no synced run for ", entry.start
        return Cause(job.name, "unsynced", entry, entry.start, message=message)
    return None
