"""The states of runs, entries and deadlines, named sets of them, and severity orders."""

from typing import Literal

type RunState = Literal[
    "running",
    "success",
    "failed",
    "timeout",
    "killed",
    "lost",
    "skipped",
    "unknown",  # it started, but its scheduler did not log the outcome
]

FAILURE_STATES = frozenset({"failed", "timeout", "killed", "lost"})
RETRYABLE_STATES = frozenset({"failed", "timeout"})
# Starts the `reason` of a claimed run whose pod is not running yet.
CANNOT_START_PREFIX = "cannot start: "

type State = (
    RunState
    | Literal[
        "expected",  # its firing or an upstream's finish is in the future
        "due",  # released, and within its grace period
        "late",
        "queued",  # released, but waiting for a run in progress to end
        "paused",  # waiting for the hold on its job to end
        "held",  # fired during a hold, and will never run
        "missed",
        "blocked",
        "assumed",  # in the past, at a time when no run would have been recorded
        "dropped",  # its `on` condition can no longer be met
    ]
)

type DeadlineState = Literal["on_track", "at_risk", "will_miss", "breached"]

PENDING_STATES = frozenset({"expected", "due", "late", "queued", "paused"})
NEVER_RUN_STATES = frozenset({"skipped", "dropped", "held"})
STUCK_STATES = FAILURE_STATES | {"missed", "blocked"}  # needs operator action to finish
ACTIVE_STATES = frozenset({"running", "due", "late", "queued"})
OVERDUE_STATES = (PENDING_STATES - {"expected"}) | {"missed", "blocked"}
UNFINISHED_STATES = PENDING_STATES | {"running", "blocked"}
LOOP_BLOCKING_STATES = STUCK_STATES | {"running"}  # also blocks later dates through a loop edge

# Least severe first.
DEADLINE_SEVERITY_ORDER: tuple[DeadlineState, ...] = (
    "on_track",
    "at_risk",
    "will_miss",
    "breached",
)

# The kinds of problem that `status` reports, most severe first.
CRITICAL_KINDS = (
    "silent",
    "source_down",
    "breached",
    "will_miss",
    "failed",
    "timeout",
    "lost",
    "missed",
)
WARNING_KINDS = (
    "killed",
    "at_risk",
    "late",
    "blocked",
    "overrunning",
    "cycle",
    "alert_undelivered",
    "unknown_job",
    "unknown_outcome",
    "source_warning",
    "syncing",
    "no_data",
    "skipping",
    "starts_before_upstream",
    "disk_space",
    "calendar_expiring",
)
SEVERITY_RANK = {kind: rank for rank, kind in enumerate(CRITICAL_KINDS + WARNING_KINDS)}
