import re
import shutil
import subprocess

import pytest

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import OnCalendar
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import format_next_firings, parse_instant, to_utc_datetime

EXPRESSIONS = [
    *("minutely", "hourly", "Daily", "weekly", "monthly", "quarterly", "yearly"),
    *("semiannually", "semi-annually", "biannually", "daily UTC", "weekly Pacific/Auckland"),
    *("02:00", "2:30", "01:30", "0:0", "23:30", "*:0/15", "*:30", "0/6:10", "*-*-* 6,18:00"),
    *("*-*-* 01..03:15:20", "*:*:30", "9..17/2:00", "*:5..5/10", "*-*-* 04:00:00.25"),
    *("Mon..Fri 09:00", "Mon-Fri 09:00", "Sat,Sun", "monday *-12-* 17:00", "Wed, 17:48"),
    *("Fri *-*-13", "Sat *-*-1..7 18:00", "*-02-29", "*-02-31", "10-15", "*-1/3-1", "*-*-1/10"),
    *("*-*~1", "*-02~03", "Mon *-05~07/1", "*-*~1..3", "*-*~1..6/2", "*-*~7/3", "*-*~2,5"),
    *("2027-03..04-05", "27-12-24 18:00", "2028/2-01-01", "2020-01-01", "@1830000000"),
    *("02:30 Europe/Berlin", "01:30 America/New_York", "*:20 Asia/Kolkata", "Sun 03:00 UTC"),
]


def compute_systemd_firings(expression, zone, start, count):
    output = subprocess.run(
        [
            "systemd-analyze",
            "calendar",
            f"--iterations={count}",
            f"--base-time=@{start}",
            expression,
        ],
        env={"TZ": zone, "PATH": "/usr/bin:/bin"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return [
        parse_instant(timestamp)
        for timestamp in re.findall(r"\(in UTC\): \w+ (\S+ \S+) UTC", output)
    ]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/New_York", "2027-03-14 00:40"),
        ("America/New_York", "2027-11-07 00:40"),
        ("Europe/Berlin", "2027-03-28 00:40"),
        ("Europe/Berlin", "2027-10-31 00:40"),
    ],
)
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_matches_systemd(expression, zone, start):
    start = parse_instant(start, zone)
    actual = Schedule(OnCalendar(expression), timezone=zone).next(12, to_utc_datetime(start))
    assert [int(firing.timestamp()) for firing in actual] == compute_systemd_firings(
        expression, zone, start, 12
    )


def test_skipped_time_is_dropped_and_repeated_time_fires_once():
    schedule = Schedule(OnCalendar("02:30 Europe/Berlin"))
    assert format_next_firings(schedule, 2, after="2027-03-27") == [
        "2027-03-27 01:30",
        "2027-03-29 00:30",
    ]
    assert format_next_firings(schedule, 2, after="2027-10-31") == [
        "2027-10-31 00:30",
        "2027-11-01 01:30",
    ]


def test_time_skipped_every_year_never_fires():
    schedule = Schedule(OnCalendar("Sun *-03-08..14 02:30"), timezone="America/New_York")
    assert format_next_firings(schedule, 1) == []


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("*:*:0/10", "once a minute"),
        ("25:00", "bad hour"),
        ("", "Mon..Fri"),
        pytest.param("Mon" + "," * 5000, "invalid value", id="5000 commas"),
        ("Someday 02:00", "bad day-of-week"),
        ("02:00 Europe/Berln", "did you mean 'Europe/Berlin'"),
    ],
)
def test_invalid_expression_error_suggests_fix(expression, expected_message):
    with pytest.raises(InvalidValue, match=expected_message):
        OnCalendar(expression)


@pytest.mark.parametrize(
    ("max_step_expression", "invalid_expression"),
    [
        ("*:0/59", "*:0/60"),
        ("1,2/21:00", "1,2/22:00"),
        ("*-*-1/30", "*-*-1/31"),
        ("1/11-1", "1/12-1"),
        ("2027/172-1-1", "2027/173-1-1"),
        ("*-*~7/6", "*-*~7/7"),
    ],
)
def test_step_must_stay_within_field_range(max_step_expression, invalid_expression):
    OnCalendar(max_step_expression)
    with pytest.raises(InvalidValue, match="steps past the end"):
        OnCalendar(invalid_expression)
    if shutil.which("systemd-analyze"):
        assert compute_systemd_firings(
            max_step_expression, "Europe/Berlin", parse_instant("2027-01-05 00:00"), 1
        )
        with pytest.raises(subprocess.CalledProcessError):
            compute_systemd_firings(
                invalid_expression, "Europe/Berlin", parse_instant("2027-01-05 00:00"), 1
            )
