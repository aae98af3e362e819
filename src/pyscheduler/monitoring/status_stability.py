"""How long a status that depends on runs in progress stays the same."""

from pyscheduler.analysis.job_status import JobStatus
from pyscheduler.analysis.overruns import compute_overrun_times
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.estimates import find_running_estimate_expiry


def compute_stable_until(forecaster: StoreForecaster, job_name: str, status: JobStatus) -> float:
    """Return the time before which the clock alone cannot move the times of `status`."""
    if status.issues or status.acknowledged_issues or status.overdue_entry or forecaster.what_ifs:
        return forecaster.now
    if forecaster.config.get_job(job_name).deadline:
        return forecaster.now
    active_entries = list(status.running)
    if status.next_entry:
        active_entries += forecaster.analyzer.find_active_upstreams(status.next_entry)
    times = (_compute_entry_stable_until(forecaster, entry) for entry in active_entries)
    return min(times, default=forecaster.now)


def _compute_entry_stable_until(forecaster: StoreForecaster, entry: Entry) -> float:
    if entry.state != "running" or entry.job in forecaster.config.workflow_jobs:
        return forecaster.now
    samples = forecaster.get_duration_estimate(entry, entry.start).samples
    return min(
        entry.start + find_running_estimate_expiry(samples, forecaster.now - entry.start),
        compute_overrun_times(forecaster, entry).warning_at,
    )
