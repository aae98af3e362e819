"""Lookup of a job's timeline bars: recorded runs, and forecast entries that have no run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from math import inf

from msgspec.structs import replace

from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import get_midnight

type _SortKey = tuple[float, float, int, int, str]


def find_current_entry(forecaster: StoreForecaster, ref: EntryRef) -> Entry | None:
    """Return the current entry for `ref`, whose run may have started or finished since."""
    if ref.run and (run := forecaster.snapshot.find_run_by_id(ref.job, ref.run.id)):
        return forecaster.build_run_entry(run)
    entry = forecaster.find_entry(replace(ref, run=None))
    return None if entry and entry.state == "dropped" else entry


def select_default_entry(
    forecaster: StoreForecaster, status: JobStatus, horizon: float
) -> Entry | None:
    """Return the entry that explains `status`.

    Fall back to the next entry if it starts by `horizon`, and then to the one nearest to now.
    """
    if status.running:
        return status.running[0]
    last_entry = forecaster.build_run_entry(status.last_run) if status.last_run else None
    next_entry = status.next_entry
    if status.condition in FAILURE_STATES:
        return last_entry
    if status.overdue_entry:
        return status.overdue_entry
    if next_entry and (next_entry.start <= horizon or next_entry.state == "blocked"):
        return next_entry
    return _select_closest_entry([last_entry, next_entry], forecaster.now)


def find_adjacent_entry(
    forecaster: StoreForecaster, entry: Entry, *, forward: bool
) -> Entry | None:
    """Return the job's entry after `entry`, or before it if `forward` is false."""
    origin = entry.start if entry.firing is None else entry.firing
    if entry.firing is None and forecaster.config.get_job(entry.job).is_follower:
        origin = get_midnight(entry.run_date, forecaster.config.get_job(entry.job).zone)
    return _find_entry_beyond(forecaster, entry.job, _get_sort_key(entry), origin, forward)


def find_nearest_entry(forecaster: StoreForecaster, job_name: str, instant: float) -> Entry | None:
    # A follower can start a day or more after its run date begins.
    is_per_run = job_name in forecaster.config.graph.per_run_edges
    margin_seconds = (
        DAY if forecaster.config.get_job(job_name).is_follower and not is_per_run else 0
    )
    sort_key = (instant, inf, 0, 0, "")
    before = _find_entry_beyond(forecaster, job_name, sort_key, instant + margin_seconds, False)
    after = _find_entry_beyond(forecaster, job_name, sort_key, instant - 2 * margin_seconds, True)
    if before and not margin_seconds and forecaster.config.get_job(job_name).depends_on:
        # It may have fired already and be waiting.
        after = find_adjacent_entry(forecaster, before, forward=True)
    return _select_closest_entry([before, after], instant)


def find_cell_entry(
    forecaster: StoreForecaster, job_name: str, start: float, end: float
) -> Entry | None:
    """Return the entry for the cell from `start` to `end`: a failure, or else the nearest entry."""
    failure = next(forecaster.snapshot.iter_failures(job_name, start, end), None)
    return (
        forecaster.build_run_entry(failure)
        if failure
        else find_nearest_entry(forecaster, job_name, (start + end) / 2)
    )


def find_adjacent_failure(
    forecaster: StoreForecaster, job_name: str, instant: float, *, forward: bool
) -> Entry | None:
    start, end = (instant + TIME_EPSILON_SECONDS, inf) if forward else (-inf, instant)
    run = next(
        forecaster.snapshot.iter_failures(job_name, start, end, newest_first=not forward), None
    )
    return forecaster.build_run_entry(run) if run else None


def iter_upcoming_entries(
    forecaster: StoreForecaster, statuses: Iterable[JobStatus], max_per_job: int
) -> Iterator[Entry]:
    """Yield up to `max_per_job` future entries of each job, by start time, upstreams first."""
    yielded_counts: Counter[str] = Counter()
    rank = forecaster.config.graph.rank
    first_entries = [
        entry
        for status in statuses
        if (entry := _find_pending_overdue_entry(status) or status.next_entry)
    ]
    heap = [
        (entry.start, rank.get(entry.job, 0), index, entry)
        for index, entry in enumerate(first_entries)
    ]
    heapify(heap)
    while heap:
        *_, tie_breaker, queued_entry = heappop(heap)
        entry = find_current_entry(forecaster, queued_entry.ref)
        # Its start moved after the status was computed.
        if entry and entry.start > queued_entry.start:
            heappush(heap, (entry.start, rank.get(entry.job, 0), tie_breaker, entry))
            continue
        if entry and not entry.run:
            yield entry
            yielded_counts[entry.job] += 1
        if yielded_counts[queued_entry.job] < max_per_job and (
            next_entry := find_adjacent_entry(forecaster, entry or queued_entry, forward=True)
        ):
            heappush(heap, (next_entry.start, rank.get(next_entry.job, 0), tie_breaker, next_entry))


def _find_pending_overdue_entry(status: JobStatus) -> Entry | None:
    entry = status.overdue_entry
    return entry if entry and entry.state != "missed" else None


def _find_entry_beyond(
    forecaster: StoreForecaster, job_name: str, sort_key: _SortKey, origin: float, forward: bool
) -> Entry | None:
    def is_beyond(entry: Entry) -> bool:
        return _get_sort_key(entry) > sort_key if forward else _get_sort_key(entry) < sort_key

    snapshot, instant = forecaster.snapshot, sort_key[0]
    adjacent_run = (
        snapshot.find_earliest_run(job_name, instant)
        if forward
        else snapshot.find_latest_run(job_name, instant)
    )
    runs = filter(
        None, [*snapshot.get_runs(job_name, instant, instant + TIME_EPSILON_SECONDS), adjacent_run]
    )
    candidates = list(filter(is_beyond, map(forecaster.build_run_entry, runs)))
    for entry in iter_entries(
        forecaster, job_name, origin - 1 if forward else origin, forward=forward
    ):
        if entry.state != "dropped" and is_beyond(entry):
            candidates.append(entry)
            break
    return (min if forward else max)(candidates, key=_get_sort_key, default=None)


def _get_sort_key(entry: Entry) -> _SortKey:
    """Return a key that also orders entries with the same start."""
    run_id = entry.run.id if entry.run else 0
    return entry.start, entry.firing or 0, entry.run_date.toordinal(), run_id, repr(entry.params)


def _select_closest_entry(entries: Iterable[Entry | None], instant: float) -> Entry | None:
    def compute_distance(entry: Entry) -> float:
        return max(entry.start - instant, instant - entry.finish, 0)

    return min(filter(None, entries), key=compute_distance, default=None)
