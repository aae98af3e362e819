"""The `ssh` source on a host that has pysched."""

import json
import subprocess

import pytest

from tests.support.commands import run_cli, run_cli_json
from tests.support.hosts.machine import PYSCHED
from tests.support.hosts.workload import write_timer
from tests.support.pty_driver import PtyApp
from tests.support.recording import read_rows, wait_until

SPECIAL_NAME = """-it's "$(touch injected)" \\n ../../x"""
REMOTE_CONFIG = f"""\
timezone: Europe/Berlin
calendars: {{work: {{days: mon-sun, holidays: DE, except: 2030-01-02}}}}
jobs:
  dump: {{command: echo dumped; test ! -e broken, schedule: "0 0 * * *", env: {{KEY: hunter2}}}}
  index: {{command: "true", depends_on: dump, deadline: "23:59"}}
  payroll: {{command: "true", schedule: "0 6 1 1 *", calendar: work, enabled: false}}
  endless: {{command: sleep 600}}
  {json.dumps(SPECIAL_NAME)}: {{command: echo special}}
"""
LOCAL_JOBS = """\
timezone: Europe/Berlin
jobs:
  publish: {command: echo published, depends_on: remote/index}
"""


@pytest.fixture
def remote_config(pysched_server, tmp_path):
    path = f"/srv/{tmp_path.name} it's/scheduler.yaml"
    pysched_server.machine.write_file(path, REMOTE_CONFIG)
    return path


@pytest.fixture
def run_remotely(pysched_server, remote_config):
    return lambda name, *arguments: pysched_server.machine.run_command(
        PYSCHED, name, "-c", remote_config, *arguments
    )


@pytest.fixture
def open_remote(pysched_server, remote_config, open_project):
    def open_with_settings(extra_yaml="", **settings):
        settings = {"config": remote_config, "exclude": ["*failing", "timeout"]} | settings
        return open_project(pysched_server.build_settings(**settings), extra_yaml)

    return open_with_settings


def wait_for_states(project, name, *states):
    wait_until(
        lambda: project.sync_once() and project.read_states(name) == list(states), timeout=30
    )


def test_jobs_runs_logs_and_holds_arrive(open_remote, run_remotely):
    run_remotely("run", "dump")
    run_remotely("hold", "endless", "-m", "maintenance")
    wait_for_states(project := open_remote(), "index", "success")
    jobs = project.config.jobs
    assert [edge.job for edge in jobs["remote/index"].depends_on] == ["remote/dump"]
    assert jobs["remote/payroll"].clock_schedule.calendar.holidays == ("DE",)
    assert not [note for job in jobs.values() for note in job.origin.notes if "Ignored" in note]
    assert project.read_states("work-short")[0] == "success"
    assert run_cli("logs", "remote/dump").stdout == "dumped\n"
    events = read_rows(project.store, "job, kind, note", "events")
    assert ("remote/endless", "hold", "maintenance") in events
    assert project.sync_once() and read_rows(project.store, "job, kind, note", "events") == events
    assert "hunter2" not in (export := run_remotely("export")) and "echo" not in export


def test_scheduled_remote_job_is_forecast_after_its_upstream(
    pysched_server, remote_config, open_remote
):
    config = """timezone: UTC\ndefaults: {command: "true"}\njobs:
      load: {schedule: "0 3 * * *"}
      report: {schedule: "0 2 * * *", depends_on: load}
    """
    pysched_server.machine.write_file(remote_config, config)
    open_remote().sync_once()
    window = "--from", "+1d", "--to", "+2d"
    [entry] = run_cli_json("forecast", "--job", "remote/report", *window)
    assert entry["expected_start"].endswith("T03:00:00Z")


def test_local_job_waits_for_a_remote_upstream(open_remote, run_remotely):
    project = open_remote(LOCAL_JOBS, interval="1s")

    def get_local_states():
        rows = read_rows(project.store, "job, state") if project.store.exists() else []
        return [state for job, state in rows if job == "publish"]

    run_remotely("mark", "dump", "failed")
    project.sync_once()
    run_cli("tick")
    assert get_local_states() == []
    with subprocess.Popen([PYSCHED, "daemon"], stderr=subprocess.DEVNULL) as daemon:
        try:
            run_remotely("run", "dump")
            wait_until(lambda: get_local_states() == ["success"], timeout=30)
        finally:
            daemon.terminate()
    with PtyApp([PYSCHED, "tui", "--job", "publish"]) as app:
        app.wait_for("remote/index ← remote/dump")
        app.send("v")
        app.wait_for("After remote/dump")


def test_action_passes_only_with_actions(open_remote, run_remotely):
    (project := open_remote()).sync_once()
    result = run_cli("run", "remote/endless", "--yes")
    assert (result.exit_code, "actions: true" in result.output) == (2, True)
    assert json.loads(run_remotely("runs", "--json")) == []
    project = open_remote(actions=True)
    assert run_cli("run", "remote/endless", "--yes").exit_code == 0
    wait_for_states(project, "endless", "running")
    for arguments in (["kill"], ["hold", "--for", "1h"], ["release"]):
        result = run_cli(*arguments, "remote/endless", "--yes")
        assert result.exit_code == 0, result.output
        project.sync_once()
    wait_for_states(project, "endless", "killed")
    assert run_cli("mark", "remote/endless", "success", "--yes").exit_code == 0
    wait_for_states(project, "endless", "killed", "success")
    events = read_rows(project.store, "job, kind", "events")
    kinds = [kind for job, kind in events if job == "remote/endless"]
    assert kinds == ["run", "kill", "hold", "release", "mark"]


def test_special_characters_stay_text(pysched_server, open_remote):
    (project := open_remote(actions=True)).sync_once()
    result = run_cli("run", f"remote/{SPECIAL_NAME}", "--yes", "-m", SPECIAL_NAME)
    assert result.exit_code == 0, result.output
    wait_for_states(project, SPECIAL_NAME, "success")
    assert run_cli("logs", f"remote/{SPECIAL_NAME}").stdout == "special\n"
    assert (SPECIAL_NAME,) in read_rows(project.store, "note", "events")
    assert not pysched_server.machine.find_files("-name", "injected")


def test_wrapped_and_logged_run_is_one_run(pysched_server, remote_config, open_remote, monkeypatch):
    monkeypatch.setattr("pyscheduler.sources.host.run_collector._DEFERRAL_SECONDS", 0)
    command = f'{PYSCHED} exec -c "{remote_config}" wrapped -- echo hi'
    service = f"[Service]\nType=oneshot\nExecStart={command}\n"
    write_timer(
        machine := pysched_server.machine, "wrapped", service, "[Timer]\nOnCalendar=yearly\n"
    )
    machine.run_script("systemctl start wrapped.timer wrapped; journalctl --sync; sleep 1")
    (project := open_remote()).sync_once()
    assert project.read_states("wrapped") == ["success"]
    assert run_cli("logs", "remote/wrapped").stdout == "hi\n"


def test_invalid_remote_config_is_one_problem_and_keeps_the_jobs(
    pysched_server, remote_config, open_remote
):
    (project := open_remote()).sync_once()
    pysched_server.machine.write_file(remote_config, "jobs: {dump: {comand: x}}\n")
    assert "`pysched export` failed on the host" in project.sync_once().status.error
    assert project.config.jobs["remote/index"].origin.status == "listed"
    assert [problem["kind"] for problem in run_cli_json("status")["problems"]] == ["source_down"]
