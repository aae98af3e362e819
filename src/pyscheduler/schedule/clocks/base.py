"""The `Clock` base class: a series of instants in a zone, with bounds and params."""

from collections.abc import Hashable
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.params import (
    NO_PARAMS,
    Params,
    format_param_value,
    format_params,
    freeze_params,
)
from pyscheduler.schedule.series import BoundedSeries, Series
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT, MIN_INSTANT
from pyscheduler.schedule.timeutils.literals import (
    DatetimeLike,
    DatetimeLiteral,
    parse_datetime_literal,
)
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.text import join_clauses, join_with_spaces

DEFAULT_ANCHOR = parse_datetime_literal(date(2019, 1, 1))
MONTH, YEAR = 28 * DAY, 365 * DAY  # minimum lengths


class EndBeforeStartError(InvalidValue):
    pass


def build_frequency_error(subject: str, suggestion: str) -> InvalidValue:
    return InvalidValue(f"{subject} fires more often than the limit of once a minute; {suggestion}")


class Clock(FrozenValue):
    start: DatetimeLiteral | None
    end: DatetimeLiteral | None
    params: Params
    params_key: Hashable

    def _freeze_clock(
        self,
        rule: Hashable,
        start: DatetimeLike | None,
        end: DatetimeLike | None,
        params: Params | None,
        **fields: Any,
    ) -> None:
        first = None if start is None else parse_datetime_literal(start)
        last = None if end is None else parse_datetime_literal(end)
        if first and last and _is_out_of_order(first, last):
            raise EndBeforeStartError(f"end {last} is before start {first}; swap them")
        params = freeze_params(params) if params else NO_PARAMS
        params_key = _build_params_key(params) if params else None
        self._freeze(
            (rule, first, last, params_key),
            start=first,
            end=last,
            params=params,
            params_key=params_key,
            **fields,
        )

    def build_series(self, zone: ZoneInfo) -> Series:
        """Return the clock's instants in `zone`, from `start` to `end`."""
        if not self.start and not self.end:
            return self._build_unbounded_series(zone)
        first = self.start.get_first_instant(zone) if self.start else MIN_INSTANT
        last = self.end.get_last_instant(zone) if self.end else MAX_INSTANT
        return BoundedSeries(self._build_unbounded_series(zone), first, last)

    def describe(self) -> str:
        rule = self._describe_rule()
        bounds = self._describe_start(rule), f"until {self.end}" if self.end else ""
        params = format_params(self.params, ", ")
        return join_with_spaces(join_clauses(rule, *bounds), params and f"({params})")

    def _describe_start(self, rule: str) -> str:
        if not self.start:
            return ""
        day, _, time = str(self.start).partition(" ")
        return f"starting {day if f'at {time}' in rule else self.start}"

    @property
    def min_period_seconds(self) -> int:
        """A day, week, month or year if the clock fires no more often; else less than a day."""
        return 0

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        raise NotImplementedError

    def _describe_rule(self) -> str:
        raise NotImplementedError


def _is_out_of_order(first: DatetimeLiteral, last: DatetimeLiteral) -> bool:
    """Return whether `last` precedes `first` in every zone.

    A bound without an offset can be up to a day earlier or later than in UTC.
    """
    margin = 0 if (first.offset is None) == (last.offset is None) else DAY
    return first.get_first_instant(UTC_ZONE) > last.get_last_instant(UTC_ZONE) + margin


def _build_params_key(params: Params) -> Hashable:
    # 1, 1.0 and True compare equal in Python, but a command receives them as different text.
    return frozenset(
        (name, type(value), format_param_value(value) if isinstance(value, list | dict) else value)
        for name, value in params.items()
    )
