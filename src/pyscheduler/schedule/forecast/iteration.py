"""Iteration over a job's entries, forwards or backwards from any time."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import date
from itertools import islice
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_dates import MAX_DROPPED_DATES, ONE_DAY, get_firings_on_date
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.states import NEVER_RUN_STATES
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

_MAX_SCANNED_ENTRIES = 2000  # bounds the search for a matching entry
_MAX_ENTRIES_UNDER_UPSTREAM_HOLD = 40


def iter_entries(
    forecaster: Forecaster, job_name: str, instant: float, *, forward: bool
) -> Iterator[Entry]:
    """Yield the entries due after `instant` if `forward`, else those due by it, newest first.

    A follower's entries count as due at the start of their run date, or at an inherited firing.
    """
    refs = _iter_refs(forecaster, job_name, instant, forward)
    return filter(None, map(forecaster.find_entry, islice(refs, _MAX_SCANNED_ENTRIES)))


def find_adjacent_entries(
    forecaster: Forecaster, job_name: str
) -> tuple[Entry | None, Entry | None]:
    """Return `(previous_entry, next_entry)` relative to `forecaster.now`. Either may be None."""
    previous_entry = next_entry = None
    for entry in iter_entries(forecaster, job_name, forecaster.now, forward=False):
        if not _is_upcoming(entry, forecaster.now):
            previous_entry = entry
            break
        if entry.state not in NEVER_RUN_STATES:
            next_entry = entry
    if next_entry:
        return previous_entry, next_entry
    for entry in _iter_upcoming_entries(forecaster, job_name):
        if not _is_upcoming(entry, forecaster.now):
            previous_entry = entry
        elif entry.state not in NEVER_RUN_STATES:
            return previous_entry, entry
    return previous_entry, None


def find_previous_entry(forecaster: Forecaster, job_name: str) -> Entry | None:
    """Return the latest entry that has come due, without searching for the next one."""
    now = forecaster.now
    past_entries = iter_entries(forecaster, job_name, now, forward=False)
    latest_entry = next(past_entries, None)
    if latest_entry and _is_upcoming(latest_entry, now):
        return next((entry for entry in past_entries if not _is_upcoming(entry, now)), None)
    for entry in _iter_upcoming_entries(forecaster, job_name):
        if _is_upcoming(entry, now):
            break
        latest_entry = entry
    return latest_entry


def _iter_upcoming_entries(forecaster: Forecaster, job_name: str) -> Iterator[Entry]:
    """Yield the entries after `forecaster.now`, without computing each one that a hold excludes."""
    find_hold_at, now = forecaster.snapshot.find_hold_at, forecaster.now
    dropped_dates: set[date] = set()
    refs = islice(_iter_refs(forecaster, job_name, now, True), _MAX_SCANNED_ENTRIES)
    for index, ref in enumerate(refs):
        entry = forecaster.find_entry(ref)
        if entry and entry.state == "held" and (hold := find_hold_at(job_name, entry.start)):
            if hold.end < inf:
                yield from iter_entries(forecaster, job_name, hold.end - 1, forward=True)
            return
        if entry:
            yield entry
        if index == _MAX_ENTRIES_UNDER_UPSTREAM_HOLD and inf in _get_hold_ends(
            forecaster, job_name
        ):
            return
        if not entry or entry.state == "dropped":
            dropped_dates.add(ref.run_date)
            if len(dropped_dates) > MAX_DROPPED_DATES:
                # A hold may be why they are absent, so the count starts again until it has ended.
                hold_end = max(_get_hold_ends(forecaster, job_name), default=-inf)
                if hold_end < get_midnight(min(dropped_dates), forecaster.config.zone):
                    return
                dropped_dates.clear()


def _get_hold_ends(forecaster: Forecaster, job_name: str) -> list[float]:
    """Return the ends of the active holds on `job_name` and its transitive upstreams."""
    upstreams = forecaster.config.graph.get_upstream_closure([job_name])
    holds = (forecaster.snapshot.find_hold_at(name, forecaster.now) for name in upstreams)
    return [hold.end for hold in holds if hold]


def _is_upcoming(entry: Entry, now: float) -> bool:
    return entry.state == "expected" or entry.start > now


def _iter_refs(
    forecaster: Forecaster, job_name: str, instant: float, forward: bool
) -> Iterator[EntryRef]:
    job = forecaster.config.get_job(job_name)
    if job_name in forecaster.config.graph.per_run_edges:
        yield from forecaster.matcher.per_run.firings.iter_refs(job_name, instant, forward=forward)
    elif job_name in forecaster.config.graph.triggering_edges:
        run_dates = forecaster.run_dates
        find_adjacent_date = run_dates.find_next_date if forward else run_dates.find_previous_date
        today = to_local_date(instant, job.zone)
        day = find_adjacent_date(job_name, today if forward else today + ONE_DAY)
        while day:
            yield EntryRef(job_name, day)
            day = find_adjacent_date(job_name, day)
    elif schedule := forecaster.run_dates.get_active_schedule(job):
        instant = schedule.get_firing_cutoff(instant)
        firing = schedule.first_after(instant) if forward else schedule.last_until(instant)
        while firing is not None:
            day = to_local_date(firing, job.zone)
            firings = get_firings_on_date(schedule, day)
            split_index = bisect_right(firings.times, instant)
            earlier, later = range(split_index), range(split_index, len(firings.times))
            for index in later if forward else reversed(earlier):
                yield EntryRef(job_name, day, firings.times[index], firings.params[index])
            instant = firings.times[-1] if forward else firings.times[0] - 1
            firing = schedule.first_after(instant) if forward else schedule.last_until(instant)
