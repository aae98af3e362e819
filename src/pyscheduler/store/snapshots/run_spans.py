"""Run spans quantized to the cells of a time grid. The cost is proportional to the cell count."""

from typing import Literal

from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot

type SpanOutcome = Literal["success", "failed", "skipped", "unknown"]

# The recursion visits only occupied cells. A finish time is needed only before a gap, and only runs
# that started within `:longest` of the gap can extend into it. Cell -1 represents all time before
# the grid. `position` is the first start in `cell`, in fractional cells.
_SELECT_SPANS = """
    WITH RECURSIVE hop (cell, position, next) AS (
        SELECT -2, -2, -1
        UNION ALL
        SELECT CAST(next AS INTEGER), next, (
            SELECT max(CAST(next AS INTEGER) + 1, (started_at - :start) / :size) {runs}
            AND started_at >= :start + (CAST(next AS INTEGER) + 1) * :size AND started_at < :end
            ORDER BY started_at LIMIT 1
        )
        FROM hop WHERE next IS NOT NULL
    )
    SELECT position, CASE WHEN CAST(next AS INTEGER) IS NOT cell + 1 THEN (
        SELECT max(finished_at) {runs}
        AND started_at >= :start + (cell + 1) * :size - :longest
        AND started_at < :start + (cell + 1) * :size
    ) END
    FROM hop WHERE cell > -2
"""
_UNSUCCESSFUL_CLAUSE = "INDEXED BY runs_unsuccessful WHERE state <> 'success' AND"
_QUERY_BY_OUTCOME = {
    outcome: _SELECT_SPANS.format(runs=f"FROM runs {clause} AND job = :job AND finished_at <= :now")
    for outcome, clause in {
        "success": "WHERE state = 'success'",
        "failed": f"{_UNSUCCESSFUL_CLAUSE} state <> 'skipped' AND state <> 'unknown'",
        "unknown": f"{_UNSUCCESSFUL_CLAUSE} state = 'unknown'",
        "skipped": f"{_UNSUCCESSFUL_CLAUSE} state = 'skipped'",
    }.items()
}


def read_finished_spans(
    snapshot: StoreSnapshot,
    job: str,
    outcome: SpanOutcome,
    start: float,
    cell_seconds: float,
    cell_count: int,
) -> list[tuple[float, float | None]]:
    """Return `(position, latest_finish)` for each cell in which a run with `outcome` starts.

    `position` is the cell's index plus the fraction of it that precedes its first start.
    `latest_finish` is None if the next cell is also occupied.
    """
    if start > snapshot.now or snapshot.get_first_start(job) is None:
        return []
    values = {
        "job": job,
        "start": float(start),
        "size": float(cell_seconds),
        "end": min(start + cell_seconds * cell_count, snapshot.now + 1),
        "now": snapshot.now,
        "longest": snapshot.max_durations[job],
    }
    return snapshot.fetch_rows(_QUERY_BY_OUTCOME[outcome], values)
