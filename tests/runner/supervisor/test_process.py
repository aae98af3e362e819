"""The environment of a supervised command, its result and its termination."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from pyscheduler.runner import actions
from pyscheduler.runner.supervisor import process as process_module
from pyscheduler.runner.supervisor.process import SupervisedProcess
from pyscheduler.runner.tick import run_tick
from pyscheduler.store.logs import DEFAULT_MAX_LOG_SIZE
from pyscheduler.system.processes import format_process_ids, list_command_pids, list_group_pids
from tests.support.recording import build_exec_command, read_full_log, wait_until
from tests.support.runners import WAIT_FOR_GATE_COMMAND


def run_job_once(project, keys, schedule='"* * * * *"'):
    project.write_config(f"a: {{schedule: {schedule}, {keys}}}", top_level_yaml="tick_every: 1d")
    (run,) = run_tick(project.config, project.store).runs
    return run, read_full_log(project.store, run.log).decode()


def test_environment_variables_and_params_are_passed_as_text(project):
    (project.directory / "sub").mkdir()
    schedule = '{cron: "* * * * *", params: {to-do: "$(touch hit); x", on: true}}'
    run, log = run_job_once(project, "command: 'pwd; env; cat', cwd: sub, env: {A: b c}", schedule)
    directory, *lines = log.splitlines()
    environment = dict(line.split("=", 1) for line in lines if "=" in line)
    assert Path(directory) == (project.directory / "sub").resolve()
    job_variables = {
        name: value
        for name, value in environment.items()
        if name.startswith("PYSCHED_") or name == "A"
    }
    assert job_variables == {
        "A": "b c",
        "PYSCHED_JOB": "a",
        "PYSCHED_RUN_DATE": str(run.run_date),
        "PYSCHED_SCHEDULED_FOR": time.strftime(
            "%Y-%m-%dT%H:%M:%SZ", time.gmtime(run.scheduled_for)
        ),
        "PYSCHED_ATTEMPT": "1",
        "PYSCHED_PARAM_TO_DO": "$(touch hit); x",
        "PYSCHED_PARAM_ON": "true",
    }


@pytest.mark.parametrize(
    ("keys", "state", "exit_code", "expected_output"),
    [
        ("command: 'echo oh >&2; exit 3'", "failed", 3, "oh"),
        ("command: [no-such-program]", "failed", 127, "no-such-program: No such file"),
        ("command: [ls], env: {PATH: /nowhere}", "failed", 127, "ls: No such file"),
        ("command: [./scheduler.yaml]", "failed", 126, "Permission denied"),
        ("command: 'yes | head -1; test ! -e /dev/fd/5'", "success", 0, "y"),
        ("command: 'true', cwd: nowhere", "failed", 127, "nowhere: No such file"),
        ("command: 'echo a; kill -HUP $$'", "killed", 129, "a"),
        ("command: 'sleep 1 & echo left'", "success", 0, "left"),
    ],
)
def test_state_exit_code_and_output_are_recorded(project, keys, state, exit_code, expected_output):
    run, log = run_job_once(project, keys)
    assert (run.state, run.exit_code) == (state, exit_code) and expected_output in log
    assert run.finished - run.started < 1


@pytest.mark.skipif(sys.platform != "linux", reason="subreapers are Linux only")
def test_orphans_of_command_are_reaped(project):
    script = "pid=$(sleep 0.3 >/dev/null & echo $!); while kill -0 $pid; do sleep 0.02; done"
    run, _ = run_job_once(project, f"command: {json.dumps(script)}, timeout: 4s")
    assert run.state == "success"


def test_timeout_terminates_child_processes(project):
    run, log = run_job_once(project, "command: 'sleep 60 & echo $!; sleep 60', timeout: 0.3s")
    assert (run.state, run.reason) == ("timeout", "timed out after 0.3s")
    assert list_command_pids(format_process_ids(int(log))) == []


def test_child_ignoring_sigterm_is_killed_before_run_finishes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # restores the cwd, which `start_command` changes
    monkeypatch.setattr(process_module, "KILL_GRACE_SECONDS", 0.3)
    script = "(trap '' TERM; touch ready; sleep 60) & wait"
    launch_spec = {
        "token": "t",
        "job": "a",
        "source": "run",
        "started_at": 0,
        "log": "a.log",
        "env": {},
        "command": ["sh", "-c", script],
        "cwd": str(tmp_path),
        "timeout": None,
    }
    process = SupervisedProcess(launch_spec, str(tmp_path / "runs.db"), 0)
    process.start_command(dict(os.environb))
    wait_until((tmp_path / "ready").exists)
    process.terminate_group("killed", "stop requested")
    process.exit_status = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
    assert list_group_pids(process.pid) and not process.poll_process()
    wait_until(process.poll_process)
    wait_until(lambda: not list_group_pids(process.pid))
    process.close()
    assert process.build_result_record()["state"] == "killed"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_gigabyte_of_output_uses_constant_memory(project):
    peak_memory_command = "grep VmHWM /proc/$PPID/status"
    script = f"{peak_memory_command}; head -c 1000000000 /dev/zero; echo; {peak_memory_command}"
    run, log = run_job_once(project, f"command: {json.dumps(script)}")
    peak_before_kb, peak_after_kb = map(int, re.findall(r"VmHWM:\s*(\d+) kB", log))
    assert run.state == "success" and peak_after_kb - peak_before_kb < 8000
    assert len(log) <= DEFAULT_MAX_LOG_SIZE + 100 and "bytes left out" in log


def test_killed_supervised_run_is_not_retried(project):
    project.write_config(f"a: {{command: 'sleep 60 & {WAIT_FOR_GATE_COMMAND}', retries: 2}}")
    actions.run(project.config, project.store, "a")
    project.wait_for_supervisor_pid()
    actions.kill(project.config, project.store, "a")
    project.wait_for_states("a killed")
    (row,) = project.read_runs()
    assert row["reason"].startswith("killed by ") and list_command_pids(row["processes"]) == []


def test_kill_terminates_wrapped_run_and_children(project):
    project.write_config("a: {external: true}")
    process = project.start_process(
        build_exec_command(project.store, "sh", "-c", "sleep 60 & echo $!; wait", job="a")
    )
    child = format_process_ids(int(process.stdout.readline()))
    project.wait_for_states("a running")
    actions.kill(project.config, project.store, "a")
    project.wait_for_states("a killed")
    assert list_command_pids(child) == []


@pytest.mark.parametrize("executable", ["KEY=swordfish dump", "/bin/dump --key swordfish"])
def test_reason_does_not_quote_the_command(project, executable):
    run, log = run_job_once(project, f"command: ['{executable}']")
    assert run.reason == "could not start: the executable: No such file or directory"
    assert executable in log


def test_log_is_capped_by_the_config(project):
    project.write_config(
        "a: {schedule: '* * * * *', command: seq 10000}", "tick_every: 1d\nmax_log_size: 10kB"
    )
    (run,) = run_tick(project.config, project.store).runs
    assert 8000 < len(read_full_log(project.store, run.log)) < 10_050
