"""`pysched validate`: check a config and describe each job's schedule."""

import sys
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

import click

from pyscheduler.alerts.notifiers import check_channels
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.cli.table import Row, Table
from pyscheduler.config import ConfigError
from pyscheduler.formatting.times import format_full_date, format_time_of_day
from pyscheduler.reports.validation import (
    JobSummary,
    Validation,
    build_failed_validation,
    validate_config,
)
from pyscheduler.text import format_count
from pyscheduler.workspace.workspace import Workspace


@click.command("validate", epilog=options.TIME_HELP)
@options.json_option
@options.now_option
@options.add_workspace_options
def validate_command(as_json: bool, now: str | None, workspace: Workspace) -> None:
    """Check the config, and show when each job runs.

    The exit status is 2 for errors, 1 for a dependency cycle, and otherwise 0, even with warnings.
    """
    path = options.require_config(workspace)
    try:
        config = workspace.config
        check_channels(config, require_variables=False)
    except ConfigError as error:
        if as_json:
            print_json(build_failed_validation(error))
        raise
    frozen_time = options.parse_now_option(now, workspace)
    instant = time.time() if frozen_time is None else frozen_time
    result = validate_config(config, instant)
    if as_json:
        print_json(result)
    else:
        if result.jobs:
            rows = _iter_rows(result.jobs, datetime.fromtimestamp(instant, config.zone))
            Table("JOB", f"WHEN ({config.zone})").print_rows(rows)
            print_line()
        _print_findings(result)
        validity_text = (
            "is valid" if result.valid else f"has {format_count(len(result.cycles), 'cycle')}"
        )
        counts = format_count(len(result.jobs), "job")
        if result.warnings:
            counts += f", {format_count(len(result.warnings), 'warning')}"
        print_line(f"{path} {validity_text} ({counts}).", "green" if result.valid else "red")
    sys.exit(0 if result.valid else 1)


def _print_findings(result: Validation) -> None:
    for kind, findings, style in (
        ("warning", result.warnings, "yellow"),
        ("cycle", result.cycles, "red"),
    ):
        for finding in findings:
            print_line(f"{finding.where}: {kind}: {finding.message}", style, err=True)


def _iter_rows(jobs: list[JobSummary], now: datetime) -> Iterator[Row]:
    for job in jobs:
        yield (job.job, "bold"), (job.schedule, "")
        starts = [start.astimezone(now.tzinfo) for start in job.next]
        needs_seconds = any(start.second for start in starts)
        days = [
            f"{format_full_date(day).removesuffix(f' {now.year}')} "
            + ", ".join(format_time_of_day(start, seconds=needs_seconds) for start in day_starts)
            for day, day_starts in groupby(starts, datetime.date)
        ]
        if days:
            yield ("", ""), (f"next {'; '.join(days)}", "dim")
