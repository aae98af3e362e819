"""The first pass over all jobs skips the duration estimates that no problem depends on."""

from pyscheduler.analysis.job_status import compute_job_status
from pyscheduler.monitoring.monitor import open_monitor
from tests.support.commands import write_project
from tests.support.nightly_chain import build_run_row, parse_local_time

CONFIG = """
defaults: {external: true, schedule: '0 * * * *'}
jobs: {idle: {}, other: {}, failed: {}, running: {}, missed: {}, urgent: {deadline: 1m}}
"""


def test_status_with_deferred_estimate_equals_direct_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "idle", "other", "failed", "running", "missed", "urgent"
    workspace = write_project(
        CONFIG,
        *(build_run_row(name, "00:00", "00:05") for name in names),
        *(build_run_row(name, "01:00", "01:05") for name in ("idle", "other", "urgent")),
        "failed,2025-06-10 01:00,2025-06-10 01:05,failed",
        "running,2025-06-10 01:00,,running",
    )
    with open_monitor(workspace, parse_local_time("01:30")) as monitor:
        assert list(monitor.status_cache.deferred_jobs) == ["idle", "other"]
        assert "idle" not in monitor.forecaster.snapshot.estimate_cache
        assert monitor.add_next_estimate()
        for name in names:
            assert monitor.get_status(name) == compute_job_status(monitor.forecaster, name)
        assert monitor.get_status("idle").next_entry.median_duration == 300
        assert not monitor.add_next_estimate()
