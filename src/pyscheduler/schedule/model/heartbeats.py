"""Heartbeats of daemons and ticks."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

type RunnerKind = Literal["daemon", "tick"]

_HEARTBEAT_GRACE_SECONDS = 60


class Heartbeat(Struct, frozen=True, gc=False):
    """The latest heartbeat of one uninterrupted period of a runner's activity."""

    kind: RunnerKind
    host: str
    at: float
    next_at: float  # when the next heartbeat is expected
    stopped: bool = False  # the daemon shut down on request, at `at`
    since: float | None = None  # time of the period's first heartbeat

    @property
    def stale_at(self) -> float:
        """The time from which the runner counts as down if no further heartbeat is written."""
        return self.next_at + _HEARTBEAT_GRACE_SECONDS

    @property
    def is_recurring(self) -> bool:
        """Whether the runner will act again by itself. One tick may have been run by hand."""
        duration = 0 if self.since is None else self.at - self.since
        return self.kind == "daemon" or duration > (self.next_at - self.at) / 2

    def is_alive(self, now: float) -> bool:
        return not self.stopped and now < self.stale_at


def find_latest_heartbeat(heartbeats: Iterable[Heartbeat], now: float) -> Heartbeat | None:
    """Return the latest heartbeat as of `now`, preferring a live runner to a stopped one.

    Ticks replace a daemon only once they have come at two consecutive boundaries.
    """
    visible_heartbeats = [
        heartbeat if heartbeat.at <= now else _rewind_heartbeat(heartbeat, since, now)
        for heartbeat in heartbeats
        if (since := heartbeat.at if heartbeat.since is None else heartbeat.since) <= now
    ]
    visible_heartbeats.sort(
        key=lambda heartbeat: (heartbeat.is_alive(now), heartbeat.at), reverse=True
    )
    recurring = next(filter(attrgetter("is_recurring"), visible_heartbeats), None)
    if recurring and recurring.kind == "daemon":
        return recurring
    return next(iter(visible_heartbeats), None)


def _rewind_heartbeat(heartbeat: Heartbeat, since: float, now: float) -> Heartbeat:
    """Return `heartbeat` as it was at `now`.

    Only a period's last heartbeat is stored, so the earlier ones are derived from its interval.
    """
    interval = max(heartbeat.next_at - heartbeat.at, 1)
    heartbeat_time = now - (now - since) % interval
    return replace(heartbeat, at=heartbeat_time, next_at=heartbeat_time + interval, stopped=False)
