import json
import os
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

from pyscheduler.cli import output, table
from tests.support.commands import (
    NIGHTLY_CONFIG,
    run_cli,
    run_cli_in_terminal,
    run_cli_json,
    run_cli_lines,
    write_project,
)
from tests.support.recording import PYSCHED, run_wrapped_script

RUNS = [
    "dump,2025-06-02 02:15:01,2025-06-02 02:16:01,failed,3",
    "dump,2025-06-02 02:30,2025-06-02 02:55,success,0",
    "index,2025-06-02 02:55:02,2025-06-02 03:05:02,success,0",
    "dump,2025-06-02 14:00,,running",
]


def test_json():
    write_project(NIGHTLY_CONFIG, *RUNS)
    runs = run_cli_json("runs")
    assert runs[1] == {
        "job": "dump",
        "run_date": "2025-06-02",
        "state": "success",
        "attempt": 2,
        "scheduled_for": "2025-06-02T00:15:00Z",
        "started_at": "2025-06-02T00:30:00Z",
        "finished_at": "2025-06-02T00:55:00Z",
        "exit_code": 0,
        "via": None,
    }
    assert (runs[2]["via"], runs[3]["finished_at"]) == ("dump", None)


def test_table():
    write_project(NIGHTLY_CONFIG, *RUNS)
    assert run_cli_lines("runs", "--now", "2025-06-02 14:05") == [
        "Times are in Europe/Berlin",
        "",
        "DATE START JOB STATE DURATION NOTES",
        "2025-06-02 02:15:01 dump failed 1m exit 3",
        "2025-06-02 02:30:00 dump success 25m attempt 2; scheduled 02:15",
        "2025-06-02 02:55:02 index success 10m after dump",
        "2025-06-02 14:00:00 dump running 5m+ unscheduled",
    ]


@pytest.mark.parametrize(
    ("args", "states"),
    [
        (["--job", "index"], ["success"]),
        (["--now", "2025-06-02 02:40"], ["failed", "running"]),
        (["--now", "2025-06-02 15:00", "--from", "02:30", "--to", "-1h"], ["success"] * 2),
        (["--to", "2025-06-01"], []),
    ],
)
def test_filters(args, states):
    write_project(NIGHTLY_CONFIG, *RUNS)
    assert [run["state"] for run in run_cli_json("runs", *args)] == states


def test_missing_store_is_empty_and_not_created(tmp_path):
    assert run_cli_json("runs", "--store", "none.db") == []
    assert "pysched exec" in run_cli("runs", "--store", "none.db").stdout
    assert not list(tmp_path.iterdir())


def test_corrupt_store_exits_2():
    Path("bad.db").write_text("not a database" * 100)
    result = run_cli("runs", "--store", "bad.db")
    assert (result.exit_code, "is corrupt" in result.stderr) == (2, True)


def test_output_is_independent_of_batch_size(monkeypatch):
    write_project(NIGHTLY_CONFIG, *RUNS)
    unbatched = run_cli_json("runs"), run_cli_lines("runs")
    monkeypatch.setattr(output, "BATCH_SIZE", 2)
    monkeypatch.setattr(table, "BATCH_SIZE", 2)
    assert (run_cli_json("runs"), run_cli_lines("runs")) == unbatched


def test_control_characters_in_job_name_are_sanitized():
    run_wrapped_script("runs.db", "true", job=(name := "a\x1b[2J\x9b2J\nb"))
    assert run_cli_lines("runs", "--store", "runs.db")[-1].split()[2:4] == ["a?2J", "b"]
    text = run_cli("runs", "--store", "runs.db", "--json").stdout
    assert text.isascii() and json.loads(text)[0]["job"] == name


@pytest.mark.parametrize(("no_color", "is_red"), [(None, True), ("1", False)])
def test_colour_requires_terminal_and_respects_no_color(no_color, is_red):
    write_project(NIGHTLY_CONFIG, *RUNS)
    _, raw = run_cli_in_terminal("runs", until="unscheduled", env={"NO_COLOR": no_color})
    assert (b"\x1b[31mfailed" in raw, b"\x1b" in raw) == (is_red, is_red)
    assert "\x1b" not in run_cli("runs", color=True).stdout


@pytest.mark.parametrize("format_args", [[], ["--json"]])
def test_closed_pipe_exits_141_silently(format_args):
    write_project(NIGHTLY_CONFIG, *RUNS)
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    result = subprocess.run([*PYSCHED, "runs", *format_args], stdout=write_fd, stderr=PIPE)
    os.close(write_fd)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="writes to /dev/full")
def test_full_disk_is_reported_as_output_error():
    with open("/dev/full", "wb") as full:
        result = subprocess.run([*PYSCHED, "runs"], stdout=full, stderr=PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "cannot write the output: No space left on device\n",
    )


def test_public_traces_round_trip(trace_path):
    run_cli("import", "runs", str(trace_path), "--store", "trace.db")
    runs = run_cli_json("runs", "--store", "trace.db")
    rows = [f"{run['job']},{run['started_at']},{run['finished_at']},{run['state']}" for run in runs]
    assert sorted(rows) == sorted(trace_path.read_text().splitlines()[1:])
