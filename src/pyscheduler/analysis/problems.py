"""Problems that need an operator's attention, one for each root cause."""

from operator import attrgetter
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.causes import Cause, DeadlineRisk, RecoveryAction, SystemCause
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import CRITICAL_KINDS, SEVERITY_RANK
from pyscheduler.text import format_count, format_name_list, sanitize_text

type Severity = Literal["warning", "critical"]

_ESCALATED_RANK = len(CRITICAL_KINDS) - 0.5  # after the critical kinds, before the warning kinds


def get_job_key(job_name: str) -> str:
    """Return the key of the problem whose root cause is `job_name`."""
    return f"job:{job_name}"


def get_rank(kind: str, *, is_critical: bool) -> float:
    return min(SEVERITY_RANK[kind], _ESCALATED_RANK) if is_critical else SEVERITY_RANK[kind]


class Problem(Struct, frozen=True):
    root_job: str  # empty if `cause` is a `SystemCause`
    kind: str  # the root job's fault, or else that of the jobs that it delays
    cause: Cause | SystemCause
    affected_jobs: tuple[str, ...]  # upstreams first
    risks: tuple[DeadlineRisk, ...]  # worst first
    is_blocking: bool = False

    @property
    def key(self) -> str:
        """Identifies the problem for as long as it lasts, even if its kind changes."""
        return get_job_key(self.root_job) if isinstance(self.cause, Cause) else self.cause.key

    @property
    def entry(self) -> Entry | None:
        """The root job's run, or its entry that has not started."""
        return self.cause.entry if isinstance(self.cause, Cause) else None

    @property
    def worst_kind(self) -> str:
        """The more severe of `kind` and the state of the worst deadline in `risks`."""
        state = self.risks[0].deadline_status.state if self.risks else self.kind
        return state if SEVERITY_RANK[state] < SEVERITY_RANK[self.kind] else self.kind

    @property
    def rank(self) -> float:
        """The sort key for severity; the most severe problem has the lowest."""
        return get_rank(self.worst_kind, is_critical=self.cause.is_critical)

    @property
    def severity(self) -> Severity:
        return "critical" if self.rank <= _ESCALATED_RANK else "warning"

    @property
    def recovery_action(self) -> RecoveryAction | None:
        """The most urgent action for which there is still time, or else the last to have passed."""
        actions = [risk.recovery_action for risk in self.risks if risk.recovery_action]
        open_actions = [action for action in actions if not action.has_passed]
        get_act_by = attrgetter("act_by")
        if open_actions:
            return min(open_actions, key=get_act_by)
        return max(actions, key=get_act_by, default=None)

    @property
    def act_by(self) -> float | None:
        """The last time at which a rerun of the root cause meets a deadline; it may be past."""
        return action.act_by if (action := self.recovery_action) else None

    def format_advice(self, time_formatter: TimeFormatter) -> str:
        """Return the text of `recovery_action`, or an empty string if it is too late."""
        if (action := self.recovery_action) and not action.has_passed:
            return sanitize_text(action.format_advice(time_formatter))
        return ""

    def format_sentence(self, time_formatter: TimeFormatter) -> str:
        """Return a sanitized one-line summary."""
        if self.risks:
            other_count = len(self.risks) - 1
            text = self.risks[0].format_state(time_formatter)
            suffix = f"; {format_count(other_count, 'more deadline')}" if other_count else ""
            advice = self.format_advice(time_formatter)
            return sanitize_text(text + suffix) + (f"; {advice}" if advice else "")
        return self.format_impact(time_formatter)

    def format_impact(self, time_formatter: TimeFormatter) -> str:
        """Return the cause and the jobs that it affects, without deadlines."""
        verb = "blocks" if self.is_blocking else "delays"
        verb = self.cause.verb if isinstance(self.cause, SystemCause) else verb
        effect = f"; {verb} {format_name_list(self.affected_jobs)}" if self.affected_jobs else ""
        return sanitize_text(self.format_statement(time_formatter) + effect)

    def format_statement(self, time_formatter: TimeFormatter) -> str:
        """Return only the cause."""
        return self.cause.format_statement(time_formatter)
