"""Matching of runs to firings and run dates.

Runs from `pysched exec` and from imports do not record their firing. These implicit runs are
matched by start time whenever they are read.
"""

import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from math import inf
from operator import attrgetter

from pyscheduler.schedule.forecast.per_run_matcher import PerRunMatcher
from pyscheduler.schedule.forecast.run_dates import (
    ONE_DAY,
    RunDates,
    find_firing_index,
    find_nearest_firing_indexes,
    get_firings_on_date,
)
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.runs import Run, sort_by_attempt
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.params import NO_PARAMS, Params
from pyscheduler.schedule.schedule import Firings, Schedule
from pyscheduler.schedule.timeutils.durations import HOUR
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

CLOCK_SKEW_TOLERANCE_SECONDS = 5  # how far the clock of the starting process may be ahead
MISSED_AFTER_SECONDS = HOUR  # time from `late` to `missed`
_MAX_RUNS_AFTER_RERUN = 32  # how many of a follower's runs are searched for a backfill

_get_started = attrgetter("started")


def get_match_window_seconds(job: Job) -> float:
    """Return the longest delay after a firing at which a run of `job` still matches it."""
    return job.jitter + job.grace + MISSED_AFTER_SECONDS


class RunMatcher:
    """Maps runs to entries, and entries to their runs, under one config and snapshot."""

    def __init__(self, config: Config, snapshot: Snapshot, run_dates: RunDates) -> None:
        self._config = config
        self._snapshot = snapshot
        self._run_dates = run_dates
        self._follower_dates: dict[tuple[str, float], date] = {}
        self._attempt_numbers: dict[tuple[str, float], int] = {}

    @cached_property
    def per_run(self) -> PerRunMatcher:
        matcher = weakref.proxy(self)  # avoids a reference cycle
        return PerRunMatcher(
            self._config, self._snapshot, self._run_dates, matcher, CLOCK_SKEW_TOLERANCE_SECONDS
        )

    def match_run(self, run: Run) -> EntryRef:
        """Return the ref of `run`, with its run date and the firing that it matches, if any."""
        if run.job in self._config.graph.per_run_edges and run.is_implicit:
            return self.per_run.match_implicit_run(run)
        job = self._config.get_job(run.job)
        firing, params = run.scheduled_for, run.entry_params
        if run.is_implicit and (schedule := job.clock_schedule):
            firing = schedule.last_until(run.started + CLOCK_SKEW_TOLERANCE_SECONDS)
            if firing is not None and self._is_in_match_window(job, run, firing):
                params = self._find_firing_params(job, schedule, firing, run)
            else:
                firing = None
        if run.run_date:
            day = run.run_date
        elif run.job in self._config.graph.triggering_edges:
            day = self._compute_follower_date(run)
        else:
            day = to_local_date(run.started if firing is None else firing, job.zone)
        return EntryRef(run.job, day, firing, params or NO_PARAMS, run)

    def find_attempts(self, job: Job, day: date, firings: Firings, index: int) -> list[Run]:
        """Return all attempts at the firing `firings.times[index]` of `day`, in order."""
        firing, params = firings.times[index], firings.params[index]
        # A tick may start a firing early.
        if (
            firing - CLOCK_SKEW_TOLERANCE_SECONDS > self._snapshot.now
            and firing > self._snapshot.get_last_firing(job.name)
        ):
            return []
        runs = self._find_implicit_attempts(job, firings, index)
        # Simultaneous firings match one run each, in order. The last also matches any further runs.
        offset = index - bisect_left(firings.times, firing)
        is_last = bisect_right(firings.times, firing) == index + 1
        runs = runs[offset:] if is_last else runs[offset : offset + 1]
        recorded_runs = self._snapshot.get_runs_by_date(job.name, day, firing)
        runs += [run for run in recorded_runs if run.entry_params == params]
        return sort_by_attempt(runs) if len(runs) > 1 else runs

    def find_unmatched_firings(self, job: Job, times: Sequence[int]) -> Sequence[int]:
        """Return the firings in `times` that may have no run: a prefilter for `find_attempts`."""
        if not times or len(set(times)) < len(times):
            return times
        date_range = to_local_date(times[0], job.zone), to_local_date(times[-1], job.zone)
        recorded_firings = self._snapshot.get_recorded_firings(job.name, *date_range)
        unmatched = self._exclude_implicit_matches(job, times)
        if not recorded_firings:
            return unmatched
        return [time for time in unmatched if time not in recorded_firings]

    def _exclude_implicit_matches(self, job: Job, times: Sequence[int]) -> Sequence[int]:
        match_window = get_match_window_seconds(job)
        starts = self._snapshot.get_implicit_run_starts(
            job.name,
            times[0] - CLOCK_SKEW_TOLERANCE_SECONDS,
            times[-1] + match_window + TIME_EPSILON_SECONDS,
        )
        if not starts:
            return times
        # A merge of two sorted lists, all in floats: mixing them with integers is much slower.
        next_firing = self.find_next_firing(job, times[-1])
        next_times = map(float, [*times[1:], inf if next_firing is None else next_firing])
        tolerance, match_window = float(CLOCK_SKEW_TOLERANCE_SECONDS), float(match_window)
        later_starts, start, time = iter(starts), -inf, float(times[0])
        unmatched_firings = []
        for next_time in next_times:
            while start < time - tolerance:
                start = next(later_starts, inf)
            if start >= next_time - tolerance or start - time > match_window:
                unmatched_firings.append(int(time))
            time = next_time
        return unmatched_firings

    def find_last_run_on_date(self, job: Job, day: date, before: float = inf) -> EntryRef | None:
        """Return the latest run of run date `day` that has no recorded firing."""
        snapshot = self._snapshot
        if snapshot.get_first_start(job.name) is None:
            return None
        run = snapshot.find_latest_run(job.name, min(get_midnight(day + ONE_DAY, job.zone), before))
        recorded_runs = snapshot.get_runs_by_date(job.name, day, None)
        candidates = [candidate for candidate in recorded_runs if candidate.started < before]
        if job.is_follower:  # a follower keeps its run date past midnight
            while later_run := snapshot.find_earliest_run(job.name, run.started if run else -inf):
                if self.match_run(later_run).run_date > day:
                    if job.external:
                        candidates += self._find_backfill_runs(job, day, later_run.started)
                    break
                run = later_run
        while run and run.scheduled_for is None:
            if (run_date := self.match_run(run).run_date) == day:
                candidates.append(run)
                break
            # A backfill of an earlier date may follow the run of `day`.
            if run_date < day and run.started < self._get_earliest_start(job, day):
                break
            run = snapshot.find_latest_run(job.name, run.started)
        return self.match_run(sort_by_attempt(candidates)[-1]) if candidates else None

    def _get_earliest_start(self, job: Job, day: date) -> float:
        """Return the midnight from which a run of `job` can belong to run date `day`."""
        upstream_dates = [
            self._run_dates.shift_date(edge.job, day, edge.run_date) or day
            for edge in self._config.graph.triggering_edges.get(job.name, ())
        ]
        return get_midnight(min(upstream_dates, default=day), job.zone)

    def _find_backfill_runs(self, job: Job, day: date, after: float) -> list[Run]:
        """Return the runs of follower `job` for `day` that follow an upstream's rerun of it.

        Only reruns that started after `after`, when `job` had reached a later date, are considered.
        """
        snapshot, graph = self._snapshot, self._config.graph
        upstream_dates = {(root, day) for root in graph.get_roots(job.name)} | {
            (edge.job, self._run_dates.shift_date(edge.job, day, edge.run_date) or day)
            for edge in graph.triggering_edges.get(job.name, ())
        }
        runs = []
        for upstream, upstream_date in upstream_dates:
            firings = snapshot.get_recorded_firings(upstream, upstream_date, upstream_date)
            for firing in {None, max(filter(None, firings), default=None)}:
                for rerun in snapshot.get_runs_by_date(upstream, upstream_date, firing):
                    if rerun.started > after:
                        runs += self._find_next_runs(job, rerun.started)
        return [run for run in runs if self.match_run(run).run_date == day]

    def _find_next_runs(self, job: Job, after: float) -> list[Run]:
        runs: list[Run] = []
        while len(runs) < _MAX_RUNS_AFTER_RERUN and (
            run := self._snapshot.find_earliest_run(job.name, runs[-1].started if runs else after)
        ):
            runs.append(run)
        return runs

    def get_attempt_number(self, ref: EntryRef) -> int:
        """Return the attempt number of `ref.run` within its firing, or its date for a follower."""
        run, job = ref.run, self._config.get_job(ref.job)
        assert run
        if run.attempt:
            return run.attempt
        if ref.firing is None and not job.is_follower:
            return 1
        attempts, attempt_number = [run], 0
        while previous_run := self._snapshot.find_latest_run(run.job, attempts[-1].started):
            if not is_same_entry(self.match_run(previous_run), ref):
                break
            cached_number = self._attempt_numbers.get((run.job, previous_run.started), 0)
            if attempt_number := previous_run.attempt or cached_number:
                break
            attempts.append(previous_run)
        for attempt in reversed(attempts):
            self._attempt_numbers[run.job, attempt.started] = attempt_number = attempt_number + 1
        return attempt_number

    def find_upstream_runs(
        self, run: Run, edges: Sequence[Dependency]
    ) -> list[tuple[Dependency, Run]]:
        """Return each upstream's latest run at the start of `run`, latest finish first."""
        upstream_runs = [
            (edge, upstream)
            for edge in edges
            if (upstream := self._find_latest_run_at(edge.job, run.started))
        ]
        as_of = run.started + CLOCK_SKEW_TOLERANCE_SECONDS
        return sorted(upstream_runs, key=lambda pair: -_get_last_activity_time(pair[1], as_of))

    def find_next_firing(self, job: Job, after: float) -> int | None:
        return job.clock_schedule.first_after(after) if job.clock_schedule else None

    def _find_latest_run_at(self, job_name: str, instant: float) -> Run | None:
        """Return the last run to start by `instant`.

        If that run was unfinished and overlaps the previous run, which had ended, return the
        previous.
        """
        run = self._snapshot.find_latest_run(job_name, instant + TIME_EPSILON_SECONDS)
        as_of = instant + CLOCK_SKEW_TOLERANCE_SECONDS
        if run and _get_last_activity_time(run, as_of) != run.finished:
            previous = self._snapshot.find_latest_run(job_name, run.started)
            if previous and _get_last_activity_time(previous, as_of) > run.started:
                return previous
        return run

    def _find_implicit_attempts(self, job: Job, firings: Firings, index: int) -> list[Run]:
        firing = firings.times[index]
        next_index = bisect_right(firings.times, firing)
        is_last_of_day = next_index == len(firings.times)
        end = self.find_next_firing(job, firing) if is_last_of_day else firings.times[next_index]
        match_window = inf if job.depends_on else get_match_window_seconds(job)
        limit = firing + match_window + TIME_EPSILON_SECONDS
        if end is not None:
            limit = min(limit, end - CLOCK_SKEW_TOLERANCE_SECONDS)
        runs = self._snapshot.get_runs(job.name, firing - CLOCK_SKEW_TOLERANCE_SECONDS, limit)
        implicit_runs = [run for run in runs if run.is_implicit]
        return [run for run in implicit_runs if self._is_in_match_window(job, run, firing)]

    def _is_in_match_window(self, job: Job, run: Run, firing: float) -> bool:
        match_window = get_match_window_seconds(job)
        if run.started - firing <= match_window:
            return True
        # A run cannot start before its upstreams finish, so the window starts at their finish.
        upstreams = self.find_upstream_runs(run, self._config.graph.get_forward_edges(job.name))
        day = to_local_date(firing, job.zone)
        return any(
            (upstream.finished is None or run.started - upstream.finished <= match_window)
            and self._is_required_upstream_run(upstream, edge, day, firing)
            for edge, upstream in upstreams
        )

    def _is_required_upstream_run(
        self, run: Run, edge: Dependency, day: date, firing: float
    ) -> bool:
        """Return whether `firing` waits for the upstream `run`, rather than for an earlier one."""
        expected_date = self._run_dates.shift_date(edge.job, day, edge.run_date)
        if (run.run_date or self._compute_latest_firing_date(run)) != expected_date:
            return False
        schedule = self._run_dates.get_active_schedule(self._config.get_job(edge.job))
        if edge.run_date or not schedule:
            return True
        if not (firings := get_firings_on_date(schedule, day)).times:
            return True
        next_index = find_nearest_firing_indexes(firings, firing).stop
        return (
            next_index == len(firings.times)
            or run.started + CLOCK_SKEW_TOLERANCE_SECONDS < firings.times[next_index]
        )

    def _find_firing_params(self, job: Job, schedule: Schedule, firing: float, run: Run) -> Params:
        firings = get_firings_on_date(schedule, to_local_date(firing, job.zone))
        first_index = find_firing_index(firings, firing, None) or 0
        last_index = bisect_right(firings.times, firing) - 1
        if first_index < last_index:
            attempts = self._find_implicit_attempts(job, firings, first_index)
            offset = bisect_left(attempts, run.started, key=_get_started)
            return firings.params[min(first_index + offset, last_index)]
        return firings.params[first_index]

    def _compute_follower_date(self, run: Run) -> date:
        """Return the run date of the upstream's latest run, resolved transitively up the chain."""
        triggering_edges = self._config.graph.triggering_edges
        per_run_edges = self._config.graph.per_run_edges
        chain: list[tuple[Run, Dependency]] = []
        while not (day := run.run_date or self._follower_dates.get((run.job, run.started))):
            if run.job not in triggering_edges or (chain and run.job in per_run_edges):
                day = self.match_run(run).run_date
                break
            if not (upstreams := self.find_upstream_runs(run, triggering_edges[run.job])):
                day = self._compute_latest_firing_date(run)
                break
            edge, upstream = upstreams[0]
            chain.append((run, edge))
            run = upstream
        for follower, edge in reversed(chain):
            day = self._run_dates.shift_date(edge.job, day, -edge.run_date) or day + ONE_DAY
            self._follower_dates[follower.job, follower.started] = day
        return day

    def _compute_latest_firing_date(self, run: Run) -> date:
        """Return the run date of `run` according to the schedules alone, ignoring other runs."""
        as_of = run.started + CLOCK_SKEW_TOLERANCE_SECONDS
        firings = [
            (firing, schedule.zone)
            for root in sorted(self._config.graph.get_roots(run.job))
            if (schedule := self._run_dates.get_active_schedule(self._config.get_job(root)))
            and (firing := schedule.last_until(as_of)) is not None
        ]
        fallback = run.started, self._config.get_job(run.job).zone
        return to_local_date(*max(firings, key=lambda pair: pair[0], default=fallback))


def _get_last_activity_time(run: Run, as_of: float) -> float:
    """Return the finish of `run`, or its start if it was unfinished at `as_of`.

    Using the start ranks a hung run below any run that ends later.
    """
    return run.finished if run.finished is not None and run.finished <= as_of else run.started


def is_same_entry(ref: EntryRef, other: EntryRef) -> bool:
    """Return whether two refs of one job have the same run date, firing and params."""
    return (ref.run_date, ref.firing, ref.params) == (other.run_date, other.firing, other.params)
