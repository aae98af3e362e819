import pytest

from tests.support.commands import (
    NIGHTLY_CONFIG,
    run_cli,
    run_cli_in_terminal,
    run_cli_json,
    run_cli_lines,
    write_project,
)

HISTORY = [
    "dump,2025-06-02 02:15,2025-06-02 02:40,success",
    "index,2025-06-02 02:40,2025-06-02 02:50,success",
]
FORECAST_ARGS = ("forecast", "--now", "2025-06-02 22:00")


def test_json_uses_utc_and_seconds():
    write_project(NIGHTLY_CONFIG, *HISTORY)
    dump, index, report = run_cli_json(*FORECAST_ARGS)
    assert index == {
        "job": "index",
        "run_date": "2025-06-03",
        "expected_start": "2025-06-03T00:40:00Z",
        "expected_duration": 600,
        "via": "dump",
        "queued_behind": None,
        "params": {},
        "waiting_on": [],
        "state": "expected",
        "earliest_start": "2025-06-03T00:40:00Z",
        "latest_start": "2025-06-03T00:40:00Z",
        "deadline": None,
        "deadline_state": None,
        "miss_probability": None,
        "slack": None,
    }
    assert (dump["via"], report["expected_duration"]) == (None, None)


def test_table_shows_zone_and_marks_estimates():
    extra_jobs = """\
  mail: {depends_on: report}
  post: {depends_on: mail}
  tidy: {depends_on: [{job: dump, on: failure}]}
  gate: {}
  ship: {depends_on: [dump, gate]}
  rates: {schedule: {cron: "0 9 * * *", params: {region: eu}}}
"""
    write_project(
        NIGHTLY_CONFIG + extra_jobs, *HISTORY, "mail,2025-06-02 03:00,2025-06-02 03:01,success"
    )
    title, _, _, *rows = run_cli_lines("forecast", "--now", "2025-06-02 22:00", "--from", "23:00")
    assert title == "8 starts from Mon 2 Jun 2025 23:00 to Tue 3 Jun 2025 23:00 (Europe/Berlin)"
    assert sorted(row.removeprefix("2025-06-03 ") for row in rows) == [
        "02:15 dump 25m",
        "09:00 rates - region=eu",
        "not before 02:50 mail 1m after report, which has no history",
        "not before 02:51 post - after mail; report has no history",
        "~02:40 index 10m after dump",
        "~02:40 ship - needs a manual run of gate; after dump",
        "~02:40 tidy - conditional: only if dump fails; after dump",
        "~02:50 report - after index",
    ]


def test_failure_blocks_followers_only_after_it_occurs():
    write_project(NIGHTLY_CONFIG, *HISTORY, "dump,2025-06-03 02:15,2025-06-03 02:20,failed")
    forecast_args = ("forecast", "--job", "index", "--to", "+1h", "--now")
    assert (
        run_cli_lines(*forecast_args, "2025-06-03 02:18")[-1]
        == "2025-06-03 ~02:40 index 10m after dump"
    )
    after = run_cli_lines(*forecast_args, "2025-06-03 02:30")
    assert after[1] == "and 1 scheduled earlier, still pending"
    assert after[-1] == "2025-06-03 ~02:20 index 10m blocked by dump"


@pytest.mark.parametrize(
    ("args", "jobs"),
    [
        (["--tag", "db"], ["dump", "index"]),
        (["--job", "report", "--job", "dump"], ["dump", "report"]),
        (["--job", "report", "--tag", "db"], []),
        (["--to", "tomorrow 02:00"], []),
        (["--job", "dump", "--to", "+2d"], ["dump", "dump"]),
    ],
)
def test_filters(args, jobs):
    write_project(NIGHTLY_CONFIG)
    assert [entry["job"] for entry in run_cli_json(*FORECAST_ARGS, *args)] == jobs


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--job", "dunp"], "unknown job 'dunp'; did you mean 'dump'?"),
        (["--tag", "dbs"], "unknown tag 'dbs'; did you mean 'db'?"),
        (["--from", "soon"], "'soon' is not a time"),
        (["--to", "18:30"], "--to is Mon 2 Jun 2025 18:30, which is before now"),
        (["-c", "other.yaml"], "other.yaml:1: cannot be read"),
    ],
)
def test_errors_go_to_stderr(args, expected_message):
    write_project(NIGHTLY_CONFIG)
    result = run_cli(*FORECAST_ARGS, *args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(expected_message)


def test_missing_config_suggests_init():
    assert "pysched init" in run_cli("forecast").stderr


def test_ambiguous_hour_shows_zone_abbreviation():
    write_project("timezone: Europe/London\njobs: {j: {command: x, schedule: {every: 1h}}}")
    rows = run_cli_lines("forecast", "--now", "2025-10-26 00:30", "--to", "+3h")[3:]
    assert [row[11:-4] for row in rows] == ["01:00 BST", "01:00 GMT", "02:00"]


def test_seconds_shown_for_sub_minute_schedule():
    write_project("jobs: {j: {command: x, schedule: {every: 90s}}}")
    rows = run_cli_lines(*FORECAST_ARGS, "--to", "+3m")[3:]
    assert [row.split()[1] for row in rows] == ["22:01:30", "22:03:00"]


def test_long_chain_does_not_overflow_stack():
    chain = "".join(f"  j{n + 1}: {{depends_on: j{n}}}\n" for n in range(1500))
    write_project(f"{NIGHTLY_CONFIG}  j0: {{depends_on: dump}}\n{chain}")
    assert "not before 02:15 j1500" in run_cli_lines(*FORECAST_ARGS, "--job", "j1500")[-1]


def test_terminal_output_has_day_headings_and_wrapped_notes():
    write_project(NIGHTLY_CONFIG.replace("report", "日本語"))
    screen, _ = run_cli_in_terminal(*FORECAST_ARGS, "--job", "日本語", cols=58, until="history")
    assert screen[3:7] == [
        "             START  JOB     DURATION  NOTES",
        "Tue 3 Jun 2025",
        "  not before 02:15  日本語         -  after index, which",
        "                                      has no history",
    ]
