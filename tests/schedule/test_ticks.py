import json
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.planning.tick_recommendation import recommend_tick
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.ticks import MONTH, PERIODS, Ticks, format_period, parse_period
from tests.support.commands import run_cli_json
from tests.support.configs import DAY, HOUR, MINUTE, build_external_config


def load_cases(name):
    lines = (Path(__file__).parents[1] / "cases" / f"{name}.jsonl").read_text().splitlines()
    return [pytest.param(case := json.loads(line), id=case["id"]) for line in lines]


def write_config_file(directory, jobs, **top_level_keys):
    jobs = {name: job | {"command": "true"} for name, job in jobs.items()}
    (directory / "c.yaml").write_text(json.dumps({**top_level_keys, "jobs": jobs}))
    return "-c", str(directory / "c.yaml")


@pytest.mark.parametrize("case", load_cases("ticks"))
def test_tick_case(case, tmp_path):
    config = write_config_file(tmp_path, {"a": case["job"]}, tick_every=case["tick_every"])
    report = run_cli_json("tick", *config, "--dry-run", "--now", case["at"])
    assert (report["due"], report["next"]) == (["a"] * case["runs"], {"a": case["next"]})


@pytest.mark.parametrize("case", load_cases("suggest"))
def test_suggest_case(case, tmp_path):
    report = run_cli_json(
        "suggest", *write_config_file(tmp_path, case["jobs"]), "--now", case["at"]
    )
    assert report["shortest_gap"] == case["shortest_gap"]
    assert report["exact_tick"] == case["exact_tick"]
    assert report["recommended"] == max(n for n in PERIODS if n <= case["shortest_gap"])


def test_recommendation_reports_shift_per_job():
    config = build_external_config('a: {schedule: "20 9 * * *"}\nb: {schedule: "20 21 * * *"}')
    recommendation = recommend_tick(config, 1.8e9)
    assert recommendation.recommended == 12 * HOUR
    shifts = [(shift.max_early_seconds, shift.max_late_seconds) for shift in recommendation.shifts]
    assert shifts == [(0, 160 * MINUTE)] * 2


def test_format_and_parse_period_round_trip():
    assert [parse_period(format_period(period)) for period in PERIODS] == list(PERIODS)


# One hour in each direction, half an hour in each direction, a skipped midnight and a skipped day.
TRANSITIONS = [
    ("America/New_York", "2027-03-14"),
    ("Europe/London", "2027-10-31"),
    ("Australia/Lord_Howe", "2027-04-04"),
    ("Australia/Lord_Howe", "2027-10-03"),
    ("America/Havana", "2027-03-14"),
    ("America/Havana", "2027-11-07"),
    ("Pacific/Apia", "2011-12-30"),
]


@settings(max_examples=100)
@given(
    st.sampled_from(TRANSITIONS),
    st.sampled_from([n for n in PERIODS if n >= 5 * MINUTE]),
    st.floats(0, 0.9),
    st.sampled_from(["*/7 * * * *", "30 1 * * *", "30 2 * * *", "0 0 * * *", "15,45 0-3 * * *"]),
    st.sampled_from([None, "debian"]),
)
def test_each_firing_belongs_to_exactly_one_tick(
    transition, period, offset_fraction, cron, dialect
):
    zone = ZoneInfo(transition[0])
    middle = datetime.fromisoformat(transition[1]).replace(tzinfo=zone).timestamp()
    ticks = Ticks(period, zone, int(period * offset_fraction) // MINUTE * MINUTE)
    exact_schedule = Schedule(Cron(cron, dialect=dialect) if dialect else cron, timezone=zone)
    tick_schedule = exact_schedule.with_ticks(ticks)
    radius_seconds = MONTH if period > DAY else 2 * DAY
    boundaries = [ticks.get_previous_boundary(middle - radius_seconds)]
    while boundaries[-1] < middle + radius_seconds:
        boundaries.append(ticks.get_next_boundary(boundaries[-1]))
    all_firings = []
    for (before, boundary), after in zip(pairwise(boundaries), boundaries[2:], strict=False):
        window = ticks.get_cutoff(before), ticks.get_cutoff(boundary)
        tick_firings = exact_schedule.between(*window).times
        assert all(before + boundary <= 2 * firing < boundary + after for firing in tick_firings)
        assert all(
            ticks.get_nearest_boundary(firing) == boundary
            for firing in tick_firings[:1] + tick_firings[-1:]
        )
        assert tick_schedule.between(*window).times == tick_firings[-1:]
        if tick_firings:
            assert tick_schedule.first_after(window[0]) == tick_firings[-1]
            assert tick_schedule.last_until(window[1]) == tick_firings[-1]
            assert (tick_schedule.last_until(tick_firings[-1] - 1) or 0) <= window[0]
        all_firings += tick_firings
    start, end = ticks.get_cutoff(boundaries[0]), ticks.get_cutoff(boundaries[-2])
    assert all_firings == exact_schedule.between(start, end).times


def test_daily_tick_keeps_wall_time_across_transition():
    ticks = Ticks(DAY, zone := ZoneInfo("Europe/London"), 6 * HOUR)
    boundary = ticks.get_nearest_boundary(datetime(2027, 10, 30, 5, tzinfo=zone).timestamp())
    assert ticks.get_next_boundary(boundary) - boundary == 25 * HOUR
    assert datetime.fromtimestamp(boundary, zone).hour == 6
