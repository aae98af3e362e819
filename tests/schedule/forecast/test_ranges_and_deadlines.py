"""Start ranges and deadlines of forecast entries."""

from datetime import timedelta
from math import hypot

import pytest
from hypothesis import given

from pyscheduler.schedule.forecast import forecast
from tests.support.configs import (
    build_external_config,
    build_run,
    format_test_time,
    load_config_text,
    parse_test_time,
    random_configs,
    run_forecast,
    time_windows,
    to_utc_datetime,
)

SAMPLE_MINUTES = [20, 30, 30, 30, 40]  # the range is 30 ± 16


def compute_start_ranges(jobs, **histories):
    durations = {
        job: [timedelta(minutes=minutes) for minutes in history]
        for job, history in histories.items()
    }
    entries = forecast(
        build_external_config(jobs), to_utc_datetime("00:00"), to_utc_datetime("23:00"), durations
    )
    return {
        entry.job: [
            (bound - to_utc_datetime("01:00")).total_seconds() / 60
            for bound in (entry.earliest_start, entry.latest_start)
        ]
        for entry in entries
    }


def test_half_widths_add_in_quadrature_and_fan_in_takes_latest():
    jobs = """
        a: {schedule: "0 1 * * *"}
        b: {depends_on: a}
        c: {depends_on: b}
        steady: {schedule: "0 1 * * *"}
        both: {depends_on: [a, steady]}
        timer: {schedule: "0 1 * * *", jitter: 30m}
    """
    assert compute_start_ranges(jobs, a=SAMPLE_MINUTES, b=SAMPLE_MINUTES, steady=[35] * 5) == {
        "a": [0, 0],
        "b": [14, 46],
        "c": pytest.approx([60 - hypot(16, 16), 60 + hypot(16, 16)]),
        "steady": [0, 0],
        "both": [35, 46],
        "timer": [0, 30],
    }


@given(random_configs(live=True), time_windows())
def test_expected_start_is_within_range(random_config, window):
    for entry in random_config.run_forecast(*window):
        assert entry.earliest_start <= entry.expected_start <= entry.latest_start


@pytest.mark.parametrize(
    ("deadline", "expected_time", "state"),
    [
        ('"06:00"', "3 06:00", "on_track"),
        ('"23:45"', "23:45", "will_miss"),
        ('"23:00"', "3 23:00", "on_track"),
        ("2h", "3 01:00", "will_miss"),
        ("3h", "3 02:00", "on_track"),
    ],
)
def test_deadline_counts_from_first_firing_of_chain(deadline, expected_time, state):
    config = build_external_config(f"""
        a: {{schedule: "0 23 * * *"}}
        b: {{schedule: "30 23 * * *"}}
        c: {{depends_on: [a, b], deadline: {deadline}}}
    """)
    *_, entry = run_forecast(config, a=120, c=30)
    assert (format_test_time(entry.deadline.timestamp()), entry.deadline_state) == (
        expected_time,
        state,
    )


def test_deadline_uses_wall_clock_across_dst_transition():
    job = "{schedule: '0 22 * * *', external: true, deadline: '06:00'}"
    config = load_config_text(f"timezone: America/New_York\njobs: {{a: {job}}}")
    deadlines = [
        entry.deadline.timestamp() for entry in run_forecast(config, "13 00:00", "15 00:00")
    ]
    assert deadlines == [parse_test_time("13 11:00"), parse_test_time("14 10:00")]


def test_blocked_entry_is_at_risk_while_rerun_can_meet_deadline():
    config = build_external_config(
        "a: {schedule: '0 1 * * *'}\nb: {depends_on: a, deadline: '04:00'}"
    )
    runs = [build_run("a", "01:00", "01:05", "failed")]
    states = [
        run_forecast(config, now, now, now=now, runs=runs, a=60, b=30)[0].deadline_state
        for now in ("02:29", "02:31", "04:01")
    ]
    assert states == ["at_risk", "will_miss", "breached"]
