"""Matching of recorded runs to firings, run dates and attempt numbers."""

from datetime import date

import pytest
from hypothesis import given, settings

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from tests.support.configs import (
    build_external_config,
    build_run,
    format_test_time,
    parse_test_time,
    random_configs,
)


def match_runs(config, *runs):
    """Return `(firing, day of the month, attempt number)` for each of `runs`."""
    matcher = Forecaster(config, MemorySnapshot(parse_test_time("31 00:00"), runs)).matcher
    return [
        (
            ref.firing and format_test_time(ref.firing),
            ref.run_date.day,
            matcher.get_attempt_number(ref),
        )
        for ref in map(matcher.match_run, runs)
    ]


def build_instant_run(job, started, **fields):
    return build_run(job, started, started, **fields)


@pytest.mark.parametrize(
    ("options", "started", "firing"),
    [
        ("", "00:59:54", None),
        ("", "00:59:55", "01:00"),
        ("", "02:02:00", "01:00"),
        ("", "02:02:01", None),
        ("jitter: 30m, grace: 10m", "02:40:00", "01:00"),
        ("jitter: 30m, grace: 10m", "02:40:01", None),
    ],
)
def test_run_matches_latest_firing_in_match_window(options, started, firing):
    config = build_external_config(f"a: {{schedule: 0 1 * * *, {options}}}")
    assert match_runs(config, build_instant_run("a", started)) == [(firing, 2, 1)]


def test_run_takes_firing_date_across_midnight():
    config = build_external_config("late: {schedule: 50 23 * * *}\nearly: {schedule: 0 0 * * *}")
    runs = build_instant_run("late", "3 00:10"), build_instant_run("early", "23:59:57")
    assert match_runs(config, *runs) == [("23:50", 2, 1), ("3 00:00", 3, 1)]


def test_second_run_is_another_attempt_of_same_firing():
    config = build_external_config("a: {schedule: 0 * * * *}")
    runs = [build_instant_run("a", started) for started in ("01:00", "01:30", "01:59", "02:00")]
    expected = [("01:00", 2, 1), ("01:00", 2, 2), ("01:00", 2, 3), ("02:00", 2, 1)]
    assert match_runs(config, *runs) == expected
    assert match_runs(config, *reversed(runs)) == expected[::-1]


def test_recorded_firing_date_and_attempt_take_precedence():
    config = build_external_config("a: {schedule: 0 1 * * *}")
    run = build_instant_run(
        "a", "5 01:00", scheduled_for=parse_test_time("01:00"), run_date=date(2027, 3, 2), attempt=4
    )
    assert match_runs(config, run) == [("01:00", 2, 4)]
    forecaster = Forecaster(config, MemorySnapshot(parse_test_time("5 12:00"), [run]))
    assert (
        forecaster.find_entry(EntryRef("a", date(2027, 3, 2), parse_test_time("01:00"))).run == run
    )
    assert (
        forecaster.find_entry(EntryRef("a", date(2027, 3, 5), parse_test_time("5 01:00"))).run
        is None
    )


def test_simultaneous_firings_match_runs_in_order():
    config = build_external_config("""
        a:
          schedule: [{cron: 0 1 * * *, params: {n: 1}}, {cron: 0 1 * * *, params: {n: 2}}]
    """)
    runs = [build_instant_run("a", f"01:0{minute}") for minute in range(3)]
    forecaster = Forecaster(config, MemorySnapshot(parse_test_time("12:00"), runs))
    assert [forecaster.build_run_entry(run).params["n"] for run in runs] == [1, 2, 2]
    assert [attempt for _, _, attempt in match_runs(config, *runs)] == [1, 1, 2]


def test_job_missing_from_config_is_unscheduled():
    runs = build_instant_run("other", "01:00"), build_instant_run("other", "02:00")
    assert match_runs(build_external_config("a: {}"), *runs) == [(None, 2, 1), (None, 2, 1)]


