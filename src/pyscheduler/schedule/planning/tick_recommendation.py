"""Recommendation of a tick period for a config, and its effect on each job's start times."""

from collections.abc import Collection
from itertools import pairwise

from msgspec import Struct

from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.ticks import MONTH, PERIODS, Ticks
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE

# Sampling extends to the next horizon only until it exceeds `_TARGET_FIRING_COUNT`.
_HORIZONS_SECONDS = (2 * DAY, 9 * DAY, 40 * DAY, 400 * DAY, 3000 * DAY)
_TARGET_FIRING_COUNT = 50_000
_MAX_SAMPLES_PER_JOB = 200


class StartShift(Struct, frozen=True):
    """The most by which tick rounding would advance and delay a job's start."""

    job: str
    max_early_seconds: int
    max_late_seconds: int


class TickRecommendation(Struct, frozen=True):
    """Periods are in seconds; `MONTH` represents a calendar month."""

    shortest_gap: int | None  # None with fewer than two future firings
    recommended: int | None
    exact_tick: int | None  # None if some firing is not on a whole minute
    shifts: list[StartShift]


def recommend_tick(config: Config, now: float) -> TickRecommendation:
    """Return a tick recommendation for the non-external jobs, or for all jobs if there are none."""
    config = config.with_ticks(None)
    jobs = [
        job
        for job in config.jobs.values()
        if job.clock_schedule and job.name not in config.graph.unscheduled_jobs
    ]
    jobs = [job for job in jobs if not job.external] or jobs
    firings = _sample_firings({job.clock_schedule for job in jobs if job.clock_schedule}, now)
    instants = _merge_instants(firings)
    if not instants:
        return TickRecommendation(None, None, None, [])
    shortest_gap = _compute_shortest_gap(instants)
    fitting_periods = (
        period
        for period in PERIODS
        if shortest_gap and (28 * DAY if period == MONTH else period) <= shortest_gap
    )
    longest_first = (Ticks(period, config.zone) for period in reversed(PERIODS))
    exact_periods = (ticks.period for ticks in longest_first if _is_exact_tick(ticks, instants))
    exact_period = next(exact_periods, None)
    recommended = max(fitting_periods, default=MINUTE if shortest_gap else exact_period or MINUTE)
    ticks = Ticks(recommended, config.zone)
    return TickRecommendation(
        shortest_gap, recommended, exact_period, _compute_start_shifts(jobs, firings, ticks)
    )


def _sample_firings(schedules: Collection[Schedule], now: float) -> dict[Schedule, list[int]]:
    firings: dict[Schedule, list[int]] = {schedule: [] for schedule in schedules}
    for since, until in pairwise((0, *_HORIZONS_SECONDS)):
        for schedule, times in firings.items():
            times += schedule.between(now + since, now + until).times
        if sum(map(len, firings.values())) > _TARGET_FIRING_COUNT:
            break
    for schedule, times in firings.items():
        if not times and (first_firing := schedule.first_after(now)) is not None:
            times.append(first_firing)
    return firings


def _merge_instants(firings: dict[Schedule, list[int]]) -> list[int]:
    return sorted(set().union(*firings.values()))


def _compute_shortest_gap(instants: list[int]) -> int | None:
    return min((later - earlier for earlier, later in pairwise(instants)), default=None)


def _is_exact_tick(ticks: Ticks, instants: list[int]) -> bool:
    return all(ticks.get_previous_boundary(instant) == instant for instant in instants)


def _compute_start_shifts(
    jobs: list[Job], firings: dict[Schedule, list[int]], ticks: Ticks
) -> list[StartShift]:
    max_offsets = {}
    for schedule, times in firings.items():
        samples = times[:_MAX_SAMPLES_PER_JOB]
        if offsets := [ticks.get_nearest_boundary(time) - time for time in samples]:
            max_offsets[schedule] = max(0, -min(offsets)), max(0, *offsets)
    return [
        StartShift(job.name, *max_offsets[job.clock_schedule])
        for job in jobs
        if job.clock_schedule in max_offsets
    ]
