import subprocess
import time
from pathlib import Path

import pytest

from pyscheduler.runner.retention import prune_expired_runs
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing
from tests.support.commands import run_cli, write_project
from tests.support.configs import parse_test_time
from tests.support.recording import PYSCHED, read_rows

NOW = parse_test_time("12:00")
INSERT_RUN = """
    INSERT INTO runs (job, state, started_at, finished_at, params, run_date, source)
    VALUES (?1, ?2, ?3, ?3 + 1, ?4, ?5, 'import')
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_run(age_days, state="success", *, job="a", params=None, run_date=None, now=NOW):
    return job, state, now - age_days * DAY, params, run_date


def build_daily_runs(day_count, **options):
    return [build_run(age + 0.25, **options) for age in range(day_count)]


def create_store(runs, jobs="{}"):
    workspace = write_project(f"timezone: UTC\nkeep: 20d\njobs: {jobs}")
    with open_for_writing(workspace.store_path) as connection:
        connection.executemany(INSERT_RUN, runs)
    return workspace


def prune_store(workspace, now=NOW):
    """Prune, and return the remaining `(job, state)` by age in whole days."""
    with open_for_writing(workspace.store_path) as connection:
        prune_expired_runs(connection, workspace.store_path, workspace.config, now)
    rows = read_rows(workspace.store_path, "started_at, job, state")
    return {int((NOW - started_at) // DAY): (job, state) for started_at, job, state in rows}


@pytest.mark.parametrize(
    ("old_run", "is_kept"),
    [
        (build_run(50, "failed"), False),
        (build_run(50, "failed", params='{"region":"eu"}'), True),
        (build_run(50, "timeout", run_date="2030-01-01"), True),
        (build_run(50, "lost", job="b"), True),
    ],
)
def test_failure_is_kept_until_a_success_ends_it(old_run, is_kept):
    workspace = create_store([old_run, *build_daily_runs(30, run_date="2020-01-01")])
    assert set(prune_store(workspace)) == {*range(20), *[50] * is_kept}


def test_repeated_failures_do_not_accumulate():
    assert len(prune_store(create_store(build_daily_runs(50, state="failed")))) == 20


@pytest.mark.parametrize("state", ["failed", "success"])
def test_external_failure_of_an_infrequent_clock_outlives_other_clocks_successes(state):
    firing = time.strftime("%Y-%m-%d %H:%M", time.gmtime(NOW - 30 * DAY))
    clocks = f"[{{cron: '0 6 * * *', params: {{n: 1}}}}, {{dates: '{firing}', params: {{n: 2}}}}]"
    jobs = f"{{a: {{external: true, schedule: {{clocks: {clocks}}}}}}}"
    remaining_runs = prune_store(create_store([*build_daily_runs(50), build_run(30, state)], jobs))
    assert max(remaining_runs) == (30 if state == "failed" else 19)


@pytest.mark.parametrize("jump_days", [3, 19, 400])
def test_clock_jump_prunes_nothing_that_the_true_time_would_keep(jump_days):
    jumped_now = NOW + jump_days * DAY
    workspace = create_store([*build_daily_runs(20), build_run(0.01, now=jumped_now)])
    assert len(prune_store(workspace, jumped_now)) == 21


def test_pruning_resumes_a_day_after_a_gap():
    later = NOW + 400 * DAY
    workspace = create_store([*build_daily_runs(20), *build_daily_runs(2, now=later)])
    assert len(prune_store(workspace, later)) == 10


def test_last_heartbeat_of_a_dead_daemon_is_kept():
    workspace = create_store(build_daily_runs(30))
    with open_for_writing(workspace.store_path) as connection:
        for age_days in (50, 40):
            write_heartbeat(connection, "daemon", NOW - age_days * DAY, NOW - age_days * DAY + 15)
    prune_store(workspace)
    assert read_rows(workspace.store_path, "at", "heartbeats") == [(NOW - 40 * DAY,)]


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ("", 21),
        ("-c scheduler.yaml --store .pysched/runs.db", 21),
        ("--store .pysched/runs.db", 31),
    ],
)
def test_exec_prunes_by_its_config(options, expected_count):
    workspace = create_store(build_daily_runs(30, now=time.time()))
    command = [*PYSCHED, "exec", *options.split(), "a", "--", "sh", "-c", "exit 3"]
    result = subprocess.run(command, capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (3, b"", b"")
    assert len(read_rows(workspace.store_path)) == expected_count


def test_init_mentions_keep():
    run_cli("init")
    assert "# keep: 90d" in Path("scheduler.yaml").read_text()
