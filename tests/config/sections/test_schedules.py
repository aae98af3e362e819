from textwrap import dedent

import jsonschema
import pytest

from pyscheduler.config import ConfigError, build_json_schema, load_config
from pyscheduler.schedule import filters
from pyscheduler.schedule.clocks import Cron, Every
from pyscheduler.schedule.schedule import Schedule
from tests.support.schedules import format_next_firings


@pytest.fixture
def load_config_text(tmp_path):
    def load_config_text(text):
        (tmp_path / "scheduler.yaml").write_text(dedent(text).lstrip("\n"))
        return load_config(tmp_path / "scheduler.yaml")

    return load_config_text


@pytest.fixture
def load_schedule(load_config_text):
    def load_schedule(schedule, top_level_text="", job_text=""):
        jobs_text = f"jobs:\n  job:\n    command: x\n    schedule: {schedule}\n    {job_text}\n"
        return load_config_text(jobs_text + top_level_text).jobs["job"].schedule

    return load_schedule


@pytest.mark.parametrize(
    "spellings",
    [
        ('"0 9 * * *"', "{cron: 0 9 * * *}", '["0  9 * * *"]', "{Clocks: {CRON: 0 9 * * *}}"),
        (
            "{every: hourly, hours: [08, 9]}",
            "{every: 1H, hours: 8-9}",
            '{every: 60m, hours: "8, 9"}',
        ),
        ("{every: 1d, days: [Mon, TUESDAY]}", "{every: daily, filters: {is_day_of_week: mon-tue}}"),
        ("{every: 1d, months: [01, dec]}", "{every: 1d, months: December-Jan}"),
        ("{every: 1h, filters: {at_time: 18:00}}", "{every: 1h, filters: [{At_Time: 6 PM}]}"),
        ("{every: 1d, filters: {on_date: 03-15}}", "{every: 1d, filters: {on_date: 15 March}}"),
        ("{dates: 2027-03-05 08:00}", "{dates: [2027/3/5 8:00, 2027-03-05T08:00:00]}"),
        ("{every: 1d, adjustments: Next_Weekday}", "{every: 1d, adjustments: [next_weekday]}"),
        ("{every: 1d}", "{every: 1d, filters: [], not_filters: , params: {}}"),
    ],
)
def test_equivalent_spellings_build_equal_schedules(spellings, load_schedule):
    assert len({load_schedule(spelling) for spelling in spellings}) == 1


def test_config_schedule_equals_python_schedule(load_schedule):
    actual = load_schedule(
        "{clocks: [{cron: 0 9 13 * 5, day_or: no, dialect: Debian}, {every: 2h, end: 2028-01-01}],"
        " or_filters: [is_weekend, {between_times: [22:00, 06:00]}]}",
        top_level_text="timezone: Asia/Tokyo",
    )
    assert actual == Schedule(
        Cron("0 9 13 * 5", day_or=False, dialect="debian"),
        Every("2h", end="2028-01-01"),
        timezone="Asia/Tokyo",
        or_filters=[filters.is_weekend, filters.BetweenTimes("22:00", "06:00")],
    )


def test_params_preserve_source_text(load_schedule):
    params_text = (
        '{n: 3, share: 0.5, full: True, country: no, zip: 01067, v: 1.10, at: 18:30, s: "3"}'
    )
    (clock,) = load_schedule(f"{{every: 1d, params: {params_text}}}").clocks
    assert list(map(repr, clock.params.values())) == [
        *("3", "0.5", "True", "'no'", "'01067'", "'1.10'", "'18:30'", "'3'")
    ]


def test_shorthand_filters_restrict_clock(load_schedule):
    schedule = load_schedule("{every: hourly, hours: [9, 15], days: [1, 31], months: [feb, mar]}")
    days = ["02-01", "03-01", "03-31"]
    assert format_next_firings(schedule, 6) == [
        f"2027-{day} {h}:00" for day in days for h in ("09", "15")
    ]


@pytest.mark.parametrize(
    ("clock", "zone"), [("every: 6h", "Asia/Tokyo"), ("every: 20m", "Europe/Berlin")]
)
def test_hours_filter_is_allowed_when_valid_all_year(clock, zone, load_schedule):
    schedule = load_schedule(f"{{{clock}, hours: 6}}", job_text=f"timezone: {zone}")
    assert format_next_firings(schedule, 1, after="2027-07-01") == ["2027-07-01 06:00"]


CALENDARS = "calendars: {bank: {holidays: de-by, except: 2027-01-04}}"


@pytest.mark.parametrize(
    ("schedule", "days"),
    [
        ("0 9 * * *", ["01-05", "01-07", "01-08", "01-11"]),
        ("{cron: 0 9 1 * *, adjustments: next_business_day}", ["01-05", "02-01"]),
        ("{cron: 0 9 6 * *, adjustments: previous_business_day}", ["01-05", "02-05"]),
        ("{cron: 0 9 * * *, adjustments: last_business_day_of_month}", ["01-29", "02-26"]),
        ("{cron: 0 9 * * sat, adjustments: next_weekday}", ["01-11", "01-18"]),
    ],
)
def test_calendar_drops_or_moves_firings(schedule, days, load_schedule):
    actual = load_schedule(schedule, top_level_text=CALENDARS, job_text="calendar: bank")
    assert format_next_firings(actual, len(days)) == [f"2027-{day} 09:00" for day in days]


