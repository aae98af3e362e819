"""The upstreams of one entry, and how much later each could finish without delaying it."""

from collections.abc import Hashable, Iterator
from heapq import heappop, heappush
from itertools import count
from math import inf

from msgspec import Struct

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.formatting.times import format_rounded_duration
from pyscheduler.schedule.forecast.dependency_chain import find_upstreams, find_via_entry
from pyscheduler.schedule.model.entries import Entry, get_entry_key
from pyscheduler.schedule.model.states import NEVER_RUN_STATES, STUCK_STATES

MAX_PATH_NODES = 100


class PathEdge(Struct, frozen=True):
    """An upstream that an entry waits for. `entry` is None if `job` has no forecast."""

    job: str
    entry: Entry | None
    slack: float  # before it delays that entry; inf if it cannot


class PathNode(Struct, frozen=True):
    entry: Entry
    slack: float  # before it delays the target; inf if it cannot
    parents: list[PathEdge]  # least slack first

    @property
    def is_critical(self) -> bool:
        return self.slack == 0


def compute_critical_path(forecaster: StoreForecaster, target: Entry) -> list[PathNode]:
    """Return the transitive upstreams of `target` by start time, and then `target`.

    Of more than `MAX_PATH_NODES`, those with the least slack are returned.
    """
    nodes: dict[Hashable, PathNode] = {}
    sequence = count()
    heap = [(0.0, next(sequence), target)]
    while heap and len(nodes) < MAX_PATH_NODES:
        slack, _, entry = heappop(heap)
        if (key := get_entry_key(entry.ref)) in nodes:
            continue
        # A loop's chain would otherwise lead through every earlier date.
        is_history = entry.run_date < target.run_date and entry.state == "success"
        edges = [] if is_history else list(_iter_edges(forecaster, entry))
        nodes[key] = PathNode(entry, slack, sorted(edges, key=lambda edge: edge.slack))
        for edge in edges:
            if edge.entry:
                heappush(heap, (slack + edge.slack, next(sequence), edge.entry))
    target_node, *upstream_nodes = nodes.values()
    upstream_nodes.reverse()  # so that an upstream precedes a dependent with the same start
    return [*sorted(upstream_nodes, key=lambda node: node.entry.start), target_node]


def format_slack(seconds: float) -> str:
    return "any" if seconds == inf else format_rounded_duration(seconds) if seconds else "none"


def _iter_edges(forecaster: StoreForecaster, entry: Entry) -> Iterator[PathEdge]:
    def get_finish(upstream: Entry) -> float:
        return upstream.finish if entry.run else forecaster.analyzer.estimate_finish(upstream)

    upstreams = find_upstreams(forecaster, entry)
    candidates = [
        upstream for _, upstream in upstreams if upstream and upstream.state not in NEVER_RUN_STATES
    ]
    if forecaster.config.get_job(entry.job).trigger == "any" and candidates:
        candidates = [find_via_entry(forecaster, entry) or min(candidates, key=get_finish)]
    ready_at = max([entry.firing or -inf, *map(get_finish, candidates)])
    for edge, upstream in upstreams:
        if upstream is None or (entry.state == "blocked" and upstream.state in STUCK_STATES):
            slack = 0.0
        else:
            slack = ready_at - get_finish(upstream) if upstream in candidates else inf
        yield PathEdge(edge.job, upstream, slack)
