"""The rules on which cron implementations differ. To add a dialect, add a row to `DIALECTS`."""

from collections.abc import Callable
from typing import NamedTuple

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.wall_clock_series import TransitionPolicy
from pyscheduler.text import join_words


class CronDialect(NamedTuple):
    """`is_wildcard` tells whether a day field is unrestricted, so that both fields must match.

    `wildcard_policy` applies if the minute or the hour starts with `*`, else `fixed_time_policy`.
    """

    key: bool | str  # hashed into stored job definitions, so it must not change
    is_wildcard: Callable[[str], bool]
    fixed_time_policy: TransitionPolicy
    wildcard_policy: TransitionPolicy
    weekday_steps_reach_sunday: bool = False  # 1/2 is 1-7/2
    has_random_ranges: bool = False  # 0~30
    # Unless it fires in every hour, `AirflowSeries` applies in place of the two policies.
    has_airflow_transitions: bool = False
    is_kubernetes: bool = False  # the syntax and the search of `kubernetes_cron`


def _has_star_term(field: str) -> bool:
    return "*" in field.split(",")


def _starts_with_star(field: str) -> bool:
    return field.startswith("*")


_DEFAULT = CronDialect(False, _has_star_term, TransitionPolicy.SHIFT, TransitionPolicy.SHIFT)
_DEBIAN = CronDialect(
    True,
    _starts_with_star,
    TransitionPolicy.CATCH_UP,
    TransitionPolicy.FOLLOW,
    weekday_steps_reach_sunday=True,
)
_CRONIE = _DEBIAN._replace(key="cronie", has_random_ranges=True)

DIALECTS = {
    "debian": _DEBIAN,
    "cronie": _CRONIE,
    # cronie detects only the host's transitions, so another CRON_TZ follows the plain wall clock.
    "cronie-tz": _CRONIE._replace(key="cronie-tz", fixed_time_policy=TransitionPolicy.FOLLOW),
    # When it catches up after the host's own transition, it leaves out lines under CRON_TZ.
    "cronie-host-tz": _CRONIE._replace(
        key="cronie-host-tz", fixed_time_policy=TransitionPolicy.DROP
    ),
    "airflow": CronDialect(
        "airflow",
        _has_star_term,
        TransitionPolicy.FOLLOW,
        TransitionPolicy.FOLLOW,
        has_airflow_transitions=True,
    ),
    "kubernetes": CronDialect(
        "kubernetes",
        _has_star_term,
        TransitionPolicy.FOLLOW,
        TransitionPolicy.FOLLOW,
        is_kubernetes=True,
    ),
}


def get_dialect(name: str | None) -> CronDialect:
    if name is None:
        return _DEFAULT
    if name.lower() not in DIALECTS:
        raise InvalidValue(
            f"unknown cron dialect {name!r}; use {join_words(DIALECTS, 'or')}, or omit dialect"
        )
    return DIALECTS[name.lower()]
