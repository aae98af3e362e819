"""Operator commands on any number of jobs: kill, hold, release and ack."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click
from msgspec.structs import replace

from pyscheduler.analysis.job_status import compute_job_status
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import TimeFormatter, format_full_datetime
from pyscheduler.reports.hold_impact import find_broken_deadlines
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.params import format_params
from pyscheduler.schedule.timeutils.durations import MINUTE, parse_duration
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.workspace.bulk_actions import (
    ActionOptions,
    BulkAction,
    BulkKind,
    JobOutcome,
    match_jobs,
)
from pyscheduler.workspace.workspace import Workspace

_MAX_ITEMS_PER_END = 10
_SELECTION_HELP = (
    "A JOB is a name, or a quoted glob such as 'db-*'. With --tag, only the jobs that have the tag "
    "count. Of the jobs that a glob or a tag selects, those that the action does not apply to are "
    "skipped."
)


def _define_command(kind: BulkKind) -> Callable[[Callable[..., ActionOptions]], click.Command]:
    """Return a decorator for a function that converts the command's own options."""

    def decorate_parser(parse_options: Callable[..., ActionOptions]) -> click.Command:
        @click.command(kind, epilog=_SELECTION_HELP)
        @click.argument(
            "patterns", metavar="[JOB]...", nargs=-1, shell_complete=options.complete_jobs
        )
        @options.tags_option
        @options.note_option
        @options.yes_option
        @options.json_option
        @options.add_workspace_options
        @wraps(parse_options)
        def run_action(
            patterns: tuple[str, ...],
            tags: tuple[str, ...],
            note: str,
            yes: bool,
            as_json: bool,
            workspace: Workspace,
            **arguments: Any,
        ) -> None:
            action_options = replace(parse_options(workspace.config, **arguments), note=note)
            action = _prepare_action(kind, patterns, tags, action_options, workspace)
            questions = action.format_source_questions()
            if questions and not yes:
                options.confirm_action(*questions)
            outcomes = list(action.perform_actions())
            _print_outcomes(kind, action, outcomes, workspace, as_json)
            if any(outcome.has_failed for outcome in outcomes):
                sys.exit(2)

        return run_action

    return decorate_parser


@_define_command("kill")
def kill_command(_config: Config) -> ActionOptions:
    """Stop jobs' active runs, with SIGTERM and then SIGKILL."""
    return ActionOptions()


@_define_command("hold")
@click.option("--from", "since", metavar="TIME", help="Schedule the hold, as 22:00 or +6h.")
@click.option("--for", "duration", metavar="DURATION", help="Such as 2h. Default: until released.")
@click.option("--to", "until", metavar="TIME", help="The end of the hold, instead of --for.")
def hold_command(
    config: Config, since: str | None, duration: str | None, until: str | None
) -> ActionOptions:
    """Pause jobs: skip their firings, and defer followers."""
    now = time.time()
    start = None if since is None else parse_time_expression(since, now, config.zone)
    if start is not None and start < now - MINUTE:
        raise PyschedError(
            f"--from is {format_full_datetime(start, config.zone)} ({config.zone}), which has "
            "passed; name the day, as in 'tomorrow 02:00', or omit it to hold now"
        )
    if until is None:
        seconds = None if duration is None else parse_duration(duration)
        return ActionOptions(start=start, seconds=seconds)
    if duration is not None:
        raise click.UsageError("--for and --to are mutually exclusive")
    start, end = start or now, parse_time_expression(until, now, config.zone)
    if end <= start:
        raise PyschedError(
            f"--to is {format_full_datetime(end, config.zone)}, which is not after the start of "
            f"the hold, {format_full_datetime(start, config.zone)} ({config.zone})"
        )
    return ActionOptions(start=start, seconds=end - start)


@_define_command("release")
@click.option("--scheduled", is_flag=True, help="Cancel only the holds that have not started.")
def release_command(_config: Config, scheduled: bool) -> ActionOptions:
    """End holds, and list the firings that they skipped.

    For a job with no hold in force, cancel its scheduled holds.
    """
    return ActionOptions(only_scheduled=scheduled)


@_define_command("ack")
def ack_command(_config: Config) -> ActionOptions:
    """Acknowledge jobs' problems. A new problem is still reported."""
    return ActionOptions()


def _prepare_action(
    kind: BulkKind,
    patterns: Sequence[str],
    tags: Sequence[str],
    action_options: ActionOptions,
    workspace: Workspace,
) -> BulkAction:
    """Return the action, or raise if it would be rejected for a named job or for every job."""
    if not patterns and not tags:
        raise click.UsageError("name a job or a glob, or pass --tag")
    with workspace.open_forecaster() as forecaster:
        names = match_jobs(forecaster, patterns, tags)
        if kind == "ack":
            names = [
                name
                for name in names
                if name in patterns or compute_job_status(forecaster, name).issues
            ]
            if not names:
                raise PyschedError("none of the selected jobs has a problem to acknowledge")
        action = BulkAction(forecaster, workspace.store_path, kind, names, action_options)
    reasons = [
        reason
        for name, reason in action.rejection_reasons.items()
        if name in patterns or not action.accepted_jobs
    ]
    if reasons:
        raise PyschedError("\n".join(_abbreviate_lines(reasons)))
    return action


def _print_outcomes(
    kind: BulkKind,
    action: BulkAction,
    outcomes: list[JobOutcome],
    workspace: Workspace,
    as_json: bool,
) -> None:
    deadlines = _format_broken_deadlines(action.accepted_jobs, workspace) if kind == "hold" else []
    if as_json:
        jobs = [
            {"job": item.job, "ok": not item.has_failed, "message": item.result.sentence}
            for item in outcomes
        ]
        skipped = [{"job": job, "reason": text} for job, text in action.rejection_reasons.items()]
        print_json({"jobs": jobs, "skipped": skipped, "broken_deadlines": deadlines})
        return
    for outcome in outcomes:
        print_line(outcome.result.sentence, err=outcome.has_failed)
        if kind == "release" and len(outcomes) == 1:
            _print_firings(outcome.result.entries, workspace.config)
    for reason in _abbreviate_lines(list(action.rejection_reasons.values())):
        print_line(f"skipped: {reason}", "dim", err=True)
    for sentence in deadlines:
        print_line(sentence, "yellow")


def _format_broken_deadlines(job_names: list[str], workspace: Workspace) -> list[str]:
    with workspace.open_forecaster() as forecaster:
        time_formatter = TimeFormatter(forecaster.config.zone, forecaster.now)
        risks = find_broken_deadlines(forecaster, set(job_names))
        return [risk.format_sentence(time_formatter) for risk in risks]


def _abbreviate_lines(lines: list[str]) -> list[str]:
    if len(lines) <= 2 * _MAX_ITEMS_PER_END + 1:
        return lines
    return [*lines[:_MAX_ITEMS_PER_END], "  ...", *lines[-_MAX_ITEMS_PER_END:]]


def _print_firings(refs: Sequence[EntryRef], config: Config) -> None:
    lines = [
        f"  {format_full_datetime(ref.firing, config.zone)}  {format_params(ref.params)}".rstrip()
        for ref in refs
        if ref.firing is not None
    ]
    for line in _abbreviate_lines(lines):
        print_line(line)
    if lines:
        print_line(
            f"Times are in {config.zone}. To run a skipped firing: pysched run JOB --date DATE"
        )
