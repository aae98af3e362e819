"""The CPU time and the peak memory that `exec` and the supervisor record."""

import shlex
import sys

import pytest

from pyscheduler.runner.tick import run_tick
from tests.support.recording import read_rows, run_wrapped_script

ALLOCATED_BYTES = 80 * 2**20
PROGRAM = f"import time; data = b'x' * {ALLOCATED_BYTES}\nwhile time.process_time() < 0.1: pass"


def record_with_exec(project, script):
    run_wrapped_script(project.store, script)


def record_with_supervisor(project, script):
    (project.directory / "job.sh").write_text(script)
    project.write_config(
        'a: {schedule: "* * * * *", command: sh job.sh}', top_level_yaml="tick_every: 1d"
    )
    run_tick(project.config, project.store)


@pytest.mark.parametrize("record_run", [record_with_exec, record_with_supervisor])
def test_usage_includes_child_processes(project, record_run):
    record_run(project, shlex.join([sys.executable, "-S", "-c", PROGRAM]) + "; true")
    [(cpu_seconds, peak_memory)] = read_rows(project.store, "cpu_seconds, peak_memory")
    assert 0.1 <= cpu_seconds < 5
    assert ALLOCATED_BYTES < peak_memory < 1.5 * ALLOCATED_BYTES


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux inherits the parent's peak")
@pytest.mark.parametrize("record_run", [record_with_exec, record_with_supervisor])
def test_size_of_pysched_is_not_recorded_as_peak_memory(project, record_run):
    record_run(project, "true")
    [(cpu_seconds, peak_memory)] = read_rows(project.store, "cpu_seconds, peak_memory")
    assert cpu_seconds is not None
    assert peak_memory is None
