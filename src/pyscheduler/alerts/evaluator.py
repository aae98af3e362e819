"""The life cycle of alerts: compares the current problems with the last event of each channel."""

from collections.abc import Collection, Iterable, Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.alerts.events import (
    AlertEvent,
    EventName,
    build_digest,
    build_plain_event,
    build_problem_event,
    create_alert_id,
)
from pyscheduler.alerts.routing import get_delay_seconds, is_routed_to
from pyscheduler.analysis.causes import SystemCause
from pyscheduler.analysis.problems import Problem, Severity
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.reports.status import get_acknowledged_problems
from pyscheduler.schedule.model.alerts import AlertChannel
from pyscheduler.schedule.timeutils.durations import HOUR

REOPEN_WINDOW_SECONDS = HOUR
MAX_SEPARATE_EVENTS = 10


class ChannelState(Struct, frozen=True):
    """What has been sent to one channel about an alert. Stored as JSON."""

    notified_at: float
    rank: float  # the most severe so far
    deadline_jobs: frozenset[str]
    severity: Severity
    kind: str
    summary: str
    is_acknowledged: bool = False
    digest_ids: frozenset[str] = frozenset()  # incidents that end with their last member


class AlertState(Struct, frozen=True):
    """Stored as JSON."""

    id: str
    job: str | None
    since: float
    cleared_at: float | None = None  # set while the problem is absent
    has_reopened: bool = False
    channels: Mapping[str, ChannelState] = {}  # those on which it is open
    was_resolved: bool = False


