import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.durations import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("90s", 90),
        ("1h30m", 5400),
        ("1.5H", 5400),
        ("2d", 172_800),
        ("1 week", 604_800),
        (" 15\xa0Minutes ", 900),
        ("1 day, 2 hours and 3 min", 93_780),
    ],
)
def test_parse_duration(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "15", "1h30", "-5m", "1mo", "5ms", "1,5h", "1e9s", "٣m", "m"])
def test_invalid_duration_is_rejected(text):
    with pytest.raises(InvalidValue, match="is not a duration; write it like"):
        parse_duration(text)


def test_duration_over_100_years_is_rejected():
    with pytest.raises(InvalidValue, match="limit of 100 years"):
        parse_duration("999999999999w")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0s"),
        (0.01, "0.1s"),
        (0.96, "1s"),
        (59.7, "1m"),
        (250, "4m10s"),
        (599.7, "10m"),
        (4440, "1h14m"),
        (86_399, "1d"),
        (2_600_000, "30d"),
        (-65, "-1m5s"),
    ],
)
def test_format_duration(seconds, text):
    assert format_duration(seconds) == text


@given(st.floats(10, 3e9))
def test_format_and_parse_round_trip_approximately(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.051)
