"""Record what becomes of the pending entries of jobs that were changed or removed."""

import sqlite3
from collections.abc import Collection

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.planner_state import PlannerState
from pyscheduler.schedule.planning.carryover import (
    add_moved_dates,
    compute_carryover,
    compute_follower_carryover,
)
from pyscheduler.schedule.planning.plan import PlannedSkip
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables.job_definitions import write_carried_entries, write_carryover
from pyscheduler.store.tables.planner_states import read_planner_states, write_planner_states
from pyscheduler.store.tables.runs import read_last_run_id


def carry_over_pending_entries(
    connection: sqlite3.Connection, config: Config, job_names: Collection[str], now: float
) -> list[PlannedSkip]:
    """Reset the planner states of the newly registered `job_names`; return the skips to record."""
    snapshot = TransactionSnapshot(connection, now)
    forecaster, last_run_id = Forecaster(config, snapshot), read_last_run_id(connection)
    former_states = read_planner_states(connection, job_names)
    new_states = {
        name: PlannerState(last_run=last_run_id)
        for name in job_names
        if config.get_job(name).depends_on and not config.get_job(name).external
    }
    skips: list[PlannedSkip] = []
    for name, state in former_states.items():
        upstream_runs = (
            snapshot.read_runs_added_since(state.last_run, state.upstreams)
            if state.upstreams
            else []
        )
        carryover = compute_carryover(forecaster, name, state, upstream_runs)
        write_carryover(connection, name, carryover.effective_at, carryover.entries)
        new_states[name] = PlannerState(None, last_run_id, tuple(carryover.entries))
        skips += carryover.skips
    write_planner_states(connection, new_states)
    _carry_over_added_dates(connection, forecaster, snapshot, job_names)
    return skips


def _carry_over_added_dates(
    connection: sqlite3.Connection,
    forecaster: Forecaster,
    snapshot: TransactionSnapshot,
    job_names: Collection[str],
) -> None:
    """Keep the pending dates of the followers that only earlier dates of `job_names` trigger."""
    followers = [
        name
        for name, edges in forecaster.config.graph.triggering_edges.items()
        if name not in job_names and any(edge.run_date and edge.job in job_names for edge in edges)
    ]
    for name, state in read_planner_states(connection, followers).items():
        upstream_runs = snapshot.read_runs_added_since(state.last_run, state.upstreams)
        job, carried = forecaster.config.jobs[name], snapshot.get_carried_entries(name)
        entries = compute_follower_carryover(forecaster, job, state, upstream_runs)
        new_entries = [entry for entry in entries if entry not in carried]
        write_carried_entries(connection, name, [*carried, *new_entries])
        write_planner_states(connection, {name: add_moved_dates(forecaster, job, state)})
