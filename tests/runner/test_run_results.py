from pyscheduler.runner.run_results import build_finish_record
from tests.support.recording import build_record


def test_finish_time_is_not_before_start_after_backward_clock_jump():
    record = build_finish_record(build_record(started_at=100.001), 40, 0, None)
    assert record["finished_at"] == 100.001
