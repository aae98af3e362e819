from random import Random
from statistics import quantiles

import pytest

from pyscheduler.analysis.insights.job_history import JobHistory
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE
from pyscheduler.workspace.workspace import Workspace
from tests.support.timeline import TuiFixture


def test_sample_is_weighted_by_the_runs_of_each_day(tmp_path):
    fixture, random = TuiFixture(tmp_path, "jobs: {}"), Random(1)
    # Slow daily runs, and then many fast ones.
    runs = [("a", fixture.now - DAY * n, 60, "success", None) for n in range(5, 40)]
    runs += [
        ("a", fixture.now - MINUTE * n, random.uniform(0.2, 0.8), "success", None)
        for n in range(1, 5000)
    ]
    fixture.insert_runs([*runs, ("a", fixture.now - 9.5 * DAY, 1, "failed", None)])
    with Workspace(str(fixture.config)).open_forecaster(fixture.now) as forecaster:
        exact, sampled = (
            JobHistory(forecaster.snapshot, "a", forecaster.config.zone, 0, max_samples)
            for max_samples in (10_000, 4000)
        )
    cuts = quantiles([60 * run[2] for run in runs], n=20, method="inclusive")
    expected = cuts[9], cuts[18]
    assert exact.get_percentiles("duration") == pytest.approx(expected)
    assert sampled.get_percentiles("duration") == pytest.approx(expected, rel=0.1)
    assert (exact.is_sampled, sampled.is_sampled) == (False, True)
    assert len(sampled.measurements) < 600
    assert (sampled.run_count, sampled.failure_count) == (len(runs) + 1, 1)
