import json

import pytest

from tests.support.commands import (
    NIGHTLY_CONFIG,
    run_cli,
    run_cli_json,
    run_cli_lines,
    write_project,
)

VALIDATE_ARGS = ("validate", "--now", "2025-12-30 12:00")


def write_jobs(*lines):
    write_project(NIGHTLY_CONFIG + "".join(f"  {line}\n" for line in lines))


def test_jobs_are_described_with_next_firings():
    write_jobs(
        "tokyo: {schedule: '0 8 * * *', timezone: Asia/Tokyo, enabled: false}",
        "tidy: {depends_on: [{job: dump, on: failure}, {job: tidy, run_date: -1}]}",
        "gate: {}",
    )
    assert run_cli_lines(*VALIDATE_ARGS) == [
        "JOB WHEN (Europe/Berlin)",
        "dump daily at 02:15",
        "next Wed 31 Dec 02:15; Thu 1 Jan 2026 02:15; Fri 2 Jan 2026 02:15",
        "index after dump",
        "report after index",
        "tokyo disabled: daily at 08:00 (Asia/Tokyo)",
        "tidy after dump fails and the previous tidy",
        "gate manual only",
        "",
        "scheduler.yaml is valid (6 jobs).",
    ]
    result = run_cli_json(*VALIDATE_ARGS)
    assert (result["valid"], result["jobs"][0]["next"][0]) == (True, "2025-12-31T01:15:00Z")


def test_every_config_error_is_listed():
    write_jobs("a: {schedule: '61 * * * *'}", "b: {depends_on: dunp}")
    result = run_cli(*VALIDATE_ARGS)
    assert (result.exit_code, result.stdout) == (2, "")
    locations = ["scheduler.yaml:7", "scheduler.yaml:8"]
    assert [line.split(": ")[0] for line in result.stderr.splitlines()] == locations
    result = run_cli(*VALIDATE_ARGS, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["valid"]) == (2, False)
    assert [issue["where"] for issue in report["mistakes"]] == locations


@pytest.mark.parametrize(
    ("jobs", "expected_message"),
    [
        (["a: {depends_on: a}"], "scheduler.yaml:7: cycle: a -> a:"),
        (["a: {depends_on: [dump, b]}", "b: {depends_on: c}", "c: {depends_on: a}"], "a -> b -> c"),
        (["a: {depends_on: b}", "b: {depends_on: [c, a]}", "c: {depends_on: b}"], "c -> b (and a)"),
    ],
)
def test_cycle_is_reported(jobs, expected_message):
    write_jobs(*jobs)
    result = run_cli(*VALIDATE_ARGS)
    assert (result.exit_code, expected_message in result.stderr) == (1, True)
    [cycle] = run_cli_json(*VALIDATE_ARGS)["cycles"]
    assert sorted(cycle["jobs"]) == [job[0] for job in jobs]


@pytest.mark.parametrize(
    ("jobs", "expected_message"),
    [
        (["a: {schedule: '0 0 30 2 *'}"], "can never fire"),
        (["a: {schedule: {dates: ['2025-01-01 09:00']}}"], "its last date was 2025-01-01"),
        (
            [
                "b: {schedule: '0 23 * * *'}",
                "a: {schedule: '0 6 * * *', depends_on: b, external: false, command: x}",
            ],
            "waits 17h",
        ),
        (
            [
                "b: {schedule: '0 23 1 7 *'}",
                "a: {schedule: '@hourly', depends_on: b, external: false, command: x}",
            ],
            "2026-07-01",
        ),
        (["b: {schedule: '0 18 * * *'}", "a: {schedule: '0 6 * * *', depends_on: b}"], None),
        (["a: {schedule: '0 0 * * *', depends_on: [{job: dump, run_date: -1}]}"], None),
    ],
)
def test_warnings_exit_0(jobs, expected_message):
    write_jobs(*jobs)
    result = run_cli(*VALIDATE_ARGS)
    assert result.exit_code == 0
    assert expected_message in result.stderr if expected_message else not result.stderr
    assert [warning["jobs"] for warning in run_cli_json(*VALIDATE_ARGS)["warnings"]] == (
        [["a"]] if expected_message else []
    )
