"""Formatting of table cells: dates, state styles and run notes."""

import sys
from datetime import date, datetime
from math import inf

from pyscheduler.cli.table import Row
from pyscheduler.formatting.labels import format_note_suffix
from pyscheduler.formatting.times import TimeFormatter, format_full_date, format_time_of_day
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.events import Hold
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import format_params
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.schedule.timeutils.timezones import to_local_date

HOLD_TITLES = "HELD", ">FROM", "NOTES"
STATE_STYLES = {
    "success": "green",
    "running": "cyan",
    "due": "cyan",
    "late": "yellow",
    "skipped": "dim",
    "unknown": "",
    "assumed": "dim",
} | dict.fromkeys([*FAILURE_STATES, "missed", "blocked"], "red")


def format_date_cell(day: date) -> str:
    """Format `day` for a terminal, or as a sortable ISO date if stdout is not a terminal."""
    return format_full_date(day) if sys.stdout.isatty() else day.isoformat()


def build_run_notes(run: Run, config: Config) -> list[str]:
    job = config.get_job(run.job)
    notes = [run.reason or (f"exit {run.exit_code}" if run.exit_code else "")]
    if (run.attempt or 1) > 1:
        notes.append(f"attempt {run.attempt}")
    if run.retry_at is not None:
        notes.append(f"retry in {format_duration(run.retry_delay or 0)}")
    scheduled_for = run.scheduled_for
    if (
        scheduled_for is not None
        and run.started - max(scheduled_for, job.get_start_time(scheduled_for)) > job.grace
    ):
        local_datetime = datetime.fromtimestamp(scheduled_for, config.zone)
        notes.append(f"scheduled {format_time_of_day(local_datetime)}")
    notes.append(format_params(run.params or {}))
    if run.run_date != to_local_date(run.started, job.zone):
        notes.append(f"for {run.run_date}")
    return [note for note in notes if note]


def build_hold_row(hold: Hold, time_formatter: TimeFormatter) -> Row:
    end = time_formatter.format_time(hold.end) if hold.end < inf else "released"
    actor_text = f"by {hold.event.who}, " if hold.event.who else ""
    prefix = "scheduled " if hold.start > time_formatter.now else ""
    notes = f"{prefix}{actor_text}until {end}{format_note_suffix(hold.event)}"
    return [(hold.event.job, ""), (time_formatter.format_time(hold.start), ""), (notes, "")]
