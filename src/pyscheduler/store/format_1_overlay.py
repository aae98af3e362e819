"""Let a read-only connection query a format-1 store as if it had been migrated.

Temporary objects take precedence over the store's. An empty table replaces each missing table,
and a view with NULL columns replaces each table that lacks columns.
"""

import re
import sqlite3
from typing import Any

from pyscheduler.store import schema
from pyscheduler.store.migration import list_missing_columns, read_object_names

_INDEX_HINT_PATTERN = r"\b(\w+)(?:\s+AS\s+(\w+))?\s+(INDEXED\s+BY\s+\w+|NOT\s+INDEXED)"


class OverlayConnection(sqlite3.Connection):
    has_overlay = False
    _schema_version: int | None = None
    _select_by_table: dict[str, str]
    _rewritten_sql: dict[str, str]

    def update_overlay(self) -> None:
        """Match the overlay to the store, which may have been migrated since the last call."""
        [(schema_version,)] = self.execute("PRAGMA main.schema_version")
        if schema_version == self._schema_version:
            return
        names, missing_columns = read_object_names(self), list_missing_columns(self)
        missing_tables = schema.ADDED_TABLES.keys() - names
        self._select_by_table, self._rewritten_sql = {}, {}
        if self.has_overlay:
            query = "SELECT type, name FROM temp.sqlite_schema WHERE type IN ('table', 'view')"
            for object_type, name in self.execute(query).fetchall():
                if object_type == "view" or name in schema.ADDED_TABLES:
                    self.execute(f"DROP {object_type} temp.{name}")
        elif missing_tables or missing_columns:
            self.execute("PRAGMA temp_store = MEMORY")
        for name in missing_tables:
            self.execute(f"CREATE TEMP TABLE {name} {schema.ADDED_TABLES[name]}")
        for statement in schema.ADDED_INDEXES_AND_TRIGGERS.values():
            index_match = re.search(r"\bINDEX\s+\w+\s+ON\s+(\w+)", statement)
            if index_match and index_match[1] in missing_tables:
                self.execute(statement)
        for table in {table for table, _, _ in missing_columns}:
            nulls = (f"NULL AS {column}" for name, column, _ in missing_columns if name == table)
            self._select_by_table[table] = f"SELECT *, {', '.join(nulls)} FROM main.{table}"
            self.execute(f"CREATE TEMP VIEW {table} AS {self._select_by_table[table]}")
        self.has_overlay = bool(missing_tables or missing_columns)
        self._schema_version = schema_version

    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        if self.has_overlay and "INDEXED" in sql:
            if sql not in self._rewritten_sql:  # the substitution costs more than most queries
                rewritten = re.sub(_INDEX_HINT_PATTERN, self._move_hint_into_subquery, sql)
                self._rewritten_sql[sql] = rewritten
            sql = self._rewritten_sql[sql]
        return super().execute(sql, parameters)

    def _move_hint_into_subquery(self, match: re.Match[str]) -> str:
        """A view accepts no index hint. SQLite flattens the subquery, so the plan is unchanged."""
        table, alias, hint = match.groups()
        select = self._select_by_table.get(table)
        return f"({select} {hint}) AS {alias or table}" if select else match[0]
