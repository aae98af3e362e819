"""Remove the demo's directory after the jobs started from it have finished."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from pyscheduler.config.paths import resolve_store_path
from pyscheduler.errors import PyschedError
from pyscheduler.workspace.workspace import Workspace


def remove_demo_directory(directory: Path, config_path: Path) -> None:
    """Remove `directory` without blocking. If a job is running, a detached process removes it."""
    if not _has_running_jobs(config_path):
        shutil.rmtree(directory, ignore_errors=True)
        return
    devnull = subprocess.DEVNULL
    command = [sys.executable, "-m", __name__, str(directory), str(config_path)]
    subprocess.Popen(command, stdin=devnull, stdout=devnull, stderr=devnull, start_new_session=True)


def _has_running_jobs(config_path: Path) -> bool:
    store_path = resolve_store_path(config_path, None)
    try:
        with Workspace(str(config_path), str(store_path)).open_forecaster() as forecaster:
            command_jobs = [job.name for job in forecaster.config.jobs.values() if not job.external]
            return any(
                forecaster.snapshot.get_runs_in_progress(name, forecaster.now)
                for name in command_jobs
            )
    except PyschedError:
        return False


if __name__ == "__main__":
    while _has_running_jobs(Path(sys.argv[2])):
        time.sleep(1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
