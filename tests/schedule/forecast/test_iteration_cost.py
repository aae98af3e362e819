"""The search for a job's next entry stops early if its entries are dropped for ever."""

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import find_adjacent_entries
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from tests.support.configs import DAY, REFERENCE_TIME
from tests.support.simulation import build_config

JOBS = """
source: {schedule: "0 1 1 * *"}
handler: {schedule: "0 2 * * *", depends_on: {job: source, on: failure}}
follower: {depends_on: handler}
"""


def test_search_over_dropped_entries_is_bounded(monkeypatch):
    jobs = JOBS.replace('"0 1 1 * *"', '{dates: ["2020-01-01 00:00"]}')
    forecaster = Forecaster(build_config(jobs), MemorySnapshot(REFERENCE_TIME))
    find_entry, refs = forecaster.find_entry, []
    monkeypatch.setattr(forecaster, "find_entry", lambda ref: refs.append(ref) or find_entry(ref))
    assert find_adjacent_entries(forecaster, "follower")[1] is None
    assert len(refs) < 50


def test_failure_handler_of_monthly_job_is_found():
    forecaster = Forecaster(build_config(JOBS), MemorySnapshot(REFERENCE_TIME))
    _, next_entry = find_adjacent_entries(forecaster, "follower")
    assert next_entry.run_date.day == 1 and next_entry.start > REFERENCE_TIME + 14 * DAY
