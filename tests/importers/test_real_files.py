"""Import third-party crontabs and timers, if available. Their commands are never executed."""

import json

import pytest

from pyscheduler.config import load_config
from tests.support.commands import run_cli
from tests.support.real_data import REAL_DATA_DIRECTORY, read_import_cases

MARCH_WINDOW_OPTIONS = ("--now", "2027-03-01T00:00Z", "--to", "2027-04-01T00:00Z")
# OnUnitActiveSec= is a schedule, which has no firings until the job has a run.
FIRING_COUNT_OVERRIDES = {"systemd/cleanup.timer": [0]}


@pytest.mark.parametrize("case", read_import_cases(), ids=lambda case: case["file"])
def test_imported_jobs_firings_and_rejected_lines(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subcommand = case["file"].partition("/")[0]
    arguments = [subcommand, str(REAL_DATA_DIRECTORY / case["file"]), "--timezone", "UTC"]
    arguments += ["--store", "runs.db", *(["--system"] if case.get("system_crontab") else [])]
    result = run_cli("import", *arguments, "-o", "scheduler.yaml")
    rejected_lines = [line for line in result.stderr.splitlines() if ": skipped: " in line]
    for line, expected in zip(rejected_lines, case["rejected"], strict=True):
        assert "line" not in expected or f":{expected['line']}: " in line

    # The scripts of a run-parts line depend on this machine, so the cases do not list them.
    jobs = {name: job for name, job in load_config("scheduler.yaml").jobs.items() if job.monitor}
    starts = {name: [] for name in jobs}
    for entry in json.loads(run_cli("forecast", *MARCH_WINDOW_OPTIONS, "--json").stdout):
        start = f"{entry['expected_start'][:16]}Z"
        if entry["job"] in jobs and start > MARCH_WINDOW_OPTIONS[1]:
            starts[entry["job"]].append(start)
    assert [job.zone.key for job in jobs.values()] == [zone or "UTC" for zone in case["zones"]]
    counts = [len(starts[name]) if job.clock_schedule else None for name, job in jobs.items()]
    assert counts == FIRING_COUNT_OVERRIDES.get(case["file"], case["firings"])
    assert [min(times, default=None) for times in starts.values()] == case["first"]
    assert [max(times, default=None) for times in starts.values()] == case["last"]
