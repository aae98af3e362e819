"""The forecast, corrected by recorded runs. 2 March 2027 is a Tuesday."""

from datetime import date

import pytest
from msgspec.structs import replace

from pyscheduler.schedule.forecast import MemorySnapshot
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.schedule.model.config import Config
from tests.support.configs import (
    HOUR,
    MINUTE,
    build_external_config,
    build_run,
    build_runner_config,
    format_entries,
    format_test_time,
    parse_test_time,
    run_forecast,
)

CHAIN_CONFIG = build_external_config("""
    a: {schedule: 0 1 * * *}
    b: {depends_on: a}
    c: {depends_on: b}
""")
YESTERDAY_RUNS = [
    build_run("a", "1 01:00", "1 02:00"),
    build_run("b", "1 02:00", "1 02:45"),
    build_run("c", "1 02:45", "1 02:50"),
]


B_FIRST_SEEN = [("b", parse_test_time("00:00"))]


def format_todays_forecast(config, now, *runs, earlier_runs=YESTERDAY_RUNS, **options):
    return format_entries(
        run_forecast(config, "00:00", "23:59", now=now, runs=[*earlier_runs, *runs], **options)
    )


def test_durations_use_only_successful_runs():
    failures = [build_run("a", f"1 0{hour}:00", f"1 0{hour}:01", "failed") for hour in (5, 6, 7)]
    assert format_todays_forecast(CHAIN_CONFIG, "00:30", *failures) == [
        "a 01:00",
        "b 02:00 via a",
        "c 02:45 via b",
    ]


def test_run_replaces_entry_and_followers_use_actual_finish():
    runs = build_run("a", "01:00", "01:10"), build_run("b", "01:10")
    assert format_todays_forecast(CHAIN_CONFIG, "01:20", *runs) == ["c 01:55 via b"]


@pytest.mark.parametrize(("now", "start"), [("01:30", "02:00"), ("03:00", "03:12")])
def test_running_upstream_never_finishes_in_the_past(now, start):
    assert format_todays_forecast(CHAIN_CONFIG, now, build_run("a", "01:00"), jobs=["b"]) == [
        f"b {start} via a"
    ]


def test_hung_upstream_keeps_followers_pending_for_days():
    entries = run_forecast(
        CHAIN_CONFIG,
        "6 05:00",
        "6 23:00",
        now="6 05:00",
        runs=[*YESTERDAY_RUNS, build_run("a", "01:00")],
    )
    delayed_entries = [entry for entry in entries if entry.run_date == date(2027, 3, 2)]
    assert format_entries(delayed_entries) == ["b 6 15:00 via a", "c 6 15:45 via b"]


def test_records_after_snapshot_time_are_ignored():
    later_runs = build_run("a", "01:00", "05:00", "failed"), build_run("b", "06:00", "06:01")
    assert format_todays_forecast(CHAIN_CONFIG, "01:30", *later_runs) == [
        "b 02:00 via a",
        "c 02:45 via b",
    ]


