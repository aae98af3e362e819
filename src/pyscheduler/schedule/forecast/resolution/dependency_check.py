"""The dependency rule: how the states of upstream runs determine an entry's status."""

from collections.abc import Sequence
from math import inf
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from pyscheduler.schedule.model.entries import DropTime, Entry, UpstreamRequirement
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.states import FAILURE_STATES, PENDING_STATES

type DependencyStatus = Literal["released", "waiting", "blocked", "skipped", "dropped"]

# Every dependency must be met, so the most severe status applies.
_STATUS_SEVERITY: tuple[DependencyStatus, ...] = (
    "released",
    "waiting",
    "blocked",
    "skipped",
    "dropped",
)


class DependencyCheck(Struct):
    status: DependencyStatus = "released"
    via: Entry | None = None  # the upstream that finishes last; on a tie, the first listed
    requirements: list[UpstreamRequirement] = []
    waiting_on: dict[str, None] = {}  # an ordered set
    conditional: bool = False
    assumed_upstreams: list[Entry] = []  # upstreams in state `assumed`
    not_before: float = -inf  # the start of the manual run that added the entry's run date
    # Under `trigger: any`, the checks of the edges that could release the entry, best first.
    alternatives: list[DependencyCheck] = []
    is_external: bool = False  # whether another scheduler starts the entry
    ignores_skips: bool = False
    drop_time: DropTime | None = None  # of the entry itself, if it requires a failure
    upstream_drop_time: DropTime | None = None  # the last among its `on: done` upstreams
    # Conditional `on: done` upstreams. Unless they alone trigger the entry, it runs either way.
    optional_upstreams: tuple[tuple[Dependency, Entry], ...] = ()

    @classmethod
    def for_job(cls, job: Job) -> DependencyCheck:
        workflow = job.workflow
        return cls(
            is_external=job.external, ignores_skips=bool(workflow and workflow.ignores_skips)
        )

    def add_upstreams(self, edge: Dependency, upstreams: Sequence[Entry]) -> None:
        if edge.on == "failure" and (drop_time := _find_drop_time(upstreams)):
            self._add_drop_time(drop_time)
        if edge.on == "failure" and len(upstreams) > 1:
            # One failure suffices, so a success decides nothing while other runs can still fail.
            failed = [upstream for upstream in upstreams if upstream.state in FAILURE_STATES]
            undecided = [
                upstream
                for upstream in upstreams
                if _get_dependency_status(edge, upstream) in ("waiting", "released")
            ]
            upstreams = (
                [min(failed, key=attrgetter("finish"))] if failed else undecided or upstreams
            )
        for upstream in upstreams:
            if upstream.state == "dropped" and edge.on == "done":
                self._wait_for_drop(upstream)
                continue
            if self.ignores_skips and upstream.state in ("skipped", "dropped"):
                continue
            status = _get_dependency_status(edge, upstream)
            if upstream.state == "unknown" and status == "blocked" and self.is_external:
                status = "released"  # only a forecast rests on it, not the start of a command
            self._escalate_status(status)
            self.requirements.append(UpstreamRequirement(edge, upstream.ref))
            if upstream.drop_time and edge.on == "success":
                self._add_drop_time(upstream.drop_time)
            if upstream.drop_time and edge.on == "done" and status == "waiting":
                self.optional_upstreams += ((edge, upstream),)
            else:
                self._wait_for_finish(edge, upstream, status)

    def has_only_optional_triggers(self, triggering_edges: Sequence[Dependency]) -> bool:
        """Return whether no upstream entry of `triggering_edges` is sure to exist."""
        optional_count = sum(edge in triggering_edges for edge, _ in self.optional_upstreams)
        return optional_count > 0 and optional_count == sum(
            requirement.edge in triggering_edges and requirement.ref is not None
            for requirement in self.requirements
        )

    def resolve_optional_upstreams(self, *, is_required: bool) -> None:
        """Wait until the optional upstreams finish if `is_required`, or else are dropped."""
        drop_times: list[DropTime] = []
        for edge, upstream in self.optional_upstreams:
            if is_required:
                self._wait_for_finish(edge, upstream, "waiting")
                drop_times += filter(None, [upstream.drop_time])
            else:
                self._wait_for_drop(upstream)
        if drop_times:
            self._add_drop_time(max(drop_times))

    def _add_drop_time(self, drop_time: DropTime) -> None:
        self.drop_time = min(drop_time, self.drop_time or drop_time)

    def _wait_for_drop(self, upstream: Entry) -> None:
        if drop_time := upstream.drop_time:
            self.upstream_drop_time = max(drop_time, self.upstream_drop_time or drop_time)

    def _wait_for_finish(self, edge: Dependency, upstream: Entry, status: DependencyStatus) -> None:
        if upstream.state == "assumed":
            self.assumed_upstreams.append(upstream)
        if self.via is None or upstream.finish > self.via.finish:
            self.via = upstream
        if upstream.waiting_on:
            self.waiting_on.update(dict.fromkeys(upstream.waiting_on))
        elif status == "blocked":
            self.waiting_on[upstream.job] = None
        if upstream.conditional or (edge.on == "failure" and upstream.state not in FAILURE_STATES):
            self.conditional = True

    def add_unscheduled_upstream(self, edge: Dependency, roots: Sequence[str] = ()) -> None:
        """Add an upstream that is manual, disabled or in a cycle, or that follows such `roots`."""
        self.requirements.append(UpstreamRequirement(edge, None))
        self.waiting_on.update(dict.fromkeys(roots or [edge.job]))

    def add_held_upstream(self) -> None:
        """Add an upstream that has no entry, because a hold excluded the run that it follows."""
        self._escalate_status("skipped")

    def add_absent_failure(self) -> None:
        """Add an `on: failure` dependency whose upstream has no run of the entry's date."""
        self._escalate_status("dropped")

    def reject_assumed_upstreams(self, status: Literal["blocked", "skipped"]) -> None:
        """Stop the entry from starting on the assumption that its upstreams have run."""
        self._escalate_status(status)
        if status == "blocked":
            self.waiting_on.update(dict.fromkeys(entry.job for entry in self.assumed_upstreams))

    def add_best_alternative(self, alternatives: Sequence[DependencyCheck]) -> None:
        """Add the one of `alternatives` that releases the entry first, or all if none can."""
        self.alternatives = sorted(alternatives, key=_rank_alternative)
        if all(check.drop_time for check in alternatives):
            self._add_drop_time(max(filter(None, (check.drop_time for check in alternatives))))
        for check in self.alternatives:
            if _rank_alternative(check)[0] > _rank_alternative(self.alternatives[0])[0]:
                break
            self._escalate_status(check.status)
            self.requirements += check.requirements
            self.waiting_on |= check.waiting_on
            self.conditional |= check.conditional
            self.assumed_upstreams += check.assumed_upstreams
            if check.via and (self.via is None or check.via.finish > self.via.finish):
                self.via = check.via
            if not check.waiting_on:
                break

    def _escalate_status(self, status: DependencyStatus) -> None:
        if status != self.status:
            self.status = max(self.status, status, key=_STATUS_SEVERITY.index)


