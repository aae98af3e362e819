"""Root causes and deadline risks, and their descriptions."""

from functools import partial
from math import inf

from msgspec import Struct

from pyscheduler.formatting.labels import (
    DEADLINE_VERBS,
    FAILURE_VERBS,
    format_queue_wait,
    format_usual_duration,
)
from pyscheduler.formatting.times import TimeFormatter, format_rounded_duration
from pyscheduler.schedule.forecast.estimates.deadlines import DeadlineStatus
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.events import Hold
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import format_params

# A kind of problem from `SEVERITY_RANK`, or one of these, which only explain another problem:
# `retrying`, `queued`, `held`, `manual`, `disabled`, `slow` (its duration exceeds the median),
# `rerun` (an earlier attempt failed),
# `delayed` (it started after it was ready) and `tight` (the schedule leaves too little time).
type CauseKind = str

# Text fragments and instants. The instants are formatted in the viewer's time zone.
type Message = tuple[str | float, ...]


def format_message(message: Message, time_formatter: TimeFormatter) -> str:
    return "".join(
        part if isinstance(part, str) else time_formatter.format_time(part) for part in message
    )


class SystemCause(Struct, frozen=True):
    """A root cause that is not a job, such as a runner that is down."""

    key: str  # stable while the problem lasts, such as `runner` or `calendar:uk`
    kind: str  # from `SEVERITY_RANK`
    message: Message
    since: float = -inf
    covered_jobs: frozenset[str] = frozenset()  # their missing runs belong to this problem
    is_critical: bool = False  # overrides the severity of a warning kind
    verb: str = "delays"  # precedes the names of the affected jobs

    def format_statement(self, time_formatter: TimeFormatter) -> str:
        return format_message(self.message, time_formatter)


class Cause(Struct, frozen=True):
    job: str
    kind: CauseKind
    entry: Entry | None  # None if the job has no forecast and needs a manual run
    since: float = -inf  # earlier acknowledgements do not apply to this cause
    hold: Hold | None = None
    is_hypothetical: bool = False
    message: Message = ()  # replaces the default description; for an overrun, extends it
    is_critical: bool = False  # overrides the severity of a warning kind
    root: SystemCause | None = None  # set if it is one problem for all the jobs that share it

    def format_statement(self, time_formatter: TimeFormatter) -> str:
        """Return text such as `dump failed at 02:20, exit 3`."""
        has_verb = self.message or self.kind in (*FAILURE_STATES, "missed", "delayed")
        if self.kind == "overrunning" and not self.is_hypothetical:
            prefix = "is overrunning: "
        elif has_verb or self.is_hypothetical:
            prefix = ""
        elif self.kind in ("slow", "tight"):
            prefix = "has been " if self.entry and self.entry.state == "running" else ""
        else:
            prefix = "is "
        return f"{self.subject} {prefix}{self.format_details(time_formatter)}"

    @property
    def subject(self) -> str:
        """The job's name, with the `params` that tell its clocks apart."""
        params = self.entry.params if self.entry else None
        return f"{self.job} {format_params(params)}" if params else self.job

    def format_parenthetical(self, time_formatter: TimeFormatter) -> str:
        """Return text such as `dump (failed at 02:20, exit 3)`."""
        return f"{self.subject} ({self.format_details(time_formatter)})"

    def format_details(self, time_formatter: TimeFormatter) -> str:
        entry, format_time = self.entry, time_formatter.format_time
        if self.message and self.kind != "overrunning":
            return format_message(self.message, time_formatter)
        if hold := self.hold:
            actor_text = f" by {hold.event.who}" if hold.event.who else ""
            end_text = f" until {format_time(hold.end)}" if hold.end < inf else ""
            return f"held{actor_text}{end_text}"
        if entry is None:
            descriptions = {"disabled": "disabled", "cycle": "on a cycle of dependencies"}
            return descriptions.get(self.kind, "waiting for a manual run")
        run, median = entry.run, entry.median_duration
        median_text = "" if median is None else f", {format_usual_duration(entry)}"
        duration_text = format_rounded_duration(entry.finish - entry.start)
        if self.is_hypothetical:
            if self.kind == "failed":
                return "would fail"
            return f"would take {duration_text}{median_text}"
        match self.kind:
            case "failed" | "timeout" | "killed" | "lost":
                exit_code_text = f", exit {run.exit_code}" if run and run.exit_code else ""
                if run and (run.reason or "").startswith("OOMKilled"):  # 137 is any SIGKILL
                    exit_code_text += " (OOMKilled)"
                return f"{FAILURE_VERBS[self.kind]} at {format_time(entry.finish)}{exit_code_text}"
            case "missed":
                return f"missed its {format_time(entry.start)} start"
            case "queued" if entry.queue_wait and entry.start > time_formatter.now:
                return f"{format_queue_wait(entry)} until ~{format_time(entry.start)}"
            case "late" | "queued":
                return f"{self.kind}, scheduled {format_time(entry.start)}"
            case "retrying":
                return f"retrying at {format_time(entry.start)}"
            case "delayed":
                return f"started late, at {format_time(entry.start)}"
        if entry.state == "running":
            limit_text = format_message(self.message, time_formatter)
            elapsed_text = time_formatter.format_time_since(entry.start)
            return f"running {elapsed_text}{median_text}{limit_text}"
        if run:
            return f"took {duration_text}{median_text}"
        estimate_text = (
            "has no history" if median is None else f"takes {format_rounded_duration(median)}"
        )
        estimate_text = f"{estimate_text} {entry.duration_label}".rstrip()
        if entry.start < time_formatter.now:
            return f"has not started, and {estimate_text}"
        return f"starts {'~' if entry.via else ''}{format_time(entry.start)} and {estimate_text}"


