"""`Config`: the jobs and the global settings, after validation."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from msgspec import structs

from pyscheduler.schedule.model.alerts import AlertChannel
from pyscheduler.schedule.model.graph import DependencyGraph
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.sources import DeclaredJob, SourceConfig
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE

if TYPE_CHECKING:
    from pyscheduler.schedule.schedule import Schedule
    from pyscheduler.schedule.ticks import Ticks


@dataclass(frozen=True, eq=False)
class Config:
    jobs: Mapping[str, Job] = field(default_factory=dict)
    zone: ZoneInfo = UTC_ZONE
    path: Path | None = None
    store: Path | None = None
    patterns: tuple[str, ...] = ()  # glob patterns of the config's files
    ticks: Ticks | None = None  # set through `with_ticks`
    keep: float | None = None
    max_parallel: int | None = None
    sources: Mapping[str, SourceConfig] = field(default_factory=dict)
    # The jobs of the config files that a source may also define.
    declared_jobs: Mapping[str, DeclaredJob] = field(default_factory=dict)
    # By source, the version of the job listing that is merged into `jobs`.
    listing_versions: Mapping[str, int] = field(default_factory=dict)
    max_log_size: int | None = None  # in bytes; None for the default
    alerts: Mapping[str, AlertChannel] = field(default_factory=dict)
    heartbeat_url: str | None = field(default=None, repr=False)

    @property
    def has_alerting(self) -> bool:
        return bool(self.alerts or self.heartbeat_url)

    def with_ticks(self, ticks: Ticks | None) -> Config:
        """Return a config whose non-external jobs are rounded to `ticks`, or unrounded if None."""
        if ticks == self.ticks:
            return self
        jobs, rounded_schedules = dict(self.jobs), dict[object, "Schedule"]()
        for job_name, job in jobs.items():
            if (schedule := job.clock_schedule) and not job.external:
                if schedule not in rounded_schedules:
                    rounded_schedules[schedule] = schedule.with_ticks(ticks)
                jobs[job_name] = structs.replace(job, schedule=rounded_schedules[schedule])
        return replace(self, jobs=jobs, ticks=ticks)

    def get_job(self, job_name: str) -> Job:
        """Return the job `job_name`; one missing from the config is external and unscheduled."""
        return self.jobs.get(job_name) or Job(job_name, zone=self.zone, external=True)

    @cached_property
    def runner_jobs(self) -> frozenset[str]:
        """The monitored jobs that only a daemon or a tick can start."""
        unscheduled_jobs = self.graph.unscheduled_jobs
        return frozenset(
            name
            for name, job in self.jobs.items()
            if job.monitor and not job.external and name not in unscheduled_jobs
        )

    @cached_property
    def jobs_by_source(self) -> Mapping[str, frozenset[str]]:
        return {
            source: frozenset(name for name, job in self.jobs.items() if job.source == source)
            for source in self.sources
        }

    @cached_property
    def workflow_jobs(self) -> frozenset[str]:
        """The jobs whose runs are the runs of a workflow, such as DAG runs."""
        jobs = self.jobs.items() if self.sources else ()
        return frozenset(name for name, job in jobs if job.workflow and job.workflow.final_jobs)

    @cached_property
    def graph(self) -> DependencyGraph:
        return DependencyGraph(self.jobs)