def _find_drop_time(upstreams: Sequence[Entry]) -> DropTime | None:
    """Return when none of `upstreams` can fail any more, or None if that is unknown."""
    drop_times = []
    for upstream in upstreams:
        if upstream.drop_time:
            drop_times.append(upstream.drop_time)
        elif upstream.state in ("success", "running") or upstream.state in PENDING_STATES:
            drop_times.append(DropTime(upstream.finish, upstream.job))
        elif upstream.state in ("blocked", "missed"):
            drop_times.append(DropTime(upstream.start, upstream.job))
        else:
            return None
    return max(drop_times, default=None)


def _rank_alternative(check: DependencyCheck) -> tuple[int, bool, bool, float, bool]:
    status = "waiting" if check.status == "released" else check.status
    severity = _STATUS_SEVERITY.index("blocked" if check.waiting_on else status)
    finish = check.via.finish if check.via else inf
    is_assumed = bool(check.assumed_upstreams)
    return severity, check.conditional, is_assumed, finish, check.status != "released"


def _get_dependency_status(edge: Dependency, upstream: Entry) -> DependencyStatus:
    state = upstream.state
    if upstream.queue_wait and upstream.queue_wait.start is None:
        return "skipped"  # it may still be queued, until a newer firing replaces it
    if state in PENDING_STATES or state == "running":
        return "waiting"
    if state == "dropped":
        return state
    if state in ("skipped", "held"):
        return "skipped"
    if state == "assumed":
        return "released"
    if edge.on == "failure":
        return "released" if state in FAILURE_STATES else "dropped"
    if state == "success" or (edge.on == "done" and state in FAILURE_STATES):
        return "released"
    if state == "unknown" and edge.on == "done" and upstream.finish > upstream.start:
        return "released"
    return "blocked"
