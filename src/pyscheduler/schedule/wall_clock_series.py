"""Convert wall times (day masks x times of day) to instants, handling UTC offset transitions."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule.series import (
    MAX_SEARCH_SECONDS,
    MAX_SEARCH_YEARS,
    DaySpans,
    Series,
    has_time_in_spans,
)
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import (
    DayMask,
    get_midnight_offsets,
    get_year,
    get_year_range,
)
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.transitions import (
    MAX_OFFSET_CHANGE_SECONDS,
    find_fixed_offset_span,
    find_transitions,
    split_by_offset,
)

type YearExpansion = Sequence[tuple[DayMask, Sequence[int]]]
"""One year of wall times: day masks, each with its ascending seconds since midnight."""

_MAX_CACHED_WINDOW_SECONDS = 400 * DAY


class TransitionPolicy(IntEnum):
    """How to handle a wall time that a transition skips or repeats."""

    SHIFT = auto()  # a skipped time shifts by the gap; a repeated time fires the first time
    CATCH_UP = auto()  # as SHIFT, but a skipped time fires at the gap's end (Debian, fixed times)
    DROP = auto()  # as SHIFT, but a skipped time does not fire (systemd)
    FOLLOW = auto()  # a skipped time never fires; a repeated time fires twice (Debian, wildcards)


class WallClockSeries(Series):
    __slots__ = ("_expand_year", "_transition_policy", "_year_cache", "_zone")

    def __init__(
        self,
        expand_year: Callable[[int], YearExpansion],
        zone: ZoneInfo,
        transition_policy: TransitionPolicy = TransitionPolicy.SHIFT,
    ) -> None:
        self._expand_year = expand_year
        self._zone = zone
        self._transition_policy = transition_policy
        self._year_cache: tuple[int, YearExpansion] = (0, ())

    def _get_expansion(self, year: int) -> YearExpansion:
        cached = self._year_cache
        if cached[0] != year:
            cached = self._year_cache = (year, self._expand_year(year))
        return cached[1]

    def list_between(self, after: int, until: int) -> list[int]:
        is_cached = until - after < _MAX_CACHED_WINDOW_SECONDS
        compute_blocks = _compute_blocks_cached if is_cached else _compute_blocks
        blocks, may_overlap = compute_blocks(self._zone, self._transition_policy, after, until)
        instants: list[int] = []
        expanded_year, expansion = self._year_cache
        for year, window, origin, clip, collapse_to in blocks:
            if year != expanded_year:
                expanded_year, expansion = year, self._get_expansion(year)
            for days, times in expansion:
                if firing_days := days & window:
                    if clip:
                        if times[0] > clip[1] or times[-1] < clip[0]:
                            continue
                        times = times[bisect_left(times, clip[0]) : bisect_right(times, clip[1])]
                    if collapse_to is None:
                        for midnight in get_midnight_offsets(firing_days):
                            base = origin + midnight
                            for time in times:
                                instants.append(base + time)
                    elif times:
                        instants.append(collapse_to)
            may_overlap = may_overlap or len(expansion) > 1
        return sorted(set(instants)) if may_overlap else instants

    def find_first_after(self, instant: int) -> int | None:
        search_limit = instant + MAX_SEARCH_SECONDS
        while instant < search_limit:
            if fixed_offset_span := find_fixed_offset_span(self._zone, instant):
                _, last, offset = fixed_offset_span
                if (wall_time := self._find_first_wall_time(instant + 1 + offset)) is None:
                    return None
                if wall_time - offset <= last:
                    return wall_time - offset
                instant = max(last, wall_time - offset - MAX_OFFSET_CHANGE_SECONDS - 1)
            if instants := self.list_between(instant, instant + DAY):
                return instants[0]
            instant += DAY
        return None

    def find_last_until(self, instant: int) -> int | None:
        search_limit = instant - MAX_SEARCH_SECONDS
        while instant > search_limit:
            if fixed_offset_span := find_fixed_offset_span(self._zone, instant):
                first, _, offset = fixed_offset_span
                if (wall_time := self._find_last_wall_time(instant + offset)) is None:
                    return None
                if wall_time - offset >= first:
                    return wall_time - offset
                instant = min(first - 1, wall_time - offset + MAX_OFFSET_CHANGE_SECONDS)
            if instants := self.list_between(instant - DAY, instant):
                return instants[-1]
            instant -= DAY
        return None

    def _find_first_wall_time(self, wall_time: int) -> int | None:
        start = get_year(wall_time // DAY)
        for year in range(start, start + MAX_SEARCH_YEARS):
            origin = get_year_range(year).start * DAY
            day_index, second = divmod(max(wall_time - origin, 0), DAY)
            candidates = []
            for days, times in self._get_expansion(year):
                if days >> day_index & 1 and second <= times[-1]:
                    candidates.append(day_index * DAY + times[bisect_left(times, second)])
                elif later_days := days >> (day_index + 1):
                    next_day_index = day_index + (later_days & -later_days).bit_length()
                    candidates.append(next_day_index * DAY + times[0])
            if candidates:
                return origin + min(candidates)
        return None

    def _find_last_wall_time(self, wall_time: int) -> int | None:
        start = get_year(wall_time // DAY)
        for year in range(start, start - MAX_SEARCH_YEARS, -1):
            origin = get_year_range(year).start * DAY
            day_index, second = divmod(min(wall_time - origin, 366 * DAY), DAY)
            candidates = []
            for days, times in self._get_expansion(year):
                if days >> day_index & 1 and second >= times[0]:
                    candidates.append(day_index * DAY + times[bisect_right(times, second) - 1])
                elif earlier_days := days & ((1 << day_index) - 1):
                    candidates.append((earlier_days.bit_length() - 1) * DAY + times[-1])
            if candidates:
                return origin + max(candidates)
        return None

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        if zone != self._zone:
            return super().get_candidate_days(zone, year, spans)
        candidate_days = _build_gap_mask(zone, year)  # a skipped time may shift into `spans`
        for days, times in self._get_expansion(year):
            if has_time_in_spans(times, spans):
                candidate_days |= days
        return candidate_days


@lru_cache(maxsize=1024)
def _build_gap_mask(zone: ZoneInfo, year: int) -> DayMask:
    days = get_year_range(year)
    nearby_transitions = find_transitions(zone, (days.start - 2) * DAY, (days.stop + 1) * DAY)
    return day_masks.build_mask(
        year,
        (
            (instant + transition.new_offset) // DAY
            for transition in nearby_transitions
            if transition.new_offset > transition.old_offset
            for instant in (transition.instant, transition.end_instant - 1)
        ),
    )


class _OffsetSegment(NamedTuple):
    """The instants `(after, until]`, converted with one UTC `offset`."""

    after: int
    until: int
    offset: int
    collapse_to: int | None = None


type _Block = tuple[int, DayMask, int, tuple[int, int] | None, int | None]
"""Days with one offset: (year, day mask, instant of the year's start, day span, collapse_to)."""


def _compute_blocks(
    zone: ZoneInfo, transition_policy: TransitionPolicy, after: int, until: int
) -> tuple[Sequence[_Block], bool]:
    """Return the blocks of `(after, until]`, and whether their instants may overlap."""
    segments = [_OffsetSegment(*part) for part in split_by_offset(zone, after, until)]
    gaps = []
    if transition_policy != TransitionPolicy.FOLLOW:
        for transition in find_transitions(zone, after - MAX_OFFSET_CHANGE_SECONDS, until):
            first, last = transition.instant, transition.end_instant - 1
            old_offset = transition.old_offset
            if transition.new_offset < old_offset:
                segments = [
                    segment._replace(after=last) if first - 1 <= segment.after < last else segment
                    for segment in segments
                ]
            elif transition_policy == TransitionPolicy.SHIFT and after < last:
                gaps.append(_OffsetSegment(max(after, first - 1), min(until, last), old_offset))
            elif transition_policy == TransitionPolicy.CATCH_UP and after < first:
                gaps.append(_OffsetSegment(first - 1, last, old_offset, collapse_to=first))
    blocks = [block for segment in segments + gaps for block in _iter_segment_blocks(segment)]
    return blocks, bool(gaps)


# Jobs in one zone are queried for the same few windows.
_compute_blocks_cached = lru_cache(maxsize=1024)(_compute_blocks)


def _iter_segment_blocks(segment: _OffsetSegment) -> Iterator[_Block]:
    after, until, offset, collapse_to = segment
    wall_time, last = after + 1 + offset, until + offset
    while wall_time <= last:
        day, second = divmod(wall_time, DAY)
        year = get_year(day)
        days = get_year_range(year)
        if second or last - wall_time < DAY - 1:
            last_day, clip = day, (second, last - day * DAY)
        else:
            last_day, clip = min((last + 1) // DAY, days.stop) - 1, None
        day_mask = day_masks.build_range_mask(year, day, last_day)
        yield year, day_mask, days.start * DAY - offset, clip, collapse_to
        wall_time = (last_day + 1) * DAY
