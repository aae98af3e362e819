"""Paging, the cursor, and changes of definitions."""

from contextlib import closing

import pytest

from pyscheduler.sources.synchronizer import Synchronizer
from tests.support.airflow.replay import INSTANCES, format_time
from tests.support.commands import run_cli
from tests.support.recording import read_rows
from tests.support.source_contract import SOURCE_NAME


@pytest.mark.parametrize("has_cursors", [True, False])
def test_sync_resumes_between_pages_and_loses_no_row(airflow, project, has_cursors):
    airflow.dags[:], airflow.has_cursors = [airflow.get_dag("configurable")], has_cursors
    for index in range(250):
        dag_run = airflow.add_dag_run("configurable", project.now - 1000 + index, "success", 1)
        airflow.add_instance(dag_run, "work", "success", 0, 1)

    def break_next_page(result):
        if result.changed_run_count > 250:
            airflow.raw_replies[INSTANCES] = b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"

    error = project.sync_once(project.now, report_progress=break_next_page).status.error
    assert error.startswith(f"the reply to GET /api/v2{INSTANCES} is truncated")
    assert len(project.read_states("configurable/work")) == 100
    airflow.raw_replies.clear()
    assert project.sync_at().error is None
    assert project.read_states("configurable/work") == ["success"] * 250


def test_sync_with_nothing_new_takes_five_requests(airflow, project):
    project.now -= 1
    for row in airflow.dag_runs + airflow.instances:  # all are listed again, in the overlap
        row["updated_at"] = format_time(project.now)
    project.sync_at()
    project.sync_at()
    airflow.requests.clear()
    project.sync_at(project.now + 30)
    assert len(airflow.requests) == 5  # with the login of a new process


def test_new_dag_version_and_a_broken_file_show(airflow, project):
    project.sync_at()
    project.now += 100
    airflow.replies["/dags/configurable/tasks"]["tasks"].append({"task_id": "added"})
    airflow.get_dag("configurable")["last_parsed_time"] = format_time(project.now)
    version = {"id": "second", "dag_id": "configurable", "created_at": format_time(project.now)}
    airflow.replies["/dags/~/dagVersions"]["dag_versions"].insert(0, version)
    airflow.get_dag("tokyo_close").update(is_stale=True, has_import_errors=True)
    assert project.sync_at().warnings == ("Airflow cannot import the file of tokyo_close",)
    assert project.config.jobs["remote/configurable/added"].is_manual
    assert project.config.jobs["remote/tokyo_close"].clock_schedule


def test_task_that_ran_before_it_was_listed_becomes_a_job(airflow, project):
    project.sync_at()
    airflow.replies["/dags/configurable/tasks"]["tasks"].append({"task_id": "added"})
    dag_run = airflow.add_dag_run("configurable", project.now - 5)
    airflow.add_instance(dag_run, "added", "success", 0, 1)
    project.sync_at()
    assert project.config.jobs["remote/configurable/added"].source == SOURCE_NAME


def test_run_that_is_deleted_while_it_runs_is_ended(airflow, project):
    dag_run = airflow.add_dag_run("configurable", project.now - 5)
    instance = airflow.add_instance(dag_run, "work", "running", 0)
    project.sync_at()
    airflow.dag_runs.remove(dag_run)
    airflow.instances.remove(instance)
    project.sync_at()
    assert project.read_states("configurable") == ["unknown"]
    assert project.read_states("configurable/work") == ["unknown"]


def test_rescheduling_sensor_is_one_run_from_its_first_poke(airflow, project):
    dag_run = airflow.add_dag_run("configurable", start := int(project.now) - 50)
    instance = airflow.add_instance(dag_run, "work", "up_for_reschedule", 0, 1)
    for state, offset in [("up_for_reschedule", 0), ("scheduled", 0), ("success", 20)]:
        airflow.update_row(instance, state, start + offset, 1)
        project.sync_at()
    rows = read_rows(project.store, "job, state, started_at, finished_at")
    assert [row[1:] for row in rows if row[0].endswith("/work")] == [("success", start, start + 21)]


def test_expired_token_is_replaced(airflow, project):
    with closing(Synchronizer(project.config, SOURCE_NAME, project.store)) as synchronizer:
        synchronizer.sync_once()
        airflow.token = "second-session-token"
        assert synchronizer.sync_once().status.error is None


def test_excluded_dags_are_not_requested(airflow, project):
    project.write_config(airflow.settings | {"include": "remote/publish/f*"})
    project.sync_at()
    assert sorted(project.config.jobs) == ["remote/publish/fail_first_try", "remote/publish/full"]
    assert [path for _, path, _ in airflow.requests if "/tasks" in path] == ["/dags/publish/tasks"]


def test_log_of_a_failed_try_has_its_traceback(airflow, project):
    project.sync_at()
    [(start,), _] = sorted(
        read_rows(project.store, "started_at", "(SELECT * FROM runs WHERE job LIKE '%try')")
    )
    output = run_cli("logs", "remote/publish/fail_first_try", "--at", format_time(start + 1)).stdout
    assert "RuntimeError: try_number=1 fails intentionally\n" in output and "::group" not in output
