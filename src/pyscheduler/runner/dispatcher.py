"""Read the store, plan, claim runs and send them to the supervisor. Used by every runner."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import nsmallest
from math import inf
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from pyscheduler.runner.backfill.feeder import BackfillFeeder
from pyscheduler.runner.cluster_launcher import ClusterLauncher
from pyscheduler.runner.job_definitions import (
    CONFLICT_BACKOFF_SECONDS,
    JobDefinitions,
    find_foreign_jobs,
)
from pyscheduler.runner.redefinition import carry_over_pending_entries
from pyscheduler.runner.run_factory import build_claimed_run, build_instant_run, build_launch_spec
from pyscheduler.runner.termination import terminate_timed_out_orphans
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.planner_state import PlannerState
from pyscheduler.schedule.model.runs import Run, RunSource
from pyscheduler.schedule.planning.plan import Plan, PlanContext
from pyscheduler.schedule.planning.planner import build_plan
from pyscheduler.store.cluster_launches import CLUSTER_PROCESSES
from pyscheduler.store.files import StrPath
from pyscheduler.store.lost_runs import find_lost_runs, mark_runs_lost
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.spool import list_spool_files, transaction_with_spool_flush
from pyscheduler.store.tables.backfills import read_open_backfills
from pyscheduler.store.tables.jobs import read_changed_jobs
from pyscheduler.store.tables.planner_states import read_planner_states, write_planner_states
from pyscheduler.store.tables.runs import (
    count_runs_in_progress,
    delete_future_skips,
    insert_run,
    mark_runs_successful,
    read_last_run_id,
)
from pyscheduler.store.write_connection import write_transaction

if TYPE_CHECKING:
    from pyscheduler.runner.supervisor.protocol import LaunchSpec

type TimeFunction = Callable[[], float]

_SKIP_OFFSET_SECONDS = 0.001


class ProcessStarter(Protocol):
    """Two-phase process start.

    Launch specs are sent before the store commit, so a runner that dies just after it loses none.
    """

    def get_process_ids(self) -> str:
        """Return the supervising processes, in the format of the `processes` column."""

    def prepare_batch(self, launch_specs: Sequence[LaunchSpec], now: float) -> None: ...

    def commit_batch(self) -> None: ...

    def recover_batch(self) -> None:
        """Start only the prepared runs that reached the store; the commit's outcome is unknown."""


