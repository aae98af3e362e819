import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.importers.systemd.unit_files import parse_time_span


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("2 h", 7200), ("1.5min", 90), ("55s500ms", 55.5), ("1M", 2_629_800)],
)
def test_valid_time_span_is_parsed(text, seconds):
    assert parse_time_span(text) == seconds


@pytest.mark.parametrize("text", ["1.25.5", "1+1", "+.5", "5.", "Infinity", "1s infinity"])
def test_invalid_time_span_is_rejected(text):
    with pytest.raises(PyschedError, match="not a time span"):
        parse_time_span(text)
