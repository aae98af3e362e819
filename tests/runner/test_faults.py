"""Fault injection with real daemons, supervisors and commands."""

import json
import os
import resource
import signal
import sys

import pytest

from pyscheduler.runner import actions
from pyscheduler.runner.tick import run_tick
from pyscheduler.store.logs import read_log
from pyscheduler.system.processes import format_process_ids, get_hostname, have_processes_exited
from tests.support.configs import HOUR, parse_test_time
from tests.support.recording import PYSCHED, lock_store, wait_until
from tests.support.runners import LOG_START_COMMAND, WAIT_FOR_GATE_COMMAND
from tests.support.simulation import Simulation

QUICK_COMMAND = json.dumps(LOG_START_COMMAND)
GATED_COMMAND = json.dumps(f"{LOG_START_COMMAND}; {WAIT_FOR_GATE_COMMAND}")
FIRST_START_LINE = "dump 2027-03-02T02:15:00Z 1"


def set_up_due_jobs(project, dump_command=QUICK_COMMAND, keys=""):
    """Register `dump` and `index` at midnight, then set the clock to `dump`'s firing."""
    project.write_config(f"""
        dump: {{schedule: "15 2 * * *", command: {dump_command}, {keys}}}
        index: {{depends_on: dump, command: {QUICK_COMMAND}}}
    """)
    project.set_clock(parse_test_time("00:00"))
    daemon, thread = project.start_daemon_thread()
    daemon.stop()
    thread.join()
    project.set_clock(parse_test_time("02:15"))
    return project


def read_started_jobs(project):
    return [line.split()[0] for line in project.read_start_lines()]


def build_exit_predicate(pid):
    process_id = format_process_ids(pid)
    return lambda: have_processes_exited(get_hostname(), process_id)


@pytest.mark.parametrize(
    ("kill_point", "is_claimed"),
    [
        ("before prepare_batch", False),
        ("after prepare_batch", False),
        ("before commit_batch", True),
        ("after commit_batch", True),
    ],
)
def test_daemon_killed_during_two_phase_start_runs_job_once(project, kill_point, is_claimed):
    daemon = set_up_due_jobs(project).start_daemon_process(kill_point)
    assert daemon.wait(20) == -signal.SIGKILL
    project.wait_for_states(*["dump success"] * is_claimed)  # no daemon is running
    project.start_daemon_thread()
    project.wait_for_states("dump success", "index success")
    assert read_started_jobs(project) == ["dump", "index"]
    assert project.read_start_lines()[0] == FIRST_START_LINE


def test_daemon_killed_during_run_loses_no_result(project):
    daemon = set_up_due_jobs(project, GATED_COMMAND).start_daemon_process()
    has_supervisor_exited = build_exit_predicate(project.wait_for_supervisor_pid())
    daemon.kill()
    project.start_daemon_thread()
    project.open_gate()
    project.wait_for_states("dump success", "index success")
    assert read_started_jobs(project) == ["dump", "index"]
    wait_until(has_supervisor_exited)


def test_concurrent_daemons_and_tick_start_each_run_once(project):
    names = [f"j{number}" for number in range(20)]
    failing_command = json.dumps(f"{LOG_START_COMMAND}; false")
    project.write_config(
        "".join(
            f'{name}: {{schedule: "* * * * *", command: {failing_command}, retries: 1}}\n'
            f"{name}f: {{depends_on: {{job: {name}, on: done}}, command: {QUICK_COMMAND}}}\n"
            for name in names
        ),
        top_level_yaml="tick_every: 1m",
    )
    # Register the jobs first: a daemon that is slow to start would do so after their firing.
    Simulation(project.store, project.config, "02:14:58").run_until(0).close()
    project.set_clock(parse_test_time("02:14:58.5"))
    for _ in range(2):
        project.start_daemon_process()
    wait_until(lambda: project.count_rows("heartbeats") == 2)
    wait_until(lambda: project.get_time() >= parse_test_time("02:14:59.9"))
    run_tick(project.config, project.store, clock=project.get_time)
    expected = [f"{name} failed" for name in names] * 2
    project.wait_for_states(*expected)  # the followers wait for the day's last firing
    assert len(set(project.read_start_lines())) == len(project.read_start_lines()) == 40