class Evaluation:
    """One pass. It sets `states`, by problem key, and `events`, by channel."""

    def __init__(
        self,
        monitor: JobMonitor,
        previous_states: Mapping[str, AlertState],
        *,
        paging_channels: Collection[str] = (),
        new_channels: Collection[str] = (),
        deferred_kinds: Collection[str] = (),
    ) -> None:
        """`monitor` must be up to date. Problems of `deferred_kinds` open on no channel yet."""
        self._monitor, self._now, self._channels = monitor, monitor.now, monitor.config.alerts
        self._paging_channels, self._deferred_kinds = paging_channels, deferred_kinds
        self.states: dict[str, AlertState] = {}
        self.events: dict[str, list[AlertEvent]] = {name: [] for name in self._channels}

        problems = {problem.key: problem for problem in monitor.get_problems()}
        acknowledged = {problem.key: problem for problem in get_acknowledged_problems(monitor)}
        # A new channel gets the problems that are already open in one digest, with no delay.
        self._digest_channels = {
            name
            for name in new_channels
            if sum(
                self._is_eligible(problem, self._channels[name]) for problem in problems.values()
            )
            > 1
        }
        for key, problem in problems.items():
            self.states[key] = self._update_active(previous_states.get(key), problem)
        causes = (problem.cause for problem in (*problems.values(), *acknowledged.values()))
        outages = [cause for cause in causes if isinstance(cause, SystemCause)]
        for key, state in previous_states.items():
            if key in problems:
                continue
            if key in acknowledged:
                self.states[key] = self._update_acknowledged(state, acknowledged[key])
            elif self._is_hidden_by_outage(state, outages):
                self.states[key] = state
            elif cleared_state := self._update_cleared(state):
                self.states[key] = cleared_state
        for name in self._channels:
            self._combine_events(name)
            self._resolve_digests(name, previous_states)

    def _update_active(self, state: AlertState | None, problem: Problem) -> AlertState:
        now = self._now
        if state is None or (self._has_expired(state) and not state.channels):
            state = AlertState(create_alert_id(), problem.root_job or None, now)
        elif state.cleared_at is not None:
            since = state.since if state.channels else now
            state = replace(state, since=since, cleared_at=None, has_reopened=state.was_resolved)
        if state.since > now:  # the clock was set back
            state = replace(state, since=now)
        channel_states = {}
        for name, channel in self._channels.items():
            channel_state = state.channels.get(name)
            if event_name := self._select_event(state, problem, channel, channel_state):
                event = self._add_problem_event(channel, state, problem, event_name)
                channel_state = _build_channel_state(channel_state, problem, event, now)
            if channel_state:
                channel_states[name] = channel_state
        return replace(state, channels=channel_states)

    def _select_event(
        self,
        state: AlertState,
        problem: Problem,
        channel: AlertChannel,
        channel_state: ChannelState | None,
    ) -> EventName | None:
        now = self._now
        if channel_state is None:
            has_lasted = now - state.since >= get_delay_seconds(problem, channel, now)
            is_due = has_lasted or channel.name in self._digest_channels
            return "opened" if is_due and self._is_eligible(problem, channel) else None
        if problem.rank < channel_state.rank or any(
            risk.entry.job not in channel_state.deadline_jobs for risk in problem.risks
        ):
            return "escalated"
        is_repeat_due = abs(now - channel_state.notified_at) >= (channel.repeat or inf)
        return "reminder" if channel_state.is_acknowledged or is_repeat_due else None

    def _is_eligible(self, problem: Problem, channel: AlertChannel) -> bool:
        is_paging = channel.name in self._paging_channels
        return problem.kind not in self._deferred_kinds and is_routed_to(
            problem, channel, self._monitor.config, is_paging=is_paging
        )

    def _update_acknowledged(self, state: AlertState, problem: Problem) -> AlertState:
        channel_states = {}
        for name, channel_state in self._get_open_channels(state).items():
            if not channel_state.is_acknowledged:
                self._add_problem_event(self._channels[name], state, problem, "acknowledged")
            channel_states[name] = replace(channel_state, is_acknowledged=True)
        return replace(state, cleared_at=None, channels=channel_states)

    def _update_cleared(self, state: AlertState) -> AlertState | None:
        """Return the state of an alert whose problem is absent, or None to delete it."""
        if state.cleared_at is None or state.cleared_at > self._now:
            state = replace(state, cleared_at=self._now)
        if state.has_reopened and not self._has_expired(state):
            return state
        for name, last_state in self._get_open_channels(state).items():
            fields = last_state.severity, last_state.kind, last_state.summary
            event = build_plain_event(state.id, "resolved", *fields, self._now, state.job)
            self.events[name].append(event)
        if state.channels:  # the window for reopening starts now
            return replace(
                state, cleared_at=self._now, has_reopened=False, channels={}, was_resolved=True
            )
        return state if state.was_resolved and not self._has_expired(state) else None

    def _is_hidden_by_outage(self, state: AlertState, outages: Iterable[SystemCause]) -> bool:
        """Return whether the problem of `state` may be absent only because of one of `outages`."""
        if not state.job or not state.channels or state.cleared_at is not None:
            return False
        start_times = [outage.since for outage in outages if state.job in outage.covered_jobs]
        if not start_times:
            return False
        run = self._monitor.forecaster.snapshot.find_latest_run(state.job)
        return not (run and run.state == "success" and (run.finished or 0) >= max(start_times))

    def _has_expired(self, state: AlertState) -> bool:
        cleared_at = state.cleared_at
        return cleared_at is not None and self._now - cleared_at >= REOPEN_WINDOW_SECONDS

    def _get_open_channels(self, state: AlertState) -> dict[str, ChannelState]:
        return {name: value for name, value in state.channels.items() if name in self._channels}

    def _add_problem_event(
        self, channel: AlertChannel, state: AlertState, problem: Problem, name: EventName
    ) -> AlertEvent:
        event = build_problem_event(self._monitor, problem, state.id, name, channel.log_lines)
        self.events[channel.name].append(event)
        return event

    def _combine_events(self, name: str) -> None:
        """Replace a burst of the channel's events with a digest."""
        members, is_paging = self.events[name], name in self._paging_channels
        if is_paging:  # these events page nobody, and each must reach its own incident
            members = [
                event for event in members if event.event not in ("acknowledged", "resolved")
            ]
        if len(members) <= (1 if name in self._digest_channels else MAX_SEPARATE_EVENTS):
            return
        digest = build_digest(self._monitor, members)
        member_ids = digest.related_ids
        self.events[name] = [event for event in self.events[name] if event.id not in member_ids]
        self.events[name].append(digest)
        for key, state in self.states.items():
            if is_paging and state.id in member_ids:
                channel_state = state.channels[name]
                digest_ids = channel_state.digest_ids | {digest.id}
                changed_states = {name: replace(channel_state, digest_ids=digest_ids)}
                self.states[key] = replace(state, channels={**state.channels, **changed_states})

    def _resolve_digests(self, name: str, previous_states: Mapping[str, AlertState]) -> None:
        ended_ids = _get_digest_ids(previous_states, name) - _get_digest_ids(self.states, name)
        summary = "all problems of the digest have ended"
        self.events[name] += [
            build_plain_event(digest_id, "resolved", "critical", "digest", summary, self._now)
            for digest_id in sorted(ended_ids)
        ]


def _get_digest_ids(states: Mapping[str, AlertState], channel_name: str) -> set[str]:
    return {
        digest_id
        for state in states.values()
        if (channel_state := state.channels.get(channel_name))
        for digest_id in channel_state.digest_ids
    }


def _build_channel_state(
    previous: ChannelState | None, problem: Problem, event: AlertEvent, now: float
) -> ChannelState:
    deadline_jobs = frozenset(risk.entry.job for risk in problem.risks)
    state = ChannelState(
        now, problem.rank, deadline_jobs, event.severity, event.kind, event.summary
    )
    if previous is None:
        return state
    return replace(
        state,
        rank=min(state.rank, previous.rank),
        deadline_jobs=deadline_jobs | previous.deadline_jobs,
        digest_ids=previous.digest_ids,
    )
