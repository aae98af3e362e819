"""A status that depends on a run in progress is reused only while it cannot have changed."""

from contextlib import closing

from msgspec.structs import replace

from pyscheduler.analysis.job_status import compute_job_status
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.store.read_connection import open_for_reading
from tests.support.commands import write_project
from tests.support.nightly_chain import parse_local_time

CONFIG = """
defaults: {external: true}
jobs: {extract: {schedule: '0 1 * * *'}, load: {depends_on: extract}}
"""


def test_reused_status_equals_recomputed_status(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"extract,2025-06-0{day} 01:00,2025-06-0{day} 01:{5 * day},success" for day in (2, 9)]
    workspace = write_project(CONFIG, *rows, "extract,2025-06-10 01:00,,running")
    monitor, reuse_count = JobMonitor(workspace.config), 0
    with closing(open_for_reading(workspace.store_path)) as reader:
        for minute in range(1, 90):
            monitor.refresh(reader, parse_local_time("01:00") + 60 * minute, has_changed=True)
            with monitor.open_transaction():
                for name in ("load", "extract"):
                    status = monitor.get_status(name)
                    expected = compute_job_status(monitor.forecaster, name)
                    assert replace(status, as_of=monitor.now) == expected, (minute, name)
                    reuse_count += status.as_of < monitor.now
    assert reuse_count > 60
