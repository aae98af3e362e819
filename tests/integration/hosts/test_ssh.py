"""The `ssh` source on a host that has nothing installed."""

import socket
from contextlib import closing

import pytest

from pyscheduler.sources.job_access import JobAccess
from pyscheduler.sources.synchronizer import Synchronizer
from tests.support.commands import run_cli, run_cli_json
from tests.support.hosts.ssh_server import generate_key
from tests.support.hosts.workload import CRON_JOBS, SPECIAL_COMMAND, SPECIAL_UNIT, write_timer
from tests.support.integration import find_free_port
from tests.support.source_contract import SOURCE_NAME, SourceContract, SourceHarness


def get_problems(project):
    return [(problem["kind"], problem["summary"]) for problem in run_cli_json("status")["problems"]]


def list_written_files(machine):
    """Return the files that are newer than /run/marker, except the machine's own logs and state."""
    own_paths = (
        "/var/log",
        "/var/work",
        "/var/lib/systemd",
        "/etc/test-sshd",
        "/home/batch/.local",
    )
    paths = machine.find_files("-newer", "/run/marker")
    return [path for path in paths if not path.startswith(own_paths)]


def test_jobs_runs_and_logs_arrive_and_nothing_is_written(plain_server, open_project):
    project = open_project(plain_server.build_settings())
    plain_server.machine.run_script("touch /run/marker")
    assert run_cli("sync").exit_code == 0
    assert {project.read_states(name)[0] for name in CRON_JOBS} == {"unknown"}
    assert project.read_states("oneshot-failing")[0] == "failed"
    first_start = run_cli_json("runs", "--job", "remote/simple")[0]["started_at"]
    assert "output of simple" in run_cli("logs", "remote/simple", "--at", first_start).stdout
    assert "output of short" in run_cli("logs", "remote/work-short").stdout
    assert list_written_files(plain_server.machine) == []
    assert b"/usr/local/bin/work short" not in b"".join(
        path.read_bytes() for path in project.store.parent.iterdir() if path.is_file()
    )


def test_special_characters_stay_text(plain_server, open_project):
    project = open_project(plain_server.build_settings())
    project.sync_once()
    jobs = project.config.jobs
    line_name = next(name for name, job in jobs.items() if job.location == "/etc/cron.d/work:1")
    assert "it's $(touch injected) % é" in run_cli("logs", line_name).stdout
    assert "hi\n" in run_cli("logs", f"remote/{SPECIAL_UNIT}").stdout
    details = JobAccess(project.config, project.store, line_name).read_details()
    assert dict(details)["command"].startswith(SPECIAL_COMMAND.partition("\x1b")[0])
    assert not plain_server.machine.find_files("-name", "injected")


def test_syncs_share_one_connection_and_one_command(plain_server, open_project):
    project = open_project(plain_server.build_settings("root@shared"))
    counts = [
        plain_server.count_log_lines(text) for text in ("Accepted publickey", "Starting session")
    ]
    with closing(Synchronizer(project.config, SOURCE_NAME, project.store)) as synchronizer:
        for _ in range(3):
            assert synchronizer.sync_once().status.error is None
    project.sync_once()
    assert plain_server.count_log_lines("Accepted publickey") == counts[0] + 1
    assert plain_server.count_log_lines("Starting session") == counts[1] + 2


def test_action_is_refused_without_pysched(plain_server, open_project):
    open_project(plain_server.build_settings(actions=True)).sync_once()
    result = run_cli("run", "remote/oneshot", "--yes")
    assert (result.exit_code, "actions need pysched on" in result.output) == (2, True)


