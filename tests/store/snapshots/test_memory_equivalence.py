"""Compare the indexed queries of `StoreSnapshot` with `MemorySnapshot`."""

from contextlib import closing

from hypothesis import given

from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.store.read_connection import open_empty_store
from tests.support.random_runs import RUN_DATE, TIMES, build_store_snapshot, draw_runs


@given(draw_runs(), TIMES, TIMES, TIMES)
def test_store_snapshot_matches_memory_snapshot(runs, now, first_time, second_time):
    queries = [
        ("get_first_start",),
        ("get_recent_durations",),
        ("find_latest_run",),
        ("find_latest_run", first_time),
        ("find_earliest_run", first_time),
        ("get_runs_in_progress", min(first_time, now)),
        ("get_runs", first_time, second_time),
        ("get_implicit_run_starts", first_time, second_time),
        ("get_failed_runs", first_time, second_time),
        ("get_runs_by_date", RUN_DATE, None),
        ("get_runs_by_date", RUN_DATE, 5.0),
        ("find_run_by_id", 3),
    ]
    with closing(open_empty_store("runs.db")) as reader:
        store_snapshot = build_store_snapshot(reader, runs, now)
        memory_snapshot = MemorySnapshot(now, runs)
        for method_name, *arguments in queries:
            results = [
                getattr(snapshot, method_name)("job", *arguments) or None
                for snapshot in (store_snapshot, memory_snapshot)
            ]
            assert results[0] == results[1], method_name
        assert list(store_snapshot.iter_runs()) == list(memory_snapshot.get_runs("job", 0, 2e9))
