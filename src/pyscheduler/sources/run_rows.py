"""Conversion between a source's runs and rows of the store."""

from datetime import date
from zoneinfo import ZoneInfo

import msgspec

from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.sources.records import SyncedRun
from pyscheduler.store.tables.requests import encode_params
from pyscheduler.store.tables.synced_runs import SyncedRunRow
from pyscheduler.text import sanitize_text

MAX_TEXT_LENGTH = 1000
MAX_LOG_TAIL_BYTES = 64 * 1024

# The store represents an end that was not logged as a duration of zero.
_MIN_LOGGED_DURATION_SECONDS = 0.001


def clean_text(text: str) -> str:
    """Return remote `text` as one printable line of bounded length."""
    return sanitize_text(text[:MAX_TEXT_LENGTH])


def build_job_name(source: SourceConfig, remote_name: str) -> str:
    return source.prefix + clean_text(remote_name)


def build_token(source: SourceConfig, external_id: str) -> str:
    return f"{source.name}/{external_id}"


def encode_run(source: SourceConfig, run: SyncedRun, job_name: str, zone: ZoneInfo) -> SyncedRunRow:
    """Return the row of `run`. `zone` is that of its job, and dates a run that has a firing."""
    started, finished, run_date = run.started, run.finished, run.run_date
    if run.state == "running":
        finished = None
    elif finished is None:
        finished = started
    elif finished <= started:  # the source's clock was set back, or has a coarse resolution
        finished = started + (_MIN_LOGGED_DURATION_SECONDS if run.state == "unknown" else 0)
    if run_date is None and run.scheduled_for is not None:
        run_date = to_local_date(run.scheduled_for, zone)
    return (
        *(build_token(source, run.external_id), job_name, run.state, started, finished),
        *(run.exit_code, run.scheduled_for, run_date and run_date.isoformat(), run.attempt),
        *(encode_params(run.params), run.reason and clean_text(run.reason)),
        *(run.host and clean_text(run.host), run.correlation_key, run.log_reference),
        run.log_tail and run.log_tail[-MAX_LOG_TAIL_BYTES:],
        *(run.retry_delay, run.cpu_seconds, run.peak_memory),
    )


def decode_run(source: SourceConfig, row: SyncedRunRow) -> SyncedRun:
    token, job, state, started, finished, exit_code, firing, run_date, attempt, params, *tail = row
    return SyncedRun(
        token.removeprefix(build_token(source, "")),
        job.removeprefix(source.prefix),
        state,
        started,
        None if state == "unknown" and finished == started else finished,
        exit_code,
        firing,
        run_date and date.fromisoformat(run_date),
        attempt,
        params and msgspec.json.decode(params, type=Params),
        *tail,
    )
