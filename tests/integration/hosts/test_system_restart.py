"""These stop cron and the machine, so they run last."""

from tests.support.commands import run_cli_json
from tests.support.hosts.workload import write_timer
from tests.support.recording import read_rows, wait_until


def test_stopped_cron_is_one_problem(plain_server, open_project):
    project = open_project(plain_server.build_settings(include="work-*"))
    plain_server.machine.run_script("systemctl stop cron")
    wait_until(lambda: project.sync_once().status.error == "cron is not running")
    problems = run_cli_json("status", "--now", "+1h")["problems"]
    assert [problem["kind"] for problem in problems] == ["source_down"]


def test_run_in_progress_at_a_crash_is_lost(plain_server, open_project):
    machine = plain_server.machine
    write_timer(
        machine, "interrupted", "[Service]\nExecStart=sleep 600\n", "[Timer]\nOnCalendar=yearly\n"
    )
    machine.run_script("systemctl start interrupted.timer interrupted; journalctl --sync")
    project = open_project(plain_server.build_settings(include="interrupted"))
    project.sync_once()
    assert project.read_states("interrupted") == ["running"]
    plain_server.stop()
    machine.crash()
    machine.start()
    plain_server.start()
    assert project.sync_once().status.error is None
    assert read_rows(project.store, "state, reason") == [
        ("lost", "the host restarted during the run")
    ]
