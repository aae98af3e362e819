"""Evaluation of all dependency edges of an entry."""

from collections.abc import Sequence
from datetime import date
from math import inf

from pyscheduler.schedule.forecast.resolution.dependency_check import DependencyCheck
from pyscheduler.schedule.forecast.resolution.upstream_entries import (
    Computation,
    UpstreamEntryFinder,
)
from pyscheduler.schedule.forecast.run_dates import (
    ONE_DAY,
)
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Dependency, Job


class DependencyChecker(UpstreamEntryFinder):
    def _compute_dependency_check(self, job: Job, ref: EntryRef) -> Computation[DependencyCheck]:
        check, day, firing = DependencyCheck.for_job(job), ref.run_date, ref.firing
        any_edges = self._graph.get_releasing_edges(job.name) if job.trigger == "any" else ()
        if any_edges and (alternatives := (yield from self._find_alternatives(any_edges, ref))):
            check.add_best_alternative(alternatives)
        else:
            any_edges = ()
        triggering_edges = self._graph.triggering_edges.get(job.name, ())
        is_due = firing is not None or any(
            self._is_due_on(edge.job, day) if edge.run_date else bool(check.via)
            for edge in any_edges
        )
        is_triggered_by_earlier_date = triggering_edges and triggering_edges[0].run_date
        if is_triggered_by_earlier_date and (
            yield from self._are_triggers_held(triggering_edges, day)
        ):
            return DependencyCheck()
        for edge in job.depends_on:
            if edge in any_edges:
                continue
            if edge.run_date == 0:
                upstreams = yield from self._find_same_date_entries(edge, ref)
                if not upstreams and edge.job not in self._graph.unscheduled_jobs:
                    yield from self._add_absent_upstream(check, edge, day)
                    continue
            elif self._graph.is_loop(job.name, edge):
                upstreams = yield from self._find_loop_entries(edge, day)
            else:
                # Falling back to an older run of a triggering edge would reuse that run.
                ignore_skipped = edge not in triggering_edges
                upstreams = yield from self._find_earlier_entries(
                    edge, day, ignore_skipped=ignore_skipped
                )
            requirement_count = len(check.requirements)
            check.add_upstreams(edge, upstreams)
            if edge in triggering_edges and len(check.requirements) > requirement_count:
                is_due = is_due or edge.run_date == 0 or self._is_due_on(edge.job, day)
            elif not upstreams and edge.job in self._graph.unscheduled_jobs:
                check.add_unscheduled_upstream(edge)
            elif not upstreams and edge.on == "failure" and self.now > -inf:
                check.add_absent_failure()
        if check.optional_upstreams:
            is_required = firing is None and check.has_only_optional_triggers(triggering_edges)
            check.resolve_optional_upstreams(is_required=is_required)
        if is_due and is_triggered_by_earlier_date:
            is_due = yield from self._wait_for_added_date(job, day, check)
        return check if is_due else DependencyCheck()

    def _add_absent_upstream(
        self, check: DependencyCheck, edge: Dependency, day: date
    ) -> Computation[None]:
        """Add `edge` to `check`, where its upstream has no entry on `day`."""
        roots = self._graph.get_roots(edge.job)
        triggering_edges = self._graph.triggering_edges.get(edge.job, ())
        if edge.on == "failure":
            check.add_absent_failure()
        elif roots <= self._graph.unscheduled_jobs and not self._is_due_on(edge.job, day):
            check.add_unscheduled_upstream(edge, sorted(roots))
        elif (
            any(triggering_edge.run_date for triggering_edge in triggering_edges)
            and self._is_due_on(edge.job, day)
            and (yield from self._are_triggers_held(triggering_edges, day))
        ):
            check.add_held_upstream()
        else:
            check.add_upstreams(edge, (yield from self._find_latest_due(edge, day)))

    def _wait_for_added_date(
        self, job: Job, day: date, check: DependencyCheck
    ) -> Computation[bool]:
        """Delay a follower of earlier dates until a trigger's run of an unscheduled `day` starts.

        Return False if no trigger runs on `day`.
        """
        if self.run_dates.is_scheduled_date(job.name, day):
            return True
        starts = []
        is_carried = (day, None) in self.state_resolver.get_carried_firings(job)
        for edge in self._graph.triggering_edges[job.name]:
            for entry in (yield from self._find_required_entries(edge, day, None)):
                # A run under a former definition did not add `day`; an edit must not do so later.
                since = -inf if is_carried else self.snapshot.get_first_seen(edge.job) or -inf
                attempts = self.find_attempts(entry.ref)
                starts += [run.started for run in attempts if run.started >= since]
        check.not_before = min(starts, default=-inf)
        return bool(starts)

    def _find_alternatives(
        self, edges: Sequence[Dependency], ref: EntryRef
    ) -> Computation[list[DependencyCheck]]:
        """Return a check for each of `edges` whose upstream can release the entry `ref`."""
        day, alternatives = ref.run_date, []
        if ref.job in self._graph.per_run_edges and ref.firing is not None:
            # Only the upstreams that share the firing; the others' earlier runs had their entries.
            get_firings = self.matcher.per_run.firings.get_firings
            edges = [
                edge
                for edge in edges
                if get_firings(edge.job, day).includes(ref.firing, ref.params)
            ]
        for edge in edges:
            if edge.run_date == 0:
                upstreams = yield from self._find_same_date_entries(edge, ref)
            elif ref.firing is not None or self._is_due_on(edge.job, day):
                upstreams = yield from self._find_earlier_entries(
                    edge, day, ignore_skipped=ref.firing is not None
                )
            else:
                continue
            check = DependencyCheck.for_job(self.config.get_job(ref.job))
            check.add_upstreams(edge, upstreams)
            if not upstreams and edge.job in self._graph.unscheduled_jobs:
                check.add_unscheduled_upstream(edge)
            check.resolve_optional_upstreams(is_required=True)
            if check.requirements:
                alternatives.append(check)
        return alternatives

    def _are_triggers_held(self, edges: Sequence[Dependency], day: date) -> Computation[bool]:
        """Return whether holds exclude the earlier runs that would trigger a follower on `day`.

        Ignoring the held runs would let the last run before the hold release every later date.
        """
        for edge in edges:
            if not self._is_due_on(edge.job, day):
                continue
            if previous_date := self.run_dates.find_previous_date(edge.job, day):
                entries = yield from self._find_required_entries(edge, previous_date, None)
                if any(
                    entry.run or entry.queue_wait or entry.state not in ("held", "skipped")
                    for entry in entries
                ):
                    return False
                # An upstream that is itself a follower of a held job has no entry.
                roots = self._graph.get_roots(edge.job)
                if not entries and not any(map(self.snapshot.get_holds, roots)):
                    return False
        return True

    def _is_due_on(self, job_name: str, day: date) -> bool:
        return self.run_dates.find_previous_date(job_name, day + ONE_DAY) == day