class TestOverdue:
    @pytest.mark.parametrize(
        ("now", "lines"),
        [
            ("01:01", ["a 01:00, due", "b 02:01 via a"]),
            ("01:02", ["a 01:00, late", "b 02:02 via a"]),
            ("02:01", ["a 01:00, late", "b 03:01 via a"]),
            ("02:02", ["a 01:00, missed", "b 02:00 via a, blocked, waiting on a"]),
        ],
    )
    def test_due_then_late_then_missed(self, now, lines):
        assert format_todays_forecast(CHAIN_CONFIG, now, jobs=["a", "b"]) == lines

    @pytest.mark.parametrize(
        ("now", "state"), [("01:39", "due"), ("01:40", "late"), ("02:40", "missed")]
    )
    def test_jitter_and_grace_postpone_late_and_missed(self, now, state):
        config = build_external_config("a: {schedule: 0 1 * * *, jitter: 30m, grace: 10m}")
        assert format_todays_forecast(config, now) == [f"a 01:00, {state}"]

    def test_grace_applies_to_start_not_duration(self):
        config = build_external_config("a: {schedule: 0 5 * * *, grace: 10m}")
        earlier_runs = [build_run("a", "1 05:00", "1 11:00")]
        assert format_todays_forecast(config, "05:09", earlier_runs=earlier_runs) == [
            "a 05:00, due"
        ]
        assert format_todays_forecast(config, "05:10", earlier_runs=earlier_runs) == [
            "a 05:00, late"
        ]
        forecaster = Forecaster(
            config,
            MemorySnapshot(parse_test_time("10:00"), [*earlier_runs, build_run("a", "05:00")]),
        )
        running_entry, next_entry = find_adjacent_entries(forecaster, "a")
        assert (running_entry.state, format_test_time(running_entry.finish)) == ("running", "11:00")
        assert format_entries([next_entry]) == ["a 3 05:00"]

    def test_next_firing_marks_previous_as_missed(self):
        config = build_external_config("a: {schedule: '*/15 * * * *'}")
        entries = run_forecast(
            config, "00:00", "00:45", now="00:33", runs=[build_run("a", "00:00", "00:01")]
        )
        assert format_entries(entries) == ["a 00:15, missed", "a 00:30, late", "a 00:45"]

    def test_follower_is_overdue_from_upstream_finish(self):
        run = build_run("a", "01:00", "04:00")
        assert format_todays_forecast(CHAIN_CONFIG, "04:10", run) == [
            "b 04:00 via a, late",
            "c 04:55 via b",
        ]
        assert (
            format_todays_forecast(CHAIN_CONFIG, "05:10", run)[1]
            == "c 04:45 via b, blocked, waiting on b"
        )

    def test_firing_before_first_recorded_run_is_assumed(self):
        runs = [build_run("a", "3 01:00", "3 01:10")]
        entries = run_forecast(
            CHAIN_CONFIG, "00:00", "4 12:00", now="4 12:00", runs=runs, jobs=["a"]
        )
        assert format_entries(entries) == ["a 01:00, assumed", "a 4 01:00, missed"]

    def test_job_without_runs_is_assumed_and_does_not_block(self):
        assert format_todays_forecast(CHAIN_CONFIG, "12:00", earlier_runs=[], jobs=["a", "b"]) == [
            "a 01:00, assumed",
            "b 01:00 via a, assumed",
        ]
        forecaster = Forecaster(CHAIN_CONFIG, MemorySnapshot(parse_test_time("12:00")))
        assert forecaster.get_monitoring_start(CHAIN_CONFIG.jobs["a"]) is None

    def test_managed_job_unseen_by_runner_is_assumed(self):
        config = build_external_config("a: {schedule: 0 1 * * *, external: false, command: x}")
        assert format_todays_forecast(config, "12:00") == ["a 01:00, assumed"]

    def test_runs_in_wrong_timezone_leave_firings_unmatched(self):
        config = build_external_config("a: {schedule: 0 8 * * *}")
        runs = [build_run("a", f"{day} 12:00", f"{day} 12:05") for day in (1, 2, 3)]
        entries = run_forecast(config, "00:00", "4 12:00", now="3 13:00", runs=runs)
        assert format_entries(entries) == ["a 08:00, missed", "a 3 08:00, missed", "a 4 08:00"]
        forecaster = Forecaster(config, MemorySnapshot(parse_test_time("3 13:00"), runs))
        assert [forecaster.build_run_entry(run).firing for run in runs] == [None] * 3


