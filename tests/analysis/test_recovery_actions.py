"""`miss_probability`, `slack` and `act_by`, through the commands."""

import pytest

from pyscheduler.formatting.labels import format_miss_probability
from pyscheduler.schedule.forecast.estimates.deadlines import compute_miss_probability
from tests.support.commands import run_cli_json, write_project
from tests.support.histories import FIRST_START, build_runs, format_run_rows, list_expected_samples
from tests.support.nightly_chain import build_daily_run_rows, build_now_option, build_run_row

CONFIG = """\
timezone: UTC
defaults: {external: true}
jobs:
  dump: {schedule: "0 1 * * *"}
  rates: {schedule: "0 2 * * *"}
  report: {depends_on: [dump, rates], deadline: "06:00"}
"""
HISTORY = [
    *build_daily_run_rows("dump", "01:00", "01:34"),
    *build_daily_run_rows("rates", "02:00", "02:05"),
    *build_daily_run_rows("report", "02:05", "02:20"),
]
RATES_SUCCESS = build_run_row("rates", "02:00", "02:05")
DUMP_FAILURE = build_run_row("dump", "01:00", "01:10", "failed")


@pytest.fixture(autouse=True)
def temporary_cwd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_first_problem(time_text):
    return run_cli_json("status", *build_now_option(time_text))["problems"][0]


def get_slack_minutes(*args):
    entries = run_cli_json("forecast", *build_now_option("00:30"), *args)
    return {entry["job"]: entry["slack"] / 60 for entry in entries if entry["slack"] is not None}


@pytest.mark.parametrize(
    ("margin", "half_width", "probability", "text"),
    [
        (0, 60, 0.5, "~50% risk"),
        (30, 60, 0.25, "~25% risk"),
        (-60, 60, 0.9, "~90% risk"),
        (1e9, 1e-3, 0.01, "<5% risk"),
        (-1e9, 1e-3, 0.99, ">95% risk"),
        (0, 0, 0.01, "<5% risk"),
        (-1, 0, 0.99, ">95% risk"),
    ],
)
def test_miss_probability(margin, half_width, probability, text):
    assert compute_miss_probability(margin, 0, half_width) == probability
    assert format_miss_probability(probability) == text


@pytest.mark.parametrize(
    ("deadline", "args", "state"),
    [("18m", (), "at_risk"), ("10m", (), "will_miss"), ("20m", ("--slip", "a=2m"), "will_miss")],
)
def test_unexplained_miss_within_range_is_at_risk_before_start(deadline, args, state):
    # The range is 30m ± 16m.
    rows = [
        f"a,2025-06-0{day} 01:00,2025-06-0{day} 01:{minutes},success"
        for day, minutes in enumerate([20, 30, 30, 30, 40], 5)
    ]
    write_project(
        f"jobs:\n  a: {{schedule: 0 1 * * *, external: true, deadline: {deadline}}}", *rows
    )
    [entry] = run_cli_json("forecast", *build_now_option("00:30"), *args)
    assert entry["deadline_state"] == state


def test_run_longer_than_all_samples_puts_deadline_at_risk():
    write_project(CONFIG, *HISTORY, RATES_SUCCESS, build_run_row("dump", "01:00"))
    assert get_first_problem("03:00")["act_by"] is None
    problem = get_first_problem("04:30")
    [deadline] = problem["deadlines"]
    assert (deadline["state"], deadline["miss_probability"]) == ("at_risk", 0.35)
    assert problem["act_by"] == "2025-06-10T05:11:00Z"
    assert problem["summary"].endswith("; rerun dump by 05:11 to make 06:00")


def test_calendar_pattern_is_named_as_cause():
    samples = list_expected_samples("sunday", FIRST_START, 23)
    report_samples = [(start + duration, 900) for start, duration in samples]
    config = CONFIG.replace("[dump, rates]", "dump").replace("06:00", "04:00")
    runs = build_runs("dump", samples) + build_runs("report", report_samples)
    write_project(config, *format_run_rows(runs))
    assert get_first_problem("2027-01-23 12:00")["summary"] == (
        "report will miss Sun 04:00: ends Sun 05:15, "
        "waiting on dump (starts Sun 01:00 and takes 4h on Sundays)"
    )


def test_advice_ends_when_act_by_passes():
    write_project(CONFIG, *HISTORY, RATES_SUCCESS, DUMP_FAILURE)
    before, after = get_first_problem("05:11"), get_first_problem("05:12")
    assert before["act_by"] == after["act_by"] == "2025-06-10T05:11:00Z"
    assert (before["severity"], "rerun dump" in before["summary"]) == ("critical", True)
    assert (after["deadlines"][0]["state"], "rerun" in after["summary"]) == ("will_miss", False)


def test_act_by_is_for_most_urgent_deadline():
    extra_job = '  audit: {depends_on: dump, deadline: "07:00"}\n'
    audit_history = build_daily_run_rows("audit", "01:34", "03:34")
    write_project(CONFIG + extra_job, *HISTORY, *audit_history, RATES_SUCCESS, DUMP_FAILURE)
    assert get_first_problem("03:00")["summary"].endswith("rerun dump by 04:26 to make 07:00")
    assert get_first_problem("04:30")["summary"].endswith("rerun dump by 05:11 to make 06:00")


def test_no_act_by_if_another_upstream_is_too_late():
    write_project(CONFIG.replace("0 2 *", "50 5 *"), *HISTORY, DUMP_FAILURE)
    assert get_first_problem("03:00")["act_by"] is None


def test_slack_of_each_branch():
    write_project(CONFIG + "  mail: {depends_on: report}\n", *HISTORY)
    assert get_slack_minutes() == {"dump": 251, "rates": 220, "report": 220}
    assert get_slack_minutes("--job", "dump") == {"dump": 251}
    assert get_slack_minutes("--slip", "rates=4h") == {"dump": -20, "rates": -20, "report": -20}


ANY_CONFIG = CONFIG.replace("[dump, rates]", "[dump, rates], trigger: any")


def test_only_first_upstream_has_slack_under_trigger_any():
    write_project(ANY_CONFIG, *HISTORY)
    assert get_slack_minutes() == {"report": 251}  # without `dump`, `rates` meets the deadline


def test_act_by_under_trigger_any_is_for_one_upstream():
    rates_failure = build_run_row("rates", "02:00", "02:01", "failed")
    write_project(ANY_CONFIG, *HISTORY, DUMP_FAILURE, rates_failure)
    problems = run_cli_json("status", *build_now_option("05:00"))["problems"]
    assert [problem["act_by"] for problem in problems if problem["act_by"]] == [
        "2025-06-10T05:40:00Z"
    ]


PER_RUN_CONFIG = """\
timezone: UTC
defaults: {external: true}
jobs:
  dump: {schedule: "0 1,13 * * *"}
  report: {depends_on: {job: dump, per: run}, deadline: 2h}
"""
PER_RUN_HISTORY = [
    row
    for hour in ("01", "13")
    for row in build_daily_run_rows("dump", f"{hour}:00", f"{hour}:34")
    + build_daily_run_rows("report", f"{hour}:34", f"{hour}:49")
]


def test_slack_and_act_by_of_per_run_chain_follow_each_firing():
    write_project(PER_RUN_CONFIG, *PER_RUN_HISTORY, DUMP_FAILURE)
    entries = run_cli_json("forecast", *build_now_option("00:30"))
    assert [entry["slack"] / 60 for entry in entries] == [71] * 4
    assert get_first_problem("01:30")["act_by"] == "2025-06-10T02:11:00Z"
