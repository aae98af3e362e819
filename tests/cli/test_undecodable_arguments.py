import pytest

from tests.support.commands import run_cli, write_project
from tests.support.recording import read_rows

LATIN_1_TEXT = b"caf\xe9".decode(errors="surrogateescape")


@pytest.fixture
def workspace(temporary_cwd):
    return write_project("jobs: {a: {command: x}}", "a,2027-01-01T00:00,2027-01-01T00:01,failed")


def test_note_is_recorded_with_a_replacement_character(workspace):
    assert run_cli("hold", "a", "-m", LATIN_1_TEXT).exit_code == 0
    assert read_rows(workspace.store_path, "note", "events") == [("caf\ufffd",)]


@pytest.mark.parametrize("command", ["runs", "logs", "why", "hold", "ack", "kill", "forecast"])
def test_job_name_gives_an_error_message(workspace, command):
    result = run_cli(command, LATIN_1_TEXT)
    assert result.exit_code == 2 and "caf" in result.stderr
