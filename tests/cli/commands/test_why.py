from datetime import date

import pytest

from pyscheduler.runner import actions
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.tables.job_definitions import insert_job_definitions
from pyscheduler.store.tables.runs import insert_run
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli, run_cli_in_terminal, run_cli_json, write_project
from tests.support.nightly_chain import (
    CHAIN_CONFIG,
    build_daily_run_rows,
    build_now_option,
    build_run_row,
    format_problems_at,
    insert_operator_event,
    parse_local_time,
    write_chain_project,
)


def get_answers(*args):
    """Return each answer of `pysched why` as `[summary, *reasons]`."""
    return [
        [
            answer["summary"],
            *(f"{reason['kind']}: {reason['text']}" for reason in answer["reasons"]),
        ]
        for answer in run_cli_json("why", *args)["answers"]
    ]


def test_follower_answer_names_upstream_root_cause_and_deadline():
    write_chain_project(build_run_row("dump", "01:00"))
    assert run_cli("why", "report", *build_now_option("03:00")).stdout.splitlines() == [
        "report started at Mon 02:10 and succeeded after 30m",
        "  It waited for index, which succeeded at Mon 02:10.",
        "  report met Mon 03:30: ended Mon 02:40.",
        "",
        "   UPSTREAM  STATE    START      END        SLACK  WAITS FOR",
        "*  dump      success  Mon 01:00  Mon 02:00   none",
        "*  index     success  Mon 02:00  Mon 02:10   none  dump",
        "",
        "report starts at ~03:22",
        "  It needs index to succeed; index starts at ~03:12, and should end at ~03:22.",
        "  The root cause: dump is overrunning: running 2h, usually 1h.",
        "  report will miss 03:30: ends 03:52, waiting on dump (running 2h, usually 1h).",
        "",
        "   UPSTREAM  STATE     START  END    SLACK  WAITS FOR",
        "*  dump      running   01:00  03:12   none",
        "*  index     expected  03:12  03:22   none  dump",
        "",
        "Times are in Europe/Berlin",
    ]
    screen, _ = run_cli_in_terminal(
        "why", "report", *build_now_option("03:00"), cols=50, until="Berlin"
    )
    assert "  report will miss 03:30: ends 03:52, waiting on" in screen


def test_blocked_job_answer_names_failure():
    write_chain_project(build_run_row("dump", "01:00", "01:05", "failed", 3))
    [blocked, _] = run_cli_json("why", "report", *build_now_option("01:30"))["answers"]
    assert (blocked["state"], blocked["run_date"]) == ("blocked", "2025-06-10")
    assert blocked["reasons"][1]["text"] == "The root cause: dump failed at 01:05, exit 3."


@pytest.mark.parametrize(
    ("clock", "summary", "reason"),
    [
        ("01:00", "started at 01:20 and succeeded", "retry: It is attempt 2."),
        ("01:40", "started at 01:20 and succeeded", "schedule: It was scheduled at 01:00"),
        ("15:00", "started at 15:00 and succeeded", "starter: It matches no firing"),
        ("2025-06-11", "missed its Wed 01:00 start", "starter: It is external"),
        ("2025-05-01", "has no record", "starter: None of its runs was recorded before 1 Jun"),
        ("22:00", "was not scheduled at Tue 22:00", "schedule: Its schedule: daily at 01:00."),
    ],
)
def test_at_selects_matching_run_or_firing(clock, summary, reason):
    runs = [
        build_run_row("dump", "01:00", "01:05", "failed"),
        build_run_row("dump", "01:20", "02:20"),
    ]
    write_chain_project(*runs, build_run_row("dump", "15:00", "15:30"))
    actual_answers = get_answers(
        "dump", "--at", build_now_option(clock)[1], *build_now_option("2025-06-12 12:00")
    )
    texts = [
        [line.replace("at Tue 0", "at 0").replace("Tue 15", "15") for line in a]
        for a in actual_answers
    ]
    assert any(
        summary in first and any(line.startswith(reason) for line in reasons)
        for first, *reasons in texts
    ), actual_answers


SCHEDULES = """\
timezone: America/New_York
defaults: {external: true}
calendars: {us: {holidays: US}}
jobs:
  timer: {schedule: {on_calendar: "02:00"}}
  debian: {schedule: {cron: "30 2 * * *", dialect: debian}}
  early: {schedule: "30 1 * * *"}
  bank: {schedule: "0 9 * * *", calendar: us}
  after-bank: {depends_on: bank}
  office: {schedule: {every: 1h, hours: 9-17, not_filters: [is_weekend]}}
  pay: {schedule: {cron: "0 9 6 * *", adjustments: [next_weekday]}}
  off: {schedule: "@daily", enabled: false}
  gate: {}
  hen: {depends_on: egg}
  egg: {depends_on: hen}
"""


