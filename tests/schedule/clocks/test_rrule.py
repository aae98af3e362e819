from datetime import datetime, timedelta
from itertools import islice

import pytest
from dateutil.rrule import rrulestr
from hypothesis import assume, given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import RRule
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import (
    DAY,
    format_next_firings,
    parse_instant,
    time_windows,
    to_utc_datetime,
)

WEEKDAYS = st.sampled_from(["MO", "TU", "WE", "TH", "FR", "SA", "SU"])


def comma_separated_lists(values):
    return st.lists(values, min_size=1, max_size=3, unique=True).map(
        lambda items: ",".join(map(str, items))
    )


def nonzero_integers(max_magnitude):
    return st.integers(-max_magnitude, max_magnitude).filter(bool)


@st.composite
def recurrence_rules(draw):
    """Generate rules that keep firing; for any other, dateutil would search to the year 9999."""
    freq = draw(st.sampled_from(["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY"]))
    days = [
        {},
        {"BYDAY": comma_separated_lists(WEEKDAYS)},
        {"BYMONTHDAY": comma_separated_lists(nonzero_integers(28))},
    ]
    if freq in ("YEARLY", "MONTHLY"):
        days.append(
            {
                "BYDAY": comma_separated_lists(
                    st.builds("{}{}".format, nonzero_integers(4), WEEKDAYS)
                )
            }
        )
    if freq == "YEARLY":
        days += [
            {"BYYEARDAY": comma_separated_lists(nonzero_integers(365))},
            {"BYWEEKNO": comma_separated_lists(nonzero_integers(52))},
        ]
    intervals = [1, 11, 13] if freq in ("HOURLY", "MINUTELY") else [1, 2, 3, 5]
    required = {"INTERVAL": st.sampled_from(intervals), **draw(st.sampled_from(days))}
    optional = {
        "BYHOUR": comma_separated_lists(st.integers(0, 3) | st.just(23)),
        "BYMINUTE": comma_separated_lists(st.integers(0, 59)),
        "BYSECOND": st.integers(0, 59),
        "BYSETPOS": st.sampled_from(["1", "-1", "1,-1", "1,2", "-1,-3"]),
        "WKST": WEEKDAYS,
        "COUNT": st.integers(1, 60),
    }
    if freq != "MONTHLY" and not {"BYYEARDAY", "BYWEEKNO"} & set(required):
        optional["BYMONTH"] = comma_separated_lists(st.sampled_from([1, 3, 10, 12]))
    parts = draw(st.fixed_dictionaries(required, optional=optional))
    return ";".join([f"FREQ={freq}", *(f"{name}={value}" for name, value in parts.items())])


@given(recurrence_rules(), time_windows(), st.integers(0, 3 * DAY))
def test_matches_dateutil(rule, window, lead_seconds):
    zone, window_start, _ = window
    start = datetime.fromtimestamp(window_start - lead_seconds, zone).replace(tzinfo=None, fold=0)
    wall_times = list(islice(rrulestr(rule, dtstart=start), 150))
    assume(wall_times[0].year < 2100)
    instants = sorted({wall_time.replace(tzinfo=zone).timestamp() for wall_time in wall_times})
    # A skipped time after the last sampled occurrence may shift in among the samples.
    end = min(
        instants[-1] + (-7200 if len(wall_times) == 150 else 400 * DAY), parse_instant("2100-01-01")
    )
    expected = [instant for instant in instants if instant <= end]
    schedule = Schedule(RRule(rule, start=start), timezone=zone)
    assert schedule.between(0, end).times == expected
    assert schedule.first_after(0) == instants[0]


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=HOURLY;INTERVAL=37",
        "FREQ=DAILY;INTERVAL=11;BYDAY=MO,TU",
        "FREQ=WEEKLY;INTERVAL=3;BYDAY=SU,MO;WKST=SU",
        "FREQ=WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2",
        "FREQ=MONTHLY;INTERVAL=7;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1",
        "FREQ=DAILY;BYHOUR=3,20;COUNT=7001",
        "FREQ=YEARLY;BYEASTER=-2,1",
        "FREQ=SECONDLY;INTERVAL=100003",
    ],
)
def test_matches_dateutil_ten_years_after_start(rule):
    start = datetime(2017, 1, 5, 9, 30)
    wall_times = rrulestr(rule, dtstart=start).between(datetime(2026, 1, 1), datetime(2028, 1, 1))
    actual = (
        Schedule(RRule(rule, start=start))
        .between(parse_instant("2026-01-01"), parse_instant("2028-01-01") - 1)
        .times
    )
    assert wall_times
    assert [to_utc_datetime(instant).replace(tzinfo=None) for instant in actual] == wall_times


