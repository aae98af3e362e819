import subprocess
import sys

import pytest

from pyscheduler.cli.exec_fast_path import parse_exec_arguments
from tests.support.recording import PYSCHED, build_exec_command, read_rows


@pytest.mark.parametrize(
    "args",
    ["-c a --store b j", "j --config a --store=b", "--config=a j --store b", "-ca --store b j"],
)
def test_options_before_or_after_job(args):
    command = ["ls", "--store", "--", "--help"]
    assert parse_exec_arguments([*args.split(), "--", *command]) == (
        "j",
        command,
        {"config": "a", "store": "b"},
    )


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        ([], "Missing argument"),
        (["j"], "missing COMMAND"),
        (["j", "--"], "missing COMMAND"),
        (["j", "touch", "ran"], "put -- between"),
        (["j", "k", "--", "touch", "ran"], "put -- between"),
        (["", "--", "touch", "ran"], "must not be blank"),
        (["--stor", "s", "j", "--", "touch", "ran"], "--store"),
    ],
)
def test_usage_error_runs_nothing(tmp_path, args, expected_message):
    result = subprocess.run([*PYSCHED, "exec", *args], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 2
    assert expected_message in result.stderr
    assert not list(tmp_path.iterdir())


def test_help():
    assert b"JOB -- COMMAND" in subprocess.check_output([*PYSCHED, "exec", "--help"])


def test_job_name_is_not_interpreted_as_path_or_sql(tmp_path):
    store = tmp_path / "runs.db"
    subprocess.run(build_exec_command(store, "echo", job=b"../'; DROP TABLE runs \xff"), check=True)
    assert read_rows(store, "job") == [("../'; DROP TABLE runs \ufffd",)]
    assert len(list(tmp_path.glob("runs.db-logs/*/*.log"))) == 1


def test_slow_modules_are_not_imported(tmp_path):
    def list_imports(*args):
        result = subprocess.run([sys.executable, "-X", "importtime", *args], capture_output=True)
        return {line.split()[-1] for line in result.stderr.decode().splitlines()}

    imported_modules = list_imports(
        *build_exec_command(tmp_path / "runs.db", "true")[1:]
    ) - list_imports("-c", "import runpy")
    assert "sqlite3" in imported_modules
    assert not imported_modules & {
        "click",
        "typing",
        "re",
        "json",
        "pathlib",
        "subprocess",
        "dataclasses",
    }


def test_unchanged_config_is_not_parsed(tmp_path):
    config_path = tmp_path / "scheduler.yaml"
    config_path.write_text("store: runs.db\njobs:\n  restore: {external: true}\n")
    argv = [sys.executable, "-X", "importtime", *PYSCHED[1:], "exec", "-c", config_path]
    argv += ["j", "--", "true"]
    first_imports, second_imports = (
        set(subprocess.run(argv, capture_output=True, text=True).stderr.split()) for _ in range(2)
    )
    assert "yaml" in first_imports
    assert not second_imports & {"yaml", "pathlib", "typing", "glob"}
    assert len(read_rows(tmp_path / "runs.db")) == 2
