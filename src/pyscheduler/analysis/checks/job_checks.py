"""Checks for the problems of a job that are not the state of one of its entries."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import islice

from pyscheduler.analysis.causes import Cause, Message, SystemCause
from pyscheduler.analysis.checks.external_checks import check_skipping, check_upstream_order
from pyscheduler.analysis.checks.source_checks import check_pending_pod, check_synced_job
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.dependency_chain import find_via_entry
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.forecast.resolution.state_resolver import compute_late_time
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

# Called with the job and its next entry whenever the job's status is recomputed. A cause whose
# `since` is in the future is not reported yet; the status is recomputed at that time.
type JobCheck = Callable[[StoreForecaster, Job, Entry | None], Iterable[Cause]]

_CALENDAR_WARNING_SECONDS = 90 * DAY
_MAX_SCANNED_ENTRIES = 200


def check_cycle(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    if job.name in forecaster.config.graph.cyclic_jobs:
        yield Cause(job.name, "cycle", None)


def check_silence(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    """Yield a cause if a known job is late, and nothing has ever reported it or could start it.

    The forecast cannot tell such an entry from one before the job existed, so it is `assumed`.
    """
    if forecaster.get_monitoring_start(job) is not None or job.is_manual or not job.enabled:
        return
    if job.origin or not (known_job := forecaster.snapshot.read_known_job(job)):
        return
    for entry in _iter_unrecorded_entries(forecaster, job, known_job.since):
        first_start = entry.start
        if job.clock_schedule and (firing := job.clock_schedule.first_after(known_job.since)):
            first_start = min(first_start, job.get_start_time(firing))
        late_at = compute_late_time(job, entry.start, entry.firing)
        is_late = late_at <= forecaster.now
        since = late_at - (entry.start - first_start) if is_late else late_at
        message: Message
        if job.external:
            message = "has never reported a run; the first was due at ", first_start
            yield Cause(job.name, "no_data", entry, since, message=message)
        else:
            message = "no daemon or tick is starting jobs; the first was due at ", first_start
            root = SystemCause("runner", "silent", message, since)
            yield Cause(job.name, "silent", entry, since, message=("has no runner",), root=root)
        if is_late:
            return


def _iter_unrecorded_entries(
    forecaster: StoreForecaster, job: Job, since: float
) -> Iterator[Entry]:
    """Yield the due entries from `since` that follow the job's last run or hold, newest first."""
    last_run = forecaster.snapshot.find_latest_run(job.name)
    entries = iter_entries(forecaster, job.name, forecaster.now, forward=False)
    for entry in islice(entries, _MAX_SCANNED_ENTRIES):
        if entry.start > forecaster.now:
            continue
        if entry.state != "assumed" or entry.conditional or (entry.firing or entry.start) < since:
            return
        if last_run and last_run.started >= entry.start:
            return
        if job.is_follower and not ((via := find_via_entry(forecaster, entry)) and via.run):
            return  # its upstream is the problem
        yield entry


def check_starvation(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    """Yield a cause once a job has waited a day for a slot.

    The run that occupies the slot is no overrun if it has neither a history nor a schedule.
    """
    snapshot, now = forecaster.snapshot, forecaster.now
    if not forecaster.config.max_parallel or snapshot.get_runs_in_progress(job.name, now):
        return
    entries = iter_entries(forecaster, job.name, now, forward=False)
    entry = next((entry for entry in entries if entry.state != "expected"), None)
    if not entry or entry.state != "queued":
        return
    runs = (
        next(snapshot.iter_successes(job.name, 0, newest_first=True), None),
        next(snapshot.iter_failures(job.name, 0, now, newest_first=True), None),
    )
    last_activity = max(
        forecaster.get_monitoring_start(job) or now,
        *(run.finished or 0 if run else 0 for run in runs),
        *(hold.end for hold in snapshot.get_holds(job.name, end=now)),
    )
    # A newer firing replaces the queued one, so the wait counts from the first that did not run.
    first_entry = next(iter_entries(forecaster, job.name, last_activity, forward=True), entry)
    start = min(first_entry.firing or first_entry.start, entry.firing or entry.start)
    message = "has been waiting for a slot since ", start
    yield Cause(job.name, "late", entry, start + DAY, message=message)


def check_calendar(forecaster: StoreForecaster, job: Job, _: Entry | None) -> Iterator[Cause]:
    return iter_calendar_causes(job, forecaster.now)


def iter_calendar_causes(job: Job, now: float) -> Iterator[Cause]:
    """Yield a cause if the holiday data of the job's calendar has ended or is about to."""
    calendar = job.clock_schedule.calendar if job.clock_schedule and job.enabled else None
    year = to_local_date(now, job.zone).year
    if not calendar or not (data_end := calendar.find_data_end(year)):
        return
    end = get_midnight(date(data_end[0] + 1, 1, 1), job.zone)
    message = (calendar.format_data_end(*data_end, has_ended=end <= now),)
    root = SystemCause(f"calendar:{calendar.name}", "calendar_expiring", message, verb="affects")
    for since in (end - _CALENDAR_WARNING_SECONDS, end):  # an `ack` of the first ends at the second
        yield Cause(job.name, root.kind, None, since, root=root)


JOB_CHECKS: tuple[JobCheck, ...] = (
    check_cycle,
    check_synced_job,
    check_pending_pod,
    check_silence,
    check_starvation,
    check_calendar,
    check_skipping,
    check_upstream_order,
)
