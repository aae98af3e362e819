"""Example cases, run from the config file through to the forecast."""

import json
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from pyscheduler.config import load_config
from pyscheduler.schedule.forecast import forecast

CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "cases" / "firings.jsonl").read_text().splitlines()
]


def forecast_job_entries(job, start, end, directory):
    path = directory / "scheduler.yaml"
    path.write_text(yaml.safe_dump({"jobs": {"job": {"command": "true", **job}}}, sort_keys=False))
    return forecast(load_config(path), datetime.fromisoformat(start), datetime.fromisoformat(end))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_firing_case(case, tmp_path):
    entries = forecast_job_entries(case["job"], case["start"], case["end"], tmp_path)
    expected = list(map(datetime.fromisoformat, case["firings"]))
    assert [entry.expected_start for entry in entries] == expected
    assert [entry.params for entry in entries] == case.get("params", [{}] * len(expected))


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "end", "expected"),
    [
        (
            {"cron": "0 2 * * *", "dialect": "debian"},
            "America/New_York",
            "03-13T05",
            "03-16T04",
            ["03-13 07:00", "03-14 07:00", "03-15 06:00"],
        ),
        (
            {"on_calendar": "02:00"},
            "America/New_York",
            "03-13T05",
            "03-16T04",
            ["03-13 07:00", "03-15 06:00"],
        ),
        ("30 1 * * *", "Europe/London", "10-30T23", "11-01T00", ["10-31 00:30"]),
        (
            "0 20 * * *",
            "Europe/Paris",
            "10-30T22",
            "11-02T22",
            ["10-31 19:00", "11-01 19:00", "11-02 19:00"],
        ),
        ("30 7 * * 4", "UTC", "03-01T00", "03-08T00", ["03-04 07:30"]),
        ("0 2 * * 7", "UTC", "03-01T00", "03-08T00", ["03-07 02:00"]),
        (
            "0 0 13 * 5",
            "UTC",
            "03-01T00",
            "04-01T00",
            [f"03-{day:02} 00:00" for day in (5, 12, 13, 19, 26)],
        ),
    ],
)
def test_known_bugs_of_other_schedulers_are_absent(schedule, zone, start, end, expected, tmp_path):
    job = {"schedule": schedule, "timezone": zone}
    entries = forecast_job_entries(job, f"2027-{start}:00Z", f"2027-{end}:00Z", tmp_path)
    assert [f"{entry.expected_start:%m-%d %H:%M}" for entry in entries] == expected
