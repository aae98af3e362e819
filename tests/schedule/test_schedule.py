import subprocess
import sys
from calendar import monthrange
from datetime import date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import adjustments, filters
from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.clocks import Cron, Dates, Every, OnCalendar, RRule
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import (
    DAY,
    cron_expressions,
    format_next_firings,
    parse_instant,
    time_windows,
    to_utc_datetime,
)

# Each filter and adjustment, with its reference implementation.
FILTERS = {
    filters.is_weekday: lambda dt: dt.weekday() < 5,
    filters.is_weekend: lambda dt: dt.weekday() >= 5,
    filters.is_month_start: lambda dt: dt.day == 1,
    filters.is_month_end: lambda dt: dt.day == monthrange(dt.year, dt.month)[1],
    filters.IsDayOfWeek("sun"): lambda dt: dt.weekday() == 6,
    filters.AtTime("01:00"): lambda dt: dt.time() == time(1),
    filters.AtTime("03:30"): lambda dt: dt.time() == time(3, 30),
    filters.BetweenTimes("01:15", "03:00"): lambda dt: time(1, 15) <= dt.time() <= time(3),
    filters.BetweenTimes("23:00", "00:30"): lambda dt: not time(0, 30) < dt.time() < time(23),
    filters.OnDate("03-14"): lambda dt: (dt.month, dt.day) == (3, 14),
    filters.BetweenDates("10-31", "03-28"): lambda dt: not (3, 28) < (dt.month, dt.day) < (10, 31),
    filters.BetweenDates("02-29", "04-04"): lambda dt: (2, 29) <= (dt.month, dt.day) <= (4, 4),
    filters.BetweenDatetimes("2026-04-04 23:30", "2027-10-31 01:10"): lambda dt: (
        datetime(2026, 4, 4, 23, 30) <= dt.replace(tzinfo=None) <= datetime(2027, 10, 31, 1, 10)
    ),
}
EXCLUDED_DATES = [date(2027, 3, 15), date(2027, 3, 30), date(2027, 3, 31), date(2027, 11, 1)]
CALENDAR = Calendar("sun-thu", exclude=EXCLUDED_DATES)


def is_business_day(day):
    return day.weekday() not in (4, 5) and day not in EXCLUDED_DATES


def move_to_matching_day(local_datetime, day, step, predicate):
    while not predicate(day):
        day += timedelta(days=step)
    if day == local_datetime.date():
        return local_datetime
    return datetime.combine(day, local_datetime.timetz()).replace(fold=0)


ADJUSTMENTS = {
    adjustments.Add("90m"): lambda dt: to_utc_datetime(dt.timestamp() + 5400),
    adjustments.Add("-23h"): lambda dt: to_utc_datetime(dt.timestamp() - 23 * 3600),
    adjustments.Add("1d"): lambda dt: dt + timedelta(days=1),
    adjustments.Add("-36h"): lambda dt: dt - timedelta(hours=36),
    adjustments.next_weekday: lambda dt: move_to_matching_day(
        dt, dt.date(), 1, lambda day: day.weekday() < 5
    ),
    adjustments.next_business_day: lambda dt: move_to_matching_day(
        dt, dt.date(), 1, is_business_day
    ),
    adjustments.previous_business_day: lambda dt: move_to_matching_day(
        dt, dt.date(), -1, is_business_day
    ),
    adjustments.last_business_day_of_month: lambda dt: move_to_matching_day(
        dt, dt.date().replace(day=monthrange(dt.year, dt.month)[1]), -1, is_business_day
    ),
}

PARAMS = st.sampled_from([None, {"region": "eu"}, {"region": "us"}])
SPARSE_CLOCKS = st.one_of(
    st.builds(
        Cron,
        st.sampled_from(["30 2 * * *", "0,30 0-3,23 * * *", "0 */2 * * 6,0", "15 1 L * *"]),
        dialect=st.sampled_from([None, "debian"]),
        params=PARAMS,
    ),
    st.builds(Every, st.sampled_from(["90m", "5h", "1d", "36h", "1mo"]), params=PARAMS),
    st.builds(RRule, st.sampled_from(["FREQ=HOURLY;INTERVAL=7", "FREQ=DAILY;BYHOUR=1,2"])),
    st.builds(OnCalendar, st.sampled_from(["0..2:30", "01:00 Europe/Berlin"]), params=PARAMS),
    st.just(Dates(["2027-03-14 02:30", "2027-10-31 01:00", "2027-01-01"])),
    st.just(Cron("0 1 * * *", start="2026-09-06", end="2027-10-31")),
)
FILTER_LISTS = st.lists(st.sampled_from(list(FILTERS)), max_size=2)
SCHEDULE_OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "filters": FILTER_LISTS,
        "or_filters": FILTER_LISTS,
        "not_filters": FILTER_LISTS,
        "adjustments": st.lists(st.sampled_from(list(ADJUSTMENTS)), max_size=2),
        "calendar": st.just(CALENDAR),
    },
)


