"""A firing that the runner skips keeps its deadline, unless a later run meets it."""

from contextlib import closing

import pytest

from pyscheduler.formatting.times import TimeFormatter
from tests.support.configs import HOUR, parse_test_time
from tests.support.monitored_simulation import MonitoredSimulation


@pytest.fixture
def simulate(tmp_path):
    def iter_summaries(deadline_job, deadline, *times):
        jobs = {
            "dump": {"schedule": "0 1,2,6 * * *", "overlap": "skip"},
            "load": {"depends_on": {"job": "dump", "per": "run"}},
        }
        jobs[deadline_job]["deadline"] = deadline
        start = parse_test_time("00:30")
        with closing(MonitoredSimulation(tmp_path, {"jobs": jobs}, start)) as simulation:
            simulation.durations["dump"] = 1.5 * HOUR
            for time in times:
                formatter = TimeFormatter(simulation.config.zone, parse_test_time(time))
                problems = simulation.run_until(parse_test_time(time)).poll_problems()
                yield " | ".join(problem.format_sentence(formatter) for problem in problems)

    return lambda *arguments: list(iter_summaries(*arguments))


@pytest.mark.parametrize("job", ["dump", "load"])
def test_skip_is_reported_before_and_after_it_is_recorded(simulate, job):
    before, after, recovered = simulate(job, "2h", "3 01:30", "3 04:30", "3 08:00")
    assert f"{job} will miss 04:00" in before
    assert "will be skipped at 02:00, queued behind its previous run" in before
    assert "04:00" in after and "skipped at 02:00" in after
    assert recovered == ""


def test_skip_is_no_problem_if_later_firing_meets_its_deadline(simulate):
    assert simulate("dump", "09:00", "3 01:30", "3 04:30") == ["", ""]


def test_skip_for_renamed_upstream_keeps_deadline(tmp_path):
    def build_document(upstream):
        report = {"schedule": "0 2 * * *", "depends_on": upstream, "deadline": "06:00"}
        return {"jobs": {upstream: {"schedule": "0 1 * * *"}, "report": report}}

    start = parse_test_time("00:30")
    with closing(MonitoredSimulation(tmp_path, build_document("dump"), start)) as simulation:
        simulation.run_until(start + HOUR).edit_config(build_document("export"))
        (problem,) = simulation.run_until(start + 6 * HOUR).poll_problems()
        assert problem.root_job == "report"