class Dispatcher:
    """Start due entries. Only jobs whose rows changed or whose wake time passed are replanned."""

    def __init__(
        self,
        config: Config,
        store: StrPath,
        starter: ProcessStarter,
        source: RunSource,
        *,
        clock: TimeFunction = time.time,
        tick: float | None = None,
        only_jobs: Collection[str] | None = None,
        is_stateless: bool = False,
        backfill_id: int | None = None,
    ) -> None:
        """Create a dispatcher for `config`.

        `tick` is the boundary when the runner is a tick. With `only_jobs`, dispatch only the
        requested runs and the retries of those jobs. `is_stateless` marks a temporary `store`.
        A daemon advances every backfill, and another runner only that with `backfill_id`.
        """
        self._store, self._starter, self._source = store, starter, source
        self._clock, self._tick, self._only_jobs = clock, tick, only_jobs
        self._is_stateless, self._backfill_id = is_stateless, backfill_id
        self._is_daemon = tick is None and only_jobs is None
        self._cluster_launcher = ClusterLauncher(store)
        self._change_cursor, self._last_dispatch_at = 0, -inf
        self.config = config
        self.set_config(config)

    def set_config(self, config: Config) -> None:
        previous_config, self.config = self.config, config
        self._definitions = (
            JobDefinitions(config, previous_config.jobs) if self._only_jobs is None else None
        )
        self.reset_state()

    def reset_state(self) -> None:
        """Discard all cached state, which the next dispatch rebuilds from the store."""
        jobs = self.config.jobs
        self._job_names = {
            name for name in jobs if self._only_jobs is None or name in self._only_jobs
        }
        self._needs_registration, self._change_cursor = True, 0
        self._stale_jobs = set(self._job_names)
        self._wake_times: dict[str, float] = {}
        self._resume_times: dict[str, float] = {}
        self._waiting_for_slot: dict[str, float] = {}
        self._jobs_with_pending_entries: set[str] = set()
        self.waiting_jobs: set[str] = set()
        self._backfill_wake_times: dict[str, float] = {}
        self.next_wake_at = inf

    @property
    def next_resume_at(self) -> float:
        """The earliest time at which a retry, a requested run or a backfill is due."""
        return min((*self._resume_times.values(), *self._backfill_wake_times.values()), default=inf)

    def count_jobs_due_by(self, instant: float) -> int:
        return sum(wake_at <= instant for wake_at in self._wake_times.values())

    def reconcile_runs(self, connection: sqlite3.Connection) -> None:
        """Terminate timed-out orphans, mark lost runs, apply the spool, resume cluster runs."""
        self._cluster_launcher.ensure_executor()
        terminate_timed_out_orphans(connection, self.config, self._clock())
        lost_runs = find_lost_runs(connection, self._store)
        if lost_runs or list_spool_files(self._store):
            with transaction_with_spool_flush(connection, self._store):
                mark_runs_lost(connection, lost_runs)

    def dispatch_due_runs(
        self, connection: sqlite3.Connection, *, plan_at: float | None = None
    ) -> list[Run]:
        """Start or skip every due entry, and return the recorded runs.

        When nothing is due this costs one small query. `plan_at` is a time in the near future: plan
        for it, then sleep until it before committing.
        """
        self._update_stale_jobs(connection, plan_at or self._clock())
        if not self._stale_jobs:
            return []
        is_prepared = False
        try:
            with transaction_with_spool_flush(connection, self._store):
                now = max(self._clock(), plan_at or -inf)
                plan, runs = self._compute_plan(connection, now)
                processes = self._starter.get_process_ids() if plan.starts else None
                planned_runs, launch_specs = self._record_plan(connection, plan, now, processes)
                runs += planned_runs
                local_specs = self._cluster_launcher.prepare_launches(self.config, launch_specs)
                if is_prepared := bool(local_specs):
                    self._starter.prepare_batch(local_specs, self._clock())
                if plan_at:
                    time.sleep(min(max(plan_at - self._clock(), 0), 1))
        except BaseException:
            if is_prepared:
                self._starter.recover_batch()
            raise
        if is_prepared:
            self._starter.commit_batch()
        if len(local_specs) < len(launch_specs):
            self._cluster_launcher.ensure_executor()
        self._update_from_plan(plan)
        return runs

    def simulate_dispatch(self, connection: sqlite3.Connection) -> list[Run]:
        """Return the runs that would start or be skipped if all succeeded, then roll back."""
        simulated_runs: list[Run] = []
        with write_transaction(connection):
            while self._stale_jobs:
                plan, runs = self._compute_plan(connection, now := self._clock())
                runs += self._record_plan(connection, plan, now, None)[0]
                mark_runs_successful(connection, [run.id for run in runs])
                simulated_runs += runs
                self._update_from_plan(plan)
                self._update_stale_jobs(connection, now)
            connection.rollback()
        return simulated_runs

    def _update_stale_jobs(self, connection: sqlite3.Connection, now: float) -> None:
        if now < self._last_dispatch_at - 1:
            self.reset_state()  # the clock moved backward
        self._last_dispatch_at = now
        changed_job_names, self._change_cursor = read_changed_jobs(connection, self._change_cursor)
        if changed_job_names:
            graph = self.config.graph
            downstream_jobs = (
                name for job in changed_job_names for name in graph.downstream.get(job, ())
            )
            self._stale_jobs |= self._job_names.intersection([*changed_job_names, *downstream_jobs])
            if self._jobs_with_pending_entries:
                self._stale_jobs |= self._jobs_with_pending_entries.intersection(
                    graph.get_downstream_closure(changed_job_names)
                )
        if self.next_wake_at <= now:
            for times in (self._wake_times, self._backfill_wake_times):
                self._stale_jobs.update(name for name, wake_at in times.items() if wake_at <= now)
        if self._waiting_for_slot and self.config.max_parallel:
            free_slots = self.config.max_parallel - count_runs_in_progress(connection)
            indexes = self.config.graph.job_indexes
            queue = ((at, indexes[name], name) for name, at in self._waiting_for_slot.items())
            self._stale_jobs.update(name for _, _, name in nsmallest(free_slots, queue))

    def _compute_plan(self, connection: sqlite3.Connection, now: float) -> tuple[Plan, list[Run]]:
        """Return the plan, and the skips that changed definitions have caused, already recorded."""
        if self._is_daemon or self._backfill_id:
            self._advance_backfills(connection, now)
        jobs = self.config.jobs
        own_jobs = self._stale_jobs - find_foreign_jobs(connection, self.config, self._stale_jobs)
        job_names = [name for name in jobs if name in own_jobs]
        redefined_jobs, conflicts = self._sync_definitions(connection, job_names, now)
        skipped_runs = self._apply_redefinitions(connection, redefined_jobs, now)
        last_seen_run_id = read_last_run_id(connection)
        stored_states = read_planner_states(connection, job_names)
        planner_states = {
            name: stored_states.get(name) or PlannerState()
            for name in job_names
            if name not in conflicts and (name in stored_states or not jobs[name].external)
        }
        snapshot = TransactionSnapshot(connection, now)
        new_runs: dict[str, list[Run]] = {}
        dependent_jobs = [name for name in planner_states if jobs[name].depends_on]
        if self._only_jobs is None and dependent_jobs:
            upstreams = {edge.job for name in dependent_jobs for edge in jobs[name].depends_on}
            oldest_run_id = min(planner_states[name].last_run for name in dependent_jobs)
            for run in snapshot.read_runs_added_since(oldest_run_id, upstreams):
                new_runs.setdefault(run.job, []).append(run)
        running_count = count_runs_in_progress(connection) if self.config.max_parallel else 0
        context = PlanContext(
            last_seen_run_id,
            running_count,
            self._tick,
            self._only_jobs is not None,
            self._is_stateless,
        )
        plan = build_plan(self.config, snapshot, planner_states, new_runs, context)
        changed_states = {
            job_name: state
            for job_name, state in plan.planner_states.items()
            if state != stored_states.get(job_name, PlannerState())
        }
        write_planner_states(connection, changed_states)
        if self._tick is None:
            for name, registered_at in conflicts.items():
                plan.wake_times[name] = registered_at + CONFLICT_BACKOFF_SECONDS
        return plan, skipped_runs

    def _advance_backfills(self, connection: sqlite3.Connection, now: float) -> None:
        self._backfill_wake_times = {}
        for backfill in read_open_backfills(connection):
            if (
                backfill.job in self._job_names
                and self._backfill_id in (None, backfill.id)
                and not find_foreign_jobs(connection, self.config, {backfill.job})
            ):
                feeder = BackfillFeeder(
                    connection, self.config, backfill, now, starts_due_runs=self._is_daemon
                )
                feeder.advance_backfill()
                self._stale_jobs |= feeder.changed_jobs & self._job_names
                self._backfill_wake_times[backfill.job] = feeder.wake_time

    def _apply_redefinitions(
        self, connection: sqlite3.Connection, job_names: set[str], now: float
    ) -> list[Run]:
        """Record skips before planning, so that the plan starts no follower without them."""
        if not job_names:
            return []
        skips = carry_over_pending_entries(connection, self.config, job_names, now)
        plan = Plan(skips=[(skip, ()) for skip in skips])
        return self._record_plan(connection, plan, now - _SKIP_OFFSET_SECONDS, None)[0]

    def _sync_definitions(
        self, connection: sqlite3.Connection, job_names: list[str], now: float
    ) -> tuple[set[str], dict[str, float]]:
        """Return the newly registered jobs, and the conflicting jobs with their change times."""
        if not self._definitions:
            return set(), {}
        if self._needs_registration:
            delete_future_skips(connection, now)
            return self._definitions.register_definitions(connection, now, self._tick), {}
        conflicts = self._definitions.find_conflicting_definitions(connection, job_names)
        if self._tick is None and any(
            registered_at + CONFLICT_BACKOFF_SECONDS <= now for registered_at in conflicts.values()
        ):
            return self._definitions.register_definitions(connection, now, None), {}
        return set(), conflicts

    def _record_plan(
        self, connection: sqlite3.Connection, plan: Plan, now: float, processes: str | None
    ) -> tuple[list[Run], list[LaunchSpec]]:
        runs, launch_specs = [], []
        starting_jobs = {start.entry.job for start in plan.starts}
        for skip, attempts in plan.skips:
            # Backdate the skip, so that the run started in this pass is the job's latest.
            skipped_at = now - _SKIP_OFFSET_SECONDS if skip.ref.job in starting_jobs else now
            template = Run("", "skipped", skipped_at, reason=skip.reason, source=self._source)
            run = build_instant_run(skip.ref, attempts, template, request=skip.request_id)
            runs.append(replace(run, id=insert_run(connection, run)))
        for start in plan.starts:
            run, token = build_claimed_run(start, now, self._source)
            owner = CLUSTER_PROCESSES if self.config.jobs[run.job].kubernetes else processes
            run_id = insert_run(connection, run, token=token, processes=owner)
            runs.append(replace(run, id=run_id))
            launch_specs.append(build_launch_spec(self.config, start, run, token))
        return runs, launch_specs

    def _update_from_plan(self, plan: Plan) -> None:
        evaluated_jobs, self._stale_jobs, self._needs_registration = self._stale_jobs, set(), False
        for times, new_times in (
            (self._wake_times, plan.wake_times),
            (self._resume_times, plan.rerun_wake_times),
            (self._waiting_for_slot, plan.waiting_for_slot),
        ):
            _replace_times(times, evaluated_jobs, new_times.items())
        self.waiting_jobs = (self.waiting_jobs - evaluated_jobs) | plan.waiting_jobs
        self._jobs_with_pending_entries -= evaluated_jobs
        self._jobs_with_pending_entries.update(
            name for name, planner_state in plan.planner_states.items() if planner_state.items
        )
        # A tick starts only the firings of its boundary, however long it runs.
        wake_times = self._wake_times if self._is_daemon else self._resume_times
        self.next_wake_at = min(
            min(times.values(), default=inf) for times in (wake_times, self._backfill_wake_times)
        )


def _replace_times(
    times: dict[str, float], job_names: Iterable[str], new_times: Iterable[tuple[str, float]]
) -> None:
    for name in job_names:
        times.pop(name, None)
    times.update((name, timestamp) for name, timestamp in new_times if timestamp < inf)
