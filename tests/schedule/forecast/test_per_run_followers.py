"""`per: run` and `trigger: any` in the forecast and in run matching."""

from datetime import date

import pytest

from pyscheduler.config.errors import ConfigError
from pyscheduler.schedule.forecast import MemorySnapshot
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from tests.support.configs import (
    build_external_config,
    build_run,
    format_entries,
    format_test_time,
    parse_test_time,
    run_forecast,
)

DIAMOND = """
    extract: {schedule: "0 * * * *"}
    fast: {depends_on: {job: extract, per: run}}
    slow: {depends_on: {job: extract, per: run}}
    join: {depends_on: [{job: fast, per: run}, {job: slow, per: run}], deadline: 2h}
"""
REGIONS = """
    extract:
      schedule:
        - {cron: "0 1 * * *", params: {region: eu}}
        - {cron: "0 1 * * *", params: {region: us}}
    load: {depends_on: {job: extract, per: run}}
"""


def test_fan_in_joins_runs_of_one_firing():
    config = build_external_config(DIAMOND)
    entries = run_forecast(config, "00:30", "02:00", jobs=["join"], extract=10, fast=1, slow=90)
    assert [(format_test_time(entry.firing), entry.via) for entry in entries] == [
        ("1 23:00", "slow"),
        ("00:00", "slow"),
        ("01:00", "slow"),  # follows an entry of the window
        ("02:00", "slow"),
    ]
    assert {entry.start - entry.firing for entry in entries} == {100 * 60}
    assert {entry.deadline.timestamp() - entry.firing for entry in entries} == {120 * 60}


def test_follower_inherits_params_and_run_date():
    entries = run_forecast(build_external_config(REGIONS), jobs=["load"], extract=24 * 60)
    assert [(entry.run_date.day, entry.params["region"]) for entry in entries] == [
        (1, "eu"),
        (1, "us"),
        (2, "eu"),
        (2, "us"),
    ]


def test_per_date_dependency_delays_entries_and_adds_none():
    config = build_external_config("""
        extract: {schedule: "0 1,5 * * *"}
        dimensions: {schedule: "0 2 * * *"}
        load: {depends_on: [{job: extract, per: run}, dimensions]}
        summary: {depends_on: load}
    """)
    entries = run_forecast(config, jobs=["load", "summary"], extract=10, dimensions=5, load=1)
    assert format_entries(entries) == [
        "load 02:05 via dimensions",
        "load 05:10 via extract",
        "summary 05:11 via load",
    ]


def test_recorded_firing_off_the_schedule_ties_downstream_runs():
    fields = {"run_date": date(2027, 3, 2), "scheduled_for": parse_test_time("01:17")}
    runs = [build_run("fast", "01:17", "01:18", **fields)]
    config = build_external_config(DIAMOND + "    mail: {depends_on: {job: fast, per: run}}")
    forecaster = Forecaster(config, MemorySnapshot(parse_test_time("01:19"), runs))
    previous_entry, next_entry = find_adjacent_entries(forecaster, "mail")
    assert (previous_entry.firing, previous_entry.via_ref.run) == (fields["scheduled_for"], runs[0])
    assert format_test_time(next_entry.firing) == "02:00"


def test_exec_runs_match_firing_of_preceding_upstream_run():
    runs = [
        build_run("extract", "01:00", "01:10"),
        build_run("slow", "01:10", "02:20"),
        build_run("fast", "01:10", "01:11", "failed"),
        build_run("fast", "01:15", "01:16"),
        build_run("extract", "02:00", "02:10"),
        build_run("fast", "02:10", "02:11"),
        build_run("slow", "02:10"),
        build_run("join", "02:20", "02:21"),
    ]
    snapshot = MemorySnapshot(parse_test_time("02:30"), runs)
    forecaster = Forecaster(build_external_config(DIAMOND), snapshot)
    refs = list(map(forecaster.matcher.match_run, runs))
    assert [format_test_time(ref.firing) for ref in refs] == [
        *["01:00"] * 4,
        *["02:00"] * 3,
        "01:00",
    ]
    assert forecaster.find_attempts(refs[2]) == runs[2:4]


def test_exec_runs_match_simultaneous_firings_once_each():
    runs = [
        build_run("extract", "01:00", "01:05"),
        build_run("extract", "01:05", "01:10"),
        build_run("load", "01:11", "01:12"),
        build_run("load", "01:12", "01:13"),
    ]
    snapshot = MemorySnapshot(parse_test_time("01:30"), runs)
    matcher = Forecaster(build_external_config(REGIONS), snapshot).matcher
    assert {matcher.match_run(run).params["region"] for run in runs[2:]} == {"eu", "us"}


def test_trigger_any_is_blocked_only_when_every_upstream_has_failed():
    config = build_external_config("""
        a: {schedule: "0 1 * * *"}
        b: {schedule: "0 2 * * *"}
        report: {depends_on: [b, a], trigger: any}
    """)

    def format_report_entries(now, *runs):
        entries = run_forecast(config, now, "12:00", now=now, runs=runs, jobs=["report"], a=5, b=5)
        return format_entries(entries)

    failures = [
        build_run("a", "01:00", "01:05", "failed"),
        build_run("b", "02:00", "02:05", "failed"),
    ]
    assert format_report_entries("00:30") == ["report 01:05 via a"]
    assert format_report_entries("01:30", *failures) == ["report 02:05 via b"]
    assert format_report_entries("02:30", *failures) == [
        "report 02:05 via b, blocked, waiting on a b"
    ]


def test_trigger_any_follows_each_run_of_unrelated_upstreams():
    config = build_external_config("""
        a: {schedule: "0 1,3 * * *"}
        b: {schedule: "0 2,3 * * *"}
        report: {depends_on: [{job: a, per: run}, {job: b, per: run}], trigger: any}
    """)
    assert format_entries(run_forecast(config, jobs=["report"], a=10, b=5)) == [
        "report 01:10 via a",
        "report 02:05 via b",
        "report 03:05 via b",
    ]


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("depends_on: {job: a, per: run, run_date: -1}", "run_date"),
        ("depends_on: {job: a, per: run}, schedule: '0 1 * * *'", "schedule"),
    ],
)
def test_per_run_rejects_conflicting_key(settings, key):
    with pytest.raises(ConfigError, match=f"cannot be combined with `{key}`"):
        build_external_config(f"a: {{}}\nb: {{{settings}}}")
