"""Runs whose processes cannot be identified: another PID namespace, a new host name, no /proc."""

import os
import signal
import subprocess

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.runner import actions
from pyscheduler.runner.supervisor.process import SupervisedProcess
from pyscheduler.schedule.model.config import Config
from pyscheduler.store.liveness_locks import LivenessLock, is_lock_released, remove_released_locks
from pyscheduler.store.lost_runs import find_lost_runs
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.system import processes
from pyscheduler.system.processes import add_lock_name, format_process_ids, get_hostname
from tests.support.recording import build_record


@pytest.fixture
def store_path(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def no_proc(monkeypatch):
    monkeypatch.setattr(processes, "_read_proc_file", lambda path: "")
    monkeypatch.setattr(processes, "_read_symlink", lambda path: "")


@pytest.fixture
def child():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        yield process


def record_open_run(store_path, process_ids, host=None):
    fields = {"job": "sync", "state": "running", "finished_at": None, "processes": process_ids}
    with open_for_writing(store_path) as connection, write_transaction(connection):
        save_record(connection, build_record("token", host=host or get_hostname(), **fields))


def is_run_lost(store_path):
    with open_for_writing(store_path) as connection:
        return bool(find_lost_runs(connection, store_path))


@pytest.mark.parametrize("host", [None, "former-container"])
def test_run_in_another_pid_namespace_is_lost_once_its_lock_is_released(store_path, host):
    lock, boot_id = LivenessLock(store_path), format_process_ids().split()[0]
    record_open_run(store_path, add_lock_name(f"{boot_id} pid:[1] 7:1", lock.name), host)
    assert not is_run_lost(store_path)
    os.close(lock.descriptor)
    assert is_run_lost(store_path)


def test_identified_command_that_outlives_its_supervisor_is_not_lost(store_path, child):
    lock = LivenessLock(store_path)
    record_open_run(store_path, add_lock_name(format_process_ids(child.pid), lock.name))
    lock.remove_file()
    assert is_run_lost(store_path) == (not os.path.exists("/proc/self"))


@pytest.mark.parametrize("has_lock", [True, False])
def test_kill_without_proc_does_not_signal_reused_pid(store_path, child, no_proc, has_lock):
    lock = LivenessLock(store_path)
    lock_name = lock.name if has_lock else None
    record_open_run(store_path, add_lock_name(format_process_ids(child.pid), lock_name))
    os.close(lock.descriptor)
    with pytest.raises(PyschedError, match="not running" if has_lock else "cannot be verified"):
        actions.kill(Config(), store_path, "sync")
    assert child.poll() is None


def test_missing_lock_directory_proves_nothing(store_path):
    assert not is_lock_released(store_path, "0123")


def test_only_old_released_locks_are_removed(store_path):
    held, old, new = (LivenessLock(store_path) for _ in range(3))
    for lock in (held, old):
        os.utime(lock.descriptor, (0, 0))
    for lock in (old, new):
        os.close(lock.descriptor)
    remove_released_locks(store_path)
    assert set(os.listdir(f"{store_path}-alive")) == {held.name, new.name}
    held.remove_file()


def test_orphan_without_proc_is_lost_only_after_it_exits(store_path, no_proc, monkeypatch):
    monkeypatch.chdir(store_path.parent)  # restores the cwd, which `start_command` changes
    supervisor_lock = LivenessLock(store_path)
    launch_spec = {"token": "token", "log": "sync.log", "env": {}, "cwd": "/", "timeout": None}
    command = SupervisedProcess(launch_spec | {"command": ["sleep", "60"]}, str(store_path), 0)
    command.start_command(dict(os.environb))
    try:
        process_ids = format_process_ids(group=command.pid)
        record_open_run(store_path, add_lock_name(process_ids, supervisor_lock.name))
        for lock in (supervisor_lock, command._command_lock):  # as the supervisor's exit does
            os.close(lock.descriptor)
        assert not is_run_lost(store_path)
    finally:
        os.kill(command.pid, signal.SIGKILL)
        os.waitpid(command.pid, 0)
        command.close()
    assert is_run_lost(store_path)
