"""SQL fragments that several modules share."""

import sqlite3
from collections.abc import Collection

import msgspec

type StoreConnection = sqlite3.Connection  # for the packages that only pass one along

# Conditions on a row of `runs`: the SQL forms of the source predicates of `Run`.
IS_IMPORTED = "source = 'import'"
IS_NOT_IMPORTED = "source <> 'import'"
IS_NOT_MANUAL_MARK = "source <> 'mark'"
IS_SYNCED = "source = 'sync'"
# Only a runner and a source set `attempt`.
IS_RUNNER_RECORDED = f"(attempt IS NOT NULL AND NOT {IS_SYNCED})"
IS_NOT_RUNNER_RECORDED = f"(attempt IS NULL OR {IS_SYNCED})"
# A manual mark, and an unknown run with no logged end, have zero duration. Testing that first lets
# the index answer for all other runs.
IS_DURATION_SAMPLE = (
    "(state = 'success' OR state = 'unknown') "
    f"AND (finished_at > started_at OR state = 'success' AND {IS_NOT_MANUAL_MARK})"
)

# Takes one parameter, from `encode_json_array`, so the number of values has no limit.
IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"


def encode_json_array(values: Collection[str]) -> str:
    return msgspec.json.encode(list(values)).decode()
