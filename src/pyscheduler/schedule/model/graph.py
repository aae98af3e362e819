"""The job dependency graph. All algorithms are iterative, so a chain may be of any length."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from pyscheduler.schedule.model.jobs import Dependency, Job


class DependencyGraph:
    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self._jobs = jobs
        self.downstream: dict[str, list[str]] = {}
        for job in jobs.values():
            for upstream in dict.fromkeys(edge.job for edge in job.depends_on):
                self.downstream.setdefault(upstream, []).append(job.name)
        dependent_jobs = [job_name for job_name, job in jobs.items() if job.depends_on]

        self.cycles = [
            component
            for component in _iter_strong_components(dependent_jobs, self._get_same_date_upstreams)
            if len(component) > 1 or component[0] in self._get_same_date_upstreams(component[0])
        ]
        self.cyclic_jobs = frozenset(job_name for cycle in self.cycles for job_name in cycle)
        # These jobs never start automatically.
        self.unscheduled_jobs = self.cyclic_jobs | {
            job_name for job_name, job in jobs.items() if job.is_manual or not job.enabled
        }
        components = _iter_strong_components(dependent_jobs, self._get_all_upstreams)
        self._loop_indexes = {
            job_name: index for index, component in enumerate(components) for job_name in component
        }
        # Topological order, upstreams first. Independent jobs have no rank.
        components = _iter_strong_components(dependent_jobs, self._get_forward_upstreams)
        self.rank = {component[0]: index for index, component in enumerate(components, 1)}
        # The edges that determine each follower's run dates.
        self.triggering_edges: dict[str, tuple[Dependency, ...]] = {}
        # The edges whose runs each give a follower an entry. Absent for a follower of dates.
        self.per_run_edges: dict[str, tuple[Dependency, ...]] = {}
        self._roots: dict[str, frozenset[str]] = {}
        for job_name in self.rank:
            if jobs[job_name].is_follower and job_name not in self.unscheduled_jobs:
                edges = self.get_releasing_edges(job_name)
                if per_run_edges := tuple(filter(self._is_per_run, edges)):
                    edges = self.per_run_edges[job_name] = per_run_edges
                self.triggering_edges[job_name] = edges
                # With one upstream, its set is shared instead of copied.
                roots, *other_roots = [self.get_roots(edge.job) for edge in edges] or [frozenset()]
                self._roots[job_name] = roots.union(*other_roots) if other_roots else roots

    @cached_property
    def job_indexes(self) -> Mapping[str, int]:
        """Each job's position in the config, which breaks ties for a `max_parallel` slot."""
        return {job_name: index for index, job_name in enumerate(self._jobs)}

    def get_roots(self, job_name: str) -> frozenset[str]:
        """Return the root jobs of the chains that determine the run dates of `job_name`."""
        return self._roots[job_name] if job_name in self._roots else frozenset([job_name])

    def get_releasing_edges(self, job_name: str) -> tuple[Dependency, ...]:
        """Return the edges of which one suffices under `trigger: any`."""
        if job_name in self.per_run_edges:
            return self.per_run_edges[job_name]
        edges = self.get_forward_edges(job_name)
        return tuple([edge for edge in edges if edge.run_date == 0] or edges)

    def get_per_run_chain(self, job_name: str) -> list[str]:
        """Return `job_name` and the jobs that it follows, transitively, by `per: run` edges."""
        return _find_reachable(
            [job_name], lambda name: [edge.job for edge in self.per_run_edges.get(name, ())]
        )

    def _is_per_run(self, edge: Dependency) -> bool:
        # A follower of dates has one run per date, so following its runs is following its dates.
        has_firings = edge.job in self.per_run_edges or edge.job not in self.triggering_edges
        return edge.per == "run" and edge.run_date == 0 and has_firings

    def is_loop(self, job_name: str, edge: Dependency) -> bool:
        """Return whether `edge` is an earlier-date edge that leads back to `job_name`."""
        return edge.run_date < 0 and self._loop_indexes[job_name] == self._loop_indexes[edge.job]

    def get_edges(self, job_name: str) -> tuple[Dependency, ...]:
        """Return the edges that determine the job's start times; empty for a job in a cycle."""
        if job_name in self.cyclic_jobs or job_name not in self._jobs:
            return ()
        return self._jobs[job_name].depends_on

    def get_forward_edges(self, job_name: str) -> list[Dependency]:
        """Return the edges of `job_name` that do not lead back to it."""
        return [edge for edge in self.get_edges(job_name) if not self.is_loop(job_name, edge)]

    def get_upstream_closure(self, job_names: Iterable[str]) -> list[str]:
        """Return `job_names` and their transitive upstreams, in topological order."""
        reachable = _find_reachable(
            job_names, lambda job_name: [edge.job for edge in self.get_edges(job_name)]
        )
        return sorted(reachable, key=lambda job_name: self.rank.get(job_name, 0))

    def get_downstream_closure(self, job_names: Iterable[str]) -> list[str]:
        return _find_reachable(job_names, lambda job_name: self.downstream.get(job_name, ()))

    def iter_components(self, job_names: Iterable[str]) -> Iterator[list[str]]:
        """Yield each set of jobs that dependencies connect to one of `job_names`, once."""
        visited: set[str] = set()
        for job_name in job_names:
            if job_name not in visited:
                visited.update(component := _find_reachable([job_name], self._get_neighbours))
                yield component

    def _get_neighbours(self, job_name: str) -> list[str]:
        return [*self._get_all_upstreams(job_name), *self.downstream.get(job_name, ())]

    def _get_all_upstreams(self, job_name: str) -> list[str]:
        return [edge.job for edge in self._jobs[job_name].depends_on]

    def _get_same_date_upstreams(self, job_name: str) -> list[str]:
        return [edge.job for edge in self._jobs[job_name].depends_on if edge.run_date == 0]

    def _get_forward_upstreams(self, job_name: str) -> list[str]:
        return [edge.job for edge in self.get_forward_edges(job_name)]


type _NeighbourGetter = Callable[[str], Iterable[str]]


def _find_reachable(job_names: Iterable[str], get_neighbours: _NeighbourGetter) -> list[str]:
    reachable = list(dict.fromkeys(job_names))
    visited = set(reachable)
    for job_name in reachable:
        for neighbour in get_neighbours(job_name):
            if neighbour not in visited:
                visited.add(neighbour)
                reachable.append(neighbour)
    return reachable


def _iter_strong_components(
    job_names: Iterable[str], get_neighbours: _NeighbourGetter
) -> Iterator[list[str]]:
    """Yield the strongly connected components, each after those it reaches (Gabow's algorithm)."""
    path_indexes: dict[str, int | None] = {}  # None once the job's component has been yielded
    path: list[str] = []
    boundaries: list[int] = []
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(job_names))]
    while stack:
        parent, neighbour_iterator = stack[-1]
        for job_name in neighbour_iterator:
            if job_name not in path_indexes:
                path_indexes[job_name] = len(path)
                boundaries.append(len(path))
                path.append(job_name)
                stack.append((job_name, iter(get_neighbours(job_name))))
                break
            if (path_index := path_indexes[job_name]) is not None:
                while boundaries[-1] > path_index:
                    boundaries.pop()
        else:
            stack.pop()
            if parent is not None and boundaries[-1] == path_indexes[parent]:
                start = boundaries.pop()
                path[start:], component = [], path[start:]
                path_indexes.update(dict.fromkeys(component))
                yield component
