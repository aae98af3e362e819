"""Airflow's handling of UTC offset transitions, for a cron expression that omits some hour."""

from collections.abc import Callable
from zoneinfo import ZoneInfo

from pyscheduler.schedule.series import DaySpans, Series
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.schedule.timeutils.transitions import MAX_OFFSET_CHANGE_SECONDS, find_transitions
from pyscheduler.schedule.wall_clock_series import TransitionPolicy, WallClockSeries, YearExpansion


class AirflowSeries(Series):
    """A repeated time fires the second time. Only the first skipped time fires, shifted by the gap.

    Airflow resumes from the shifted wall time, so nothing fires between the gap and that time.
    """

    __slots__ = ("_following", "_shifting", "_wall_times", "_zone")

    def __init__(self, expand_year: Callable[[int], YearExpansion], zone: ZoneInfo) -> None:
        self._zone = zone
        self._wall_times = WallClockSeries(expand_year, UTC_ZONE)
        # Every instant is in one of these two.
        self._following = WallClockSeries(expand_year, zone, TransitionPolicy.FOLLOW)
        self._shifting = WallClockSeries(expand_year, zone, TransitionPolicy.SHIFT)

    def list_between(self, after: int, until: int) -> list[int]:
        instants, margin = self._following.list_between(after, until), MAX_OFFSET_CHANGE_SECONDS
        for at, old_offset, new_offset in find_transitions(
            self._zone, after - margin, until + margin
        ):
            if new_offset < old_offset:
                omitted, added = range(at + new_offset - old_offset, at), []
            elif gap := self._wall_times.list_between(at + old_offset - 1, at + new_offset - 1):
                shifted = gap[0] - old_offset
                omitted, added = range(at, shifted + 1), [shifted] * (after < shifted <= until)
            else:
                continue
            instants = sorted([instant for instant in instants if instant not in omitted] + added)
        return instants

    def find_first_after(self, instant: int) -> int | None:
        while candidates := self._list_candidates(WallClockSeries.find_first_after, instant):
            if self._includes(instant := min(candidates)):
                return instant
        return None

    def find_last_until(self, instant: int) -> int | None:
        while candidates := self._list_candidates(WallClockSeries.find_last_until, instant):
            if self._includes(candidate := max(candidates)):
                return candidate
            instant = candidate - 1
        return None

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        return self._shifting.get_candidate_days(zone, year, spans)

    def _list_candidates(
        self, find_instant: Callable[[WallClockSeries, int], int | None], instant: int
    ) -> list[int]:
        results = find_instant(self._following, instant), find_instant(self._shifting, instant)
        return [result for result in results if result is not None]

    def _includes(self, instant: int) -> bool:
        return bool(self.list_between(instant - 1, instant))
