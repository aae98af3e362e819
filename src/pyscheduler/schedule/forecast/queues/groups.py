"""Partition of a config into groups of jobs whose queues do not affect each other."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from pyscheduler.schedule.model.config import Config


class QueueGroup(Struct, frozen=True, eq=False):
    components: list[list[str]]  # each is a set of jobs that dependencies connect
    slot_count: int | None = None  # `max_parallel`, if it can be reached

    def iter_job_names(self) -> Iterator[str]:
        return (job_name for component in self.components for job_name in component)


@lru_cache(maxsize=2)
def get_queue_groups(config: Config) -> Mapping[str, QueueGroup]:
    """Map each job to its group. A job that no queue can affect is absent."""
    managed_jobs = [job for job in config.jobs.values() if not job.external]
    serial_jobs = [job.name for job in managed_jobs if job.overlap != "allow"]
    limit = config.max_parallel
    if limit and (len(serial_jobs) < len(managed_jobs) or len(managed_jobs) >= limit):
        components = config.graph.iter_components(job.name for job in managed_jobs)
        groups = [QueueGroup(list(components), limit)]
    else:
        groups = [QueueGroup([jobs]) for jobs in config.graph.iter_components(serial_jobs)]
    return {job_name: group for group in groups for job_name in group.iter_job_names()}
