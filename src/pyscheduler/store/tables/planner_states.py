"""The `agendas` table: each job's saved planner state."""

import sqlite3
from collections.abc import Collection, Mapping

import msgspec

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.planner_state import PlannerState
from pyscheduler.store.tables.sql import IN_JSON_ARRAY, encode_json_array

_decode_planner_state = msgspec.json.Decoder(PlannerState).decode


def read_planner_states(
    connection: sqlite3.Connection, jobs: Collection[str]
) -> dict[str, PlannerState]:
    query = f"SELECT job, agenda FROM agendas WHERE job {IN_JSON_ARRAY}"
    rows = connection.execute(query, [encode_json_array(jobs)])
    try:
        return {job: _decode_planner_state(text) for job, text in rows}
    except msgspec.DecodeError as error:
        raise StoreError(f"the store has an invalid row in its agendas table: {error}") from None


def write_planner_states(
    connection: sqlite3.Connection, planner_states: Mapping[str, PlannerState]
) -> None:
    rows = ((job, msgspec.json.encode(state).decode()) for job, state in planner_states.items())
    connection.executemany("REPLACE INTO agendas (job, agenda) VALUES (?, ?)", rows)
