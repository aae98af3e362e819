"""Helpers that run `pysched exec` as a subprocess and read what it stored."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

from pyscheduler.store.logs import read_log
from pyscheduler.store.write_connection import open_for_writing

PYSCHED = [sys.executable, "-m", "pyscheduler"]


def build_exec_command(store, *command, job="job"):
    return [*PYSCHED, "exec", "--store", str(store), job, "--", *command]


def run_wrapped_script(store, script, job="job", **options):
    command = build_exec_command(store, "sh", "-c", script, job=job)
    return subprocess.run(command, capture_output=True, timeout=30, **options)


def read_rows(store, columns="*", table="runs"):
    with closing(sqlite3.connect(f"file:{store}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row if columns == "*" else None
        return connection.execute(f"SELECT {columns} FROM {table} ORDER BY id").fetchall()


def read_full_log(store, name):
    return read_log(store, name, limit=2**30)[0]


def wait_until(condition, timeout=15):
    """Poll `condition` for up to `timeout` seconds, and return its first truthy result."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        try:
            if result := condition():
                return result
        except sqlite3.OperationalError, FileNotFoundError:
            pass
        time.sleep(0.01)
    raise AssertionError(f"condition was not met within {timeout} seconds")


@contextmanager
def lock_store(store):
    with open_for_writing(store) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield
        connection.execute("ROLLBACK")


def build_record(token="t1", **overrides):
    start_fields = {"token": token, "job": "job", "state": "running", "started_at": 100.0}
    finish_fields = {"finished_at": None, "exit_code": None, "reason": None, "source": "exec"}
    finish_fields |= {"cpu_seconds": None, "peak_memory": None}
    return (
        start_fields | finish_fields | {"host": "here", "processes": "", "log": "a.log"} | overrides
    )


def call_as_user(uid, gid, action):
    """Call `action` in a child process as `uid` and `gid`. Requires root.

    Return the repr of its result, or the type and message of its exception.
    """
    read_fd, write_fd = os.pipe()
    if not (pid := os.fork()):
        try:
            os.setgroups([])
            os.setgid(gid)
            os.setuid(uid)
            os.write(write_fd, repr(action()).encode())
        except Exception as error:
            os.write(write_fd, f"{type(error).__name__}: {error}".encode())
        finally:
            os._exit(0)
    os.close(write_fd)
    with open(read_fd) as reader:
        result = reader.read()
    os.waitpid(pid, 0)
    return result
