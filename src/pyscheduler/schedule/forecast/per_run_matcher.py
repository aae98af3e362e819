"""Matching of the implicit runs of `per: run` followers to the firings that they inherit."""

from collections.abc import Sequence
from math import inf
from typing import Protocol

from msgspec.structs import replace

from pyscheduler.schedule.forecast.inherited_firings import InheritedFirings
from pyscheduler.schedule.forecast.run_dates import RunDates
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef, get_entry_key
from pyscheduler.schedule.model.jobs import Dependency
from pyscheduler.schedule.model.runs import Run, sort_by_attempt
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.params import NO_PARAMS
from pyscheduler.schedule.timeutils.timezones import to_local_date


class UpstreamMatcher(Protocol):
    """The methods of `RunMatcher` that this module requires."""

    def match_run(self, run: Run) -> EntryRef: ...

    def find_upstream_runs(
        self, run: Run, edges: Sequence[Dependency]
    ) -> list[tuple[Dependency, Run]]: ...


class PerRunMatcher:
    """An implicit run belongs to the upstream run that ended last before its start."""

    def __init__(
        self,
        config: Config,
        snapshot: Snapshot,
        run_dates: RunDates,
        matcher: UpstreamMatcher,
        clock_skew_seconds: float,
    ) -> None:
        self._config, self._snapshot, self._matcher = config, snapshot, matcher
        self._clock_skew_seconds = clock_skew_seconds
        self._per_run_edges = config.graph.per_run_edges
        self._refs: dict[tuple[str, float, int], EntryRef] = {}
        # A bound method would be a strong reference to `matcher`, which is a weak proxy.
        self.firings = InheritedFirings(
            config, snapshot, run_dates, lambda run: matcher.match_run(run)
        )

    def match_implicit_run(self, run: Run) -> EntryRef:
        chain: list[Run] = []
        while not (ref := self._refs.get(_get_run_key(run))):
            if run.job not in self._per_run_edges or not run.is_implicit:
                ref = self._matcher.match_run(run)
                ref = replace(ref, firing=self.firings.get_inherited_firing(ref))
                break
            chain.append(run)
            upstreams = self._matcher.find_upstream_runs(run, self._per_run_edges[run.job])
            if not upstreams:
                ref = self._find_latest_firing(run)
                break
            run = upstreams[0][1]
        for run in reversed(chain):
            if run.run_date and run.run_date != ref.run_date:
                ref = EntryRef(run.job, run.run_date, None, run.params or NO_PARAMS, run)
            else:
                ref = self._select_simultaneous_firing(run, replace(ref, job=run.job, run=run))
            self._refs[_get_run_key(run)] = ref
        return ref

    def find_attempts(self, ref: EntryRef) -> list[Run]:
        """Return all attempts at `ref`, an entry with an inherited firing, in order."""
        assert ref.firing is not None
        snapshot, key = self._snapshot, get_entry_key(ref)
        recorded_runs = snapshot.get_runs_by_date(ref.job, ref.run_date, ref.firing)
        runs = [run for run in recorded_runs if run.entry_params == ref.params]
        after = ref.firing - self._clock_skew_seconds
        while run := snapshot.find_earliest_run(ref.job, after):
            run_ref, after = self._matcher.match_run(run), run.started
            if (run_ref.firing or -inf) > ref.firing:
                break
            if run.is_implicit and get_entry_key(run_ref) == key:
                runs.append(run)
        return sort_by_attempt(runs)

    def _find_latest_firing(self, run: Run) -> EntryRef:
        """Return the entry for `run` according to the schedules alone."""
        as_of = run.started + self._clock_skew_seconds
        refs = self.firings.iter_refs(run.job, as_of, forward=False)
        day = to_local_date(run.started, self._config.get_job(run.job).zone)
        return next(refs, None) or EntryRef(run.job, day)

    def _select_simultaneous_firing(self, run: Run, ref: EntryRef) -> EntryRef:
        """Return `ref`, or a simultaneous entry with other `params` if `ref` has already run."""
        if ref.firing is None:
            return ref
        firings = self.firings.get_firings(run.job, ref.run_date)
        candidates = [firings.refs[index] for index in firings.get_indexes_at(ref.firing)]
        if not candidates or [candidate.params for candidate in candidates] == [ref.params]:
            return ref
        earlier_runs = self._snapshot.get_runs(run.job, ref.firing, run.started)
        used_keys = {get_entry_key(self._matcher.match_run(earlier)) for earlier in earlier_runs}
        candidates.sort(
            key=lambda candidate: (
                get_entry_key(candidate) in used_keys,
                candidate.params != (run.params or ref.params),
            )
        )
        return replace(candidates[0], firing=ref.firing, run=run)


def _get_run_key(run: Run) -> tuple[str, float, int]:
    return run.job, run.started, run.id