def test_job_can_unset_default_calendar(load_config_text):
    jobs = load_config_text(f"""
        {CALENDARS}
        defaults: {{calendar: bank, command: x, schedule: "@daily"}}
        jobs:
          kept: {{}}
          declined: {{calendar: null}}
          follower: {{schedule: null, depends_on: kept}}
    """).jobs
    assert format_next_firings(jobs["kept"].schedule, 1) == ["2027-01-05 00:00"]
    assert format_next_firings(jobs["declined"].schedule, 1) == ["2027-01-02 00:00"]
    assert jobs["follower"].is_follower


@pytest.mark.parametrize(
    ("schedule", "expected_text"),
    [
        ("{every: 30s}", "limit of once a minute; use 1m or more"),
        ("0 0 * * * *", "write five fields"),
        ("{every: 1d, days: [mon, 15]}", "mixes weekdays with days of the month; use one kind"),
        ("{every: 1d, hours: 9}", "finer than its clock"),
        ("{cron: 0 9 * * *, hours: 9}", "finer than its clock"),
        ("{every: weekly, days: mon}", "use `every: daily`"),
        ("{every: 1y, months: 3}", "use `every: monthly`"),
        ("{every: 6h, start: 2027-01-01 00:10, hours: [6, 18]}", 'use cron: "10 6,18 * * *"'),
        ("{every: 1h, hours: 24}", "use 0 to 23"),
        ("{every: 1h, hours: []}", "name at least one"),
        ("{every: 1d, days: 32}", "use 1 to 31"),
        ("{every: 1d, filters: is_wekday}", "did you mean 'is_weekday'?"),
        ("{every: 1d, filters: at_time}", "write it like {at_time: 07:00}"),
        ("{every: 1d, filters: {between_times: 09:00}}", "takes two values"),
        ("{every: 1d, filters: {is_weekday: false}}", "takes no value"),
        ("{every: 1d, filters: {is_day_of_week: 0}}", "mon to sun"),
        ("{every: 1d, filters: {on_date: 24-12}}", "month first"),
        ("{every: 1d, filters: {on_date: 03-01, at_time: 07:00}}", "its own item"),
        ("{every: 1d, adjustments: next_busines_day}", "did you mean 'next_business_day'?"),
        ("{every: 1d, adjustments: {add: soon}}", "write it like 90s"),
        ("{every: 1d, adjustments: [{add: 30000d}, {add: 30000d}]}", "100 years"),
        ("{every: 1d, start: 05/03/2027}", "year first"),
        ("{every: 1d, start: 2027-02-30}", "no such date"),
        ("{every: 1d, start: 2027-02-02, end: 2027-02-01}", "swap them"),
        ("{every: 1d, dialect: debian}", "applies only to cron"),
        ("{every: 1d, cron: 0 9 * * *}", "under `clocks:`"),
        ("{clocks: [{every: 1d}], start: 2027-01-01}", "move it into an item of `clocks`"),
        ("{evry: 1d}", "did you mean 'every'?"),
        ("{hours: 9}", "no clock is given"),
        ("{clocks: []}", "clocks is empty"),
        ("[]", "no clock is given"),
        ("{dates: []}", "dates is empty"),
        ("{dates: [soon]}", "is not a date"),
        ("{every: 1d, params: [1]}", "expected `key: value` lines"),
    ],
)
def test_invalid_schedule_reports_file_line_and_fix(schedule, expected_text, load_schedule):
    with pytest.raises(ConfigError) as exc_info:
        load_schedule(schedule, top_level_text="timezone: Europe/Berlin")
    (issue,) = exc_info.value.mistakes
    assert "scheduler.yaml:4: " in str(issue) and expected_text in issue.message


def test_each_issue_is_reported_at_its_line(load_config_text):
    text = """
        calendars:
          bank:
            holidays: DE-XX  # has no region 'XX'
            days: [mon, frday]  # did you mean 'friday'
          exchange: {holidays: NYSX}  # did you mean 'NYSE'
        jobs:
          first:
            command: x
            calendar: bnak  # did you mean 'bank'
            timezone: Berlin  # did you mean 'Europe/Berlin'
            schedule:
              clocks:
                - every: 1d
                - cron: 0 9 * * *
                  start: 2027-02-02
                  end: 2027-01-01  # before start
                - start: 2027-01-01
                  rrule: FREQ=SECONDLY  # once a minute
              hours: [9]  # finer than its clock
              months:
                - jan
                - 13  # not a month
              not_filters:
                - is_weekend
                - at_time: 25:00  # not a time of day
          second:
            command: x
            depends_on: first
            calendar: bank  # put it on the upstream
    """
    with pytest.raises(ConfigError) as exc_info:
        load_config_text(text)
    lines = enumerate(text.splitlines())
    expected = {line_number: line.partition("# ")[2] for line_number, line in lines if "#" in line}
    assert [issue.line for issue in exc_info.value.mistakes] == list(expected)
    for issue in exc_info.value.mistakes:
        assert expected[issue.line] in issue.message


@pytest.mark.parametrize(
    "schedule",
    [
        {"evry": "1d"},
        {"every": "1d", "cron": "0 9 * * *"},
        {"clocks": [{"start": "2027-01-01"}]},
        {"every": "1d", "filters": ["is_wekday"]},
        {"every": "1d", "filters": [{"between_times": ["09:00"]}]},
    ],
)
def test_json_schema_rejects_invalid_schedule(schedule):
    validator = jsonschema.Draft202012Validator(build_json_schema())
    assert validator.is_valid({"jobs": {"job": {"command": "x", "schedule": {"every": "1d"}}}})
    assert not validator.is_valid({"jobs": {"job": {"command": "x", "schedule": schedule}}})
