"""Computation of a value for an entry from the values of its upstream entries."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from types import MethodType
from weakref import WeakMethod

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry

_get_cache_key = attrgetter("job", "run_date", "firing", "start", "finish", "state")


class UpstreamFold[T]:
    """A memoized fold over upstream entries. Iterative, because a chain may be of any length."""

    def __init__(
        self,
        get_upstreams: Callable[[Entry], Sequence[Entry]],
        combine: Callable[[Entry, list[tuple[Entry, T]]], T],
    ) -> None:
        self._get_upstreams_ref = _make_weak_callback(get_upstreams)
        self._combine_ref = _make_weak_callback(combine)
        self._results: dict[object, T] = {}

    def __call__(self, entry: Entry) -> T:
        results = self._results
        if (key := _get_cache_key(entry)) in results:
            return results[key]
        get_upstreams, combine = self._get_upstreams_ref(), self._combine_ref()
        assert get_upstreams and combine
        stack: list[tuple[Entry, Sequence[Entry] | None]] = [(entry, None)]
        while stack:
            current_entry, upstreams = stack.pop()
            if upstreams is not None:
                upstream_results = [
                    (upstream, results[_get_cache_key(upstream)]) for upstream in upstreams
                ]
                results[_get_cache_key(current_entry)] = combine(current_entry, upstream_results)
            elif _get_cache_key(current_entry) not in results:
                stack.append((current_entry, upstreams := get_upstreams(current_entry)))
                stack += [(upstream, None) for upstream in upstreams]
        return results[key]


def _make_weak_callback[F: Callable[..., object]](callback: F) -> Callable[[], F | None]:
    """Return a getter for `callback` that references a bound method weakly.

    The owner of a fold passes its own methods, which would otherwise create a reference cycle.
    """
    return WeakMethod(callback) if isinstance(callback, MethodType) else lambda: callback


def get_upstream_entries(forecaster: Forecaster, entry: Entry) -> list[Entry]:
    """Return the upstream entries that determine the start of `entry`; empty for a recorded run."""
    return [
        upstream
        for requirement in entry.requirements
        if requirement.ref and (upstream := forecaster.find_entry(requirement.ref))
    ]