@pytest.mark.parametrize(
    ("job", "when", "expected_message"),
    [
        ("timer", "03-14T02:00", "clock_change: The clocks go forward past 02:00, so it does not"),
        ("timer", "03-14", "clock_change: The clocks go forward past 02:00, so it does not"),
        ("debian", "03-14T02:30", "clock_change: The clocks go forward past 02:30, so it fires at"),
        ("debian", "03-14T03:00", "clock_change: The clocks go forward past 02:30, so it fires at"),
        ("early", "11-07T01:30-05:00", "clock_change: The clocks go back, so 01:30 occurs twice."),
        (
            "bank",
            "07-05",
            "calendar: The calendar excludes that day: it runs only on business days (us",
        ),
        ("after-bank", "07-05", "calendar: bank: The calendar excludes that day"),
        ("office", "03-05T20:00", "filter: A filter excludes 20:00: it runs only from 09:00"),
        ("office", "03-06T10:00", "filter: A filter excludes 10:00: it runs except on weekends"),
        ("pay", "03-06", "adjustment: Its 09:00 firing moves to 8 Mar 09:00"),
        ("pay", "03-09", "schedule: Its schedule: at 09:00 on the 6th"),
        ("off", "03-09", "config: It is disabled."),
        ("gate", "03-09", "config: It has no schedule"),
        ("hen", "03-09", "config: It is on a cycle of dependencies: egg and hen."),
    ],
)
def test_suppressed_or_moved_firing_is_explained(job, when, expected_message):
    write_project(SCHEDULES)
    [answer] = get_answers(job, "--at", f"2027-{when}", "--now", "2027-01-01")
    assert answer[-1].startswith(expected_message)


@pytest.mark.parametrize(
    ("zone", "start_time", "hint"),
    [
        ("UTC", "12:00:03", "match it in a zone at UTC-04:00, such as America/New_York"),
        ("UTC", "02:30:01", "match it in a zone at UTC+05:30, such as Asia/Kolkata"),
        ("Europe/London", "08:00:01", "miss the schedule in Europe/London, and match it in UTC"),
        ("UTC", "08:00:01", None),
        ("UTC", "08:17:00", None),
    ],
)
def test_constant_start_offset_suggests_timezone_mismatch(zone, start_time, hint):
    config = f"timezone: {zone}\njobs: {{a: {{external: true, schedule: '0 8 * * *'}}}}"
    write_project(config, *build_daily_run_rows("a", f"{start_time}Z", "13:00Z"))
    for args in ([], ["--at", "2025-06-09 08:00"]):
        [answer, *_] = get_answers("a", *args, *build_now_option("2025-06-09 20:00"))
        hints = [line for line in answer if line.startswith("zone: The time zone looks wrong")]
        assert [hint in line for line in hints] == ([True] if hint else [])


def test_held_firing_and_followers_name_hold():
    write_chain_project()
    insert_operator_event("hold", "dump", "00:30", note="disk swap")
    insert_operator_event("release", "dump", "04:00")
    assert get_answers("dump", "--at", "01:00", *build_now_option("05:00")) == [
        [
            "dump did not run at 01:00",
            "schedule: It was scheduled at 01:00: daily at 01:00.",
            "hold: It was held by ops from 00:30 to 04:00: disk swap",
        ]
    ]
    [skipped, _] = get_answers("report", *build_now_option("05:00"))
    assert skipped[0] == "report skipped its run for 2025-06-10"
    assert skipped[-2:] == [
        "hold: dump was held by ops from 00:30 to 04:00: disk swap",
        "deadline: report missed 03:30: ends 06:40 at best, after dump (held by ops until 04:00).",
    ]
    assert get_answers("dump", *build_now_option("00:45"))[-1] == [
        "dump starts at 01:00",
        "schedule: It is scheduled at 01:00: daily at 01:00.",
        "hold: It is held by ops from 00:30 until released: disk swap",
    ]


