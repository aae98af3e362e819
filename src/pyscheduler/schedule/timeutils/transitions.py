"""UTC offset transitions of a time zone, and conversion between wall times and instants."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule.timeutils.day_masks import to_date
from pyscheduler.schedule.timeutils.durations import DAY

# zoneinfo does not list transitions, so they are found by probing the offset, one chunk at a time.
# No zone has changed its offset and changed it back within one probe interval.
_PROBE_INTERVAL_SECONDS = 4 * DAY
_TRANSITION_CHUNK_SECONDS = 96 * _PROBE_INTERVAL_SECONDS
_SECOND = timedelta(seconds=1)

MAX_OFFSET_CHANGE_SECONDS = DAY


class Transition(NamedTuple):
    """At `instant`, the UTC offset changes from `old_offset` to `new_offset` seconds."""

    instant: int
    old_offset: int
    new_offset: int

    @property
    def end_instant(self) -> int:
        """The first instant that neither repeats a wall time nor receives a skipped one."""
        return self.instant + abs(self.new_offset - self.old_offset)


def get_utc_offset(zone: ZoneInfo, instant: int) -> int:
    return (datetime.fromtimestamp(instant, zone).utcoffset() or timedelta()) // _SECOND


def to_wall_time(zone: ZoneInfo, instant: int) -> int:
    return instant + get_utc_offset(zone, instant)


def to_instant(zone: ZoneInfo, wall_time: int) -> int:
    """Return the instant of `wall_time` in `zone`.

    A repeated time resolves to its first occurrence. A skipped time shifts forward by the gap.
    """
    day = to_date(wall_time // DAY)
    local_datetime = datetime(day.year, day.month, day.day) + timedelta(seconds=wall_time % DAY)
    return wall_time - (zone.utcoffset(local_datetime) or timedelta()) // _SECOND


def find_transitions(zone: ZoneInfo, after: int, until: int) -> list[Transition]:
    first_chunk, last_chunk = after // _TRANSITION_CHUNK_SECONDS, until // _TRANSITION_CHUNK_SECONDS
    return [
        transition
        for chunk_index in range(first_chunk, last_chunk + 1)
        for transition in _find_transitions_in_chunk(zone, chunk_index)
        if after < transition.instant <= until
    ]


def split_by_offset(zone: ZoneInfo, after: int, until: int) -> Iterator[tuple[int, int, int]]:
    """Split `(after, until]` at each transition, and yield `(after, until, offset)`."""
    offset = get_utc_offset(zone, after + 1)
    for transition in find_transitions(zone, after + 1, until):
        yield after, transition.instant - 1, offset
        after, offset = transition.instant - 1, transition.new_offset
    yield after, until, offset


def find_fixed_offset_span(zone: ZoneInfo, instant: int) -> tuple[int, int, int] | None:
    """Return `(first, last, offset)` of a transition-free span containing `instant`, or None."""
    for span in _compute_fixed_offset_spans(zone, instant // _TRANSITION_CHUNK_SECONDS):
        if span[0] <= instant <= span[1]:
            return span
    return None


@lru_cache(maxsize=1024)
def _compute_fixed_offset_spans(
    zone: ZoneInfo, chunk_index: int
) -> tuple[tuple[int, int, int], ...]:
    first = chunk_index * _TRANSITION_CHUNK_SECONDS - _PROBE_INTERVAL_SECONDS
    last = (chunk_index + 1) * _TRANSITION_CHUNK_SECONDS + _PROBE_INTERVAL_SECONDS
    spans = []
    for transition in find_transitions(zone, first - MAX_OFFSET_CHANGE_SECONDS, last):
        spans.append((first, transition.instant - 1, transition.old_offset))
        first = max(first, transition.end_instant)
    return (*spans, (first, last, get_utc_offset(zone, last)))


@lru_cache(maxsize=2048)
def _find_transitions_in_chunk(zone: ZoneInfo, chunk_index: int) -> tuple[Transition, ...]:
    start = chunk_index * _TRANSITION_CHUNK_SECONDS
    instants = range(start - 1, start + _TRANSITION_CHUNK_SECONDS, _PROBE_INTERVAL_SECONDS)
    probes = [(instant, datetime.fromtimestamp(instant, zone).utcoffset()) for instant in instants]
    return tuple(
        _bisect_transition(zone, low, high)
        for (low, old_offset), (high, new_offset) in pairwise(probes)
        if old_offset != new_offset
    )


def _bisect_transition(zone: ZoneInfo, low: int, high: int) -> Transition:
    old_offset = get_utc_offset(zone, low)
    while high - low > 1:
        middle = (low + high) // 2
        if get_utc_offset(zone, middle) == old_offset:
            low = middle
        else:
            high = middle
    return Transition(high, old_offset, get_utc_offset(zone, high))
