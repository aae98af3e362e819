"""Which child processes the standby supervisor reaps."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux only")

# The supervisor dies while a command that it is spawning still holds a copy of the socket.
_EXIT_DURING_SPAWN_SCRIPT = """
import os, socket, time
from pyscheduler.runner.supervisor.standby import StandbySupervisor

parent_socket, child_socket = socket.socketpair()
if not (supervisor_pid := os.fork()):
    if not os.fork():
        time.sleep(0.3)
    os._exit(1)
child_socket.close()
os.waitid(os.P_PID, supervisor_pid, os.WEXITED | os.WNOWAIT)
print(StandbySupervisor("runs.db", parent_socket).wait_for_supervisor_exit(supervisor_pid))
"""


def test_supervisor_exiting_before_socket_closes_is_not_reaped_as_orphan(tmp_path):
    command = [sys.executable, "-c", _EXIT_DURING_SPAWN_SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert (result.stdout, result.stderr) == ("True\n", "")
