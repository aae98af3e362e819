"""Deadline verdicts for jobs whose durations depend on the calendar or on `params`."""

from datetime import UTC, datetime, timedelta

import pytest

from pyscheduler.schedule.forecast import MemorySnapshot, forecast
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from tests.support.configs import build_external_config, build_runner_config
from tests.support.histories import FIRST_START, add_noise, build_runs, list_expected_samples


def forecast_day(config, runs, now):
    start = datetime.fromtimestamp(now, UTC)
    return forecast(config, start, start + timedelta(days=1), snapshot=MemorySnapshot(now, runs))


@pytest.mark.parametrize(
    ("pattern", "schedule", "deadline_hours", "label"),
    [
        ("sunday", "0 1 * * *", 3, "on Sundays"),
        ("month_end", "0 1 * * *", 1.2, "at month end"),
        ("two_clocks", "0 1,13 * * *", 1, "in the 01:00 hour"),
    ],
)
def test_verdicts_before_start_come_true(pattern, schedule, deadline_hours, label):
    config = build_runner_config(f"""
        dump: {{schedule: "{schedule}"}}
        report: {{schedule: "{schedule}", depends_on: dump, deadline: {deadline_hours * 60:.0f}m}}
    """)
    samples = add_noise(list_expected_samples(pattern, FIRST_START, 160), 1)
    report_samples = add_noise([(start + duration, 600) for start, duration in samples], 2)
    runs = build_runs("dump", samples) + build_runs("report", report_samples)
    verdicts = set()
    for (start, duration), report_sample in zip(samples[-45:], report_samples[-45:], strict=True):
        entries = forecast_day(config, runs, start - 6 * HOUR)
        dump, report = (entry for entry in entries if entry.firing == start)
        is_missed = sum(report_sample) - start > deadline_hours * HOUR
        verdicts.add((is_missed, report.deadline_state, dump.duration_label))
        forecaster = Forecaster(config, MemorySnapshot(start + 1, runs))
        assert duration < forecaster.compute_overrun_threshold(forecaster.find_entry(dump.ref))
    assert verdicts == {(True, "will_miss", label), (False, "on_track", "")}


def test_rare_clock_is_estimated_from_runs_with_its_params():
    config = build_external_config("""
        backup:
          schedule:
            clocks:
              - {cron: "0 * * * *", params: {mode: delta}}
              - {cron: "30 1 8 * *", params: {mode: full}}
              - {cron: "45 1 8 3 *", params: {mode: verify}}
    """)
    samples = [(FIRST_START + hour * HOUR, 60) for hour in range(66 * 24)]
    samples += [(FIRST_START + day * DAY + 1800, 1000 + day) for day in (7, 38)]
    entries = forecast_day(config, build_runs("backup", samples), FIRST_START + 66 * DAY - 1)
    durations = {entry.params["mode"]: entry.median_duration for entry in entries}
    assert durations == {"delta": 60, "full": 1022.5, "verify": 60}


def test_explicit_durations_keep_median_of_last_ten():
    config = build_external_config('dump: {schedule: "0 1 * * *"}')
    durations = {"dump": [timedelta(minutes=minutes) for minutes in [90] * 3 + [30] * 20]}
    start = datetime.fromtimestamp(FIRST_START, UTC)
    [entry] = forecast(config, start, start + timedelta(days=1), durations)
    assert entry.expected_duration == timedelta(minutes=30)
