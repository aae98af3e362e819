from datetime import UTC, datetime, timedelta

import pytest
from dateutil.relativedelta import relativedelta
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Every
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import DAY, format_next_firings, parse_instant, time_windows


@given(st.integers(1, 30), st.dates(datetime(2000, 1, 1).date(), datetime(2030, 1, 1).date()))
def test_month_interval_counts_from_anchor(months, start):
    expected = [f"{start + relativedelta(months=months * n)} 00:00" for n in range(14)]
    assert (
        format_next_firings(Schedule(Every(f"{months}mo", start)), 14, after="1999-01-01")
        == expected
    )


@given(st.integers(24, 100), time_windows(20 * DAY), st.integers(0, 96))
def test_interval_of_a_day_or_more_uses_wall_time(hours, window, quarter_hours):
    zone, start, end = window
    anchor = datetime(2024, 1, 1) + timedelta(minutes=15 * quarter_hours)
    wall_times = (anchor + timedelta(hours=hours * n) for n in range(1600))
    instants = (wall_time.replace(tzinfo=zone).timestamp() for wall_time in wall_times)
    schedule = Schedule(Every(f"{hours}h", anchor), timezone=zone)
    assert schedule.between(start, end).times == [
        instant for instant in instants if start < instant <= end
    ]


def test_day_31_is_clamped_per_month():
    schedule = Schedule(Every("1 month", start="2027-01-31 06:00"))
    assert format_next_firings(schedule, 3) == [
        "2027-01-31 06:00",
        "2027-02-28 06:00",
        "2027-03-31 06:00",
    ]


def test_default_anchor_is_local_midnight_of_2019():
    schedule = Schedule(Every("5h"), timezone="Asia/Kolkata")
    assert schedule.first_after(0) == parse_instant("2019-01-01", "Asia/Kolkata")


def test_start_with_offset_is_absolute():
    schedule = Schedule(Every("1d", datetime(2027, 3, 27, 8, tzinfo=UTC)), timezone="Europe/Berlin")
    assert format_next_firings(schedule, 2) == ["2027-03-27 09:00", "2027-03-28 09:00"]


def test_date_only_end_includes_whole_day():
    schedule = Schedule(Every("12h", start="2027-01-02 11:00", end="2027-01-02"))
    assert format_next_firings(schedule, 9) == ["2027-01-02 11:00", "2027-01-02 23:00"]
    assert (
        len(format_next_firings(Schedule(Every("1d", end="9999-12-31"), timezone="Asia/Tokyo"), 3))
        == 3
    )


@pytest.mark.parametrize(
    "spellings",
    [
        ("90m", "1h30m", "1.5 hours", timedelta(minutes=90)),
        ("Hourly", "1h", "60m", "hour"),
        ("4mo", "4 Months"),
        ("yearly", "1y", "12mo", "1 year"),
        ("weekly", "7d", "1w"),
    ],
)
def test_equivalent_periods_compare_equal(spellings):
    assert len({Every(spelling) for spelling in spellings}) == 1


@pytest.mark.parametrize(
    ("period", "expected_message"),
    [
        ("30s", "once a minute"),
        ("0", "once a minute"),
        ("0mo", "90m, 2d"),
        ("5", "90m, 2d"),
        ("-1h", "90m, 2d"),
        ("101y", "100 years"),
        ("60.5s", "whole number"),
    ],
)
def test_invalid_period_error_suggests_fix(period, expected_message):
    with pytest.raises(InvalidValue, match=expected_message):
        Every(period)
