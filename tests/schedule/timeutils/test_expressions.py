from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.schedule.timeutils.limits import MAX_INPUT_INSTANT, MIN_INPUT_INSTANT

BERLIN = ZoneInfo("Europe/Berlin")
# 27 March in Berlin; DST starts on 28th.
NOW = datetime.fromisoformat("2027-03-26T23:30Z").timestamp()


@pytest.mark.parametrize(
    ("text", "expected_utc"),
    [
        ("now", "03-26T23:30"),
        ("18:30", "03-27T17:30"),
        ("6:05:09", "03-27T05:05:09"),
        ("Tomorrow  06:00", "03-28T04:00"),
        ("yesterday", "03-25T23:00"),
        ("+6h", "03-27T05:30"),
        ("in 15 minutes", "03-26T23:45"),
        ("-2d", "03-24T23:30"),
        ("1h ago", "03-26T22:30"),
        ("2027-07-01", "06-30T22:00"),
        ("2027-07-01 9:00", "07-01T07:00"),
        ("2027-07-01t09:00z", "07-01T09:00"),
        ("2027-07-01T09:00:00.5-04:00", "07-01T13:00:00.5"),
        ("2027-03-28 02:30", "03-28T01:30"),
        ("2027-10-31 02:30", "10-31T00:30"),
    ],
)
def test_parse_time_expression(text, expected_utc):
    assert (
        parse_time_expression(text, NOW, BERLIN)
        == datetime.fromisoformat(f"2027-{expected_utc}Z").timestamp()
    )


@pytest.mark.parametrize(
    "text", ["", "25:00", "6h", "+", "01/02/2027", "2027-02-30", "0001-01-01", "9999-12-31"]
)
def test_invalid_time_expression_is_rejected(text):
    with pytest.raises(InvalidValue, match=r"is not a time; write it like|outside the years"):
        parse_time_expression(text, NOW, BERLIN)


EXPRESSION_FRAGMENTS = [
    *"0129:-+TZW. ",
    "2027-03-01",
    "0001-01-01",
    "9999-12-31",
    "23:59",
    "today",
    "9d",
    " ago",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(EXPRESSION_FRAGMENTS), max_size=6).map("".join))
def test_arbitrary_text_parses_in_range_or_raises_invalid_value(text):
    try:
        assert MIN_INPUT_INSTANT <= parse_time_expression(text, NOW, BERLIN) <= MAX_INPUT_INSTANT
    except InvalidValue as error:
        assert repr(text) in str(error)
