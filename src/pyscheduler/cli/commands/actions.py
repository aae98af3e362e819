"""Operator commands on one run date: run and mark."""

import time
from collections.abc import Callable
from datetime import date
from functools import wraps
from typing import TYPE_CHECKING, Any, Literal

import click

from pyscheduler.cli import options
from pyscheduler.cli.options import Handler
from pyscheduler.cli.output import print_line
from pyscheduler.errors import PyschedError
from pyscheduler.runner import actions
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.timeutils.expressions import parse_date
from pyscheduler.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pyscheduler.workspace.action_router import SourceAction

_MAX_LISTED_NAMES = 10

_date_option = click.option(
    "--date",
    "date_text",
    metavar="DATE",
    help="The run date, as 2027-03-01, today or yesterday. "
    "Default: the latest run's date if that run was unsuccessful, else today.",
)
# The `ssh` source selects one of a date's firings with this.
_firing_option = click.option("--firing", type=float, hidden=True)


def _parse_params(_context: click.Context, _: click.Parameter, texts: tuple[str, ...]) -> Params:
    params: dict[str, str] = {}
    for text in texts:
        name, separator, value = text.partition("=")
        if not (name and separator):
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
        if name in params:
            raise click.BadParameter(f"{name!r} is given twice")
        params[name] = value
    return params


def _route_to_source(kind: EventKind, handler: Handler) -> Handler:
    """Add `--yes`, and bypass `handler` if the job's source is to perform the action."""

    @options.yes_option
    @wraps(handler)
    def wrapper(yes: bool, workspace: Workspace, **arguments: Any) -> None:
        if workspace.config.get_job(arguments["job"]).origin and (
            action := _find_source_action(kind, workspace, arguments)
        ):
            question = action.format_question()
            if not yes:
                options.confirm_action(question)
            _print_result(action.perform_action())
        else:
            handler(workspace=workspace, **arguments)

    return wrapper


def _find_source_action(
    kind: EventKind, workspace: Workspace, arguments: dict[str, Any]
) -> SourceAction | None:
    from pyscheduler.workspace.action_router import SourceAction, is_source_action

    job = arguments["job"]
    run_date = _parse_run_date(arguments.get("date_text"), job, workspace)
    with workspace.open_forecaster() as forecaster:
        if not is_source_action(forecaster, kind, job):
            return None
        if arguments.get("params"):
            raise PyschedError(f"--param cannot be passed to {job}, which its source starts")
        action = SourceAction(forecaster, workspace.store_path, kind, job, run_date)
    action.set_options(
        note=arguments["note"],
        downstream=arguments.get("downstream", False),
        outcome=arguments.get("state"),
    )
    return action


def _build_action_decorator(name: EventKind) -> Callable[[Handler], click.Command]:
    def decorate_handler(handler: Handler) -> click.Command:
        handler = _route_to_source(name, handler)
        handler = options.add_workspace_options(handler)
        handler = options.note_option(handler)
        handler = click.argument("job", shell_complete=options.complete_jobs)(handler)
        return click.command(name)(handler)

    return decorate_handler


@_build_action_decorator("run")
@_date_option
@_firing_option
@click.option("--downstream", is_flag=True, help="Also rerun followers that have run already.")
@click.option(
    "--param",
    "params",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_params,
    help="Pass this as $PYSCHED_PARAM_NAME. May be repeated.",
)
def run_command(
    job: str,
    date_text: str | None,
    firing: float | None,
    downstream: bool,
    params: Params,
    note: str,
    workspace: Workspace,
) -> None:
    """Run or rerun a job now; blocked followers then resume.

    It returns once the job has started. Follow it with `pysched logs JOB -f`.
    """
    options.require_config(workspace)
    config, store = workspace.config, workspace.store_path
    run_date = _parse_run_date(date_text, job, workspace)
    result = actions.run(
        config,
        store,
        job,
        run_date=run_date,
        firing=firing,
        downstream=downstream,
        params=params,
        note=note,
    )
    _print_result(result)


@_build_action_decorator("mark")
@click.argument("state", type=click.Choice(["success", "failed"], case_sensitive=False))
@_date_option
@_firing_option
def mark_command(
    job: str,
    state: Literal["success", "failed"],
    date_text: str | None,
    firing: float | None,
    note: str,
    workspace: Workspace,
) -> None:
    """Set a run's state, without running the job."""
    run_date = _parse_run_date(date_text, job, workspace)
    config, store = workspace.config, workspace.store_path
    _print_result(
        actions.mark(config, store, job, state, run_date=run_date, firing=firing, note=note)
    )


def _parse_run_date(text: str | None, job: str, workspace: Workspace) -> date | None:
    if text is None:
        return None
    return parse_date(text, time.time(), workspace.config.get_job(job).zone)


def _print_result(result: actions.ActionResult) -> None:
    print_line(result.sentence)
    if names := list(dict.fromkeys(ref.job for ref in result.followers)):
        omitted_count = len(names) - _MAX_LISTED_NAMES
        listed_names = ", ".join(names[:_MAX_LISTED_NAMES])
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        print_line(f"Downstream: {listed_names}{suffix}")
