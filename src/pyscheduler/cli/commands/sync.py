"""`pysched sync`: read the jobs and runs of other schedulers into the store."""

import signal
import sys
import threading
from contextlib import closing, suppress
from dataclasses import replace

import click

from pyscheduler.analysis.checks.source_checks import list_outcome_warnings
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_log_line
from pyscheduler.cli.sync_progress import sync_with_progress
from pyscheduler.cli.table import print_wrapped
from pyscheduler.config.errors import ConfigError
from pyscheduler.errors import PyschedError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.sources.sync_loop import SyncLoop
from pyscheduler.sources.synchronizer import SyncResult
from pyscheduler.text import format_count
from pyscheduler.workspace.background_process import exit_with_parent
from pyscheduler.workspace.name_lookup import validate_names
from pyscheduler.workspace.workspace import Workspace

_RELOAD_INTERVAL_SECONDS = 2


@click.command("sync")
@click.option(
    "--source-name",
    "source_names",
    metavar="NAME",
    multiple=True,
    help="Only this source of the config. May be repeated.",
)
@click.option("--watch", is_flag=True, help="Keep syncing, as the daemon does.")
@click.option("--background", is_flag=True, hidden=True)  # set by `BackgroundProcess`
@options.json_option
@options.add_source_options(sync_first=False)
def sync_command(
    source_names: tuple[str, ...],
    watch: bool,
    background: bool,
    as_json: bool,
    workspace: Workspace,
) -> None:
    """Read the jobs and runs of the config's sources into the store.

    It exits 1 if a source failed.
    """
    options.require_jobs(workspace)
    if watch and as_json:
        raise click.UsageError("--watch and --json are mutually exclusive")
    if not (sources := workspace.config.sources):
        raise PyschedError(
            f"{workspace.config_path} has no sources; add `sources: {{here: {{type: system}}}}`"
        )
    validate_names("source", source_names, sources)
    # As an exception, the signal lets the sources end their child processes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if background:
        exit_with_parent()
    if watch:
        with suppress(KeyboardInterrupt):
            _sync_continuously(workspace, source_names)
        return
    results = sync_with_progress(workspace, list(dict.fromkeys(source_names or sources)))
    if as_json:
        print_json([_build_report(result, workspace.config) for result in results])
    else:
        for result in results:
            _print_result(result, workspace.config, is_quiet=background)
    sys.exit(any(result.status.error for result in results))


def _sync_continuously(workspace: Workspace, source_names: tuple[str, ...]) -> None:
    config, fingerprint = workspace.config, None
    with closing(SyncLoop(workspace.store_path, print_log_line)) as loop:
        while True:
            sources = {
                name: source
                for name, source in config.sources.items()
                if name in source_names or not source_names
            }
            loop.set_config(replace(config, sources=sources))
            while fingerprint == (fingerprint := workspace.read_fingerprint(config.patterns)):
                threading.Event().wait(_RELOAD_INTERVAL_SECONDS)
            with suppress(ConfigError):  # the daemon and the timeline report it
                config = workspace.read_config(config.path)


def _list_warnings(result: SyncResult, config: Config) -> list[str]:
    return [*result.status.warnings, *list_outcome_warnings(config, result.status.name)]


def _build_report(result: SyncResult, config: Config) -> dict[str, object]:
    status = result.status
    return {
        "source": status.name,
        "type": config.sources[status.name].type,
        "ok": status.error is None,
        "error": status.error,
        "warnings": _list_warnings(result, config),
        "jobs": result.job_count,
        "changed_runs": result.changed_run_count,
        "synced_at": status.synced_at and to_utc_datetime(status.synced_at),
    }


def _print_result(result: SyncResult, config: Config, *, is_quiet: bool) -> None:
    status = result.status
    if result.is_reachable and not is_quiet:
        runs_text = format_count(result.changed_run_count, "new or changed run")
        print_wrapped(f"{status.name}: {format_count(result.job_count, 'job')}, {runs_text}")
    if status.error:
        print_wrapped(f"source {status.name} is down: {status.error}", "red")
    for warning in () if is_quiet else _list_warnings(result, config):
        print_wrapped(f"warning: {warning}", "yellow", indent="  ")
