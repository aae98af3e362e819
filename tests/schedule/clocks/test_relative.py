"""Clocks that count from the last run."""

from datetime import date

import pytest

from pyscheduler.config import ConfigError
from pyscheduler.schedule.clocks import Anacron
from tests.support.configs import (
    build_external_config,
    build_run,
    format_entries,
    load_config_text,
    run_forecast,
)

LAST_RUN = build_run("a", "01:07", "01:17")


def list_starts(schedule, runs, end="04:00"):
    config = build_external_config(f"a: {{schedule: {schedule}}}")
    entries = run_forecast(config, "01:30", end, now="01:30", runs=runs)
    return [line.removeprefix("a ") for line in format_entries(entries)]


@pytest.mark.parametrize(
    ("schedule", "runs", "starts"),
    [
        ("{on_unit_active: 1h}", [LAST_RUN], ["02:07", "03:07"]),
        ("{on_unit_inactive: 1h}", [LAST_RUN], ["02:17", "03:27"]),
        ("{on_unit_active: 1h}", [], []),
        ("{on_unit_active: 1h, next_elapse: 2027-03-02 02:30}", [], ["02:30", "03:30"]),
        ("{on_unit_active: 1h, next_elapse: 2027-03-02 01:00}", [LAST_RUN], ["02:07", "03:07"]),
    ],
)
def test_timer_counts_from_last_run_or_next_elapse(schedule, runs, starts):
    assert list_starts(schedule, runs) == starts


def test_anacron_counts_days_from_last_run():
    schedule = '{anacron: 7d, at: "07:35"}'
    assert list_starts(schedule, [LAST_RUN], "17 00:00") == ["9 07:35", "16 07:35"]
    assert list_starts(schedule, [], "10 00:00") == ["07:35", "9 07:35"]


@pytest.mark.parametrize(
    ("last_date", "next_date"), [("2027-01-15", "2027-02-12"), ("2027-03-15", "2027-04-14")]
)
def test_monthly_anacron_waits_for_the_shorter_month(last_date, next_date):
    assert str(Anacron("1mo").get_next_date(date.fromisoformat(last_date))) == next_date


def test_relative_clock_needs_external_job():
    with pytest.raises(ConfigError, match="external: true"):
        load_config_text("jobs: {a: {command: x, schedule: {on_unit_active: 1h}}}")
