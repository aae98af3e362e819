import os
import pty
import subprocess
from contextlib import suppress

import pytest
from click.testing import CliRunner

from pyscheduler.cli.main import pysched
from tests.support.recording import PYSCHED, read_rows

HISTORY = "job,started_at,finished_at,state\ndump,2025-06-13 08:00,2025-06-13 08:01,ok\n"
START_TIME = 1_749_801_600


@pytest.fixture(autouse=True)
def project_files(tmp_path):
    (tmp_path / "scheduler.yaml").write_text("timezone: Asia/Tokyo\nstore: runs.db\njobs: {}\n")
    (tmp_path / "h.csv").write_text(HISTORY, encoding="utf-8-sig")


def import_runs(*args, **options):
    return CliRunner().invoke(pysched, ["import", "runs", *args], **options)


def test_naive_times_use_config_zone():
    result = import_runs("h.csv")
    assert "1 run of 1 job" in result.stdout and "1 added" in result.stdout
    assert "Asia/Tokyo" in result.stderr
    assert read_rows("runs.db", "started_at") == [(START_TIME - 9 * 3600,)]
    assert "0 added, 1 already in the store" in import_runs("h.csv").stdout


def test_stdin_with_timezone_option():
    import_runs("-", "--timezone", "utc", "--store", "other.db", input=HISTORY)
    assert read_rows("other.db", "started_at") == [(START_TIME,)]


def test_invalid_file_exits_2_with_line_number():
    result = import_runs("-", input=HISTORY.encode() + b"caf\xe9,2025-06-13 08:00,,\n")
    assert result.exit_code == 2
    assert result.stderr.startswith("<stdin>:3: the job name is not UTF-8")


def test_terminal_shows_progress_bar():
    master, slave = pty.openpty()
    command = [*PYSCHED, "import", "runs", "h.csv"]
    output = b""
    with subprocess.Popen(command, stderr=slave, env=os.environ | {"TERM": "xterm"}):
        os.close(slave)
        with suppress(OSError):
            while data := os.read(master, 4096):
                output += data
    os.close(master)
    assert b"Reading" in output and b"100%" in output
