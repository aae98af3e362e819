"""The dates on which a job is due, and its firings on each date."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.schedule import Firings, Schedule
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

ONE_DAY = timedelta(1)
MAX_DROPPED_DATES = 35  # bounds a search; enough to reach the failure handler of a monthly job


@lru_cache(maxsize=4096)
def get_firings_on_date(schedule: Schedule, day: date) -> Firings:
    start, end = get_midnight(day, schedule.zone), get_midnight(day + ONE_DAY, schedule.zone)
    return schedule.between(start - 1, end - 1)


def iter_firing_dates(schedule: Schedule, since: float, until: float) -> Iterator[date]:
    """Yield the dates that have a firing scheduled to start in `(since, until]`."""
    since, until = schedule.get_firing_cutoff(since), schedule.get_firing_cutoff(until)
    while (firing := schedule.first_after(since)) is not None and firing <= until:
        yield (day := to_local_date(firing, schedule.zone))
        since = max(get_midnight(day + ONE_DAY, schedule.zone) - 1, firing)


def compute_local_dates(times: Sequence[int], zone: ZoneInfo) -> list[date]:
    """Return the local date of each of `times`, which must be ascending."""
    dates: list[date] = []
    while (index := len(dates)) < len(times):
        for day, end in _get_week_date_bounds(times[index] // DAY, zone):
            dates += [day] * (bisect_left(times, end) - len(dates))
    return dates


@lru_cache(maxsize=1024)
def _get_week_date_bounds(utc_day: int, zone: ZoneInfo) -> list[tuple[date, int]]:
    """Return `(date, end)` for each local date that overlaps the seven days from `utc_day`.

    The cache is shared by all jobs in `zone`.
    """
    first_date = to_local_date(utc_day * DAY, zone)
    return [
        (day := first_date + timedelta(offset), get_midnight(day + ONE_DAY, zone))
        for offset in range(8)
    ]


def find_firing_index(firings: Firings, instant: float, params: Params | None) -> int | None:
    """Return the index of the firing at `instant` with `params`; the first if `params` is None."""
    for index in range(bisect_left(firings.times, instant), len(firings.times)):
        if firings.times[index] != instant:
            break
        if params is None or firings.params[index] == params:
            return index
    return None


def find_nearest_firing_indexes(firings: Firings, target_time: float) -> range:
    """Return the indexes at the last instant up to `target_time`, or else at the first after it."""
    instant = firings.times[max(bisect_right(firings.times, target_time) - 1, 0)]
    return range(bisect_left(firings.times, instant), bisect_right(firings.times, instant))


class RunDates:
    """A job's due dates: those on which a root job of its chains fires or has a run."""

    def __init__(self, config: Config, snapshot: Snapshot) -> None:
        self._config = config
        self._snapshot = snapshot
        self._adjacent_dates: dict[tuple[str, date, bool], date | None] = {}

    def get_active_schedule(self, job: Job) -> Schedule | None:
        """Return the schedule of `job`, or None if the job never starts automatically."""
        return None if job.name in self._config.graph.unscheduled_jobs else job.clock_schedule

    def find_previous_date(self, job_name: str, day: date) -> date | None:
        return self._find_adjacent_date(job_name, day, False, max)

    def find_next_date(self, job_name: str, day: date) -> date | None:
        return self._find_adjacent_date(job_name, day, True, min)

    def is_scheduled_date(self, job_name: str, day: date) -> bool:
        """Return whether a root fires on `day`. Otherwise only a run can make `day` a due date."""
        roots = map(self._config.get_job, self._config.graph.get_roots(job_name))
        schedules = filter(None, map(self.get_active_schedule, roots))
        return any(get_firings_on_date(schedule, day).times for schedule in schedules)

    def iter_dates_until_next_due(
        self, job_name: str, upstream: str, upstream_date: date, last_date: date
    ) -> Iterator[date]:
        """Yield the job's later dates, up to `last_date`, before `upstream` is due again."""
        graph = self._config.graph
        if graph.get_roots(job_name) <= graph.get_roots(upstream):
            return
        if next_due_date := self.find_next_date(upstream, upstream_date):
            last_date = min(last_date, next_due_date - ONE_DAY)
        day: date | None = upstream_date
        while day and day < last_date:
            if (day := self.find_next_date(job_name, day)) and day <= last_date:
                yield day

    def shift_date(self, job_name: str, day: date, offset: int) -> date | None:
        """Return the date `offset` due dates after `day`. A negative `offset` counts back."""
        find_adjacent_date = self.find_next_date if offset > 0 else self.find_previous_date
        shifted_date: date | None = day
        for _ in range(abs(offset)):
            shifted_date = shifted_date and find_adjacent_date(job_name, shifted_date)
        return shifted_date

    def find_dependent_date(
        self, job_name: str, edge: Dependency, upstream_date: date
    ) -> date | None:
        """Return the job's first date that waits, via `edge`, for the run of `upstream_date`."""
        if edge.run_date == 0:
            return upstream_date
        previous_date = self.shift_date(edge.job, upstream_date, -edge.run_date - 1)
        return previous_date and self.find_next_date(job_name, previous_date)

    def _find_adjacent_date(
        self, job_name: str, day: date, forward: bool, select_date: Callable[[list[date]], date]
    ) -> date | None:
        days = []
        for root in self._config.graph.get_roots(job_name):
            if (key := (root, day, forward)) not in self._adjacent_dates:
                job = self._config.get_job(root)
                find_dates = self._find_dates_after if forward else self._find_dates_before
                candidates = list(filter(None, find_dates(job, day)))
                self._adjacent_dates[key] = select_date(candidates) if candidates else None
            if adjacent_date := self._adjacent_dates[key]:
                days.append(adjacent_date)
        return select_date(days) if days else None

    def _find_dates_before(self, job: Job, day: date) -> list[date | None]:
        start, schedule = get_midnight(day, job.zone), self.get_active_schedule(job)
        firing = schedule.last_until(start - 1) if schedule else None
        recorded_date = self._snapshot.find_adjacent_run_date(job.name, day, forward=False)
        run = self._snapshot.find_latest_run(job.name, start)
        return [recorded_date, *_collect_local_dates(job, firing, run)]

    def _find_dates_after(self, job: Job, day: date) -> list[date | None]:
        end, schedule = get_midnight(day + ONE_DAY, job.zone), self.get_active_schedule(job)
        firing = schedule.first_after(end - 1) if schedule else None
        recorded_date = self._snapshot.find_adjacent_run_date(job.name, day, forward=True)
        run = self._snapshot.find_earliest_run(job.name, end - TIME_EPSILON_SECONDS)
        return [recorded_date, *_collect_local_dates(job, firing, run)]


def _collect_local_dates(job: Job, firing: float | None, run: Run | None) -> list[date]:
    """Return the local dates of `firing` and of the start of `run`.

    A run with an explicit `run_date` is left out, because it counts on that date instead.
    """
    instants = firing, run.started if run and not run.run_date else None
    return [to_local_date(instant, job.zone) for instant in instants if instant is not None]
