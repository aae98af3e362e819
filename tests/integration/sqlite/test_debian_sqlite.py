"""The store on the distribution's own SQLite, which may lack the fix for the WAL-reset race."""

import os
import re
import stat
import subprocess
import sys

import pytest

from tests.support.integration import REPOSITORY_DIRECTORY, install_debian_packages
from tests.support.recording import read_rows, run_wrapped_script

STORE_TESTS = ["tests/store", "tests/runner/wrapper/test_recorder.py"]  # includes 100 writers


@pytest.fixture(scope="module", autouse=True)
def debian_packages():
    install_debian_packages("libsqlite3-0", "sqlite3")


def read_output(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


def test_store_tests_pass_with_the_library_preloaded():
    package_files = read_output("dpkg-query", "--listfiles", "libsqlite3-0").splitlines()
    [library_path] = [path for path in package_files if path.endswith("/libsqlite3.so.0")]
    environment = os.environ | {"LD_PRELOAD": library_path}
    script = "import sqlite3; print(sqlite3.sqlite_version)"
    loaded_version = read_output(sys.executable, "-c", script, env=environment)
    package_version = read_output("dpkg-query", "--show", "--showformat=${Version}", "libsqlite3-0")
    assert package_version.startswith(f"{loaded_version}-")
    command = [sys.executable, "-m", "pytest", "-q", *STORE_TESTS]
    subprocess.run(command, cwd=REPOSITORY_DIRECTORY, env=environment, check=True)


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_documented_backup_keeps_the_runs_and_the_mode(tmp_path, mode):
    run_wrapped_script(store := tmp_path / "runs.db", "echo output")
    store.chmod(mode)
    documentation = (REPOSITORY_DIRECTORY / "docs/store.md").read_text()
    script = re.search(r"## Backup\n.*?```sh\n(.*?)```", documentation, re.DOTALL)[1]
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, umask=0o022, check=True)
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == mode
    assert read_rows(tmp_path / "copy.db", "id, log") == read_rows(store, "id, log")
    [log_path] = tmp_path.glob("copy.db-logs/*/*.log")
    assert stat.S_IMODE(log_path.stat().st_mode) == 0o600
