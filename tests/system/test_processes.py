import os
import subprocess
import sys

import pytest

from pyscheduler.system import processes
from pyscheduler.system.processes import format_process_ids, get_hostname, have_processes_exited
from tests.support.recording import call_as_user

HOSTNAME = get_hostname()
requires_proc = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")


@pytest.fixture
def child():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def test_exit_is_reported_only_after_all_processes_exit(child):
    child_only, child_and_parent = (
        format_process_ids(child.pid),
        format_process_ids(os.getpid(), child.pid),
    )
    assert not have_processes_exited(HOSTNAME, child_only)
    child.communicate()
    assert have_processes_exited(HOSTNAME, child_only)
    assert not have_processes_exited(HOSTNAME, child_and_parent)
    boot_id, namespaces, process = child_only.split()
    assert not have_processes_exited("elsewhere", f"another-boot {namespaces} {process}")
    assert not have_processes_exited(HOSTNAME, f"{boot_id} another-namespace {process}")


@requires_proc
def test_zombie_counts_as_exited(child):
    process_ids = format_process_ids(child.pid)
    child.stdin.close()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    assert have_processes_exited(HOSTNAME, process_ids)


@requires_proc
def test_pid_reuse_or_reboot_counts_as_exited():
    boot_id, namespaces, process = format_process_ids(os.getpid()).split()
    assert have_processes_exited(HOSTNAME, f"{boot_id} {namespaces} {os.getpid()}:1")
    assert have_processes_exited(HOSTNAME, f"earlier-boot {namespaces} {process}")


@pytest.mark.skipif(os.geteuid() != 0, reason="acts as another user")
def test_exit_is_detected_when_proc_entries_are_hidden(child, monkeypatch):
    process_ids = format_process_ids(child.pid)
    monkeypatch.setattr(processes, "_read_process_status", lambda pid: None)
    assert (
        call_as_user(54321, 54321, lambda: have_processes_exited(HOSTNAME, process_ids)) == "False"
    )
    child.communicate()
    assert (
        call_as_user(54321, 54321, lambda: have_processes_exited(HOSTNAME, process_ids)) == "True"
    )


@pytest.mark.parametrize(
    "process_ids", [None, "", "x", "a b", "a b c", "a b 0:1", "a b 99999999999:1"]
)
def test_malformed_process_ids_do_not_count_as_exited(process_ids):
    assert not have_processes_exited(HOSTNAME, process_ids)
