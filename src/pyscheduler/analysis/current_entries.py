"""The entries that decide the health of a job: those that are failed, running, overdue or next."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from pyscheduler.analysis.failures import FailureResolver
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.analysis.suspended_entries import find_suspended_entries
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries, iter_entries
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import FAILURE_STATES, OVERDUE_STATES, PENDING_STATES
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.timeutils.timezones import to_local_date

_MAX_EARLIER_ENTRIES = 50  # a `grace` may span many firings
_MAX_LATER_RUNS = 50


class CurrentEntries(Struct, frozen=True):
    failed: list[Entry]
    running: tuple[Entry, ...]
    latest_due: list[Entry]  # the latest entry that has come due, for each distinct `params`
    overdue: list[Entry]  # due without a run; the first is the one to display
    next: Entry | None
    suspended: list[Entry]  # they cannot run, but their deadlines stand

    def get_all(self) -> list[Entry]:
        next_entries = [self.next] if self.next else []
        return [*self.failed, *self.running, *reversed(self.overdue), *next_entries]


def find_current_entries(forecaster: StoreForecaster, job: Job) -> CurrentEntries:
    running_runs = forecaster.snapshot.get_runs_in_progress(job.name, forecaster.now)
    previous_entry, next_entry = find_adjacent_entries(forecaster, job.name)
    latest_due = _find_latest_due_entries(forecaster, job, previous_entry)
    overdue = [
        entry
        for latest_entry in latest_due
        if not latest_entry.run
        for entry in _iter_overdue_entries(forecaster, job, latest_entry)
    ]
    if job.retries.count or forecaster.snapshot.get_open_requests(job.name):
        # Retries and requested runs can have any run date, and can belong to a manual job.
        for entry in forecaster.get_pending_reruns(job):
            if entry.start <= forecaster.now and _is_overdue(entry):
                overdue += [] if entry in overdue else [entry]
            elif entry.state in PENDING_STATES and (
                next_entry is None or entry.start < next_entry.start
            ):
                next_entry = entry
    failures = FailureResolver(forecaster, job).find_unresolved_failures() if job.enabled else []
    return CurrentEntries(
        list(filter(None, map(forecaster.find_entry, failures))),
        tuple(map(forecaster.build_run_entry, running_runs)),
        latest_due,
        overdue,
        next_entry,
        find_suspended_entries(forecaster, job, latest_due),
    )


def find_idle_entries(forecaster: StoreForecaster, job: Job) -> CurrentEntries | None:
    """Return the current entries with no duration estimates, or None if `job` may need them.

    Fitting an estimate costs more than the rest of a status. It affects only the end of the next
    entry if the job has no upstream, deadline or fault, and has finished all that was due.
    """
    if job.depends_on or job.deadline or job.workflow or job.name not in forecaster.config.jobs:
        return None
    if forecaster.what_ifs or forecaster.snapshot.get_runs_in_progress(job.name, forecaster.now):
        return None
    current = find_current_entries(forecaster.without_estimates, job)
    is_idle = not (current.failed or current.overdue) and all(
        entry.run for entry in current.latest_due
    )
    return current if is_idle and current.next and current.next.state == "expected" else None


def _find_latest_due_entries(
    forecaster: StoreForecaster, job: Job, previous_entry: Entry | None
) -> list[Entry]:
    if previous_entry is None:
        return []
    entries = [previous_entry]
    for params in job.clock_schedule.distinct_params if job.clock_schedule else ():
        if params != previous_entry.params:
            entries += islice(_iter_due_entries(forecaster, job, params, forecaster.now), 1)
    return entries


def _iter_due_entries(
    forecaster: StoreForecaster, job: Job, params: Params, until: float
) -> Iterator[Entry]:
    """Yield the entries with `params` that are due by `until`, newest first."""
    schedule = job.clock_schedule
    assert schedule
    instant = schedule.get_firing_cutoff(until)
    for _ in range(_MAX_EARLIER_ENTRIES):
        if (firing := schedule.find_last_with_params(params, instant)) is None:
            return
        entry = forecaster.find_entry(
            EntryRef(job.name, to_local_date(firing, job.zone), firing, params)
        )
        if entry and entry.state != "expected" and entry.start <= forecaster.now:
            yield entry
        instant = firing - 1


def _iter_overdue_entries(
    forecaster: StoreForecaster, job: Job, latest_entry: Entry
) -> Iterator[Entry]:
    """Yield `latest_entry` if it is overdue, and the missed entry that it may be hiding.

    A stopped job that fires every minute is always within the grace of its latest firing.
    """
    if not _is_unsynced(forecaster, job, latest_entry):
        if not _is_overdue(latest_entry) or _is_excused(forecaster, job, latest_entry):
            return
        yield latest_entry
        if latest_entry.state not in ("due", "late"):
            return
    earlier_entries: Iterator[Entry]
    if latest_entry.firing is None:
        entries = iter_entries(forecaster, job.name, forecaster.now, forward=False)
        earlier_entries = (entry for entry in entries if entry.run_date < latest_entry.run_date)
    elif not job.clock_schedule:  # it inherits its firings
        earlier_entries = iter_entries(forecaster, job.name, latest_entry.firing - 1, forward=False)
    else:
        until = job.get_start_time(latest_entry.firing) - 1
        earlier_entries = _iter_due_entries(forecaster, job, latest_entry.params, until)
    for entry in islice(earlier_entries, _MAX_EARLIER_ENTRIES):
        if entry.state == "due" or _is_unsynced(forecaster, job, entry):
            continue
        if entry.state in ("late", "missed") and not _is_excused(forecaster, job, entry):
            yield entry
        return


def _is_unsynced(forecaster: StoreForecaster, job: Job, entry: Entry) -> bool:
    """Return whether `entry` is too recent for the last sync to tell if it was missed."""
    if not job.origin or entry.state != "assumed":
        return False
    monitoring_start = forecaster.get_monitoring_start(job)
    return monitoring_start is not None and entry.start >= monitoring_start


def _is_overdue(entry: Entry) -> bool:
    # A failure here comes from a what-if.
    return entry.state in OVERDUE_STATES or entry.state in FAILURE_STATES


def _is_excused(forecaster: StoreForecaster, job: Job, entry: Entry) -> bool:
    """Return whether a later run did the work of `entry`, or its schedule was not yet in force."""
    if entry.retry_of or entry.request:
        return False
    run = forecaster.snapshot.find_latest_run(job.name)
    for _ in range(_MAX_LATER_RUNS):
        if run is None or run.started < entry.start:
            break
        ref = forecaster.matcher.match_run(run)
        has_same_params = ref.params == entry.params or (run.is_implicit and ref.firing is None)
        is_later = ref.run_date >= entry.run_date and (
            ref.firing is None or ref.firing >= (entry.firing or 0)
        )
        if has_same_params and is_later:
            return True
        run = forecaster.snapshot.find_latest_run(job.name, run.started)
    # A runner records the definitions of its own jobs, and the forecast allows for those.
    known_job = forecaster.snapshot.read_known_job(job) if job.external else None
    return bool(known_job and known_job.is_redefined and entry.start < known_job.since)
