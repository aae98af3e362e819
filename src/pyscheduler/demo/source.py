"""The demo's stand-ins for a host, a cluster and Airflow. They contact nothing."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.demo.jobs import DemoJob
from pyscheduler.demo.run_generator import SimulatedRun, format_log, generate_log_lines
from pyscheduler.schedule.model.jobs import WorkflowRole
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.sources.base import Source
from pyscheduler.sources.records import (
    LogChunk,
    LogRequest,
    SyncBatch,
    SyncedJob,
    SyncedRun,
    SyncRequest,
)

_MAX_RUN_SECONDS = 2 * HOUR
_FAILURE_RATE = 0.01


class _Definition(NamedTuple):
    cron: str  # in UTC
    description: str
    tag: str
    median_duration: float = 0  # seconds; for a DAG, see `tasks`
    tasks: Mapping[str, float] = {}  # each follows the one before


SOURCE_DEFINITIONS = {
    "airflow": {
        "orders": _Definition(
            "40 * * * *",
            "Load marketplace orders",
            "orders",
            tasks={"pull": 9 * MINUTE, "stock": 12 * MINUTE, "feeds": 16 * MINUTE},
        ),
        "crm_sync": _Definition(
            "20 */3 * * *",
            "Sync customers to the CRM",
            "marketing",
            tasks={"extract": 25 * MINUTE, "upload": 35 * MINUTE},
        ),
    },
    "k8s": {
        "mail-queue": _Definition("*/20 * * * *", "Send queued mail", "orders", 50),
        "thumbnails": _Definition("30 */2 * * *", "Resize new images", "catalogue", 14 * MINUTE),
    },
    "web1": {
        "sitemap": _Definition("45 */4 * * *", "Write the sitemap", "search", 7 * MINUTE),
        "logrotate": _Definition("0 0 * * *", "Rotate and compress logs", "ops", 3 * MINUTE),
        "certbot": _Definition("17 3,15 * * *", "Renew TLS certificates", "ops", 40),
    },
}


class DemoSource(Source):
    """Reports the jobs in `SOURCE_DEFINITIONS` under its name. Its runs depend only on the time."""

    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        definitions = SOURCE_DEFINITIONS.get(self.config.name, {})
        synced_until = float(request.cursor) if request.cursor else request.history_start
        jobs = [job for item in definitions.items() for job in _iter_jobs(*item)]
        runs = [
            run
            for name, definition in definitions.items()
            for run in _iter_runs(name, definition, synced_until - _MAX_RUN_SECONDS, request.now)
            if run.finished is None or run.finished > synced_until
        ]
        yield SyncBatch(jobs, runs, str(request.now))

    def read_log(self, request: LogRequest) -> LogChunk:
        run = request.run
        if run.finished is None:
            return LogChunk(b"")
        simulated_run = SimulatedRun(run.started, run.finished, run.job, run.state == "failed")
        demo_job = DemoJob(run.finished - run.started, run.job, "", {})
        return LogChunk(format_log(generate_log_lines(simulated_run, demo_job), UTC_ZONE))


def _iter_jobs(name: str, definition: _Definition) -> Iterator[SyncedJob]:
    tag, task_names = definition.tag, [f"{name}/{task}" for task in definition.tasks]
    common = {"timezone": "UTC", "tags": [tag], "owner": f"{tag}-team"}
    start_settings: dict[str, object] = {"schedule": definition.cron}
    role = WorkflowRole(name, (task_names[-1],)) if task_names else None
    settings = common | start_settings | {"description": definition.description}
    yield SyncedJob(name, settings, workflow=role)
    for task_name in task_names:
        yield SyncedJob(task_name, common | start_settings, workflow=WorkflowRole(name))
        start_settings = {"depends_on": [{"job": task_name, "per": "run"}]}


def _iter_runs(name: str, definition: _Definition, since: float, now: float) -> Iterator[SyncedRun]:
    """Yield the runs of the firings after `since`, as they are at `now`."""
    schedule = build_external_job(name, {"schedule": definition.cron}, UTC_ZONE, []).clock_schedule
    for firing in schedule.between(since, now).times if schedule else ():
        random, spans = Random(f"{name}{firing}"), {}
        finish = start = firing + 0.3
        for task, duration in definition.tasks.items():
            task_start, finish = finish, finish + duration * random.uniform(0.8, 1.2)
            spans[f"{name}/{task}"] = task_start, finish
        spans[name] = start, finish + definition.median_duration * random.uniform(0.8, 1.2)
        # Only old runs fail, so that each job has succeeded again by `now`.
        may_fail = not definition.tasks and firing < now - 2 * DAY
        is_failure = may_fail and random.random() < _FAILURE_RATE
        for job_name, (started, finished) in spans.items():
            if started <= now:
                yield SyncedRun(
                    f"{job_name}@{firing}",
                    job_name,
                    "running" if finished > now else "failed" if is_failure else "success",
                    round(started, 3),
                    None if finished > now else round(finished, 3),
                    scheduled_for=firing,
                    run_date=datetime.fromtimestamp(firing, UTC).date(),
                    correlation_key=str(firing) if definition.tasks else None,
                    log_reference=job_name,
                )
