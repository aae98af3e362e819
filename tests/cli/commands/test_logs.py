import subprocess
from datetime import UTC, datetime
from subprocess import PIPE

import pytest

from pyscheduler.reports.run_logs import iter_log_chunks
from pyscheduler.store.logs import LogWriter
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import NIGHTLY_CONFIG, run_cli, run_cli_in_terminal, write_project
from tests.support.recording import PYSCHED, build_exec_command, build_record, read_rows, wait_until

START_TIME = datetime(2025, 6, 2, 2, 15, tzinfo=UTC).timestamp()
LOGS_ARGS = ("logs", "--store", "runs.db", "job")
OUTPUT_WITH_ESCAPES = (
    b"\x1b]0;title\x07\x1b[2J\x1b[31mred\x1b[0m\ttab\r\n1%\r2%\n\xc2\x9b2J\x08\xff\x1bPq end"
)


def record_run(start, output):
    name = f"{start}.log"
    finish_fields = {"finished_at": start + 5, "state": "success"}
    with open_for_writing("runs.db") as connection:
        save_record(connection, build_record(name, started_at=start, log=name, **finish_fields))
    writer = LogWriter("runs.db", name)
    writer.write(output)
    writer.close()


@pytest.mark.parametrize(
    ("args", "output"),
    [
        ([], "third"),
        (["-f"], "third"),
        (["--at", "2025-06-02 02:15"], "first"),
        (["--at", "2025-06-02 02:15:01"], "first"),
        (["--at", "2025-06-02 02:15:29"], "first"),
        (["--at", "2025-06-02 02:15:30"], "second"),
        (["--at", "2025-06-02 12:00"], "second"),
    ],
)
def test_run_selection(args, output):
    for start, text in (
        (START_TIME + 1.4, b"first"),
        (START_TIME + 30.7, b"second"),
        (START_TIME + 86_400, b"third"),
    ):
        record_run(start, text)
    assert run_cli(*LOGS_ARGS, *args).stdout == output


def test_pipe_receives_raw_bytes():
    record_run(START_TIME, OUTPUT_WITH_ESCAPES)
    result = run_cli(*LOGS_ARGS)
    assert (result.stdout_bytes, result.stderr) == (OUTPUT_WITH_ESCAPES, "")


def test_terminal_output_is_sanitized():
    record_run(START_TIME, OUTPUT_WITH_ESCAPES)
    _, raw = run_cli_in_terminal(*LOGS_ARGS, until="end", env={"NO_COLOR": "1"})
    assert raw.decode().split("\r\n")[:5] == [
        "job, started Mon 2 Jun 2025 02:15:00 (UTC): success",
        "red\ttab",
        "1%",
        "2%",
        "?2J?\ufffd?Pq end",
    ]


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["dunp"], "did you mean 'dump'?"),
        (["index"], "job 'index' has no recorded run"),
        (["dump", "--at", "2025-06-01"], "no recorded run on 2025-06-01"),
        (["dump"], "has no log"),
    ],
)
def test_missing_run_or_log_exits_2(args, expected_message):
    write_project(NIGHTLY_CONFIG, "dump,2025-06-02 02:15,2025-06-02 02:40,success")
    result = run_cli("logs", *args)
    assert (result.exit_code, result.stdout, expected_message in result.stderr) == (2, "", True)


def test_follow_streams_until_run_ends():
    command = build_exec_command("runs.db", "sh", "-c", "echo one; read _; echo two")
    with subprocess.Popen(command, stdin=PIPE, stdout=subprocess.DEVNULL) as job:
        wait_until(lambda: run_cli(*LOGS_ARGS).stdout == "one\n")
        with subprocess.Popen([*PYSCHED, *LOGS_ARGS, "-f"], stdout=PIPE) as follower:
            assert follower.stdout.readline() == b"one\n"
            job.communicate(b"\n")
            assert follower.stdout.read() == b"two\n"
    assert follower.returncode == 0


def test_follow_stops_when_run_is_lost():
    workspace = Workspace(store="runs.db")
    with subprocess.Popen(build_exec_command("runs.db", "cat"), stdin=PIPE) as job:
        wait_until(lambda: read_rows("runs.db"))
        with workspace.open_forecaster() as forecaster:
            run = forecaster.snapshot.find_latest_run("job")

        def kill_run(_):
            job.kill()
            job.communicate()

        assert list(iter_log_chunks(workspace, run, follow=True, sleep=kill_run)) == []
        assert (job.returncode, read_rows("runs.db", "state")) == (-9, [("running",)])