def test_concurrent_daemons_claim_each_follower_once(project):
    followers = "".join(f"f{n}: {{depends_on: a, command: {QUICK_COMMAND}}}\n" for n in range(20))
    project.write_config(f"a: {{command: {QUICK_COMMAND}}}\n{followers}")
    for _ in range(3):
        project.start_daemon_process()
    wait_until(lambda: project.count_rows("heartbeats") == 3)
    actions.run(project.config, project.store, "a")
    project.wait_for_states("a success", *(f"f{n} success" for n in range(20)))
    assert len(set(read_started_jobs(project))) == len(project.read_start_lines()) == 21


def kill_and_wait(*pids):
    for pid in pids:
        has_exited = build_exit_predicate(pid)
        os.kill(pid, signal.SIGKILL)
        wait_until(has_exited)


requires_standby = pytest.mark.skipif(sys.platform != "linux", reason="Linux only")


@requires_standby
@pytest.mark.parametrize("pid_index", [0, 1], ids=["supervisor", "standby"])
def test_killing_supervisor_or_standby_loses_no_result_or_output(project, pid_index):
    script = (
        f"echo before; {LOG_START_COMMAND}; {WAIT_FOR_GATE_COMMAND}; "
        "echo after; exit $((PYSCHED_ATTEMPT % 2))"
    )
    set_up_due_jobs(project, json.dumps(script), "retries: 1").start_daemon_thread()
    supervisor_pids, log = project.wait_for_supervisor_pids(), project.read_runs()[0]["log"]
    wait_until(lambda: read_log(project.store, log)[0])
    kill_and_wait(supervisor_pids[pid_index])
    project.open_gate()
    project.wait_for_states("dump failed", "dump success", "index success")
    assert project.read_runs()[0]["exit_code"] == 1
    assert read_log(project.store, log)[0] == b"before\nafter\n"
    assert read_started_jobs(project) == ["dump", "dump", "index"]


@requires_standby
def test_standby_stores_result_that_supervisor_could_not_write(project):
    set_up_due_jobs(project, json.dumps(f"{WAIT_FOR_GATE_COMMAND}; exit 7")).start_daemon_thread()
    limit_file_size(supervisor_pid := project.wait_for_supervisor_pid())
    project.open_gate()
    wait_until(lambda: any("cannot record results" in line for line in project.messages))
    kill_and_wait(supervisor_pid)
    project.wait_for_states("dump failed")
    assert project.read_runs()[0]["exit_code"] == 7


@requires_standby
def test_standby_handles_stop_request(project):
    set_up_due_jobs(project, GATED_COMMAND).start_daemon_thread()
    kill_and_wait(project.wait_for_supervisor_pid())
    actions.kill(project.config, project.store, "dump", now=project.get_time())
    project.wait_for_states("dump killed")


def test_run_is_lost_on_exit_after_supervisor_and_standby_are_killed(project):
    set_up_due_jobs(project, GATED_COMMAND, "retries: 3").start_daemon_thread()
    kill_and_wait(*reversed(project.wait_for_supervisor_pids()))
    row = project.read_runs()[0]
    assert not have_processes_exited(row["host"], row["processes"])  # its command is still running
    project.open_gate()
    project.wait_for_states("dump lost")
    assert project.read_runs()[0]["reason"] == "ended without a result"
    project.set_clock(parse_test_time("3 02:15"))
    project.wait_for_states("dump lost", "dump success", "index success")
    assert read_started_jobs(project) == ["dump", "dump", "index"]


def test_timeout_applies_to_orphaned_run(project):
    set_up_due_jobs(project, GATED_COMMAND, "timeout: 1h").start_daemon_thread()
    kill_and_wait(*reversed(project.wait_for_supervisor_pids()))
    project.set_clock(parse_test_time("03:15:05"))
    project.wait_for_states("dump lost")