def compute_reference_firings(clocks, zone, start, end, options):
    firings = set()
    selected_adjustments = options.get("adjustments", [])
    for clock in clocks:
        for instant in (
            Schedule(clock, timezone=zone).between(start - 70 * DAY, end + 20 * DAY).times
        ):
            local_datetime = datetime.fromtimestamp(instant, zone)
            all_of, any_of, none_of = (
                [FILTERS[item](local_datetime) for item in options.get(key, [])]
                for key in ("filters", "or_filters", "not_filters")
            )
            if not all(all_of) or (any_of and not any(any_of)) or any(none_of):
                continue
            for adjustment in selected_adjustments:
                local_datetime = datetime.fromtimestamp(
                    ADJUSTMENTS[adjustment](local_datetime).timestamp(), zone
                )
            is_excluded = "calendar" in options and not is_business_day(local_datetime.date())
            if is_excluded and not any(item.uses_calendar for item in selected_adjustments):
                continue
            if start < local_datetime.timestamp() <= end:
                firings.add((local_datetime.timestamp(), str(clock.params)))
    return sorted(firings)


def add_required_calendar(options):
    needs_calendar = any(adjustment.uses_calendar for adjustment in options.get("adjustments", []))
    return options | {"calendar": CALENDAR} if needs_calendar else options


@given(st.lists(SPARSE_CLOCKS, min_size=1, max_size=3), SCHEDULE_OPTIONS, time_windows(8 * DAY))
def test_filters_and_adjustments_match_reference(clocks, options, window):
    zone, start, end = window
    options = add_required_calendar(options)
    firings = Schedule(*clocks, timezone=zone, **options).between(start, end)
    assert list(firings.times) == sorted(firings.times)
    actual = sorted(zip(firings.times, map(str, firings.params), strict=True))
    assert actual == compute_reference_firings(clocks, zone, start, end, options)


ANY_CLOCKS = st.lists(
    SPARSE_CLOCKS
    | st.builds(Cron, cron_expressions(), dialect=st.sampled_from([None, "debian"]))
    | st.builds(Every, st.integers(60, 9999).map("{}s".format)),
    min_size=1,
    max_size=2,
)


@given(ANY_CLOCKS, SCHEDULE_OPTIONS, time_windows(), st.floats(0, 1))
def test_split_window_yields_same_firings(clocks, options, window, fraction):
    zone, start, end = window
    schedule = Schedule(*clocks, timezone=zone, **options)
    all_firings = schedule.between(start, end)
    firing_instant = (
        all_firings.times[int(fraction * (len(all_firings.times) - 1))]
        if all_firings.times
        else start
    )
    for split_instant in (
        start + fraction * (end - start),
        firing_instant,
        max(start, firing_instant - 0.5),
    ):
        first_half = schedule.between(start, split_instant)
        second_half = schedule.between(split_instant, end)
        assert [*first_half.times, *second_half.times] == all_firings.times
        assert [*first_half.params, *second_half.params] == all_firings.params


@given(ANY_CLOCKS, SCHEDULE_OPTIONS, time_windows(40 * DAY))
def test_first_after_and_last_until_match_between(clocks, options, window):
    zone, start, _ = window
    schedule = Schedule(*clocks, timezone=zone, **options)
    first, last = schedule.first_after(start), schedule.last_until(start)
    if first is None:
        assert not schedule.between(start, start + 800 * DAY).times
    else:
        assert set(schedule.between(start, first).times) == {first}
        assert schedule.last_until(first) == first
    if last is None:
        assert not schedule.between(start - 800 * DAY, start).times
    else:
        assert set(schedule.between(last - 1, start).times) == {last}
        assert schedule.first_after(last - 0.5) == last


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin"])
@pytest.mark.parametrize(
    ("clock", "options"),
    [
        (Cron("* * * * *"), {"filters": [filters.is_weekday, filters.is_weekend]}),
        (Cron("* * * * *"), {"filters": [filters.AtTime("09:00:30")]}),
        (Every("2m"), {"filters": [filters.AtTime("09:01")]}),
        (Every("1w"), {"filters": [filters.is_weekend]}),
        (RRule("FREQ=MINUTELY"), {"not_filters": [filters.BetweenTimes("00:00", "24:00")]}),
        (Cron("0 9 * * 6"), {"calendar": Calendar(), "adjustments": [adjustments.Add("1h")]}),
        (Cron("0 9 25 12 *"), {"calendar": Calendar(holidays="DE")}),
    ],
)
def test_search_terminates_when_all_firings_are_filtered(clock, options, zone):
    schedule = Schedule(clock, timezone=zone, **options)
    assert schedule.first_after(parse_instant("2027-01-01")) is None
    assert schedule.between(parse_instant("2027-01-01"), parse_instant("2037-01-01")).times == []


