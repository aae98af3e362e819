"""Earliest and latest estimates of an entry's start and finish."""

from functools import partial
from math import hypot, inf

from msgspec import Struct

from pyscheduler.schedule.forecast.external_firings import get_observed_until
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.upstream_fold import UpstreamFold, get_upstream_entries
from pyscheduler.schedule.model.duration_model import DurationEstimate
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.estimates import (
    estimate_duration_range,
    estimate_running_duration,
    estimate_running_duration_range,
)
from pyscheduler.schedule.model.states import PENDING_STATES

_MAX_QUEUE_DEPTH = 10  # bounds the cost: a queue that never drains has thousands of entries


class TimeRange(Struct, frozen=True, gc=False):
    """Bounds around an entry's `start` and `finish`, in Unix seconds."""

    earliest_start: float
    latest_start: float
    earliest_finish: float
    latest_finish: float


class TimeRangeEstimator:
    """Propagates the spread of durations along chains. Half-widths add in quadrature."""

    def __init__(self, forecaster: Forecaster) -> None:
        self._forecaster = forecaster
        self._half_widths: dict[DurationEstimate, tuple[float, float]] = {}
        self._range_fold = UpstreamFold(
            partial(get_upstream_entries, forecaster), self._combine_ranges
        )

    def estimate_range(self, entry: Entry) -> TimeRange:
        return self._range_fold(entry) if entry.requirements else self._combine_ranges(entry, [])

    def estimate_unsynced_delay(self, entry: Entry) -> float:
        """Return the part of the finish of `entry` that is due only to the age of the last sync.

        The forecast assumes that a synced job has neither started nor finished since that sync.
        """
        forecaster, now = self._forecaster, self._forecaster.now
        get_job, limit = forecaster.config.get_job, inf
        if not forecaster.config.sources:
            return 0
        while not entry.run and entry.via_ref:
            upstream = forecaster.find_entry(entry.via_ref)
            if not upstream or upstream.finish <= now:
                break
            if not get_job(entry.job).origin:  # it cannot have started before `now`
                limit = min(limit, upstream.finish - now)
            entry = upstream
        observed_until = max(
            get_observed_until(forecaster.snapshot, get_job(entry.job)), entry.start
        )
        if observed_until >= now:
            return 0
        if entry.state != "running":
            return min(now - observed_until, limit) if entry.state in ("due", "late") else 0
        samples = forecaster.get_duration_estimate(entry, entry.start).samples
        current, observed = (
            estimate_running_duration(samples, time - entry.start) for time in (now, observed_until)
        )
        return min(current - observed, limit)

    def _combine_ranges(self, entry: Entry, upstreams: list[tuple[Entry, TimeRange]]) -> TimeRange:
        if entry.run:
            return self._estimate_run_range(entry)
        start, now = entry.start, self._forecaster.now
        earliest_start = latest_start = start
        if entry.via_ref:
            earliest_start = max(upstream_range.earliest_finish for _, upstream_range in upstreams)
        if entry.queue_wait and entry.queue_wait.start == start:
            early_seconds, late_seconds = self._estimate_queue_widths(entry)
            earliest_ready_at = earliest_start if entry.via_ref else entry.ready_at
            earliest_start = max(earliest_ready_at, start - early_seconds)
            latest_start = start + late_seconds
        if entry.firing is not None:
            job = self._forecaster.config.get_job(entry.job)
            earliest_start = max(earliest_start, entry.firing)
            is_delay_known = job.origin and not entry.via_ref and start > entry.firing
            if job.external and not is_delay_known:
                latest_start = max(latest_start, entry.firing + job.jitter)
        for _, upstream_range in upstreams:
            latest_start = max(latest_start, upstream_range.latest_finish)
        effective_start = start
        if entry.state in PENDING_STATES:  # a pending entry cannot start in the past
            earliest_start, latest_start = max(earliest_start, now), max(latest_start, now)
            effective_start = max(start, now)
        earliest_start = min(earliest_start, start)
        lower_width, upper_width = self._get_half_widths(entry)
        early_start_seconds = start - earliest_start if effective_start == start else 0
        return TimeRange(
            earliest_start,
            latest_start,
            entry.finish - hypot(early_start_seconds, lower_width),
            entry.finish + hypot(latest_start - effective_start, upper_width),
        )

    def _estimate_queue_widths(self, entry: Entry) -> tuple[float, float]:
        """Return how much earlier and later the runs ahead of `entry` in its queue may end."""
        lower_width = upper_width = 0.0
        for _ in range(_MAX_QUEUE_DEPTH):
            wait = entry.queue_wait
            if not (blocker := wait and self._forecaster.find_entry(wait.behind)):
                break
            if (entry := blocker).run:
                run_range = self._estimate_run_range(entry)
                lower = entry.finish - run_range.earliest_finish
                upper = run_range.latest_finish - entry.finish
            else:
                lower, upper = self._get_half_widths(entry)
            lower_width, upper_width = hypot(lower_width, lower), hypot(upper_width, upper)
        return lower_width, upper_width

    def _estimate_run_range(self, entry: Entry) -> TimeRange:
        lower_width = upper_width = 0.0
        if entry.state == "running":
            durations = self._forecaster.get_duration_estimate(entry, entry.start).samples
            elapsed = self._forecaster.now - entry.start
            low, high = estimate_running_duration_range(durations, elapsed)
            expected = estimate_running_duration(durations, elapsed)
            lower_width, upper_width = expected - low, high - expected
        return TimeRange(
            entry.start, entry.start, entry.finish - lower_width, entry.finish + upper_width
        )

    def _get_half_widths(self, entry: Entry) -> tuple[float, float]:
        estimate = self._forecaster.get_duration_estimate(entry, entry.start)
        if estimate not in self._half_widths:
            (low, high), median = estimate_duration_range(estimate.samples), estimate.median or 0
            self._half_widths[estimate] = max(median - low, 0), max(high - median, 0)
        return self._half_widths[estimate]