class RecoveryAction(Struct, frozen=True):
    """An operator action that meets `deadline` if it is taken by `act_by`."""

    verb: str
    job: str
    act_by: float
    deadline: float
    has_passed: bool

    def format_advice(self, time_formatter: TimeFormatter) -> str:
        """Return text such as `rerun dump by 05:11 to make 06:00`."""
        act_by, deadline = map(time_formatter.format_time, (self.act_by, self.deadline))
        return f"{self.verb} {self.job} by {act_by} to make {deadline}"


class DeadlineRisk(Struct, frozen=True):
    """An entry's deadline status, with the cause of any delay."""

    entry: Entry
    deadline_status: DeadlineStatus
    cause: Cause
    recovery_action: RecoveryAction | None = None

    def format_sentence(self, time_formatter: TimeFormatter) -> str:
        """Return `format_state`, followed by the action if there is still time for it."""
        text = self.format_state(time_formatter)
        if self.recovery_action and not self.recovery_action.has_passed:
            return f"{text}; {self.recovery_action.format_advice(time_formatter)}"
        return text

    def format_state(self, time_formatter: TimeFormatter) -> str:
        """Return one sentence with the deadline's state and its cause.

        Example: `report will miss 03:30: ends 03:51, waiting on dump (running 2h, usually 1h)`.
        """
        entry, status, cause = self.entry, self.deadline_status, self.cause
        format_time = partial(time_formatter.format_time, seconds=self._is_missed_by_seconds)
        deadline_text, finish_text = format_time(status.deadline), format_time(status.finish)
        has_succeeded = entry.state == "success" and status.finish <= time_formatter.now
        if status.state == "on_track":
            if has_succeeded:
                return f"{entry.job} met {deadline_text}: ended {finish_text}"
            return f"{entry.job} is on track for {deadline_text}: ends ~{finish_text}"
        is_blocked = entry.state == "blocked" or (cause.hold and cause.hold.end == inf)
        is_own_cause = cause.job == entry.job and cause.entry in (entry, None)
        summary = f"{entry.job} {DEADLINE_VERBS[status.state]} {deadline_text}"
        if status.state == "at_risk" and (is_blocked or status.is_stuck):
            # Its best finish precedes the deadline, and would read as a contradiction.
            if is_own_cause:
                return f"{summary}: {cause.format_details(time_formatter)}"
            return f"{summary}: blocked by {cause.format_parenthetical(time_formatter)}"
        if is_blocked:
            finish_clause, connector = f"ends {finish_text} at best", "blocked by"
        elif status.is_stuck:
            finish_clause, connector = f"ends {finish_text} at best", "after"
        else:
            finish_clause = f"{'ended' if has_succeeded else 'ends'} {finish_text}"
            if status.state == "at_risk" and status.finish > status.deadline:
                finish_clause = f"probably {finish_clause}"
            elif status.state == "at_risk" and status.latest_finish > status.finish:
                finish_clause += f" to {format_time(status.latest_finish)}"
            has_ended = entry.run or (cause.entry and cause.entry.finish <= time_formatter.now)
            connector = "after" if has_ended else "waiting on"
        summary += f": {finish_clause}"
        if is_own_cause:
            return f"{summary} ({cause.format_details(time_formatter)})"
        return f"{summary}, {connector} {cause.format_parenthetical(time_formatter)}"

    @property
    def _is_missed_by_seconds(self) -> bool:
        """Whether the finish is after the deadline, but would print as the same minute."""
        status = self.deadline_status
        finish = status.latest_finish if status.state == "at_risk" else status.finish
        overshoot = finish - status.deadline
        return status.state != "on_track" and 0 < overshoot < 60 - status.deadline % 60
