"""The plan and the progress of a backfill, shared by the CLI and the timeline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from math import ceil, inf
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.runner.action_targets import find_followers
from pyscheduler.runner.backfill.feeder import compute_item_state
from pyscheduler.runner.backfill.selection import (
    BackfillSpec,
    estimate_chain_duration,
    select_firings,
)
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.store.tables import backfills
from pyscheduler.store.tables.backfills import Backfill, ItemState, ItemTotals
from pyscheduler.text import format_count, format_name_list

_MAX_LISTED_NAMES = 6
_FOLLOWER_SAMPLE_SIZE = 7  # firings: a week of dates includes weekly followers


class BackfillPlan(Struct, frozen=True):
    spec: BackfillSpec
    refs: list[EntryRef]
    followers: list[str]
    expected_seconds: float | None

    def format_selection(self) -> str:
        """Return text such as `2 failed runs of dump, 2027-03-01 to 2027-03-07`."""
        spec = self.spec
        count = format_count(len(self.refs), "failed run" if spec.only_failed else "run")
        return f"{count} of {spec.job}, {spec.first_date} to {spec.last_date}"

    def format_effects(self) -> str:
        parallel = self.spec.parallel
        text = f"Oldest first, {'one' if parallel == 1 else parallel} at a time"
        if self.followers:
            text += f", each followed by {format_name_list(self.followers, _MAX_LISTED_NAMES)}"
        if self.expected_seconds:
            text += f"; about {format_rounded_duration(ceil(self.expected_seconds))}"
        return f"{text}."


class BackfillReport(Struct, frozen=True):
    """The progress of a backfill. The counts are of firings, each with its followers."""

    job: str
    state: Literal["running", "waiting", "finished", "cancelled"]
    first_date: date
    last_date: date
    total: int
    succeeded: int
    failed: int
    blocked: int
    running: int
    pending: int
    unsuccessful_dates: list[date]
    wait_reason: str | None
    started: datetime
    finished: datetime | None
    expected_end: datetime | None

    @property
    def done_count(self) -> int:
        return self.succeeded + self.failed + self.blocked

    def format_progress(self, time_formatter: TimeFormatter) -> str:
        return f"{self.job}: {self.format_counts(time_formatter)}"

    def format_counts(self, time_formatter: TimeFormatter) -> str:
        """Return text such as `12 of 30 done, 1 failed; ends ~14:20`."""
        counts = {"failed": self.failed, "blocked": self.blocked, "running": self.running}
        text = f"{self.done_count:,} of {self.total:,} done"
        text += "".join(f", {count:,} {label}" for label, count in counts.items() if count)
        if self.finished:
            return f"{text}; {self.state} {time_formatter.format_time(self.finished.timestamp())}"
        if self.wait_reason:
            text += f"; waiting: {self.wait_reason}"
        if self.expected_end:
            text += f"; ends ~{time_formatter.format_time(self.expected_end.timestamp())}"
        return text


def plan_backfill(forecaster: StoreForecaster, spec: BackfillSpec) -> BackfillPlan:
    refs = select_firings(forecaster, spec)
    followers = _find_follower_names(forecaster, refs, spec.downstream)
    duration = _estimate_duration(forecaster, [spec.job, *followers])
    return BackfillPlan(
        spec, refs, followers, duration and duration * ceil(len(refs) / spec.parallel)
    )


def list_backfill_reports(forecaster: StoreForecaster) -> list[BackfillReport]:
    """Return the backfills in progress."""
    open_backfills = backfills.read_open_backfills(forecaster.snapshot.connection)
    return [
        _build_report(forecaster, backfill)
        for backfill in open_backfills
        if backfill.at <= forecaster.now
    ]


def find_backfill_report(forecaster: StoreForecaster, job: str) -> BackfillReport | None:
    """Return the latest backfill of `job`, in progress or not."""
    backfill = backfills.read_latest_backfill(forecaster.snapshot.connection, job)
    return _build_report(forecaster, backfill) if backfill else None


def _build_report(forecaster: StoreForecaster, backfill: Backfill) -> BackfillReport:
    connection, closed_at = forecaster.snapshot.connection, backfill.closed_at
    totals = backfills.read_item_totals(connection, backfill)
    counts = Counter({state: total.count for state, total in totals.items()})
    unsuccessful_items = [
        *backfills.read_items(connection, backfill, "failed"),
        *backfills.read_items(connection, backfill, "blocked"),
    ]
    if backfill.is_cancelled:  # no runner records the end of the runs that were then in progress
        for item in backfills.read_items(connection, backfill, "running"):
            counts["running"] -= 1
            counts[item_state := compute_item_state(forecaster, item)] += 1
            unsuccessful_items += [item] * (item_state in ("failed", "blocked"))
    state: Literal["running", "waiting", "finished", "cancelled"] = "running"
    if closed_at is not None:
        state = "cancelled" if backfill.is_cancelled else "finished"
    elif backfill.wait_reason and not counts["running"]:
        state = "waiting"
    expected_end = None if closed_at else _estimate_end(forecaster, backfill, totals)
    return BackfillReport(
        backfill.job,
        state,
        min(total.first_date for total in totals.values()),
        max(total.last_date for total in totals.values()),
        counts.total(),
        counts["success"],
        counts["failed"],
        counts["blocked"],
        counts["running"],
        counts["pending"],
        sorted({item.ref.run_date for item in unsuccessful_items}),
        backfill.wait_reason,
        to_utc_datetime(backfill.at),
        None if closed_at is None else to_utc_datetime(closed_at),
        None if expected_end is None else to_utc_datetime(expected_end),
    )


def _estimate_end(
    forecaster: StoreForecaster, backfill: Backfill, totals: Mapping[ItemState, ItemTotals]
) -> float | None:
    """Return the end at the pace so far, or else at the jobs' usual durations."""
    snapshot, start = forecaster.snapshot, forecaster.now
    if not (duration := totals["success"].mean_duration if "success" in totals else None):
        refs = [
            item.ref for item in backfills.read_items(snapshot.connection, backfill, "pending", 1)
        ]
        followers = _find_follower_names(forecaster, refs, backfill.downstream)
        duration = _estimate_duration(forecaster, [backfill.job, *followers])
    if hold := snapshot.find_hold_at(backfill.job, start):
        start = hold.end
    if not duration or start == inf:
        return None
    if (running := totals.get("running")) and running.mean_start:
        start = max(start, running.mean_start + duration)
    pending_count = totals["pending"].count if "pending" in totals else 0
    return start + duration * ceil(pending_count / backfill.parallel)


def _find_follower_names(
    forecaster: StoreForecaster, refs: Sequence[EntryRef], downstream: bool
) -> list[str]:
    sample = list(refs[:_FOLLOWER_SAMPLE_SIZE])
    followers = find_followers(forecaster, sample, include_completed=downstream)
    return [
        name
        for name in dict.fromkeys(ref.job for ref in followers)
        if any(edge.on != "failure" for edge in forecaster.config.jobs[name].depends_on)
    ]


def _estimate_duration(forecaster: StoreForecaster, job_names: list[str]) -> float | None:
    get_duration = forecaster.get_median_duration
    return estimate_chain_duration(forecaster.config, job_names, get_duration) or None
