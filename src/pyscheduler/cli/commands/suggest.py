"""`pysched suggest`: how often to call `pysched tick`."""

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.cli.table import Table
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.planning.tick_recommendation import (
    StartShift,
    TickRecommendation,
    recommend_tick,
)
from pyscheduler.schedule.ticks import format_period
from pyscheduler.schedule.timeutils.durations import MINUTE, format_duration
from pyscheduler.workspace.workspace import Workspace

_MIN_ADVISED_TICK_SECONDS = 5 * MINUTE


@click.command("suggest", epilog=options.TIME_HELP)
@options.json_option
@options.now_option
@options.add_workspace_options
def suggest_command(as_json: bool, now: str | None, workspace: Workspace) -> None:
    """Recommend how often to call `pysched tick`."""
    options.require_config(workspace)
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        recommendation = recommend_tick(forecaster.config, forecaster.now)
        period = recommendation.recommended
        warnings = _build_warnings(forecaster, period) if period else []
    if as_json:
        fields = ("shortest_gap", "recommended", "exact_tick")
        print_json({field: getattr(recommendation, field) for field in fields})
    else:
        _print_recommendation(recommendation)
    for warning in warnings:
        print_line(f"warning: {warning}", "yellow", err=True)


def _print_recommendation(recommendation: TickRecommendation) -> None:
    if not recommendation.recommended:
        print_line("No job has a future firing, so any tick period works.")
        return
    tick = format_period(recommendation.recommended)
    shortest_gap, exact_tick = recommendation.shortest_gap, recommendation.exact_tick
    gap = format_duration(shortest_gap) if shortest_gap else "none; one firing is left"
    print_line(f"Shortest gap between firings  {gap}")
    print_line(f"Recommended                   tick_every: {tick}", "bold")
    exact = f"tick_every: {format_period(exact_tick)}" if exact_tick else "no tick"
    print_line(f"Every job exactly on time     {exact}")
    print_line()
    Table("JOB", f"WITH A TICK OF {tick}").print_rows(
        ((shift.job, ""), (_format_shift(shift), "")) for shift in recommendation.shifts
    )


def _format_shift(shift: StartShift) -> str:
    offsets = ((shift.max_early_seconds, "early"), (shift.max_late_seconds, "late"))
    text = " or ".join(
        f"{format_duration(seconds)} {direction}" for seconds, direction in offsets if seconds
    )
    return f"up to {text}" if text else "on time"


def _build_warnings(forecaster: Forecaster, period: int) -> list[str]:
    warnings = []
    if period < _MIN_ADVISED_TICK_SECONDS:
        warnings.append("for a tick under 5 minutes, use `pysched daemon` instead")
    for name, job in forecaster.config.jobs.items():
        median_duration = 0 if job.external else forecaster.get_median_duration(name) or 0
        if median_duration > period:
            warnings.append(
                f"{name} usually takes {format_duration(median_duration)}, longer than the tick"
            )
    return warnings
