"""The `airflow` source against a real server. The tests share it, and each has its own store."""

import time
from contextlib import closing
from datetime import datetime
from urllib.parse import quote

import pytest

from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.sources.job_access import JobAccess, SourceLogReader
from pyscheduler.sources.synchronizer import Synchronizer
from tests.support.airflow.database import insert_history, read_started_try_ids
from tests.support.airflow.server import run_airflow
from tests.support.commands import run_cli, run_cli_json
from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED, read_rows, wait_until
from tests.support.source_contract import SOURCE_NAME, SourceProject

WORK = "remote/configurable/work"
LOOP_DAG = """
from airflow.sdk import DAG, task, task_group

with DAG("looping", schedule=None):
    @task_group
    def body():
        @task(retries=1, retry_delay=1)
        def step(*, loop, ti=None):
            print(f"iteration={loop.index} try={ti.try_number}")
            assert (loop.index, ti.try_number) != (1, 1)

        step()

    body.loop(max_iterations=2)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_airflow(tmp_path_factory.mktemp("airflow")) as server:
        server.wait_for_sample_runs()
        yield server


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    """A project in the working directory, whose source `remote` reads `server` as a viewer."""
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return SourceProject(tmp_path, server.build_settings())


@pytest.fixture
def admin_project(server, project):
    project.write_config(server.build_settings("admin", actions=True))
    return project


def sync_source(project):
    assert project.sync_once().status.error is None


def read_try_ids(project):
    rows = read_rows(project.store, "job, token")
    return [token.partition("/")[2] for job, token in rows if job.count("/") == 2]


def read_states(project, job, run_path):
    rows = read_rows(project.store, "attempt, state, job, correlation_key")
    return [
        state
        for _, state, row_job, key in sorted(rows)
        if row_job == job and run_path.endswith(quote(key, safe=""))
    ]


def perform_action(*arguments):
    result = run_cli(*arguments, "--yes")
    assert result.exit_code == 0, result.output
    return result.output


def assert_each_try_is_stored_once(server, project, deleted_ids=frozenset()):
    def is_consistent():  # a scheduled DAG may run meanwhile
        sync_source(project)
        expected_ids = read_started_try_ids(server.database_path) | deleted_ids
        return sorted(read_try_ids(project)) == sorted(expected_ids)

    wait_until(is_consistent, 30)


def test_sample_dags_arrive_with_their_tries_and_next_starts(server, project):
    assert_each_try_is_stored_once(server, project)
    assert project.read_states("publish/fail_first_try") == ["failed", "success"]
    assert project.read_states("publish/upload_region") == ["success"] * 3
    assert project.get_problems() == []
    next_starts = {}
    for entry in run_cli_json("forecast", "--to", "+8d"):
        next_starts.setdefault(entry["job"], datetime.fromisoformat(entry["expected_start"]))
    dags = server.call_api("GET", "/dags", paused=False, is_scheduled=True)["dags"]
    expected_starts = {
        f"remote/{dag['dag_id']}": datetime.fromisoformat(next_run).replace(microsecond=0)
        for dag in dags
        if (next_run := dag["next_dagrun_run_after"])
    }
    assert len(expected_starts) == 5
    assert {job: next_starts[job] for job in expected_starts} == expected_starts


def test_viewer_walks_upstream_on_the_timeline(server, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_USERNAME", "viewer")
    monkeypatch.setenv(
        "AIRFLOW_PASSWORD", password := server.environment["AIRFLOW_VIEWER_PASSWORD"]
    )
    path = "/dags/nightly_orders/dagRuns/~/taskInstances"
    last_extract = server.call_api("GET", path, order_by="-end_date")["task_instances"][1]
    # With the runs already stored, the filter selects a run and not a forecast.
    assert run_cli("sync", f"--source=airflow:{server.url}").exit_code == 0
    with PtyApp([*PYSCHED, "tui", f"--source=airflow:{server.url}"], cols=160, rows=60) as app:
        app.wait_for("weekday_interval", 60)
        app.send("/name:consume_any/index\r")
        app.wait_for("airflow/consume_any/index ·")
        app.send("v")
        app.wait_for("airflow/nightly_orders/load ·")
        app.send("v")
        app.wait_for(f"airflow/nightly_orders/{last_extract['task_id']} ·")
        assert password.encode() not in app.output


def test_retries_clears_marks_and_deletions_leave_each_try_once(server, admin_project):
    project, run_path = admin_project, server.trigger_dag("configurable", exit_code=3)
    server.wait_for_state(run_path, "failed")
    assert_each_try_is_stored_once(server, project)
    assert [problem.root_job for problem in project.get_problems()] == [WORK]

    assert "Cleared 2 task instances" in perform_action("run", "remote/configurable")
    server.wait_for_state(f"{run_path}/taskInstances/work", "failed")
    server.wait_for_state(run_path, "failed")
    assert_each_try_is_stored_once(server, project)
    assert read_states(project, WORK, run_path) == ["failed", "failed"]

    perform_action("mark", WORK, "success")
    server.wait_for_state(f"{run_path}/taskInstances/on_success", "success")
    server.wait_for_state(run_path, "success")
    assert_each_try_is_stored_once(server, project)
    assert read_states(project, WORK, run_path) == ["failed", "success"]
    assert project.get_problems() == []

    perform_action("mark", "remote/configurable", "failed")
    assert server.call_api("GET", run_path)["state"] == "failed"
    assert read_states(project, "remote/configurable", run_path) == ["failed"]
    stored_ids = set(read_try_ids(project))
    server.call_api("DELETE", run_path)
    assert_each_try_is_stored_once(server, project, stored_ids)


def test_slow_task_has_a_live_log_risks_a_deadline_and_is_killed(server, admin_project):
    project, run_path = admin_project, server.trigger_dag("configurable", seconds=100)
    server.wait_for_state(f"{run_path}/taskInstances/work", "running")
    sync_source(project)
    with project.workspace.open_forecaster() as forecaster:
        run = forecaster.snapshot.find_latest_run(WORK)
    reader, log = SourceLogReader(JobAccess(project.config, project.store, WORK), run), bytearray()

    def has_followed_log():
        log.extend(reader.read_chunk().data)
        time.sleep(0.5)
        return b" second 4\n" in log

    wait_until(has_followed_log, 60)
    assert [log.count(b" second %d\n" % second) for second in (1, 2, 3)] == [1, 1, 1]
    deadline_yaml = "jobs: {remote/configurable: {deadline: 80s}}"
    project.write_config(server.build_settings("admin", actions=True), deadline_yaml)
    now = run.scheduled_for + 79
    assert project.sync_once(now).status.error is None  # to see that it still runs then
    risks = [risk for problem in project.get_problems(now) for risk in problem.risks]
    assert [risk.entry.job for risk in risks] == ["remote/configurable"]
    with project.workspace.open_forecaster(now) as forecaster:
        follower = find_adjacent_entries(forecaster, "remote/configurable/on_success")[1]
    assert follower.via == WORK and follower.start > now
    perform_action("kill", WORK)
    assert read_states(project, WORK, run_path) == ["failed"]
    server.wait_for_state(run_path, "failed", timeout_seconds=60)
    assert_each_try_is_stored_once(server, project)


def test_mapped_task_is_marked_and_cleared_as_a_whole(server, admin_project):
    sync_source(project := admin_project)
    perform_action("mark", job := "remote/publish/upload_region", "failed")
    assert project.read_states("publish/upload_region") == ["failed"] * 3
    assert "Cleared 3 task instances" in perform_action("run", job)
    [dag_run] = server.call_api("GET", "/dags/publish/dagRuns")["dag_runs"]
    server.wait_for_state(f"/dags/publish/dagRuns/{quote(dag_run['dag_run_id'])}", "success")
    assert_each_try_is_stored_once(server, project)
    assert project.read_states("publish/upload_region") == ["failed"] * 3 + ["success"] * 3
    assert "uploading region=" in run_cli("logs", job).stdout


def test_hold_release_and_trigger(server, admin_project):
    sync_source(project := admin_project)
    inferred_zone = project.config.jobs["remote/tokyo_close"].zone
    perform_action("hold", "remote/tokyo_close/close")
    assert server.call_api("GET", "/dags/tokyo_close")["is_paused"]
    assert "remote/tokyo_close" not in {e["job"] for e in run_cli_json("forecast", "--to", "+8d")}
    run_id = perform_action("run", "remote/tokyo_close").split("the DAG run ")[-1].split()[0]
    run_path = f"/dags/tokyo_close/dagRuns/{quote(run_id)}"
    assert server.call_api("GET", run_path)["state"] == "queued"
    perform_action("release", "remote/tokyo_close")
    server.wait_for_state(run_path, "success")
    sync_source(project)
    assert read_states(project, "remote/tokyo_close/close", run_path) == ["success"]
    project.write_config(server.build_settings())  # the zone is inferred again, after a manual run
    sync_source(project)
    assert project.config.jobs["remote/tokyo_close"].zone == inferred_zone


def test_actions_need_the_option_and_the_role(server, project):
    sync_source(project)
    for arguments in (["run", WORK], ["kill", WORK], ["hold", WORK], ["mark", WORK, "success"]):
        result = run_cli(*arguments, "--yes")
        assert result.exit_code and "set `actions: true`" in result.output
    project.write_config(server.build_settings(actions=True))
    result = run_cli("hold", WORK, "--yes")
    assert result.exit_code and "403 Forbidden" in result.output
    assert not server.call_api("GET", "/dags/configurable")["is_paused"]


def test_new_dag_with_a_loop_arrives_with_each_try_and_its_log(server, project):
    sync_source(project)
    (server.dag_directory / "looping.py").write_text(LOOP_DAG)
    job = "remote/looping/body.step"
    wait_until(lambda: time.sleep(1) or sync_source(project) or job in project.config.jobs, 90)
    server.wait_for_state(server.trigger_dag("looping"), "success")
    assert_each_try_is_stored_once(server, project)
    assert project.read_states("looping/body.step") == ["failed", "success", "success"]
    assert "iteration=2 try=1" in run_cli("logs", job).stdout
    assert job not in {problem.root_job for problem in project.get_problems()}


def test_wrong_password_is_one_message(server, project, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VIEWER_PASSWORD", "incorrect-password")
    assert project.sync_once().status.error == (
        "Airflow rejected the username 'viewer' or the password in $AIRFLOW_VIEWER_PASSWORD"
    )


def test_first_sync_of_many_pages_loses_no_row(server, project):
    insert_history(server.database_path, "nightly_orders", 150)
    assert_each_try_is_stored_once(server, project)
    assert len(project.read_states("nightly_orders")) >= 151


def test_outages_and_an_expired_token_lose_nothing(server, project):
    with closing(Synchronizer(project.config, SOURCE_NAME, project.store)) as synchronizer:
        assert synchronizer.sync_once().status.error is None
        server.stop("scheduler")
        wait_until(lambda: time.sleep(1) or synchronizer.sync_once().status.error, 60)
        problem = project.get_problems()[0]
        assert problem.kind == "source_down" and "scheduler has stopped" in problem.cause.message[1]
        run_path = server.trigger_dag("configurable")
        server.stop("api-server")
        assert "cannot connect" in synchronizer.sync_once().status.error
        server.start(AIRFLOW__API_AUTH__JWT_EXPIRATION_TIME="8", AIRFLOW__API_AUTH__JWT_LEEWAY="0")
        assert synchronizer.sync_once().status.error is None
        token = server.create_token("viewer")  # expires after that of `synchronizer`
        (token_path := project.config_path.with_name("token")).write_text(token)
        (directory := token_path.with_name("other")).mkdir()
        settings = {"type": "airflow", "url": server.url, "token_file": str(token_path)}
        other_project = SourceProject(directory, settings | {"history": "1m"})
        error = wait_until(lambda: time.sleep(1) or other_project.sync_once().status.error, 60)
        assert error.startswith("Airflow rejected the token") and token not in error
        server.wait_for_state(run_path, "success")
        assert synchronizer.sync_once().status.error is None
    assert sorted(read_try_ids(project)) == sorted(read_started_try_ids(server.database_path))
    stored_bytes = b"".join(
        path.read_bytes() for path in project.store.parent.glob("runs.db*") if path.is_file()
    )
    assert server.environment["AIRFLOW_VIEWER_PASSWORD"].encode() not in stored_bytes
    assert b"eyJhbGci" not in stored_bytes  # the start of every JWT
