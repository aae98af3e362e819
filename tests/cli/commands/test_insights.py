"""`stats`, `logs --diff`, the upstreams of `why`, and `windows`."""

from pathlib import Path

import pytest

from tests.support.commands import run_cli, run_cli_json, run_cli_lines
from tests.support.insights import CONFIG, NOW_OPTION, build_insights_fixture


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return build_insights_fixture(Path())


def test_stats_projects_the_first_missed_deadline():
    report = run_cli_json("stats", "dump", *NOW_OPTION)
    assert (report["runs"], report["success_rate"]) == (61, 1)
    assert (report["p50"], report["p95"]) == (47.75 * 60, 74.75 * 60)
    assert report["trend"]["seconds_per_day"] == 60
    assert report["projected_breach"] == "2026-11-02"  # 90m45s on that day
    assert run_cli_lines("stats", "dump", *NOW_OPTION)[-1] == (
        "At this rate report first misses its 03:00 deadline on Mon 2 Nov."
    )


def test_stats_without_a_job_lists_only_the_slowing_jobs():
    assert run_cli_lines("stats", *NOW_OPTION)[1:] == [
        "dump 18m 1h18m 7m a week Mon 2 Nov (report)"
    ]
    assert run_cli_json("stats", *NOW_OPTION) == [run_cli_json("stats", "dump", *NOW_OPTION)]


def test_job_that_stopped_running_has_no_trend():
    assert run_cli_json("stats", "dump", "--now", "2027-01-01")["trend"] is None


def test_stats_uses_only_the_runs_between_from_and_now():
    report = run_cli_json("stats", "export", "--from", "2026-10-18", "--now", "2026-10-20T04:02")
    assert (report["runs"], report["failures"], report["success_rate"]) == (3, 1, 0.5)
    report = run_cli_json("stats", "export", "--now", "2026-01-01")
    assert (report["runs"], report["success_rate"], report["p50"]) == (0, None, None)


def test_log_diff_prints_differences_from_the_last_success():
    assert run_cli("logs", "export", "--diff").stdout.splitlines() == [
        "--- export, started Sun 18 Oct 2026 04:00:00 (UTC): success",
        "+++ export, started Tue 20 Oct 2026 04:00:00 (UTC): failed",
        "@@ line 6 @@",
        " 2026-10-20 04:00:05 step f",
        " 2026-10-20 04:00:06 step g",
        " 2026-10-20 04:00:07 step h",
        "+2026-10-20 04:00:08 lock wait [bold]",
        "+2026-10-20 04:00:09 ERROR deadlock",
        "-2026-10-18 04:00:08 commit",
        "-2026-10-18 04:00:09 done",
    ]
    assert run_cli_json("logs", "export", "--diff")["first_new_line"] == 9
    assert run_cli_json("logs", "export", "--diff", "--at", "2026-10-18T04:00")["hunks"] == []


def list_upstream_slacks(answer):
    return [(item["job"], item["critical"], item["slack"]) for item in answer["upstreams"]]


def test_why_gives_the_slack_of_every_parent():
    last_run, _ = run_cli_json("why", "report", *NOW_OPTION)["answers"]
    assert list_upstream_slacks(last_run) == [("prices", False, 117.75 * 60), ("dump", True, 0)]
    assert last_run["upstreams"][1]["deadline_slack"] == 12.25 * 60


def test_failed_upstream_has_no_slack(project):
    project.insert_run("prices", "21 00:00", 1, "failed")
    answer = run_cli_json("why", "report", "--now", "2026-10-21T00:30")["answers"][-1]
    assert answer["state"] == "blocked"
    assert list_upstream_slacks(answer)[0] == ("prices", True, 0)


def test_only_the_first_upstream_decides_under_trigger_any(project):
    project.write_config(CONFIG.replace("deadline:", "trigger: any, deadline:"))
    answer = run_cli_json("why", "report", *NOW_OPTION)["answers"][-1]
    assert [item["job"] for item in answer["upstreams"] if item["critical"]] == ["prices"]


def list_windows(*arguments):
    windows = run_cli_json("windows", *arguments, *NOW_OPTION)
    return [(item["start"][8:16], item["end"][8:16], item["conflicts"]) for item in windows]


def test_windows_are_the_whole_gaps_between_ranges():
    assert list_windows("--length", "2h", "--tag", "db") == [
        ("20T12:45", "20T18:00", []),
        ("20T18:45", "21T00:00", []),
        ("21T02:18", "21T06:00", []),
        ("21T06:45", "21T12:00", []),
    ]


def test_windows_fall_back_to_the_minimum_conflicts():
    assert list_windows("--length", "8h", "--tag", "db")[0] == ("20T12:00", "21T01:00", ["vacuum"])


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("stats dumb", "did you mean 'dump'?"),
        ("stats dump --from +1d", "in the future"),
        ("logs export --diff -f", "mutually exclusive"),
        ("logs export --json", "requires --diff"),
        ("logs export --diff --at 2026-10-17T04:00", "no success with a log before Sat 17 Oct"),
        ("windows", "--length"),
        ("windows --length 0s", "--length"),
        ("windows --length soon", "'soon'"),
        ("windows --length 2d", "pass a later --to"),
        ("windows --length 2h --to +90d", "over 31d away"),
        ("windows --length 2h --tag dbs", "did you mean 'db'?"),
        ("windows --length 2h --tag db --job export", "no job of --job has the tag db"),
    ],
)
def test_invalid_input_is_an_error(arguments, expected):
    result = run_cli(*arguments.split())
    assert result.exit_code == 2
    assert expected in result.stderr
