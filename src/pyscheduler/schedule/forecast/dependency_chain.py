"""Upstream and downstream entries of an entry, for both recorded runs and forecasts."""

from collections.abc import Iterator
from itertools import islice

from pyscheduler.schedule.forecast.external_firings import is_sensor
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.forecast.run_matcher import CLOCK_SKEW_TOLERANCE_SECONDS, is_same_entry
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Dependency

type Upstream = tuple[Dependency, Entry | None]  # None if the upstream runs only manually

_MAX_CANDIDATE_FIRINGS = 3


def find_upstreams(forecaster: Forecaster, entry: Entry) -> list[Upstream]:
    edges = forecaster.config.get_job(entry.job).depends_on
    if not edges:
        return []
    requirements = (
        forecaster.check_dependencies(entry.ref).requirements if entry.run else entry.requirements
    )
    planned = [
        (requirement.edge, forecaster.find_entry(requirement.ref) if requirement.ref else None)
        for requirement in requirements
    ]
    if not entry.run or is_sensor(forecaster.config.get_job(entry.job)):
        return planned
    if entry.firing is not None and entry.job in forecaster.config.graph.per_run_edges:
        # The upstream's latest run may belong to another firing.
        return [pair for pair in planned if pair[1] and pair[1].start <= entry.start] or planned
    if forecaster.config.get_job(entry.job).trigger == "any":
        edges = tuple(dict.fromkeys(edge for edge, _ in planned))
    # An upstream may have been rerun since, so prefer the run that preceded `entry.run`.
    actual_upstreams = {
        edge: upstream
        for edge, run in forecaster.matcher.find_upstream_runs(entry.run, edges)
        if _has_matching_run_date(edge, upstream := forecaster.build_run_entry(run), entry)
    }
    upstreams: list[Upstream] = []
    for edge in edges:
        edge_upstreams = [candidate for planned_edge, candidate in planned if planned_edge == edge]
        earlier_upstreams = [
            candidate
            for candidate in edge_upstreams
            if candidate and candidate.start <= entry.start
        ]
        actual = actual_upstreams.get(edge)
        if actual and len(earlier_upstreams) < max(len(edge_upstreams), 1):
            earlier_upstreams = [other for other in earlier_upstreams if other != actual] + [actual]
        upstreams += [(edge, upstream) for upstream in earlier_upstreams]
    return upstreams


def find_via_entry(forecaster: Forecaster, entry: Entry) -> Entry | None:
    """Return the upstream entry that determines, or determined, the start of `entry`."""
    if not entry.run:
        return forecaster.find_entry(entry.via_ref) if entry.via_ref else None
    if entry.run.via_run is not None:
        for edge in forecaster.config.get_job(entry.job).depends_on:
            if via_run := forecaster.snapshot.find_run_by_id(edge.job, entry.run.via_run):
                return forecaster.build_run_entry(via_run)
    upstreams = [upstream for _, upstream in find_upstreams(forecaster, entry) if upstream]
    if is_sensor(forecaster.config.get_job(entry.job)):  # it waits after it has started
        return max(upstreams, key=lambda upstream: upstream.finish, default=None)
    latest_finish = entry.start + CLOCK_SKEW_TOLERANCE_SECONDS
    ended = [upstream for upstream in upstreams if upstream.finish <= latest_finish]
    if entry.firing is not None:
        upstreams = ended = [upstream for upstream in ended if upstream.finish > entry.firing]
    return max(ended or upstreams, key=lambda upstream: upstream.finish, default=None)


def iter_via_chain(forecaster: Forecaster, entry: Entry) -> Iterator[Entry]:
    """Yield the `via` entries from `entry` to the root. Stop at the first repeated job."""
    visited_jobs = {entry.job}
    while via := find_via_entry(forecaster, entry):
        yield via
        if via.job in visited_jobs:
            return
        visited_jobs.add(via.job)
        entry = via


def iter_downstream_entries(forecaster: Forecaster, entry: Entry) -> Iterator[tuple[int, Entry]]:
    """Yield `(depth, downstream_entry)` in depth-first order, once for each downstream job."""
    visited_jobs: set[str] = set()
    stack = [(0, entry)]
    while stack:
        depth, upstream = stack.pop()
        if depth:
            yield depth, upstream
        job_names = forecaster.config.graph.downstream.get(upstream.job, ())
        dependents = [
            find_dependent_entry(forecaster, job_name, upstream)
            for job_name in job_names
            if job_name not in visited_jobs
        ]
        for dependent in filter(None, reversed(dependents)):
            visited_jobs.add(dependent.job)
            stack.append((depth + 1, dependent))


def find_dependent_entry(forecaster: Forecaster, job_name: str, upstream: Entry) -> Entry | None:
    for entry in _iter_candidate_entries(forecaster, job_name, upstream):
        if entry.state != "dropped" and any(
            candidate
            and candidate.job == upstream.job
            and is_same_entry(candidate.ref, upstream.ref)
            for _, candidate in find_upstreams(forecaster, entry)
        ):
            return entry
    return None


def _iter_candidate_entries(
    forecaster: Forecaster, job_name: str, upstream: Entry
) -> Iterator[Entry]:
    """Yield the entries of `job_name` that may depend on `upstream`, most likely first."""
    job = forecaster.config.get_job(job_name)
    if job_name in forecaster.config.graph.per_run_edges:
        inherited = forecaster.matcher.per_run.firings
        firings = inherited.get_firings(job_name, upstream.run_date)
        indexes = firings.select_indexes(
            inherited.get_inherited_firing(upstream.ref), upstream.params
        )
        yield from filter(None, (forecaster.find_entry(firings.refs[index]) for index in indexes))
    elif job.is_follower:
        for edge in job.depends_on:
            if edge.job == upstream.job:
                run_date = forecaster.run_dates.shift_date(
                    edge.job, upstream.run_date, -edge.run_date
                )
                if entry := run_date and forecaster.find_entry(EntryRef(job_name, run_date)):
                    yield entry
        return
    origin = (upstream.start if upstream.firing is None else upstream.firing) - 1
    for forward in (True, False):
        entries = iter_entries(forecaster, job_name, origin, forward=forward)
        yield from islice(entries, _MAX_CANDIDATE_FIRINGS)


def _has_matching_run_date(edge: Dependency, upstream: Entry, entry: Entry) -> bool:
    if edge.run_date:
        return upstream.run_date < entry.run_date
    return upstream.run_date == entry.run_date
