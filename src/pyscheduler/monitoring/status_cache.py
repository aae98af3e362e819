"""A cache that keeps each `JobStatus` until a run or the clock can have changed it."""

from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice, takewhile
from math import inf

from pyscheduler.analysis.issues import JobIssue
from pyscheduler.analysis.job_status import JobStatus, add_deferred_estimate, compute_job_status
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.monitoring.status_stability import compute_stable_until
from pyscheduler.sorted_index import SortedIndex

_PREFETCH_JOB_COUNT = 24


class StatusCache:
    def __init__(self) -> None:
        # Unlike `get_status`, it may give a `next_entry` that has no duration estimate yet.
        self.by_job: dict[str, JobStatus] = {}
        self.deferred_jobs: dict[str, None] = {}  # those with such an entry
        # A dict finds its first key slowly after removals.
        self._stale_jobs = OrderedDict[str, None]()
        self._prefetched_jobs: list[str] = []
        self._stable_until: dict[str, float] = {}  # of time-dependent statuses
        self._by_expiry = SortedIndex()
        self.by_next_start = SortedIndex()  # only the jobs that are certain to start
        self._insertion_order: dict[str, int] = {}  # tie breaker
        self.condition_version = 0  # incremented when a job's `display_state` changes
        self.revision = 0  # incremented when an invalidated job is recomputed
        self._condition_versions: dict[str, int] = {}  # ordered by version
        self._revisions: dict[str, int] = {}  # ordered by revision
        self.running_jobs: dict[str, None] = {}
        self.acknowledged_jobs: dict[str, None] = {}
        self._issues: dict[str, tuple[JobIssue, ...]] = {}
        self._changed_issues: dict[str, tuple[JobIssue, ...]] = {}
        self.issues_version = 0
        self._invalidated_downstream: tuple[StoreForecaster | None, set[str]] = None, set()

    @property
    def is_up_to_date(self) -> bool:
        return not self._stale_jobs

    def invalidate_jobs(self, job_names: Iterable[str]) -> None:
        self._stale_jobs.update(dict.fromkeys(job_names))

    def invalidate_expired(self, now: float) -> None:
        self.invalidate_jobs(self._by_expiry.pop_until((now,)))

    def get_status(self, forecaster: StoreForecaster, job_name: str) -> JobStatus:
        cached_status = self.by_job.get(job_name)
        if (
            cached_status
            and job_name not in self._stale_jobs
            and (
                not cached_status.is_time_dependent
                or cached_status.as_of == forecaster.now
                or forecaster.now < self._stable_until.get(job_name, -inf)
            )
        ):
            if cached_status.is_estimate_deferred:
                self.by_job[job_name] = add_deferred_estimate(forecaster, cached_status)
                del self.deferred_jobs[job_name]
            return self.by_job[job_name]
        status = self._compute_status(forecaster, job_name, defer_estimate=False)
        if status.is_time_dependent:
            self._stable_until[job_name] = compute_stable_until(forecaster, job_name, status)
        return status

    def _compute_status(
        self, forecaster: StoreForecaster, job_name: str, *, defer_estimate: bool
    ) -> JobStatus:
        cached_status = self.by_job.get(job_name)
        status = compute_job_status(forecaster, job_name, defer_estimate=defer_estimate)
        self.by_job[job_name] = status
        self._stable_until.pop(job_name, None)
        _set_membership(status.is_estimate_deferred, job_name, self.deferred_jobs)
        if job_name in self._stale_jobs:
            del self._stale_jobs[job_name]
            self._revisions.pop(job_name, None)
            self._revisions[job_name] = self.revision = self.revision + 1
        self._update_indexes(job_name, status, forecaster.config.graph.rank.get(job_name, 0))
        if not cached_status or cached_status.display_state != status.display_state:
            self._condition_versions.pop(job_name, None)
            self._condition_versions[job_name] = self.condition_version = self.condition_version + 1
        _set_membership(status.running, job_name, self.running_jobs)
        _set_membership(status.acknowledged_issues, job_name, self.acknowledged_jobs)
        self._set_issues(job_name, status.issues)
        if cached_status and _get_downstream_key(cached_status) != _get_downstream_key(status):
            self._invalidate_downstream(forecaster, job_name)
        return status

    def clear_issues(self, job_names: Iterable[str]) -> None:
        """Clear the issues of `job_names` until their statuses are recomputed."""
        for job_name in job_names:
            self._set_issues(job_name, ())

    def pop_changed_issues(self) -> dict[str, tuple[JobIssue, ...]]:
        """Return the issues of each job whose issues changed since the previous call."""
        changed_issues, self._changed_issues = self._changed_issues, {}
        return changed_issues

    def _update_indexes(self, job_name: str, status: JobStatus, depth: int) -> None:
        self._by_expiry.set_key(job_name, (status.expires_at,))
        entry = status.next_entry
        insertion_index = self._insertion_order.setdefault(job_name, len(self._insertion_order))
        will_start = entry and not (entry.waiting_on or entry.conditional)
        self.by_next_start.set_key(
            job_name, (entry.start, depth, insertion_index) if entry and will_start else None
        )

    def _set_issues(self, job_name: str, issues: tuple[JobIssue, ...]) -> None:
        if issues != self._issues.get(job_name, ()):
            self._issues[job_name] = self._changed_issues[job_name] = issues
            self.issues_version += 1

    def _invalidate_downstream(self, forecaster: StoreForecaster, job_name: str) -> None:
        """Invalidate the jobs downstream of `job_name`, at most once for each `forecaster`.

        Otherwise each job of a chain would invalidate the rest of the chain again.
        """
        if self._invalidated_downstream[0] is not forecaster:
            self._invalidated_downstream = forecaster, set()
        invalidated_jobs, queue = self._invalidated_downstream[1], [job_name]
        for upstream_job in queue:
            new_jobs = [
                downstream_job
                for downstream_job in forecaster.config.graph.downstream.get(upstream_job, ())
                if downstream_job not in invalidated_jobs
            ]
            invalidated_jobs.update(new_jobs)
            queue += new_jobs
        self.invalidate_jobs(queue[1:])

    def get_jobs_changed_since(self, version: int) -> list[str]:
        return _get_newer_jobs(self._condition_versions, version)

    def get_jobs_recomputed_since(self, revision: int) -> list[str]:
        return _get_newer_jobs(self._revisions, revision)

    def compute_next_status(self, forecaster: StoreForecaster) -> None:
        job_name = next(iter(self._stale_jobs))
        if job_name not in self.by_job and job_name not in self._prefetched_jobs:
            self._prefetched_jobs = list(islice(self._stale_jobs, _PREFETCH_JOB_COUNT))
            _prefetch_history(forecaster, self._prefetched_jobs)
        self._compute_status(forecaster, job_name, defer_estimate=job_name not in self.by_job)


def _prefetch_history(forecaster: StoreForecaster, job_names: list[str]) -> None:
    """Read in a batch: between statuses, CPU cache misses double the time of a query."""
    for job_name in job_names:
        forecaster.snapshot.get_job_stats(job_name)
    for job_name in job_names:
        if job_name in forecaster.config.graph.rank:
            forecaster.get_job_durations(job_name)


def _get_newer_jobs(versions: dict[str, int], version: int) -> list[str]:
    return list(takewhile(lambda job_name: versions[job_name] > version, reversed(versions)))


def _set_membership(is_member: object, job_name: str, job_names: dict[str, None]) -> None:
    if is_member:
        job_names[job_name] = None
    else:
        job_names.pop(job_name, None)


def _get_downstream_key(status: JobStatus) -> object:
    """Return the parts of `status` that the statuses of downstream jobs depend on."""
    issues = status.issues + status.acknowledged_issues
    cause_kinds = [issue.cause.kind for issue in issues if issue.role == "own"]
    overdue_state = status.overdue_entry and status.overdue_entry.state
    return status.condition, status.is_time_dependent, overdue_state, cause_kinds