class TestWindowFromNow:
    def test_includes_late_entry_and_followers(self):
        entries = run_forecast(CHAIN_CONFIG, "01:30", "01:40", now="01:30", runs=YESTERDAY_RUNS)
        assert format_entries(entries) == ["a 01:00, late", "b 02:30 via a", "c 03:15 via b"]

    def test_includes_all_simultaneous_late_firings(self):
        config = build_external_config("""
            a:
              schedule: [{cron: 0 1 * * *, params: {n: 1}}, {cron: 0 1 * * *, params: {n: 2}}]
        """)
        entries = run_forecast(config, "01:30", "01:40", now="01:30", runs=YESTERDAY_RUNS)
        assert [(entry.state, entry.params["n"]) for entry in entries] == [("late", 1), ("late", 2)]

    def test_includes_only_latest_blocked_entry(self):
        entries = run_forecast(
            CHAIN_CONFIG, "4 12:00", "4 13:00", now="4 12:00", runs=YESTERDAY_RUNS, jobs=["a", "b"]
        )
        assert format_entries(entries) == ["b 4 02:00 via a, blocked, waiting on a"]

    def test_includes_late_follower_of_old_run_date(self):
        runs = [
            *YESTERDAY_RUNS,
            build_run("a", "01:00", "5 12:00"),
            build_run("a", "5 01:00", "5 02:00"),
        ]
        entries = run_forecast(
            CHAIN_CONFIG, "5 12:10", "5 12:20", now="5 12:10", runs=runs, jobs=["b"]
        )
        assert [(entry.run_date.day, entry.state) for entry in entries] == [(2, "late")]

    def test_window_after_now_excludes_overdue_entries(self):
        assert run_forecast(CHAIN_CONFIG, "01:31", "01:40", now="01:30", runs=YESTERDAY_RUNS) == []


class TestOutcomes:
    CONDITIONS_CONFIG = build_external_config("""
        a: {schedule: 0 1 * * *}
        next: {depends_on: a}
        undo: {depends_on: {job: a, on: failure}}
        tidy: {depends_on: {job: a, on: done}}
    """)

    def get_follower_states(self, config, now, *runs):
        entries = run_forecast(config, "00:00", "23:59", now=now, runs=[*YESTERDAY_RUNS, *runs])
        return {entry.job: entry.state for entry in entries if entry.job != "a"}

    @pytest.mark.parametrize(
        ("state", "expected"),
        [
            ("success", {"next": "assumed", "tidy": "assumed"}),
            ("skipped", {}),
            *[
                (state, {"next": "blocked", "undo": "assumed", "tidy": "assumed"})
                for state in ("failed", "timeout", "killed", "lost")
            ],
        ],
    )
    def test_on_condition_applies_to_finished_upstream(self, state, expected):
        run = build_run("a", "01:00", "01:10", state)
        assert self.get_follower_states(self.CONDITIONS_CONFIG, "12:00", run) == expected

    def test_missed_upstream_satisfies_neither_failure_nor_done(self):
        assert self.get_follower_states(self.CONDITIONS_CONFIG, "12:00") == {
            "next": "blocked",
            "tidy": "blocked",
        }

    def test_retried_failure_does_not_trigger_on_failure(self):
        runs = build_run("a", "01:00", "01:10", "failed"), build_run("a", "01:15", "01:20")
        assert "undo" not in self.get_follower_states(self.CONDITIONS_CONFIG, "12:00", *runs)

    def test_first_failure_of_date_releases_immediately(self):
        config = build_external_config(
            "a: {schedule: 0 * * * *}\nb: {depends_on: {job: a, on: failure}}"
        )
        runs = [build_run("a", f"0{hour}:00", f"0{hour}:10", "failed") for hour in (3, 4)]
        (entry,) = run_forecast(config, "00:00", "23:00", now="04:11", runs=runs, jobs=["b"])
        assert (format_entries([entry]), entry.conditional) == (["b 03:10 via a, assumed"], False)

    def test_on_failure_entry_remains_while_other_params_can_fail(self):
        config = build_external_config("""
            a:
              schedule: [{cron: 0 1 * * *, params: {n: 1}}, {cron: 0 9 * * *, params: {n: 2}}]
            undo: {depends_on: {job: a, on: failure}}
        """)
        assert self.get_follower_states(config, "05:00", build_run("a", "01:00", "01:10")) == {
            "undo": "expected"
        }

    def test_blocked_entries_name_the_root_cause(self):
        run = build_run("a", "01:00", "01:10", "failed")
        assert format_todays_forecast(CHAIN_CONFIG, "12:00", run) == [
            "b 01:10 via a, blocked, waiting on a",
            "c 01:55 via b, blocked, waiting on a",
        ]


