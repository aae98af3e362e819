"""Detection of the job statuses that a sync outdates without changing any run."""

from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.monitoring.status_cache import StatusCache
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.model.sources import SourceStatus

# After a longer gap between syncs, earlier entries than a job's latest may change too.
_MAX_GAP_SECONDS = 300


class CoverageTracker:
    """A synced job's start or end is overdue only once a sync has covered that time."""

    def __init__(self, config: Config, status_cache: StatusCache) -> None:
        self._config, self._status_cache = config, status_cache
        self._statuses: dict[str, SourceStatus] = {}

    def pop_stale_jobs(self, snapshot: Snapshot) -> list[str]:
        """Return the jobs affected by each source's progress since the previous call."""
        stale_jobs: list[str] = []
        job_statuses = self._status_cache.by_job
        for name, job_names in self._config.jobs_by_source.items():
            previous, current = self._statuses.get(name), snapshot.get_source_status(name)
            self._statuses[name] = current
            if previous is None:
                continue
            gap_seconds = abs((current.covered_until or 0) - (previous.covered_until or 0))
            if gap_seconds > _MAX_GAP_SECONDS or current.covered_from != previous.covered_from:
                stale_jobs += job_names
            elif gap_seconds:
                stale_jobs += [
                    job_name
                    for job_name in job_names
                    if (status := job_statuses.get(job_name)) and _awaits_sync(status)
                ]
        return sorted(stale_jobs)


def _awaits_sync(status: JobStatus) -> bool:
    entry = status.overdue_entry
    return bool(status.running or (entry and entry.state != "missed"))
