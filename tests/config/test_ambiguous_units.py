import pytest

from pyscheduler.schedule.timeutils.durations import parse_duration
from tests.support.commands import run_cli, write_project


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("config", "suggestion"),
    [
        ("keep: 6M\njobs: {}", "186d"),
        ("keep: 1 M\njobs: {}", "31d"),
        ("tick_every: 1M\njobs: {}", "1mo"),
        ("jobs: {a: {command: x, schedule: {every: 3M}}}", "3mo"),
        ("jobs: {a: {command: x, schedule: {every: 1y6M}}}", "6mo"),
        ("jobs: {a: {command: x, schedule: {every: 1d, adjustments: {add: -1M}}}}", "31d"),
    ],
)
def test_bare_m_is_rejected_where_months_are_plausible(tmp_path, config, suggestion):
    (tmp_path / "scheduler.yaml").write_text(config)
    result = run_cli("validate")
    assert result.exit_code != 0
    assert "scheduler.yaml:1:" in result.output
    assert f"or {suggestion} for months" in result.output


@pytest.mark.parametrize("arguments", ["hold a --for 1M", "runs --from -3M", "forecast --to +1M"])
def test_bare_m_is_rejected_in_options(arguments):
    write_project("jobs: {a: {command: x}}")
    assert "is ambiguous" in run_cli(*arguments.split()).stderr


def test_bare_m_is_minutes_in_short_durations():
    job = (
        write_project("""
jobs:
  a: {command: x, schedule: "@daily", timeout: 5M, grace: 5M, jitter: 5M, deadline: 5M,
      retries: {count: 1, delay: 5M}}
""")
        .read_config()
        .jobs["a"]
    )
    assert {job.timeout, job.grace, job.jitter, job.deadline.seconds, job.retries.delay} == {300}


@pytest.mark.parametrize("text", ["90m", "1H30M", "90 MIN", "90 Minutes"])
def test_unambiguous_minutes_are_accepted(text):
    assert parse_duration(text) == 5400
