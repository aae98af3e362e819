"""`pysched backtest`: measure the accuracy of estimates and verdicts on the recorded history."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from math import inf

import click

from pyscheduler.analysis.scoring.backtest import Backtest, Score, run_backtest
from pyscheduler.analysis.scoring.deadline_backtest import DeadlineBacktest, VerdictScore
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.cli.table import Row, Table, print_wrapped
from pyscheduler.formatting.times import format_rounded_duration
from pyscheduler.schedule.model.estimates import MIN_SAMPLES_FOR_RANGE
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.text import format_count
from pyscheduler.workspace.name_lookup import validate_job_names
from pyscheduler.workspace.workspace import Workspace


@click.command("backtest", epilog=options.TIME_HELP)
@click.option("--from", "since", metavar="TIME", help="Score only the runs from this time on.")
@options.jobs_option
@options.json_option
@options.now_option
@options.add_workspace_options
def backtest_command(
    since: str | None, jobs: tuple[str, ...], as_json: bool, now: str | None, workspace: Workspace
) -> None:
    """Score the estimates against your own history.

    Each successful run is compared with the estimate computed from only the runs that had finished
    when it started. Each deadline's verdicts are compared with its outcome.
    """
    validate_job_names(jobs, workspace)
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        start, _ = options.parse_window(since, None, forecaster, -inf, inf)
        snapshot = forecaster.snapshot
        with _track_progress(sorted(set(jobs) or snapshot.get_job_names())) as names:
            result = run_backtest(forecaster, names, start)
    if as_json:
        print_json(result)
    elif result.runs:
        _print_backtest(result)
    else:
        print_wrapped(
            f"Nothing to score: a job needs over {MIN_SAMPLES_FOR_RANGE} successful runs."
        )


@contextmanager
def _track_progress(names: Sequence[str]) -> Iterator[Iterator[str]]:
    if not sys.stderr.isatty():
        yield iter(names)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        yield iter(progress.track(names, description="Replaying"))


def _print_backtest(result: Backtest) -> None:
    print_wrapped(f"{format_count(result.runs, 'run')} of {format_count(len(result.jobs), 'job')}")
    print_line()
    rows = (
        _build_row(job_score.job, job_score, format_duration(job_score.typical or 0))
        for job_score in result.jobs
    )
    table = Table("JOB", ">RUNS", ">DURATION", ">IN RANGE", ">ALARMS", ">ERROR", ">LIVE", "")
    table.print_rows(chain(rows, [_build_row("all", result, "", "bold")]))
    print_line()
    for line in (
        "IN RANGE: runs whose duration was in the estimated range; the target is 80%.",
        "ALARMS: runs that were reported as overrunning, and then succeeded.",
        "ERROR: the mean error of the estimate before a run; LIVE, during the run.",
    ):
        print_wrapped(line, "dim")
    if result.deadlines.entries:
        _print_deadline_scores(result.deadlines)


def _print_deadline_scores(result: DeadlineBacktest) -> None:
    print_line()
    print_wrapped(f"{format_count(result.entries, 'deadline')}, {result.missed:,} missed")
    print_line()
    Table("VERDICT", ">WARNED", ">PRECISION", ">RECALL", ">WARNING", "").print_rows(
        _build_verdict_row(name, score)
        for name, score in (
            ("may miss", result.at_risk),
            ("  before the chain starts", result.at_risk_before_start),
            ("will miss", result.will_miss),
            ("  before the chain starts", result.will_miss_before_start),
        )
    )
    print_line()
    for line in (
        "PRECISION: warned runs that missed. RECALL: missed runs that were warned.",
        "WARNING: the median time from the first warning to a missed deadline.",
    ):
        print_wrapped(line, "dim")


def _build_verdict_row(name: str, score: VerdictScore) -> Row:
    rates = ("-" if rate is None else f"{rate:.0%}" for rate in (score.precision, score.recall))
    seconds = score.median_warning_time
    warning_text = "-" if seconds is None else format_rounded_duration(seconds)
    return [(text, "") for text in (name, f"{score.warned:,}", *rates, warning_text, "")]


def _build_row(name: str, score: Score, duration_text: str, style: str = "") -> Row:
    cells = (
        name,
        f"{score.runs:,}",
        duration_text,
        f"{score.range_coverage:.0%}",
        f"{score.false_alarms:.1%}",
        format_duration(score.static_error or 0),
        format_duration(score.live_error or 0),
        "",
    )
    return [(text, style) for text in cells]
