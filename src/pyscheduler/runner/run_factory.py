"""Convert a plan into run rows for the store and launch specs for the supervisor."""

import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.runs import Run, RunSource
from pyscheduler.schedule.params import format_param_value
from pyscheduler.schedule.planning.plan import PlannedStart
from pyscheduler.store.logs import build_log_name
from pyscheduler.system.processes import get_hostname

if TYPE_CHECKING:
    from pyscheduler.runner.supervisor.protocol import LaunchSpec


def compute_next_attempt(attempts: Sequence[Run]) -> int:
    return max([len(attempts), *(run.attempt or 0 for run in attempts)]) + 1


def build_instant_run(
    ref: EntryRef, attempts: Sequence[Run], template: Run, *, request: int | None = None
) -> Run:
    """Return a zero-duration run for `ref`, with the state, time and reason of `template`."""
    return replace(
        template,
        job=ref.job,
        finished=template.started,
        run_date=ref.run_date,
        scheduled_for=ref.firing,
        attempt=compute_next_attempt(attempts),
        params=ref.params,
        host=get_hostname(),
        request=request,
    )


def build_claimed_run(start: PlannedStart, now: float, source: RunSource) -> tuple[Run, str]:
    """Return the `running` row for `start`, and the token that identifies it to the supervisor."""
    entry, token = start.entry, os.urandom(8).hex()
    via = entry.via_ref.run if entry.via_ref else None
    if entry.request and entry.request.is_forced:
        source = "run"
    run = Run(
        entry.job,
        "running",
        now,
        run_date=entry.run_date,
        scheduled_for=entry.firing,
        attempt=compute_next_attempt(start.attempts),
        params=entry.params,
        via_run=entry.retry_of.via_run if entry.retry_of else via.id if via else None,
        host=get_hostname(),
        log=build_log_name(entry.job, now, token),
        source=source,
        retry_delay=start.retry_delay,
        request=entry.request.id if entry.request else None,
    )
    return run, token


def build_launch_spec(config: Config, start: PlannedStart, run: Run, token: str) -> LaunchSpec:
    job = config.jobs[run.job]
    assert (job.command or job.kubernetes) and run.log
    scheduled_for = run.scheduled_for
    if scheduled_for is None:
        scheduled_for = (
            start.attempts[0].started if start.attempts else min(start.entry.start, run.started)
        )
    variables = {
        **job.env,
        "PYSCHED_JOB": job.name,
        "PYSCHED_RUN_DATE": str(run.run_date),
        "PYSCHED_SCHEDULED_FOR": f"{datetime.fromtimestamp(scheduled_for, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "PYSCHED_ATTEMPT": str(run.attempt),
    }
    for name, value in start.entry.params.items():
        text = format_param_value(value)
        variables[f"PYSCHED_PARAM_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"] = text
    command = job.command or ()  # a container image has its own
    return {
        "token": token,
        "job": job.name,
        "source": run.source,
        "started_at": run.started,
        "log": run.log,
        "command": ["/bin/sh", "-c", command] if isinstance(command, str) else list(command),
        "cwd": str(job.cwd or "/"),
        "env": variables,
        "timeout": job.timeout,
        "success_exit_codes": list(job.success_exit_codes),
        "max_log_size": config.max_log_size,
    }
