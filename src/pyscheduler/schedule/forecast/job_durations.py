"""The duration estimates of one job, fitted to a snapshot's history."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice

from pyscheduler.schedule.forecast.run_dates import find_firing_index, get_firings_on_date
from pyscheduler.schedule.forecast.run_matcher import RunMatcher
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.duration_history import Sample, iter_samples
from pyscheduler.schedule.model.duration_model import DurationModel
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import to_local_date

_MAX_SCANNED_FIRINGS = 3 * SAMPLE_SIZE


class JobDurations:
    """A `DurationModel` for each value of `params`, and a default for values with no history."""

    def __init__(
        self, default_model: DurationModel, models: Mapping[Hashable, DurationModel] | None = None
    ) -> None:
        self.default_model, self._models = default_model, models or {}
        self.is_constant = default_model.is_constant and not models

    def get_model(self, params: Params) -> DurationModel:
        if not self._models:
            return self.default_model
        return self._models.get(frozenset(params.items()), self.default_model)

    @property
    def max_median(self) -> float:
        return max(model.max_median for model in (self.default_model, *self._models.values()))


def build_fixed_durations(durations: Sequence[float]) -> JobDurations:
    """Return estimates that use the last 10 of `durations`, whose start times are unknown."""
    return JobDurations(DurationModel([(0, value) for value in durations[:SAMPLE_SIZE]], None))


def get_calendar_time(job: Job, firing: float | None, start: float) -> float:
    """Return the time that sets an entry's calendar class. A rerun keeps its firing's class."""
    return start if firing is None or job.depends_on else job.get_start_time(firing)


def has_params(config: Config, snapshot: Snapshot, job: Job) -> bool:
    """Return whether the runs of `job` may differ in `params`, which are slower to read."""
    if (latest_run := snapshot.find_latest_run(job.name)) and latest_run.entry_params:
        return True
    return any(
        clock.params
        for root in config.graph.get_roots(job.name)
        if (schedule := config.get_job(root).clock_schedule)
        for clock in schedule.clocks
    )


def fit_job_durations(
    config: Config, snapshot: Snapshot, matcher: RunMatcher, job: Job
) -> JobDurations:
    history = snapshot.read_duration_history(job.name)
    if not history or not has_params(config, snapshot, job):
        return JobDurations(DurationModel(history, job.zone))
    groups: dict[Hashable, set[Sample]] = defaultdict(set)
    for start in {start for start, _ in history}:
        for run in snapshot.get_runs(job.name, start, start + TIME_EPSILON_SECONDS):
            key: Hashable = frozenset(matcher.match_run(run).params.items())
            groups[key].update(iter_samples([run]))
    if job.clock_schedule:
        # The history may hold few runs of a rare clock.
        for params in [clock.params for clock in job.clock_schedule.clocks]:
            if len(group := groups[frozenset(params.items())]) < SAMPLE_SIZE:
                samples = iter_samples(_iter_latest_attempts(snapshot, matcher, job, params))
                group.update(islice(samples, SAMPLE_SIZE))
    histories = {key: sorted(group, reverse=True) for key, group in groups.items() if group}
    models = {}
    for key, own_history in histories.items():
        others = [other for other in histories.values() if other is not own_history]
        other_durations = [duration for _, duration in max(others, key=len, default=[])]
        label = "with these params" if key and others else ""
        models[key] = DurationModel(own_history, job.zone, other_durations, label)
    return JobDurations(DurationModel(history[:SAMPLE_SIZE], None), models)


def _iter_latest_attempts(
    snapshot: Snapshot, matcher: RunMatcher, job: Job, params: Params
) -> Iterator[Run]:
    """Yield the runs of the latest firings with `params`, newest first."""
    schedule, until = job.clock_schedule, snapshot.now
    assert schedule
    for _ in range(_MAX_SCANNED_FIRINGS):
        if (firing := schedule.find_last_with_params(params, until)) is None:
            return
        day, until = to_local_date(firing, job.zone), firing - 1
        firings = get_firings_on_date(schedule, day)
        if (index := find_firing_index(firings, firing, params)) is not None:
            yield from reversed(matcher.find_attempts(job, day, firings, index))
