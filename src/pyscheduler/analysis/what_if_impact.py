"""The impact of a what-if: the entries that change and the deadlines that get worse."""

from collections.abc import Collection, Iterator
from operator import attrgetter
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.analysis.causes import DeadlineRisk
from pyscheduler.analysis.job_status import compute_job_status
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.forecast.dependency_chain import iter_downstream_entries
from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineStatus
from pyscheduler.schedule.model.entries import Entry, EntryRef, get_entry_key
from pyscheduler.schedule.model.states import (
    DEADLINE_SEVERITY_ORDER,
    NEVER_RUN_STATES,
    PENDING_STATES,
)


class EntryChange(Struct, frozen=True):
    before: Entry
    after: Entry
    deadline_status_before: DeadlineStatus | None
    risk: DeadlineRisk | None  # the deadline status with the what-if applied

    @property
    def delay(self) -> float:
        return self.after.finish - self.before.finish

    @property
    def breaks_deadline(self) -> bool:
        """Whether the deadline's state is worse than before, or it is missed by more."""
        if self.risk is None or (deadline_status := self.risk.deadline_status).state == "on_track":
            return False
        status_before = self.deadline_status_before
        if status_before is None:
            return True
        return _get_severity_key(deadline_status) > _get_severity_key(status_before)


class WhatIfImpact(Struct, frozen=True):
    changes: list[EntryChange]  # includes the what-if's own entries; upstreams first
    now: float

    def format_broken_deadlines(self, zone: ZoneInfo) -> list[str]:
        """Return a sentence for each deadline that got worse, earliest deadline first."""
        risks = [change.risk for change in self.changes if change.risk and change.breaks_deadline]
        risks.sort(key=lambda risk: risk.deadline_status.deadline)
        return [risk.format_sentence(TimeFormatter(zone, self.now)) for risk in risks]


def get_current_or_next_ref(forecaster: StoreForecaster, job_name: str) -> EntryRef:
    """Return the entry that a what-if on `job_name` applies to: running, overdue or next."""
    status = compute_job_status(forecaster, job_name)
    overdue = status.overdue_entry
    if overdue and overdue.state not in PENDING_STATES:
        overdue = None
    if entry := next(filter(None, [*status.running, overdue, status.next_entry]), None):
        return entry.ref
    raise PyschedError(f"{job_name} is not running and has no upcoming run to apply a what-if to")


def compute_impact(
    what_if_forecaster: StoreForecaster, jobs: Collection[str] | None = None
) -> WhatIfImpact:
    """Compare `what_if_forecaster` with the baseline, for `jobs` or for all jobs if None.

    Each downstream job appears once, with its first dependent entry.
    """
    baseline = what_if_forecaster.build_baseline()
    refs: dict[object, EntryRef] = {}
    for what_if in what_if_forecaster.what_ifs:
        # A failure drops some entries and adds others, so traverse both forecasts.
        for forecaster in (baseline, what_if_forecaster) if what_if.fails else (baseline,):
            for entry in _iter_affected_entries(forecaster, what_if.ref):
                refs.setdefault((entry.job, entry.run_date, entry.firing), entry.ref)
    for ref in _iter_requeued_refs(baseline, what_if_forecaster):
        if (ref.job, ref.run_date, ref.firing) not in refs:
            for entry in _iter_affected_entries(baseline, ref):
                refs.setdefault((entry.job, entry.run_date, entry.firing), entry.ref)
    changes = []
    selected_jobs = None if jobs is None else set(jobs)
    for ref in refs.values():
        if selected_jobs is not None and ref.job not in selected_jobs:
            continue
        before, after = _find_entry(baseline, ref), _find_entry(what_if_forecaster, ref)
        if before and after and _get_comparison_key(before) != _get_comparison_key(after):
            status_before = baseline.analyzer.get_deadline_status(before)
            risk = what_if_forecaster.analyzer.find_deadline_risk(after)
            changes.append(EntryChange(before, after, status_before, risk))
    rank = what_if_forecaster.config.graph.rank
    changes.sort(key=lambda change: (change.before.start, rank.get(change.before.job, 0)))
    return WhatIfImpact(changes, what_if_forecaster.now)


def _iter_requeued_refs(
    baseline: StoreForecaster, what_if_forecaster: StoreForecaster
) -> Iterator[EntryRef]:
    """Yield each job's first entry whose wait in a queue the what-ifs change."""
    for job_name in what_if_forecaster.get_queue_peers(what_if_forecaster.what_if_jobs):
        before, after = (
            {
                (get_entry_key(wait.ref), wait.start): wait
                for wait in source.get_queue_waits(job_name)
            }
            for source in (baseline, what_if_forecaster)
        )
        if changed_waits := [
            (before.get(key) or after[key]) for key in before.keys() ^ after.keys()
        ]:
            yield min(changed_waits, key=attrgetter("ready_at")).ref


def _iter_affected_entries(forecaster: StoreForecaster, ref: EntryRef) -> Iterator[Entry]:
    if entry := _find_entry(forecaster, ref):
        yield entry
        yield from (downstream for _, downstream in iter_downstream_entries(forecaster, entry))


def _find_entry(forecaster: StoreForecaster, ref: EntryRef) -> Entry | None:
    if ref.run:  # the run may have finished since `ref` was selected
        ref = replace(ref, run=forecaster.snapshot.find_run_by_id(ref.job, ref.run.id))
    return forecaster.find_entry(ref)


def _get_severity_key(deadline_status: DeadlineStatus) -> tuple[int, float]:
    return DEADLINE_SEVERITY_ORDER.index(deadline_status.state), deadline_status.finish


def _get_comparison_key(entry: Entry) -> object:
    if entry.state in NEVER_RUN_STATES:
        return entry.state
    return entry.start, entry.finish, entry.state, entry.conditional