class TestManualRuns:
    FAILED_RUN = build_run("a", "01:00", "01:10", "failed")

    @pytest.mark.parametrize("hour", ["01", "09"])
    def test_successful_rerun_unblocks_follower(self, hour):
        rerun = build_run("a", f"{hour}:20", f"{hour}:30")
        lines = format_todays_forecast(
            CHAIN_CONFIG, f"{hour}:31", self.FAILED_RUN, rerun, jobs=["b"]
        )
        assert lines == [f"b {hour}:30 via a, due"]

    def test_rerun_between_same_date_firings_unblocks_follower(self):
        config = build_external_config(
            "a: {schedule: '0 1,13 * * *'}\n"
            "b: {schedule: 0 2 * * *, depends_on: a, external: no, command: x}"
        )
        runs = self.FAILED_RUN, build_run("a", "09:20", "09:30")
        lines = format_todays_forecast(config, "09:31", *runs, jobs=["b"], first_seen=B_FIRST_SEEN)
        assert lines == ["b 09:30 via a, due"]

    def test_failed_run_after_success_is_ignored(self):
        runs = build_run("a", "01:00", "01:10"), build_run("a", "09:00", "09:01", "failed")
        assert format_todays_forecast(CHAIN_CONFIG, "09:30", *runs, jobs=["b"]) == [
            "b 01:10 via a, missed"
        ]

    def test_run_before_firing_does_not_replace_entry(self):
        lines = format_todays_forecast(
            CHAIN_CONFIG, "00:30", build_run("a", "00:10", "00:20"), a=60, jobs=["a", "b"]
        )
        assert lines == ["a 01:00", "b 02:00 via a"]

    def test_manual_upstream_run_releases_and_triggers_followers(self):
        config = build_external_config("""
            gate: {schedule: manual}
            b: {schedule: 0 2 * * *, depends_on: gate, external: false, command: x}
            c: {depends_on: gate}
        """)
        lines = format_todays_forecast(config, "08:00", first_seen=B_FIRST_SEEN)
        assert lines == ["b 02:00, blocked, waiting on gate"]
        lines = format_todays_forecast(
            config, "09:06", build_run("gate", "09:00", "09:05"), first_seen=B_FIRST_SEEN
        )
        assert lines == ["b 09:05 via gate, due", "c 09:05 via gate, due"]


class TestEarlierDates:
    LOOP_CONFIG = build_external_config(
        "a: {schedule: 0 1 * * *, depends_on: {job: a, run_date: -1}}"
    )

    def test_unfinished_run_delays_next_run_in_loop(self):
        config = build_runner_config("a: {schedule: 0 1 * * *, depends_on: {job: a, run_date: -1}}")
        (entry,) = run_forecast(
            config, "3 00:00", "3 23:00", now="3 02:00", runs=[build_run("a", "01:00")]
        )
        assert entry.via == "a"
        assert entry.start == pytest.approx(
            parse_test_time("01:00") + 27.5 * HOUR, abs=MINUTE, rel=0
        )

    def test_external_job_is_expected_despite_failed_upstream(self):
        runs = [build_run("a", "01:00", "01:10", "failed")]
        entries = run_forecast(self.LOOP_CONFIG, "3 00:00", "4 00:00", now="12:00", runs=runs)
        assert format_entries(entries) == ["a 3 01:00"]

    def test_failure_blocks_all_later_runs_in_loop(self):
        runs = [build_run("a", "01:00", "01:10", "failed")]
        managed_job = replace(self.LOOP_CONFIG.jobs["a"], external=False)
        config = Config({"a": managed_job})
        entries = run_forecast(config, "3 00:00", "5 00:00", now="12:00", runs=runs)
        assert format_entries(entries) == [
            "a 3 01:00, blocked, waiting on a",
            "a 4 01:00, blocked, waiting on a",
        ]

    def test_skipped_runs_are_not_counted(self):
        config = build_runner_config("""
            a: {schedule: 0 1 * * *}
            b: {schedule: 0 9 * * *, depends_on: {job: a, run_date: -1}}
        """)
        runs = [*YESTERDAY_RUNS, build_run("a", "01:00", "01:00", "skipped")]
        (entry,) = run_forecast(config, "3 00:00", "3 12:00", now="12:00", runs=runs, jobs=["b"])
        assert (entry.state, entry.requirements[0].ref.run_date) == ("expected", date(2027, 3, 1))
