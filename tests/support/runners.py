"""Real runners in a temporary project, with a clock that tests can set."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from textwrap import dedent, indent

from pyscheduler.config import load_config
from pyscheduler.runner.daemon import Daemon
from pyscheduler.system.processes import list_command_pids
from tests.support.recording import PYSCHED, read_rows, wait_until

# Appends one line per start, regardless of the run's result.
LOG_START_COMMAND = 'echo "$PYSCHED_JOB $PYSCHED_SCHEDULED_FOR $PYSCHED_ATTEMPT" >> starts'
WAIT_FOR_GATE_COMMAND = "while [ ! -e gate ]; do sleep 0.02; done"

# A daemon that kills itself at the point named by argv[2], such as "after prepare_batch". argv[3]
# is its clock offset in seconds, and argv[4] its clock drift in seconds per second.
_DAEMON_SCRIPT = """
import os, sys, time
from pyscheduler.config import load_config
from pyscheduler.runner.daemon import Daemon
from pyscheduler.runner.supervisor.client import SupervisorClient

position, _, method_name = sys.argv[2].partition(" ")
if method_name:
    original_method = getattr(SupervisorClient, method_name)
    def kill_daemon(*arguments):
        if position == "after":
            original_method(*arguments)
        os.kill(os.getpid(), 9)
    setattr(SupervisorClient, method_name, kill_daemon)
config = load_config(sys.argv[1])
offset, drift = map(float, sys.argv[3:])
clock = lambda: time.time() * (1 + drift) + offset
Daemon(config, config.store, clock=clock, log_message=print).run()
"""


class ProjectFixture:
    def __init__(self, directory):
        self.directory, self.config_path = directory, directory / "scheduler.yaml"
        self.store = directory / ".pysched" / "runs.db"
        self._clock_offset = self._clock_drift = 0.0
        self.messages = []
        self._processes, self._daemons = [], []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for daemon, thread in self._daemons:
            daemon.stop()
            thread.join(10)
        for process in self._processes:
            process.kill()
            process.wait()
            process.stdout.close()
        self.open_gate()
        for row in self.read_runs() if self.store.exists() else ():
            for pid in list_command_pids(row["processes"]) if row["state"] == "running" else ():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def write_config(self, jobs, top_level_yaml=""):
        temporary_path = self.directory / "scheduler.yaml.tmp"
        temporary_path.write_text(f"{top_level_yaml}\njobs:\n" + indent(dedent(jobs), "  "))
        temporary_path.rename(self.config_path)
        return self

    @property
    def config(self):
        return load_config(self.config_path)

    def get_time(self):
        return time.time() * (1 + self._clock_drift) + self._clock_offset

    def set_clock(self, instant, speed=1):
        self._clock_drift, self._clock_offset = speed - 1, instant - speed * time.time()

    def start_daemon_thread(self):
        daemon = Daemon(
            self.config, self.store, clock=self.get_time, log_message=self.messages.append
        )
        self._daemons.append((daemon, thread := threading.Thread(target=daemon.run)))
        heartbeat_count = self.count_rows("heartbeats") if self.store.exists() else 0
        thread.start()
        wait_until(lambda: heartbeat_count or self.count_rows("sightings"))
        return daemon, thread

    def start_daemon_process(self, kill_point=""):
        clock_arguments = str(self._clock_offset), str(self._clock_drift)
        return self.start_process(
            [sys.executable, "-uc", _DAEMON_SCRIPT, self.config_path, kill_point, *clock_arguments]
        )

    def start_process(self, command, **options):
        process = subprocess.Popen(
            command, cwd=self.directory, stdout=subprocess.PIPE, text=True, **options
        )
        self._processes.append(process)
        return process

    def run_pysched(self, *arguments):
        command = [*PYSCHED, *arguments]
        return subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=60
        )

    def count_rows(self, table):
        return len(read_rows(self.store, "id", table))

    def read_runs(self):
        return read_rows(self.store)

    def read_states(self):
        return [f"{job} {state}" for job, state in read_rows(self.store, "job, state")]

    def wait_for_states(self, *states):
        try:
            wait_until(lambda: sorted(self.read_states()) == sorted(states))
        except AssertionError:
            assert sorted(self.read_states()) == sorted(states)

    def read_start_lines(self):
        with suppress(FileNotFoundError):
            return (self.directory / "starts").read_text().splitlines()
        return []

    def open_gate(self):
        (self.directory / "gate").touch()

    def wait_for_supervisor_pids(self):
        """Return the supervisor and standby pids, once the run's process group is recorded."""
        process_lists = wait_until(
            lambda: [
                processes for row in self.read_runs() if " g" in (processes := row["processes"])
            ]
        )
        return [
            int(name.partition(":")[0])
            for name in process_lists[-1].partition(" @")[0].split()[2:-1]
        ]

    def wait_for_supervisor_pid(self):
        return self.wait_for_supervisor_pids()[0]
