from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest
from croniter import CroniterBadDateError, croniter
from cronsim import CronSim, CronSimError
from hypothesis import example, given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import (
    DAY,
    cron_expressions,
    format_next_firings,
    parse_instant,
    time_windows,
    to_utc_datetime,
)


def compute_cronsim_firings(expression, zone, start, end):
    try:
        firings = CronSim(expression, datetime.fromtimestamp(start - DAY, zone))
    except CronSimError:  # cronsim rejects 31 February
        return []
    instants = takewhile(lambda instant: instant <= end, (firing.timestamp() for firing in firings))
    return [instant for instant in instants if instant > start]


def compute_firings_by_polling(expression, zone, start, end):
    """Return the firings of a Debian wildcard job by testing the wall time of every minute."""
    rule = CronSim(expression, to_utc_datetime(start))
    return [
        instant
        for instant in range(start // 60 * 60 + 60, end + 1, 60)
        if (local_datetime := datetime.fromtimestamp(instant, zone)).minute in rule.minutes
        and local_datetime.hour in rule.hours
        and local_datetime.month in rule.months
        and rule.match_day(local_datetime.date())
    ]


# cronsim advances by whole hours and days. It can overshoot after a half-hour transition, and fire
# a wildcard job on a skipped midnight.
CRONSIM_INACCURATE_ZONES = {"Australia/Lord_Howe", "America/Havana", "America/Santiago"}


@given(cron_expressions(), time_windows(3 * DAY))
@example(
    "* */2 */9 * *",
    (ZoneInfo("America/Havana"), parse_instant("2024-03-10"), parse_instant("2024-03-11")),
)
def test_debian_dialect_matches_cronsim(expression, window):
    zone, start, end = window
    actual = Schedule(Cron(expression, dialect="debian"), timezone=zone).between(start, end).times
    expected = compute_cronsim_firings(expression, zone, start, end)
    is_wildcard = any(field.startswith("*") for field in expression.split()[:2])
    if actual != expected and is_wildcard and zone.key in CRONSIM_INACCURATE_ZONES:
        expected = compute_firings_by_polling(expression, zone, start, end)
    assert actual == expected


@given(
    cron_expressions(max_weekday=6, mostly_daily=False),
    st.booleans(),
    st.sampled_from(["UTC", "Asia/Kolkata", "Asia/Kathmandu", "America/Phoenix"]),
    st.integers(parse_instant("2020-01-01"), parse_instant("2040-01-01")),
)
def test_matches_croniter_in_fixed_offset_zones(expression, day_or, zone, start):
    schedule = Schedule(Cron(expression, day_or), timezone=zone)
    after = datetime.fromtimestamp(start, ZoneInfo(zone))
    reference = croniter(expression, after, day_or=day_or)
    try:
        expected = [reference.get_next(datetime) for _ in range(15)]
    except CroniterBadDateError:
        assert schedule.next(1, after) == []
    else:
        assert schedule.next(15, after) == expected
        assert schedule.between(start, expected[-1].timestamp()).times == [
            firing.timestamp() for firing in expected
        ]


@given(cron_expressions(), time_windows(2 * DAY))
def test_wall_times_resolve_as_in_zoneinfo(expression, window):
    zone, start, end = window
    wall_times = Schedule(expression).between(start - 2 * DAY, end + 2 * DAY).times
    instants = {
        to_utc_datetime(wall_time).replace(tzinfo=zone).timestamp() for wall_time in wall_times
    }
    expected = sorted(instant for instant in instants if start < instant <= end)
    assert Schedule(expression, timezone=zone).between(start, end).times == expected


@pytest.mark.parametrize(
    ("fields", "days"),
    [
        ("5-5 * *", "01-05 02-05 03-05"),
        ("* * 5-5", "01-01 01-08 01-15"),
        ("* * 7-7", "01-03 01-10 01-17"),
        ("* * sun-sun", "01-03 01-10 01-17"),
        ("* * 5-7", "01-01 01-02 01-03 01-08"),
        ("* * 1-7/3", "01-03 01-04 01-07 01-10"),
        ("* * 0-7/7", "01-03 01-10"),
        ("* * 7-1", "01-03 01-04 01-10"),
        ("* * fri-sun", "01-01 01-02 01-03 01-08"),
        ("* * Monday", "01-04 01-11"),
        ("? * mon", "01-04 01-11"),
        ("1 nov-feb *", "01-01 02-01 11-01"),
        ("L * *", "01-31 02-28 03-31"),
        ("30-L * *", "01-30 01-31 03-30"),
        ("LW * *", "01-29 02-26 03-31"),
        ("1W 5,8 *", "05-03 08-02"),
        ("16W 1,5 *", "01-15 05-17"),
        ("* * 5L", "01-29 02-26"),
        ("* * L5", "01-29 02-26"),
        ("* * 7#5", "01-31 05-30"),
        ("* * mon#1,fri#2", "01-04 01-08 02-01"),
        ("20 * 2#2", "01-12 01-20 02-09"),
    ],
)
def test_day_fields(fields, days):
    expected = [f"2027-{day} 09:00" for day in days.split()]
    assert format_next_firings(Schedule(f"0 9 {fields}"), len(expected)) == expected


def test_february_31_never_fires_and_february_29_fires():
    schedule = Schedule("0 0 31 2 *")
    assert schedule.first_after(parse_instant("2027-01-01")) is None
    assert schedule.last_until(parse_instant("2027-01-01")) is None
    assert format_next_firings(Schedule("0 0 29 2 *"), 1, after="2097-01-01") == [
        "2104-02-29 00:00"
    ]


def test_firing_on_skipped_day_merges_with_next_day():
    schedule = Schedule("0 12 * * *", timezone="Pacific/Apia")
    assert format_next_firings(schedule, 3, after="2011-12-29") == [
        "2011-12-29 12:00",
        "2011-12-31 12:00",
        "2012-01-01 12:00",
    ]


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("0 0 * * * *", "has 6 fields"),
        ("0 0 * *", "write five fields"),
        ("", "write five fields"),
        ("60 * * * *", "minute; use 0-59"),
        ("0 24 * * *", "hour; use 0-23"),
        ("0 0 0 * *", "day of the month; use 1-31"),
        ("0 0 * 13 *", "month; use 1-12"),
        ("0 0 * * 8", "weekday; use 0-7"),
        ("0 0 * * 1#6", "weekday"),
        ("*/0 * * * *", "minute"),
        ("1,,2 * * * *", "minute"),
        ("٣ * * * *", "minute"),
        ("R * * * *", "jitter"),
        ("0 H(0-5) * * *", "jitter"),
        ("@reboot", "manual"),
        ("@dayly", "did you mean '@daily'"),
    ],
)
def test_invalid_expression_error_suggests_fix(expression, expected_message):
    with pytest.raises(InvalidValue, match=expected_message):
        Cron(expression)