def test_skipped_time_before_start_is_not_counted():
    clock = RRule("FREQ=DAILY;BYHOUR=2;COUNT=1", start="2027-03-14 03:00")
    assert format_next_firings(Schedule(clock, timezone="America/New_York"), 9) == [
        "2027-03-15 02:00"
    ]


def test_large_count_ends_at_expected_minute():
    schedule = Schedule(RRule("FREQ=MINUTELY;COUNT=5000000", start="2017-01-01 10:00"))
    last = to_utc_datetime(parse_instant("2017-01-01 10:00")) + timedelta(minutes=4_999_999)
    assert schedule.last_until(parse_instant("2040-01-01")) == last.timestamp()


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=MINUTELY;BYMONTH=2;BYMONTHDAY=30",
        "FREQ=MINUTELY;INTERVAL=2;BYMINUTE=1",
        "FREQ=DAILY;BYSETPOS=2",
        "FREQ=MONTHLY;BYDAY=9MO;COUNT=3",
    ],
)
def test_unsatisfiable_rule_never_fires(rule):
    assert Schedule(RRule(rule, start="2027-01-01")).next(1, to_utc_datetime(0)) == []


@pytest.mark.parametrize(
    ("until", "count"), [("20270103T090000", 3), ("20270103T075959Z", 2), ("20270103", 3)]
)
def test_until_is_inclusive(until, count):
    clock = RRule(f"FREQ=DAILY;UNTIL={until}", start="2027-01-01 09:00")
    assert len(format_next_firings(Schedule(clock, timezone="Europe/Berlin"), 9)) == count


def test_icalendar_text_keeps_zone_exdate_and_rdate():
    clock = RRule(
        "DTSTART;TZID=America/New_York:20270312T090000\r\n"
        "RRULE:freq=daily; count=4\r\n"
        "EXDATE;TZID=Europe/London:20270313T140000\r\n"
        "RDATE:20270401T120000Z\r\n"
    )
    assert format_next_firings(Schedule(clock), 9) == [
        "2027-03-12 14:00",
        "2027-03-14 13:00",
        "2027-03-15 13:00",
        "2027-04-01 12:00",
    ]


def test_maximum_date_accepts_tzid():
    clock = RRule("FREQ=DAILY EXDATE;TZID=Asia/Tokyo:99991231T235959")
    assert clock.describe() == "daily at 00:00, except on 9999-12-31 23:59:59 UTC+09:00"


def test_plain_and_nth_weekdays_form_a_union():
    schedule = Schedule(RRule("FREQ=MONTHLY;BYDAY=MO,2FR"))
    assert format_next_firings(schedule, 3) == [
        "2027-01-04 00:00",
        "2027-01-08 00:00",
        "2027-01-11 00:00",
    ]


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("FREQ=SECONDLY", "once a minute"),
        ("FREQ=DAILY;BYSECOND=0,30", "once a minute"),
        ("BYDAY=MO", "needs FREQ"),
        ("FREQ=DAILY;INTERVAL=0", "from 1"),
        ("FREQ=DAILY;BYHOUR=24", "0 to 23"),
        ("FREQ=DAILY;BYDAYS=MO", "did you mean 'BYDAY'"),
        ("FREQ=DAILY;BYDAY=MON", "MO to SU"),
        ("FREQ=DAILY;COUNT=3", "add start"),
        ("FREQ=DAILY;UNTIL=soon", "20270305T080000"),
        ("FREQ=DAILY\nFREQ=WEEKLY", "separate clock"),
        ("RRULE:FREQ=DAILY\nEXRULE:FREQ=WEEKLY", "not_filters"),
    ],
)
def test_invalid_rule_error_suggests_fix(rule, expected_message):
    with pytest.raises(InvalidValue, match=expected_message):
        RRule(rule)
