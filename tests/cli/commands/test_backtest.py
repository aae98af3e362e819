from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.analysis.scoring.backtest import iter_runs_with_samples
from pyscheduler.schedule.model.duration_history import select_history
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.runs import Run
from tests.support.commands import run_cli, run_cli_json, run_cli_lines, write_project


def write_history(*minutes):
    runs = [
        f"a,2025-06-{day:02} 01:00,2025-06-{day:02} 01:{duration:02},success"
        for day, duration in enumerate(minutes, 1)
    ]
    write_project("jobs: {}", *runs, "a,2025-06-03 05:00,2025-06-03 09:00,failed")


def test_scores():
    write_history(10, 10, 10, 10, 10, 10, 30)
    # The live estimates of the last run are 10, 10, 16.5, 23.1 and 29.7 minutes.
    live_error = (20 + 20 + 13.5 + 6.9 + 0.3) / 5 * 60 / 2
    scores = {"runs": 2, "range_coverage": 0.5, "false_alarms": 0.5, "static_error": 600}
    scores["live_error"] = pytest.approx(live_error)
    result = run_cli_json("backtest")
    assert result.pop("deadlines")["entries"] == 0
    assert result == scores | {"jobs": [scores | {"job": "a", "typical": 600}]}
    assert run_cli_lines("backtest")[3] == "a 2 10m 50% 50.0% 10m 6m4s"


def test_now_and_from_select_runs_without_changing_scores():
    write_history(*(10 + n * 7 % 13 for n in range(28)))
    early, late = (run_cli_json("backtest", key, "2025-06-20") for key in ("--now", "--from"))
    assert (early["runs"], late["runs"]) == (14, 9)
    for key in ("range_coverage", "static_error", "live_error"):
        weighted_mean = (14 * early[key] + 9 * late[key]) / 23
        assert weighted_mean == pytest.approx(run_cli_json("backtest")[key], abs=0.001)


def test_insufficient_history():
    write_history(10, 10, 10, 10, 10)
    assert run_cli_lines("backtest")[0].startswith("Nothing to score")
    assert run_cli_json("backtest")["range_coverage"] is None


@given(st.dictionaries(st.integers(0, 200), st.integers(1, 60), max_size=40))
def test_prior_durations_match_snapshot(durations):
    runs = [Run("a", "success", start, start + durations[start]) for start in sorted(durations)]
    for _, run, samples in iter_runs_with_samples(runs):
        snapshot = MemorySnapshot(run.started, runs)
        assert select_history(samples) == snapshot.read_duration_history("a")


def test_accuracy_on_public_traces(trace_path):
    assert run_cli("import", "runs", str(trace_path)).exit_code == 0
    result = run_cli_json("backtest")
    assert 0.75 <= result["range_coverage"] <= 0.92
    assert result["false_alarms"] < 0.02
    assert result["live_error"] < result["static_error"]


def test_deadline_verdicts_are_scored():
    # The last run takes 50 minutes. It is at risk once it has taken about 20 of them.
    write_history(*[10] * 8, 50)
    config = "jobs:\n  a: {schedule: '0 1 * * *', deadline: 30m, external: true}"
    Path("scheduler.yaml").write_text(config)
    result = run_cli_json("backtest", "--now", "2025-06-09 12:00")["deadlines"]
    assert (result["entries"], result["missed"]) == (8, 1)
    assert result["at_risk"] == {
        "warned": 1,
        "precision": 1,
        "recall": 1,
        "median_warning_time": pytest.approx(630, abs=1),
    }
    assert result["at_risk_before_start"]["recall"] == 0
    assert "may miss 1 100% 100% 11m" in run_cli_lines("backtest", "--now", "2025-06-09 12:00")
