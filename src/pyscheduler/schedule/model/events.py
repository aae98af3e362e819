"""Operator actions, and the holds derived from them. Times are Unix seconds."""

from bisect import insort
from collections.abc import Iterable
from datetime import date
from math import inf
from operator import attrgetter
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

type EventKind = Literal["run", "kill", "hold", "release", "mark", "ack"]


class Event(Struct, frozen=True, gc=False):
    """An operator action. Immutable once recorded."""

    kind: EventKind
    job: str
    at: float
    who: str = ""
    note: str = ""
    until: float | None = None  # expiry time of a hold
    run_date: date | None = None  # of the requested, killed or marked run
    outcome: Literal["success", "failed"] | None = None  # of a mark
    id: int = 0
    # The start of a scheduled hold. A release with it cancels the holds that start from then on.
    since: float | None = None


class Hold(Struct, frozen=True, gc=False):
    """The interval `[start, end)` in which a job is held; `end` is inf if it is indefinite."""

    start: float
    end: float
    event: Event  # the interval's latest `hold` event, for `who` and `note`


def compute_holds(events: Iterable[Event]) -> list[Hold]:
    """Return the holds in one job's `events`, in order. Overlapping holds are merged.

    An immediate `hold` during a hold only changes its expiry. Neither that nor a `release` affects
    a hold that is scheduled for later.
    """
    holds: list[Hold] = []
    scheduled_holds: list[Hold] = []  # those that have not started, by start
    for event in events:
        while scheduled_holds and scheduled_holds[0].start <= event.at:
            _append_hold(holds, scheduled_holds.pop(0))
        active_hold = holds[-1] if holds and event.at < holds[-1].end else None
        end = inf if event.until is None else event.until
        if event.since is not None:
            if event.kind == "hold":
                scheduled_holds = [hold for hold in scheduled_holds if hold.start != event.since]
                insort(scheduled_holds, Hold(event.since, end, event), key=attrgetter("start"))
            else:
                scheduled_holds = [hold for hold in scheduled_holds if hold.start < event.since]
        elif event.kind == "hold":
            holds.append(Hold(holds.pop().start if active_hold else event.at, end, event))
        elif event.kind == "release" and active_hold:
            holds[-1] = replace(active_hold, end=max(event.at, active_hold.start))
    for hold in scheduled_holds:
        _append_hold(holds, hold)
    return holds


def _append_hold(holds: list[Hold], hold: Hold) -> None:
    """Append `hold`, or extend the last of `holds` if the two overlap or are adjacent."""
    if not holds or holds[-1].end < hold.start:
        holds.append(hold)
    elif holds[-1].end < hold.end:
        holds[-1] = replace(hold, start=holds[-1].start)