def test_unreadable_journal_is_a_warning_until_the_user_joins_the_group(plain_server, open_project):
    options = ["-F", str(plain_server.client_config), "-o", "ControlPersist=no"]
    project = open_project(plain_server.build_settings("batch@db1", ssh_options=options))
    status = project.sync_once().status
    assert status.error is None
    assert "batch may not read the journal; join the group systemd-journal" in status.warnings[0]
    assert any("systemd-journal" in message for _, message in get_problems(project))
    assert not project.config.jobs["remote/work-personal"].monitor
    assert project.read_states("work-personal") == []
    assert project.read_states("user-timer")[0] == "success"
    plain_server.machine.run_script("usermod -aG systemd-journal batch")
    assert project.sync_once().status.warnings == ()
    assert project.config.jobs["remote/work-personal"].monitor
    assert project.read_states("work-personal")[0] == "unknown"


def test_sudo_reads_as_root_and_never_prompts(plain_server, open_project):
    project = open_project(plain_server.build_settings("viewer@db1", sudo=True))
    assert "a password is required" in project.sync_once().status.error
    plain_server.machine.write_file("/etc/sudoers.d/viewer", "viewer ALL=NOPASSWD: ALL\n", 0o440)
    assert project.sync_once().status.error is None
    assert project.read_states("work-personal")[0] == "unknown"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("down", "Connection refused"),
        ("silent", "timed out"),
        ("key", "Permission denied (publickey)"),
        ("hung", "timed out: the host sent nothing"),
    ],
)
def test_fault_is_one_problem_with_its_cause(
    plain_server, open_project, tmp_path, monkeypatch, fault, cause
):
    client_config = plain_server.write_client_config(tmp_path / "ssh_config")
    options = ["-F", str(client_config), "-o", "ControlPersist=no", "-o", "ConnectTimeout=2"]
    project = open_project(plain_server.build_settings(ssh_options=options, include="work-*"))
    project.sync_once()
    machine = plain_server.machine
    with socket.create_server(("127.0.0.1", 0)) as silent_server, monkeypatch.context() as patch:
        generate_key(tmp_path / "other_key")
        overrides = {
            "down": {"port": find_free_port()},
            "silent": {"port": silent_server.getsockname()[1]},
            "key": {"key": tmp_path / "other_key"},
        }
        plain_server.write_client_config(client_config, **overrides.get(fault, {}))
        if fault == "hung":
            patch.setattr("pyscheduler.sources.host.shell.IDLE_TIMEOUT_SECONDS", 2)
            machine.write_file("/usr/local/bin/systemctl", "#!/bin/sh\nsleep 20\n", 0o755)
        try:
            assert run_cli("sync").exit_code == 1
        finally:
            machine.get_path("/usr/local/bin/systemctl").unlink(missing_ok=True)
    [(kind, message)] = get_problems(project)
    assert (kind, cause in message) == ("source_down", True), message
    plain_server.write_client_config(client_config)
    assert run_cli("sync").exit_code == 0
    assert get_problems(project) == []


class _TimerHarness(SourceHarness):
    has_logs = True

    def __init__(self, server, suffix):
        self._server, self._machine, self._suffix = server, server.machine, suffix
        self.settings = server.build_settings(include=f"*-{suffix}")

    def add_job(self, name):
        name = f"{name}-{self._suffix}"
        service = f"[Service]\nType=oneshot\nExecStart=sh /run/{name}\n"
        write_timer(self._machine, name, service, "[Timer]\nOnCalendar=daily\n")
        self._machine.run_command("systemctl", "start", f"{name}.timer")
        return name

    def remove_job(self, name):
        self._machine.run_script(f"systemctl stop {name}.timer; rm /etc/systemd/system/{name}.*")

    def add_run(self, name, *, succeeds=True, output=""):
        script = f"printf '{output}'; exit {int(not succeeds)}"
        self._machine.run_command("sh", "-c", f'echo "$0" > /run/{name}', script)
        self._machine.run_script(f"systemctl start {name} || :; journalctl --sync")

    def set_reachable(self, is_reachable):
        self._server.start() if is_reachable else self._server.stop()


class TestSshContract(SourceContract):
    @pytest.fixture
    def harness(self, plain_server):
        return _TimerHarness(plain_server, find_free_port())
