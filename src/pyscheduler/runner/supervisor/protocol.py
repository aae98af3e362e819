"""Data that the runner, the supervisor and the standby supervisor exchange."""

from typing import NotRequired, TypedDict

KILL_GRACE_SECONDS = 10  # between SIGTERM and SIGKILL


class LaunchSpec(TypedDict):
    """A command to start. The keys are sent as JSON, so they must stay stable across releases."""

    token: str
    job: str
    source: str
    started_at: float
    log: str
    command: list[str]
    cwd: str
    env: dict[str, str]
    timeout: float | None
    success_exit_codes: NotRequired[list[int]]
    max_log_size: NotRequired[int | None]


# (launch_spec, clock_skew, pid, monotonic_start, deadline)
type ProcessState = tuple[LaunchSpec, float, int, float, float]
