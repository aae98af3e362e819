"""The forecast rules, with no recorded runs. 2 March 2027 is a Tuesday."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.schedule.forecast import forecast
from tests.support.configs import (
    build_external_config,
    build_runner_config,
    format_entries,
    run_forecast,
    to_utc_datetime,
)

NIGHTLY_CONFIG = build_external_config("""
    index: {depends_on: dump}
    dump: {schedule: 15 2 * * *}
""")


def build_durations(*durations):
    return [timedelta(minutes=duration) for duration in durations]


def test_entry_fields():
    bounds = to_utc_datetime("00:00"), to_utc_datetime("3 00:00")
    dump, index = forecast(NIGHTLY_CONFIG, *bounds, durations={"dump": build_durations(40, 10, 25)})
    assert (dump.job, dump.run_date, dump.via, dump.params) == ("dump", date(2027, 3, 2), None, {})
    assert (dump.expected_start, dump.expected_start.tzinfo) == (to_utc_datetime("02:15"), UTC)
    assert dump.expected_duration == timedelta(minutes=25)
    assert (index.expected_start, index.via, index.waiting_on) == (
        to_utc_datetime("02:40"),
        "dump",
        (),
    )
    assert index.expected_duration is None


class TestWindow:
    def test_start_is_exclusive_and_end_is_inclusive(self):
        assert format_entries(run_forecast(NIGHTLY_CONFIG, "02:15", "3 02:15", jobs=["dump"])) == [
            "dump 3 02:15"
        ]
        assert run_forecast(NIGHTLY_CONFIG, "02:15", "02:15") == []

    def test_bounds_accept_any_timezone(self):
        start = datetime(2027, 3, 2, 11, tzinfo=ZoneInfo("Asia/Tokyo"))
        assert format_entries(
            forecast(NIGHTLY_CONFIG, start, to_utc_datetime("02:15"), jobs=["dump"])
        ) == ["dump 02:15"]

    @pytest.mark.parametrize(
        ("start", "end", "reason"),
        [
            (datetime(2027, 3, 2), to_utc_datetime("12:00"), "start .* has no time zone"),
            (to_utc_datetime("12:00"), datetime(2027, 3, 3), "end .* has no time zone"),
            (
                to_utc_datetime("12:00"),
                to_utc_datetime("11:59"),
                "end .*11:59.* is before start .*12:00",
            ),
            (datetime.min.replace(tzinfo=UTC), to_utc_datetime("12:00"), "years"),
            (to_utc_datetime("12:00"), datetime.max.replace(tzinfo=UTC), "years"),
        ],
    )
    def test_invalid_bounds_are_rejected(self, start, end, reason):
        with pytest.raises(ValueError, match=reason):
            forecast(NIGHTLY_CONFIG, start, end)

    def test_negative_resolution_is_rejected(self):
        bounds = to_utc_datetime("00:00"), to_utc_datetime("12:00")
        with pytest.raises(ValueError, match=r"resolution \(-60 seconds\) is negative"):
            forecast(NIGHTLY_CONFIG, *bounds, resolution=timedelta(minutes=-1))

    @pytest.mark.parametrize("year", [1900, 1970, 8999])
    def test_distant_years_are_supported(self, year):
        start = datetime(year, 1, 1, tzinfo=UTC)
        assert [entry.job for entry in forecast(NIGHTLY_CONFIG, start, start + timedelta(1))] == [
            "dump",
            "index",
        ]

    def test_follower_after_end_is_included_with_its_upstream(self):
        entries = run_forecast(NIGHTLY_CONFIG, "02:00", "02:20", dump=25)
        assert format_entries(entries) == ["dump 02:15", "index 02:40 via dump"]

    def test_upstream_before_window_delays_follower(self):
        entries = run_forecast(NIGHTLY_CONFIG, "5 02:20", "5 03:00", dump=3 * 24 * 60 + 25)
        assert format_entries(entries) == ["index 5 02:40 via dump"]
        assert entries[0].run_date == date(2027, 3, 2)

    def test_unknown_and_duplicate_job_names_are_ignored(self):
        entries = run_forecast(NIGHTLY_CONFIG, jobs=["index", "other", "index"], dump=25)
        assert format_entries(entries) == ["index 02:40 via dump"]

    def test_resolution_keeps_one_firing_per_step(self):
        config = build_external_config("poll: {schedule: '* * * * *'}")
        start = to_utc_datetime("00:00")
        entries = forecast(config, start, start + timedelta(3650), resolution=timedelta(50))
        assert len(entries) == 74
        assert entries[1].expected_start == start + timedelta(50)


def test_disabled_manual_and_cyclic_jobs_have_no_entries():
    config = build_external_config("""
        a: {schedule: 0 1 * * *}
        off: {schedule: 0 1 * * *, enabled: false}
        off-follower: {depends_on: a, enabled: false}
        by-hand: {schedule: manual, depends_on: a}
        bare: {}
        selfish: {schedule: 0 1 * * *, depends_on: selfish}
        hen: {depends_on: [a, egg]}
        egg: {depends_on: hen}
    """)
    assert format_entries(run_forecast(config)) == ["a 01:00"]
    assert sorted(map(sorted, config.graph.cycles)) == [["egg", "hen"], ["selfish"]]


def test_firing_has_params_and_run_date_in_job_timezone():
    config = build_external_config("""
        load:
          timezone: Asia/Tokyo
          schedule:
            - {cron: 0 7 * * *, params: {to: eu}}
            - {cron: 0 7 * * *, params: {to: us}}
        after: {depends_on: load}
    """)
    entries = run_forecast(config)
    assert format_entries(entries) == ["load 22:00", "load 22:00", "after 22:00 via load"]
    assert [entry.params for entry in entries] == [{"to": "eu"}, {"to": "us"}, {}]
    assert {entry.run_date for entry in entries} == {date(2027, 3, 3)}


@pytest.mark.parametrize(
    ("history", "start"),
    [([], "02:15"), ([10, 20], "02:30"), ([5] * 5 + [15] * 5 + [99] * 20, "02:25")],
)
def test_expected_duration_is_median_of_ten_newest(history, start):
    entries = forecast(
        NIGHTLY_CONFIG,
        to_utc_datetime("00:00"),
        to_utc_datetime("12:00"),
        {"dump": build_durations(*history)},
    )
    assert format_entries(entries) == ["dump 02:15", f"index {start} via dump"]


class TestFollower:
    FAN_IN_CONFIG = build_external_config("""
        report: {depends_on: [b, a]}
        a: {schedule: 0 1 * * *}
        b: {schedule: 0 2 * * *}
    """)

    @pytest.mark.parametrize(
        ("upstream_minutes", "expected"),
        [(90, "02:30 via a"), (30, "02:10 via b"), (70, "02:10 via b")],
    )
    def test_starts_at_latest_upstream_finish_and_first_listed_wins_tie(
        self, upstream_minutes, expected
    ):
        assert (
            format_entries(run_forecast(self.FAN_IN_CONFIG, a=upstream_minutes, b=10))[-1]
            == f"report {expected}"
        )

    def test_runs_on_union_of_upstream_dates(self):
        config = build_external_config("""
            a: {schedule: 0 1 * * tue}
            b: {schedule: 0 2 * * thu}
            c: {depends_on: [a, b]}
        """)
        entries = run_forecast(config, "1 00:00", "8 00:00", jobs=["c"])
        assert format_entries(entries) == ["c 01:00 via a", "c 4 02:00 via b"]
        assert [entry.waiting_on for entry in entries] == [(), ()]

    def test_keeps_run_date_past_midnight(self):
        config = build_external_config(
            "a: {schedule: 30 23 * * *}\nb: {depends_on: a}\nc: {depends_on: b}"
        )
        entries = run_forecast(config, "00:00", "12:00", a=45, b=60)
        assert format_entries(entries) == ["b 00:15 via a", "c 01:15 via b"]
        assert {entry.run_date for entry in entries} == {date(2027, 3, 1)}

    def test_waits_for_last_run_per_params(self):
        config = build_external_config("""
            a:
              schedule:
                - {cron: "0 1,5 * * *", params: {n: 1}}
                - {cron: "0 2,3 * * *", params: {n: 2}}
            b: {depends_on: a}
        """)
        (entry,) = run_forecast(config, jobs=["b"], a=10)
        assert format_entries([entry]) == ["b 05:10 via a"]
        assert [
            to_utc_datetime(requirement.ref.firing).hour for requirement in entry.requirements
        ] == [3, 5]

    def test_on_failure_follower_is_conditional(self):
        config = build_external_config("""
            a: {schedule: 0 1 * * *}
            undo: {depends_on: {job: a, on: failure}}
            tell: {depends_on: undo}
            tidy: {depends_on: {job: a, on: done}}
        """)
        entries = {entry.job: entry for entry in run_forecast(config, a=10)}
        assert format_entries([entries["undo"], entries["tidy"]]) == [
            "undo 01:10 via a",
            "tidy 01:10 via a",
        ]
        assert {job for job, entry in entries.items() if entry.conditional} == {"undo", "tell"}


class TestScheduledWithDependencies:
    @pytest.mark.parametrize(
        ("duration", "expected"),
        [
            (5, ["b 01:10", "b 02:10"]),
            (10, ["b 01:10", "b 02:10"]),
            (25, ["b 01:25 via a", "b 02:25 via a"]),
        ],
    )
    def test_hourly_job_waits_for_hourly_upstream(self, duration, expected):
        config = build_runner_config(
            "a: {schedule: 0 * * * *}\nb: {schedule: 10 * * * *, depends_on: a}"
        )
        assert (
            format_entries(run_forecast(config, "01:00", "03:00", jobs=["b"], a=duration))
            == expected
        )

    def test_waits_for_first_upstream_firing_when_none_is_earlier(self):
        config = build_runner_config(
            "a: {schedule: '0 9,20 * * *'}\nb: {schedule: 0 3 * * *, depends_on: a}"
        )
        assert format_entries(run_forecast(config, jobs=["b"], a=5)) == ["b 09:05 via a"]
        assert run_forecast(config, "00:00", "09:01", jobs=["b"], a=5) == []


class TestUpstreamWithoutEntries:
    def test_upstream_with_no_firing_on_date_is_ignored(self):
        config = build_runner_config(
            "a: {schedule: 0 9 * * mon}\nb: {schedule: 0 3 * * *, depends_on: a}"
        )
        assert format_entries(run_forecast(config, "1 00:00", jobs=["b"])) == [
            "b 1 09:00 via a",
            "b 03:00",
        ]

    @pytest.mark.parametrize(
        "gate",
        ["{schedule: manual}", "{schedule: 0 9 * * *, enabled: false}", "{depends_on: gate}"],
    )
    def test_unscheduled_upstream_propagates_to_waiting_on(self, gate):
        config = build_external_config(f"""
            gate: {gate}
            a: {{schedule: 0 1 * * *}}
            b: {{depends_on: [gate, a]}}
            c: {{depends_on: b}}
            only-gate: {{depends_on: gate}}
        """)
        assert format_entries(run_forecast(config, a=10, b=10)) == [
            "a 01:00",
            "b 01:10 via a, waiting on gate",
            "c 01:20 via b, waiting on gate",
        ]


class TestEarlierDates:
    @pytest.mark.parametrize(("date_offset", "day"), [(-1, 5), (-2, 4)])
    def test_offset_counts_upstream_due_dates(self, date_offset, day):
        config = build_runner_config(f"""
            a: {{schedule: 0 20 * * mon-fri}}
            b: {{schedule: 0 3 * * mon, depends_on: {{job: a, run_date: {date_offset}}}}}
        """)
        (entry,) = run_forecast(config, "8 00:00", "13 00:00", jobs=["b"], a=4 * 24 * 60)
        assert format_entries([entry]) == [f"b {day + 4} 20:00 via a"]
        assert entry.via_ref.run_date == date(2027, 3, day)

    def test_earlier_run_in_loop_is_assumed_finished(self):
        config = build_external_config("""
            a: {schedule: 0 1 * * *, depends_on: {job: b, run_date: -1}}
            b: {depends_on: [a, {job: b, run_date: -1}]}
        """)
        assert config.graph.cycles == []
        assert format_entries(run_forecast(config, a=10, b=3000)) == ["a 01:00", "b 01:10 via a"]

    def test_first_run_has_no_earlier_dependency(self):
        config = build_runner_config("""
            a: {schedule: {every: 1d, start: 2027-03-02 20:00}}
            b: {schedule: 0 3 * * *, depends_on: {job: a, run_date: -1}}
        """)
        entries = run_forecast(config, "00:00", "3 12:00", jobs=["b"], a=480)
        assert format_entries(entries) == ["b 03:00", "b 3 04:00 via a"]

    def test_edge_triggers_runs_only_without_same_date_edge_or_loop(self):
        config = build_external_config("""
            a: {schedule: 0 20 * * *}
            weekly: {schedule: 0 9 * * mon}
            created: {depends_on: {job: a, run_date: -1}}
            not-created: {depends_on: [weekly, {job: a, run_date: -1}]}
            looped: {depends_on: {job: looped, run_date: -1}}
        """)
        entries = run_forecast(config, a=10)
        assert format_entries(entries) == ["a 20:00", "created 20:10 via a"]
        assert entries[1].run_date == date(2027, 3, 3)

    def test_entry_is_found_when_start_is_far_from_run_date(self):
        config = build_external_config("""
            monthly: {schedule: 0 1 1 * *}
            yearly: {schedule: 0 9 15 3 *}
            b: {depends_on: [{job: monthly, run_date: -1}, {job: yearly, run_date: -1}]}
        """)
        (entry,) = run_forecast(config, "15 08:00", "15 10:00", jobs=["b"])
        assert (format_entries([entry]), entry.run_date) == (
            ["b 15 09:00 via yearly"],
            date(2027, 4, 1),
        )


class TestSize:
    @pytest.mark.parametrize("schedule_option", ["", "schedule: 0 1 * * *,"])
    def test_chain_of_5000_jobs(self, schedule_option):
        job_lines = [
            f"j{n}: {{{schedule_option} depends_on: j{n - 1}}}" for n in range(4999, 0, -1)
        ]
        config = build_runner_config("\n".join([*job_lines, "j0: {schedule: 0 1 * * *}"]))
        durations = dict.fromkeys(config.jobs, (timedelta(seconds=1),))
        entries = forecast(config, to_utc_datetime("00:00"), to_utc_datetime("12:00"), durations)
        assert [entry.job for entry in entries] == [f"j{n}" for n in range(5000)]
        assert entries[-1].expected_start == to_utc_datetime("01:00") + timedelta(seconds=4999)

    def test_wide_window_with_few_entries(self):
        config = build_external_config("a: {schedule: {dates: 2500-01-01}}\nb: {depends_on: a}")
        entries = forecast(config, to_utc_datetime("00:00"), datetime(8000, 1, 1, tzinfo=UTC))
        assert [entry.run_date for entry in entries] == [date(2500, 1, 1)] * 2

    def test_only_selected_jobs_count_towards_limit(self):
        config = build_external_config("a: {schedule: '* * * * *'}\nb: {depends_on: a}")
        start = to_utc_datetime("00:00")
        assert len(forecast(config, start, start + timedelta(1000), jobs=["b"])) == 1001

    @pytest.mark.parametrize(
        ("upstream_cron", "other_job_options", "days"),
        [
            ("* * * * *", "schedule: manual", 1_000_000),
            ("* * * * *", "schedule: '* * * * *'", 2),
            ("0 0 * * *", "schedule: '* * * * *', depends_on: a", 2),
            ("0 0 * * *", "depends_on: a", 3000),
        ],
    )
    def test_more_than_a_million_entries_are_rejected(self, upstream_cron, other_job_options, days):
        lines = [
            f"a: {{schedule: '{upstream_cron}'}}",
            *(f"j{n}: {{{other_job_options}}}" for n in range(400)),
        ]
        start = to_utc_datetime("00:00")
        with pytest.raises(ValueError, match="limit of 1,000,000 entries"):
            forecast(build_external_config("\n".join(lines)), start, start + timedelta(days))
