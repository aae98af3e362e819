"""Read-only queries for alerts."""

from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.store.tables.alerts import SELECT_EVENTS, OutboxRow

_SELECT_UNDELIVERED = f"""
    {SELECT_EVENTS} WHERE id IN (
        SELECT min(id) FROM alert_events
        WHERE closed_at IS NULL AND at <= :now AND (error IS NOT NULL OR at <= :created_before)
        GROUP BY channel
    )
"""


def read_saved_log_tail(snapshot: StoreSnapshot, run_id: int) -> bytes:
    """Return the end of a synced run's log, if the sync saved it."""
    rows = snapshot.fetch_rows("SELECT log_tail FROM runs WHERE id = :id", {"id": run_id})
    return b"".join(log_tail or b"" for (log_tail,) in rows)


def read_all_events(snapshot: StoreSnapshot) -> list[OutboxRow]:
    return [OutboxRow(*row) for row in snapshot.fetch_rows(f"{SELECT_EVENTS} ORDER BY id", {})]


def read_undelivered_events(snapshot: StoreSnapshot, created_before: float) -> list[OutboxRow]:
    """Return each channel's first pending event that has failed or predates `created_before`."""
    values = {"now": snapshot.now, "created_before": created_before}
    return [OutboxRow(*row) for row in snapshot.fetch_rows(_SELECT_UNDELIVERED, values)]
