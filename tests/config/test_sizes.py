import pytest

from pyscheduler.config.sizes import parse_log_size
from pyscheduler.errors import InvalidValue


@pytest.mark.parametrize(
    ("text", "expected_size"),
    [("5000", 5000), ("1.5 KiB", 1536), ("2MB", 2_000_000), ("2m", 2 * 2**20), ("1GiB", 2**30)],
)
def test_size_is_parsed(text, expected_size):
    assert parse_log_size(text) == expected_size


@pytest.mark.parametrize("text", ["", "100", "0", "-1MB", "1 MiBs", "1e9"])
def test_invalid_or_tiny_size_is_rejected(text):
    with pytest.raises(InvalidValue, match="100MiB"):
        parse_log_size(text)
