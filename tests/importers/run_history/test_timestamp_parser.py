from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.importers.run_history.timestamp_parser import AmbiguousDateError, TimestampParser

BERLIN = ZoneInfo("Europe/Berlin")
EXPECTED_TIMESTAMP = datetime(2025, 6, 13, 16, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "text",
    [
        *("2025-06-13T16:30:00Z", "2025-06-13t16:30:00z", "2025-06-13 18:30", "20250613T183000"),
        *("2025-06-13 16:30:00+00", "2025-06-13 12:30:00 -0400", "2025-06-13 16:30:00.000 UTC"),
        *("2025-06-13 18:30:00 +0200 CEST", "2025-06-13 18:30:00,000", "2025/6/13 18:30"),
        *(
            "13.06.2025 18:30",
            "13. 6. 2025, 18:30",
            "6/13/25 6:30 PM",
            "6/13/2025 6:30:00\u202fp.m.",
        ),
        *("2025-06-13 06:30:00 PM", "2025-06-13 06:30:00 PM +02:00", "2025-06-13 06:30 PM UTC+02"),
        *("Fri, 13 Jun 2025 16:30:00 GMT", "Fri Jun 13 18:30:00 CEST 2025", "13-JUN-25 18:30"),
        *("June 13th, 2025 at 6:30pm", "13/Jun/2025:16:30:00 +0000", "Fri Jun 13 18:30:00 2025"),
        *("Fri 2025-06-13 18:30:00 CEST", "1749832200", "1749832200.000", "1749832200000"),
        *("1749832200000000", "20250613183000", "45821.7708333333", "45821,7708333333"),
    ],
)
def test_supported_formats_parse_to_same_instant(text):
    assert TimestampParser(BERLIN).parse_instants(text) == (EXPECTED_TIMESTAMP,)


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("2025-06-13", "no time of day"),
        ("18:30", "not a time"),
        ("Jun 13 18:30:00", "not a time"),
        ("2025-02-30 10:00", "not a time"),
        ("2025-06-13 18.30.00", "not a time"),
        ("13/13/2025 10:00", "not a time"),
        ("6/13/25 18:30 PM", "not a time"),
        ("1.74983E+09", "not a time"),
        ("2025-06-13 18:30 CST", "--timezone"),
        ("0001-01-01T00:00:00Z", "outside the years"),
        ("1970-01-01T00:00:00Z", "outside the years"),
    ],
)
def test_incomplete_or_invalid_timestamp_is_rejected(text, expected_error):
    with pytest.raises(InvalidValue, match=expected_error):
        TimestampParser(BERLIN).parse_instants(text)


def test_date_order_is_inferred_and_enforced():
    parser = TimestampParser(BERLIN)
    assert parser.parse_date("03/03/2024") == date(2024, 3, 3)
    with pytest.raises(
        AmbiguousDateError, match="dmy for 1 February 2024, or mdy for 2 January 2024"
    ):
        parser.parse_date("01/02/2024")
    parser.parse_date("02/13/2024")
    assert parser.parse_date("01/02/2024") == date(2024, 1, 2)
    with pytest.raises(InvalidValue, match="month first, as '02/13/2024'"):
        parser.parse_date("13/02/2024")


def test_two_digit_year_allows_year_first_order():
    with pytest.raises(AmbiguousDateError, match="ymd for 13 February 2024"):
        TimestampParser(BERLIN).parse_date("24/02/13")


@given(
    st.datetimes(datetime(1972, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(
        [
            ("%d/%m/%Y %H:%M:%S", "dmy"),
            ("%m/%d/%y %I:%M:%S %p", "mdy"),
            ("%y.%m.%d %H:%M:%S", "ymd"),
            ("%a %b %d %H:%M:%S %Y", None),
        ]
    ),
)
def test_formatted_datetime_round_trips(original_datetime, time_format):
    pattern, order = time_format
    expected = original_datetime.replace(microsecond=0, tzinfo=UTC).timestamp()
    assert TimestampParser(ZoneInfo("UTC"), order).parse_instants(
        original_datetime.strftime(pattern)
    ) == (expected,)


@given(st.text("0123456789-/.:, TZ+apmJun٣", max_size=30))
def test_arbitrary_text_parses_or_raises_invalid_value(text):
    try:
        assert TimestampParser(BERLIN).parse_instants(text)[0] > 0
    except InvalidValue as error:
        assert str(error).startswith(("is ", "has "))
