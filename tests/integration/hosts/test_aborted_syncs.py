"""Kill a sync at random times. This runs first, while the machines wait for cron's next minute."""

import os
import random
import signal
import time
from datetime import UTC, datetime

import pytest

from tests.support.hosts.journal_files import write_history
from tests.support.recording import read_rows
from tests.support.source_contract import SourceProject

KILL_COUNT = 100  # for each of the two kinds of log
MINUTE_COUNT, JOB_COUNT = 150, 4
_COLUMNS = "job, started_at, finished_at, state, exit_code, token"


def write_syslog_history(root, start):
    (root / "var/log").mkdir(parents=True)
    (root / "etc").mkdir()
    indexes = range(2 * JOB_COUNT)
    (root / "etc/crontab").write_text("".join(f"* * * * * root /opt/line{n}\n" for n in indexes))
    lines = []
    for minute in range(MINUTE_COUNT):
        for index in indexes:
            pid = 100 + 20 * minute + 2 * index
            for offset, event in ((1, "CMD"), (2 + index, "END")):
                timestamp = datetime.fromtimestamp(start + 60 * minute + offset, UTC).isoformat()
                message = f"(root) {event} ([{pid + 1}] /opt/line{index})"
                lines.append(f"{timestamp} example-host CRON[{pid}]: {message}\n")
    lines.sort()
    (root / "var/log/syslog.1").write_text("".join(lines[:2001]))
    (root / "var/log/syslog").write_text("".join(lines[2001:]))


def sync_in_child(project, kill_delay_seconds):
    """Return whether the sync was killed before it finished."""
    if not (pid := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)  # terminates at once, as SIGKILL does
            signal.setitimer(signal.ITIMER_REAL, kill_delay_seconds)
            os._exit(bool(project.sync_once().status.error))
        finally:
            os._exit(2)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert exit_code in (0, -signal.SIGALRM)
    return bool(exit_code)


@pytest.mark.parametrize("log_kind", ["journal", "syslog"])
def test_killed_syncs_lose_and_double_nothing(machines, tmp_path, monkeypatch, log_kind):
    monkeypatch.setattr("pyscheduler.sources.host.log_reader._ENTRIES_PER_STEP", 401)
    monkeypatch.setattr("pyscheduler.sources.host.log_reader.RECENT_ENTRY_COUNT", 500)
    root, start = tmp_path / "root", (int(time.time()) // 60 - MINUTE_COUNT - 1) * 60
    if log_kind == "journal":
        write_history(root, start, MINUTE_COUNT, JOB_COUNT, JOB_COUNT)
    else:
        write_syslog_history(root, start)

    def create_project(name):
        (tmp_path / name).mkdir()
        return SourceProject(tmp_path / name, {"type": "system", "root": str(root)})

    create_project("warm-up").sync_once()
    start_time = time.monotonic()
    (reference := create_project("reference")).sync_once()
    sync_seconds = time.monotonic() - start_time
    expected_rows = sorted(read_rows(reference.store, _COLUMNS))
    assert len(expected_rows) == MINUTE_COUNT * 2 * JOB_COUNT
    assert all(round(end - begin) == int(job[-1]) + 1 for job, begin, end, *_ in expected_rows)
    generator, kill_count, remaining_counts = random.Random(1), 0, set()
    while kill_count < KILL_COUNT:
        project = create_project(f"after-{kill_count}-{generator.random()}")
        for _ in range(3):
            if not sync_in_child(project, generator.uniform(0.01, sync_seconds)):
                break
            kill_count += 1
        remaining_counts.add(project.sync_once().changed_run_count)
        assert sorted(read_rows(project.store, _COLUMNS)) == expected_rows
    assert len(remaining_counts) > 2, "the kills did not interrupt the sync at different points"
