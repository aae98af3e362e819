"""The `system` source, run inside a machine with a real cron and real timers."""

from datetime import datetime

import pytest

from tests.support.hosts.machine import PYSCHED
from tests.support.hosts.workload import CRON_JOBS, TIMER_JOBS, read_true_spans, write_timer
from tests.support.pty_driver import PtyApp
from tests.support.recording import read_rows, wait_until

# The logs and the command read the clock at slightly different times, more so under load.
TOLERANCE_SECONDS = 0.9


def parse_time(text):
    return text and datetime.fromisoformat(text).timestamp()


def read_runs(machine):
    """Return the runs of `pysched runs --source system` by job, oldest first."""
    runs = {}
    for run in machine.run_pysched_json("runs", "--source", "system"):
        runs.setdefault(run["job"], []).append(run)
    return runs


def check_first_run(machine, name, run):
    start, end = read_true_spans(machine, name)[0]
    assert parse_time(run["started_at"]) == pytest.approx(start, abs=TOLERANCE_SECONDS), name
    assert parse_time(run["finished_at"]) == pytest.approx(end, abs=TOLERANCE_SECONDS), name
    assert parse_time(run["scheduled_for"]) == start // 60 * 60, name


def test_default_cron_gives_starts_and_ends_but_no_outcomes(default_machine):
    runs = read_runs(default_machine)
    for name in CRON_JOBS:
        assert (runs[name][0]["state"], runs[name][0]["exit_code"]) == ("unknown", None)
        check_first_run(default_machine, name, runs[name][0])


def test_verbose_cron_gives_outcomes(verbose_machine):
    runs = read_runs(verbose_machine)
    for name, (_, _, status) in CRON_JOBS.items():
        expected_state = "failed" if status else "success"
        assert (runs[name][0]["state"], runs[name][0]["exit_code"]) == (expected_state, status)
        check_first_run(verbose_machine, name, runs[name][0])


def test_timers_give_outcomes(default_machine):
    runs = read_runs(default_machine)
    for name, (_, _, *outcome) in (TIMER_JOBS | {"user-timer": ("", 1, "success", 0)}).items():
        assert [runs[name][0]["state"], runs[name][0]["exit_code"]] == outcome, name
        check_first_run(default_machine, name, runs[name][0])
    for name, state in {
        "timeout": "timeout",
        "condition": "skipped",
        "exec-condition": "skipped",
    }.items():
        assert runs[name][0]["state"] == state
        assert len({run["scheduled_for"] for run in runs[name]}) == len(runs[name])


def test_only_the_failing_jobs_are_problems(verbose_machine):
    problems = verbose_machine.run_pysched_json("status", "--source", "system")["problems"]
    expected_jobs = {"work-failing", "oneshot-failing", "simple-failing", "timeout"}
    assert {problem["job"] for problem in problems} == expected_jobs


@pytest.mark.parametrize("machine_name", ["default_machine", "verbose_machine"])
def test_syslog_files_agree_with_the_journal(request, machine_name, open_project, tmp_path):
    machine = request.getfixturevalue(machine_name)
    journal_runs = read_runs(machine)
    (root := tmp_path / "root").mkdir()
    machine.get_path("/etc").copy(root / "etc", follow_symlinks=False, preserve_metadata=True)
    (root / "var/log").mkdir(parents=True)
    for name in ("syslog", "auth.log"):
        machine.get_path(f"/var/log/{name}").copy(root / "var/log" / name)
    project = open_project({"type": "system", "root": str(root)})
    assert project.sync_once().status.error is None
    rows = sorted(read_rows(project.store, "started_at, finished_at, job, state"))
    for name in CRON_JOBS.keys() - {"work-personal"}:
        start, end, _, state = next(row for row in rows if row[2] == name)
        true_start, true_end = read_true_spans(machine, name)[0]
        assert start == pytest.approx(true_start, abs=TOLERANCE_SECONDS)
        assert state == journal_runs[name][0]["state"]
        # The files cannot tell one user's concurrent sessions apart, so an end may be absent.
        if end != start or state != "unknown" or name == "work-other":
            assert end == pytest.approx(true_end, abs=TOLERANCE_SECONDS)


def test_root_reads_a_container_from_outside(verbose_machine, open_project):
    project = open_project({"type": "system", "root": str(verbose_machine.root)})
    assert project.sync_once().status.warnings == ()
    for name, state in {
        "work-failing": "failed",
        "simple": "success",
        "user-timer": "success",
    }.items():
        assert project.read_states(name)[0] == state
        assert project.config.jobs[name].zone.key == "Europe/Berlin"


def test_message_that_a_user_logs_as_cron_is_no_run(verbose_machine):
    verbose_machine.write_file("/etc/cron.d/yearly", "0 0 1 1 * root /opt/yearly\n")
    logger = "logger", "--tag", "CRON", "(root) CMD (/opt/yearly)"
    verbose_machine.run_command("runuser", "-u", "viewer", "--", *logger)
    verbose_machine.run_command("journalctl", "--sync")
    assert "yearly" not in read_runs(verbose_machine)


def test_next_start_is_the_elapse_that_systemd_reports(default_machine):
    timer = "[Timer]\nOnCalendar=yearly\nRandomizedDelaySec=10h\nFixedRandomDelay=yes\n"
    write_timer(default_machine, "delayed", "[Service]\nExecStart=true\n", timer)
    default_machine.run_script("systemctl start delayed.timer")
    script = 'date +%s -d "$(systemctl show -P NextElapseUSecRealtime delayed.timer)"'

    def get_job():
        jobs = default_machine.run_pysched_json("jobs", "--source", "system")
        return next(job for job in jobs if job["job"] == "delayed")

    assert parse_time(get_job()["next_start"]) == int(default_machine.run_script(script))
    default_machine.run_script("systemctl stop delayed.timer")
    assert get_job()["next_start"] is None


def test_run_reaches_the_screen_before_the_next_poll(default_machine):
    service = "[Service]\nExecStart=sleep 600\n"
    write_timer(default_machine, "endless", service, "[Timer]\nOnCalendar=yearly\n")
    default_machine.run_script("systemctl start endless.timer")
    config = "sources: {here: {type: system, include: endless, interval: 1h}}\n"
    default_machine.write_file("/srv/watch/scheduler.yaml", config)
    command = "TERM=xterm-256color", PYSCHED, "tui", "-c", "/srv/watch/scheduler.yaml"
    store = default_machine.get_path("/srv/watch/.pysched/runs.db")
    with PtyApp(default_machine.build_command(*command)) as app:
        app.wait_for("endless")
        default_machine.run_script("systemctl start endless")
        app.wait_for("1 running")
        default_machine.run_script("systemctl stop endless")
        wait_until(lambda: read_rows(store, "state") == [("killed",)])
        app.send("q")
        app.read_until_quiet()
    wait_until(lambda: not default_machine.run_command("pgrep", "journalctl", check=False))
