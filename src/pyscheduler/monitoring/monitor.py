"""Incremental job statuses and problems. Only the jobs that changed are recomputed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from math import inf

from pyscheduler.analysis.causes import SystemCause
from pyscheduler.analysis.checks.source_checks import get_source_key, mark_syncing
from pyscheduler.analysis.checks.system_checks import find_system_causes
from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.analysis.problems import Problem
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.monitoring.coverage_tracker import CoverageTracker
from pyscheduler.monitoring.problem_index import ProblemIndex
from pyscheduler.monitoring.queue_plans import QueuePlans
from pyscheduler.monitoring.status_cache import StatusCache
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.simulation import QueuePlan
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.heartbeats import Heartbeat
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.lost_runs import LostRuns, find_lost_runs
from pyscheduler.store.read_connection import ReadConnection, open_for_reading, read_transaction
from pyscheduler.store.snapshots.job_cache import JobIndex, JobRunStatsCache
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.workspace.workspace import Workspace

_LOST_RUN_CHECK_INTERVAL_SECONDS = 3.0
_MAX_EAGER_WHAT_IF_JOBS = 150  # `run_background_step` computes the remaining jobs
_MAX_EAGER_QUEUE_JOBS, _MAX_EAGER_QUEUE_COST = 100, 3000


class JobMonitor:
    """Monitor one config and one store.

    Use it on the connection's thread, inside `open_transaction`.
    """

    forecaster: StoreForecaster

    def __init__(self, config: Config) -> None:
        self.config = config
        self.job_names = list(config.jobs)  # jobs that exist only in the store are appended later
        self._listed_jobs = set(self.job_names)
        self._unlisted_jobs: set[str] = set()
        self.status_cache = StatusCache()
        self.status_cache.invalidate_jobs(self.job_names)
        self._coverage = CoverageTracker(config, self.status_cache)
        self._job_index = JobIndex()
        self._run_stats_cache = JobRunStatsCache()
        self._lost_runs_checked_at = -inf
        self._job_revisions: dict[str, int] = {}
        self.what_if: WhatIf | None = None
        self._queue_plans = QueuePlans(config)
        self._baseline_queue_plan: QueuePlan = {}
        self.needs_runner = bool(config.runner_jobs)
        self.heartbeat: Heartbeat | None = None
        self.first_sync_deadline = -inf  # until then, a stale source is expected to be syncing
        self._system_causes: list[SystemCause] = []
        self._problem_index = ProblemIndex(config)
        self._next_start_cache: tuple[object, list[str]] = None, []

    def refresh(self, reader: ReadConnection, now: float, *, has_changed: bool) -> None:
        lost_runs = self._job_index.lost_runs
        if not 0 <= now - self._lost_runs_checked_at < _LOST_RUN_CHECK_INTERVAL_SECONDS:
            with translate_store_errors(reader.path):
                lost_runs, self._lost_runs_checked_at = find_lost_runs(reader, reader.path), now
        with read_transaction(reader):
            if has_changed or lost_runs != self._job_index.lost_runs:
                self._apply_store_changes(reader, lost_runs)
            # The system clock moved backward.
            if hasattr(self, "forecaster") and now < self.forecaster.now:
                self._invalidate_run_stats(self.job_names)
                self._queue_plans.invalidate_all()
            snapshot = StoreSnapshot(reader, self._job_index, now, self._run_stats_cache)
            self._set_snapshot(snapshot)
            self.heartbeat = snapshot.get_latest_heartbeat()
            self._system_causes = find_system_causes(self.forecaster)
            if now < self.first_sync_deadline:
                self._system_causes = mark_syncing(self._system_causes, snapshot)
            self._add_store_only_jobs()
            if has_changed and self.config.sources:
                self._invalidate_statuses(self._coverage.pop_stale_jobs(snapshot))
        self._invalidate_run_stats(self._run_stats_cache.pop_expired_jobs(now))
        self.status_cache.invalidate_expired(now)
        self._queue_plans.invalidate_expired(now)
        if self._is_small_config and not self._queue_plans.is_up_to_date:
            with read_transaction(reader):
                self._update_small_queue_plans()

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        with self.forecaster.snapshot.read_transaction():
            yield

    @property
    def now(self) -> float:
        return self.forecaster.now

    def get_status(self, job_name: str) -> JobStatus:
        return self.status_cache.get_status(self.forecaster, job_name)

    def compute_all_statuses(self) -> None:
        while not self._queue_plans.is_up_to_date:
            self._run_queue_step()
        while not self.status_cache.is_up_to_date:
            self.status_cache.compute_next_status(self.forecaster)

    def get_problems(self) -> list[Problem]:
        """Return the problems computed so far, worst first, without reading the store."""
        return self._problem_index.update_issues(
            self.status_cache.pop_changed_issues(), self._system_causes
        )

    def get_problem_counts(self) -> dict[str, int]:
        """Return the number of problems of each kind, worst first."""
        self.get_problems()
        return self._problem_index.problem_counts

    def is_source_down(self, source_name: str) -> bool:
        key = get_source_key(source_name)
        return any(
            cause.key == key and cause.kind == "source_down" for cause in self._system_causes
        )

    def set_what_if(self, what_if: WhatIf | None) -> None:
        """Apply `what_if` to all statuses and entries, or clear it if it is None."""
        jobs = list(
            dict.fromkeys(scenario.ref.job for scenario in (self.what_if, what_if) if scenario)
        )
        self.what_if = what_if
        self._set_snapshot(self.forecaster.snapshot)
        self._queue_plans.invalidate_all()
        self._update_small_queue_plans()
        # Recompute a bounded number of jobs, to keep input latency low. Clear the issues of the
        # others, so that the problems never mix two what-ifs.
        affected_jobs = self._invalidate_statuses(jobs)
        self.status_cache.clear_issues(affected_jobs[_MAX_EAGER_WHAT_IF_JOBS:])
        for job_name in affected_jobs[:_MAX_EAGER_WHAT_IF_JOBS]:
            self.get_status(job_name)

    def get_next_entries(self, count: int) -> list[Entry]:
        """Return the earliest `count` next entries among the jobs computed so far."""
        status_cache = self.status_cache
        # Take twice `count` candidates, because some starts will have moved later. While statuses
        # are stale, cache the candidates until the next poll, or each call would compute more jobs.
        cache_key = status_cache.revision if status_cache.is_up_to_date else self.forecaster, count
        if cache_key != self._next_start_cache[0]:
            candidates = status_cache.by_next_start.get_first_names(2 * count)
            self._next_start_cache = cache_key, candidates
        for job_name in self._next_start_cache[1]:
            self.get_status(job_name)
        job_names = status_cache.by_next_start.sort_names(self._next_start_cache[1])[:count]
        return [
            entry for job_name in job_names if (entry := status_cache.by_job[job_name].next_entry)
        ]

    def get_revision(self, job_name: str) -> int:
        """Return a counter that increases when `job_name` or one of its upstreams changes."""
        return self._job_revisions.get(job_name, 0)

    def run_background_step(self) -> bool:
        """Compute one stale status, or a step of a queue plan. Return False if there was none."""
        if self.is_up_to_date:
            return False
        if self.status_cache.is_up_to_date:
            self._run_queue_step()
        else:
            self.status_cache.compute_next_status(self.forecaster)
        return True

    def add_next_estimate(self) -> bool:
        """Fit one deferred estimate, so that no key has to. Return False if there was none."""
        if job_name := next(reversed(self.status_cache.deferred_jobs), None):
            self.get_status(job_name)
        return job_name is not None

    @property
    def is_up_to_date(self) -> bool:
        return self.status_cache.is_up_to_date and self._queue_plans.is_up_to_date

    def _update_small_queue_plans(self) -> None:
        """Simulate the queues at once if that is fast. `run_background_step` does the rest."""
        remaining_cost = _MAX_EAGER_QUEUE_COST if self._is_small_config else 0
        while remaining_cost > 0 and not self._queue_plans.is_up_to_date:
            remaining_cost -= self._run_queue_step()

    @property
    def _is_small_config(self) -> bool:
        return len(self.config.jobs) <= _MAX_EAGER_QUEUE_JOBS

    def _run_queue_step(self) -> int:
        cost, changed_jobs = self._queue_plans.run_step(self._get_unqueued_forecaster)
        if changed_jobs:
            self._set_snapshot(self.forecaster.snapshot)
            self._invalidate_statuses(changed_jobs)
        return cost

    def _get_unqueued_forecaster(self) -> Forecaster:
        # Not cached: the entries of all groups would stay in memory until the next poll.
        return Forecaster(self.config, self.forecaster.snapshot, self.forecaster.what_ifs)

    def _set_snapshot(self, snapshot: StoreSnapshot) -> None:
        queue_plan, what_ifs = self._queue_plans.plan, [self.what_if] if self.what_if else []
        self.forecaster = StoreForecaster(self.config, snapshot, what_ifs, queue_plan=queue_plan)
        if not what_ifs:
            self._baseline_queue_plan = queue_plan
        if not self._is_small_config:
            self.forecaster.baseline_queue_plan = self._baseline_queue_plan

    def _apply_store_changes(self, reader: ReadConnection, lost_runs: LostRuns) -> None:
        job_index = self._job_index
        was_empty = not job_index.max_durations
        changed_jobs = job_index.read_changed_jobs(reader) | job_index.update_lost_runs(lost_runs)
        if not was_empty:
            self._invalidate_run_stats(sorted(changed_jobs))
        elif self.status_cache.by_job:
            self._invalidate_run_stats([*self.job_names, *self._unlisted_jobs])
        self._unlisted_jobs |= changed_jobs - self._listed_jobs

    def _add_store_only_jobs(self) -> None:
        """List each unconfigured job once it has a run; in a replay it may have none."""
        snapshot = self.forecaster.snapshot
        if new_jobs := sorted(
            job_name
            for job_name in self._unlisted_jobs
            if snapshot.get_first_start(job_name) is not None
        ):
            self._unlisted_jobs.difference_update(new_jobs)
            self.job_names = self.job_names + new_jobs
            self._listed_jobs.update(new_jobs)
            self.status_cache.invalidate_jobs(new_jobs)

    def _invalidate_run_stats(self, job_names: Sequence[str]) -> None:
        for job_name in job_names:
            self._run_stats_cache.invalidate_job(job_name)
        self._invalidate_statuses(job_names)
        self._queue_plans.invalidate_jobs(job_names)

    def _invalidate_statuses(self, job_names: Sequence[str]) -> list[str]:
        affected_jobs = [
            job_name
            for job_name in self.config.graph.get_downstream_closure(job_names)
            if job_name in self._listed_jobs
        ]
        self.status_cache.invalidate_jobs(affected_jobs)
        for job_name in affected_jobs:
            self._job_revisions[job_name] = self._job_revisions.get(job_name, 0) + 1
        return affected_jobs


@contextmanager
def open_monitor(workspace: Workspace, now: float | None = None) -> Iterator[JobMonitor]:
    """Yield a `JobMonitor` with all statuses computed at `now`, for one-shot commands."""
    monitor = JobMonitor(workspace.config)
    with closing(open_for_reading(workspace.store_path)) as reader:
        monitor.refresh(reader, time.time() if now is None else now, has_changed=True)
        with monitor.open_transaction():
            monitor.compute_all_statuses()
            yield monitor
