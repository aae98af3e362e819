"""Options that several commands share."""

import time
from collections.abc import Callable
from functools import wraps
from math import inf
from pathlib import Path
from typing import Any

import click

from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import format_full_datetime
from pyscheduler.reports.forecast import list_tag_names
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.text import sanitize_text
from pyscheduler.workspace.name_lookup import list_job_names
from pyscheduler.workspace.workspace import Workspace

type Handler = Callable[..., Any]
type Completer = Callable[[click.Context, click.Parameter, str], list[str]]

TIME_HELP = (
    "A TIME is like 18:30, 'tomorrow 06:00', +6h, -2d or 2027-03-01T09:00. "
    "With no offset, it is in the config's time zone."
)


def _reject_repeated_option(
    context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]
) -> str | None:
    if len(paths) > 1 and not context.resilient_parsing:
        raise click.UsageError(
            f"{'/'.join(parameter.opts)} may be given only once, but got {', '.join(paths)}"
        )
    return paths[0] if paths else None


def add_workspace_options(handler: Handler) -> Handler:
    """Add `-c/--config` and `--store`, and pass them to `handler` as `workspace`."""

    @click.option(
        "-c",
        "--config",
        type=click.Path(dir_okay=False, readable=False),
        multiple=True,
        callback=_reject_repeated_option,
        help="The config file. Default: $PYSCHED_CONFIG, ./scheduler.yaml, "
        "then your config directory.",
    )
    @click.option(
        "--store",
        type=click.Path(dir_okay=False, readable=False),
        multiple=True,
        callback=_reject_repeated_option,
        help="The run store. Default: $PYSCHED_STORE, then the config's.",
    )
    @wraps(handler)
    def wrapper(config: str | None, store: str | None, **options: Any) -> Any:
        return handler(workspace=Workspace(config, store), **options)

    return wrapper


def add_source_options(*, sync_first: bool) -> Callable[[Handler], Handler]:
    """Like `add_workspace_options`, with `--source`. `sync_first` syncs those sources first."""

    def decorate_handler(handler: Handler) -> Handler:
        @click.option(
            "--source",
            "source_options",
            metavar="TYPE[:ARGUMENT]",
            multiple=True,
            help="Read this scheduler, with no config, such as system or ssh:HOST. "
            "May be repeated.",
        )
        @wraps(handler)
        def wrapper(source_options: tuple[str, ...], workspace: Workspace, **options: Any) -> Any:
            if source_options:
                workspace = _open_source_workspace(source_options, sync_first)
            return handler(workspace=workspace, **options)

        return add_workspace_options(wrapper)

    return decorate_handler


def _open_source_workspace(source_options: tuple[str, ...], sync_first: bool) -> Workspace:
    from pyscheduler.cli.sync_progress import sync_and_warn
    from pyscheduler.workspace.source_workspace import SourceWorkspace

    params = click.get_current_context().params
    if params["config"]:
        raise click.UsageError("--source and --config are mutually exclusive; use `sources:`")
    workspace = SourceWorkspace(source_options, params["store"])
    if sync_first:
        sync_and_warn(workspace)
    return workspace


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
now_option = click.option("--now", metavar="TIME", help="Evaluate as of this time.")
note_option = click.option("-m", "--note", default="", help="The reason, recorded with the action.")
yes_option = click.option(
    "-y", "--yes", is_flag=True, help="For a job of a source: do not ask to confirm."
)


def confirm_action(*questions: str) -> None:
    """Ask for one answer to all of `questions`, and raise unless it is yes."""
    try:
        is_confirmed = click.confirm("\n".join(map(sanitize_text, questions)), err=True)
    except click.Abort:
        raise PyschedError("\nnot confirmed; answer y, or pass --yes") from None
    if not is_confirmed:
        raise PyschedError("cancelled")


def parse_now_option(text: str | None, workspace: Workspace) -> float | None:
    """Return the `--now` value `text` as a timestamp, or None if the option is absent."""
    if text is None:
        return None
    return parse_time_expression(text, time.time(), workspace.config.zone)


def require_jobs(workspace: Workspace) -> None:
    """Like `require_config`, but `--source` is enough."""
    if not workspace.config.sources:
        require_config(workspace)


def require_config(workspace: Workspace) -> Path:
    if path := workspace.config_path:
        return path
    raise PyschedError("no config found; create one with `pysched init`, or pass its path with -c")


def parse_window(
    since: str | None,
    until: str | None,
    forecaster: Forecaster,
    default_start: float,
    default_span_seconds: float,
) -> tuple[float, float]:
    """Return `--from` (`since`) and `--to` (`until`) as timestamps.

    The start defaults to `default_start`, and the end to `default_span_seconds` after the start.
    """
    now, zone = forecaster.now, forecaster.config.zone
    start = default_start if since is None else parse_time_expression(since, now, zone)
    if until is None:
        return start, inf if default_span_seconds == inf else start + default_span_seconds
    if (end := parse_time_expression(until, now, zone)) < start:
        raise PyschedError(
            f"--to is {format_full_datetime(end, zone)}, which is before "
            f"{'now' if since is None else '--from'}, {format_full_datetime(start, zone)} ({zone})"
        )
    return start, end


def _build_completer(list_names: Callable[[Workspace], list[str]]) -> Completer:
    def complete_name(context: click.Context, _: click.Parameter, prefix: str) -> list[str]:
        try:
            workspace = Workspace(context.params.get("config"), context.params.get("store"))
            candidates = list_names(workspace)
        except PyschedError:
            return []
        return [name for name in candidates if name.startswith(prefix) and name.isprintable()]

    return complete_name


complete_jobs = _build_completer(list_job_names)
complete_tags = _build_completer(lambda workspace: list_tag_names(workspace.config))

jobs_option = click.option(
    "--job",
    "jobs",
    metavar="NAME",
    multiple=True,
    shell_complete=complete_jobs,
    help="Only this job. May be repeated.",
)
tags_option = click.option(
    "--tag",
    "tags",
    metavar="TAG",
    multiple=True,
    shell_complete=complete_tags,
    help="Only jobs with this tag. May be repeated.",
)
