"""Prometheus metrics. Only this module imports prometheus_client."""

from collections import Counter
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric, Sample
from prometheus_client.registry import Collector

from pyscheduler.analysis.checks.source_checks import get_source_key
from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.reports.jobs import find_last_success, get_next_start
from pyscheduler.schedule.model.states import CRITICAL_KINDS, SEVERITY_RANK

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_MAX_SEARCHED_RUNS = 20
_JOB_METRICS = {
    "job_last_success_timestamp_seconds": "When the job's latest successful run ended.",
    "job_last_duration_seconds": "The duration of the job's latest finished run.",
    "job_next_start_timestamp_seconds": "When the job is next expected to start.",
    "job_running": "The number of the job's runs in progress.",
    "deadline_slack_seconds": "The job's next deadline minus its expected finish.",
}

_slack_caches = WeakKeyDictionary[JobMonitor, dict[str, tuple[JobStatus, float | None]]]()


class _MonitorCollector(Collector):
    def __init__(self, monitor: JobMonitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterable[Metric]:
        return collect_metrics(self._monitor)


def render_metrics(monitor: JobMonitor) -> bytes:
    return generate_latest(_MonitorCollector(monitor))


def collect_metrics(monitor: JobMonitor) -> Iterator[Metric]:
    monitor.compute_all_statuses()
    job_families = [_build_gauge(*item) for item in _JOB_METRICS.items()]
    for job_name in monitor.job_names:
        labels = {"job_name": job_name}  # Prometheus sets `job` itself
        for family, value in zip(job_families, _get_job_values(monitor, job_name), strict=True):
            if value is not None:
                family.samples.append(Sample(family.name, labels, value))
    yield from job_families

    problems = monitor.get_problems()
    # A series that exists at zero lets a rule see it rise.
    counts = Counter(
        {("critical" if kind in CRITICAL_KINDS else "warning", kind): 0 for kind in SEVERITY_RANK}
    )
    counts.update((problem.severity, problem.worst_kind) for problem in problems)
    family = _build_gauge("problems", "The number of unacknowledged problems.", "severity", "kind")
    for label_values, count in counts.items():
        family.add_metric(label_values, count)
    yield family

    is_runner_up = monitor.heartbeat is not None and monitor.heartbeat.is_alive(monitor.now)
    has_store = monitor.forecaster.snapshot.store_exists
    for name, description, value in (
        ("runner_up", "Whether a daemon or a tick is alive.", is_runner_up),
        ("runner_required", "Whether any job needs a daemon or a tick.", monitor.needs_runner),
        ("store_up", "Whether the store exists, without which nothing is known.", has_store),
    ):
        family = _build_gauge(name, description)
        family.add_metric((), value)
        yield family

    down_keys = {problem.key for problem in problems if problem.kind == "source_down"}
    family = _build_gauge("source_up", "Whether the source is reachable and synced.", "source")
    for name in monitor.config.sources:
        family.add_metric((name,), get_source_key(name) not in down_keys)
    yield family


def _build_gauge(name: str, description: str, *label_names: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"pysched_{name}", description, labels=label_names)


def _get_job_values(monitor: JobMonitor, job_name: str) -> tuple[float | None, ...]:
    """Return the values of `_JOB_METRICS`. None omits a sample."""
    status = monitor.get_status(job_name)
    success = find_last_success(monitor, job_name)
    has_deadline = monitor.config.get_job(job_name).deadline is not None
    return (
        success.finished if success else None,
        _find_last_duration(monitor, status),
        get_next_start(monitor, job_name),
        len(status.running),
        _get_deadline_slack(monitor, job_name, status) if has_deadline else None,
    )


def _find_last_duration(monitor: JobMonitor, status: JobStatus) -> float | None:
    """Skips, marks and runs with no logged end have no duration."""
    run = status.last_run
    for _ in range(_MAX_SEARCHED_RUNS):
        if run is None:
            break
        if run.finished is not None and run.finished > run.started:
            return round(run.finished - run.started, 3)
        run = monitor.forecaster.snapshot.find_latest_run(run.job, run.started)
    return None


def _get_deadline_slack(monitor: JobMonitor, job_name: str, status: JobStatus) -> float | None:
    """Return the slack, which is cached for as long as `status` is."""
    cache = _slack_caches.setdefault(monitor, {})
    if job_name in cache and cache[job_name][0] is status:
        return cache[job_name][1]
    entries = filter(None, (*status.running, status.overdue_entry, status.next_entry))
    deadline_statuses = [
        *filter(None, map(monitor.forecaster.analyzer.get_deadline_status, entries))
    ]
    slack = min((round(item.deadline - item.finish) for item in deadline_statuses), default=None)
    is_stuck = any(item.is_stuck for item in deadline_statuses)
    if not (is_stuck or job_name in monitor.config.workflow_jobs):  # these move with the clock
        cache[job_name] = status, slack
    return slack