def test_search_finds_distant_firings():
    leap_monday = Schedule(
        Every("1m"), filters=[filters.OnDate("02-29"), filters.IsDayOfWeek("mon")]
    )
    assert format_next_firings(leap_monday, 1) == ["2044-02-29 00:00"]
    assert leap_monday.last_until(parse_instant("2060-01-01")) == parse_instant("2044-02-29 23:59")
    one_day = Schedule(
        "0 9 * * 6", Dates(["2027-01-02", "2150-06-01"]), filters=[filters.is_weekday]
    )
    assert format_next_firings(one_day, 2) == ["2150-06-01 00:00"]
    one_minute = Schedule("* * * * *", filters=[filters.OnDatetime("2120-05-06 07:08")])
    assert format_next_firings(one_minute, 2) == ["2120-05-06 07:08"]


def test_search_finds_adjusted_firing_millennia_away():
    schedule = Schedule(
        Dates(["0600-01-02", "9000-01-02"]),
        filters=[filters.is_weekday],
        adjustments=[adjustments.Add("1h")],
    )
    assert schedule.first_after(0) == parse_instant("9000-01-02 01:00")
    assert schedule.last_until(0) == parse_instant("0600-01-02 01:00")


@pytest.mark.parametrize(("name", "code"), [("oman", "OM"), ("Germany", "DE"), ("nyse", "NYSE")])
def test_holidays_by_name_or_code(name, code):
    assert Calendar(holidays=name).holidays == (code,)


@pytest.mark.filterwarnings("error")
def test_incomplete_holiday_year_emits_no_warning():
    schedule = Schedule("0 9 * * *", calendar=Calendar(holidays="IN"))
    assert format_next_firings(schedule, 1, after="2040-01-26") == ["2040-01-27 09:00"]


def test_out_of_range_and_reversed_windows_are_empty():
    schedule = Schedule("0 9 * * *", timezone="Asia/Tokyo", adjustments=[adjustments.Add("400d")])
    assert schedule.between(1e18, float("inf")).times == []
    assert schedule.between(-1e18, -1e17).times == []
    assert schedule.between(parse_instant("2027-01-09"), parse_instant("2027-01-01")).times == []


def test_schedules_are_immutable_and_compare_by_value():
    def build_schedule(zone="Europe/Berlin", day="mon", n=1):
        clock = Cron("0 9 * * *", params={"n": n})
        return Schedule(clock, timezone=zone, filters=[filters.IsDayOfWeek(day)])

    assert len({build_schedule(), build_schedule(zone="europe/berlin", day="Monday")}) == 1
    variants = [build_schedule(zone="UTC"), build_schedule(day="tue"), build_schedule(n=True)]
    assert len({build_schedule(), *variants}) == 4
    with pytest.raises(AttributeError):
        build_schedule().zone = None


def test_next_requires_aware_datetime_and_defaults_to_now():
    schedule = Schedule(Dates(["2001-01-01", "2190-01-01"]))
    assert schedule.next(5) == [to_utc_datetime(parse_instant("2190-01-01"))]
    with pytest.raises(InvalidValue, match="no time zone"):
        schedule.next(1, datetime(2027, 1, 1))


def test_slow_libraries_are_imported_lazily():
    script = (
        "import sys; from pyscheduler.schedule.schedule import Schedule;"
        "Schedule('*/5 2-8/2 * * mon-fri').next(); print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "pyscheduler.schedule.schedule" in output.split()
    assert not {"holidays", "oncalendar", "dateutil", "croniter"} & set(output.split())


@given(ANY_CLOCKS, SCHEDULE_OPTIONS)
def test_description_is_one_well_formed_line(clocks, options):
    description = Schedule(*clocks, **options).describe()
    assert description == " ".join(description.split())
    assert description[0].isalpha() and description[-1] not in ",;" and ", ," not in description
