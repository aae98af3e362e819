"""Run histories as GitHub Actions, Airflow and Slurm export them."""

import io

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.importers.run_history.importer import import_runs
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from tests.support.recording import read_rows


def import_text(tmp_path, text):
    result = import_runs(io.StringIO(text), "runs.csv", tmp_path / "runs.db", UTC_ZONE)
    return sorted(read_rows(tmp_path / "runs.db", "job, state, exit_code"), key=str), result.notes


def test_github_conclusion_decides_state(tmp_path):
    rows = [
        f"{name},{status},{conclusion},2027-01-04T02:00:00Z,2027-01-04T02:30:00Z\n"
        for name, status, conclusion in (
            ("a", "completed", "success"),
            ("b", "completed", "failure"),
            ("c", "completed", "timed_out"),
            ("d", "completed", "cancelled"),
            ("e", "completed", "startup_failure"),
            ("f", "in_progress", ""),
            ("g", "queued", ""),
        )
    ]
    header = "workflowName,status,conclusion,startedAt,updatedAt\n"
    runs, notes = import_text(tmp_path, header + "".join(rows))
    states = ["success", "failed", "timeout", "killed", "failed", "running"]
    assert [state for _, state, _ in runs] == states
    assert notes == ["Left out 1 run with no start yet."]


def test_completed_run_without_conclusion_is_an_error(tmp_path):
    text = "name,status,conclusion,start,end\na,completed,,2027-01-04 02:00,2027-01-04 03:00\n"
    with pytest.raises(PyschedError, match=r"runs\.csv:2: .*no conclusion"):
        import_text(tmp_path, text)


def test_airflow_tasks_are_named_by_dag(tmp_path):
    text = """\
dag_id,task_id,state,start_date,end_date,job_id
etl,load,up_for_retry,2027-01-04 02:00:00.1+00,2027-01-04 02:01:00+00,7
shop,load,success,2027-01-04 02:00:00+00,2027-01-04 02:01:00+00,8
shop,report,,,,
"""
    runs, _ = import_text(tmp_path, text)
    assert runs == [("etl/load", "failed", None), ("shop/load", "success", None)]


def test_slurm_steps_and_pending_jobs_are_left_out(tmp_path):
    text = """\
JobID|JobName|State|Start|End|ExitCode|
1|a|COMPLETED|2027-01-04T02:00:00|2027-01-04T02:10:00|0:0|
1.batch|batch|COMPLETED|2027-01-04T02:00:00|2027-01-04T02:10:00|0:0|
2_1|b|CANCELLED by 1000|2027-01-04T02:00:00|2027-01-04T02:10:00|0:15|
3|c|OUT_OF_MEMORY|2027-01-04T02:00:00|2027-01-04T02:10:00|0:125|
4|d|FAILED|2027-01-04T02:00:00|2027-01-04T02:10:00|3:0|
5|e|RUNNING|2027-01-04T02:00:00|Unknown|0:0|
6|f|PENDING|Unknown|Unknown|0:0|
"""
    assert import_text(tmp_path, text)[0] == [
        ("a", "success", 0),
        ("b", "killed", 143),
        ("c", "failed", None),
        ("d", "failed", 3),
        ("e", "running", None),
    ]