def test_held_follower_waits_and_puts_deadline_at_risk():
    write_chain_project(
        build_run_row("dump", "01:00", "02:00"), build_run_row("index", "03:10", "03:20")
    )
    insert_operator_event("hold", "index", "00:30")
    insert_operator_event("release", "index", "03:10")
    assert get_answers("index", *build_now_option("02:30"))[0][::2] == [
        "index is on hold, with its run for 2025-06-10 waiting",
        "hold: It is held by ops from 00:30 until released.",
    ]
    assert (
        get_answers("index", *build_now_option("03:30"))[0][-1]
        == "hold: It was held by ops from 00:30 to 03:10."
    )
    assert [format_problems_at(clock)[0] for clock in ("00:45", "03:00", "03:15")] == [
        "report may miss 03:30: blocked by index (held by ops); "
        "release index by 02:50 to make 03:30",
        "report will miss 03:30: ends 03:40 at best, blocked by index (held by ops)",
        "report will miss 03:30: ends 03:50, waiting on index (started late, at 03:10)",
    ]


def write_daemon_runs(config, *runs):
    """Write `config` and `runs` of job `a`, each as `(firing, start, finish, fields)`."""
    write_project(config)
    with open_for_writing(Workspace().store_path) as connection:
        insert_job_definitions(connection, [("a", parse_local_time("00:00"), "")])
        for firing, start, finish, fields in runs:
            firing_fields = {
                "run_date": date(2025, 6, 10),
                "scheduled_for": parse_local_time(firing),
                "attempt": 1,
            }
            fields = {"state": "success", "source": "daemon"} | firing_fields | fields
            insert_run(
                connection,
                Run(
                    "a",
                    started=parse_local_time(start),
                    finished=parse_local_time(finish),
                    **fields,
                ),
            )


def test_overlap():
    config = "jobs: {a: {command: x, schedule: '0 1,2 * * *'}}"
    write_daemon_runs(config, ("01:00", "01:00", "02:20", {}), ("02:00", "02:20", "02:30", {}))
    assert get_answers("a", "--at", "02:00", *build_now_option("02:10"))[0][::2] == [
        "a is queued: it could have started at 02:00",
        "overlap: It is queued behind its previous run (overlap: wait), "
        "which should end at ~02:17.",
    ]
    [queued] = get_answers("a", "--at", "02:00", *build_now_option("03:00"))
    assert queued[-1] == "overlap: It was queued until its previous run ended, at 02:20."


def test_retry_then_mark():
    config = "jobs: {a: {command: x, schedule: '0 1 * * *', retries: {count: 1, delay: 10m}}}"
    write_daemon_runs(config, ("01:00", "01:00", "01:05", {"state": "failed", "retry_delay": 600}))
    assert get_answers("a", *build_now_option("01:10"))[-1][::2] == [
        "a starts at 01:15",
        "retry: It is a retry of the run that failed at 01:05.",
    ]
    assert format_problems_at("01:10") == []
    workspace = Workspace()
    actions.mark(
        workspace.config,
        workspace.store_path,
        "a",
        "success",
        note="ok",
        now=parse_local_time("01:12"),
    )
    [summary, _, reason] = get_answers("a", *build_now_option("01:20"))[0]
    assert summary == "a was marked as a success at 01:12"
    assert reason.startswith("operator: It was marked by") and reason.endswith("at 01:12: ok")


def test_ticks_move_and_merge_firings():
    write_daemon_runs("tick_every: 15m\njobs: {a: {command: x, schedule: '1,4 1 * * *'}}")
    [moved], [merged] = (
        get_answers("a", "--at", when, *build_now_option("00:10")) for when in ("01:04", "01:01")
    )
    assert moved[::2] == ["a starts at 01:00", "tick: The nearest tick to that is at 01:00."]
    assert merged[-1].startswith("tick: Its 01:01 firing shares the 01:00 tick with a later one")


def test_unknown_job_suggests_closest_match():
    write_chain_project()
    assert "did you mean 'dump'?" in run_cli("why", "dunp").stderr


def test_unrecorded_run_has_no_deadline_status():
    write_project(CHAIN_CONFIG)
    answer = run_cli("why", "report", *build_now_option("04:00")).stdout.partition("report starts")[
        0
    ]
    assert "has no record" in answer and "03:30" not in answer


@pytest.mark.parametrize("command", [["why", "load"], ["validate"]])
def test_follower_of_frequent_job_is_described_as_daily(command):
    write_project(CHAIN_CONFIG + '  pull: {schedule: "@hourly"}\n  load: {depends_on: pull}\n')
    output = " ".join(run_cli(*command).output.split())
    assert output.count("runs once a day") >= 1 and "after the last run of 'pull'" in output
    assert "last run of 'dump'" not in output
