"""The journal beside syslog files. A script in place of journalctl prints the entries."""

import json
import os
import time

import pytest

from tests.sources.host.test_system_source import format_run
from tests.support.hosts.root_directory import parse_utc

_JOURNALCTL = """\
#!/bin/sh
case "$*" in
*--lines=1\\ *|*--output-fields=_PID) head -n 1 {directory}/entries ;;
*) [ -e {directory}/is_broken ] && echo 'Bad message' >&2 && exit 1
    case "$*" in *--reverse*) tac {directory}/entries ;; *) cat {directory}/entries ;; esac ;;
esac
"""


@pytest.fixture
def write_journal(root, tmp_path, monkeypatch):
    """Return a function that sets the journal's entries from syslog lines."""
    script = root.write_file("/bin/journalctl", _JOURNALCTL.format(directory=tmp_path), mode=0o755)
    monkeypatch.setenv("PATH", f"{script.parent}{os.pathsep}{os.environ['PATH']}")
    root.write_file("/etc/crontab", "0 * * * * root /opt/backup\n")

    def write_entries(lines):
        with (tmp_path / "entries").open("w") as file:
            for line in lines:
                timestamp, _, tag, message = line.split(" ", 3)
                microseconds = str(round(parse_utc(timestamp) * 1e6))
                fields = {"__CURSOR": microseconds, "__REALTIME_TIMESTAMP": microseconds}
                fields |= {"_UID": "0", "_PID": tag[5:-2], "SYSLOG_IDENTIFIER": "CRON"}
                print(json.dumps(fields | {"MESSAGE": message}), file=file)

    return write_entries


def build_hourly_log(run_count):
    """Return the starts and the lines of runs up to the previous hour."""
    starts = [(time.time() // 3600 - index) * 3600 + 1 for index in range(run_count, 0, -1)]
    return starts, [line for start in starts for line in format_run("/opt/backup", start, 0, 5)]


@pytest.mark.parametrize("journal_index", [0, 4, 5, 9])
def test_short_journal_is_backfilled_from_files(root, write_journal, journal_index):
    starts, lines = build_hourly_log(5)
    root.append_log(*lines)
    write_journal(lines[journal_index:])
    expected_runs = [("backup", "success", start, 5, 0) for start in starts]
    assert root.sync_runs() == expected_runs


def test_job_is_not_monitored_before_its_unread_runs_are_stored(root, write_journal, tmp_path):
    _, lines = build_hourly_log(5)
    write_journal(lines[:2])
    root.sync_jobs()
    (tmp_path / "is_broken").touch()
    assert not root.sync_jobs()["backup"].monitor
    write_journal(lines)
    states = set()

    def record_state(_):
        project = root.project
        states.add((project.config.jobs["backup"].monitor, len(project.read_states("backup"))))

    root.project.sync_once(report_progress=record_state)
    (tmp_path / "is_broken").unlink()
    root.project.sync_once(report_progress=record_state)
    assert states == {(False, 1), (False, 5), (True, 5)}