def limit_file_size(pid, max_bytes=0):
    """Set RLIMIT_FSIZE of `pid` to `max_bytes`. The default of 0 simulates a full disk."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (max_bytes, resource.RLIM_INFINITY))


requires_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Linux only")


@requires_prlimit
def test_full_disk_delays_result_without_losing_it(project):
    command = json.dumps(f"{LOG_START_COMMAND}; {WAIT_FOR_GATE_COMMAND}; seq 100000")
    daemon = set_up_due_jobs(project, command).start_daemon_process()
    pids = daemon.pid, project.wait_for_supervisor_pid()
    for pid in pids:
        limit_file_size(pid)
    project.open_gate()
    assert "cannot record results" in next(line for line in daemon.stdout if "results" in line)
    assert project.read_states() == ["dump running"]
    for pid in pids:
        limit_file_size(pid, resource.RLIM_INFINITY)
    project.wait_for_states("dump success", "index success")
    assert "cannot be written" in project.read_runs()[0]["reason"]
    assert read_started_jobs(project) == ["dump", "index"]


@requires_prlimit
def test_full_disk_starts_no_unclaimed_run(project):
    set_up_due_jobs(project).set_clock(parse_test_time("02:14:58.5"))
    daemon = project.start_daemon_process()
    wait_until(lambda: project.count_rows("heartbeats") == 2)
    limit_file_size(daemon.pid)
    assert "cannot start jobs" in daemon.stdout.readline()
    assert project.read_start_lines() == []
    limit_file_size(daemon.pid, resource.RLIM_INFINITY)
    project.wait_for_states("dump success", "index success")
    assert read_started_jobs(project) == ["dump", "index"]


def test_locked_store_does_not_block_command(project):
    command = json.dumps(f"{WAIT_FOR_GATE_COMMAND}; seq 200000; touch done")
    set_up_due_jobs(project, command).start_daemon_thread()
    project.wait_for_supervisor_pid()
    with lock_store(project.store):
        project.open_gate()
        wait_until((project.directory / "done").exists)
    project.wait_for_states("dump success", "index success")


def test_clock_jumps_backward_during_run_and_then_forward(project):
    set_up_due_jobs(project, GATED_COMMAND).start_daemon_thread()
    project.wait_for_supervisor_pid()
    project.set_clock(parse_test_time("02:15") - HOUR)
    project.open_gate()
    project.wait_for_states("dump success", "index success")
    project.set_clock(parse_test_time("02:14:59.8"))
    wait_until(lambda: project.get_time() > parse_test_time("02:15:00.3"))
    project.set_clock(parse_test_time("4 09:00"))
    project.wait_for_states(*["dump success", "index success"] * 2, "dump skipped", "index skipped")
    assert [line for line in project.read_start_lines() if "dump" in line] == [
        FIRST_START_LINE,
        "dump 2027-03-04T02:15:00Z 1",
    ]
    assert all(row["reason"] for row in project.read_runs() if row["state"] == "skipped")


def test_invalid_config_is_ignored_until_fixed(project):
    set_up_due_jobs(project, GATED_COMMAND).start_daemon_thread()
    project.wait_for_supervisor_pid()
    valid_config = project.config_path.read_text()
    project.config_path.write_text("jobs: [")
    wait_until(lambda: any("last valid config" in line for line in project.messages))
    project.open_gate()
    project.wait_for_states("dump success", "index success")
    project.config_path.write_text(
        f"{valid_config.rstrip()}\n  new: {{depends_on: dump, command: {QUICK_COMMAND}}}\n"
    )
    wait_until(lambda: "reloaded the config: 3 jobs" in project.messages)
    assert read_started_jobs(project) == ["dump", "index"]


def test_manual_run_and_followers_survive_terminal_hangup(project):
    project.write_config(f"""
        dump: {{command: {GATED_COMMAND}}}
        index: {{depends_on: dump, command: {QUICK_COMMAND}}}
    """)
    script = '"$@" run dump; sleep 60'
    shell = project.start_process(["sh", "-c", script, "-", *PYSCHED], start_new_session=True)
    assert shell.stdout.readline().startswith("dump has started")
    os.killpg(shell.pid, signal.SIGHUP)
    assert shell.wait(10) == -signal.SIGHUP
    project.open_gate()
    project.wait_for_states("dump success", "index success")
    wait_until(
        lambda: all(have_processes_exited(r["host"], r["processes"]) for r in project.read_runs())
    )


def test_runs_finish_after_daemon_stops(project):
    daemon, thread = set_up_due_jobs(project, GATED_COMMAND).start_daemon_thread()
    project.wait_for_supervisor_pid()
    daemon.stop()
    thread.join(5)
    assert not thread.is_alive()
    project.open_gate()
    project.wait_for_states("dump success")
    assert project.read_start_lines() == [FIRST_START_LINE]
