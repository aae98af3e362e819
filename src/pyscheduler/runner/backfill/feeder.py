"""Turn the next firings of each backfill into run requests, inside a dispatch's transaction.

Only the firings in progress have requests. The others are neither forecast nor late, and a crash
can neither lose nor repeat one.
"""

import sqlite3
from collections.abc import Collection
from math import inf

from msgspec.structs import replace

from pyscheduler.runner.action_targets import find_followers
from pyscheduler.runner.backfill.free_time import FreeTimeFinder
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.states import FAILURE_STATES, PENDING_STATES
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables import backfills
from pyscheduler.store.tables.backfills import Backfill, BackfillItem, ItemState
from pyscheduler.store.tables.requests import close_request, insert_request

# A backfill can wait for a job that its runner does not watch.
_RECHECK_INTERVAL_SECONDS = 60
_MAX_BLOCKED_ITEMS_PER_DISPATCH = 200


class BackfillFeeder:
    """Advances one backfill once. `changed_jobs` then need planning."""

    def __init__(
        self,
        connection: sqlite3.Connection,
        config: Config,
        backfill: Backfill,
        now: float,
        *,
        starts_due_runs: bool,
    ) -> None:
        self._connection, self._config, self._backfill = connection, config, backfill
        self._now, self._starts_due_runs = now, starts_due_runs
        self.changed_jobs: set[str] = set()
        self.wake_time = now + _RECHECK_INTERVAL_SECONDS

    def advance_backfill(self) -> None:
        connection, backfill = self._connection, self._backfill
        forecaster, active_items = self._build_forecaster(), []
        for item in backfills.read_items(connection, backfill, "running"):
            if (state := compute_item_state(forecaster, item)) == "running":
                active_items.append(item)
            else:
                self.changed_jobs |= close_item(connection, forecaster, item, state)
        wait_reason = self._start_items(len(active_items)) or _find_held_follower(
            forecaster, active_items
        )
        if any(backfills.read_items(connection, backfill, s, 1) for s in ("running", "pending")):
            backfills.write_wait_reason(connection, backfill, wait_reason)
        else:
            backfills.close_backfill(connection, backfill, self._now)
            self.wake_time = inf

    def _build_forecaster(self) -> Forecaster:
        return Forecaster(self._config, TransactionSnapshot(self._connection, self._now))

    def _start_items(self, active_count: int) -> str | None:
        """Start as many items as may run, and return why the next must wait, if it must."""
        connection, backfill = self._connection, self._backfill
        max_active_count = min(backfill.parallel, self._config.max_parallel or inf)
        blocked_count = 0
        while active_count < max_active_count:
            if not (items := backfills.read_items(connection, backfill, "pending", 1)):
                break
            item, forecaster = items[0], self._build_forecaster()
            if reason := self._find_pause_reason(forecaster):
                return reason
            check = forecaster.check_dependencies(item.ref)
            if check.status == "waiting":
                return f"its upstreams for {item.ref.run_date} have not finished"
            if check.status != "released":
                backfills.finish_item(connection, item, "blocked", self._now)
                if (blocked_count := blocked_count + 1) == _MAX_BLOCKED_ITEMS_PER_DISPATCH:
                    backfills.touch_jobs(connection, [backfill.job])  # the next dispatch continues
                    break
                continue
            followers = find_followers(
                forecaster, [item.ref], include_completed=backfill.downstream
            )
            item = replace(item, followers=followers)
            if reason := self._find_conflict(forecaster, item, active_count + 1):
                return reason
            self._request_item(item)
            active_count += 1
        return None

    def _find_pause_reason(self, forecaster: Forecaster) -> str | None:
        job = self._config.jobs[self._backfill.job]
        if hold := forecaster.snapshot.find_hold_at(job.name, self._now):
            self.wake_time = min(self.wake_time, hold.end)
            return f"{job.name} is held"
        if job.external or not job.enabled:
            return f"{job.name} is {'external' if job.external else 'disabled'}"
        return None

    def _find_conflict(
        self, forecaster: Forecaster, item: BackfillItem, slot_count: int
    ) -> str | None:
        if (entry := forecaster.find_entry(item.ref)) and entry.state == "running":
            return f"its run for {entry.run_date} is in progress"
        heartbeat = forecaster.snapshot.get_latest_heartbeat()
        has_daemon = bool(
            heartbeat
            and heartbeat.kind == "daemon"
            and not heartbeat.stopped
            and self._now < heartbeat.stale_at
        )
        start = FreeTimeFinder(
            forecaster,
            self._backfill.id,
            {ref.job for ref in (item.ref, *item.followers)},
            slot_count,
            starts_due_runs=self._starts_due_runs or has_daemon,
        ).find_start()
        if start <= self._now:
            return None
        self.wake_time = min(self.wake_time, start)
        return "scheduled runs go first"

    def _request_item(self, item: BackfillItem) -> None:
        for ref in (item.ref, *item.followers):
            request = RunRequest(ref, self._now, ref is item.ref, backfill=self._backfill.id)
            insert_request(self._connection, request)
            self.changed_jobs.add(ref.job)
        backfills.start_item(self._connection, item, self._now)


def compute_item_state(forecaster: Forecaster, item: BackfillItem) -> ItemState:
    """Return the state of an item that has been requested, from its runs and its followers'."""
    entries = filter(None, map(forecaster.find_entry, (item.ref, *item.followers)))
    # An `on: failure` follower is conditional until its upstream has failed.
    states = {entry.state for entry in entries if not entry.conditional}
    if "running" in states or states & PENDING_STATES:
        return "running"
    if states & FAILURE_STATES:
        return "failed"
    return "blocked" if "blocked" in states or "success" not in states else "success"


def close_item(
    connection: sqlite3.Connection, forecaster: Forecaster, item: BackfillItem, state: ItemState
) -> set[str]:
    """Record `state`, close the item's unfulfilled requests, and return their jobs."""
    job_names = set()
    for ref in (item.ref, *item.followers):
        if (request := forecaster.find_request(ref)) and request.backfill:
            close_request(connection, ref, forecaster.now)
            job_names.add(ref.job)
    backfills.touch_jobs(connection, job_names)
    backfills.finish_item(connection, item, state, forecaster.now)
    return job_names


def _find_held_follower(forecaster: Forecaster, items: Collection[BackfillItem]) -> str | None:
    entries = (forecaster.find_entry(ref) for item in items for ref in item.followers)
    held_jobs = (entry.job for entry in entries if entry and entry.state == "paused")
    return next((f"{name} is held" for name in held_jobs), None)
