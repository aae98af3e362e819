"""A sync that is killed at any moment loses and doubles nothing.

Each seed kills `_KILLS_PER_SEED` syncs, so 20 seeds make 200 kills.
"""

import random
import subprocess
import sys

import pytest

from pyscheduler.sources.records import SyncedRun
from tests.support.file_source import FileScheduler, install_file_source
from tests.support.recording import read_rows
from tests.support.source_contract import SourceProject
from tests.support.stress import SEEDS

_KILLS_PER_SEED = 10
_RUN_COUNT = 2000
# Forking saves an interpreter start for each kill. SIGPROF has no handler, so it ends a process at
# once, as SIGKILL does, and it counts CPU time, so its timing does not depend on the load.
_RUN_KILLED_SYNCS = """
import os, signal, sys
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.workspace.workspace import Workspace

workspace = Workspace(sys.argv[1])
config, store_path = workspace.config, workspace.store_path
for cpu_seconds in sys.argv[2:]:
    if os.fork() == 0:
        signal.setitimer(signal.ITIMER_PROF, float(cpu_seconds))
        synchronizer = Synchronizer(config, "remote", store_path)
        while True:
            synchronizer.sync_once()
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGPROF
"""


@pytest.mark.parametrize("seed", SEEDS)
def test_killed_syncs_lose_and_double_nothing(seed, tmp_path, monkeypatch):
    install_file_source(monkeypatch, tmp_path)
    scheduler, generator = FileScheduler(tmp_path / "state.json"), random.Random(seed)
    project = SourceProject(tmp_path, scheduler.settings)
    scheduler.set_job("dump")
    starts = [SyncedRun(str(n), "dump", "running", 1000 * n) for n in range(_RUN_COUNT)]
    ends = [
        SyncedRun(run.external_id, "dump", "success", run.started, run.started + 5)
        for run in starts
    ]
    updates = sorted([*starts, *ends], key=lambda run: run.started + 5500 * bool(run.finished))
    scheduler.update_state(run_updates=updates, page_size=5)
    delays = [str(generator.uniform(0.001, 0.025)) for _ in range(_KILLS_PER_SEED)]
    subprocess.run(
        [sys.executable, "-c", _RUN_KILLED_SYNCS, project.config_path, *delays], check=True
    )
    assert project.sync_once().status.error is None
    rows = read_rows(project.store, "state, started_at, finished_at")
    assert rows == [("success", run.started, run.finished) for run in ends]
