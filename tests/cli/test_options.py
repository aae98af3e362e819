import pytest

from tests.support.commands import NIGHTLY_CONFIG, run_cli, write_project


def get_completions(line):
    command_line = f"pysched {line}"
    completion_env = {"COMP_WORDS": command_line, "COMP_CWORD": str(command_line.count(" "))}
    result = run_cli(env=completion_env | {"_PYSCHED_COMPLETE": "bash_complete"})
    assert (result.exit_code, result.stderr) == (0, "")
    return [line.removeprefix("plain,") for line in result.stdout.split()]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("logs ", ["dump", "index", "report", "dusty"]),
        ("exec du", ["dump", "dusty"]),
        ("runs --job i", ["index"]),
        ("runs --store other.db --job du", ["dump"]),
        ("forecast --tag ", ["db"]),
        ("forecast -c missing.yaml --job ", []),
    ],
)
def test_completion(line, expected):
    write_project(NIGHTLY_CONFIG, "dusty,2025-06-02 01:00,,")
    assert get_completions(line) == expected


def test_unknown_command_suggests_closest_match():
    result = run_cli("forcast")
    assert (result.exit_code, "did you mean 'forecast'?" in result.stderr) == (2, True)
