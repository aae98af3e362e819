import pytest

from pyscheduler.formatting.log_lines import classify_log_line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("12:00 ERROR could not connect", "error"),
        ("pg_dump: error: query failed", "error"),
        ('{"level":"error","msg":"x"}', "error"),
        ("Traceback (most recent call last):", "error"),
        ("ValueError: bad input", "error"),
        ("cp: cannot create 'x': No space left on device", "error"),
        ("[warn] disk at 91%", "warning"),
        ("WARNING retrying after error: timeout", "warning"),
        ("finished with 0 errors and 0 warnings", None),
        ("ok=3 failed: 0 ERROR=0", None),
        ("copied error_pages.html", None),
    ],
)
def test_level_of_a_log_line(line, expected):
    assert classify_log_line(line) == expected