class TestScheduledWithDependencies:
    def test_match_window_starts_at_upstream_finish(self):
        config = build_external_config(
            "a: {schedule: 0 1 * * *}\nb: {schedule: 0 2 * * *, depends_on: a}"
        )
        runs = (
            build_run("a", "01:00", "09:00"),
            build_instant_run("b", "09:30"),
            build_instant_run("b", "10:30"),
        )
        assert match_runs(config, *runs)[1:] == [("02:00", 2, 1), (None, 2, 1)]

    @pytest.mark.parametrize(
        ("upstream_cron", "edge"), [("0 * * * *", "a"), ("0 15 * * *", "{job: a, run_date: -1}")]
    )
    def test_unrequired_upstream_run_does_not_extend_match_window(self, upstream_cron, edge):
        config = build_external_config(
            f"a: {{schedule: {upstream_cron}}}\nb: {{schedule: 0 2 * * *, depends_on: {edge}}}"
        )
        assert match_runs(
            config, build_run("a", "15:00", "15:05"), build_instant_run("b", "15:10")
        )[1] == (None, 2, 1)


class TestFollower:
    CHAIN_CONFIG = build_external_config(
        "a: {schedule: 0 23 * * *}\nb: {depends_on: a}\nc: {depends_on: b}"
    )

    def test_takes_date_of_latest_upstream_run(self):
        runs = (
            build_run("a", "23:00", "3 01:00"),
            build_run("b", "3 01:00", "4 02:00"),
            build_instant_run("c", "4 02:00"),
        )
        assert [day for _, day, _ in match_runs(self.CHAIN_CONFIG, *runs)] == [2, 2, 2]

    def test_follows_finished_run_when_upstream_runs_overlap(self):
        runs = (
            build_run("a", "23:00", "3 23:30"),
            build_run("a", "3 23:00"),
            build_instant_run("b", "3 23:30"),
        )
        assert match_runs(self.CHAIN_CONFIG, *runs)[2] == (None, 2, 1)

    def test_second_run_on_date_is_another_attempt(self):
        runs = (
            build_instant_run("a", "23:00"),
            build_instant_run("b", "23:05"),
            build_instant_run("b", "3 08:00"),
        )
        assert match_runs(self.CHAIN_CONFIG, *runs)[1:] == [(None, 2, 1), (None, 2, 2)]

    def test_uses_latest_firing_when_upstream_has_no_runs(self):
        assert match_runs(self.CHAIN_CONFIG, build_instant_run("c", "3 02:00")) == [(None, 2, 1)]

    def test_old_hung_upstream_does_not_determine_run_date(self):
        config = build_external_config("""
            weekly: {schedule: 0 1 * * mon}
            a: {schedule: 0 1 * * *}
            b: {depends_on: [weekly, a]}
        """)
        runs = (
            build_run("weekly", "1 01:00"),
            build_instant_run("a", "4 01:00"),
            build_instant_run("b", "4 01:01"),
        )
        assert match_runs(config, *runs)[2] == (None, 4, 1)

    def test_earlier_date_edge_gives_next_due_date(self):
        config = build_external_config(
            "a: {schedule: 0 1 * * mon-fri}\nb: {depends_on: {job: a, run_date: -1}}"
        )
        assert match_runs(
            config, build_instant_run("a", "5 01:00"), build_instant_run("b", "5 01:01")
        )[1] == (None, 8, 1)

    def test_chain_of_2000_jobs(self):
        job_lines = [f"j{n}: {{depends_on: j{n - 1}}}" for n in range(1, 2000)]
        config = build_external_config("\n".join(["j0: {schedule: 0 23 * * *}", *job_lines]))
        runs = [build_instant_run(f"j{n}", "3 05:00") for n in range(1999, 0, -1)]
        assert match_runs(config, *runs, build_instant_run("j0", "23:00"))[0] == (None, 2, 1)


@settings(max_examples=60)
@given(random_configs(live=True))
def test_run_and_entry_lookups_are_consistent(random_config):
    forecaster, graph = random_config.build_forecaster(), random_config.config.graph
    for job_name in random_config.config.jobs.keys() - graph.unscheduled_jobs:
        refs = [
            forecaster.matcher.match_run(run)
            for run in random_config.snapshot.get_runs(job_name, 0, forecaster.now)
        ]
        # The search for a follower's runs assumes that their run dates ascend.
        dates = [ref.run_date for ref in refs]
        is_searchable = job_name in graph.triggering_edges and dates == sorted(dates)
        for ref in refs:
            run = ref.run
            if is_searchable or (ref.firing is not None and not run.run_date):
                entry = forecaster.find_entry(
                    EntryRef(job_name, ref.run_date, ref.firing, ref.params)
                )
                assert entry.run and entry.run.started >= run.started
                assert entry.run.run_date or forecaster.build_run_entry(entry.run) == entry
