"""Selection of the entries in a time window. `Forecaster` computes their times."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date
from functools import cache, partial
from itertools import repeat
from math import inf
from operator import attrgetter

from msgspec.structs import replace

from pyscheduler.schedule.forecast.candidate_dates import check_entry_count, find_candidate_dates
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import find_previous_entry
from pyscheduler.schedule.forecast.run_dates import compute_local_dates, iter_firing_dates
from pyscheduler.schedule.forecast.run_matcher import (
    CLOCK_SKEW_TOLERANCE_SECONDS,
    get_match_window_seconds,
)
from pyscheduler.schedule.model.entries import Entry, EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import NEVER_RUN_STATES, PENDING_STATES
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.schedule import Firings, Schedule
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

_CHUNK_SECONDS = 32 * DAY

_get_run_date = attrgetter("run_date")

type _FutureFirings = tuple[Firings, list[float], list[date]]


def find_entries_in_window(
    forecaster: Forecaster,
    start: float,
    end: float,
    job_names: Iterable[str] | None = None,
    *,
    resolution: float = 0,
    overlapping: bool = False,
    overdue: bool = False,
) -> list[Entry]:
    """Return the entries without a run that start in `(start, end]`, ordered by start.

    With `resolution`, a schedule gives one entry per step of that many seconds, aligned to `end`.

    With `overlapping`, return the entries that overlap the window instead, for rendering.

    With `overdue`, also include the entries that were due before `start` and can still run.
    """
    query = _WindowQuery(forecaster, start, end, job_names, resolution, overlapping, overdue)
    entries = query.find_entries()
    entries.sort(key=attrgetter("start"))
    return entries


class _WindowQuery:
    def __init__(
        self,
        forecaster: Forecaster,
        start: float,
        end: float,
        job_names: Iterable[str] | None,
        resolution: float,
        overlapping: bool,
        overdue: bool,
    ) -> None:
        self._forecaster, self._graph = forecaster, forecaster.config.graph
        self._start, self._end = start, end
        self._resolution, self._overlapping, self._overdue = resolution, overlapping, overdue
        # Firings after `_future_start` cannot have a matching run yet.
        self._future_start = min(max(start, forecaster.now + CLOCK_SKEW_TOLERANCE_SECONDS), end)
        jobs = forecaster.config.jobs
        self._selected_jobs = (
            jobs
            if job_names is None
            else dict.fromkeys(job_name for job_name in job_names if job_name in jobs)
        )
        self._jobs = [
            jobs[job_name] for job_name in self._graph.get_upstream_closure(self._selected_jobs)
        ]
        # Jobs share schedules, so firings are cached per schedule.
        self._get_firings = cache(_find_firings)
        # A cached method would create a reference cycle.
        self._future_firings: dict[Schedule, _FutureFirings] = {}
        self._unmatched_firings: dict[tuple[str, float, float], list[int]] = {}
        self._per_run_keys: set[Hashable] = set()  # of the `per: run` entries found so far

    def find_entries(self) -> list[Entry]:
        active_jobs = [
            job
            for job in self._jobs
            if job.name not in self._graph.unscheduled_jobs
            and (job.name in self._selected_jobs or not self._overlapping)
        ]
        self._check_firing_count(active_jobs)
        candidates = find_candidate_dates(self._forecaster, self._jobs, self._start, self._end)
        window_entries: list[Entry] = []
        # The run dates of each job's entries in the window. Their followers are included too.
        dates_in_window: dict[str, set[date]] = {}
        for job in active_jobs:
            if schedule := job.clock_schedule:
                entries = self._find_scheduled_entries(job, schedule, candidates.get(job.name, ()))
            elif job.name in self._graph.per_run_edges:
                dates = candidates[job.name] | self._find_triggered_dates(job, dates_in_window)
                entries = self._find_per_run_entries(job, dates)
            else:
                entries = self._find_follower_entries(
                    job, candidates[job.name], self._find_triggered_dates(job, dates_in_window)
                )
            if job.retries.count or self._forecaster.snapshot.get_open_requests(job.name):
                entries += [rerun for rerun in self._find_reruns(job) if rerun not in entries]
            if not job.depends_on:
                entries += self._find_delayed_entries(job, entries)
            if self._overdue and job.depends_on:
                entries[:0] = self._find_latest_blocked(job, entries)
            if job.name in self._graph.downstream and not self._overlapping:
                dates_in_window[job.name] = set(map(_get_run_date, entries))
                if schedule and not job.depends_on:
                    dates_in_window[job.name].update(
                        iter_firing_dates(schedule, self._future_start, self._end)
                    )
            if job.name in self._selected_jobs:
                window_entries += entries
                if schedule and not job.depends_on:
                    window_entries += self._build_future_entries(job, schedule)
                check_entry_count(len(window_entries))
        for job_name in self._graph.unscheduled_jobs.intersection(self._selected_jobs):
            window_entries += self._find_reruns(self._forecaster.config.jobs[job_name])
        return window_entries

    def _find_delayed_entries(self, job: Job, found_entries: list[Entry]) -> list[Entry]:
        """Return the entries that fire before the window's future part, and queue into it."""
        refs = [
            wait.ref
            for wait in self._forecaster.get_queue_waits(job.name, self._end)
            if job.get_start_time(wait.ref.firing or wait.ready_at) <= self._future_start
            and (wait.finish or -inf) >= self._start
        ]
        entries = filter(self._contains_entry, self._iter_unstarted_entries(refs))
        return [entry for entry in entries if entry not in found_entries]

    def _find_reruns(self, job: Job) -> list[Entry]:
        entries = self._forecaster.get_pending_reruns(job)
        return [
            entry
            for entry in entries
            if entry.state not in NEVER_RUN_STATES and self._contains_entry(entry)
        ]

    def _check_firing_count(self, jobs: Iterable[Job]) -> None:
        """Enforce the entry limit early: counting firings is much faster than computing entries."""
        firing_count = 0
        for job in jobs:
            if job.name in self._selected_jobs and (schedule := job.clock_schedule):
                firing_count += len(self._get_future_firings(schedule)[0].times)
                if self._start < self._future_start and not self._resolution:
                    since = self._get_lookback_start(job)
                    _, times = self._find_unmatched_firings(
                        job, schedule, since, self._future_start
                    )
                    firing_count += len(times)
                check_entry_count(firing_count)

    def _build_future_entries(self, job: Job, schedule: Schedule) -> Iterator[Entry]:
        """Build the future entries of a job with no dependencies, in bulk."""
        firings, starts, dates = self._get_future_firings(schedule)
        job_durations = self._forecaster.get_job_durations(job.name)
        estimate = job_durations.default_model.default_estimate
        median_duration = estimate.median
        finishes = map(float(median_duration).__add__, starts) if median_duration else starts
        job_names, durations = repeat(job.name), repeat(median_duration)
        columns = job_names, dates, starts, finishes, durations, firings.params, firings.times
        entries = map(Entry, *columns, strict=False)
        snapshot = self._forecaster.snapshot
        if job.origin and job.jitter:  # its source may report the next random delay
            unstarted_entries = self._iter_unstarted_entries(entry.ref for entry in entries)
            return filter(self._contains_entry, unstarted_entries)
        if (
            job.name in self._forecaster.what_if_jobs
            or self._forecaster.get_queue_waits(job.name, self._end)
            or snapshot.get_holds(job.name, self._future_start)
            or (firings.times and snapshot.get_last_firing(job.name) >= firings.times[0])
        ):
            entries_with_state = self._iter_unstarted_entries(entry.ref for entry in entries)
            return filter(self._contains_entry, entries_with_state)
        if job_durations.is_constant and not estimate.label:
            return entries
        return map(self._apply_duration_estimate, entries)

    def _apply_duration_estimate(self, entry: Entry) -> Entry:
        estimate = self._forecaster.get_duration_estimate(entry, entry.start)
        return replace(
            entry,
            finish=entry.start + (estimate.median or 0),
            median_duration=estimate.median,
            duration_label=estimate.label,
        )

    def _find_scheduled_entries(
        self, job: Job, schedule: Schedule, dates: Iterable[date]
    ) -> list[Entry]:
        """Return the entries that may have run or have dependencies, computed individually."""
        since, until = self._get_lookback_start(job), self._future_start
        if job.depends_on:
            date_starts = [
                schedule.get_start_time(get_midnight(day, job.zone)) - 1 for day in dates
            ]
            since, until = min([since, *date_starts]), self._end
        if since >= until:
            return []
        firings, unmatched_firings = self._find_unmatched_firings(job, schedule, since, until)
        times = firings.times
        refs = [
            EntryRef(job.name, to_local_date(time, job.zone), time, firings.params[index])
            for time in self._downsample_times(list(dict.fromkeys(unmatched_firings)))
            for index in range(bisect_left(times, time), bisect_right(times, time))
        ]
        return [
            entry for entry in self._iter_unstarted_entries(refs) if self._contains_entry(entry)
        ]

    def _get_lookback_start(self, job: Job) -> float:
        """Return the time after which a firing of `job` can give an entry in the window."""
        forecaster, since = self._forecaster, self._start
        since -= job.jitter if job.origin else 0
        if self._overlapping:
            since -= forecaster.max_added_delay
            match_window = get_match_window_seconds(job) if since <= forecaster.now else 0
            since -= forecaster.get_job_durations(job.name).max_median + match_window
        elif self._overdue and forecaster.get_monitoring_start(job) is not None:
            since -= get_match_window_seconds(job)
        if (self._overdue or self._overlapping) and self._start <= forecaster.now <= self._end:
            since = min(since, forecaster.state_resolver.get_waiting_since(job))
        return since

    def _find_unmatched_firings(
        self, job: Job, schedule: Schedule, since: float, until: float
    ) -> tuple[Firings, list[int]]:
        """Return the firings in `(since, until]`, and the times of those that may have no run."""
        firings, key = self._get_firings(schedule, since, until), (job.name, since, until)
        if key not in self._unmatched_firings:
            forecaster, times = self._forecaster, firings.times
            future_index = bisect_right(times, forecaster.now + CLOCK_SKEW_TOLERANCE_SECONDS)
            unmatched_past = forecaster.matcher.find_unmatched_firings(job, times[:future_index])
            self._unmatched_firings[key] = [*unmatched_past, *times[future_index:]]
        return firings, self._unmatched_firings[key]

    def _find_follower_entries(
        self, job: Job, dates: set[date], triggered_dates: set[date]
    ) -> list[Entry]:
        entries = self._iter_unstarted_entries(
            EntryRef(job.name, day) for day in sorted(dates | triggered_dates)
        )
        return [
            entry
            for entry in entries
            if entry.run_date in triggered_dates or self._contains_entry(entry)
        ]

    def _find_per_run_entries(self, job: Job, dates: set[date]) -> list[Entry]:
        forecaster, entries = self._forecaster, list[Entry]()
        ticks = forecaster.config.ticks  # a tick may start the root's firing early
        last_firing = self._end + (ticks.period if ticks else 0)
        for day in sorted(dates):
            firings = forecaster.matcher.per_run.firings.get_firings(job.name, day)
            times = firings.times[: bisect_right(firings.times, last_firing)]
            # A recorded firing has no further entry, unless others with other params share it.
            recorded = forecaster.snapshot.get_recorded_firings(job.name, day, day)
            times = [
                time
                for time in dict.fromkeys(times)
                if time not in recorded or len(firings.get_indexes_at(time)) > 1
            ]
            refs = (
                firings.refs[index]
                for time in self._downsample_times(times)
                for index in firings.get_indexes_at(time)
            )
            entries += [
                entry
                for entry in self._iter_unstarted_entries(refs)
                if self._contains_entry(entry) or self._follows_window_entry(entry)
            ]
        self._per_run_keys.update(get_entry_key(entry.ref) for entry in entries)
        return entries

    def _follows_window_entry(self, entry: Entry) -> bool:
        """Return whether a `per: run` upstream of `entry` is among the entries of the window."""
        if self._overlapping:
            return False
        edges = self._graph.per_run_edges[entry.job]
        return any(
            get_entry_key(ref) in self._per_run_keys or self._contains_entry(upstream)
            for requirement in entry.requirements
            if requirement.edge in edges and (ref := requirement.ref)
            for upstream in self._iter_unstarted_entries([ref])
        )

    def _find_triggered_dates(self, job: Job, dates_in_window: dict[str, set[date]]) -> set[date]:
        """Return the follower's dates that are the first to wait for an entry in the window."""
        run_dates, triggered_dates = self._forecaster.run_dates, set()
        for edge in self._graph.triggering_edges[job.name]:
            upstream_dates = dates_in_window.get(edge.job, set())
            if edge.run_date:
                find_dependent_date = partial(run_dates.find_dependent_date, job.name, edge)
                upstream_dates = set(filter(None, map(find_dependent_date, upstream_dates)))
            triggered_dates |= upstream_dates
        return triggered_dates

    def _find_latest_blocked(self, job: Job, entries: list[Entry]) -> list[Entry]:
        """Return the job's latest entry if it is blocked. Older blocked entries are superseded."""
        latest_entry = find_previous_entry(self._forecaster, job.name)
        if latest_entry and latest_entry.state == "blocked" and latest_entry not in entries:
            return [latest_entry]
        return []

    def _iter_unstarted_entries(self, refs: Iterable[EntryRef]) -> Iterator[Entry]:
        for entry in map(self._forecaster.find_entry, refs):
            if entry and not entry.run and entry.state not in NEVER_RUN_STATES:
                yield entry

    def _contains_entry(self, entry: Entry) -> bool:
        last_instant = entry.finish if self._overlapping else entry.start
        is_overdue = self._overdue and entry.state in PENDING_STATES
        is_waiting_now = entry.state == "queued" and (self._overdue or self._overlapping)
        first_instant = entry.ready_at if is_waiting_now else entry.start
        return (last_instant > self._start or is_overdue) and first_instant <= self._end

    def _downsample_times[T: (int, float)](self, times: Sequence[T]) -> Sequence[T]:
        """Return the first of `times` in each step of the resolution."""
        if not self._resolution:
            return times
        sampled_times, index = [], 0
        while index < len(times):
            sampled_times.append(times[index])
            index = bisect_left(times, self._get_step_end(times[index]), index + 1)
        return sampled_times

    def _get_step_end(self, time: float) -> float:
        return time + self._resolution - (time - self._end) % self._resolution

    def _get_future_firings(self, schedule: Schedule) -> _FutureFirings:
        """Return the future firings of `schedule`, with their start times and run dates."""
        if not (future_firings := self._future_firings.get(schedule)):
            future_firings = self._future_firings[schedule] = self._find_future_firings(schedule)
        return future_firings

    def _find_future_firings(self, schedule: Schedule) -> _FutureFirings:
        if self._resolution:
            firings = _concatenate_firings(self._iter_downsampled_firings(schedule))
        else:
            firings = _find_firings(schedule, self._future_start, self._end)
        # Convert all to float: a list that mixes integers and floats sorts much more slowly.
        starts = map(schedule.get_start_time, firings.times) if schedule.ticks else firings.times
        return firings, list(map(float, starts)), compute_local_dates(firings.times, schedule.zone)

    def _iter_downsampled_firings(self, schedule: Schedule) -> Iterator[Firings]:
        since = schedule.get_firing_cutoff(self._future_start)
        end = schedule.get_firing_cutoff(self._end)
        while (first_firing := schedule.first_after(since)) is not None and first_firing <= end:
            firings = schedule.between(since, until := min(first_firing + _CHUNK_SECONDS, end))
            sampled_times = self._downsample_times(firings.times)
            yield Firings(
                sampled_times,
                [firings.params[bisect_left(firings.times, time)] for time in sampled_times],
            )
            since = max(until, self._get_step_end(sampled_times[-1]) - 0.001)


def _find_firings(schedule: Schedule, since: float, until: float) -> Firings:
    """Return the firings scheduled to start in `(since, until]`."""
    since, until = schedule.get_firing_cutoff(since), schedule.get_firing_cutoff(until)
    if until - since <= _CHUNK_SECONDS:
        return schedule.between(since, until)
    return _concatenate_firings(_iter_firing_chunks(schedule, since, until))


def _iter_firing_chunks(schedule: Schedule, since: float, until: float) -> Iterator[Firings]:
    """Yield the firings in chunks, so that an oversized window fails before it exhausts memory."""
    chunk_seconds = _CHUNK_SECONDS
    while (first_firing := schedule.first_after(since)) is not None and first_firing <= until:
        since = min(first_firing + chunk_seconds, until)
        yield (chunk := schedule.between(first_firing - 1, since))
        if len(chunk.times) < _CHUNK_SECONDS // 60:
            chunk_seconds *= 2


def _concatenate_firings(chunks: Iterable[Firings]) -> Firings:
    times: list[int] = []
    params: list[Params] = []
    for chunk in chunks:
        times += chunk.times
        params += chunk.params
        check_entry_count(len(times))
    return Firings(times, params)
