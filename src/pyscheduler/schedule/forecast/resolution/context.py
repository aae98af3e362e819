"""The inputs of a forecast, and what follows from them without evaluating dependencies."""

from collections.abc import Mapping, Sequence
from math import inf

from pyscheduler.schedule.forecast.external_firings import get_observed_until
from pyscheduler.schedule.forecast.job_durations import (
    JobDurations,
    build_fixed_durations,
    fit_job_durations,
    get_calendar_time,
)
from pyscheduler.schedule.forecast.run_dates import RunDates
from pyscheduler.schedule.forecast.run_matcher import RunMatcher
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.forecast.workflows import WorkflowFinishEstimator
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.duration_model import DurationEstimate
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.estimates import estimate_running_duration
from pyscheduler.schedule.model.jobs import Job, JobOrigin
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS


class ForecastContext:
    """The state that a `Forecaster` shares with its `StateResolver`.

    It references neither, so a forecaster and its entries are freed without garbage collection.
    """

    def __init__(
        self,
        config: Config,
        snapshot: Snapshot,
        durations: Mapping[str, Sequence[float]],
        what_ifs: Sequence[WhatIf],
    ) -> None:
        self.config = config
        self.snapshot = snapshot
        self.now = snapshot.now
        self.run_dates = RunDates(config, snapshot)
        self.matcher = RunMatcher(config, snapshot, self.run_dates)
        self._reported_starts: dict[str, float | None] = {}
        self.what_ifs = what_ifs
        self.what_if_jobs = frozenset(what_if.ref.job for what_if in what_ifs)
        self.workflow_estimator: WorkflowFinishEstimator | None = None
        self._durations = durations
        self._job_durations: dict[str, JobDurations] = {}

    def get_job_durations(self, job_name: str) -> JobDurations:
        if job_name not in self._job_durations:
            self._job_durations[job_name] = self._load_job_durations(job_name)
        return self._job_durations[job_name]

    def _load_job_durations(self, job_name: str) -> JobDurations:
        if job_name in self._durations:
            return build_fixed_durations(self._durations[job_name])
        snapshot, config = self.snapshot, self.config
        version = config, snapshot.get_history_version(job_name)
        cached = snapshot.estimate_cache.get(job_name)
        if not cached or cached[0] != version:
            durations = fit_job_durations(config, snapshot, self.matcher, config.get_job(job_name))
            cached = snapshot.estimate_cache[job_name] = version, durations
        job_durations: JobDurations = cached[1]
        return job_durations

    def get_median_duration(self, job_name: str) -> float | None:
        """Return the median for a run of `job_name` whose start and params are unknown."""
        return self.get_job_durations(job_name).default_model.default_estimate.median

    def get_duration_estimate(self, ref: EntryRef | Entry, start: float) -> DurationEstimate:
        model = self.get_job_durations(ref.job).get_model(ref.params)
        if model.is_constant:
            return model.default_estimate
        return model.get_estimate(
            get_calendar_time(self.config.get_job(ref.job), ref.firing, start)
        )

    def compute_overrun_threshold(self, entry: Entry) -> float:
        model = self.get_job_durations(entry.job).get_model(entry.params)
        job = self.config.get_job(entry.job)
        return model.compute_overrun_threshold(get_calendar_time(job, entry.firing, entry.start))

    def get_monitoring_start(self, job: Job) -> float | None:
        """Return the time from which a missing run of `job` is detectable, or None if never."""
        if job.origin:
            since = self._find_synced_monitoring_start(job.name, job.origin)
        elif job.external:
            since = self.snapshot.get_first_start(job.name)
        else:
            since = self.snapshot.get_first_seen(job.name)
        if since is None:
            return None
        return max(since, self.snapshot.get_pruned_until(job.name) + TIME_EPSILON_SECONDS)

    def get_observed_until(self, job: Job) -> float:
        return get_observed_until(self.snapshot, job)

    def find_reported_start(self, job: Job, firing: float) -> float | None:
        """Return the start of `firing` if the job's source reports its random delay."""
        if not (job.origin and job.jitter and (schedule := job.clock_schedule)):
            return None
        if job.name not in self._reported_starts:
            self._reported_starts[job.name] = self.snapshot.get_synced_job_state(
                job.name
            ).next_start
        start = self._reported_starts[job.name]
        if start is None or not firing <= start <= firing + job.jitter:
            return None
        return start if schedule.last_until(start) == firing else None

    def _find_synced_monitoring_start(self, job_name: str, origin: JobOrigin) -> float | None:
        covered_from = self.snapshot.get_source_status(origin.source).covered_from
        if covered_from is None or origin.first_listed_at is None:
            return None
        # The job is known to have existed since its first run or its first listing.
        first_start = self.snapshot.get_first_start(job_name)
        exists_since = min(origin.first_listed_at, inf if first_start is None else first_start)
        return max(exists_since, covered_from, origin.rescheduled_at or -inf)

    def build_run_entry(self, run: Run) -> Entry:
        return self.build_matched_run_entry(self.matcher.match_run(run))

    def build_matched_run_entry(self, ref: EntryRef) -> Entry:
        """Return the entry of `ref.run`, with an estimated finish if the run is in progress."""
        run = ref.run
        assert run
        finish, estimate = run.finished, self.get_duration_estimate(ref, run.started)
        if finish is None:
            elapsed = self.now - run.started
            finish = run.started + estimate_running_duration(estimate.samples, elapsed)
        entry = Entry(
            run.job,
            ref.run_date,
            run.started,
            finish,
            estimate.median,
            ref.params,
            ref.firing,
            run.state,
            run=run,
            duration_label=estimate.label,
        )
        return self.apply_what_ifs(entry)

    def apply_what_ifs(self, entry: Entry) -> Entry:
        """Return `entry` as the what-ifs change it. Call it once per entry: delays accumulate."""
        if entry.job in self.config.workflow_jobs and self.workflow_estimator:
            entry = self.workflow_estimator.extend_entry(self.config.jobs[entry.job], entry)
        if entry.job in self.what_if_jobs:
            for what_if in self.what_ifs:
                if what_if.applies_to(entry):
                    entry = what_if.apply_to(entry, self.now)
        return entry
