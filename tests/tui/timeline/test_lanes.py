from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.store.read_connection import open_empty_store
from pyscheduler.tui.timeline.cells import CellKind, Grid
from pyscheduler.tui.timeline.lanes import compute_run_and_ghost_cells
from tests.support.random_runs import TIMES, build_store_snapshot, draw_runs


@given(draw_runs(), TIMES, TIMES, st.sampled_from([1, 2.5, 7.5, 40]))
def test_cell_shows_most_severe_overlapping_run(runs, now, start, cell_seconds):
    grid = Grid(start, cell_seconds, 20)
    cell_kinds = {
        "success": CellKind.SUCCESS,
        "skipped": CellKind.SKIPPED,
        "running": CellKind.RUNNING,
    }

    def overlaps_cell(run, cell):
        since, until = grid.get_cell_time(cell), grid.get_cell_time(cell + 1)
        if run.finished is None:
            return run.started < until and now >= since
        return run.started < until and (run.started >= since or run.finished > since)

    visible_runs = MemorySnapshot(now, runs).get_runs("job", 0, 2e9)
    expected = [
        max(
            (
                cell_kinds.get(run.state, CellKind.FAILED)
                for run in visible_runs
                if overlaps_cell(run, cell)
            ),
            default=CellKind.EMPTY,
        )
        for cell in range(grid.cell_count)
    ]
    with closing(open_empty_store("runs.db")) as reader:
        forecaster = StoreForecaster(Config(), build_store_snapshot(reader, runs, now))
        cells = compute_run_and_ghost_cells(forecaster, "job", grid)
    base_kinds = {
        CellKind.SUCCESS_START: CellKind.SUCCESS,
        CellKind.SUCCESS_END: CellKind.SUCCESS,
        CellKind.REMAINING: CellKind.EMPTY,
        CellKind.TAIL: CellKind.EMPTY,
        CellKind.OVERRUN: CellKind.RUNNING,
    }
    assert [base_kinds.get(cell, cell) for cell in cells] == expected
