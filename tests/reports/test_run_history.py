import tracemalloc
from datetime import UTC, date, datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pyscheduler.reports import run_history
from pyscheduler.reports.run_history import iter_run_history
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.commands import NIGHTLY_CONFIG, write_project

START_TIME = datetime(2025, 6, 1, tzinfo=UTC).timestamp()
THREE_HOURLY_CONFIG = """\
defaults: {external: true}
jobs:
  up: {schedule: "0 */3 * * *"}
  down: {depends_on: up}
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def replace_runs(workspace, starts):
    insert = """
        INSERT INTO runs (job, started_at, finished_at, state, source)
        VALUES (?1, ?2, ?2 + 30, 'success', 'import')
    """
    with open_for_writing(workspace.store_path) as connection, write_transaction(connection):
        connection.execute("DELETE FROM runs")
        connection.executemany(insert, starts)


def read_history(workspace, *arguments):
    with workspace.open_forecaster() as forecaster:
        return list(iter_run_history(forecaster, *arguments))


def test_history_derives_run_date_firing_attempt_and_via():
    workspace = write_project(
        NIGHTLY_CONFIG.replace("15 2", "30 23"),
        "dump,2025-06-02 23:30:01,2025-06-02 23:31,failed",
        "dump,2025-06-02 23:45,2025-06-03 00:10,success",
        "index,2025-06-03 00:10:01,2025-06-03 00:20,success",
        "dump,2025-06-03 12:00,2025-06-03 12:10,success",
        "dump,2025-06-03 12:30,2025-06-03 12:40,success",
    )
    firing = datetime(2025, 6, 2, 21, 30, tzinfo=UTC)
    reports = [resolved_run.build_report() for resolved_run in read_history(workspace)]
    assert [
        (report.job, report.run_date, report.scheduled_for, report.attempt, report.via)
        for report in reports
    ] == [
        ("dump", date(2025, 6, 2), firing, 1, None),
        ("dump", date(2025, 6, 2), firing, 2, None),
        ("index", date(2025, 6, 2), None, 1, "dump"),
        ("dump", date(2025, 6, 3), None, 1, None),
        ("dump", date(2025, 6, 3), None, 1, None),
    ]


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    runs=st.sets(st.tuples(st.sampled_from(["up", "down"]), st.integers(0, 150)), max_size=40),
    split_step=st.integers(0, 150),
)
def test_resolved_run_is_independent_of_query_window(monkeypatch, runs, split_step):
    monkeypatch.setattr(run_history, "_MAX_RUNS_PER_FORECASTER", 3)
    workspace = write_project(THREE_HOURLY_CONFIG)
    replace_runs(workspace, [(job, START_TIME + 1200 * step) for job, step in sorted(runs)])
    all_runs, split_time = read_history(workspace), START_TIME + 1200 * split_step
    assert len(all_runs) == len(runs)
    earlier_runs = read_history(workspace, None, START_TIME, split_time)
    assert earlier_runs + read_history(workspace, None, split_time) == all_runs
    assert read_history(workspace, ["down"]) == [
        resolved_run for resolved_run in all_runs if resolved_run.run.job == "down"
    ]
    with workspace.open_forecaster() as forecaster:
        for resolved_run in all_runs:
            assert resolved_run.ref == forecaster.matcher.match_run(resolved_run.run)
            assert resolved_run.attempt == forecaster.matcher.get_attempt_number(resolved_run.ref)


def test_history_memory_is_independent_of_run_count(monkeypatch):
    monkeypatch.setattr(run_history, "_MAX_RUNS_PER_FORECASTER", 50)
    workspace = write_project(THREE_HOURLY_CONFIG)
    replace_runs(
        workspace, [("up", START_TIME), *(("down", START_TIME + 60 + step) for step in range(2000))]
    )

    def measure_peak_memory(run_count):
        with workspace.open_forecaster() as forecaster:
            tracemalloc.start()
            try:
                end = START_TIME + 60 + run_count
                history = iter_run_history(forecaster, ["down"], START_TIME, end)
                assert sum(1 for _ in history) == run_count
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    assert measure_peak_memory(2000) < 2 * measure_peak_memory(200)
